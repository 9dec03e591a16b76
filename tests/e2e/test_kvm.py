"""What differs under KVM: its calls from a confined QEMU, its clocks, and the pages it writes."""

import os
import re
import time
from pathlib import Path

import pytest
from harness import Kosa8, Sandbox, open_files, wait_until

pytestmark = pytest.mark.skipif(
    os.environ.get("KOSA8_ACCEL") != "kvm", reason="`make test-kvm` runs these"
)

# Nested and under load, a guest can take seconds to act on the time that it is sent.
CLOCK_TOLERANCE = 15
# A guest whose timer still ticks wakes 250 times a second on each CPU.
IDLE_WAKES_PER_SECOND = 10
BOOT_TIMEOUT = 600
SMALL = ("--image", "busybox", "--memory", "256m", "--disk", "1g")

# Holds a number that exists only in its own memory, and tells it to whoever asks.
KEEPER = """read secret </proc/sys/kernel/random/uuid; mkfifo ~/ask ~/answer
    while read _ <~/ask; do sleep 0.01; echo $secret >~/answer; done"""
ASK_KEEPER = "until [ -p ~/answer ]; do sleep 1; done; echo >~/ask; cat ~/answer"


@pytest.fixture(scope="module")
def home():
    made = Kosa8()
    yield made
    made.close()


@pytest.fixture(scope="module")
def box(home):
    return home.create(*SMALL, timeout=BOOT_TIMEOUT)


@pytest.fixture(scope="module")
def secret(box):
    box.sh(KEEPER, flags=["-d"])
    told = box.sh(ASK_KEEPER).stdout.strip()
    assert len(told) == 36
    return told


def holds_kvm_cpus(box):
    return "anon_inode:kvm-vcpu:1" in open_files(box.inspect()["pid"])


def threads_status(box):
    return [
        path.read_text() for path in Path(f"/proc/{box.inspect()['pid']}/task").glob("*/status")
    ]


def spoil_clock(box):
    box.exec("date", "-s", "2001-01-01", user="root")


def run_after_restore(box, script):
    """The words that `script` prints, once each CPU has run and told the host's time."""
    before = time.time()
    words = box.sh(f"for cpu in 0 1; do taskset -c $cpu date +%s; done; {script}").stdout.split()
    for seconds in map(int, words[:2]):
        assert before - CLOCK_TOLERANCE < seconds < time.time() + 1
    return words[2:]


@pytest.mark.quick
def test_a_confined_qemu_runs_the_guest_with_kvm(box):
    assert box.inspect()["accelerator"] == "kvm" and holds_kvm_cpus(box)
    assert os.getuid() != 0
    assert all("\nSeccomp:\t2\n" in status for status in threads_status(box))
    assert box.sh("cat; exit 7", input="hello", check=7).stdout == "hello"


@pytest.mark.quick
def test_a_rewind_undoes_damage_and_processes_carry_on(home, box, secret):
    fill = "head -c 500000 /dev/urandom | tee ~/on-disk >/dev/shm/in-memory"
    digest = "md5sum ~/on-disk /dev/shm/in-memory"
    expected = box.sh(f"{fill}; {digest}").stdout.split()
    spoil_clock(box)
    home("checkpoint", box)
    box.sh("rm ~/* && echo damaged >/dev/shm/in-memory && kill -9 -1")
    home("rewind", box)
    assert run_after_restore(box, f"{ASK_KEEPER}; {digest}") == [secret, *expected]


@pytest.mark.quick
def test_clones_carry_on_and_are_unique(home, box, secret):
    spoil_clock(box)
    clones = [Sandbox(home, name) for name in home("fork", box, "-n", 2).stdout.split()]
    identity = "hostname; cat /etc/machine-id /proc/sys/kernel/random/uuid"
    facts = set(box.sh(identity).stdout.split())
    for clone in clones:
        told, *own = run_after_restore(clone, f"{ASK_KEEPER}; {identity}")
        assert told == secret and holds_kvm_cpus(clone)
        facts.update(own)
        clone.remove()
    assert len(facts) == 9


@pytest.mark.quick
def test_suspend_keeps_processes(home, box, secret):
    spoil_clock(box)
    home("suspend", box)
    home("resume", box)
    assert run_after_restore(box, ASK_KEEPER) == [secret]


def test_the_clock_keeps_its_pace_after_a_restore(home, box):
    home("suspend", box)
    home("resume", box)
    start = time.monotonic()
    first = float(box.exec("cat", "/proc/uptime").stdout.split()[0])
    time.sleep(10)
    last = float(box.exec("cat", "/proc/uptime").stdout.split()[0])
    assert 10 <= last - first <= time.monotonic() - start


def test_an_idle_sandbox_stays_asleep(box):
    def wakes():
        counts = re.findall(r"\nvoluntary_ctxt_switches:\t(\d+)", "".join(threads_status(box)))
        return sum(map(int, counts))

    def sleeps_for(seconds):
        before = wakes()
        time.sleep(seconds)
        states = re.findall(r"\nState:\t(.)", "".join(threads_status(box)))
        return wakes() - before < seconds * IDLE_WAKES_PER_SECOND and "R" not in states

    wait_until(lambda: sleeps_for(10), 60, "its QEMU to fall asleep")


def test_the_trial_boot_chooses_kvm_or_falls_back(empty_kosa8):
    """Nested, the trial outlasts its deadline. Only the choice is awaited, not the slow boot."""
    kosa8 = empty_kosa8
    kosa8.env["KOSA8_ACCEL"] = None
    kosa8("daemon", "start")
    with kosa8.popen("create", *SMALL) as creating:
        try:
            chosen = wait_until(lambda: kosa8.api("GET", "/v1/status")[1]["accelerator"], 180)
        finally:
            creating.kill()
    failed = "KVM failed its trial boot" in (kosa8.home / "kosa8d.log").read_text()
    assert chosen == ("tcg" if failed else "kvm")


@pytest.mark.quick
def test_stop_keeps_the_disk_alone(home, box):
    box.sh("echo unsynced >~/kept; touch /dev/shm/lost")
    home("stop", box)
    home("start", box)
    assert run_after_restore(box, "cat ~/kept; ls /dev/shm") == ["unsynced"]
