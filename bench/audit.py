"""Verifying a long log, and appending to one durably."""

import re
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from harness import ROOT, Kosa8

from .report import Report, milliseconds

LOAD = ROOT / "build/tools/audit_load"
ENTRIES = 1_000_000
WRITERS = 16
MAX_RUNS = 5


def output_of(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout


def disk_folder() -> str:
    """Not under /tmp, which may be in memory, where a sync costs nothing."""
    return tempfile.mkdtemp(dir="/var/tmp")


def filled(entries: int) -> Kosa8:
    kosa8 = Kosa8(disk_folder())
    output_of(LOAD, "fill", kosa8.home / "audit", entries)
    assert kosa8.json("audit", "verify")["entries"] == entries
    return kosa8


def peak_mib(kosa8: Kosa8) -> float:
    peak = 0
    with kosa8.popen("audit", "verify", stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
            time.sleep(0.002)
    return peak / 1024


def verifying(report: Report, runs: int) -> None:
    with closing(filled(ENTRIES)) as kosa8, closing(filled(ENTRIES // 10)) as tenth:
        log, checkpoint = kosa8.home / "audit/audit.jsonl", kosa8.home / "checkpoint.json"
        plain, hashed, fastest, against = [], [], [], []
        for _ in range(runs):
            plain.append(milliseconds(partial(kosa8, "audit", "verify")))
            hashed.append(milliseconds(partial(output_of, "sha256sum", log)))
            fastest.append(milliseconds(partial(output_of, "openssl", "dgst", "-sha256", log)))
        work = f"Verify a million entries ({log.stat().st_size >> 20} MiB)"
        report.ratio(f"{work}, against `sha256sum`", plain, hashed, "ms", at_most=4)
        report.ratio("The same, against `openssl dgst`", plain, fastest, "ms")
        work = "Peak memory of that, against a tenth of the entries"
        report.ratio(work, [peak_mib(kosa8)], [peak_mib(tenth)], "MiB", at_most=1.1)

        kosa8("audit", "checkpoint", "-o", checkpoint)
        for _ in range(runs):
            against.append(milliseconds(partial(kosa8, "audit", "verify", "--against", checkpoint)))
        work = "Verify them with a checkpoint too, against `sha256sum`"
        report.ratio(work, against, hashed, "ms", at_most=4)


def appending(report: Report, runs: int) -> None:
    rates: dict[int, list[float]] = {1: [], WRITERS: []}
    with closing(Kosa8(disk_folder())) as kosa8:
        for writers in list(rates) * runs:
            rates[writers].append(float(output_of(LOAD, "append", kosa8.home / "audit", writers)))
        kosa8("audit", "verify")
    work = f"Durable appends from {WRITERS} writers, against one"
    report.ratio(work, rates[WRITERS], rates[1], "/s", at_least=4)


def run(report: Report) -> None:
    report.section("The audit log")
    verifying(report, min(report.runs, MAX_RUNS))
    appending(report, min(report.runs, MAX_RUNS))
