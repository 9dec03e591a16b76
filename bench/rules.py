"""A decision over a million earlier calls, beside one over a thousand."""

import subprocess
import tempfile
from collections import defaultdict

from harness import ROOT

from .report import Report

SMALL, LARGE = "1000", "1000000"
TARGET = 1.5


def run(report: Report) -> None:
    report.section("Call rules with four history tests: a million calls, beside a thousand")
    with tempfile.TemporaryDirectory() as folder:
        argv = [str(ROOT / "build/tools/rules_decide"), folder, str(report.runs), SMALL, LARGE]
        lines = subprocess.check_output(argv, text=True).splitlines()
    samples = defaultdict(list)
    for kind, size, microseconds in map(str.split, lines):
        samples[kind, size].append(float(microseconds))
    for kind, work in (
        ("allowed", "An allowed call, decided and durably recorded"),
        ("denied", "A denied repeat of a random earlier call"),
    ):
        report.ratio(work, samples[kind, LARGE], samples[kind, SMALL], "µs", at_most=TARGET)
    work = "The same just after the host restarts, with nothing cached"
    report.ratio(work, samples["cold", LARGE], samples["cold", SMALL], "µs")
    seconds = [each / 1e6 for each in samples["indexing", LARGE]]
    report.amount("Indexing the million, once, when all four tests are new", seconds, "s")
