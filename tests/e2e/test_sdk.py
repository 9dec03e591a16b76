"""The Python and TypeScript clients, installed from the packages that `make sdk` builds."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, Response, files_containing, tool_folder, wait_until

SCENES = ROOT / "tests/e2e/sdk_scenes"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Python:
    def __init__(self, folder):
        self.folder = folder
        install = [sys.executable, "-m", "pip", "install", "--no-index", "--target", folder]
        run(*install, *ROOT.glob("build/sdk/*.whl"))
        self.scenes = [sys.executable, shutil.copy(SCENES.with_suffix(".py"), folder)]

    def example(self):
        return [sys.executable, shutil.copy(ROOT / "sdk/python/example.py", self.folder)]


class TypeScript:
    def __init__(self, folder):
        self.folder = folder
        (folder / "package.json").write_text('{"type": "module"}')
        run("npm", "install", "--offline", *ROOT.glob("build/sdk/*.tgz"), cwd=folder)
        self.scenes = ["node", shutil.copy(SCENES.with_suffix(".mjs"), folder)]

    def example(self):
        modules = tool_folder("typescript") / "node_modules"
        source = Path(shutil.copy(ROOT / "sdk/typescript/example.ts", self.folder))
        options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"]
        options += ["--typeRoots", modules / "@types", "--types", "node"]
        run(modules / ".bin/tsc", *options, source, cwd=self.folder)
        return ["node", source.with_suffix(".js")]


@pytest.fixture(scope="module", params=[Python, TypeScript])
def sdk(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("sdk"))


@pytest.fixture
def use(private_kosa8):
    """Runs a program against a home with no daemon yet, and checks that it leaves no sandbox."""
    yield lambda *argv: run(*argv, env=private_kosa8.environment())
    assert private_kosa8.api("GET", "/v1/sandboxes") == (200, {"sandboxes": []})


def test_a_tour(sdk, use):
    use(*sdk.scenes, "tour")


@pytest.mark.soak
def test_the_example(sdk, use):
    assert use(*sdk.example()) == "42\n42\n"


@pytest.mark.soak
def test_a_secret_passed_by_value_stays_on_the_host(sdk, use, private_kosa8, internet):
    server = internet.https("api.example.test", lambda request: Response("welcome"))
    output = use(*sdk.scenes, "secret", server.name, "the-real-value")
    placeholder, answer = output.strip().split("\n", 1)
    assert placeholder != "the-real-value" and answer == "welcome"
    assert server.requests[0].headers["Authorization"] == "Bearer the-real-value"
    assert not files_containing(private_kosa8.home, "the-real-value")


@pytest.mark.soak
def test_200_short_sandboxes_leave_nothing_behind(sdk, use, private_kosa8):
    private_kosa8("system", "spares", 0)
    layers = set((private_kosa8.home / "layers").iterdir())
    assert use(*sdk.scenes, "crowd", "200", "20").split() == [str(n * n) for n in range(200)]
    wait_until(lambda: list(private_kosa8.processes().values()) == ["kosa8d"])
    assert set((private_kosa8.home / "layers").iterdir()) == layers
    assert [*private_kosa8.home.glob("disks/*"), *private_kosa8.home.glob("sandboxes/*")] == []
