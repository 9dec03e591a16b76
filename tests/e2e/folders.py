"""Host-side helpers for the tests that move files."""

import os
import stat
import subprocess


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listing(folder):
    """Every file and link beneath a folder but for .git, with its mode and content."""
    found = {}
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


def work(box, script, **options):
    """Runs a script in a sandbox's workspace."""
    return box.sh(f"set -e; cd /workspace; {script}", **options).stdout


def verdicts(kosa8, box):
    return {each["path"]: each["verdict"] for each in kosa8.json("diff", box)["changes"]}


def fill(repository, count):
    """Commits that many small files, a hundred to a folder."""
    for number in range(count):
        folder = repository / str(number // 100)
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number}\n")
    sh(repository, "git add .; git -c gc.auto=0 commit -qm Many")
