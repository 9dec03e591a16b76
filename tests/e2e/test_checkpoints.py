"""Checkpoint and rewind."""

import subprocess
import time
from pathlib import Path

import pytest
from harness import BIN, open_files, wait_until
from machines import (
    assert_clock_is_right,
    flip_a_byte,
    layers,
    machine_files,
    scribe_count,
    start_scribe,
    stored_record,
)


def labels(box):
    return [each["label"] for each in box.kosa8.json("checkpoints", box)["checkpoints"]]


@pytest.mark.quick
def test_a_rewind_undoes_damage_and_processes_carry_on(kosa8, new_sandbox):
    box = new_sandbox()
    box.sh("echo disk > ~/file; echo memory > /dev/shm/file")
    box.exec("sleep", "999", flags=["-d"])
    sleeper = box.exec("pidof", "sleep").stdout
    kosa8("checkpoint", box)
    box.sh("pkill sleep; rm -rf /home /dev/shm/file /usr/bin; sleep 2", user="root", check=127)
    time.sleep(2)

    kosa8("rewind", box, "-y")
    assert box.sh("cat ~/file /dev/shm/file; pidof sleep").stdout == "disk\nmemory\n" + sleeper
    assert_clock_is_right(box)


def test_memory_and_disk_are_saved_in_one_pause(kosa8, new_sandbox):
    box = new_sandbox()
    start_scribe(box)
    for label in "abc":
        before = scribe_count(box)
        kosa8("checkpoint", box, "--label", label)
        wait_until(lambda floor=before: scribe_count(box) > floor + 50)
        kosa8("rewind", box, "-y")
        assert scribe_count(box) > before
    kosa8("rewind", box, "-y", "--to", "a")
    scribe_count(box)


def test_a_page_that_became_zero_stays_zero(kosa8, new_sandbox):
    box = new_sandbox("--image", "busybox")
    box.sh("dd if=/dev/urandom of=/dev/shm/file bs=64k count=16")
    kosa8("checkpoint", box)
    kosa8("rewind", box, "-y")
    zeros = box.sh(
        "dd if=/dev/zero of=/dev/shm/file bs=64k count=16 conv=notrunc; md5sum /dev/shm/file"
    )
    kosa8("checkpoint", box)
    kosa8("rewind", box, "-y")
    assert box.sh("md5sum /dev/shm/file").stdout == zeros.stdout


def test_the_stack_holds_ten_and_never_evicts_a_sealed_one(kosa8, new_sandbox):
    box = new_sandbox("--image", "busybox")
    assert "checkpoint.not_found" in kosa8("rewind", box, "-y", check=1).stderr
    for number in range(12):
        box.sh(f"echo {number} > ~/file")
        kosa8("checkpoint", box, "--label", f"n{number}", *(["--seal"] if number == 0 else []))
    assert labels(box) == ["n0"] + [f"n{number}" for number in range(3, 12)]
    assert "checkpoint.not_found" in kosa8("rewind", box, "-y", "--to", "n1", check=1).stderr
    assert "checkpoint.exists" in kosa8("checkpoint", box, "--label", "n0", check=1).stderr
    for target, content in (("n0", "0\n"), ("n7", "7\n"), ("cp-12", "11\n")):
        kosa8("rewind", box, "-y", "--to", target)
        assert box.sh("cat ~/file").stdout == content

    for _ in range(9):
        kosa8("checkpoint", box, "--seal")
    assert "sealed" in kosa8("checkpoint", box, check=1).stderr
    assert "sealed" in kosa8("rm", box, check=1).stderr


def test_a_damaged_checkpoint_is_refused_and_the_sandbox_runs_on(private_kosa8):
    kosa8 = private_kosa8
    kosa8("system", "spares", 0)
    box = kosa8.create("--image", "busybox")
    box.sh("echo saved > ~/file; sync")
    before = layers(kosa8)
    kosa8("checkpoint", box)
    added = layers(kosa8) - before
    assert len(added) == 3, "the devices, the memory and the disk"
    box.sh("echo later > ~/file")
    pid, files = box.inspect()["pid"], machine_files(kosa8)

    for layer in added:
        flip_a_byte(layer)
        assert "snapshot.damaged" in kosa8("rewind", box, "-y", check=1).stderr
        flip_a_byte(layer)
        layer.rename(kosa8.home / "aside")
        assert "snapshot.damaged" in kosa8("rewind", box, "-y", check=1).stderr
        (kosa8.home / "aside").rename(layer)
        assert box.inspect()["pid"] == pid and machine_files(kosa8) == files
        assert box.sh("cat ~/file").stdout == "later\n"
    kosa8("rewind", box, "-y")
    assert box.sh("cat ~/file").stdout == "saved\n"


