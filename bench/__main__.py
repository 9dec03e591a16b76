"""Runs the benchmarks: every module here that has run(report), or those named."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

from .report import Report


def main() -> None:
    modules = {
        found.name: importlib.import_module(f"bench.{found.name}")
        for found in pkgutil.iter_modules([str(Path(__file__).parent)])
        if not found.name.startswith("_")
    }
    known = [name for name, module in modules.items() if hasattr(module, "run")]
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--runs", type=int, default=20, help="samples for each figure")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")

    os.environ.setdefault("KOSA8_ACCEL", "auto")
    report = Report(arguments.runs)
    for name in arguments.names or known:
        modules[name].run(report)


main()
