"""Coming back to a sandbox: resuming, attaching, dozing, automatic checkpoints, kosa8.yaml."""

import os
import signal
import socket
import time
import urllib.request

import pytest
from harness import Sandbox, wait_until

BUSYBOX = ["--image", "busybox"]


def test_run_resumes_its_sandbox_unless_asked_for_another(private_kosa8, repository, tmp_path):
    def run(*flags, script="true", cwd=repository, **options):
        command = ["run", "--name", "week", *flags, "--", "sh", "-c", script]
        return private_kosa8(*command, cwd=cwd, **options)

    run(*BUSYBOX, "-e", "A=1", script="echo monday >~/history")
    private_kosa8("daemon", "stop")
    again = run(*BUSYBOX, "-e", "A=1", script="cat ~/history; echo $A")
    assert again.stdout == "monday\n1\n" and "resumed week" in again.stderr
    assert "that --env" in run("-e", "A=2", check=125).stderr
    assert "that --egress" in run("--egress", "deny", check=125).stderr
    assert "that kit" in run("--kit", "claude", check=125).stderr
    assert "--rm would remove" in run("--rm", check=125).stderr
    assert str(repository) in run(cwd=tmp_path, check=125).stderr
    assert run(script="cat ~/history").stdout == "monday\n"


RULES = "version: 1\ntools: {send: {method: POST, host: a.example.test, path: /send}}\n"
RULES += "rules: [{id: only, effect: allow, tool: send}]\n"


def test_run_refuses_the_same_words_if_they_mean_something_else(kosa8, tmp_path):
    rules, variables = tmp_path / "rules.yaml", tmp_path / "variables"
    rules.write_text(RULES)
    variables.write_text("A=1\n")
    box = Sandbox(kosa8, "meant")

    def run(*flags, **options):
        return kosa8("run", "--name", box, *flags, "--", "true", **options).stderr

    same = ["--rules", rules, "--env-file", variables, "--egress", "any"]
    run(*BUSYBOX, "--no-workspace", *same)
    assert "resumed" in run(*same)
    rules.write_text(RULES.replace("allow", "deny"))
    assert "that --rules" in run("--rules", rules, check=125)
    variables.write_text("A=2\n")
    assert "that --env-file" in run("--env-file", variables, check=125)
    kosa8("sandbox", "egress", box, "--revoke", "any")
    assert "that --egress" in run("--egress", "any", check=125)
    assert "that --workspace" in run("--workspace", tmp_path, check=125)
    box.remove()


def test_run_does_not_resume_what_an_agent_made(kosa8, new_sandbox):
    agent = {"KOSA8_TOKEN": kosa8("token", "new", "early-bird").stdout.strip()}
    command = ["run", "--name", new_sandbox(*BUSYBOX, env=agent), "--", "true"]
    assert "made by an agent" in kosa8(*command, check=125).stderr
    kosa8(*command, env=agent)


def test_attach_returns_to_a_command_after_a_hang_up_and_a_suspension(kosa8, terminal):
    box = Sandbox(kosa8, "attached")
    script = "while read word; do echo got-$word-$$-$(stty size); [ $word != bye ] || exit 7; done"
    kosa8("run", "-dit", "--name", box, "--no-workspace", *BUSYBOX, "--", "sh", "-c", script)
    pid = box.exec("pidof", "sh").stdout.strip()
    # Later commands, ended or not, must not take its place.
    kosa8("run", "-dit", "--name", box, "--", "true")
    kosa8("run", "-d", "--name", box, "--", "sleep", "600")
    for word in ("one", "two"):
        terminal.seen = b""
        with terminal.run(kosa8, "attach", box) as process:
            terminal.expect(b"attached to")
            wait_until(lambda: not terminal.is_restored())
            terminal.type(f"{word}\r".encode())
            terminal.expect(f"got-{word}-{pid}-31 101".encode())
            terminal.type(b"~.")
            assert process.wait(30) == 129
        terminal.expect(b"kosa8 attach attached")
        kosa8("suspend", box)
        kosa8("resume", box)
    with terminal.run(kosa8, "run", "--name", box) as process:
        wait_until(lambda: not terminal.is_restored())
        terminal.type(b"bye\r")
        assert process.wait(30) == 7
    box.sh("killall sleep; while pidof sleep; do :; done")
    assert "got-two" in kosa8("logs", box).stdout
    assert "attach.not_found" in kosa8("attach", box, check=125).stderr

    script = "until [ -e /tmp/go ]; do sleep 0.1; done; echo late; exit 3"
    kosa8("run", "-d", "--name", box, "--", "sh", "-c", script)
    with terminal.run(kosa8, "attach", box) as process:
        log = ["audit", "log", "--sandbox", box, "--action", "sandbox.attach", "--status", "intent"]
        wait_until(lambda: kosa8(*log, "--json").stdout.count('"tty":false') == 2)
        box.sh("sleep 1; touch /tmp/go")
        terminal.expect(b"late")
        assert process.wait(30) == 3
    box.remove()


