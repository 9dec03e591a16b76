"""A guest that floods or falls silent, beside a neighbour that must not notice."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import Kosa8, Response, outside, wait_until
from machines import log_entries, names

pytestmark = pytest.mark.soak

MIB = 1 << 20
PATIENCE = 600
ROOM = 768 * MIB
RESERVE = 256 * MIB
MEMORY_GROWTH_MAX = 16 * MIB
FILE_GROWTH_MAX = 9 * MIB  # Two files of output, and the logs.

# Datagrams that are each a denial of their own, lookups of new names, and noise.
FRAMES = """
import os
card = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
card.bind(("eth0", 0))
several = [udp(f"192.0.2.{n % 250 + 1}", n + 1024, bytes(1400)) for n in range(300)]
several += [udp(RESOLVER, 53, query(f"n{n}.example.test")) for n in range(300)]
several += [several[0][:14] + os.urandom(1400) for n in range(400)]
while True:
    for frame in several:
        try:
            card.send(frame)
        except OSError:
            pass
    with open("/dev/shm/rounds", "a") as rounds:
        rounds.write("\\n")
"""


def repeated(script):
    return ["sh", "-ec", f"while :; do {script}; echo >> /dev/shm/rounds; done"]


# Each has a command, and how many of its rounds are well past what the host may keep.
FLOODS = {
    "frames": (["python3", "-c", Path(__file__).with_name("frames.py").read_text() + FRAMES], 50),
    "output": (repeated("head -c 1M /dev/zero"), 48),
    "console": (repeated("yes flood | head -c 16K > /dev/ttyS0"), 16),
}


class Neighbour:
    def __init__(self, kosa8, server):
        self.kosa8, self.server, self.numbers = kosa8, server, itertools.count()
        self.box = kosa8.create("--image", "busybox", "--egress-allow", server.name)
        self.works()

    def works(self):
        """It runs commands, writes, reaches its host, and saves and restores."""
        box, mark = self.box, f"{next(self.numbers)}\n"
        assert box.sh(f"wget -qO- {self.server.url}").stdout == "hello"
        box.sh("cat > ~/mark && sync ~/mark", input=mark)
        self.kosa8("checkpoint", box)
        box.sh("rm ~/mark")
        self.kosa8("rewind", box, "-y")
        assert box.sh("cat ~/mark").stdout == mark
        assert box.name in names(self.kosa8)


@pytest.fixture
def kosa8(warm_home):
    """On a disk of its own, with ROOM free."""
    size = sum(path.stat().st_size for path in warm_home.home.rglob("*"))
    home = outside.small_disk(size + ROOM) / "home"
    shutil.copytree(warm_home.home, home)
    with contextlib.closing(Kosa8(home)) as made:
        made("system", "spares", 0)
        yield made
        made("audit", "verify")


@pytest.fixture
def neighbour(kosa8, internet):
    server = internet.http("neighbour.example.test", lambda request: Response("hello"))
    return Neighbour(kosa8, server)


def memory_used(kosa8):
    """By the daemon and its helpers. A machine's own is bounded by its size."""
    pids = [pid for pid, name in kosa8.processes().items() if name.startswith("kosa8")]
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return sum(
        int(size) << 10 for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", "".join(texts))
    )


def files_size(kosa8):
    """Of all but the layers, to which the neighbour's checkpoints add."""
    paths = [path for path in kosa8.home.rglob("*") if "layers" not in path.parts]
    return sum(path.stat().st_size for path in paths if path.name != "state.db-wal")


@contextlib.contextmanager
def staying_bounded(kosa8):
    memory, files = memory_used(kosa8), files_size(kosa8)
    yield
    wait_until(lambda: memory_used(kosa8) < memory + MEMORY_GROWTH_MAX, what="memory to return")
    assert files_size(kosa8) < files + FILE_GROWTH_MAX


def rounds(box):
    return int(box.sh("cat /dev/shm/rounds | wc -l").stdout)