def test_a_changed_sealed_checkpoint_is_refused(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    kosa8("checkpoint", box, "--seal", "--label", "sealed")
    kosa8("checkpoint", box)
    with stored_record(kosa8, "sandbox", box.name) as record:
        record["checkpoints"][0]["manifest"] = record["checkpoints"][1]["manifest"]
    assert "seal" in kosa8("rewind", box, "-y", "--to", "sealed", check=1).stderr
    kosa8("rewind", box, "-y")


@pytest.mark.parametrize("rounds", [5, pytest.param(50, marks=pytest.mark.soak)])
def test_the_channel_survives_snapshots_under_traffic(kosa8, new_sandbox, rounds):
    box = new_sandbox("--image", "busybox")
    for _ in range(rounds):
        with open("/dev/zero", "rb") as zeros:
            stream = kosa8.popen(
                "exec",
                "-i",
                box,
                "--",
                "cat",
                stdin=zeros,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        assert stream.stdout.read(100_000) == bytes(100_000)
        sink = subprocess.Popen(["cat"], stdin=stream.stdout, stdout=subprocess.DEVNULL)
        kosa8("checkpoint", box)
        assert stream.poll() is None
        kosa8("rewind", box, "-y")
        assert stream.wait(30) == 125 and b"rewound" in stream.stderr.read()
        sink.wait(30)
        assert box.exec("echo", "alive").stdout == "alive\n"


def test_deep_chains_are_merged_and_unused_layers_collected(private_kosa8):
    kosa8 = private_kosa8
    kosa8("system", "spares", 0)
    box = kosa8.create("--image", "busybox")
    at_first = layers(kosa8)
    for number in range(40):
        box.sh(f"echo {number} > ~/{number}; echo {number} >> /dev/shm/all; sync")
        kosa8("checkpoint", box)
    expected = "".join(f"{number}\n" for number in range(40))
    read_all = (
        "sync; echo 3 > /proc/sys/vm/drop_caches; cd /home/agent; cat $(seq 0 39) /dev/shm/all"
    )
    assert box.sh(read_all, user="root").stdout == 2 * expected
    assert "cannot" not in (kosa8.home / "kosa8d.log").read_text()
    assert len(list(Path(f"/proc/{box.inspect()['pid']}/fd").iterdir())) < 3 * 40, (
        "three for each layer"
    )

    with stored_record(kosa8, "sandbox", box.name) as record:
        newest = record["checkpoints"][-1]["manifest"]
    assert len(newest["disk"]) < 40 and len(newest["memory"]) < 40
    kosa8("rewind", box, "-y")
    assert box.sh(read_all, user="root").stdout == 2 * expected
    box.remove()
    wait_until(lambda: layers(kosa8) == at_first, what="its layers to be collected")


@pytest.mark.parametrize("kills", [4, pytest.param(60, marks=pytest.mark.soak)])
def test_every_acknowledged_checkpoint_survives_kills(private_kosa8, kills):
    """The loop outruns the merge depth, so kills also land in merges and collections."""
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    loop = f"""n=$1; while "$0" exec {box} -- sh -c "echo $n > ~/file; sync" &&
        "$0" checkpoint {box} --label n$n >/dev/null; do echo $n; n=$((n + 1)); done"""
    for kill in range(kills):
        argv = ["sh", "-c", loop, BIN / "kosa8", str(kill * 1000)]
        worker = subprocess.Popen(argv, env=kosa8.environment(), stdout=subprocess.PIPE, text=True)
        acknowledged = [worker.stdout.readline() for _ in range(5)]
        time.sleep(kill * 0.037 % 0.3)
        kosa8.kill_daemon()
        newest = (acknowledged + worker.stdout.readlines())[-1]
        worker.wait()

        kosa8("start", box)
        assert int(box.sh("cat ~/file").stdout) >= int(newest)
        kosa8("rewind", box, "-y", "--to", f"n{newest.strip()}")
        assert box.sh("cat ~/file").stdout == newest
    kosa8("audit", "verify")
    box.remove()
    kosa8("system", "prune")
    assert machine_files(kosa8) == layers(kosa8) == set()


def test_a_spare_serves_a_rewind_without_having_run_the_workload(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    box.sh("while :; do date +%s >> /dev/shm/ticks; sleep .2; done", flags=["-d"])
    before = layers(kosa8)
    kosa8("checkpoint", box)
    saved_at = time.time()
    wait_until(lambda: kosa8.api("GET", "/v1/status")[1]["rewind_spares"] == 1)
    waiting = kosa8.processes()
    time.sleep(max(0, saved_at + 5 - time.time()))

    layer = (layers(kosa8) - before).pop()
    flip_a_byte(layer)
    assert "snapshot.damaged" in kosa8("rewind", box, "-y", check=1).stderr
    flip_a_byte(layer)
    rewound_at = int(time.time())
    kosa8("rewind", box, "-y")
    assert box.inspect()["pid"] in waiting
    ticks = map(int, box.sh("sleep 1; cat /dev/shm/ticks").stdout.split())
    assert not [tick for tick in ticks if saved_at < tick < rewound_at]
    assert_clock_is_right(box)
    box.remove()
    assert kosa8.api("GET", "/v1/status")[1]["rewind_spares"] == 0


def test_a_large_checkpoint_is_not_held_twice(kosa8, new_sandbox):
    box = new_sandbox("--image", "busybox")
    box.sh("cd && dd if=/dev/zero of=big bs=1M count=80 && echo end >> big && sync")
    kosa8("checkpoint", box)
    held = open_files(box.inspect()["pid"])
    assert not [path for path in held if path.endswith(".qcow2 (deleted)")]
    script = "echo 3 > /proc/sys/vm/drop_caches; tail -c 4 /home/agent/big"
    assert box.sh(script, user="root").stdout == "end\n"
