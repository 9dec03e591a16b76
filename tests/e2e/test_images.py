"""Images from archives: flattening, running, committing and saving them."""

import io
import json
import os
import stat
import subprocess
import tarfile

import pytest
from harness import Sandbox
from harness.images import (
    OciImage,
    Registry,
    busybox_image,
    busybox_layer,
    compress,
    digest_of,
    entry,
    layer,
    skopeo,
)

LOWER = layer(
    entry(".", folder=True),
    entry("bin", folder=True),
    entry("bin/su", "set-ID", mode=0o6755, xattrs={"user.note": "kept", "user.é=%": "\x01"}),
    entry("bin/first", "shared", uid=70000, gid=4),
    entry("bin/second", hard="bin/first", uid=70000, gid=4),
    entry("bin/third", hard="./bin/first", uid=70000, gid=4),
    entry("usr/lib/implied", "parents"),
    entry("lib", link="/usr/lib"),
    entry("gone/deep/file", "removed"),
    entry("cleared/old", "removed"),
    entry("cleared/both/old", "removed"),
    entry("was-folder/file", "removed"),
    entry("was-file", "removed"),
    entry("merged", folder=True, mode=0o700, xattrs={"user.old": "dropped"}),
    entry("merged/old", "kept"),
    entry("pipe", type=tarfile.FIFOTYPE),
    entry("tmp", folder=True, mode=0o1777),
    entry("long/" + "n" * 200 + "/cafe\u0301 \udcff", os.urandom(300_000)),
    entry("empty"),
)
UPPER = layer(
    entry("bin/.wh.first"),
    entry("bin/fourth", hard="bin/second", uid=70000, gid=4),
    entry("lib/through-link", "in usr/lib"),
    entry("lib/.wh.implied"),
    entry(".wh.gone"),
    entry("cleared/both/new", "before the marker"),
    entry("cleared/.wh..wh..opq"),
    entry("cleared/new", "after it"),
    entry("was-folder", "now a file"),
    entry("was-file", folder=True),
    entry("merged", folder=True, mode=0o750, uid=5),
    entry("twice", "first"),
    entry("twice", "second"),
    entry(".wh.twice"),
    entry("../../climbs", "stays inside"),
    entry("/absolute", "stays inside"),
    entry("up", link="../../.."),
    entry("up/escapes", "stays inside"),
)


def flattened(kosa8):
    """The home's one squashfs, as a tar archive."""
    stored = [path for path in (kosa8.home / "layers").iterdir() if path.is_file()]
    (root,) = [path for path in stored if path.read_bytes().startswith(b"hsqs")]
    return tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["sqfs2tar", root])))


def groups(pairs):
    found = {}
    for name, key in pairs:
        found.setdefault(key, set()).add(name)
    return sorted(sorted(names) for names in found.values() if len(names) > 1)


def describe_archive(archive):
    kinds = {b"0": stat.S_IFREG, b"2": stat.S_IFLNK, b"5": stat.S_IFDIR, b"6": stat.S_IFIFO}
    files = {}
    for member in archive:
        info = archive.getmember(member.linkname) if member.islnk() else member
        notes = info.pax_headers.items()
        files[member.name] = (
            kinds[info.type] | info.mode,
            (info.uid, info.gid),
            archive.extractfile(info).read() if info.isfile() else info.linkname,
            None if info.isdir() else info.mtime,
            {key[13:]: value for key, value in notes if key.startswith("SCHILY.xattr.")},
        )
    return files, groups((m.name, m.linkname if m.islnk() else m.name) for m in archive)


def rootless_owner(path):
    """Without root, umoci notes the owner in an attribute: two numbers in protobuf."""
    ids, data = {}, iter(os.getxattr(path, "user.rootlesscontainers"))
    for tag in data:
        value = shift = 0
        for byte in data:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                break
        ids[tag >> 3] = 0 if value == 0xFFFFFFFF else value
    return ids.get(1, 0), ids.get(2, 0)


