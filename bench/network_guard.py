"""TCP through the guard beside QEMU's unguarded user networking, and the guard alone."""

import contextlib
import functools
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import BIN, ROOT, Internet, Kosa8, Request, Response

from .report import Report
from .stock import QEMU, Stock

TOOLS = ROOT / "build/tools"
MIB = 1 << 20
GUEST_SIZE, CLIENT_SIZE = 32 * MIB, 128 * MIB
MAX_RUNS = 7
TARGET = 0.9
# QEMU with no machine: a hub joins its user network to a stream of frames on standard input.
BARE_QEMU = """
    -M none -nodefaults -no-user-config -display none
    -netdev user,id=user,net=198.19.88.0/24,host=198.19.88.2,ipv6=off -netdev socket,id=cable,fd=0
    -netdev hubport,id=a,hubid=0,netdev=user -netdev hubport,id=b,hubid=0,netdev=cable
"""


def compare(
    report: Report, work: str, ours: Callable[[], float], stock: Callable[[], float]
) -> None:
    """Takes turns, so that other load falls on both. The first turn only warms them."""
    pairs = [(ours() / MIB, stock() / MIB) for _ in range(1 + min(report.runs, MAX_RUNS))][1:]
    report.ratio(work, [a for a, _ in pairs], [b for _, b in pairs], "MiB/s", at_least=TARGET)


def measure_with_guest(report: Report, internet: Internet) -> None:
    data = bytes(GUEST_SIZE)

    def serve(request: Request) -> Response:
        server.requests.clear()  # Each would keep its upload in memory.
        return Response(data if request.method == "GET" else b"")

    server = internet.http("files.test", serve)
    with contextlib.ExitStack() as stack:
        kosa8 = stack.enter_context(contextlib.closing(Kosa8()))
        sandbox = kosa8.create("--egress-allow", server.name)
        stock = stack.enter_context(contextlib.closing(Stock(sandbox)))
        machine = stack.enter_context(contextlib.closing(stock.boot()))

        def in_ours(script: str) -> float:
            return float(sandbox.sh(script).stdout)

        def in_stock(script: str) -> float:
            return float(machine.guest.run("sh", "-c", script))

        for direction, flags in (("download", ""), ("upload", "-T /tmp/zeros")):
            script = f"truncate -s {GUEST_SIZE} /tmp/zeros && curl -fsS -o /dev/null {flags}"
            script += f" -w '%{{speed_{direction}}}' {server.url}/file"
            ours, theirs = (functools.partial(each, script) for each in (in_ours, in_stock))
            compare(report, f"HTTP {direction} by a guest, under a name rule", ours, theirs)


def drain(connection: socket.socket) -> None:
    buffer = bytearray(MIB)
    while connection.recv_into(buffer):
        pass


def flood(connection: socket.socket) -> None:
    data = bytes(MIB)
    while True:
        connection.sendall(data)


def through_guard(argv: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return float(subprocess.check_output([*argv, f"{folder}/audit"]))


def through_qemu(argv: list[str]) -> float:
    ours, theirs = socket.socketpair()
    qemu = [QEMU, *BARE_QEMU.split()]
    process = subprocess.Popen(qemu, stdin=theirs.fileno(), stderr=subprocess.DEVNULL)
    with ours, theirs, process:
        try:
            return float(subprocess.check_output(argv, stdin=ours.fileno()))
        finally:
            process.kill()


def measure_without_guest(report: Report, internet: Internet, folder: Path) -> None:
    # The client looks for the helpers beside itself, as the daemon does.
    client = shutil.copy(TOOLS / "network_client", folder)
    for helper in ("kosa8-net", "kosa8-broker"):
        shutil.copy(BIN / helper, folder)
    for direction, handler in (("down", flood), ("up", drain)):
        server = internet.tcp("loopback.test", 0, handler, "127.0.0.1")
        argv = [str(word) for word in (client, server.port, direction, CLIENT_SIZE)]
        for mtu in ("65520", "1500"):
            compare(
                report,
                f"TCP {direction}load with no guest, our MTU {mtu}",
                functools.partial(through_guard, [*argv, mtu]),
                functools.partial(through_qemu, [*argv, "1500"]),
            )


def measure_guard_alone(report: Report) -> None:
    rates: dict[str, list[float]] = {}
    for _ in range(min(report.runs, 3)):
        for line in subprocess.check_output([TOOLS / "network_judge"], text=True).splitlines():
            kind, rate = line.split()
            rates.setdefault(kind, []).append(float(rate) / 1e6)
    for kind, frames in (
        ("established", "segments of 512 open connections"),
        ("denied", "denied SYNs"),
        ("admitted", "admitted SYNs"),
    ):
        work = f"The guard alone, 32 rules: {frames}"
        report.amount(work, rates[kind], "million frames/s", at_least=5)


def run(report: Report) -> None:
    report.section("The guard, beside QEMU's own user networking, whose MTU is 1500")
    with Internet() as internet, tempfile.TemporaryDirectory() as folder:
        measure_with_guest(report, internet)
        measure_without_guest(report, internet, Path(folder))
    measure_guard_alone(report)
