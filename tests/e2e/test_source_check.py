"""scripts/check_source.py, which `make lint` relies on."""

import subprocess
import sys

import pytest
from harness import ROOT

TREES = {
    "downward": ({"cli/a.c": '#include "base/b.h"\n/* system("x") */ f("strcpy(");'}, ""),
    "upward": ({"base/a.c": '#include "sandbox/b.h"'}, "base may not include sandbox"),
    "programs": ({"cli/a.c": '#include "daemon/b.h"'}, "cli may not include daemon"),
    "cycle": (
        {"base/a.c": '#include "crypto/b.h"', "crypto/b.h": '#include "base/a.h"'},
        "include each other",
    ),
    "banned": ({"net/a.c": "/*\n*/ g_random_int();"}, "a.c:2: g_random_int is banned"),
}


@pytest.mark.parametrize("name", TREES)
def test_only_a_faulty_tree_is_refused(tmp_path, name):
    files, complaint = TREES[name]
    for path, text in files.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    argv = [sys.executable, ROOT / "scripts/check_source.py", tmp_path]
    checked = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert complaint in checked.stderr and checked.returncode == bool(complaint)
