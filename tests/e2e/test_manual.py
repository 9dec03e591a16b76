"""The examples in the README and docs/ are run as they are printed, or say here why not."""

import functools
import json
import re
import shlex
from dataclasses import dataclass, field

import pytest
from approvers import Office
from harness import ROOT
from harness.images import Registry, busybox_image
from manual import blocks, type_at_shell

SHELL, YAML = blocks("sh"), blocks("yaml")


@dataclass
class Example:
    before: str = ""  # makes what the page assumes
    after: str = ""  # checks what it promises
    swaps: dict = field(default_factory=dict)  # for what cannot be had here


def small(name, flags=""):
    return f"kosa8 create {name} --image busybox {flags}"


def holds(command, text):
    return f"[[ $({command}) == *{shlex.quote(text)}* ]]"


NO_MAKE = {"make test": "true", "make fix-a": "true", "make fix-b": "true"}
BRANCHES = "git branch a; git branch b"
KEY = 'cp "$KOSA8_HOME/keys/evidence.pub" .'
RULES = f"""cp {ROOT}/examples/incident-response/calls.jsonl .; export EDR_TOKEN=x
    cp {ROOT}/examples/incident-response/rules.yaml .; cp rules.yaml stricter.yaml"""
EXAMPLES = {
    "README.2": Example(
        f"{BRANCHES}; export GH_TOKEN=x; kosa8 run --name fix -- true",
        "test -s proof.tar",
        NO_MAKE | {"kosa8 console": "briefly kosa8 console", "mcp serve": "mcp serve </dev/null"},
    ),
    "api.1": Example("kosa8 daemon start", holds("kosa8 ls -q", "work")),
    "approvals.1": Example(
        f"{small('work')}; cp ../me my.key; cp ../first first.key", "[ -z $(kosa8 ls -q) ]"
    ),
    "at-rest.1": Example(after="[ -z $(kosa8 ls -q; kosa8 snapshot ls -q) ]"),
    "at-rest.2": Example(
        f"mkdir key; {small('dev', '--encrypt')}; kosa8 checkpoint dev",
        "kosa8 rewind dev -y",
        {"/media/key": "$PWD/key"},
    ),
    "audit.1": Example(
        small("dev"),
        "test -e january.cef",
        {"kosa8 audit log -f": "briefly kosa8 audit log -f", "| jq .action": ""},
    ),
    "audit.2": Example(small("dev"), "", {" [--json]": "", " [--trust KEY.pub]": ""}),
    "audit.3": Example(after="kosa8 daemon start; kosa8 audit verify"),
    "audit.4": Example("", "grep ENCRYPTED team.key", {"# Ed25519": "; rm team.key*\n#"}),
    "broker.1": Example(
        "echo new > new-token", holds("kosa8 sandbox secret dev ls", "set"), {"kosa8 exec": "#"}
    ),
    "cli.2": Example(f"{BRANCHES}; kosa8 create work --workspace .", "", NO_MAKE),
    "console.1": Example(swaps={"kosa8 console": "briefly kosa8 console"}),
    "evidence.1": Example(small("dev"), "grep dev dev.html"),
    "exec.1": Example("mkdir src; kosa8 create dev", "", {"kosa8 logs": "briefly kosa8 logs"}),
    "formats.1": Example("kosa8 key new FILE"),
    "images.1": Example(
        small("work"), "test -s app.tar", NO_MAKE | {"docker save app": "kosa8 image save alpine"}
    ),
    "images.2": Example(small("work"), "", {"/etc/os-release": "/etc/passwd"}),
    "images.3": Example(
        "kosa8 image tag alpine app", holds("kosa8 volume ls", "cache"), {"app  ": "app true"}
    ),
    "images.4": Example("mkdir -p ~/data/sets ~/out"),
    "kits.2": Example(
        "echo '{version: 1, name: team, image: busybox, command: [uname]}' > team.yaml"
    ),
    "licence.1": Example(
        "echo '{version: 1, id: a, licensee: b, starts: 2020-01-01}' > licence.yaml",
        holds("kosa8 licence show --json", '"valid"'),
    ),
    "mcp.2": Example("", holds("kosa8 ls -q", "work"), {"mcp serve": "mcp serve </dev/null"}),
    "network.1": Example(after=holds("kosa8 egress dev", "*.example.org")),
    "network.2": Example(
        small("dev"), "", {"kosa8 run": "kosa8 run -d --name web", "dev rm": "web rm"}
    ),
    "network.3": Example(
        small("dev"),
        "",
        {"IMAGE": "busybox", "psql -h": "getent hosts", "| inspect shop | rm [-f] shop": ""},
    ),
    "policy.1": Example(
        "echo '{version: 1, serial: 1}' > policy.yaml", "", {"sudo ": "", " --system": ""}
    ),
    "policy.2": Example(swaps={"my-agent": "kosa8 ls"}),
    "regulations.1": Example(
        f"{small('dev')}; kosa8 evidence export -o first.tar; {KEY}", "test -s period.html"
    ),
    "remote.3": Example(after="grep ^kosa8_ kosa8.token"),
    "rules.1": Example(RULES),
    "snapshots.1": Example(small("dev"), holds("kosa8 ls -q", "dev-3"), NO_MAKE),
    "snapshots.2": Example(
        f"{small('first')}; kosa8 snapshot create first ready", "kosa8 exec dev -- true"
    ),
    "workspace.1": Example(
        "touch .env.test",
        holds("git log -1 kosa8/box", "Fix"),
        {"git pull": "git commit -qam Applied"},
    ),
    "workspace.2": Example(
        "touch data.csv; kosa8 create box --workspace .; kosa8 exec box -- mkdir dist;"
        "kosa8 exec -u root box -- ln -sf passwd /etc/localtime",
        "test -d site -a -s zone",
    ),
}
NOT_RUN = {
    "test_claude.py builds the kit and scripts the model": "README.1 daily.1 kits.1 mcp.3",
    "it is a long build, and runs tests itself": "assurance.1",
    "test_cards.py has the card": "approvals.2",
    "it is a file, or a summary of options": "cli.1 network.4",
    "test_docker_cli.py has the Docker CLI": "docker.1 docker.2 docker.3",
    "test_bundle.py has the bare host": "install.1 install.2",
    "test_mcp_official.py has npm's servers": "mcp.1",
    "test_hook.py plays OpenShell": "openshell.1",
    "it needs root, and `make test-debian13` does the same": "platforms.1 platforms.2",
    "test_identity.py has the other users": "policy.3",
    "test_remote.py has the second host": "remote.1 remote.2",
    "test_sdk.py installs the packages": "sdk.1",
}


