"""OCI images made on the spot, and Debian's registry to keep them in."""

import contextlib
import functools
import gzip
import hashlib
import io
import json
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .product import SHARE, wait_until

TYPES = "application/vnd.oci.image"
TIME = 1_700_000_000


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(name, data=b"", *, folder=False, link=None, hard=None, xattrs=None, **fields):
    """One member of a layer. `fields` are those of a TarInfo, such as `mode` and `uid`."""
    data = data.encode() if isinstance(data, str) else data
    info = tarfile.TarInfo(name)
    info.mode, info.mtime, info.size = 0o755 if folder else 0o644, TIME, len(data)
    info.pax_headers = {f"SCHILY.xattr.{key}": value for key, value in (xattrs or {}).items()}
    if folder:
        info.type = tarfile.DIRTYPE
    elif link or hard:
        info.type, info.linkname = tarfile.SYMTYPE if link else tarfile.LNKTYPE, link or hard
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def layer(*entries):
    """An uncompressed tar archive."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def compress(data, kind):
    if kind == "zstd":
        return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 1, mtime=0) if kind else data


class OciImage:
    """Of layers from layer(). `config` is Docker's: Cmd, Env, User and so on."""

    def __init__(self, *layers, compression="gzip", architecture="amd64", **config):
        self.blobs = {}
        suffix = f"+{compression}" if compression else ""
        self.layers = [
            self.add(compress(each, compression), f"layer.v1.tar{suffix}") for each in layers
        ]
        document = {
            "architecture": architecture,
            "os": "linux",
            "created": "2023-11-14T22:13:20Z",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [digest_of(each) for each in layers]},
            "history": [{"created_by": f"step {n}"} for n in range(len(layers))],
        }
        self.config = self.add(json.dumps(document).encode(), "config.v1+json")
        self.id = self.config["digest"]

    def add(self, data, kind):
        self.blobs[digest_of(data)] = data
        return {"mediaType": f"{TYPES}.{kind}", "digest": digest_of(data), "size": len(data)}

    def manifest(self):
        """Its descriptor."""
        parts = {"config": self.config, "layers": self.layers}
        document = {"schemaVersion": 2, "mediaType": f"{TYPES}.manifest.v1+json", **parts}
        return self.add(json.dumps(document).encode(), "manifest.v1+json")

    def files(self, name="latest"):
        """An OCI layout, as {path: bytes}."""
        top = {**self.manifest(), "annotations": {"org.opencontainers.image.ref.name": name}}
        return {
            "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
            "index.json": json.dumps({"schemaVersion": 2, "manifests": [top]}).encode(),
            **{"blobs/" + key.replace(":", "/"): data for key, data in self.blobs.items()},
        }

    def archive(self, name="latest"):
        """For `kosa8 image load` and `docker load`. A `name` with a colon names the image."""
        return layer(*(entry(path, data) for path, data in self.files(name).items()))

    def write_layout(self, folder):
        for path, data in self.files().items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        return folder

    def load(self, kosa8, tag, **options):
        return kosa8("image", "load", "-", "--tag", tag, input=self.archive(), **options)


@functools.cache
def busybox_layer():
    """BusyBox, with root and nobody, laid out as an ordinary image and not as one of ours."""
    squashfs = SHARE / "images/busybox.squashfs"
    whole = subprocess.run(["sqfs2tar", squashfs], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        kept = [
            (info, archive.extractfile(info).read() if info.isfile() else b"")
            for info in archive
            if not info.name.startswith(("workspace", "home/agent", "etc/passwd"))
        ]
    users = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"
    return layer(*kept, entry("etc/passwd", users))


def busybox_image(*layers, **config):
    return OciImage(busybox_layer(), *layers, **{"Cmd": ["sh"], **config})


class Registry:
    """docker-registry on the loopback, without TLS. `settings` are added to its configuration."""

    def __init__(self, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="registry"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.name = f"127.0.0.1:{self.port}"
        configuration = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self.folder)}},
            "http": {"addr": self.name},
            **settings,
        }
        (self.folder / "config.yml").write_text(json.dumps(configuration))
        self.process = subprocess.Popen(["docker-registry", "serve", self.folder / "config.yml"])
        wait_until(self._listens, what="the registry")

    def _listens(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def put(self, image, name, *flags):
        """Pushes with skopeo, and returns the image's full name."""
        layout = image.write_layout(Path(tempfile.mkdtemp(dir=self.folder)))
        target = f"docker://{self.name}/{name}"
        skopeo("copy", "--dest-tls-verify=false", *flags, f"oci:{layout}:latest", target)
        return f"{self.name}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def skopeo(*args):
    argv = ["skopeo", "--insecure-policy", "--tmpdir", tempfile.gettempdir(), *map(str, args)]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
