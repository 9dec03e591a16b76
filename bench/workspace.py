"""Starting in a large repository, and a diff after one edit, beside git on the host."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from folders import fill, sh, verdicts, work
from harness import Kosa8, Sandbox

from .report import Report, milliseconds

SMALL, LARGE = 5_000, 50_000
MAX_RUNS = 3


def measure(kosa8: Kosa8, files: int, runs: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as name:
        project, box = Path(name) / "project", Sandbox(kosa8, "bench")
        sh(name, "git init -q project")
        fill(project, files)
        sh(project, "git gc -q")

        def repeat(task: Callable[[], object]) -> list[float]:
            return [milliseconds(task) for _ in range(runs)]

        def start(copies: bool) -> float:
            box.remove()
            said = []
            create = ("create", box, "--image", "busybox", "--workspace", project)
            took = milliseconds(lambda: said.append(kosa8(*create, timeout=900).stderr))
            assert ("copied nothing" not in said[0]) == copies, said
            return took

        samples = {
            "clone": [milliseconds(partial(sh, name, "git clone -q --no-local project clone"))],
            "first": [start(copies=True)],
            "second": [start(copies=False) for _ in range(runs)],
        }
        work(box, "echo edit > 7/700.txt")
        samples["cold diff"] = [milliseconds(partial(kosa8, "diff", box))]
        samples["diff"] = repeat(partial(kosa8, "diff", box))
        assert verdicts(kosa8, box) == {"7/700.txt": "apply"}
        samples["resume"] = repeat(partial(kosa8, "run", "--name", box, "--", "true", cwd=project))
        sh(project, "echo edit > 8/800.txt")
        samples["status"] = repeat(partial(sh, project, "git status -s"))
        samples["sync"] = [milliseconds(partial(kosa8, "sync", box))]
        box.remove()
        return samples


def run(report: Report) -> None:
    runs = min(report.runs, MAX_RUNS)
    with closing(Kosa8()) as kosa8:
        kosa8.create("--image", "busybox").remove()
        small, large = (measure(kosa8, files, runs) for files in (SMALL, LARGE))
    report.section(f"A repository of {LARGE:,} files")
    for title, ours, baseline in [
        ("First start, copying in, against `git clone`", "first", "clone"),
        ("A second sandbox, copying nothing, against `git clone`", "second", "clone"),
        ("`run --name` again, against `git clone`", "resume", "clone"),
        ("First `diff` after one edit, against `git status`", "cold diff", "status"),
        ("Later `diff`s, against `git status`", "diff", "status"),
        ("`sync` of one edit, against `git status`", "sync", "status"),
    ]:
        report.ratio(title, large[ours], large[baseline], "ms")
    for title, key in [("Copying in", "first"), ("`diff`", "diff")]:
        title = f"{title}, against {SMALL:,} files"
        report.ratio(title, large[key], small[key], "ms", at_most=LARGE / SMALL)
