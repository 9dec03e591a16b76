"""The air-gap bundle: its signature, its installer, and the real one in a bare root."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from audit_verifier import verify_envelope
from harness import ROOT, SHARE, Kosa8, Response
from harness.images import busybox_image
from test_kits import PACKAGE, TOOL

SAMPLE = ROOT / "tests/fixtures/bundle-v1"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-6000:]
    return done.stdout


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLE / "kosa8-bundle", tmp_path / "bundle")


def install(kosa8, folder, trust=SAMPLE / "site.key.pub", **options):
    prefix = folder.parent / "prefix"
    return kosa8("bundle", "install", folder, "--trust", trust, "--prefix", prefix, **options)


def test_the_stored_sample_installs_and_another_verifier_agrees(empty_kosa8, sample, tmp_path):
    envelope = json.loads((sample / "bundle.sig").read_text())
    manifest = (sample / "bundle.json").read_bytes()
    verify_envelope(envelope, SAMPLE / "site.key.pub", "bundle", manifest)
    install(empty_kosa8, sample)
    (tmp_path / "prefix/lib/kosa8/outdated").touch()
    install(empty_kosa8, sample)
    assert run(tmp_path / "prefix/bin/kosa8") == b"sample\n"
    assert os.listdir(tmp_path / "prefix/lib") == ["kosa8"]
    assert not (tmp_path / "prefix/lib/kosa8/outdated").exists()
    assert empty_kosa8.daemon_pid() is None


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("sed -i s/sample/simple/ bin/kosa8", "bin/kosa8 was changed"),
        ("echo >>share/note", "share/note was changed"),
        ("touch share/more", "share/more was added"),
        ("rm share/note", "lacks share/note"),
        ("mv share/note .. && ln -s ../../note share/note", "not a plain file"),
        ("rm share/note && mkfifo share/note", "not a plain file"),
        ("sed -i s/false/true/ bundle.json", "signature.damaged"),
        ("echo nonsense >bundle.sig", "signature.damaged"),
        ("rm bundle.sig", "has no bundle.sig"),
    ],
)
def test_a_changed_bundle_replaces_nothing(empty_kosa8, sample, tmp_path, change, complaint):
    install(empty_kosa8, sample)
    before = run("ls", "-RAi", tmp_path / "prefix")
    run("sh", "-ec", change, cwd=sample)
    verify = ("bundle", "verify", sample, "--trust", SAMPLE / "site.key.pub")
    assert complaint in empty_kosa8(*verify, check=1).stderr
    assert complaint in install(empty_kosa8, sample, check=1).stderr
    assert run("ls", "-RAi", tmp_path / "prefix") == before


def test_only_the_named_key_is_trusted(empty_kosa8, sample, tmp_path):
    empty_kosa8("key", "new", tmp_path / "other", "--type", "p256")
    empty_kosa8("bundle", "sign", sample, "--key", tmp_path / "other")
    assert "signature.denied" in install(empty_kosa8, sample, check=1).stderr
    assert "--trust is needed" in empty_kosa8("bundle", "install", sample, check=2).stderr
    assert not (tmp_path / "prefix").exists()
    install(empty_kosa8, sample, trust=tmp_path / "other.pub")


def test_a_folder_that_is_not_ours_is_not_replaced(empty_kosa8, sample, tmp_path):
    (tmp_path / "prefix/lib/kosa8/work").mkdir(parents=True)
    assert "prefix.conflict" in install(empty_kosa8, sample, check=1).stderr
    assert (tmp_path / "prefix/lib/kosa8/work").exists()


@pytest.fixture(scope="module")
def real(tmp_path_factory, module_internet):
    """A root file system with BusyBox, a key and an unpacked bundle, and nothing else."""
    folder, root = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("root")
    registry = module_internet.https("npm.example.test", lambda _: Response(TOOL))
    kosa8 = Kosa8(env={"npm_config_registry": registry.url, "KOSA8_CACHE": folder / "cache"})
    kosa8("key", "new", folder / "site.key")
    kit = {"version": 1, "name": "team", "image": "busybox", "build": {"npm": [PACKAGE]}}
    (folder / "team.json").write_text(json.dumps({**kit, "command": ["/opt/tool/tool"]}))
    arguments = [folder, folder / "site.key", folder / "team.json"]
    said = run(sys.executable, "scripts/bundle/make.py", *arguments, env=kosa8.environment())
    (archive,) = folder.glob("*.tar.gz")
    assert run("sha256sum", archive) in said

    run("tar", "-C", root, "-xf", archive)
    busybox = root / "bin/busybox"
    busybox.parent.mkdir()
    busybox.write_bytes(run("rdsquashfs", "-c", "bin/busybox", SHARE / "images/busybox.squashfs"))
    busybox.chmod(0o755)
    for applet in set(run(busybox, "--list").decode().split()) - {busybox.name}:
        busybox.with_name(applet).symlink_to(busybox.name)
    shutil.copy(folder / "site.key.pub", root)

    def shell(script):
        return run(sys.executable, ROOT / "tests/e2e/bare_root.py", root, script).decode()

    return SimpleNamespace(root=root, bundle=root / "kosa8-bundle", shell=shell)


@pytest.mark.soak
def test_it_installs_and_works_in_a_bare_root_with_no_network(real):
    (real.root / "image.tar").write_bytes(busybox_image().archive())
    (real.root / "wide.yaml").write_text("version: 1\nname: wide\n", encoding="utf-16")
    said = real.shell("""
        test "$(id -u)" != 0
        grep -q 'CapEff:.0*$' /proc/self/status
        test -z "$(ip route)"
        test ! -e /lib -a ! -e /lib64 -a ! -e /usr -a ! -e /etc
        /kosa8-bundle/install.sh --trust /site.key.pub --prefix '/opt/air gap' >&2
        export PATH='/opt/air gap/bin:/bin' KOSA8_OFFLINE=1
        mv /kosa8-bundle /carried-away
        trap 'mv /carried-away /kosa8-bundle' EXIT
        kosa8 doctor >&2
        kosa8 kit show /wide.yaml >&2

        git() { '/opt/air gap/lib/kosa8/libexec/git' -c user.name=T -c user.email=t@t.test "$@"; }
        mkdir /home/project && cd /home/project && echo before >file
        git init -q && git add file && git commit -qm First
        kosa8 run --name work -- sh -c 'echo after >file && git commit -qam Second'
        kosa8 apply work -y >&2
        cat file
        git log -1 --format=%s kosa8/work
        kosa8 checkpoint work >&2
        kosa8 rewind work -y >&2
        grep -h ^Seccomp: $(grep -l ^Name:.qemu-system /proc/[0-9]*/status | head -1)

        kosa8 run --rm --no-workspace --kit team -e GREETING=from -- kit
        kosa8 image load /image.tar --tag carried >&2
        kosa8 run --rm --no-workspace --image carried -- echo from image
        kosa8 create --image busybox --live --workspace '/opt/air gap/lib/kosa8/lib' 2>&1 |
            grep -o "kosa8's own programs"
        kosa8 audit verify >&2
        kosa8 daemon stop >&2
    """)
    assert said.splitlines() == [
        "after",
        "Second",
        "Seccomp:\t2",
        "tool from kit",
        "from image",
        "kosa8's own programs",
    ]


@pytest.mark.soak
def test_the_installer_refuses_a_changed_kernel(real):
    kernel = real.bundle / "share/kosa8/vmlinux"
    with kernel.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"e", 1)
        said = real.shell("! /kosa8-bundle/install.sh --trust /site.key.pub --prefix /no 2>&1")
        os.pwrite(file.fileno(), b"E", 1)
    assert "share/kosa8/vmlinux was changed after signing" in said
    assert [path.name for path in (real.root / "no").rglob("*")] == ["lib"]


@pytest.mark.soak
def test_the_sbom_covers_every_file(real):
    def flatten(parent):
        for component in parent.get("components", []):
            yield component
            yield from flatten(component)

    components = list(flatten(json.loads((real.bundle / "sbom.cdx.json").read_text())))
    files = {c["name"]: c["hashes"][0]["content"] for c in components if c["type"] == "file"}
    assert files == {
        str(path.relative_to(real.bundle)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in real.bundle.rglob("*")
        if path.is_file() and path.name not in ("bundle.json", "bundle.sig", "sbom.cdx.json")
    }
    versions = {(c["name"], c["version"]) for c in components if "purl" in c}
    for name in ("qemu-system-x86", "libslirp0"):
        version = run("dpkg-query", "-Wf", "${Version}", name).decode()
        assert (name, version) in versions
    purls = " ".join(c.get("purl", "") for c in components)
    for part in ("/linux-image-", "/busybox-static@", "/sudo@", "pkg:npm/%40sample/tool@1.0.0"):
        assert part in purls
