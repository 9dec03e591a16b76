"""`kosa8 exec` behaves like ssh, and `kosa8 logs` keeps what nobody was attached to."""

import contextlib
import json
import os
import random
import select
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest
from harness import wait_until
from terminals import PATIENCE, running

MARKER = b"\xf5kosa8\xc0restart\xc1\xfe"
READY = "echo ready; while :; do sleep 0.1; done"


@pytest.fixture(scope="module")
def box(new_module_sandbox):
    return new_module_sandbox("--image", "busybox", "-e", "FROM_CREATE=yes")


@pytest.fixture
def own_box(new_sandbox):
    return new_sandbox("--image", "busybox")


@contextlib.contextmanager
def started(box, script, **options):
    """Runs a script until it has printed its first line."""
    with running(box.kosa8, "exec", box, "--", "sh", "-c", script, **options) as process:
        assert select.select([process.stdout], [], [], PATIENCE)[0]
        assert process.stdout.readline() == b"ready\n"
        yield process


def is_running(box, command):
    return command in box.exec("ps", "-o", "args").stdout.splitlines()


def fill(pipe):
    """Writes until the pipe has stayed full for a second. Returns how much it took."""
    os.set_blocking(pipe.fileno(), False)
    total = 0
    while total < 64 << 20 and select.select([], [pipe], [], 1)[1]:
        total += os.write(pipe.fileno(), bytes(65536))
    return total


@pytest.mark.quick
def test_streams_are_separate_and_the_status_is_true(box):
    result = box.sh("echo out; echo err >/dev/stderr; exit 42", check=42)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")


def test_any_bytes_pass_both_ways_without_a_flag(box):
    data = random.Random(1).randbytes(3 << 20) + MARKER * 3000 + bytes(range(256))
    assert box.kosa8("exec", box, "cat", input=data).stdout_bytes == data


def test_input_can_be_left_unread(box):
    assert box.kosa8("exec", "-n", box, "cat", input="unread").stdout == ""
    box.exec("true", input=bytes(4 << 20))


def test_arguments_arrive_as_given(box):
    words = ["", "a b", "$HOME;*", "--help", "line\nbreak", "é☃", "x" * 100_000]
    assert box.exec("printf", "%s|", *words).stdout == "".join(f"{word}|" for word in words)


@pytest.mark.parametrize(
    ("flags", "argv", "status", "message"),
    [
        ([], ["sh", "-c", "kill -9 $$"], 137, ""),
        ([], ["sh", "-c", "exit 125"], 125, ""),
        ([], ["no-such"], 127, "no-such: command not found"),
        (["-d"], ["no-such"], 127, "no-such: command not found"),
        ([], ["\x1b[2Jgone"], 127, "\\x1b[2Jgone"),
        ([], ["/etc/passwd"], 126, "Permission denied"),
        ([], [""], 125, "the command is empty"),
        ([], ["echo", "\udcff"], 125, "not UTF-8"),
        (["-u", "nobody-here"], ["true"], 125, "no user 'nobody-here'"),
        (["-u", "0:none"], ["true"], 125, "no group 'none'"),
        (["-u", "4294967295"], ["true"], 125, "no user"),
        (["-w", "/missing"], ["true"], 125, "cannot enter '/missing'"),
    ],
)
def test_failures_have_their_own_status(box, flags, argv, status, message):
    result = box.exec(*argv, flags=flags, check=False)
    assert result.returncode == status or (status == 125 and result.returncode == 2), result
    assert message in result.stderr and bool(message) == bool(result.stderr)


def test_a_missing_sandbox_is_our_failure(kosa8):
    assert "sandbox.not_found" in kosa8("exec", "absent", "true", check=125).stderr


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        (None, "1000 1000 agent /home/agent /home/agent"),
        ("root", "0 0 root /root /root"),
        ("1000:0", "1000 0 agent /home/agent /home/agent"),
        ("agent:root", "1000 0 agent /home/agent /home/agent"),
        ("4242:7", "4242 7 4242 / /"),
    ],
)
def test_users(box, user, expected):
    assert box.sh("echo $(id -u) $(id -G) $USER $HOME $PWD", user=user).stdout == expected + "\n"


def test_variables_and_folder(box):
    flags = ["-e", "A=b=c", "-e", "LANG=C", "-w", "../../tmp"]
    result = box.sh("echo $A $LANG $FROM_CREATE $PWD $OURS", flags=flags, env={"OURS": "leak"})
    assert result.stdout == "b=c C yes /tmp\n"