def state_of(box):
    return box.inspect()["state"]


def test_an_idle_sandbox_suspends_and_wakes_on_use(kosa8, new_sandbox):
    box = new_sandbox(*BUSYBOX, "--idle", "1s", "-p", "0:8000")
    box.sh("echo awake >/tmp/index.html; httpd -p 8000 -h /tmp")
    address = f"http://127.0.0.1:{box.inspect()['ports'][0]['host']}"
    wait_until(lambda: state_of(box) == "suspended")
    assert urllib.request.urlopen(address).read() == b"awake\n"
    wait_until(lambda: state_of(box) == "suspended")
    assert box.exec("pidof", "httpd").stdout
    assert '"reason":"idle"' in kosa8("audit", "log", "--sandbox", box, "--json").stdout

    wait_until(lambda: state_of(box) == "suspended")
    kosa8("suspend", box)
    assert "kosa8 resume" in box.exec("true", check=125).stderr
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(address)


@pytest.mark.soak
def test_a_change_that_needs_the_guest_wakes_it(kosa8, new_sandbox):
    box = new_sandbox(*BUSYBOX, "--idle", "2s")
    wait_until(lambda: state_of(box) == "suspended")
    # A first rule brings the certificates in SSL_CERT_FILE with it.
    kosa8("sandbox", "egress", box, "--allow", "a.example.test")
    wait_until(lambda: state_of(box) == "suspended")
    kosa8("sandbox", "egress", box, "--revoke", "a.example.test")
    assert state_of(box) == "suspended"
    kosa8("network", "create", "wakeful")
    kosa8("network", "connect", "wakeful", box)
    assert state_of(box) == "running"
    box.remove()
    kosa8("network", "rm", "wakeful")


@pytest.mark.soak
def test_an_open_connection_to_a_port_is_not_idle(new_sandbox):
    box = new_sandbox(*BUSYBOX, "--idle", "2s", "-p", "0:8000")
    box.sh("httpd -p 8000 -h /tmp")
    with socket.create_connection(("127.0.0.1", box.inspect()["ports"][0]["host"])) as connection:
        time.sleep(10)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert connection.recv(4) == b"HTTP"
    wait_until(lambda: state_of(box) == "suspended")


@pytest.mark.soak
def test_a_guest_that_stalls_its_suspension_delays_no_other(kosa8, new_sandbox, repository):
    box = new_sandbox("--workspace", repository, "--idle", "8s")
    machine = box.inspect()["pid"]
    os.kill(machine, signal.SIGSTOP)
    try:
        log = ["audit", "log", "--sandbox", box, "--action", "sandbox.suspend", "--json"]
        wait_until(lambda: kosa8(*log).stdout)
        brief = new_sandbox(*BUSYBOX, "--ttl", "1s")
        wait_until(lambda: brief.name not in kosa8("ls", "-q").stdout.split())
        assert state_of(box) == "running"
    finally:
        os.kill(machine, signal.SIGCONT)


def test_a_shared_folder_rules_out_automatic_checkpoints(empty_kosa8, tmp_path):
    empty_kosa8("daemon", "start", "--allow-mount", tmp_path)
    for share in (["-v", f"{tmp_path}:/data"], ["--live", "--workspace", tmp_path]):
        refused = empty_kosa8("create", *share, "--auto-checkpoint", "exec", check=False)
        assert "cannot be saved" in refused.stderr


