"""Forks, and what makes each clone its own machine."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import Sandbox, wait_until
from machines import (
    assert_clock_is_right,
    fork,
    layers,
    log_entries,
    machine_files,
    names,
    scribe_count,
    start_scribe,
)

# The name is read first, so the random bytes beside a clone's name were drawn in that clone.
RANDOM_LOOP = """
import os
with open("/dev/shm/drawn", "w", buffering=1) as log:
    while not os.path.exists("/dev/shm/enough"):
        log.write(f"{os.uname().nodename} {os.getrandom(8).hex()}\\n")
"""

READ_FROM_PEER = """
import socket, sys
connection = socket.create_connection((sys.argv[1], 7000))
open("/tmp/connected", "w").close()
try:
    outcome = repr(connection.recv(1))
except OSError as error:
    outcome = type(error).__name__
open("/tmp/outcome", "w").write(outcome)
"""


@pytest.fixture
def family(kosa8):
    """Removes whichever sandboxes the test adds."""
    before = set(names(kosa8))
    yield kosa8
    for name in set(names(kosa8)) - before:
        Sandbox(kosa8, name).remove()


@pytest.mark.quick
def test_clones_start_the_same_and_then_go_their_own_way(family):
    parent = family.create("--image", "busybox", name="tree")
    family.create("--image", "busybox", name="tree-2")
    parent.sh("echo common > ~/file")
    parent.exec("sleep", "999", flags=["-d"])
    clones = fork(parent, 2)
    assert [clone.name for clone in clones] == ["tree-1", "tree-3"]

    everyone = [parent, *clones]
    for box in everyone:
        box.sh("hostname >> ~/file; pidof sleep")
    for box in everyone:
        assert box.sh("cat ~/file").stdout == f"common\n{box}\n"
        assert_clock_is_right(box)
    assert len({box.exec("cat", "/etc/machine-id").stdout for box in everyone}) == 3
    assert clones[0].inspect()["parent"] == "tree"


def test_clones_are_reseeded_before_user_code_resumes(family):
    parent = family.create()
    parent.exec("python3", "-c", RANDOM_LOOP, flags=["-d"])
    wait_until(lambda: parent.exec("test", "-s", "/dev/shm/drawn", check=False).returncode == 0)
    clones = fork(parent, 3)
    lines = []
    for box in clones:
        script = f"until grep -q '^{box} ' /dev/shm/drawn; do sleep .1; done; touch /dev/shm/enough"
        box.sh(script)
        lines += box.sh(f"grep -m 200 '^{box} ' /dev/shm/drawn").stdout.splitlines()
    values = [line.split()[1] for line in lines]
    assert len(set(values)) == len(values) >= 3
    # Had user code run before the wake, the clones would differ in lines under the parent's name.
    earlier = {
        box.sh(f"grep '^{parent} ' /dev/shm/drawn | head -n -1 | md5sum").stdout for box in clones
    }
    assert len(earlier) == 1


def test_connections_from_before_are_reset_and_new_ones_work(family, internet):
    peer = internet.tcp("peer.example.test", 7000)
    parent = family.create("--egress-allow", f"{peer.name}:7000")
    parent.exec("python3", "-c", READ_FROM_PEER, peer.name, flags=["-d"])
    parent.sh("until [ -e /tmp/connected ]; do sleep .1; done")
    (clone,) = fork(parent)
    outcome = clone.sh("until [ -s /tmp/outcome ]; do sleep .1; done; cat /tmp/outcome", timeout=30)
    assert outcome.stdout.startswith("Connection")
    parent.exec("test", "-e", "/tmp/outcome", check=1)
    echo = f"exec 3<>/dev/tcp/{peer.name}/7000; echo again >&3; head -n1 <&3"
    assert clone.exec("bash", "-c", echo).stdout == "again\n"


def test_a_classification_can_rise_and_never_fall(family):
    parent = family.create("--image", "busybox", "--classification", "confidential")
    refusal = family("fork", parent, "--classification", "public", check=1).stderr
    assert "classification.denied" in refusal
    assert fork(parent)[0].inspect()["classification"] == "confidential"
    assert fork(parent, 1, "--classification", "secret")[0].inspect()["classification"] == "secret"


def test_a_clone_gets_secrets_only_on_request_and_a_rewind_keeps_them(family, internet):
    api = internet.https("api.example.test")
    key = {"TOKEN": "the-real-token-1234567890"}
    parent = family.create("--secret", f"TOKEN@{api.name}", env=key)

    def sends_the_key(box):
        api.requests.clear()
        box.sh(f'curl -s -H "Authorization: Bearer $TOKEN" {api.url}', check=False)
        return [r.headers["Authorization"] for r in api.requests] == [f"Bearer {key['TOKEN']}"]

    plain = family("fork", parent, env=key)
    without = Sandbox(family, plain.stdout.strip())
    assert "--keep-secrets" in plain.stderr and not sends_the_key(without)
    family("stop", without)
    family("start", without, env=key)
    assert not sends_the_key(without)

    assert sends_the_key(fork(parent, 1, "--keep-secrets")[0])
    assert any(
        e["detail"].get("args", {}).get("keep_secrets") for e in log_entries(family, "sandbox.fork")
    )
    family("checkpoint", parent)
    family("rewind", parent, "-y")
    assert sends_the_key(parent)
    family("rewind", parent, "-y", "--drop-secrets", env=key)
    assert not sends_the_key(parent)


@pytest.mark.parametrize("rewinds", [1, pytest.param(5, marks=pytest.mark.soak)])
def test_unsynced_data_is_consistent_ten_generations_deep(family, rewinds):
    box = family.create()
    start_scribe(box)
    count = scribe_count(box)
    for _ in range(10):
        for _ in range(rewinds):
            family("checkpoint", box)
            family("rewind", box, "-y")
            assert scribe_count(box) > count
        parent, (box, sibling) = box, fork(box, 2)
        parent.remove()
        assert scribe_count(sibling) > count
        sibling.remove()
        earlier, count = count, scribe_count(box)
        assert count > earlier


def test_a_failure_in_the_last_clone_leaves_nothing(private_kosa8):
    kosa8 = private_kosa8
    kosa8("system", "spares", 0)
    at_first = layers(kosa8)
    parent = kosa8.create("--image", "busybox")
    processes, files = kosa8.processes(), machine_files(kosa8)

    forking = kosa8.popen("fork", parent, "-n", 6, stderr=subprocess.PIPE, text=True)
    seen = []
    while len(seen) < 6:
        assert forking.poll() is None
        now = kosa8.processes().items()
        seen += [p for p, name in now if name.startswith("qemu") and p not in (*processes, *seen)]
    with contextlib.suppress(ProcessLookupError):
        os.kill(seen[-1], signal.SIGKILL)
    assert forking.wait() == 1 and "no clone was made" in forking.stderr.read()

    assert names(kosa8) == [parent.name]
    assert kosa8.processes() == processes and machine_files(kosa8) == files
    (clone,) = fork(parent)
    assert clone.name == f"{parent}-1"
    clone.remove()
    parent.remove()
    wait_until(lambda: layers(kosa8) == at_first)


@pytest.mark.soak
def test_a_hundred_clones_all_answer(private_kosa8):
    clones = fork(private_kosa8.create("--image", "busybox"), 100)
    assert [clone.exec("hostname").stdout.strip() for clone in clones] == [c.name for c in clones]
