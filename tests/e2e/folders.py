"""Host-side helpers for the tests that move files."""

import os
import stat
import subprocess
from pathlib import Path
from typing import Any

from harness import Kosa8, Sandbox


def sh(folder: Path | str, script: str) -> str:
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listing(folder: Path) -> dict[str, Any]:
    """Every file and link beneath a folder but for .git, with its mode and content."""
    found: dict[str, Any] = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for name in folders + files:
            path = os.path.join(parent, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[os.path.relpath(path, folder)] = ("link", os.readlink(path))
            elif not stat.S_ISDIR(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, folder)] = (stat.S_IMODE(mode), file.read())
    return found


def work(box: Sandbox, script: str, **options: Any) -> Any:
    """Runs a script in a sandbox's workspace."""
    return box.sh(f"set -e; cd /workspace; {script}", **options).stdout


def verdicts(kosa8: Kosa8, box: Sandbox) -> dict[str, str]:
    return {each["path"]: each["verdict"] for each in kosa8.json("diff", box)["changes"]}


def fill(repository: Path, count: int) -> None:
    """Commits that many small files, a hundred to a folder."""
    for number in range(count):
        folder = repository / str(number // 100)
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number}\n")
    sh(repository, "git add .; git -c gc.auto=0 commit -qm Many")
