"""A second sandbox of a large workspace starts from the disk that was kept of the first."""

import os

import pytest
from folders import fill, sh, verdicts, work
from harness import Kosa8, Sandbox, files_containing

LARGE = 32 << 20


def start(kosa8, folder, name, *flags, image="busybox", **options):
    """The sandbox, and whether its files were copied."""
    made = kosa8("create", name, "--image", image, "--workspace", folder, *flags, **options)
    return Sandbox(kosa8, name), "copied nothing" not in made.stderr


def kept(kosa8):
    kinds = kosa8.json("system", "df")["kinds"]
    return next(each["count"] for each in kinds if each["kind"] == "workspaces")


def make_large(folder):
    with open(folder / "large", "wb") as file:
        file.truncate(LARGE)


def test_the_second_start_copies_nothing_and_inherits_nothing(private_kosa8, repository):
    kosa8, mark = private_kosa8, os.urandom(16).hex()
    make_large(repository)
    (repository / "mark").write_text(mark)
    secret = ("--secret", "TOKEN@git.example.test")
    first, copied = start(kosa8, repository, "first", *secret, env={"TOKEN": "value"})
    assert copied and kept(kosa8) == 1
    work(first, 'echo agent | tee README > ~/trace; grep -q BEGIN "$NODE_EXTRA_CA_CERTS"; sync')
    authority = work(first, "echo $NODE_EXTRA_CA_CERTS").strip()
    offer = ("POST", "/v1/sandboxes/first/workspace/seed", {"key": "0" * 64})
    assert kosa8.api(*offer) == (200, {"loaded": False, "wanted": False})

    second, copied = start(kosa8, repository, "second")
    assert not copied
    seen = work(second, f"cat README; test ! -e ~/trace -a ! -s {authority}; echo new > new")
    assert seen == "hello\n" and verdicts(kosa8, second) == {"new": "apply"}

    for box in (first, second):
        kosa8("rm", "-f", "--wipe", box)
    assert kept(kosa8) == 0 and files_containing(kosa8.home, mark) == []


@pytest.mark.soak
def test_what_is_kept_serves_one_owner_and_one_content(private_kosa8, repository):
    kosa8 = private_kosa8
    fill(repository, 1000)

    def copies(*flags, who=kosa8, script="true"):
        box, copied = start(who, repository, "box", *flags)
        work(box, script)
        box.remove()
        return copied

    assert copies("--encrypt") and kept(kosa8) == 0
    assert copies()
    kosa8("daemon", "stop")
    sh(repository, "touch README; git status; echo SECRET > .env")
    assert not copies(script="test ! -e .env")
    token = kosa8("token", "new", "builder", "--path", repository).stdout.strip()
    assert copies(who=Kosa8(kosa8.home, {"KOSA8_TOKEN": token})) and kept(kosa8) == 2

    sh(repository, "cp -p README ../was; echo HELLO > README; touch -r ../was README")
    assert copies(script="grep HELLO README")
    sh(repository, "git tag v1")
    assert copies(script="grep v1 .git/packed-refs") and kept(kosa8) == 2

    box, copied = start(kosa8, repository, "box")
    kosa8("system", "prune")
    kosa8("stop", box)
    kosa8("start", box)
    assert not copied and kept(kosa8) == 0 and work(box, "cat 9/999.txt") == "999\n"


@pytest.mark.soak
def test_fifty_thousand_files(private_kosa8, repository):
    kosa8 = private_kosa8
    fill(repository, 50_000)
    start(kosa8, repository, "first", image="base", timeout=600)[0].remove()
    box, copied = start(kosa8, repository, "second", image="base")
    assert not copied
    assert work(box, "echo edit > 7/700.txt; git status -s") == " M 7/700.txt\n"
    assert verdicts(kosa8, box) == {"7/700.txt": "apply"}
    kosa8("apply", box, "-y")
    kosa8("rm", box)
