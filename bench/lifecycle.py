"""Create, checkpoint, rewind and fork as whole CLI calls, beside stock QEMU on the same guest."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller

from harness import Kosa8, Sandbox, wait_until

from .report import Report, milliseconds
from .stock import Stock, StockMachine

CHANGE_25_MIB = ("dd", "if=/dev/urandom", "of=/dev/shm/data", "bs=1M", "count=25", "conv=notrunc")
CHANGE_A_LITTLE = ("sh", "-c", "head -c 1M /dev/urandom > ~/data && sync")
CLONES = 8
CYCLES = 50
SETTLE_SECONDS = 0.3


@dataclass
class Baseline:
    boot: list[float] = field(default_factory=list)
    save: list[float] = field(default_factory=list)
    save_unthrottled: list[float] = field(default_factory=list)
    restore: list[float] = field(default_factory=list)
    restore_together: list[float] = field(default_factory=list)


def measure_stock(stock: Stock, runs: int) -> Baseline:
    baseline, saved = Baseline(), stock.folder / "saved"
    machines: list[StockMachine] = []

    def boot() -> None:
        machines.append(stock.boot())
        machines[-1].guest.run("true")

    def restore(_: object = None) -> None:
        machine = stock.restore(machines[0], saved)
        machines.append(machine)
        machine.guest.run("true")

    def restore_together() -> None:
        with ThreadPoolExecutor(CLONES) as pool:
            list(pool.map(restore, range(CLONES)))

    def keep(count: int) -> None:
        while len(machines) > count:
            machines.pop().close()

    for _ in range(runs):
        keep(0)
        baseline.boot.append(milliseconds(boot))
    for samples in (baseline.save, baseline.save_unthrottled):
        for _ in range(runs):
            machines[0].guest.run(*CHANGE_25_MIB)
            samples.append(milliseconds(partial(machines[0].migrate_to, saved)))
        machines[0].command("migrate-set-parameters", {"max-bandwidth": 1 << 40})
    machines[0].command("stop")
    for _ in range(runs):
        baseline.restore.append(milliseconds(restore))
        keep(1)
        baseline.restore_together.append(milliseconds(restore_together))
        keep(1)
    keep(0)
    return baseline


def await_spares(kosa8: Kosa8, kind: str, count: int) -> None:
    wait_until(lambda: kosa8.api("GET", "/v1/status")[1][kind] == count)
    time.sleep(SETTLE_SECONDS)


def measure_create(kosa8: Kosa8, runs: int, spares: int) -> list[float]:
    kosa8("system", "spares", spares)
    kosa8.create().remove()
    samples = []
    for _ in range(runs):
        await_spares(kosa8, "spares", spares)
        samples.append(milliseconds(lambda: kosa8.create(name="timed").exec("true")))
        Sandbox(kosa8, "timed").remove()
    return samples


def checkpoint(box: Sandbox) -> None:
    box.kosa8("checkpoint", box)


def rewind(box: Sandbox) -> None:
    box.kosa8("rewind", box, "-y")
    box.exec("true")


def measure_checkpoint(box: Sandbox, runs: int) -> list[float]:
    samples = []
    for _ in range(runs):
        box.exec(*CHANGE_25_MIB)
        samples.append(milliseconds(partial(checkpoint, box)))
    return samples


def measure_rewind(box: Sandbox, runs: int, spares: int) -> list[float]:
    box.kosa8("system", "spares", spares)
    box.exec(*CHANGE_25_MIB)
    checkpoint(box)
    samples = []
    for _ in range(runs):
        await_spares(box.kosa8, "rewind_spares", spares)
        samples.append(milliseconds(partial(rewind, box)))
    return samples


def measure_fork(box: Sandbox, runs: int) -> list[float]:
    clones: list[Sandbox] = []

    def fork() -> None:
        names = box.kosa8("fork", box, "-n", CLONES).stdout.split()
        clones[:] = [Sandbox(box.kosa8, name) for name in names]
        with ThreadPoolExecutor(CLONES) as pool:
            list(pool.map(methodcaller("exec", "true"), clones))

    samples = []
    for _ in range(runs):
        time.sleep(SETTLE_SECONDS)
        samples.append(milliseconds(fork))
        for clone in clones:
            clone.remove()
    return samples


def measure_cycles(box: Sandbox) -> list[float]:
    samples = []
    for _ in range(CYCLES):
        box.exec(*CHANGE_A_LITTLE)
        samples.append(milliseconds(partial(checkpoint, box)) + milliseconds(partial(rewind, box)))
    return samples


def run(report: Report) -> None:
    runs = report.runs
    with closing(Kosa8()) as kosa8:
        kosa8("system", "spares", 0)
        first = kosa8.create()
        report.section(f"Lifecycle: {runs} runs, accelerator {first.inspect()['accelerator']}")
        with closing(Stock(first)) as stock:
            first.remove()
            base = measure_stock(stock, runs)

        spare, no_spare = measure_create(kosa8, runs, 1), measure_create(kosa8, runs, 0)
        report.faster("Create and `exec true`, with a spare; against a boot", spare, base.boot, 80)
        report.faster("The same without a spare", no_spare, base.boot, 20)

        with_1_gib, with_4_gib = (
            measure_checkpoint(kosa8.create("--memory", size), runs) for size in ("1g", "4g")
        )
        report.faster("Checkpoint, 25 MiB changed; against `migrate`", with_1_gib, base.save, 8)
        report.faster(
            "The same, with its bandwidth limit lifted", with_1_gib, base.save_unthrottled
        )
        report.ratio(
            "Checkpoint of 4 GiB; against 1 GiB", with_4_gib, with_1_gib, "ms", at_most=1.3
        )

        box = kosa8.create()
        spare, no_spare = measure_rewind(box, runs, 1), measure_rewind(box, runs, 0)
        report.faster(
            "Rewind and `exec true`, with a spare; against a restore", spare, base.restore, 3
        )
        report.faster("The same without a spare", no_spare, base.restore)
        forks = measure_fork(box, runs)
        in_turn = [CLONES * sample for sample in base.restore]
        report.faster("Fork 8, all answering; against 8 times a restore", forks, in_turn, 3)
        report.faster("The same, against 8 restores at once", forks, base.restore_together)

        cycles = measure_cycles(kosa8.create())
        work = "Last ten of 50 checkpoints and rewinds; against the first ten"
        report.ratio(work, cycles[-10:], cycles[:10], "ms", at_most=1.3)
