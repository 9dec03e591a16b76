"""Kits that users write, built from the test's own registry."""

import base64
import hashlib
import io
import json
import signal
import subprocess
import tarfile

import pytest
from harness import SHARE, Kosa8, Response, wait_until


def tarball(script):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("package/tool")
        member.size, member.mode = len(script), 0o755
        archive.addfile(member, io.BytesIO(script))
    return packed.getvalue()


TOOL = tarball(b'#!/bin/sh\necho "tool $GREETING $*"\n')
PACKAGE = {
    "name": "@sample/tool",
    "version": "1.0.0",
    "integrity": "sha512-" + base64.b64encode(hashlib.sha512(TOOL).digest()).decode(),
    "into": "/opt/tool",
}


@pytest.fixture
def registry(internet):
    found = {"/@sample/tool/-/tool-1.0.0.tgz": Response(TOOL)}
    return internet.https("npm.example.test", lambda r: found.get(r.path, Response(status=404)))


@pytest.fixture
def cli(kosa8, registry, tmp_path):
    folders = {"KOSA8_CACHE": tmp_path / "cache", "XDG_CONFIG_HOME": tmp_path / "config"}
    return Kosa8(kosa8.home, {"npm_config_registry": registry.url, **folders})


@pytest.fixture
def write_kit(tmp_path):
    def write(name, **keys):
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps({"version": 1, "name": name, "image": "busybox", **keys}))
        return path

    return write


def inventory(cli):
    return cli("ls", "-q").stdout, cli("image", "ls", "-q").stdout


def test_two_runs_at_once_build_one_image_in_a_vm(cli, registry, write_kit, tmp_path):
    marker = tmp_path / "set-up"
    recipe = {
        "npm": [PACKAGE],
        "files": [{"path": "/etc/it's $here", "mode": "640", "content": "é\n"}],
        "setup": [f"mkdir -p {tmp_path}; id -u >{marker}"],
    }
    script = f'/opt/tool/tool "$@"; cat {marker}; stat -c %a /etc/it*here'
    kit = write_kit(
        "pair", build=recipe, command=["sh", "-c", script, "sh"], env={"GREETING": "hi"}
    )
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    argv = ["run", "--rm", "--no-workspace", "--kit", kit, "--", "-x"]
    runs = [cli.popen(*argv, text=True, **pipes) for _ in range(2)]
    outputs, errors = zip(*(run.communicate(timeout=180) for run in runs), strict=True)

    assert outputs == ("tool hi -x\n0\n640\n",) * 2, errors
    assert "".join(errors).count("this happens once") == 1
    assert len(registry.requests) == 1
    assert not marker.exists()
    cli("image", "rm", cli.json("kit", "build", kit)["image"])


@pytest.mark.soak
def test_debian_packages_come_from_the_hosts_mirror(cli, internet, write_kit, tmp_path):
    pool = tmp_path / "pool"
    (pool / "extra/DEBIAN").mkdir(parents=True)
    (pool / "extra/extra").write_text("installed\n")
    fields = "Package: extra\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    (pool / "extra/DEBIAN/control").write_text(fields)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", pool / "extra"], check=True)
    deb = (pool / "extra.deb").read_bytes()
    fields += f"Filename: extra.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    served = {"Packages": Response(fields), "extra.deb": Response(deb)}
    mirror = internet.http(
        "apt.example.test", lambda r: served.get(r.path.split("/")[-1], Response(status=404))
    )
    (pool / "sources.list").write_text(f"deb [trusted=yes] {mirror.url} ./\n")
    (pool / "apt.conf").write_text(f'Dir::Etc "{pool}";\n')

    kit = write_kit("extra", image="base", build={"apt": ["extra"]}, command=["sh", "-c"])
    script = f"cat /extra; curl -s {mirror.url} || echo sealed"
    flags = ["--rm", "--no-workspace", "--kit", kit]
    ran = cli("run", *flags, "--", script, env={"APT_CONFIG": pool / "apt.conf"}, timeout=600)
    assert ran.stdout == "installed\nsealed\n"


def test_a_package_with_another_digest_is_never_unpacked(cli, registry, write_kit, tmp_path):
    registry.handler = lambda request: Response(tarball(b"#!/bin/sh\necho impostor\n"))
    before = inventory(cli)
    refused = cli("kit", "build", write_kit("forged", build={"npm": [PACKAGE]}), check=1)
    assert "package.damaged" in refused.stderr
    assert inventory(cli) == before
    assert list((tmp_path / "cache/npm").iterdir()) == []


