"""Checks what no compiler does: the order of the layers under src/, and banned functions."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top. A folder includes none on a higher row, and no program includes another.
ROWS = [
    {"cli", "daemon", "net", "broker", "guest", "hook", "imager", "forward", "switch", "tls"},
    {"docker", "mcp"},
    {"sandbox", "evidence"},
    {"machine", "image", "audit", "govern", "rules"},
    {"http", "channel", "egress", "schema", "store"},
    {"base", "crypto"},
]
ROW_OF = {folder: number for number, row in enumerate(ROWS) for folder in row}

BANNED = {
    r"GChecksum|GHmac|GTls\w*|g_(compute_)?(checksum|hmac)_\w+": "OpenSSL does all cryptography",
    r"g_rand(om)?_\w+|g_uuid_string_random|s?rand(om)?(?=\()": "use crypto/random.h",
    r"g_assert\w*|assert(?=\()|g_return_\w*if_fail": "it can be compiled out",
    r"(gets|strcpy|strcat|strncpy|strncat|v?sprintf|alloca)(?=\()": "it is easy to overflow",
    r"(system|popen|g_spawn_command_line_\w+)(?=\()": "pass an argument vector",
    r"(atoi|atol|strtok|tmpnam|mktemp)(?=\()": "it hides errors or races",
}
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", re.DOTALL)
INCLUDE = re.compile(r'^#include "(\w+)/', re.MULTILINE)


def banned_uses(path: Path, text: str) -> Iterator[str]:
    code = COMMENT_OR_LITERAL.sub(lambda match: "\n" * match[0].count("\n"), text)
    for pattern, reason in BANNED.items():
        for match in re.finditer(rf"(?<![\w.>])({pattern})\b", code):
            line = code.count("\n", 0, match.start()) + 1
            yield f"{path}:{line}: {match[0]} is banned: {reason}"


def problems(source: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = {}
    for path in sorted(source.rglob("*.[ch]")):
        folder, text = path.relative_to(source).parts[0], path.read_text()
        yield from banned_uses(path, text)
        if folder not in ROW_OF:
            yield f"{path}: {folder} is in no layer"
            continue
        for used in sorted(set(INCLUDE.findall(text)) - {folder}):
            uses.setdefault(folder, set()).add(used)
            if ROW_OF.get(used, 0) < max(ROW_OF[folder], 1):
                yield f"{path}: {folder} may not include {used}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        yield "folders include each other: " + " <- ".join(cycle.args[1])


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