def describe_folder(root):
    files, inodes = {}, []
    for path in root.rglob("*"):
        info, name = path.lstat(), str(path.relative_to(root))
        keys = set() if path.is_symlink() else set(os.listxattr(path))
        link = os.readlink(path) if path.is_symlink() else ""
        files[name] = (
            info.st_mode,
            rootless_owner(path) if "user.rootlesscontainers" in keys else (0, 0),
            path.read_bytes() if stat.S_ISREG(info.st_mode) else link,
            None if stat.S_ISDIR(info.st_mode) else info.st_mtime,
            {key: os.getxattr(path, key).decode() for key in keys - {"user.rootlesscontainers"}},
        )
        inodes.append((name, info.st_ino))
    return files, groups(inodes)


def unpack(layout, tag, bundle):
    argv = ["umoci", "unpack", "--rootless", "--image", f"{layout}:{tag}", bundle]
    subprocess.run(argv, check=True, umask=0o022)
    return bundle / "rootfs"


def test_a_flattened_image_matches_umoci_file_for_file(empty_kosa8, tmp_path):
    kosa8 = empty_kosa8
    image = OciImage(LOWER, UPPER)
    image.load(kosa8, "tricky")
    ours = describe_archive(flattened(kosa8))
    layout = image.write_layout(tmp_path / "layout")
    assert ours == describe_folder(unpack(layout, "latest", tmp_path / "bundle"))
    files, links = ours
    assert links == [["bin/fourth", "bin/second", "bin/third"]]
    assert files["bin/su"][0] & 0o6000 and files["bin/second"][1] == (70000, 4)
    assert {"climbs", "escapes", "usr/lib/through-link", "cleared/both/new"} <= set(files)
    assert not {"gone", "cleared/old", "cleared/both/old"} & set(files)


def test_hostile_layers_harm_nothing(empty_kosa8, tmp_path):
    kosa8, victim = empty_kosa8, tmp_path / "victim"
    victim.write_text("mine")
    image = OciImage(
        layer(
            entry("../" * 20 + str(victim)[1:], "by climbing"),
            entry("way", link=str(tmp_path)),
            entry("way/victim", "through a link"),
            entry("way/planted", "through a link"),
        ),
        layer(entry("way/.wh.victim")),
    )
    image.load(kosa8, "climber")
    assert victim.read_text() == "mine" and list(tmp_path.iterdir()) == [victim]
    assert f"{tmp_path}/planted"[1:] in flattened(kosa8).getnames()

    before = kosa8("image", "ls", "-q").stdout
    header = entry("bomb", size=2 << 30)[0].tobuf()
    bomb = OciImage(
        compress(header, "zstd") + compress(bytes(1 << 24), "zstd") * 128, compression=None
    )
    lying = OciImage(layer(entry("a")))
    lying.layers = OciImage(layer(entry("b"))).layers
    lying.blobs.update(OciImage(layer(entry("b"))).blobs)
    swapped = OciImage(layer(entry("c")))
    swapped.blobs[swapped.layers[0]["digest"]] = compress(layer(entry("d")), "gzip")
    for refused, code in [
        (bomb, "image.too_large"),
        (lying, "image.damaged"),
        (swapped, "image.damaged"),
        (OciImage(layer(entry("stolen", hard=str(victim)))), "image.damaged"),
        (OciImage(layer(entry("loop", link="loop"), entry("loop/a"))), "image.damaged"),
        (OciImage(LOWER[:-200_000]), "image.damaged"),
        (OciImage(layer(), architecture="arm64"), "image.incompatible"),
        (OciImage(layer(), Env="A=1"), "image.damaged"),
    ]:
        assert code in refused.load(kosa8, "refused", check=1).stderr
    assert "image.damaged" in kosa8("image", "load", "-", input="no archive", check=1).stderr
    assert kosa8("image", "ls", "-q").stdout == before


@pytest.fixture(scope="module")
def app(kosa8):
    extra = layer(
        entry("run/app/state", "from the image"),
        entry("workspace/own", "from the image"),
        entry("old/inner/file", "moved"),
        entry("cleared/stale"),
        entry("removed"),
    )
    settings = {"Env": ["GREETING=hello", "PATH=/bin"], "User": "nobody", "WorkingDir": "/srv/app"}
    busybox_image(extra, Entrypoint=["echo", "entry"], Cmd=["cmd"], **settings).load(kosa8, "app:1")
    return "app:1"