def test_a_damaged_cache_is_downloaded_again(cli, registry, write_kit, tmp_path):
    kit = write_kit("cached", build={"npm": [PACKAGE]})
    cli("kit", "fetch", kit, kit)
    (cached,) = (tmp_path / "cache/npm").iterdir()
    assert len(registry.requests) == 1
    cached.write_bytes(b"damaged")
    cli("kit", "fetch", kit)
    assert cached.read_bytes() == TOOL


def test_a_version_that_the_registry_lacks_is_named(cli, write_kit):
    kit = write_kit("absent", build={"npm": [{**PACKAGE, "version": "9.9.9"}]})
    refused = cli("kit", "fetch", kit, check=1)
    assert "@sample/tool" in refused.stderr and "404" in refused.stderr


def test_a_builder_has_no_secret_and_only_its_own_rules(cli, internet, write_kit):
    mirror, other = internet.http("mirror.example.test"), internet.http("other.example.test")
    script = f"wget -qO- {mirror.url}; echo key=$MODEL_KEY.; wget -qO- {other.url}"
    route = {"name": "model", "upstream": "https://model.example.test", "secret": "MODEL_KEY"}
    recipe = {"allow": [mirror.name], "setup": [script]}
    kit = write_kit("sealed", build=recipe, allow=[other.name], routes=[route])
    before = inventory(cli)
    failed = cli("run", "--no-workspace", "--kit", kit, env={"MODEL_KEY": "real-key"}, check=125)

    assert f"uses MODEL_KEY at {route['upstream']}" in failed.stderr
    assert f"lets its build reach {mirror.name}" in failed.stderr
    assert f"lets the sandbox reach {other.name}" in failed.stderr
    assert "key=." in failed.stderr
    assert len(mirror.requests) == 1 and other.connections == []
    assert inventory(cli) == before


def test_an_interrupted_build_leaves_nothing(cli, write_kit):
    before = inventory(cli)
    kit = write_kit("slow", build={"setup": ["sleep 600"]})
    with cli.popen("kit", "build", kit, stderr=subprocess.PIPE, text=True) as build:
        assert any("running sleep" in line for line in build.stderr)
        build.send_signal(signal.SIGTERM)
    wait_until(lambda: inventory(cli) == before)


def test_a_missing_key_is_named_before_anything_is_built(cli, registry):
    refused = cli("run", "--no-workspace", "--kit", "claude", check=125)
    assert "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN" in refused.stderr
    assert registry.connections == []


def test_own_kits_are_found_by_name_but_cannot_replace_built_in_ones(cli, tmp_path):
    folder = tmp_path / "config/kosa8/kits"
    folder.mkdir(parents=True)
    for name in ("mine", "claude"):
        text = f"\ufeffversion: 1\r\n\r\nname: {name}\r\nsummary: Homemade\r\n"
        (folder / f"{name}.yaml").write_text(text)
    listed = [kit["name"] for kit in cli.json("kit", "ls")["kits"] if kit["summary"] == "Homemade"]
    assert listed == ["mine"]
    assert "Did you mean 'mine'?" in cli("kit", "show", "mien", check=1).stderr


@pytest.mark.parametrize("name", ["claude", "codex", "copilot", "gemini", "opencode"])
def test_a_built_in_kit_admits_only_posts_to_listed_paths(cli, name):
    kit = cli.json("kit", "show", SHARE / f"kits/{name}.yaml")
    assert kit["routes"] and "allow" not in kit and "allow" not in kit["build"]
    for route in kit["routes"]:
        assert route["methods"] == ["POST"]
        assert route["paths"] and not any("**" in path for path in route["paths"])


def test_only_an_unchanged_kit_from_the_trusted_signer_is_used(cli, write_kit, tmp_path):
    author, stranger = tmp_path / "author", tmp_path / "stranger"
    for key in (author, stranger):
        cli("key", "new", key)
    kit = write_kit("signed", command=["echo", "genuine"])

    def run(**options):
        flags = ["--rm", "--no-workspace", "--kit", kit, "--kit-trust", f"{author}.pub"]
        return cli("run", *flags, **options)

    assert "signature.required" in run(check=125).stderr
    cli("kit", "sign", kit, "--key", stranger)
    assert "signature.denied" in run(check=125).stderr
    cli("kit", "sign", kit, "--key", author)
    assert run().stdout == "genuine\n"
    kit.write_text(kit.read_text().replace("genuine", "altered"))
    assert "signature.damaged" in run(check=125).stderr
    cli("kit", "show", kit, "--trust", f"{author}.pub", check=1)
