"""Every program that is shipped was built hardened, as its ELF file shows."""

import re
import subprocess

import pytest
from harness import BIN, SHARE

PROGRAMS = [*sorted(BIN.iterdir()), SHARE / "kosa8-guestd"]
CHECKED_CALL = re.compile(r"\b__(?!stack)\w+_chk\b")


def readelf(program, *flags):
    argv = ["readelf", "--wide", *flags, program]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def weaknesses(program):
    layout, symbols = readelf(program, "--segments", "--dynamic"), readelf(program, "--syms")
    # The C library brings both kinds of symbol into a static program, so ask each of our units too.
    units = re.findall(r"GNU C11 .*", readelf(program, "--string-dump=.debug_str"))
    sanitized = any("-fsanitize=" in unit for unit in units)  # such a build is not fortified
    has = {
        "PIE": re.search(r"FLAGS_1.* PIE", layout),
        "full RELRO": "GNU_RELRO" in layout and "BIND_NOW" in layout,
        "no executable data": re.search(r"GNU_STACK .* RW ", layout) and " RWE " not in layout,
        "FORTIFY": sanitized or CHECKED_CALL.search(symbols),
        "stack protector": "__stack_chk_fail" in symbols
        and units
        and all("-fstack-protector-strong" in unit for unit in units),
        "stack clash protection": units and all("-fstack-clash-protection" in u for u in units),
    }
    return {name for name, found in has.items() if not found}


@pytest.mark.quick
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_it_is_hardened(program):
    assert weaknesses(program) == set()


def test_a_program_built_without_any_of_it_fails_every_check(tmp_path):
    source = '#include <stdio.h>\nint main(int n, char **v) { return printf("%d", n); }'
    flags = "-std=gnu11 -g -O2 -no-pie -U_FORTIFY_SOURCE -fno-stack-protector -zlazy -zexecstack"
    flags += " -fno-stack-clash-protection"
    argv = ["gcc", *flags.split(), "-xc", "-", "-o", tmp_path / "soft"]
    subprocess.run(argv, input=source, text=True, check=True)
    assert len(weaknesses(tmp_path / "soft")) == 6
