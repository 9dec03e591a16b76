"""`snapshot push` and `pull`, through Debian's registry."""

import base64
import functools
import hashlib
import hmac
import json
import os
import struct
from urllib.request import Request, urlopen

import pytest
from approvers import Office
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from governed import log_of, refused
from harness import ROOT, Kosa8, Response, files_containing
from harness.images import TYPES, OciImage, Registry, entry, layer, skopeo
from machines import layers
from test_registries import BASIC, PASSWORD_BCRYPT, docker_config
from test_snapshots import Archive, snapshot_names

FIXTURE = ROOT / "tests/fixtures/pushed-snapshot-v1"
MANIFEST = f"{TYPES}.manifest.v1+json"
KIND = "application/vnd.kosa8.snapshot"
BLOCK = (1 << 20) + 16
MARK = "what-the-registry-must-not-see"


class Pushed:
    """A snapshot in a registry, read and written from docs/formats.md alone."""

    def __init__(self, manifest, config, parts):
        self.manifest, self.config, self.parts = manifest, config, parts

    @classmethod
    def read(cls, registry, repository):
        def get(path):
            url = f"http://{registry.name}/v2/{repository}/{path}"
            with urlopen(Request(url, headers={"Accept": MANIFEST})) as answer:
                return answer.read()

        manifest = json.loads(get("manifests/latest"))
        config = json.loads(get(f"blobs/{manifest['config']['digest']}"))
        return cls(manifest, config, [get(f"blobs/{it['digest']}") for it in manifest["layers"]])

    def write(self, registry, repository, parts=None, **config):
        base = f"http://{registry.name}/v2/{repository}"

        def put(url, data, kind="application/octet-stream"):
            urlopen(Request(url, data, {"Content-Type": kind}, method="PUT")).close()

        @functools.cache
        def blob(kind, data):
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            with urlopen(Request(f"{base}/blobs/uploads/", method="POST")) as answer:
                put(f"{answer.headers['Location']}&digest={digest}", data)
            return {"mediaType": kind, "digest": digest, "size": len(data)}

        manifest = self.manifest | {
            "config": blob(f"{KIND}.config+json", json.dumps(self.config | config).encode()),
            "layers": [blob(f"{KIND}.part", part) for part in parts or self.parts],
        }
        put(f"{base}/manifests/latest", json.dumps(manifest).encode(), MANIFEST)
        return f"{registry.name}/{repository}"

    def derive(self, key_file, label):
        fields = [label.encode(), b"1", self.config["salt"].encode()]
        joined = b"".join(struct.pack(">I", len(field)) + field for field in fields)
        return hmac.digest(bytes.fromhex(key_file.read_text()), joined, "sha256")

    def decrypt(self, key_file):
        assert self.derive(key_file, "kosa8 snapshot check").hex() == self.config["check"]
        cipher, data = AESGCM(self.derive(key_file, "kosa8 snapshot key")), b"".join(self.parts)
        blocks = [data[at : at + BLOCK] for at in range(0, len(data), BLOCK)]
        return b"".join(
            cipher.decrypt(struct.pack(">QI", i, len(block) < BLOCK), block, b"KOSA8ENC\0\0\0\1")
            for i, block in enumerate(blocks)
        )


def sample():
    manifest, config = (json.loads((FIXTURE / it).read_text()) for it in ("manifest", "config"))
    return Pushed(manifest, config, [(FIXTURE / "part").read_bytes()])


def add_snapshot(kosa8, name, size):
    """One that needs no machine: the sample, with another image. Returns its export."""

    def padded(padding):
        archive = Archive.read(sample().decrypt(FIXTURE / "key"))
        archive.description["manifest"]["image"] = archive.add(MARK.encode() + os.urandom(padding))
        kosa8("snapshot", "import", "-", "--name", name, input=archive.to_bytes())
        return kosa8("snapshot", "export", name).stdout_bytes

    overhead = len(padded(0))
    kosa8("snapshot", "rm", name)
    return padded(size - overhead)


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def key(tmp_path):
    Kosa8(tmp_path)("snapshot", "key", tmp_path / "move.key")
    return tmp_path / "move.key"


@pytest.fixture
def fails_cleanly(empty_kosa8):
    """Runs a `snapshot` command that must name `code` and a next step, and change nothing."""

    def run(code, *args, **options):
        names, held = snapshot_names(empty_kosa8), layers(empty_kosa8)
        said = refused(empty_kosa8, code, "snapshot", *args, "-q", **options)
        assert len(said.strip().splitlines()) == 2, said
        assert snapshot_names(empty_kosa8) == names and layers(empty_kosa8) <= held
        assert list((empty_kosa8.home / "layers/drafts").iterdir()) == []
        return said

    return run