def test_a_command_starts_clean(box):
    assert box.exec("ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    masks = box.exec("grep", "-E", "Sig(Blk|Ign)|CapEff", "/proc/self/status").stdout.split()
    assert [int(mask, 16) for mask in masks[1::2]] == [0, 0, 0]


def test_the_root_is_a_real_one(box):
    assert box.exec("unshare", "-Ur", "id", "-u").stdout == "0\n"
    assert f"127.0.1.1\t{box}\n" in box.exec("cat", "/etc/hosts").stdout


def test_a_slow_reader_holds_the_command_back_and_loses_nothing(box):
    script = "echo ready; head -c 8000000 /dev/zero; touch /tmp/written"
    with started(box, script) as process:
        time.sleep(1.5)
        box.exec("test", "!", "-e", "/tmp/written")
        assert len(process.stdout.read()) == 8_000_000
        assert process.wait(PATIENCE) == 0


def test_signals_overtake_blocked_input(box):
    with started(box, f"trap 'exit 7' INT; {READY}", stdin=PIPE) as process:
        assert fill(process.stdin) < 2 << 20
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 7


def test_a_signal_gets_through_while_nobody_reads(box):
    with started(box, "echo ready; exec yes unread") as process:
        time.sleep(0.5)
        process.terminate()
        assert process.wait(PATIENCE) == 143
    wait_until(lambda: not is_running(box, "yes unread"))


def test_three_interrupts_leave_a_command_that_ignores_them(box):
    with started(box, f"trap '' INT; {READY}") as process:
        for _ in range(3):
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
            time.sleep(0.1)
        assert process.wait(PATIENCE) == 130


def test_the_command_is_hung_up_on_when_the_client_dies(box):
    with started(box, f"exec 2>&-; trap 'touch /tmp/hung-up; exit' HUP; {READY}") as process:
        process.kill()
    wait_until(lambda: box.exec("test", "-e", "/tmp/hung-up", check=False).returncode == 0)


def test_a_closed_pipe_ends_it_quietly(box):
    with started(box, "echo ready; exec yes piped") as process:
        process.stdout.close()
        assert process.wait(PATIENCE) == 141
        assert process.stderr.read() == b""
    wait_until(lambda: not is_running(box, "yes piped"))


def test_output_that_cannot_be_written_is_our_failure(box):
    with (
        open("/dev/full", "wb") as full,
        running(box.kosa8, "exec", box, "echo", "lost", stdout=full) as process,
    ):
        assert process.wait(PATIENCE) == 125
        assert b"No space left" in process.stderr.read()


def test_a_timeout_kills_the_whole_session(box):
    script = "trap '' TERM HUP; set -m; echo begun; sleep 601 & sleep 602"
    result = box.sh(script, flags=["-nt", "--timeout", "2s"], check=124)
    assert "begun" in result.stdout and "timeout" in result.stderr
    wait_until(lambda: not is_running(box, "sleep 601") and not is_running(box, "sleep 602"))
    box.sh("exit 3", flags=["--timeout", "1m"], check=3)


def test_a_background_child_neither_holds_us_nor_dies(box):
    script = "(until [ -e /tmp/go ]; do sleep 0.1; done; echo from the child) & echo parent"
    assert box.sh(script).stdout == "parent\n"
    box.exec("touch", "/tmp/go")
    wait_until(lambda: "from the child\n" in box.kosa8("logs", box).stdout)


def test_a_background_child_that_never_stops_writing_does_not_hold_us(own_box):
    own_box.sh("yes & exit 5", check=5)


def test_a_detached_command_runs_on_until_its_timeout(box):
    assert box.exec("sleep", "603", flags=["-d"]).stdout == ""
    box.exec("sleep", "604", flags=["-d", "--timeout", "1s"])
    wait_until(lambda: not is_running(box, "sleep 604"))
    assert is_running(box, "sleep 603")


def test_many_at_once(box):
    count = 40
    script = f"echo >>/tmp/all; cat; until [ $(wc -l </tmp/all) = {count} ]; do sleep 1; done"
    with ThreadPoolExecutor(count) as pool:
        outputs = pool.map(lambda n: box.sh(script, input=f"{n}\n" * 999).stdout, range(count))
        assert list(outputs) == [f"{n}\n" * 999 for n in range(count)]


@pytest.mark.parametrize("verb", ["exec", "run"])
def test_the_terminal_has_the_right_size_at_start_and_after_a_resize(box, terminal, verb):
    where = [box] if verb == "exec" else ["--rm", "--no-workspace", "--image", "busybox"]
    script = "stty size; read key; stty size; exit 4"
    with terminal.run(box.kosa8, verb, "-it", *where, "--", "sh", "-c", script) as process:
        terminal.expect(b"31 101")
        assert not terminal.is_restored()
        terminal.resize(50, 132)
        terminal.type(b"\r")
        terminal.expect(b"50 132")
        assert process.wait(PATIENCE) == 4
    assert terminal.is_restored()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (b"\x03", 130),
        (b"\r~.", 129),
        (signal.SIGTERM, 143),
        (signal.SIGHUP, 129),
        (signal.SIGALRM, -signal.SIGALRM),
    ],
)
def test_the_terminal_is_restored_on_every_exit(box, terminal, ending, status):
    with terminal.run(box.kosa8, "exec", "-it", box, "sh", "-c", "echo ready; exec cat") as process:
        terminal.expect(b"ready")
        (terminal.type if isinstance(ending, bytes) else process.send_signal)(ending)
        assert process.wait(PATIENCE) == status
    assert terminal.is_restored()


