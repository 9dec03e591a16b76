"""The command line: help, errors, `run`, `rm`, `explore` and `doctor`."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess

import pytest
from harness import wait_until

SMALL = ("--image", "busybox")


def names(kosa8):
    return set(kosa8("ls", "-q").stdout.split())


@pytest.fixture
def leaves_nothing(kosa8):
    before = names(kosa8)
    yield
    left = names(kosa8) - before
    if left:
        kosa8("rm", "-f", *left)
    assert not left


def converse(kosa8, args, *turns):
    """Runs a command on a terminal, typing each reply when its prompt shows."""
    ours, theirs = pty.openpty()
    process = kosa8.popen(*args, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    seen, turns = "", list(turns)
    with contextlib.suppress(OSError):  # Reading fails once the command has ended.
        while select.select([ours], [], [], 120)[0]:
            seen += os.read(ours, 4096).decode(errors="replace")
            if turns and turns[0][0] in seen:
                os.write(ours, turns.pop(0)[1].encode())
        process.kill()
    os.close(ours)
    assert not turns, seen
    return process.wait(), seen


def test_every_command_has_help_with_an_example(empty_kosa8):
    waiting, seen = [()], 0
    while waiting:
        path = waiting.pop()
        text = empty_kosa8(*path, "--help").stdout
        assert re.search(r"Usage: kosa8.*Example:\n +\S", text, re.DOTALL), path
        if listing := re.search(r"\nCommands:\n(.*?)\n\n", text, re.DOTALL):
            waiting += [(*path, line.split()[0]) for line in listing[1].splitlines()]
        seen += 1
    assert seen > 40
    assert empty_kosa8("help", "rm").stdout == empty_kosa8("rm", "-h").stdout
    assert empty_kosa8("--version").stdout == "kosa8 0.1.0\n"
    assert empty_kosa8.daemon_pid() is None


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("", 2, "Usage"),
        ("chekpoint a", 2, "`kosa8 checkpoint`"),
        ("ps", 2, "`kosa8 ls`"),
        ("snapshot lst", 2, "`kosa8 snapshot ls`"),
        ("create a --memroy 1g", 2, "did you mean --memory"),
        ("create a b", 2, "unexpected"),
        ("create ../a", 2, "name.invalid"),
        ("create a\x1b[2J", 2, "a\\x1b[2J"),
        ("create " + "a" * 64, 2, "name.invalid"),
        ("create a --memory lots", 2, "--memory"),
        ("create a --memory 1k", 2, "memory"),
        ("create a --memory 99999999999999g", 2, "memory"),
        ("create a --disk -1", 2, "--disk"),
        ("create a --cpus 0", 2, "cpus"),
        ("create a --ttl soon", 2, "--ttl"),
        ("create a -p 80:http", 2, "port"),
        ("create a -e =1", 2, "NAME=VALUE"),
        ("create a -e NOT_SET_HERE", 2, "NOT_SET_HERE"),
        ("create a --egress sometimes", 2, "deny"),
        ("create a --live --no-workspace", 2, "--no-workspace"),
        ("create a --image nothing", 1, "image.not_found"),
        ("create a --from nothing", 1, "snapshot.not_found"),
        ("create a --env-file /nothing", 1, "/nothing"),
        ("create a --workspace /nothing", 1, "/nothing"),
        ("create a --secret NOT_SET_HERE@a.test", 1, "NOT_SET_HERE"),
        ("run --no-workspace --image nothing true", 125, "image.not_found"),
        ("run --no-workspace --kit claude", 125, "ANTHROPIC_API_KEY"),
        ("run --no-workspace --kit nothing", 125, "kit.not_found"),
        ("run --no-workspace -d --rm true", 2, "--ttl"),
        ("inspect nothing", 1, "sandbox.not_found"),
        ("explore nothing", 2, "nothing to try"),
        ("explore nothing --try true", 1, "sandbox.not_found"),
        ("ttl nothing 0", 2, "off"),
        ("snapshot import /nothing", 1, "/nothing"),
        ("snapshot restore nothing", 1, "snapshot.not_found"),
    ],
)
@pytest.mark.usefixtures("leaves_nothing")
def test_bad_input_is_explained(kosa8, command, status, said):
    result = kosa8(*command.split(), check=status)
    assert said in result.stderr
    assert result.stdout == ""
    assert "\x1b" not in result.stderr


def test_a_missing_qemu_is_explained(private_kosa8):
    private_kosa8.env["KOSA8_QEMU"] = "/nothing/qemu"
    assert "qemu-system-x86" in private_kosa8("create", "a", check=1).stderr
    assert names(private_kosa8) == set()
    report = private_kosa8("doctor", check=1).stdout
    assert re.search(r"failed +qemu .*\n +.*install", report)


def test_doctor_names_the_package_that_images_need(kosa8, tmp_path):
    kosa8("daemon", "start")
    report = kosa8("doctor", env={"PATH": tmp_path}, check=False).stdout
    assert re.search(r"warning +tar2sqfs .*\n +.*squashfs-tools-ng", report)


def test_doctor_passes_here(kosa8):
    report = kosa8.json("doctor")
    assert report["ok"]
    assert all(check["fix"] for check in report["checks"] if check["status"] != "ok")
    assert {"qemu", "assets", "landlock", "accelerator"} < {c["name"] for c in report["checks"]}


@pytest.mark.quick
@pytest.mark.usefixtures("leaves_nothing")
def test_run_passes_files_variables_input_and_status(kosa8, repository, tmp_path):
    (tmp_path / "env").write_bytes(b"\xef\xbb\xbfA='one two'\r\nB=file\r\n")
    flags = ("--rm", "--env-file", tmp_path / "env", "-e", "B=flag")
    script = 'cat README -; echo "$A $B"; echo oops >&2; exit 7'
    result = kosa8("run", *SMALL, *flags, "sh", "-c", script, cwd=repository, input="in\n", check=7)
    assert result.stdout == "hello\nin\none two flag\n"
    assert "oops" in result.stderr


@pytest.mark.usefixtures("leaves_nothing")
def test_unapplied_work_is_not_removed_unasked(kosa8, repository):
    result = kosa8("run", *SMALL, "--rm", "--name", "worker", "touch", "new", cwd=repository)
    assert "kept worker" in result.stderr
    assert "kosa8 diff worker" in result.stderr
    assert "workspace.conflict" in kosa8("rm", "worker", check=1).stderr
    assert converse(kosa8, ["rm", "worker"], ("[y/N]", "\n"))[0] == 1
    assert "worker" in names(kosa8)
    assert converse(kosa8, ["rm", "worker"], ("[y/N]", "y\n"))[0] == 0


@pytest.mark.usefixtures("leaves_nothing")
def test_run_times_out_and_detaches(kosa8):
    run = ("run", *SMALL, "--no-workspace")
    kosa8(*run, "--rm", "--timeout", "500ms", "sleep", "600", check=124)
    name = kosa8(*run, "-d", "sh", "-c", "echo started; sleep 600").stdout.strip()
    wait_until(lambda: "started" in kosa8("logs", name).stdout)
    assert re.search(rf"{name} +running +busybox", kosa8("ls").stdout)
    assert kosa8("rm", "nothing", name, check=1).stdout == f"{name}\n"


@pytest.mark.usefixtures("leaves_nothing")
def test_run_opens_a_shell_on_a_terminal(kosa8):
    run = ["run", *SMALL, "--no-workspace", "--rm"]
    status, seen = converse(kosa8, run, ("$ ", "tty; exit 5\n"))
    assert status == 5
    assert "/dev/pts/" in seen


@pytest.mark.usefixtures("leaves_nothing")
def test_an_interrupt_during_set_up_leaves_nothing(kosa8, tmp_path):
    for number in range(3000):
        (tmp_path / str(number)).write_text("x" * 4096)
    log = kosa8.home / "audit/audit.jsonl"
    process = kosa8.popen("create", "cut-short", *SMALL, "--workspace", tmp_path)
    wait_until(lambda: "cut-short" in log.read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == -signal.SIGINT


def test_rewind_asks_on_a_terminal(kosa8, new_sandbox):
    sandbox = new_sandbox(*SMALL)
    kosa8("checkpoint", sandbox, "--label", "clean")
    sandbox.exec("touch", "/tmp/later")
    assert converse(kosa8, ["rewind", sandbox], ("[y/N]", "no\n"))[0] == 1
    sandbox.exec("test", "-e", "/tmp/later")
    assert converse(kosa8, ["rewind", sandbox, "-y"])[0] == 0
    sandbox.exec("test", "!", "-e", "/tmp/later")


def test_explore_keeps_only_the_first_that_passes(kosa8, new_sandbox):
    sandbox = new_sandbox(*SMALL)
    before = names(kosa8)
    tries = ["echo no >&2; exit 3", "echo bad >/tmp/a", "sleep 5; echo good >/tmp/a", "sleep 600"]
    flags = [word for each in tries for word in ("--try", each)]
    report = kosa8.json("explore", sandbox, *flags, "--check", "grep good /tmp/a")
    branches, winner = report["branches"], report["winner"]
    try:
        assert [b["outcome"] for b in branches] == ["failed", "check_failed", "kept", "cancelled"]
        assert (branches[0]["status"], branches[0]["output"]) == (3, "no\n")
        assert names(kosa8) - before == {winner}
        assert kosa8("exec", winner, "cat", "/tmp/a").stdout == "good\n"
        sandbox.exec("test", "!", "-e", "/tmp/a")
    finally:
        kosa8("rm", winner)


def test_explore_leaves_nothing_without_a_winner(kosa8, new_sandbox):
    sandbox = new_sandbox(*SMALL)
    before = names(kosa8)
    tries = ("--try", r"printf '\033[2Jwiped'; false", "--try", "sleep 600")
    result = kosa8("explore", sandbox, *tries, "--timeout", "4s", check=1)
    assert "\\x1b[2Jwiped" in result.stdout
    assert "timed out" in result.stdout
    assert names(kosa8) == before

    process = kosa8.popen("explore", sandbox, "--try", "sleep 600", stderr=subprocess.DEVNULL)
    wait_until(lambda: names(kosa8) != before)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    assert names(kosa8) == before