def await_rounds(box, count):
    wait_until(lambda: time.sleep(1) or rounds(box) >= count, PATIENCE, f"{count} rounds")


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_harms_no_neighbour_and_is_not_kept(kosa8, neighbour, flood):
    flooder, (command, enough) = kosa8.create(), FLOODS[flood]
    with staying_bounded(kosa8):
        flooder.exec(*command, user="root", flags=["-d"])
        await_rounds(flooder, 1)
        neighbour.works()
        await_rounds(flooder, max(enough, rounds(flooder) + 1))
        neighbour.works()
    if flood == "frames":
        assert flooder.inspect()["network"]["connected"]
        assert 0 < len(log_entries(kosa8, "sandbox.egress.deny")) < 1000
    elif flood == "output":
        assert 4 * MIB <= len(kosa8("logs", flooder).stdout_bytes) <= 8 * MIB
    else:
        console = kosa8("logs", "--console", flooder).stdout
        assert "flood" in console and len(console) <= 64 << 10
    kosa8("rm", "-f", flooder)


def test_output_that_nobody_reads_holds_up_only_its_writer(kosa8, neighbour):
    flooder = kosa8.create()
    argv = ("exec", flooder, "--", *FLOODS["output"][0])
    with kosa8.popen(*argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        try:
            with staying_bounded(kosa8):
                assert len(client.stdout.read(32 * MIB)) == 32 * MIB
                neighbour.works()
                neighbour.works()
                assert rounds(flooder) < 32 + 4
        finally:
            client.kill()


def test_a_guest_cannot_take_the_last_of_the_hosts_disk(kosa8, neighbour):
    flooder = kosa8.create("--image", "busybox")
    flooder.sh("echo kept > ~/file; sync")
    kosa8("checkpoint", flooder)
    room = shutil.disk_usage(kosa8.home).free - RESERVE

    flood = "for n in $(seq 32); do dd if=/dev/zero of=$HOME/$n bs=1M count=32 conv=fsync; done"
    refused = flooder.exec("sh", "-ec", flood, check=1, timeout=PATIENCE).stderr
    assert "Input/output error" in refused
    assert room * 0.4 < shutil.disk_usage(kosa8.home).free - RESERVE < room * 0.6
    neighbour.works()
    kosa8.create("--image", "busybox").remove()

    kosa8("stop", flooder)
    kosa8("start", flooder)
    assert flooder.sh("cat ~/file").stdout == "kept\n"
    kosa8("rewind", flooder, "-y")
    assert flooder.sh("dd if=/dev/zero of=$HOME/more bs=1M count=48 conv=fsync; ls ~").stdout == (
        "file\nmore\n"
    )


def silence(box, how):
    if how == "its QEMU is stopped":
        os.kill(box.inspect()["pid"], signal.SIGSTOP)
        return
    hang = "echo 0 > /proc/sys/kernel/panic; sleep 1; echo c > /proc/sysrq-trigger"
    box.sh(hang, user="root", flags=["-d"])
    wait_until(lambda: "Kernel panic" in box.kosa8("logs", "--console", box).stdout, PATIENCE)


@pytest.mark.parametrize("how", ["its kernel hangs", "its QEMU is stopped"])
def test_a_silent_guest_holds_up_only_its_own_commands(kosa8, neighbour, how):
    silent = kosa8.create("--image", "busybox")
    silence(silent, how)
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with staying_bounded(kosa8):
        command = kosa8.popen("exec", silent, "--", "true", **quiet)
        saving = kosa8.popen("checkpoint", silent, **quiet)
        neighbour.works()
        assert "guest.timeout" in saving.communicate(timeout=PATIENCE)[1]
        neighbour.works()
    kosa8("rm", "-f", silent)
    command.communicate(timeout=PATIENCE)
    assert command.returncode == 125


def test_a_silent_guest_delays_no_other_expiry(kosa8, repository):
    silent, doomed = kosa8.create("--workspace", repository), kosa8.create("--image", "busybox")
    silence(silent, "its QEMU is stopped")
    kosa8("sandbox", "ttl", silent, "1s")
    kosa8("sandbox", "ttl", doomed, "3s")
    wait_until(lambda: doomed.name not in names(kosa8), PATIENCE, "the other to expire")
    assert silent.inspect()["state"] == "running", "it was waited for first"
