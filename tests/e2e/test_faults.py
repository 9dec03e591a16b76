"""Kills and a full disk, at seeded random points in every lifecycle operation.

A lap puts one kind of fault into each operation, in a random order. KOSA8_TEST_KILLS is how many
kills must land while their command runs, and KOSA8_TEST_SEED seeds every choice.
"""

import contextlib
import itertools
import os
import random
import re
import select
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest
from harness import Kosa8, Sandbox, open_files, outside, wait_until
from machines import is_alive, layers, machine_files, names

KILLS = int(os.environ.get("KOSA8_TEST_KILLS", 200))
SEED = int(os.environ.get("KOSA8_TEST_SEED", 1))
SMALL = ("--image", "busybox", "--memory", "256m", "--cpus", 1)
PATIENCE = 180
NEARLY_FULL = 96 << 20  # Enough to admit any operation, and little enough to fill while it runs
OPERATIONS = (
    *("create", "exec", "checkpoint", "rewind", "fork", "suspend", "resume", "stop", "start", "rm"),
    *("snapshot_create", "snapshot_restore", "snapshot_export", "snapshot_import"),
)


def kind_of(name):
    return "daemon" if name == "kosa8d" else "qemu" if name.startswith("qemu-sys") else "helper"


def kill(pid):
    """Returns once all its threads have ended, and with them its descriptors."""
    with contextlib.suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
        signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
        assert select.select([process], [], [], PATIENCE)[0]


def write_to_disk(mark):
    return f"cd; echo {mark} > new; sync; mv new mark; sync"


def marks(box):
    """What its disk holds, and what its memory does."""
    disk, _, memory = box.sh("cat ~/mark; cat /dev/shm/mark; true").stdout.partition("\n")
    return int(disk), int(memory) if memory else None


def holdings(kosa8):
    descriptors = [re.sub(r"\[\d+\]", "", path) for path in open_files(kosa8.daemon_pid())]
    files = machine_files(kosa8) | layers(kosa8)
    return Counter([*kosa8.processes().values(), *descriptors, *map(str, files)])


