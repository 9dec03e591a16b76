"""`make install` and `make deb`: the product, away from its checkout."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

pytestmark = pytest.mark.soak


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The package's /usr, unpacked, with the checkout that it was made in gone."""
    folder = tmp_path_factory.mktemp("install")
    checkout = shutil.copytree(
        ROOT, folder / "checkout", ignore=shutil.ignore_patterns("tests", "*tools")
    )
    run("scripts/deb.sh", cwd=checkout)
    (package,) = checkout.glob("build/*.deb")
    assert "libslirp0" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, folder / "root")
    shutil.rmtree(checkout)
    return folder / "root/usr"


@pytest.fixture
def shell(prefix, empty_kosa8):
    variables = empty_kosa8.environment({"PATH": f"{prefix}/bin:/usr/bin:/bin"})
    return lambda script: run("bash", "-ec", script, env=variables)


def test_it_runs_a_sandbox_with_its_own_files_alone(prefix, shell, empty_kosa8):
    run_one = "kosa8 run --name packed --no-workspace --image busybox -- echo hello"
    assert shell(run_one).stdout == "hello\n"
    for pid in empty_kosa8.processes():
        assert str(ROOT) not in Path(f"/proc/{pid}/cmdline").read_text()
    assert "claude" in shell("kosa8 kit ls").stdout
    assert "ExecStart=/usr/bin/kosa8d" in (prefix / "lib/systemd/user/kosa8d.service").read_text()
    assert complete(prefix, shell, "rewind pa") == ["packed"]


def complete(prefix, shell, line):
    return shell(f"""
        source {prefix}/share/bash-completion/completions/kosa8
        COMP_WORDS=(kosa8 {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _kosa8; echo "${{COMPREPLY[@]}}"
    """).stdout.split()


def test_completion_and_manual_pages(prefix, shell, empty_kosa8):
    assert complete(prefix, shell, "check") == ["checkpoint", "checkpoints"]
    assert complete(prefix, shell, "snapshot re") == ["restore"]
    assert complete(prefix, shell, "sandbox rewind work --dr") == ["--drop-secrets"]
    assert complete(prefix, shell, "exec work -- ls --t") == []
    assert complete(prefix, shell, "rewind ''") == []
    assert not (empty_kosa8.home / "kosa8.sock").exists()

    page = shell(f"MANPATH={prefix}/share/man man --warnings kosa8 snapshot-restore")
    assert "--keep-secrets" in page.stdout and page.stderr == ""