def test_every_shell_example_is_run_or_says_why_not():
    assert sorted([*EXAMPLES, *" ".join(NOT_RUN.values()).split()]) == sorted(SHELL)


def test_every_example_uses_only_commands_and_options_that_exist(empty_kosa8):
    @functools.cache
    def help_of(*path):
        return empty_kosa8(*path, "--help").stdout

    text = "".join(SHELL.values()).replace("\\\n", " ")
    commands = re.findall(r"(?:^|[ (/])kosa8 ([a-z][^#|&)\n]*)", text, re.M)
    for words in (command.split(" -- ")[0].split() for command in commands):
        path = words[:1]
        while "\nCommands:\n" in help_of(*path):
            path = words[: len(path) + 1]
        for option in re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words)):
            assert re.search(rf"{option}\b(?!-)", help_of(*path)), words
    assert len(commands) > 100


@pytest.mark.soak
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_shell_example(name, private_kosa8, repository, terminal):
    kosa8, example, script = private_kosa8, EXAMPLES[name], SHELL[name]
    for old, new in example.swaps.items():
        assert old in script or old in NO_MAKE
        script = script.replace(old, new)
    if name.startswith("approvals"):
        Office(kosa8, repository.parent).install(approvals={"destructive": 1})
    home = repository.parent / "home"
    home.mkdir()
    env = kosa8.environment({"HOME": home, "KOSA8_KEY_PASSPHRASE": "open sesame"})
    with Registry() as registry:
        if name.startswith("images"):
            registry.put(busybox_image(), "team/app:1.2")
            busybox_image().load(kosa8, "alpine")
            kosa8("daemon", "stop")
        script = script.replace("registry.example.test", registry.name)
        type_at_shell("\n".join([example.before, script, example.after]), terminal, repository, env)


@pytest.mark.parametrize(
    ("name", "file", "command"),
    [
        ("daily.1", "kosa8.yaml", "trust -y"),
        ("kits.1", "team.yaml", "kit show team.yaml"),
        ("licence.1", "licence.yaml", "licence check licence.yaml"),
        ("rules.1", "rules.yaml", "rules check --strict rules.yaml"),
        ("policy.1", "policy.yaml", "policy check policy.yaml"),
        ("approvals.2", "policy.yaml", "policy check policy.yaml"),
        ("evidence.1", "policy.yaml", "policy check policy.yaml"),
        ("mcp.1", "policy.yaml", "policy check policy.yaml"),
    ],
)
def test_a_file_example_is_accepted(empty_kosa8, tmp_path, name, file, command):
    empty_kosa8("key", "new", tmp_path / "key")
    key = (tmp_path / "key.pub").read_text()
    text = YAML[name].replace("        ...\n", f"        {key.splitlines()[1]}\n")
    if not text.startswith("version"):
        people = [{"email": "officer@example.test", "keys": [key]}]
        text = f"version: 1\nserial: 1\npeople: {json.dumps(people)}\n{text}"
    (tmp_path / file).write_text(text)
    empty_kosa8(*command.split(), cwd=tmp_path)
