"""What encryption costs a checkpoint and a rewind, beside a plain sandbox with no spare either."""

from contextlib import closing

from harness import Kosa8

from .lifecycle import measure_checkpoint, measure_rewind
from .report import Report

MAX_RUNS = 10


def run(report: Report) -> None:
    runs = min(report.runs, MAX_RUNS)
    checkpoints, rewinds = [], []
    with closing(Kosa8()) as kosa8:
        kosa8("system", "spares", 0)
        for flags in (["--encrypt"], []):
            box = kosa8.create("--image", "busybox", *flags)
            rewinds.append(measure_rewind(box, runs, 0))
            checkpoints.append(measure_checkpoint(box, runs))
            box.remove()
    report.section("Encryption at rest")
    report.ratio(
        "Checkpoint 25 MiB of changes, against plain", checkpoints[0], checkpoints[1], "ms"
    )
    report.ratio("Rewind, against plain", rewinds[0], rewinds[1], "ms")
