"""The daemon as a process, and its API as a gate."""

import contextlib
import json
import os
import re
import resource
import shutil
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT, Kosa8, files_containing, open_files, wait_until


def connect(kosa8):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(kosa8.home / "kosa8.sock"))
    return connection


def exchange(kosa8, request):
    reply = b""
    # The daemon does not read all of a request that it refuses.
    with connect(kosa8) as connection, contextlib.suppress(ConnectionResetError):
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        while part := connection.recv(65536):
            reply += part
    return reply.decode()


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


@pytest.mark.quick
def test_starts_on_demand_in_private_and_stops(empty_kosa8):
    home = empty_kosa8.home
    home.chmod(0o755)
    assert empty_kosa8.json("daemon", "status", check=1)["state"] == "stopped"
    assert empty_kosa8.json("ls") == {"sandboxes": []}
    pid = empty_kosa8.json("daemon", "status")["pid"]
    assert pid == empty_kosa8.daemon_pid()
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "kosa8.sock").stat().st_mode) == 0o600

    empty_kosa8("daemon", "stop")
    assert has_ended(pid)
    assert not (home / "kosa8.sock").exists()
    assert not (home / "kosa8d.pid").exists()
    assert "stopped" in (home / "kosa8d.log").read_text()
    assert "not running" in empty_kosa8("daemon", "stop").stdout
    empty_kosa8("audit", "verify")


def test_racing_commands_share_one_daemon(empty_kosa8):
    start = ("daemon", "start", "--json")
    for _ in range(2):
        racers = [empty_kosa8.popen(*start, stdout=subprocess.PIPE) for _ in range(8)]
        pids = {json.loads(racer.communicate()[0])["pid"] for racer in racers}
        assert pids == {empty_kosa8.daemon_pid()}
        empty_kosa8.kill_daemon()  # The second round meets a stale socket.
        assert (empty_kosa8.home / "kosa8.sock").exists()


def test_a_second_daemon_is_refused(empty_kosa8):
    pid = empty_kosa8.json("daemon", "start")["pid"]
    second = subprocess.run(
        [BIN / "kosa8d"], env=empty_kosa8.environment(), capture_output=True, text=True, check=False
    )
    assert second.returncode == 1
    assert "daemon.exists" in second.stderr
    assert empty_kosa8.daemon_pid() == pid


def test_a_route_without_a_class_stops_it_starting(empty_kosa8):
    program, env = ROOT / "build/tools/classless_daemon", {"KOSA8_HOME": empty_kosa8.home}
    ran = subprocess.run([program], env=env, capture_output=True, timeout=30, check=False)
    assert ran.returncode == 1
    assert b"POST /v1/system/prune has no class" in ran.stderr
    assert not (empty_kosa8.home / "kosa8.sock").exists()


def test_a_long_relative_home(tmp_path):
    relative = Path("a home") / ("x" * 200)
    kosa8 = Kosa8(tmp_path / relative)
    try:
        started = kosa8.json("daemon", "start", env={"KOSA8_HOME": relative}, cwd=tmp_path)
        assert kosa8.json("daemon", "status")["pid"] == started["pid"]
        assert (kosa8.home / "kosa8.sock").is_socket()
    finally:
        kosa8.close()


def test_keeps_nothing_of_the_command_that_started_it(empty_kosa8, tmp_path):
    env = {"ANTHROPIC_API_KEY": "hunter2", "KOSA8_KEY_PASSPHRASE": "hunter2"}
    with open(tmp_path / "held", "w") as held:
        first = empty_kosa8.popen(
            "ls", env=env, cwd=tmp_path, stdout=held, pass_fds=[held.fileno()]
        )
        assert first.wait() == 0
    pid = empty_kosa8.daemon_pid()
    process = Path(f"/proc/{pid}")
    names = [line.split("=")[0] for line in (process / "environ").read_text().split("\0")]
    assert "KOSA8_ACCEL" in names
    assert not set(env) & set(names)
    assert (process / "cwd").readlink() == Path("/")
    assert str(tmp_path / "held") not in open_files(pid)
    assert os.getsid(pid) != os.getsid(0)
    assert resource.prlimit(pid, resource.RLIMIT_CORE) == (0, 0)
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    assert soft == hard


def test_ends_when_its_home_is_deleted(empty_kosa8):
    pid = empty_kosa8.json("daemon", "start")["pid"]
    shutil.rmtree(empty_kosa8.home)
    wait_until(lambda: has_ended(pid))