def test_a_sandbox_runs_as_its_image_says_and_commits_a_real_layer(
    kosa8, app, new_sandbox, tmp_path
):
    assert kosa8("run", "--rm", "--no-workspace", "--image", app).stdout == "entry cmd\n"
    box = new_sandbox("--image", app)
    seen = box.sh("id -un; pwd; echo $GREETING; cat /run/app/state /workspace/own").stdout
    assert seen == "nobody\n/srv/app\nhello\nfrom the imagefrom the image"
    script = """cd /; rm removed; mv old new; rm -r cleared; mkdir cleared
        echo x > cleared/fresh; echo made > made
        ln made linked; chown 7:8 made; chmod 4711 made; echo w > workspace/more"""
    box.sh(script, user="root")
    kosa8("stop", box)
    made = kosa8.json("image", "commit", box, "app:2", "-m", "by hand")
    assert len(made["layers"]) == 3 and made["config"]["config"]["User"] == "nobody"
    assert box.inspect()["state"] == "stopped"

    kosa8("image", "save", "app:2", "-o", tmp_path / "saved.tar")
    subprocess.run(["tar", "-xf", "saved.tar", "--one-top-level=layout"], cwd=tmp_path, check=True)
    files, links = describe_folder(unpack(tmp_path / "layout", "2", tmp_path / "bundle"))
    assert files["made"][:3] == (stat.S_IFREG | 0o4711, (7, 8), b"made\n")
    assert links == [["linked", "made"]] and files["new/inner/file"][2] == b"moved"
    assert {"cleared/fresh", "workspace/own", "workspace/more"} <= set(files)
    assert not {"removed", "old", "cleared/stale", "run/kosa8", "etc/hostname"} & set(files)


def test_archives_of_both_kinds_load_and_names_come_and_go(kosa8, tmp_path):
    image = OciImage(layer(entry("named", "a")), compression="zstd")
    assert (
        kosa8("image", "load", "-", input=image.archive("team/named:1")).stdout == "team/named:1\n"
    )
    kosa8("image", "tag", image.id[7:19], "library/other")
    assert kosa8.json("image", "inspect", "other")["names"] == ["team/named:1", "other:latest"]
    assert "image.conflict" in kosa8("image", "rm", image.id, check=1).stderr
    saved = kosa8("image", "save", "other").stdout_bytes
    assert kosa8.json("image", "rm", "other")["deleted"] == []
    assert kosa8.json("image", "rm", "team/named:1")["deleted"] == [image.id]
    assert not (kosa8.home / "layers" / image.id[7:]).exists()
    assert kosa8.json("image", "load", "-", input=compress(saved, "gzip"))["images"] == [
        {"name": "other:latest", "digest": image.id}
    ]
    (tmp_path / "saved.tar").write_bytes(saved)
    config = skopeo("inspect", "--config", "--raw", f"docker-archive:{tmp_path}/saved.tar:other")
    assert digest_of(config.encode()) == image.id

    layout = OciImage(layer(entry("legacy"))).write_layout(tmp_path / "layout")
    skopeo("copy", f"oci:{layout}:latest", f"docker-archive:{tmp_path}/old.tar:legacy:7")
    assert kosa8("image", "load", tmp_path / "old.tar").stdout == "legacy:7\n"
    assert "name.invalid" in kosa8("image", "tag", "legacy:7", "Upper", check=2).stderr


@pytest.mark.soak
def test_another_image_runs_inside_a_sandbox(kosa8, app, new_sandbox):
    box = new_sandbox("--image", "busybox")
    assert "sandbox pull" in kosa8("sandbox", "run", box, app, check=125).stderr
    kosa8("sandbox", "pull", box, app)
    assert kosa8("sandbox", "run", box, app, "given").stdout == "entry given\n"
    kosa8("sandbox", "pull", box, "busybox")
    script = "test ! -e /mark && touch /mark && grep -c nameserver /etc/resolv.conf; exit 7"
    for _ in range(2):
        assert kosa8("sandbox", "run", box, "busybox", "sh", "-c", script, check=7).stdout == "1\n"
    box.sh("test ! -e /mark")


