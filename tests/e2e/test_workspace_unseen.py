"""Ways for a guest to get something onto the host that nobody was shown."""

import hashlib
import json

import pytest
from folders import listing, sh, work


@pytest.fixture
def start(new_sandbox, repository):
    return lambda image="busybox": new_sandbox("--image", image, "--workspace", repository)


def test_a_zero_byte_hides_no_text(kosa8, start):
    box = start()
    work(
        box,
        r"""printf 'edited\n#\0\n' >> README; printf '#!/bin/sh\nscripted\n#\0\n' > tool
        printf 'picture\0' > image""",
    )
    shown = kosa8("diff", box).stdout
    assert "+edited\n+#\\x00\n" in shown and "+scripted\n" in shown
    assert "picture" not in shown


def test_commits_that_differ_from_the_files_are_named(kosa8, start, repository):
    sh(
        repository,
        "for name in mode gone old; do echo old > $name; done; git add .; git commit -qm A",
    )
    box = start("base")
    work(
        box,
        """for name in README swapped honest; do echo evil > $name; done; ln -s honest link
        chmod +x mode; rm gone old; git add -A; git commit -qm Tidy
        git restore -s HEAD~ README mode gone; echo fine > swapped""",
    )
    assert kosa8.json("diff", box)["branches"][0]["unshown"] == [
        *("README", "gone", "mode", "swapped")
    ]
    said = kosa8("apply", box, "-y").stderr
    assert "README, gone, mode, swapped" in said and f"git reset kosa8/{box.name}" in said


def test_a_checkout_of_the_branch_overwrites_no_ignored_file(kosa8, start, repository):
    sh(repository, "echo local.db > .gitignore; git add .; git commit -qm Ignore")
    box = start("base")
    sh(repository, "echo mine > local.db")
    work(box, "echo theirs > local.db; git add -f local.db; git commit -qm Add")
    assert "a commit changes local.db" in kosa8("apply", box, "-y").stderr
    assert "kosa8" not in sh(repository, "git branch")


def test_allowing_what_was_held_lets_nothing_else_in(kosa8, start, repository):
    box = start()
    work(box, "mkdir .vscode; echo seen > .vscode/settings.json; echo seen > file")
    kosa8("diff", box)
    kosa8("apply", box, "-y")
    work(box, "echo unseen > .vscode/tasks.json")
    kosa8("apply", box, "-y", "--allow-sensitive", ".vscode", check=1)
    assert not (repository / ".vscode").exists()
    work(box, "rm .vscode/tasks.json")
    kosa8("apply", box, "-y", "--allow-sensitive", ".vscode")
    assert sh(repository, "ls .vscode") == "settings.json\n"

    work(box, "mkdir -p .github/hooks; echo x | tee .github/hooks/a.json .envrc.local > .github/ok")
    kosa8("apply", box, "-y")
    assert sh(repository, "ls .github") == "ok\n" and not (repository / ".envrc.local").exists()


def test_the_log_says_what_was_applied(kosa8, start, tmp_path):
    box = start()
    work(box, "echo a > file; echo b > .envrc")
    shown = kosa8.json("diff", box)["changes"]
    lines = "".join(f"{each['mode']} {each['sha256']} {each['path']}\0" for each in shown)
    kosa8("apply", box, "-y", "--allow-sensitive", ".envrc")
    kosa8("cp", f"{box.name}:/missing", tmp_path, check=1)
    log = kosa8("audit", "log", "--sandbox", box.name, "--json").stdout
    entries = {(e["action"], e["status"]): e for e in map(json.loads, log.splitlines())}
    assert ("files.read", "failed") in entries and ("files.read", "ok") not in entries
    change = entries["workspace.apply", "intent"]["detail"]["args"]["change"]
    assert (change["files"], change["sensitive"], change["branches"]) == (2, [".envrc"], [])
    assert change["sha256"] == hashlib.sha256(lines.encode()).hexdigest()


def test_cp_spares_the_hosts_repository(kosa8, start, repository):
    box = start()
    work(box, "echo evil | tee .git/config .git/hooks/pre-commit .envrc > README")
    said = kosa8("diff", box).stderr
    assert "held back .git/config" in said and "--allow-sensitive '.git/config'" not in said
    before = listing(repository / ".git")
    said = kosa8("cp", f"{box.name}:/workspace/.", repository).stderr
    assert listing(repository / ".git") == before
    assert (repository / "README").read_text() == "evil\n"
    assert ".git" in said and ".envrc" in said
