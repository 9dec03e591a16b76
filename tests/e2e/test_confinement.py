"""No confined process reaches the audit key, a program, the daemon or another sandbox.

Each test has the product start some, and makes every attempt under the very Landlock ruleset and
seccomp filter that each was given. scripts/test-old-kernel.sh runs this file on Linux 6.1.
"""

import json
import subprocess

import pytest
from confinements import Recorder, attempts
from harness import ROOT, Response, open_files
from harness.images import OciImage, entry, layer

BUSYBOX = ("--image", "busybox")
# Each file that makes a confinement, and the test that meets it.
MAKERS = {
    "broker/confinement.c": "test_a_sandboxs_processes",
    "cli/confined.c": "test_the_clis_jobs",
    "cli/workspace/git.c": "test_the_git_that_checks_a_guests_commits",
    "forward/main.c": "test_the_forwarder",
    "hook/main.c": "test_the_hook",
    "image/squash.c": "test_what_converts_an_image",
    "imager/confinement.c": "test_what_talks_to_a_registry",
    "machine/disk_tools.c": "test_what_makes_a_template",
    "machine/hypervisor.c": "test_a_sandboxs_processes",
    "net/main.c": "test_a_sandboxs_processes",
    "switch/main.c": "test_a_sandboxs_processes",
    "tls/main.c": "test_what_speaks_tls_to_a_daemon",
}


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    made = Recorder(tmp_path_factory.mktemp("r") / "socket")
    yield made
    made.forget()
    made.listener.close()


@pytest.fixture(scope="module")
def kosa8(warm_home, recorder):
    home = warm_home.copy()
    home.env |= recorder.env
    home("system", "spares", 0)
    yield home
    home.close()


@pytest.fixture(scope="module")
def other(kosa8):
    """The sandbox whose disk the control empties."""
    facts = kosa8.create(*BUSYBOX, name="other").inspect()
    return facts | {"disk": max(path for path in open_files(facts["pid"]) if "/disks/" in path)}


@pytest.fixture
def check(kosa8, recorder, other):
    """check(*names) waits for those processes, and tries all that this test has had confined."""
    key, socket = kosa8.home / "audit/audit.key", kosa8.home / "kosa8.sock"
    targets = [key, socket, other["disk"], str(other["pid"])]
    recorder.forget()

    def run(*names, known=None):
        confinements = recorder.wait_for(set(names))
        control = attempts(targets)
        assert control and all(control.values()), control
        got_through = {}
        for each in confinements:
            outcomes = attempts(targets, each)
            assert outcomes.keys() == control.keys()
            if succeeded := {name for name in outcomes if outcomes[name]}:
                got_through.setdefault(each.name, set()).update(succeeded)
        assert got_through == (known or {})

    return run


def test_every_confinement_has_its_test():
    makers = {
        str(path.relative_to(ROOT / "src"))
        for path in (ROOT / "src").rglob("*.c")
        if "confinement_new()" in path.read_text()
    }
    assert makers == MAKERS.keys() and set(MAKERS.values()) <= globals().keys()


def test_a_sandboxs_processes(kosa8, check, other):
    kosa8("network", "create", "shop")
    box = kosa8.create(*BUSYBOX, "--network", "shop")
    check("qemu", "kosa8-net", "kosa8-broker", "kosa8-switch")

    # Confinement does not govern what is open already. The broker lets no one look.
    for pid, name in kosa8.processes().items():
        if name not in ("kosa8d", "kosa8-broker") and pid != other["pid"]:
            held = " ".join(open_files(pid))
            for part in (other["id"], other["disk"], "/audit/"):
                assert part not in held, name
    box.remove()


@pytest.mark.soak
def test_what_makes_a_template(kosa8, check):
    kosa8.create(*BUSYBOX, "--disk", "1g", "--memory", "256m", "--cpus", 1, timeout=600).remove()
    check("qemu, booting", "qemu-img")


def test_qemu_with_a_live_share(kosa8, check, tmp_path):
    kosa8.create(*BUSYBOX, "--workspace", tmp_path, "--live").remove()
    # Landlock cannot limit these two to the share, as the threat model says.
    check("qemu", known={"qemu": {"change_mode", "change_times"}})


def test_what_converts_an_image(kosa8, check):
    OciImage(layer(entry("file", "text"))).load(kosa8, "small")
    kosa8("image", "save", "busybox")
    check("kosa8-image", "tar2sqfs", "sqfs2tar")


def test_what_talks_to_a_registry(kosa8, check, internet):
    registry = internet.https("registry.example.test", lambda _: Response("", 404))
    kosa8("image", "pull", f"{registry.name}/absent", check=1)
    assert registry.requests
    check("kosa8-image")


def test_the_forwarder(kosa8, check, internet):
    sink = {"name": "siem", "type": "https", "url": internet.https("siem.example.test").url}
    (kosa8.home / "audit.yaml").write_text(json.dumps({"sinks": [sink]}))
    kosa8("audit", "reload")
    try:
        check("kosa8-forward")
    finally:
        (kosa8.home / "audit.yaml").unlink()
        kosa8("audit", "reload")


def test_what_speaks_tls_to_a_daemon(kosa8, check, internet):
    web = internet.https("web.example.test")
    result = kosa8("ls", env={"KOSA8_HOST": f"tls://{web.name}:{web.port}"}, check=1)
    assert "not a kosa8 daemon" in result.stderr
    check("kosa8-tls")


def test_the_hook(kosa8, check, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("version: 1\nrules: [{id: all, effect: deny, tool: '*'}]\n")
    flags = ("--insecure", "--listen", "127.0.0.1:0")
    with kosa8.popen("rules", "serve", rules, *flags, stdout=subprocess.PIPE) as hook:
        try:
            assert hook.stdout.readline().startswith(b"Listening")
            check("kosa8-hook")
        finally:
            hook.kill()


def test_the_clis_jobs(kosa8, check, tmp_path):
    (tmp_path / "work").mkdir()
    box = kosa8.create(*BUSYBOX, "--workspace", tmp_path / "work")
    box.sh("echo new > file")
    kosa8("diff", box)
    kosa8("apply", box, "-y")
    kosa8("cp", f"{box}:/workspace/file", tmp_path)
    kosa8("evidence", "export", "-o", tmp_path / "package.tar")
    kosa8("evidence", "verify", tmp_path / "package.tar", "--no-trust")
    box.remove()
    check("kosa8 diff", "kosa8 apply", "kosa8 cp", "kosa8 evidence")


@pytest.mark.soak
def test_the_git_that_checks_a_guests_commits(kosa8, check, repository):
    box = kosa8.create("--workspace", repository)
    box.sh("git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m Second")
    assert "Second" in kosa8("diff", box).stdout
    box.remove()
    check("git")
