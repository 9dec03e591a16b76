"""Takes samples, and prints each result as a row of a Markdown table."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any


def milliseconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def summary(samples: Sequence[float], unit: str) -> str:
    ordered = sorted(samples)
    median, p95 = statistics.median(ordered), ordered[math.ceil(0.95 * len(ordered)) - 1]
    digits = 0 if median >= 100 else 1 if median >= 1 else 2
    tail = f" ({p95:,.{digits}f})" if len(ordered) > 1 else ""
    return f"{median:,.{digits}f}{tail} {unit}"


class Report:
    def __init__(self, runs: int) -> None:
        self.runs = runs

    def section(self, title: str) -> None:
        print(f"\n{title}\n\n| Work | kosa8, median (p95) | Baseline | Result | Target |")
        print("|---|---|---|---|---|", flush=True)

    def row(self, work: str, ours: str, baseline: str, result: str, target: str, met: bool) -> None:
        verdict = f"{target}: {'met' if met else 'missed'}" if target else ""
        print(f"| {work} | {ours} | {baseline} | {result} | {verdict} |", flush=True)

    def faster(
        self,
        work: str,
        ours: Sequence[float],
        baseline: Sequence[float],
        times: float | None = None,
    ) -> None:
        """Samples in milliseconds, where ours should be `times` faster."""
        ratio = statistics.median(baseline) / statistics.median(ours)
        cells = summary(ours, "ms"), summary(baseline, "ms"), f"{ratio:.1f}× faster"
        self.row(work, *cells, f"{times:g}×" if times else "", ratio >= (times or 0))

    def ratio(
        self,
        work: str,
        ours: Sequence[float],
        baseline: Sequence[float],
        unit: str,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Ours divided by the baseline."""
        ratio = statistics.median(ours) / statistics.median(baseline)
        cells = summary(ours, unit), summary(baseline, unit), f"{ratio:.2f}×"
        self.row(work, *cells, *_judge(ratio, "×", at_least, at_most))

    def amount(
        self,
        work: str,
        samples: Sequence[float],
        unit: str,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """A figure that has no baseline."""
        judged = _judge(statistics.median(samples), f" {unit}", at_least, at_most)
        self.row(work, summary(samples, unit), "", "", *judged)


def _judge(value: float, unit: str, least: float | None, most: float | None) -> tuple[str, bool]:
    if least is not None:
        return f"at least {least:g}{unit}", value >= least
    if most is not None:
        return f"at most {most:g}{unit}", value <= most
    return "", True
