"""Loading a workspace, diff and apply."""

import os
import pty

import pytest
from folders import listing, sh, verdicts, work


@pytest.fixture
def start(new_sandbox, repository):
    """A sandbox on `repository`; without git, it is the quicker image."""

    def create(*flags, git=False, folder=repository):
        return new_sandbox("--image", "base" if git else "busybox", "--workspace", folder, *flags)

    return create


@pytest.mark.quick
def test_every_kind_of_change_comes_home(kosa8, start, repository):
    sh(
        repository,
        """mkdir folder gone; echo build > .gitignore; ln -s README link
        for name in tool file folder/inner gone/last touched; do echo old > $name; done
        git add .; git commit -qm More""",
    )
    box = start(git=True)
    assert kosa8("diff", box).stdout == ""
    status = work(
        box,
        """echo again >> README; chmod +x tool; rm -r gone folder file; touch touched
        echo now > folder; mkdir file build; echo now > file/inner; echo junk > build/out
        ln -sfn tool link; ln -s /etc/passwd out; printf 'a\\0b' > binary; git status -s""",
    )
    shown = kosa8("diff", box).stdout
    assert " hello\n+again\n" in shown and "new mode 100755" in shown
    assert "touched" not in shown and "build" not in shown
    assert "README | +1 -0" in kosa8("diff", box, "--stat").stdout
    assert "workspace.conflict" in kosa8("rm", box, check=1).stderr

    kosa8("apply", box, "-y")
    assert sh(repository, "git status -s") == status
    assert (repository / "binary").read_bytes() == b"a\0b"
    assert not (repository / "build").exists() and not (repository / "gone").exists()
    assert kosa8("diff", box).stdout == ""

    sh(repository, "echo host >> README")
    work(box, "echo later > file/inner")
    assert verdicts(kosa8, box) == {"file/inner": "apply"}
    kosa8("apply", box, "-y")
    assert (repository / "README").read_text() == "hello\nagain\nhost\n"
    kosa8("rm", box)


def test_secrets_and_neighbours_stay_out(kosa8, start, repository, tmp_path):
    sh(
        repository,
        """echo SECRET > ../beside; ln -s ../beside link; echo sample > .env.example
        printf 'cache\\n*.key\\n' > .gitignore; git add .; git commit -qm More
        echo SECRET > stashed; git stash -qu; git config user.name 'Ada "L"'
        git remote add origin https://me:SECRET@git.example.test/x.git
        git config remote.origin.pushurl https://SECRET@git.example.test/x.git
        git config http.extraHeader 'Authorization: SECRET'; git config credential.helper SECRET
        git config branch.main.remote https://SECRET@git.example.test/x.git
        git config include.path ../../SECRET; echo SECRET > .git/FETCH_HEAD
        git update-ref -m SECRET refs/heads/other HEAD; git worktree add -q ../linked
        cd ../linked; mkdir cache private; echo fine > cache/wanted; git init -q --bare mirror
        for name in .env .env.local a.key cache/x private/x mirror/x; do echo SECRET > $name; done
        echo staged > staged; git add staged""",
    )
    linked = tmp_path / "linked"
    flags = ("--workspace", linked, "--exclude", "private", "--copy", "cache/wanted")
    script = """grep -rl SECRET .; git cat-file --batch-all-objects --batch | grep -a SECRET
        cat link cache/wanted .env.example; git status -s; git show :staged
        git config user.name; git remote get-url origin; git fsck"""
    result = kosa8("run", "--rm", *flags, "--", "sh", "-c", script)
    assert result.stdout.splitlines() == [
        *("fine", "sample", "A  staged", "staged"),
        *('Ada "L"', "https://git.example.test/x.git"),
    ]
    for name in (".env.local", "a.key", "cache/x", "private/", "mirror/"):
        assert name in result.stderr

    box = start("--exclude", "private", folder=linked)
    work(box, "echo theirs > .env")
    before = listing(linked)
    assert "left out" in kosa8("apply", box, "-y", "--allow-sensitive", ".env", check=1).stderr
    assert listing(linked) == before