def test_start_up_errors_reach_the_user(empty_kosa8, tmp_path):
    (tmp_path / "file").touch()
    assert (
        "KOSA8_HOME" in empty_kosa8("ls", env={"KOSA8_HOME": tmp_path / "file/x"}, check=1).stderr
    )

    empty_kosa8("daemon", "start")
    empty_kosa8("daemon", "stop")
    (empty_kosa8.home / "audit/audit.key").unlink()
    assert "audit.key" in empty_kosa8("ls", check=1).stderr
    assert not (empty_kosa8.home / "kosa8d.pid").exists()
    checks = {each["name"]: each for each in empty_kosa8.json("doctor", check=1)["checks"]}
    assert "audit.key" in checks["daemon"]["detail"]
    assert checks["qemu"]["status"] == "ok"


def test_another_version_is_told_what_to_do(kosa8):
    kosa8("daemon", "start")
    request = "GET {} HTTP/1.1\r\nHost: k\r\nKosa8-Version: 0.0.1\r\n\r\n"
    reply = exchange(kosa8, request.format("/v1/sandboxes").encode())
    assert "daemon.incompatible" in reply
    assert "kosa8 daemon stop" in reply
    assert exchange(kosa8, request.format("/v1/status").encode()).startswith("HTTP/1.1 200")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/v1/nothing", None, 404),
        ("GET", "/v1/sandboxes/..%2F..%2Faudit", None, 404),
        ("GET", "/v1/sandboxes/%ff", None, 400),
        ("POST", "/v1/sandboxes", b"[]", 400),
        ("POST", "/v1/sandboxes", b'{"name": "a", "name": "b"}', 400),
        ("POST", "/v1/sandboxes", b'{"name": "a\\u0000b"}', 400),
        ("POST", "/v1/sandboxes", b"[" * 100000, 400),
        ("POST", "/v1/sandboxes", {"nmae": "a"}, 400),
        ("POST", "/v1/sandboxes", {"name": "../a"}, 400),
        ("POST", "/v1/sandboxes", {"cpus": "two"}, 400),
        ("POST", "/v1/sandboxes?name=a", {"name": "b"}, 400),
        ("POST", "/v1/sandboxes/a/exec", None, 400),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_requests_are_refused(kosa8, method, path, body, status):
    before = kosa8("ls", "-q").stdout
    actual, reply = kosa8.api(method, path, body)
    assert actual == status, reply
    assert set(reply["error"]) == {"code", "message", "fix"}
    assert kosa8("ls", "-q").stdout == before


def test_framing(kosa8):
    kosa8("daemon", "start")
    status = b"GET /v1/status HTTP/1.1\r\nHost: k\r\n\r\n"
    post = b"POST /v1/sandboxes HTTP/1.1\r\nHost: k\r\n"
    assert exchange(kosa8, status * 3).count("HTTP/1.1 200") == 3
    ambiguous = post + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
    assert re.findall(r"HTTP/1.1 \d+", exchange(kosa8, ambiguous + status)) == ["HTTP/1.1 400"]
    assert exchange(kosa8, post + b"Content-Length: 999999999\r\n\r\n").startswith("HTTP/1.1 413")


def test_connections_are_bounded(empty_kosa8):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    empty_kosa8("daemon", "start")
    with contextlib.ExitStack() as idle:
        for _ in range(1100):
            idle.enter_context(connect(empty_kosa8))
        assert "daemon.busy" in empty_kosa8("ls", check=1).stderr
    wait_until(lambda: empty_kosa8("ls", check=False).returncode == 0)


def test_an_action_that_cannot_be_logged_does_not_run(private_kosa8):
    sandbox = private_kosa8.create("--image", "busybox")
    pid = private_kosa8.daemon_pid()
    unlimited = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    assert "could not be logged" in sandbox.exec("touch", "/tmp/ran", check=125).stderr
    assert "could not be logged" in private_kosa8("rm", sandbox, check=1).stderr
    assert sandbox.inspect()["state"] == "running"

    resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)
    sandbox.exec("test", "!", "-e", "/tmp/ran")
    private_kosa8("audit", "verify")


def test_the_log_pairs_intent_with_result_and_hides_values(kosa8, new_sandbox):
    sandbox = new_sandbox("--image", "busybox", "-e", "WORD=hunter2-in-env")
    sandbox.exec("sh", "-c", "exit 3", "hunter2-in-argv", check=3)

    def steps():
        lines = (kosa8.home / "audit/audit.jsonl").read_text().split("\n")[:-1]
        its = [entry for entry in map(json.loads, lines) if entry["target"] == sandbox.name]
        return {(entry["action"], entry["status"]): entry for entry in its}

    assert wait_until(lambda: steps().get(("sandbox.exec", "ok")))["detail"]["status"] == 3
    step = steps()
    for action in ("sandbox.create", "sandbox.exec"):
        assert step[action, "ok"]["refs"]["intent"] == step[action, "intent"]["seq"]
    assert step["sandbox.exec", "intent"]["detail"]["args"]["argv"]["program"] == "sh"
    assert step["sandbox.create", "intent"]["detail"]["args"]["env"]["names"] == ["WORD"]
    assert files_containing(kosa8.home / "audit", "hunter2") == []
