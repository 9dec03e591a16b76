"""A developer's week in one sandbox, on a repository of this project's own source."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest
from folders import sh, verdicts, work
from harness import ROOT, Sandbox, wait_until

# PostgreSQL's protocol 3: a start-up message, one query, and a goodbye.
ASK_POSTGRES = r"""
import socket, struct, sys
def sized(body): return struct.pack(">I", len(body) + 4) + body
link = socket.create_connection(("host.kosa8.internal", 5432)).makefile("rwb")
link.write(sized(b"\0\3\0\0user\0dev\0database\0postgres\0\0"))
link.write(b"Q" + sized(sys.argv[1].encode() + b"\0") + b"X" + sized(b""))
link.flush()
while kind := link.read(1):
    body = link.read(struct.unpack(">I", link.read(4))[0] - 4)
    assert kind != b"E", body
    if kind == b"D": print(body[6:].decode())
"""


@pytest.fixture
def postgres():
    """A real server on the loopback's port 5432. Gives a function that runs SQL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs:
        pytest.skip("PostgreSQL is not installed: run scripts/deps.sh soak")
    as_user = {"user": "nobody"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as data:
        if as_user:
            shutil.chown(data, **as_user)
        create = [programs / "initdb", "-U", "dev", "-A", "trust", "--no-sync", "--no-locale", data]
        subprocess.run(create, cwd=data, check=True, capture_output=True, **as_user)
        serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-k", data]
        place = ["-h", "127.0.0.1", "-U", "dev", "-d", "postgres"]
        with subprocess.Popen(serve, cwd=data, **as_user) as server:
            try:
                wait_until(lambda: subprocess.call([programs / "pg_isready", "-q", *place]) == 0)
                yield lambda sql: subprocess.check_output(
                    [programs / "psql", *place, "-Atc", sql], text=True
                )
            finally:
                server.terminate()


def page(box, path):
    port = box.inspect()["ports"][0]["host"]
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").read().decode()
    return None


@pytest.mark.soak
def test_a_week_loses_nothing(private_kosa8, postgres, tmp_path):
    kosa8, box, project = private_kosa8, Sandbox(private_kosa8, "week"), tmp_path / "project"
    sh(
        tmp_path,
        f"""git init -q -b main colleague; cd colleague
        for part in src docs tests; do cp -r '{ROOT}'/$part .; git add .; git commit -qm $part; done
        cd ..; git clone -q colleague project; cd project
        git config user.name Ada; git config user.email ada@example.test""",
    )

    def run(script):
        flags = ("--name", box, "--egress-allow", "host:5432")
        return kosa8("run", *flags, "--", "sh", "-ec", script, cwd=project).stdout

    def ask(sql):
        return box.exec("python3", "-c", ASK_POSTGRES, sql).stdout

    # Monday: the agent commits, and leaves a draft and a history of its own.
    run(
        """echo monday > ~/history; echo monday > plan.txt; git add .; git commit -qm Plan
        echo draft > draft.txt; echo monday >> docs/cli.md"""
    )
    kosa8("apply", box, "-y")
    assert sh(project, "git log -1 --format='%s %ae' kosa8/week") == "Plan ada@example.test\n"
    assert sh(project, "cat plan.txt draft.txt; tail -1 docs/cli.md") == "monday\ndraft\nmonday\n"

    # Tuesday: commit on the host and pull, while the agent goes on.
    work(box, "echo tuesday >> draft.txt")
    sh(tmp_path / "colleague", "echo news > news.txt; rm docs/api.md; git add .; git commit -m N")
    sh(project, "git reset -q kosa8/week; git add .; git commit -qm Draft; git pull -q --rebase")
    kosa8("sync", box)
    tips = "git rev-parse HEAD origin/main"
    assert work(box, tips) == sh(project, tips)
    seen = work(box, "test ! -e docs/api.md; git status -s; cat news.txt draft.txt")
    assert seen == " M draft.txt\nnews\ndraft\ntuesday\n"
    assert verdicts(kosa8, box) == {"draft.txt": "apply"}

    # Wednesday: a dev server, across a restart of the daemon.
    box.exec("python3", "-m", "http.server", "3000", flags=["-d"])
    kosa8("daemon", "stop")
    assert run("cat ~/history draft.txt") == "monday\ndraft\ntuesday\n"
    kosa8("port", box, "add", "0:3000")
    assert wait_until(lambda: page(box, "draft.txt"), timeout=120) == "draft\ntuesday\n"

    # Thursday: the host's database.
    postgres("create table days (name text); insert into days values ('from the host')")
    assert ask("insert into days values ('thursday'); table days") == "from the host\nthursday\n"
    assert postgres("select count(*) from days") == "2\n"
    work(box, "echo thursday >> plan.txt; git commit -qm Thursday plan.txt")
    kosa8("checkpoint", box, "--label", "thursday")

    # Friday: a disaster, a rewind, and the rest comes home.
    work(box, "rm -rf .git src draft.txt ~/history")
    kosa8("rewind", box, "--to", "thursday", "-y")
    assert run("cat ~/history; echo friday >> draft.txt") == "monday\n"
    assert page(box, "plan.txt") == "monday\nthursday\n"
    assert ask("select count(*) from days") == "2\n"
    assert verdicts(kosa8, box) == {"draft.txt": "apply", "plan.txt": "apply"}
    (branch,) = kosa8.json("apply", box, "-y")["branches"]
    sh(project, f"git reset -q {branch['name']}; git fsck")
    state = "git status -s; git log -4 --format=%s; cat draft.txt plan.txt news.txt"
    assert sh(project, state) == work(box, state)
    assert sh(project, state).splitlines() == [
        *(" M draft.txt", "Thursday", "Draft", "Plan", "N"),
        *("draft", "tuesday", "friday", "monday", "thursday", "news"),
    ]
    assert "nothing to apply" in kosa8("apply", box, "-y").stderr
    kosa8("rm", box)