def test_a_running_process_carries_on_in_another_home(kosa8, new_sandbox, empty_kosa8, key):
    box = new_sandbox("--image", "busybox", "--classification", "internal", "-e", f"NOTE={MARK}")
    box.sh("mkfifo /tmp/ask /tmp/tell; echo $NOTE > ~/file")
    counter = "n=0; while read -r _ < /tmp/ask; do n=$((n + 1)); echo $$ $n > /tmp/tell; done"
    box.exec("sh", "-c", counter, flags=["-d"])
    ask = "echo > /tmp/ask; cat /tmp/tell"
    pid, count = box.sh(ask).stdout.split()
    assert count == "1"
    kosa8("snapshot", "create", box, "moving")
    with Registry() as registry:
        name = f"{registry.name}/team/dev:monday"
        pinned = kosa8("snapshot", "push", "moving", name, "--key-file", key).stdout.strip()
        kosa8("snapshot", "rm", "moving")
        assert empty_kosa8("snapshot", "pull", name, "--key-file", key).stdout == "dev-monday\n"
        assert files_containing(registry.folder, MARK) == []

    moved = empty_kosa8.create("--from", "dev-monday")
    assert moved.sh(f"{ask}; cat ~/file").stdout.split() == [pid, "2", MARK]
    assert moved.inspect()["classification"] == "internal"
    for home, action, kind in ((kosa8, "push", "escalating"), (empty_kosa8, "pull", "contained")):
        intent, result = [it for it in log_of(home) if it["action"] == f"snapshot.{action}"][-2:]
        assert (intent["detail"]["class"], intent["detail"]["args"]["image"]) == (kind, name)
        assert (result["status"], result["detail"]["manifest"]) == ("ok", pinned.split("@")[1])


def test_the_registry_holds_what_the_format_says_and_no_key(empty_kosa8, registry, key):
    kosa8, name = empty_kosa8, f"{registry.name}/format"
    # So the last block is empty, and alone in its part.
    export = add_snapshot(kosa8, "whole", 32 << 20)
    before = layers(kosa8)
    first = kosa8.json("snapshot", "push", "whole", name, "--key-file", key)
    pushed = Pushed.read(registry, "format")
    assert pushed.manifest["artifactType"] == KIND
    assert [len(part) for part in pushed.parts] == [32 * BLOCK, 16]
    assert pushed.decrypt(key) == export and layers(kosa8) <= before

    kosa8("snapshot", "push", "whole", name, "--key-file", key)
    assert Pushed.read(registry, "format").parts[1] != pushed.parts[1]
    pulled = kosa8.json("snapshot", "pull", first["reference"], "--key-file", key)
    assert (pulled["name"], pulled["manifest"]) == ("format", first["manifest"])
    for secret in (key.read_text().strip(), pushed.derive(key, "kosa8 snapshot key").hex()):
        assert files_containing(registry.folder, secret) == []
        assert files_containing(kosa8.home, secret) == []


def test_version_1_is_read_after_another_tool_has_copied_it(empty_kosa8, registry, tmp_path):
    name, copy = sample().write(registry, "sample"), f"{registry.name}/copy"
    plain = ("--src-tls-verify=false", "--dest-tls-verify=false")
    skopeo("copy", *plain, f"docker://{name}", f"docker://{copy}")
    retyped = tmp_path / "key"
    retyped.write_text((FIXTURE / "key").read_text().upper().replace("\n", "\r\n"), "utf-16")
    empty_kosa8("snapshot", "pull", copy, "--key-file", retyped)
    (pulled,) = empty_kosa8.json("snapshot", "ls")["snapshots"]
    assert (pulled["name"], pulled["sandbox"]) == ("copy", "kept")


def test_a_wrong_key_or_changed_content_gets_nothing_in(empty_kosa8, registry, key, fails_cleanly):
    def pull(code, name, key_file=key):
        return fails_cleanly(code, "pull", name, "--key-file", key_file)

    name = f"{registry.name}/good"
    add_snapshot(empty_kosa8, "sent", 2 << 20)
    empty_kosa8("snapshot", "push", "sent", name, "--key-file", key)
    empty_kosa8("snapshot", "rm", "sent")
    digits = key.read_text().strip()
    assert digits not in empty_kosa8("snapshot", "pull", name, "--key-file", digits, check=1).stderr
    good = Pushed.read(registry, "good")
    (data,) = good.parts
    one, two, end = data[:BLOCK], data[BLOCK:-16], data[-16:]

    pull("encryption.denied", name, FIXTURE / "key")
    assert log_of(empty_kosa8)[-1]["status"] == "denied"
    for parts in (
        [one, bytes([two[0] ^ 1]) + two[1:], end],
        [two, one, end],
        [one, two],
        [one, two[:-1]],
        [data, b"more"],
        sample().parts,
    ):
        said = pull("snapshot.damaged", good.write(registry, "changed", parts))
        assert "changed or cut after it was encrypted" in said
    assert "config" in pull("snapshot.damaged", good.write(registry, "changed", salt="short"))
    assert "parts" in pull("snapshot.damaged", good.write(registry, "changed", [b"x"] * 129))
    assert "Upgrade" in pull("snapshot.incompatible", good.write(registry, "changed", v=2))
    assert "image pull" in pull(
        "snapshot.incompatible", registry.put(OciImage(layer(entry("file"))), "image")
    )
    pull("snapshot.not_found", f"{name}:absent")

    digest = hashlib.sha256(data).hexdigest()
    (stored,) = registry.folder.glob(f"**/blobs/sha256/*/{digest}/data")
    for rotten in (data[:-1], data[:-1] + bytes([data[-1] ^ 1]), data + b"!"):
        stored.write_bytes(rotten)
        assert "the registry sent" in pull("snapshot.damaged", name)
    stored.write_bytes(data)
    empty_kosa8("snapshot", "pull", name, "--key-file", key)
    pull("snapshot.exists", name)


