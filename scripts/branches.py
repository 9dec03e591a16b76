"""branches.py FOLDER [PART...]: judges the profile that scripts/coverage.sh left in FOLDER."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MINIMUM_PERCENT = 95

# Patterns under src/. docs/assurance.md says why their neighbours are left out.
PARTS = {
    "guard": [
        *(f"net/{name}.[ch]" for name in ("guard", "packet", "flows", "dns")),
        *(f"egress/{name}.[ch]" for name in ("address", "names", "rule", "policy", "cover")),
    ],
    "http": [f"http/{name}.[ch]" for name in ("parse", "syntax", "head", "body", "connection")],
    "rules": ["rules/**/*.[ch]"],
    "approvals": ["govern/approval/**/*.[ch]"],
    "log": ["audit/**/*.[ch]"],
}

Report = dict[str, Any]


def sources_of(part: str) -> Iterator[Path]:
    for pattern in PARTS[part]:
        yield from sorted(Path("src").glob(pattern)) or sys.exit(f"nothing is at src/{pattern}")


def measure(folder: Path, part: str) -> dict[Path, Report]:
    """Reads the objects and not the programs, so a file that no test links still counts."""
    sources = list(sources_of(part))
    units = [source for source in sources if source.suffix == ".c"]
    first, *others = (f"{folder}/libkosa8.a.p/{'_'.join(unit.parts)}.o" for unit in units)
    command = ["llvm-cov", "export", "-skip-functions", f"-instr-profile={folder}/all.profdata"]
    command += [first, *(f"-object={other}" for other in others)]
    # It warns of inline helpers that only one of two files with the same name uses.
    export = subprocess.run(command, capture_output=True, text=True)
    if export.returncode != 0:
        sys.exit(export.stderr)
    files = json.loads(export.stdout)["data"][0]["files"]
    found = {(folder / file["filename"]).resolve(): file for file in files}
    # A header that holds no code has no report.
    return {s: found[s.resolve()] for s in sources if s in units or s.resolve() in found}


def missed(path: Path, report: Report) -> Iterator[str]:
    lines = path.read_text().splitlines()
    branches = [(branch[:2], branch[4:6]) for branch in report["branches"]]
    for macro in report["expansions"]:
        branches += [(macro["source_region"][:2], branch[4:6]) for branch in macro["branches"]]
    for (line, column), counts in sorted(branches):
        never = [way for way, count in zip(("true", "false"), counts, strict=True) if count == 0]
        if never:
            text = lines[line - 1][column - 1 :]
            yield f"{path}:{line}:{column}: never {' or '.join(never)}: {text}"


def main(folder: Path, detailed: list[str]) -> str | None:
    if not set(detailed) <= set(PARTS):
        return f"the parts are: {' '.join(PARTS)}"
    reports = {part: measure(folder, part) for part in PARTS}
    for part in detailed:
        for path, report in reports[part].items():
            sys.stdout.writelines(f"{line}\n" for line in missed(path, report))

    short = []
    for part in PARTS:
        counts = [report["summary"]["branches"] for report in reports[part].values()]
        taken, total = (sum(count[key] for count in counts) for key in ("covered", "count"))
        # Rounded down, so that a part which fails never shows the minimum.
        print(f"{part:10} {1000 * taken // total / 10:5.1f}%  {taken} of {total} branches")
        if 100 * taken < MINIMUM_PERCENT * total:
            short.append(part)
    if short:
        return f"below {MINIMUM_PERCENT}%. See why with: make coverage ARGS='{' '.join(short)}'"
    return None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
