"""Fixtures for every end-to-end test. See docs/testing.md."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest
from harness import Internet, Kosa8
from terminals import Terminal


def pytest_configure():
    if "KOSA8_TEST_OUTSIDE" not in os.environ:
        raise pytest.UsageError("these tests need their own network: run `make e2e ARGS=...`")
    os.environ.setdefault("KOSA8_ACCEL", "tcg")
    # Daemons inherit SSL_CERT_FILE, so the CA must exist before the first one starts.
    Internet()


def _claimed_items(session, claims):
    by_file = {}
    for item in session.items:
        by_file.setdefault(item.path.name, []).append(item)
    for name, items in by_file.items():
        try:
            (claims / name).mkdir()
        except FileExistsError:
            continue
        yield from items


def pytest_runtestloop(session):
    """Under scripts/side-by-side.sh, runs each file that no other run has taken yet."""
    claims = os.environ.get("KOSA8_TEST_CLAIMS")
    if not claims or session.testsfailed:
        return None
    items = itertools.chain(_claimed_items(session, Path(claims)), [None])
    for item, following in itertools.pairwise(items):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    return True


@pytest.fixture(scope="session")
def warm_home():
    """A stopped home that holds the templates of both images, so that its copies need no boot."""
    home = Kosa8()
    for image in ("base", "busybox"):
        home.create("--image", image).remove()
    home("daemon", "stop")
    return home


@pytest.fixture(scope="session")
def kosa8(warm_home):
    """The CLI on the home that most tests share."""
    home = warm_home.copy()
    yield home
    home.close()


@pytest.fixture
def private_kosa8(warm_home):
    """The CLI on a home of this test's own, with no daemon yet."""
    home = warm_home.copy()
    yield home
    home.close()


@pytest.fixture
def empty_kosa8():
    """The CLI on an empty home, whose first sandbox costs a boot."""
    home = Kosa8()
    yield home
    home.close()


@pytest.fixture(scope="session")
def sandbox(kosa8):
    """A running sandbox with every default, for tests that leave it as they found it."""
    return kosa8.create(name="shared")


def _sandbox_factory(kosa8):
    made = []

    def create(*flags, **options):
        made.append(kosa8.create(*flags, **options))
        return made[-1]

    yield create
    for each in made:
        each.remove()


@pytest.fixture
def new_sandbox(kosa8):
    """new_sandbox(*flags, name=, env=, cwd=) creates one, which is removed after the test."""
    yield from _sandbox_factory(kosa8)


@pytest.fixture(scope="module")
def new_module_sandbox(kosa8):
    yield from _sandbox_factory(kosa8)


@pytest.fixture
def internet():
    with Internet() as hosts:
        yield hosts


@pytest.fixture(scope="module")
def module_internet():
    with Internet() as hosts:
        yield hosts


@pytest.fixture
def repository(tmp_path):
    """A git repository with one commit, of README."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "README").write_text("hello\n")
    script = "git init -q -b main && git add . && git commit -qm 'First commit'"
    subprocess.run(["sh", "-c", script], cwd=folder, check=True)
    return folder


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    os.close(made.master)
    os.close(made.slave)
