"""man_pages.py PROGRAM FOLDER: writes a manual page for each command, from its --help."""

import re
import subprocess
import sys
from pathlib import Path

SECTIONS = {"Commands": "COMMANDS", "Options": "OPTIONS", "Example": "EXAMPLES"}


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def paragraphs(program: str, words: list[str]) -> list[list[str]]:
    text = subprocess.check_output([program, *words, "--help"], text=True)
    return [paragraph.splitlines() for paragraph in text.strip().split("\n\n")]


def rows(lines: list[str]) -> list[list[str]]:
    """The two columns of a list of commands or options."""
    return [re.split(r"  +|$", line.strip(), maxsplit=1) for line in lines]


def section(heading: str, lines: list[str]) -> list[str]:
    if heading.startswith("Usage: "):
        return [".SH SYNOPSIS", roff(heading.removeprefix("Usage: "))]
    if not heading.endswith(":"):
        return []
    title = f".SH {SECTIONS[heading[:-1]]}" if heading[:-1] in SECTIONS else f".SS {roff(heading)}"
    if heading == "Example:":
        return [title, ".EX", *(roff(line.strip()) for line in lines), ".EE"]
    return [title, *(f".TP\n.B {roff(name)}\n{roff(text)}" for name, text in rows(lines))]


def write_pages(program: str, words: list[str], folder: Path, version: str) -> None:
    (summary, *_), *rest = paragraphs(program, words)
    name = "-".join(["kosa8", *words])
    page = [f'.TH {name.upper()} 1 "" "{version}"', ".SH NAME", f"{name} \\- {roff(summary)}"]
    related = ["-".join(["kosa8", *words[:-1]])] if words else []
    for heading, *lines in rest:
        page += section(heading, lines)
        for child, _ in rows(lines) if heading == "Commands:" else []:
            write_pages(program, [*words, child], folder, version)
            related.append(f"{name}-{child}")
    page += [".SH SEE ALSO", ".ad l", ",\n".join(f".BR \\%{other} (1)" for other in related)]
    (folder / f"{name}.1").write_text("\n".join(page) + "\n")


def main() -> None:
    program, folder = sys.argv[1:]
    version = subprocess.check_output([program, "--version"], text=True).strip()
    write_pages(program, [], Path(folder), version)


main()
