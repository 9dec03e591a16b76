"""Create, stop, start, suspend and remove, and what a crash or a full disk leaves."""

import os
import shutil
import signal
import time
from contextlib import closing
from pathlib import Path

import pytest
from harness import Kosa8, outside, wait_until
from machines import (
    assert_clock_is_right,
    is_alive,
    layers,
    log_entries,
    machine_files,
    names,
    stored_record,
)


@pytest.mark.quick
def test_a_sandbox_has_the_default_shape_and_a_normal_user(sandbox):
    script = (
        "nproc; id -un; hostname; df -BG --output=size / | tail -1; grep MemTotal /proc/meminfo"
    )
    cpus, user, hostname, disk, _, memory, _ = sandbox.sh(script).stdout.split()
    assert (cpus, user, hostname) == ("2", "agent", sandbox.name)
    assert 31 <= int(disk[:-1]) <= 32 and 900_000 < int(memory) <= 1 << 20
    assert_clock_is_right(sandbox)


def test_sandboxes_are_restores_of_one_boot_that_share_no_files(new_sandbox):
    first, second = new_sandbox(), new_sandbox()
    first.sh("echo private > /tmp/file")
    second.exec("cat", "/tmp/file", check=1)
    # The kernel stamps each message with the time since boot, which no two boots repeat.
    boots = [box.sh("dmesg | head -n 150", user="root").stdout for box in (first, second)]
    assert boots[0] == boots[1] != ""
    assert len({box.exec("cat", "/etc/machine-id").stdout for box in (first, second)}) == 2


def test_a_fresh_boot_shares_no_memory_and_has_the_size_asked_for(new_sandbox, kosa8):
    def templates():
        return next(
            k["count"] for k in kosa8.json("system", "df")["kinds"] if k["kind"] == "templates"
        )

    before = templates()
    box = new_sandbox("--fresh-boot", "--cpus", 1, "--memory", "512m", "--disk", "1g")
    assert templates() == before
    assert box.exec("nproc").stdout == "1\n"
    assert "No space left" in box.exec("fallocate", "-l", "2G", "/tmp/big", check=1).stderr


def test_qemu_is_confined(sandbox):
    status = Path(f"/proc/{sandbox.inspect()['pid']}/status").read_text()
    assert "NoNewPrivs:\t1" in status and "Seccomp_filters:\t" in status
    own = Path("/proc/self/status").read_text()
    filters = [int(text.split("Seccomp_filters:")[1].split()[0]) for text in (status, own)]
    assert filters[0] == filters[1] + 2


def test_stop_keeps_the_disk_alone(new_sandbox, kosa8):
    box = new_sandbox("--image", "busybox")
    box.sh("echo kept > ~/file; echo lost > /dev/shm/file")
    box.exec("sleep", "999", flags=["-d"])
    pid = box.inspect()["pid"]
    kosa8("stop", box)
    assert box.inspect()["state"] == "stopped" and not is_alive(pid)
    assert not [e for e in log_entries(kosa8, "sandbox.egress.close") if e["target"] == box.name]
    assert f"kosa8 start {box}" in box.exec("true", check=125).stderr

    kosa8("start", box)
    assert box.sh("cat ~/file; ls /dev/shm; pidof sleep", check=1).stdout == "kept\n"
    assert_clock_is_right(box)


def test_suspend_keeps_processes_too(new_sandbox, kosa8):
    box = new_sandbox("--image", "busybox")
    box.exec("sleep", "999", flags=["-d"])
    sleeper, pid = box.exec("pidof", "sleep").stdout, box.inspect()["pid"]
    kosa8("suspend", box)
    assert box.inspect()["state"] == "suspended" and not is_alive(pid)
    assert f"kosa8 resume {box}" in box.exec("true", check=125).stderr
    time.sleep(2)
    kosa8("resume", box)
    assert box.exec("pidof", "sleep").stdout == sleeper
    assert_clock_is_right(box)


