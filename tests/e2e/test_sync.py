"""Bringing the host's changes in, git's remotes, and the pager."""

import base64
import json

import pytest
from folders import listing, sh, verdicts, work
from harness import Response

BUSYBOX = ("--image", "busybox")


def sync(kosa8, box, *flags, check=True):
    answer = json.loads(kosa8("sync", box, "--json", *flags, check=check).stdout)
    return {each["path"]: each["outcome"] for each in answer["changes"] + answer["repositories"]}


def test_sync_never_replaces_the_sandboxs_work(kosa8, new_sandbox, tmp_path):
    sh(
        tmp_path,
        """mkdir folder; printf '*.key\\n*.cfg\\n' > .gitignore; echo SECRET > a.key
        for name in both theirs ours gone edited removed file folder/inner tool a.cfg skip; do
            echo old > $name
        done""",
    )
    box = new_sandbox(*BUSYBOX, "--workspace", tmp_path, "--copy", "a.cfg", "--exclude", "skip")
    work(
        box,
        """for name in both ours edited added same; do echo guest > $name; done
        rm removed; ln -s /tmp trap; echo '*.cfg' > .gitignore""",
    )
    kosa8("apply", box, "-y", ".gitignore")
    sh(
        tmp_path,
        """rm -r gone edited file folder; mkdir file trap; chmod +x tool; ln -s ours link
        for name in both theirs removed added file/inner folder trap/x a.cfg skip .env; do
            echo host > $name
        done; echo guest > same""",
    )
    before = listing(tmp_path)
    conflicts = dict.fromkeys(("added", "both", "edited", "removed", "trap/x"), "conflict")
    written = ("a.cfg", "file", "file/inner", "folder", "folder/inner", "gone", "link", "theirs")
    expected = {**conflicts, **dict.fromkeys((*written, "tool"), "written"), "same": "kept"}
    assert sync(kosa8, box, check=1) == expected
    assert listing(tmp_path) == before
    seen = work(box, "cat both edited added link theirs folder file/inner; test -x tool; ls -A")
    assert seen.split()[:7] == ["guest"] * 4 + ["host"] * 3
    assert not {"a.key", ".env", "skip", "gone", "removed"} & set(seen.split())
    assert work(box, "ls /tmp; echo again >> theirs; echo merged > both") == ""

    sh(tmp_path, "echo newer > both")
    for path, cause in [("both", "on the host again"), ("ours", "not in conflict")]:
        assert cause in kosa8("sync", box, "--resolved", path, check=1).stderr
    assert "conflict both: modified on the host" in kosa8("sync", box, check=1).stdout
    assert sync(kosa8, box, "--resolved", "both", check=1) == {**conflicts, "both": "kept"}
    kosa8("apply", box, "-y", check=1)
    assert sh(tmp_path, "cat both ours theirs added") == "merged\nguest\nhost\nagain\nhost\n"


def test_commits_follow_unless_the_sandbox_has_its_own(kosa8, new_sandbox, repository):
    box = new_sandbox("--workspace", repository)
    work(box, "echo staged > mine; git add mine; echo later >> mine")
    sh(repository, "echo one > one; git add .; git commit -qm One; git tag v1")
    assert sync(kosa8, box) == {"one": "written", ".git": "moved"}
    seen = work(box, "git status -s; git show :mine; git describe --tags; git commit -qam Mine")
    assert seen == "AM mine\nstaged\nv1\n"

    sh(repository, "echo two > two; git add .; git commit -qm Two")
    advice = kosa8("sync", box).stderr.partition("run there: ")[2].strip()
    assert work(box, "git log -1 --format=%s; cat two") == "Mine\ntwo\n"
    seen = work(box, f"({advice}) >&2; git status -s; git log --format=%s")
    assert seen == "Mine\nTwo\nOne\nFirst commit\n"
    kosa8("apply", box, "-y")
    assert sh(repository, f"git log --format=%s main..kosa8/{box}") == "Mine\n"
    assert "up to date" in kosa8("sync", box).stderr
    kosa8("rm", box)


@pytest.mark.soak
def test_a_worktree_with_submodules_follows_the_host(kosa8, new_sandbox, repository, tmp_path):
    git = "git -c protocol.file.allow=always"
    sh(
        repository,
        f"""git clone -q . ../library; {git} submodule -q add ../library lib; git commit -qm Lib
        git worktree add -q ../linked; cd ../linked; {git} submodule -q update --init""",
    )
    linked = tmp_path / "linked"
    box = new_sandbox("--workspace", linked)
    state = "git status -s; git branch --show-current; git rev-parse HEAD"
    state += "; git submodule status | cut -d'(' -f1"
    assert work(box, state) == sh(linked, state)
    sh(
        linked,
        f"""git checkout -qb next; (cd lib; echo newer > README; git commit -qam Newer)
        {git} submodule -q add ../library second; git commit -qam Second""",
    )
    outcomes = sync(kosa8, box)
    assert [outcomes[path] for path in (".git", "lib/.git", "second/.git")] == ["moved"] * 3
    assert work(box, state) == sh(linked, state)
    assert work(box, "git fsck --no-dangling; git -C second log --format=%s") == "First commit\n"
    assert verdicts(kosa8, box) == {}
    work(box, "echo fixed > lib/README")
    kosa8("apply", box, "-y")
    assert (linked / "lib/README").read_text() == "fixed\n"
    kosa8("rm", box)


def test_an_ssh_remote_goes_through_the_broker(new_sandbox, repository, internet):
    token, host = "the-real-git-token", "git.example.test"
    tip = sh(repository, "git rev-parse HEAD").strip()

    def serve(request):
        expected = "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
        if request.headers["Authorization"] != expected:
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        listed = request.path.startswith("/team/app.git/info/refs")
        return Response(f"{tip}\trefs/heads/main\n") if listed else Response(status=404)

    internet.https(host, serve)
    sh(
        repository,
        f"""git remote add origin git@{host}:team/app.git
        git remote add long ssh://git@{host}/team/app.git
        git remote add other git@other.example.test:app.git""",
    )
    flags = ("--workspace", repository, "--secret", f"TOKEN@{host}/team")
    box = new_sandbox(*flags, env={"TOKEN": token})
    seen = work(box, "git ls-remote origin; git remote get-url long; git remote get-url other")
    assert seen.split() == [
        *(tip, "refs/heads/main"),
        *(f"https://{host}/team/app.git", "git@other.example.test:app.git"),
    ]


def test_diff_is_coloured_and_paged_at_a_terminal(kosa8, new_sandbox, repository, terminal):
    box = new_sandbox(*BUSYBOX, "--workspace", repository)
    work(box, "echo again >> README")
    for pager, flags, start in [
        ("sed s/^/paged/", [], b"\npaged"),
        ("sed s/^/paged/", ["--no-pager"], b"\n"),
        ("no-such-pager", [], b"\n"),
    ]:
        terminal.seen = b""
        paging = type(kosa8)(kosa8.home, {"PAGER": pager, "NO_COLOR": None})
        with terminal.run(paging, "diff", box, *flags) as process:
            terminal.expect(start + b"\033[32m+again\033[m")
            assert process.wait(60) == 0
    assert "\n+again\n" in kosa8("diff", box, env={"PAGER": "sed s/^/paged/"}).stdout