class Trial:
    """One sandbox, and what kosa8 has promised about it. Each operation is a method."""

    def __init__(self, kosa8, folder):
        self.kosa8, self.folder, self.box = kosa8, folder, Sandbox(kosa8, "box")
        self.random, self.numbers = random.Random(SEED), itertools.count(1)
        self.fault, self.durations, self.landed, self.failed = None, {}, Counter(), Counter()

        # It outlives every lap, and keeps `system prune` from taking the templates.
        kosa8("system", "spares", 0)
        self.elder = kosa8.create(*SMALL, name="elder")
        self.elder.sh(f"echo 0 > /dev/shm/mark; {write_to_disk(0)}")
        kosa8("checkpoint", self.elder)
        kosa8("snapshot", "create", self.elder, "old")
        kosa8("snapshot", "export", "old", "-o", folder / "old")
        kosa8("snapshot", "rm", "old")
        kosa8("stop", self.elder)
        kosa8("system", "prune")
        self.at_rest = holdings(kosa8)
        self.lap(None)  # It shows how long each operation takes.

    def lap(self, fault, enough=lambda: False):
        kosa8, self.fault = self.kosa8, fault
        kosa8.create(*SMALL, name=self.box.name)
        self.write_mark()
        kosa8("checkpoint", self.box, "--label", "first")
        kosa8("snapshot", "create", self.box, "first")
        self.checkpoints, self.snapshots = {"first": self.mark}, {"first": self.mark}

        for operation in self.random.sample(OPERATIONS, len(OPERATIONS)):
            self.operation = operation
            if enough():
                break
            self.write_mark()
            self.possible = {self.mark}
            getattr(self, self.operation)()
            self.recover()

        for label, mark in self.checkpoints.items():
            kosa8("rewind", self.box, "-y", "--to", label)
            assert marks(self.box) == (mark, mark)
        for name, mark in self.snapshots.items():
            kosa8("snapshot", "restore", name, self.box, "-y")
            assert marks(self.box) == (mark, mark)
        kosa8("snapshot", "rm", *self.snapshots)
        kosa8("rm", "-f", self.box)
        self.assert_nothing_leaked()

    def write_mark(self):
        self.mark = next(self.numbers)
        self.box.sh(f"echo {self.mark} > /dev/shm/mark; {write_to_disk(self.mark)}")

    def assert_nothing_leaked(self):
        self.kosa8("system", "prune")
        deadline = time.monotonic() + 30
        while leaked := holdings(self.kosa8) - self.at_rest:
            assert time.monotonic() < deadline, leaked
            time.sleep(0.05)
        assert names(self.kosa8) == [self.elder.name]

    def finish(self):
        self.kosa8("rewind", self.elder, "-y")
        assert marks(self.elder) == (0, 0)
        self.kosa8("audit", "verify")
        for fault in sorted({fault for fault, _ in self.landed}):
            landed = [count for (each, _), count in self.landed.items() if each == fault]
            print(
                f"seed {SEED}, {fault}: {sum(landed)} faults in {len(landed)} operations, "
                f"of which {self.failed[fault]} failed"
            )

    def attempt(self, *args):
        """Runs a command into this lap's fault. Returns whether it was acknowledged."""
        kosa8, operation = self.kosa8, self.operation
        # Drawn whatever happens, so that timing changes no later choice.
        spares, share, pick = (self.random.random() for _ in range(3))
        if self.fault and spares < 0.25:
            kosa8("system", "spares", 1)
        daemon, before = kosa8.daemon_pid(), kosa8.processes()
        if self.fault == "little room":
            self.fill(int(2 ** (27 * share)))
        if self.fault == "full disk":
            self.fill(NEARLY_FULL)

        began = time.monotonic()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = kosa8.popen(*args, stdin=subprocess.DEVNULL, **pipes)
        delay = share * self.durations[operation] if self.fault else PATIENCE
        with os.fdopen(os.pidfd_open(command.pid)) as end:
            finished = select.select([end], [], [], 0 if self.fault == "little room" else delay)[0]
        if finished:
            self.durations[operation] = time.monotonic() - began
        landed = bool(self.fault) and not finished and self.strike(command, before, pick)
        output = command.communicate(timeout=PATIENCE)[0].strip()
        print(
            f"{self.fault} at {share:.2f} of {operation}: {landed=} {command.returncode} {output}"
        )

        if landed:
            self.landed[self.fault, operation] += 1
            self.failed[self.fault] += command.returncode != 0
        harmed = landed or self.fault not in (None, "daemon")
        assert command.returncode in ((0, 1, 125) if harmed else (0,)), output
        assert command.returncode == 0 or output, "it failed without a word"
        assert self.fault == "daemon" or kosa8.daemon_pid() == daemon, "the daemon died"
        kosa8("audit", "verify")
        self.filler().unlink(missing_ok=True)
        kosa8("system", "spares", 0)
        return command.returncode == 0

    def strike(self, command, before, pick):
        """Returns whether the command was still running when it met the fault."""
        if self.fault == "full disk":
            self.fill(0)
        if self.fault in ("full disk", "little room"):
            return command.poll() is None
        while command.poll() is None:
            processes = self.kosa8.processes()
            fit = [
                p for p, name in processes.items() if kind_of(name) == self.fault and is_alive(p)
            ]
            # Those that the operation started are the likelier to matter.
            fit = sorted(fit + 2 * [pid for pid in fit if pid not in before])
            if fit and command.poll() is None:
                kill(fit[int(pick * len(fit))])
                if self.fault == "daemon":
                    self.await_orphans(processes)
                return True
            time.sleep(0.005)
        return False

    @staticmethod
    def await_orphans(processes):
        wait_until(lambda: not any(map(is_alive, processes)), what="the daemon's children to die")

    def filler(self):
        return self.kosa8.home.with_name("filler")

    def fill(self, room):
        with self.filler().open("ab") as filler:
            while (more := shutil.disk_usage(self.kosa8.home).free - room) > 0:
                with contextlib.suppress(OSError):  # Another writer came first.
                    os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), more)

    def recover(self):
        """Whatever happened, the sandbox comes back, with a mark that it may have."""
        box = self.box

        def settled():
            """The daemon hears of a machine's end a moment after it."""
            facts = box.inspect()
            return facts if facts["state"] != "running" or is_alive(facts["pid"]) else None

        found = wait_until(settled)
        if found["state"] != "running":
            self.kosa8("start", box)
        disk, memory = marks(box)
        assert disk in self.possible
        assert memory in ({None} if found["state"] == "stopped" else self.in_memory(disk))
        lost_helpers = found["state"] == "running" and not found["network"]["connected"]
        # A guest that met a write error may have made its disk read-only.
        if lost_helpers or self.operation == "exec" and self.fault in ("full disk", "little room"):
            self.kosa8("stop", box)
            self.kosa8("start", box)

    def in_memory(self, disk):
        return {"exec": {self.mark}, "start": {None}}.get(self.operation, {disk})

    def found(self, wanted, acknowledged, listed):
        """All or none of them exist, and all if that was acknowledged."""
        present = set(wanted) & set(listed)
        assert present == set(wanted) or not (present or acknowledged)
        return sorted(present)

    def check_and_remove(self, name):
        self.kosa8("start", name)
        assert marks(Sandbox(self.kosa8, name))[0] == self.mark
        self.kosa8("rm", "-f", name)

    def note_snapshot(self, name, acknowledged, mark):
        listed = [each["name"] for each in self.kosa8.json("snapshot", "ls")["snapshots"]]
        self.snapshots |= dict.fromkeys(self.found([name], acknowledged, listed), mark)

    def move_to(self, mark, *args):
        self.possible = {mark} if self.attempt(*args) else {mark, self.mark}

    def create(self):
        done = self.attempt("create", "new", *SMALL)
        for name in self.found(["new"], done, names(self.kosa8)):
            self.kosa8("start", name)
            assert Sandbox(self.kosa8, name).exec("hostname").stdout == "new\n"
            self.kosa8("rm", "-f", name)

    def exec(self):
        mark = next(self.numbers)
        self.move_to(mark, "exec", self.box, "--", "sh", "-ec", write_to_disk(mark))

    def checkpoint(self):
        done = self.attempt("checkpoint", self.box, "--label", "struck")
        listed = [each["label"] for each in self.kosa8.json("checkpoints", self.box)["checkpoints"]]
        self.checkpoints |= dict.fromkeys(self.found(["struck"], done, listed), self.mark)

    def rewind(self):
        self.move_to(self.checkpoints["first"], "rewind", self.box, "-y", "--to", "first")

    def fork(self):
        done = self.attempt("fork", self.box, "-n", 2)
        for name in self.found(["box-1", "box-2"], done, names(self.kosa8)):
            self.check_and_remove(name)

    def suspend(self):
        if self.attempt("suspend", self.box):
            assert self.box.inspect()["state"] == "suspended"

    def resume(self):
        self.kosa8("suspend", self.box)
        self.attempt("resume", self.box)

    def stop(self):
        if self.attempt("stop", self.box):
            assert self.box.inspect()["state"] == "stopped"

    def start(self):
        self.kosa8("stop", self.box)
        self.attempt("start", self.box)

    def rm(self):
        self.kosa8("fork", self.box)
        done = self.attempt("rm", "-f", "box-1")
        if "box-1" in names(self.kosa8):
            assert not done
            self.check_and_remove("box-1")

    def snapshot_create(self):
        done = self.attempt("snapshot", "create", self.box, "struck")
        self.note_snapshot("struck", done, self.mark)

    def snapshot_restore(self):
        self.move_to(self.snapshots["first"], "snapshot", "restore", "first", self.box, "-y")

    def snapshot_export(self):
        path = self.folder / "exported"
        done = self.attempt("snapshot", "export", "first", "-o", path)
        assert set(self.folder.iterdir()) == {self.folder / "old", *[path] * done}
        if done:
            self.kosa8("snapshot", "import", path)
            self.snapshots[path.name] = self.snapshots["first"]
            path.unlink()

    def snapshot_import(self):
        self.note_snapshot("old", self.attempt("snapshot", "import", self.folder / "old"), 0)