@pytest.mark.soak
@pytest.mark.parametrize(
    ("flags", "script"),
    [
        ([], "sleep 10"),
        (["-d"], "timeout 10 sh -c 'while :; do :; done'"),
        (["-d"], "for _ in 1 2 3 4 5; do nslookup a.example.test; sleep 2; done"),
    ],
)
def test_a_sandbox_at_work_is_not_idle(kosa8, new_sandbox, flags, script):
    box = new_sandbox(*BUSYBOX, "--idle", "6s")
    box.exec("sh", "-c", f"{script}; touch /tmp/done", flags=flags)
    wait_until(lambda: state_of(box) == "suspended", timeout=120)
    box.exec("test", "-e", "/tmp/done")


def test_a_checkpoint_before_each_command_spares_a_persons_own(kosa8, new_sandbox):
    box = new_sandbox(*BUSYBOX, "--auto-checkpoint", "exec")
    box.sh("echo precious >/tmp/file")
    kosa8("checkpoint", box, "--label", "mine")
    for _ in range(9):
        box.exec("true")
    box.exec("rm", "/tmp/file")
    labels = [each["label"] for each in kosa8.json("checkpoints", box)["checkpoints"]]
    assert labels == ["mine"] + ["auto"] * 9
    kosa8("rewind", box, "-y")
    assert box.exec("cat", "/tmp/file").stdout == "precious\n"


@pytest.mark.soak
def test_checkpoints_at_an_interval_stop_while_nothing_happens(kosa8, new_sandbox):
    box = new_sandbox(*BUSYBOX, "--auto-checkpoint", "2s")

    def newest():
        return [each["id"] for each in kosa8.json("checkpoints", box)["checkpoints"]][-1:]

    def has_settled():
        before = newest()
        time.sleep(6)
        return newest() == before

    box.sh("sleep 7; echo saved >/tmp/file")
    assert box.inspect()["checkpoints"] >= 2
    wait_until(has_settled, timeout=120)
    kosa8("rewind", box, "-y")
    assert box.exec("cat", "/tmp/file").stdout == "saved\n"


PROJECT = """\ufeffversion: 1\r
image: busybox\r
\r
egress_allow: [docs.example.test]\r
ports: ["0:3000"]\r
secrets: [TOKEN@git.example.test]\r
"""


def test_a_projects_file_grants_only_what_was_trusted(kosa8, new_sandbox, repository):
    def grants(*flags):
        box = new_sandbox("--workspace", repository, *flags, env={"TOKEN": "value"})
        described = box.inspect()
        network = described["network"]
        return box, [len(network["allow"]), len(network["routes"]), len(described["ports"])]

    file = repository / "kosa8.yaml"
    file.write_text(PROJECT)
    assert "TOKEN@git.example.test" in kosa8("trust", repository, check=1).stderr
    assert grants(*BUSYBOX)[1] == [0, 0, 0]

    kosa8("trust", "-y", repository)
    box, granted = grants()
    assert granted == [1, 1, 1] and box.inspect()["image"] == "busybox"
    assert grants("--egress", "deny")[1] == [0, 0, 1]

    resume = ["run", "--name", box, "--", "true"]
    assert "kosa8.yaml" not in kosa8(*resume, cwd=repository).stderr
    box.sh("echo 'egress: any' >>kosa8.yaml")
    assert "--allow-sensitive" in kosa8("apply", box, "-y", check=False).stderr
    assert "any" not in file.read_text()
    file.write_text(PROJECT + "egress: any\n")
    assert grants(*BUSYBOX)[1] == [0, 0, 0]
    assert "keeps the settings" in kosa8(*resume, cwd=repository).stderr


def test_a_mistake_in_a_projects_file_names_its_line(empty_kosa8, tmp_path):
    for line, words in [
        ("secret: [A@b.example.test]", "secrets"),
        ("kit: ./own.yaml", "not a file"),
        ("memory: lots", "size"),
        ("ports: [http]", "port"),
    ]:
        (tmp_path / "kosa8.yaml").write_text(f"version: 1\n{line}\n")
        error = empty_kosa8("trust", "-y", tmp_path, check=2).stderr
        assert "kosa8.yaml:2" in error and words in error