def test_a_terminal_without_one_of_ours(box):
    result = box.sh("stty size; cat >/dev/null; echo $TERM", flags=["-t"], input="no newline")
    assert "24 80\r\n" in result.stdout and "xterm" in result.stdout


def test_a_rewind_is_reported_and_the_rewound_process_goes_on_into_the_log(own_box, terminal):
    script = "echo ready; until [ -e /tmp/go ]; do sleep 0.1; done; echo carried on"
    with terminal.run(own_box.kosa8, "exec", "-it", own_box, "sh", "-c", script) as process:
        terminal.expect(b"ready")
        own_box.kosa8("checkpoint", own_box)
        own_box.kosa8("rewind", own_box, "-y")
        terminal.expect(b"rewound")
        assert process.wait(PATIENCE) == 125
    assert terminal.is_restored()
    own_box.exec("touch", "/tmp/go")
    wait_until(lambda: "carried on" in own_box.kosa8("logs", own_box).stdout)


@pytest.mark.parametrize(
    ("event", "message"), [("stop", b"stopped"), ("poweroff", b"ended"), ("crash", b"ended")]
)
def test_the_end_of_the_sandbox_is_reported(own_box, event, message):
    with started(own_box, READY) as process:
        if event == "stop":
            own_box.kosa8("stop", own_box)
        elif event == "poweroff":
            own_box.exec("poweroff", user="root", check=False)
        else:
            os.kill(own_box.inspect()["pid"], signal.SIGKILL)
        assert process.wait(PATIENCE) == 125
        assert message in process.stderr.read()
    wait_until(lambda: own_box.inspect()["state"] == "stopped")


def test_a_checkpoint_leaves_a_stream_intact(own_box):
    with started(own_box, "echo ready; seq 400000") as process:
        own_box.kosa8("checkpoint", own_box)
        assert process.stdout.read().split() == [b"%d" % n for n in range(1, 400_001)]
        assert process.wait(PATIENCE) == 0


def test_logs_follow_until_a_stop_and_stay_readable(own_box, terminal):
    kosa8 = own_box.kosa8
    own_box.exec("echo", "attached, so not kept")
    script = r"trap 'echo last; exit' TERM; printf 'one\n\033[2Jtwo\n' >&2; sleep 600 & wait"
    with running(kosa8, "logs", "-f", own_box) as follower:
        own_box.sh(script, flags=["-d"])
        assert follower.stdout.readline() == b"one\n"
        kosa8("stop", own_box)
        assert follower.wait(PATIENCE) == 0
        assert follower.stdout.read() == b"\x1b[2Jtwo\nlast\n"

    assert kosa8("logs", "--tail", "1", own_box).stdout == "last\n"
    assert kosa8.json("logs", own_box) == {"text": "one\n\x1b[2Jtwo\nlast\n"}
    with terminal.run(kosa8, "logs", own_box):
        terminal.expect(b"last")
    assert b"\\x1b[2Jtwo" in terminal.seen and b"\x1b" not in terminal.seen


def test_logs_are_bounded(own_box):
    own_box.sh("head -c 10000000 /dev/zero; echo; echo done", flags=["-d"])
    wait_until(lambda: own_box.kosa8("logs", own_box).stdout.endswith("done\n"))
    assert 4_000_000 < len(own_box.kosa8("logs", own_box).stdout) <= 8 << 20


def test_logs_show_the_console(box):
    box.sh("echo '<2>on the console' >/dev/kmsg", user="root")
    wait_until(lambda: "on the console" in box.kosa8("logs", "--console", box).stdout)


def test_a_client_needs_only_the_documented_frames(box):
    body = json.dumps({"argv": ["sh", "-c", "cat; echo e >&2; exit 6"], "stdin": True}).encode()
    head = (
        f"POST /v1/sandboxes/{box}/exec HTTP/1.1\r\nHost: kosa8\r\nConnection: Upgrade\r\n"
        f"Upgrade: kosa8-stream/1\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as replies:
        link.settimeout(PATIENCE)
        link.connect(str(box.kosa8.home / "kosa8.sock"))
        link.sendall(head.encode() + body)
        assert replies.readline().split()[1] == b"101"
        while replies.readline() != b"\r\n":
            pass
        link.sendall(b"\0\0\0\0\2hi")
        link.shutdown(socket.SHUT_WR)
        frames = {}
        while header := replies.read(5):
            kind, size = struct.unpack(">BI", header)
            frames[kind] = frames.get(kind, b"") + replies.read(size)
    assert frames == {1: b"hi", 2: b"e\n", 3: b'{"status":6}'}