def test_a_refusing_registry_leaves_nothing(empty_kosa8, internet, key, tmp_path, fails_cleanly):
    add_snapshot(empty_kosa8, "sent", 1 << 16)
    (tmp_path / "users").write_text(f"ada:{PASSWORD_BCRYPT}\n")
    with Registry(auth={"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}}) as locked:
        flags = (f"{locked.name}/team/dev", "--key-file", key)
        login = docker_config(tmp_path, auths={locked.name: {"auth": BASIC}})
        assert "docker login" in fails_cleanly("registry.denied", "push", "sent", *flags)
        empty_kosa8("snapshot", "push", "sent", *flags, env=login)
        fails_cleanly("registry.denied", "pull", *flags)
        empty_kosa8("snapshot", "pull", *flags, env=login)

    picky = internet.https(
        "picky.example.test", lambda it: Response("", 400 if "/manifests/" in it.path else 200)
    )
    fails_cleanly("registry.failed", "push", "sent", f"{picky.name}/dev", "--key-file", key)
    seen = "".join(f"{it.path}{dict(it.headers)}{it.body}" for it in picky.requests)
    secret = key.read_text().strip()
    assert secret not in seen and base64.b64encode(bytes.fromhex(secret)).decode() not in seen


def test_nothing_travels_without_a_key(empty_kosa8, internet, key, tmp_path, fails_cleanly):
    kosa8, far = empty_kosa8, internet.https("keyless.example.test")
    add_snapshot(kosa8, "sent", 1 << 16)
    made = key.read_text()
    refused(kosa8, "key.exists", "snapshot", "key", key)
    assert key.read_text() == made and key.stat().st_mode & 0o777 == 0o600

    push = ("push", "sent", f"{far.name}/dev")
    assert "--key-file" in kosa8("snapshot", *push, check=2).stderr
    fails_cleanly("encryption.required", *push, "--key-file", tmp_path / "absent")
    for text in ("", made[2:], made + made, made + " " * 2000 + "0"):
        key.write_text(text)
        fails_cleanly("encryption.damaged", *push, "--key-file", key)
    _, answer = kosa8.api("POST", "/v1/snapshots/sent/push", {"image": push[2]})
    assert answer["error"]["code"] == "encryption.required" and far.connections == []


def test_the_policy_and_offline_mode_govern_both(
    empty_kosa8, registry, internet, key, tmp_path, fails_cleanly
):
    kosa8, far = empty_kosa8, internet.https("unlisted.example.test")
    add_snapshot(kosa8, "sent", 1 << 16)
    flags, name = ("--key-file", key), f"{registry.name}/governed"
    office = Office(kosa8, tmp_path)
    # Leave to use a registry is not leave to copy a snapshot out.
    office.install(approved_in_advance=[{"action": "snapshot.push"}])
    push = ("snapshot", "push", "sent", name, *flags)
    refused(kosa8, "approval.required", *push)
    request = office.ask(*push)
    assert name in kosa8("approval", "show", request).stdout
    assert key.read_text().strip() not in request.read_text()
    approval = ("--approval", office.grant(request))
    elsewhere = kosa8("snapshot", "push", "sent", f"{name}2", *flags, *approval, check=1)
    assert "argument 'image'" in elsewhere.stderr
    kosa8(*push, *approval)
    kosa8("snapshot", "pull", name, *flags)

    verbs = [("push", "sent", f"{far.name}/dev", *flags), ("pull", f"{far.name}/dev", *flags)]
    token = {"KOSA8_TOKEN": kosa8.json("token", "new", "agent")["token"]}
    office.install(approvals={}, permitted_registries=[registry.name])
    for verb in verbs:
        fails_cleanly("access.denied", *verb, env=token)
        fails_cleanly("policy.denied", *verb)
    office.install(approvals={})
    kosa8("daemon", "stop")
    kosa8.env["KOSA8_OFFLINE"] = "1"
    for verb in verbs:
        fails_cleanly("offline.denied", *verb)
    assert far.connections == []