@pytest.mark.soak
def test_an_image_needs_no_shell_and_takes_a_workspace(kosa8, app, repository, new_sandbox):
    with tarfile.open(fileobj=io.BytesIO(kosa8("image", "save", "busybox").stdout_bytes)) as saved:
        name = json.load(saved.extractfile("manifest.json"))[0]["Layers"][0]
        with tarfile.open(fileobj=saved.extractfile(name)) as files:
            program = files.extractfile("./bin/busybox").read()
    OciImage(layer(entry("echo", program, mode=0o755)), Entrypoint=["/echo"]).load(kosa8, "bare")
    assert (
        kosa8("run", "--rm", "--image", "bare", "--", "alone", cwd=repository).stdout == "alone\n"
    )

    box = new_sandbox("--image", app, "--workspace", repository)
    assert box.sh("cat README; echo new > added").stdout == "hello\n"
    assert "added" in kosa8("diff", box).stdout


@pytest.mark.soak
def test_a_commit_of_our_own_image_leaves_out_the_sandboxs_authority(kosa8, new_sandbox):
    box = new_sandbox("--image=busybox", "--secret", "KEY@api.example.test", env={"KEY": "k" * 20})
    box.sh("grep -q CERTIFICATE /etc/ssl/certs/ca-certificates.crt && echo kept > /workspace/file")
    kosa8("image", "commit", box, "ours")
    copy = new_sandbox("--image", "ours")
    assert (
        copy.sh("cat /workspace/file; grep -rl CERTIFICATE /etc /usr/local", check=False).stdout
        == "kept\n"
    )


@pytest.mark.soak
def test_an_image_inside_a_sandbox_has_its_egress_policy(kosa8, new_sandbox, internet):
    listed, other = internet.http("listed.example.test"), internet.http("other.example.test")
    box = new_sandbox("--image=busybox", "--egress-allow", listed.name)
    with Registry() as registry:
        kosa8("sandbox", "pull", box, name := registry.put(busybox_image(), "probe"))
    for server, expected in [(listed, "REACHED\n"), (other, "BLOCKED\n")]:
        probe = f"wget -q -O /dev/null {server.url} && echo REACHED || echo BLOCKED"
        assert kosa8("sandbox", "run", box, name, "sh", "-c", probe).stdout == expected
    assert listed.requests and other.connections == []


def test_what_only_root_could_unpack_is_kept_too(empty_kosa8):
    capability = "\x01\x00\x00\x02\x00\x20" + "\x00" * 14
    xattrs = {"security.capability": capability, "trusted.overlay.redirect": "/elsewhere"}
    device = entry("tty", type=tarfile.CHRTYPE, devmajor=5, devminor=300)
    OciImage(layer(entry("ping", "program", xattrs=xattrs), device)).load(empty_kosa8, "root")
    archive = flattened(empty_kosa8)
    kept = archive.getmember("ping").pax_headers
    assert kept == {"SCHILY.xattr.security.capability": capability}
    tty = archive.getmember("tty")
    assert (tty.ischr(), tty.devmajor, tty.devminor) == (True, 5, 300)


@pytest.mark.soak
def test_a_builds_steps_give_up_their_squashfs_and_go_with_its_name(kosa8, new_sandbox):
    def post(path, body):
        status, reply = kosa8.api("POST", path, body)
        assert status == 200, reply
        return reply

    kosa8("daemon", "start")
    steps = [post("/v1/images/import", busybox_layer())["digest"]]
    derived = post(f"/v1/images/{steps[0]}/derive", {"config": {"Env": ["STEP=1"]}})
    assert derived["config"]["history"][-1]["empty_layer"] and derived["parent"] == steps[0]
    steps.append(derived["digest"])
    for name in ("first", "second"):
        box = new_sandbox("--image", steps[-1])
        box.sh(f"echo $STEP > /{name}")
        steps.append(post(f"/v1/sandboxes/{box}/image", {})["digest"])
    kosa8("image", "tag", steps[-1], "built")

    mounts = [{"type": "tmpfs", "target": "/fast", "size": 1 << 20}]
    earlier = Sandbox(kosa8, post("/v1/sandboxes", {"image": steps[2], "mounts": mounts})["name"])
    seen = earlier.sh("cat /first; test ! -e /second && grep -c '/fast.*size=1024k' /proc/mounts")
    assert seen.stdout == "1\n1\n"
    earlier.remove()
    assert kosa8.json("image", "rm", "built")["deleted"] == steps[::-1]