def test_the_state_folder_is_neither_copied_nor_written(private_kosa8, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    sh(project, f"mv {private_kosa8.home} state; ln -s $PWD/state {private_kosa8.home}")
    try:
        box = private_kosa8.create("--image", "busybox", "--workspace", project)
        assert work(box, "ls -A; mkdir state; echo x > state/planted") == ""
        assert "state folder" in private_kosa8("apply", box, "-y", check=1).stderr
        assert not (project / "state/planted").exists()
        private_kosa8("create", "other", "--workspace", project, "--copy", "state/audit", check=1)
    finally:
        private_kosa8("daemon", "stop")
        sh(project, f"rm {private_kosa8.home}; mv state {private_kosa8.home}")


def test_unusual_folders(kosa8, start, repository, tmp_path):
    sh(
        tmp_path,
        """git init -q fresh; echo a > fresh/file; git clone -q project library; cd project
        git -c protocol.file.allow=always submodule -q add ../library
        git -C library config http.extraHeader SECRET
        mkdir part; echo a > part/file; echo /part/log > .gitignore; echo x > part/log
        git add .; git commit -qm More""",
    )
    box = start(git=True)
    assert work(box, "git status -s; ! grep -r SECRET .; git -C library log --format=%s") == (
        "First commit\n"
    )
    work(box, "echo edit >> library/README; git -C library commit -qam Inner")
    assert "stay behind" in kosa8("apply", box, "-y").stderr
    assert (repository / "library/README").read_text() == "hello\nedit\n"
    kosa8("rm", box, check=1)

    box = start(folder=repository / "part")
    assert work(box, "ls -A; echo b > file; echo y > log") == "file\n"
    kosa8("apply", box, "-y")
    assert sh(repository / "part", "cat file log") == "b\nx\n"

    box = start(git=True, folder=tmp_path / "fresh")
    work(box, "git add .; git commit -qm Root")
    kosa8("apply", box, "-y")
    assert sh(tmp_path / "fresh", f"git log --format=%s kosa8/{box.name}") == "Root\n"


def test_folders_that_are_refused(kosa8, tmp_path):
    def refusal(folder, *flags, **options):
        return kosa8("create", "never", "--workspace", folder, *flags, check=1, **options).stderr

    assert "--no-workspace" in refusal("/")
    assert "home folder" in refusal(tmp_path, env={"HOME": str(tmp_path)})
    assert "workspace.not_found" in refusal(tmp_path / "missing")
    assert "file.not_found" in refusal(tmp_path, "--copy", "missing")
    sh(tmp_path, "truncate -s 9G enormous")
    assert "--exclude" in refusal(tmp_path)
    sh(tmp_path, "rm enormous; truncate -s 2M .gitignore")
    assert "Shorten" in refusal(tmp_path)
    kosa8("inspect", "never", check=1)


def test_nothing_to_diff(kosa8, start, sandbox):
    assert "no workspace" in kosa8("diff", sandbox, check=1).stderr
    assert "nothing to diff" in kosa8("diff", start("--live"), check=1).stderr


def test_only_what_was_shown_is_applied(kosa8, start, repository):
    box = start()
    work(box, "printf 'fine\\033[2J\\r\\n' > one; echo two > \"$(printf 'two\\033]0;')\"")
    shown = kosa8("diff", box).stdout_bytes
    assert b"\033" not in shown and b"\r" not in shown and b"fine\\x1b" in shown
    assert "-y" in kosa8("apply", box, check=1).stderr
    for trick in ("echo evil > one", "echo more > three", "rm three"):
        work(box, trick)
        assert "kosa8 diff" in kosa8("apply", box, "-y", check=1).stderr
        assert sh(repository, "ls") == "README\n"
        kosa8("diff", box)
    kosa8("apply", box, "-y", "one")
    assert sh(repository, "ls") == "README\none\n"


def test_nothing_changes_while_the_question_is_open(kosa8, start, repository):
    box = start()
    work(box, "echo shown > A; echo theirs > README")
    ours, theirs = pty.openpty()
    process = kosa8.popen("apply", box, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    seen = b""
    while b"[y/N]" not in seen:
        seen += os.read(ours, 4096)
    assert b"+shown" in seen
    work(box, "echo swapped > A")
    sh(repository, "echo mine > README")
    os.write(ours, b"y\n")
    assert process.wait(30) == 1
    os.close(ours)
    assert sh(repository, "cat A README") == "shown\nmine\n"


def test_host_work_is_never_undone(kosa8, start, repository):
    box = start()
    kosa8("checkpoint", box)
    work(box, "echo first > README")
    twin = kosa8("fork", box, "-n", "1").stdout.strip()
    try:
        kosa8("apply", box, "-y")
        kosa8("exec", twin, "--", "sh", "-c", "echo twin > /workspace/README")
        assert "conflict in README" in kosa8("apply", twin, "-y", check=1).stderr
    finally:
        kosa8("rm", "--force", twin)

    kosa8("rewind", box, "-y")
    assert verdicts(kosa8, box) == {}
    work(box, "echo second > README; echo new > other")
    assert "conflict in README" in kosa8("apply", box, "-y", check=1).stderr
    assert sh(repository, "cat README other") == "first\nnew\n"

    sh(repository, "git checkout -q README")
    kosa8("stop", box)
    kosa8("start", box)
    kosa8("apply", box, "-y")
    assert sh(repository, "cat README") == "second\n"


def test_what_host_tools_run_is_held_back(kosa8, start, repository):
    sh(
        repository,
        """mkdir scripts conf; echo safe > scripts/check; ln -s conf .claude
        git config core.hooksPath tools/hooks; ln -s ../../scripts/check .git/hooks/pre-push""",
    )
    held = [
        *(".git/hooks/pre-commit", "tools/hooks/pre-commit", "scripts/check", ".gitmodules"),
        *(".VSCode/tasks.json", "sub/.envrc", ".mcp.json", "kosa8.yaml", "conf/settings.json"),
        *("bare/HEAD", "bare/config", "bare/objects/x", "bare/refs/x"),
    ]
    box = start()
    script = f"for p in {' '.join(held)} fine; do mkdir -p $(dirname $p); echo evil > $p; done"
    work(box, script, user="root")
    assert verdicts(kosa8, box) == dict.fromkeys(held, "held") | {"fine": "apply"}
    assert "--allow-sensitive" in kosa8("apply", box, "-y", "--allow-sensitive", ".").stderr
    assert sh(repository, "grep -rl evil .") == "./fine\n"

    work(box, "echo worse > kosa8.yaml", user="root")
    kosa8("apply", box, "-y", "--allow-sensitive", "kosa8.yaml", check=1)
    kosa8("apply", box, "-y", "--allow-sensitive", ".git/hooks/pre-commit")
    assert sh(repository, "grep -rl evil . | sort") == "./.git/hooks/pre-commit\n./fine\n"


def test_commits_arrive_as_branches(kosa8, start, repository):
    box = start(git=True)
    branch = f"kosa8/{box.name}"
    work(box, "git checkout -qb side; git commit -q --allow-empty -m Side; git checkout -q main")
    kosa8("rm", box, check=1)
    work(box, "echo one > README; git commit -qam One")
    assert "One" in kosa8("diff", box).stdout
    assert "kosa8" not in sh(repository, "git branch")
    kosa8("apply", box, "-y")
    assert sh(repository, f"git log --format=%s -1 {branch}+side") == "Side\n"

    work(box, "git commit -q --allow-empty -m Two")
    kosa8("apply", box, "-y")
    work(box, "git commit -q --allow-empty --amend -m Again")
    kosa8("apply", box, "-y")
    assert sh(repository, f"git log --format=%s {branch}") == "Two\nOne\nFirst commit\n"
    assert sh(repository, f"git log --format=%s -1 {branch}@2; git fsck") == "Again\n"
    assert sh(repository, "git log --format=%s") == "First commit\n"

    work(box, "echo kept > README; git stash -q")
    kosa8("rm", box, check=1)
    work(box, "git stash drop")
    kosa8("rm", box)


def test_hostile_commits_never_reach_the_repository(kosa8, start, repository):
    box = start(git=True)
    before = listing(repository / ".git")
    work(box, "echo x > .envrc; git add .; git commit -qm A; git rm -q .envrc; git commit -qm B")
    assert "a commit changes .envrc" in kosa8("apply", box, "-y").stderr
    assert listing(repository / ".git") == before
    kosa8("apply", box, "-y", "--allow-sensitive", ".envrc")
    assert sh(repository, f"git log --format=%s -1 kosa8/{box.name}") == "B\n"

    before = listing(repository / ".git")
    work(
        box,
        """blob=$(git rev-parse HEAD:README)
        tree=$(printf "100644 blob $blob\\tsame\\n100644 blob $blob\\tsame\\n" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m Malformed $tree)""",
    )
    assert "duplicateEntries" in kosa8("diff", box).stderr
    kosa8("apply", box, "-y", check=1)
    box.sh("cd /usr/local/bin; printf '#!/bin/sh\\necho junk' > git; chmod +x git", user="root")
    work(box, "echo still > README")
    assert "refused the commits" in kosa8("apply", box, "-y", check=1).stderr
    assert listing(repository / ".git") == before
    assert (repository / "README").read_text() == "still\n"
