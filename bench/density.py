"""What sandboxes cost while they do nothing."""

import os
import re
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from operator import methodcaller
from pathlib import Path

from harness import Kosa8, Sandbox

from .report import Report, milliseconds

MIB = 1 << 20
CLONES = 8
CROWD = 100
AT_A_TIME = 50
SETTLE_SECONDS = 5
IDLE_SECONDS = 30


def total_mib(path: str, fields: str) -> float:
    pattern = re.compile(rf"^(?:{fields}):\s+(\d+) kB", re.MULTILINE)
    return sum(map(int, pattern.findall(Path(path).read_text()))) / 1024


def private_mib(pid: int) -> float:
    try:
        return total_mib(f"/proc/{pid}/smaps_rollup", "Private_Clean|Private_Dirty")
    except PermissionError:
        # Processes that hold secrets hide their maps. The files that they map are shared.
        return total_mib(f"/proc/{pid}/status", "RssAnon|RssShmem")


def available_mib() -> float:
    return total_mib("/proc/meminfo", "MemAvailable")


def cpu_seconds(pids: Iterable[int]) -> float:
    """From each thread's scheduler statistics, which count nanoseconds, not ticks."""
    files = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def disk_mib(folder: Path) -> float:
    return sum(os.lstat(path).st_blocks for path in folder.rglob("*")) * 512 / MIB


def measure_clones(report: Report, kosa8: Kosa8) -> None:
    parent = kosa8.create()
    parent.exec("true")
    before = set(kosa8.processes())
    clones = [Sandbox(kosa8, name) for name in kosa8("fork", parent, "-n", CLONES).stdout.split()]
    for clone in clones:
        clone.exec("true")
    time.sleep(SETTLE_SECONDS)
    private = sum(map(private_mib, set(kosa8.processes()) - before)) / CLONES
    report.amount("One more idle clone, all its processes", [private], "MiB private", at_most=45)

    used = disk_mib(kosa8.home)
    for _ in range(10):
        kosa8("checkpoint", parent)
    added = disk_mib(kosa8.home) - used
    report.amount("Ten checkpoints of an idle sandbox", [added], "MiB of disk", at_most=100)
    for box in (parent, *clones):
        box.remove()


def measure_crowd(report: Report, kosa8: Kosa8) -> None:
    crowd: list[Sandbox] = []
    free = available_mib()
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        took = milliseconds(lambda: crowd.extend(pool.map(lambda _: kosa8.create(), range(CROWD))))
        names = [done.stdout.strip() for done in pool.map(methodcaller("exec", "hostname"), crowd)]
    answering = sum(name == box.name for name, box in zip(names, crowd, strict=True))
    report.amount("Creating 100, 50 at a time", [took / 1000], "s")
    report.amount("Of those, answering", [answering], "sandboxes", at_least=CROWD)

    time.sleep(IDLE_SECONDS)
    pids = list(kosa8.processes())
    start = cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(pids) - start) / IDLE_SECONDS * 100
    report.amount("100 idle sandboxes, all our processes", [share], "% of a core", at_most=10)
    report.amount("The host's memory that each takes", [(free - available_mib()) / CROWD], "MiB")
    for box in crowd:
        box.remove()


def measure_daemon(report: Report, kosa8: Kosa8, work: str) -> None:
    time.sleep(SETTLE_SECONDS)
    pid = kosa8.daemon_pid()
    report.amount(work, [total_mib(f"/proc/{pid}/status", "VmRSS")], "MiB resident", at_most=10)
    report.amount("Of that, not shared libraries", [private_mib(pid)], "MiB private")


def run(report: Report) -> None:
    report.section("Density: one run")
    with closing(Kosa8()) as kosa8:
        kosa8("system", "spares", 0)
        measure_daemon(report, kosa8, "Idle daemon, just started")
        measure_clones(report, kosa8)
        measure_crowd(report, kosa8)
        measure_daemon(report, kosa8, "Idle daemon, after all of that")