@pytest.mark.soak
def test_kills_in_every_operation_lose_nothing_and_leak_nothing(tmp_path):
    (tmp_path / "exports").mkdir()
    with contextlib.closing(Kosa8()) as kosa8:
        trial, victims = Trial(kosa8, tmp_path / "exports"), ("daemon", "qemu", "helper")
        for victim in itertools.islice(itertools.cycle(victims), KILLS):
            trial.lap(victim, enough=lambda: trial.landed.total() >= KILLS)
            if trial.landed.total() >= KILLS:
                break
        trial.finish()
    assert trial.landed.total() == KILLS and trial.failed.total() > 0


@pytest.mark.soak
def test_a_full_disk_in_every_operation_loses_nothing_and_leaks_nothing(tmp_path):
    home = outside.small_disk(640 << 20) / "home"
    with contextlib.closing(Kosa8(home, {"KOSA8_DISK_RESERVE": "0"})) as kosa8:
        trial = Trial(kosa8, tmp_path)
        trial.lap("little room")
        # Most operations write only for a moment, which one lap can miss.
        for _ in range(8):
            trial.lap("full disk")
            if trial.failed["full disk"]:
                break
        trial.finish()
    assert trial.failed["little room"] > 0 and trial.failed["full disk"] > 0


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["qemu-system-x86", "kosa8-net", "kosa8-broker"])
def test_a_spare_that_lost_a_process_is_not_used(private_kosa8, victim):
    kosa8 = private_kosa8
    kosa8.create("--image", "busybox").remove()
    wait_until(lambda: kosa8.api("GET", "/v1/status")[1]["spares"] == 1, PATIENCE)
    spare = {name: pid for pid, name in kosa8.processes().items()}
    kill(spare[victim])
    made = kosa8.create("--image", "busybox").inspect()
    assert made["pid"] != spare["qemu-system-x86"] and made["network"]["connected"]


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_a_daemon_starts_on_a_full_disk_so_that_room_can_be_made(ending):
    disk = outside.small_disk(8 << 20)
    with contextlib.closing(Kosa8(disk / "home")) as kosa8:
        kosa8("volume", "create", "unwanted")
        kosa8("daemon", "stop") if ending == "stopped" else kosa8.kill_daemon()
        with pytest.raises(OSError):
            (disk / "filler").write_bytes(bytes(8 << 20))
        kosa8("volume", "rm", "unwanted")
        assert "unwanted" not in kosa8("volume", "ls").stdout
        kosa8("audit", "verify")