def test_a_clean_shutdown_suspends_and_the_files_outlive_a_change_of_qemu(private_kosa8):
    kosa8 = private_kosa8
    same, upgraded = (kosa8.create("--image", "busybox") for _ in range(2))
    same.exec("sleep", "999", flags=["-d"])
    upgraded.sh("echo never synced > ~/file")
    with stored_record(kosa8, "sandbox", upgraded.name) as record:
        record["suspension"]["host"]["qemu"] = "7.2.0-older"

    assert {each["state"] for each in kosa8.json("ls")["sandboxes"]} == {"suspended"}
    kosa8("resume", same)
    same.exec("pidof", "sleep")
    refusal = kosa8("resume", upgraded, check=1).stderr
    assert "7.2.0-older" in refusal and "--disk-only" in refusal
    kosa8("resume", upgraded, "--disk-only")
    assert upgraded.sh("cat ~/file").stdout == "never synced\n"


@pytest.mark.quick
def test_nothing_outlives_a_killed_daemon_but_the_synced_files(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create()
    box.sh("echo before > ~/first")
    kosa8("checkpoint", box)
    box.sh("echo after > ~/second && sync")
    processes = kosa8.processes()
    assert {"kosa8d", "qemu-system-x86", "kosa8-net", "kosa8-broker"} <= set(processes.values())

    kosa8.kill_daemon()
    wait_until(lambda: not any(map(is_alive, processes)), what="its machines and helpers to die")
    assert box.inspect()["state"] == "stopped"
    kosa8("start", box)
    assert box.sh("cat ~/first ~/second").stdout == "before\nafter\n"
    kosa8("rewind", box, "-y")
    assert box.sh("ls ~").stdout == "first\n"
    kosa8("audit", "verify")


def test_killing_the_daemon_during_create_leaves_nothing(private_kosa8):
    kosa8 = private_kosa8
    before = layers(kosa8)
    creating = kosa8.popen("create", "half", "--memory", "768m")
    wait_until(lambda: "qemu-system-x86" in kosa8.processes().values())
    processes = kosa8.processes()
    kosa8.kill_daemon()
    assert creating.wait() == 1
    wait_until(lambda: not any(map(is_alive, processes)))
    assert names(kosa8) == [] and machine_files(kosa8) == set()
    wait_until(lambda: layers(kosa8) == before, what="its layers to be collected")


@pytest.mark.parametrize("how", ["qemu is killed", "the guest reboots"])
def test_a_machine_that_ends_is_noticed_and_starts_again(new_sandbox, kosa8, how):
    box = new_sandbox("--image", "busybox")
    box.sh("echo kept > ~/file && sync")
    if how == "qemu is killed":
        os.kill(box.inspect()["pid"], signal.SIGKILL)
    else:
        box.exec("reboot", "-f", user="root", check=125)
    wait_until(lambda: box.inspect()["state"] == "stopped")
    kosa8("start", box)
    assert box.sh("cat ~/file").stdout == "kept\n"
    assert box.name in [entry["target"] for entry in log_entries(kosa8, "sandbox.exit")]


def test_emulation_is_mentioned_once_and_logged(empty_kosa8):
    kosa8 = empty_kosa8
    kosa8.env["KOSA8_ACCEL"] = "tcg"
    assert "security boundary" in kosa8("create", "a", "--image", "busybox").stderr
    assert "security boundary" not in kosa8("create", "b", "--image", "busybox").stderr
    assert log_entries(kosa8, "host.emulation")


@pytest.mark.parametrize("reserve", ["256m", "0"])
def test_a_full_disk_is_a_clear_error_that_leaves_nothing(reserve):
    home = outside.small_disk(8 << 20) / "home"
    with closing(Kosa8(home, {"KOSA8_DISK_RESERVE": reserve})) as kosa8:
        refusal = kosa8("create", "a", check=1).stderr
        assert "disk.full" in refusal and "Free some" in refusal
        assert names(kosa8) == [] and machine_files(kosa8) == layers(kosa8) == set()
        kosa8("audit", "verify")


def test_a_disk_that_fills_during_a_checkpoint_costs_only_the_checkpoint(warm_home):
    disk = outside.small_disk(1 << 30)
    shutil.copytree(warm_home.home, disk / "home")
    with closing(Kosa8(disk / "home", {"KOSA8_DISK_RESERVE": "0"})) as kosa8:
        kosa8("system", "spares", 0)
        box = kosa8.create("--image", "busybox")
        box.sh("head -c 20000000 /dev/urandom > /dev/shm/big; echo kept > ~/file; sync")
        with (disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - (4 << 20))
        assert "disk.full" in kosa8("checkpoint", box, check=1).stderr
        assert "disk.full" in kosa8("suspend", box, check=1).stderr
        assert kosa8.json("checkpoints", box)["checkpoints"] == []

        (disk / "filler").unlink()
        digest = box.sh("md5sum /dev/shm/big").stdout
        kosa8("checkpoint", box)
        kosa8("rewind", box, "-y")
        assert box.sh("md5sum /dev/shm/big; cat ~/file").stdout == digest + "kept\n"

        kosa8("daemon", "stop")
        kosa8("daemon", "start")
        with (disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free)
        kosa8("rm", "-f", box)
        assert shutil.disk_usage(disk).free > 20_000_000


def test_a_guest_with_a_full_disk_still_starts_and_rewinds(kosa8, new_sandbox):
    key = {"TOKEN": "a-long-real-value"}
    box = new_sandbox("--secret", "TOKEN@api.example.test", env=key)
    bundle = ("wc", "-c", "/etc/ssl/certs/ca-certificates.crt")
    size = box.exec(*bundle).stdout
    fill = "for n in 31G 256M 16M 1M 4K; do while fallocate -l $n /var/f$((i+=1)); do :; done; done"
    box.sh(fill, user="root")
    kosa8("checkpoint", box)
    kosa8("rewind", box, "-y")
    kosa8("stop", box)
    kosa8("start", box, env=key)
    assert box.exec(*bundle).stdout == size


def test_a_time_to_live_removes_or_suspends_and_can_be_renewed(kosa8, new_sandbox, repository):
    renewed = new_sandbox("--image", "busybox", "--ttl", "1h")
    working = new_sandbox("--workspace", repository)
    working.sh("echo unapplied > new")
    kosa8("sandbox", "ttl", renewed, "8s")
    kosa8("sandbox", "ttl", renewed, "1h")
    kosa8("sandbox", "ttl", working, "1s")
    sealed = new_sandbox("--image", "busybox")
    kosa8("checkpoint", sealed, "--seal")
    kosa8("sandbox", "ttl", sealed, "1s")
    doomed = new_sandbox("--image", "busybox", "--ttl", "8s")

    wait_until(lambda: doomed.name not in names(kosa8), what="the sandbox to expire")
    assert renewed.inspect()["state"] == "running"
    wait_until(lambda: working.inspect()["state"] == sealed.inspect()["state"] == "suspended")
    assert "workspace.conflict" in kosa8("rm", working, check=1).stderr
    kosa8("resume", working)
    assert working.exec("cat", "new").stdout == "unapplied\n"
    assert any(e["target"] == doomed.name for e in log_entries(kosa8, "sandbox.remove"))


def test_admission_refuses_in_a_way_worth_retrying(private_kosa8):
    kosa8 = private_kosa8
    kosa8.env["KOSA8_MEMORY_RESERVE"] = "1000t"
    assert "memory.busy" in kosa8("create", "a", check=1).stderr
    assert kosa8.api("POST", "/v1/sandboxes", {"name": "a"})[0] == 503
    assert names(kosa8) == [] and machine_files(kosa8) == set()

    kosa8("daemon", "stop")
    kosa8.env = {"KOSA8_OVERCOMMIT": "1"}
    box = kosa8.create("--image", "busybox")
    host_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
    if host_gib >= 128:
        pytest.skip("the largest fork fits in this host's memory")
    assert "memory.busy" in kosa8("fork", box, "-n", host_gib + 1, check=1).stderr
    assert names(kosa8) == [box.name]


def test_a_spare_serves_one_sandbox_and_is_made_unique(private_kosa8):
    kosa8 = private_kosa8

    def machines():
        return {pid for pid, name in kosa8.processes().items() if name.startswith("qemu")}

    kosa8("system", "spares", 2)
    kosa8.create("--image", "busybox").remove()
    wait_until(lambda: kosa8.api("GET", "/v1/status")[1]["spares"] == 2)
    spares = machines()
    boxes = [kosa8.create("--image", "busybox") for _ in range(2)]
    assert {box.inspect()["pid"] for box in boxes} == spares
    script = "hostname; cat /etc/machine-id; head -c 16 /dev/urandom | md5sum"
    first, second = (box.sh(script).stdout.splitlines() for box in boxes)
    assert (first[0], second[0]) == (boxes[0].name, boxes[1].name)
    assert not set(first) & set(second)

    kosa8("system", "spares", 0)
    for box in boxes:
        box.remove()
    assert machines() == set() and machine_files(kosa8) == set()
