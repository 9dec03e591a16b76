"""Named snapshots, and their export and import."""

import hashlib
import json
import struct
from dataclasses import dataclass

import pytest
from harness import Sandbox, wait_until
from machines import layers, machine_files, stored_record


@dataclass
class Archive:
    """An exported snapshot, read and written from docs/snapshots.md alone."""

    description: dict
    layers: dict

    @classmethod
    def read(cls, data):
        magic, version, length, digest = struct.unpack_from(">8sII32s", data)
        text, at, found = data[48 : 48 + length], 48 + length, {}
        assert (magic, version, digest) == (b"KOSA8SNP", 1, hashlib.sha256(text).digest())
        while at < len(data):
            (size,) = struct.unpack_from(">Q", data, at)
            layer = data[at + 8 : at + 8 + size]
            found[hashlib.sha256(layer).hexdigest()] = layer
            at += 8 + size
        return cls(json.loads(text), found)

    def add(self, layer):
        digest = hashlib.sha256(layer).hexdigest()
        self.layers[digest] = bytes(layer)
        return digest

    def patch(self, chain, at, new):
        digests = self.description["manifest"][chain]
        layer = bytearray(self.layers[digests[-1]])
        layer[at : at + len(new)] = new
        digests[-1] = self.add(layer)

    def header(self):
        text = json.dumps(self.description).encode()
        return (
            struct.pack(">8sII", b"KOSA8SNP", 1, len(text)) + hashlib.sha256(text).digest() + text
        )

    def to_bytes(self):
        manifest = self.description["manifest"]
        order = [*manifest["memory"], manifest["state"], *manifest["disk"], manifest["image"]]
        parts = (self.layers[digest] for digest in dict.fromkeys(order))
        return self.header() + b"".join(struct.pack(">Q", len(part)) + part for part in parts)


@pytest.fixture(scope="module")
def exported(kosa8, new_module_sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "notes").write_text("from the host\n")
    flags = ["--image", "busybox", "--classification", "internal", "-e", "COLOUR=green"]
    box = new_module_sandbox(*flags, "--workspace", folder, "--egress-allow", "a.example.test")
    box.sh("echo disk > ~/file; echo memory > /dev/shm/file")
    box.exec("sleep", "999", flags=["-d"])
    kosa8("snapshot", "create", box, "exported")
    data = kosa8("snapshot", "export", "exported").stdout_bytes
    kosa8("snapshot", "rm", "exported")
    assert str(folder).encode() not in Archive.read(data).header()
    return data


def snapshot_names(kosa8):
    return [each["name"] for each in kosa8.json("snapshot", "ls")["snapshots"]]


def test_a_snapshot_outlives_its_sandbox_and_the_daemon(private_kosa8):
    kosa8 = private_kosa8
    kosa8("system", "spares", 0)
    at_first = layers(kosa8)
    box = kosa8.create("--image", "busybox", "--classification", "secret")
    box.sh("echo saved > ~/file")
    box.exec("sleep", "999", flags=["-d"])
    kosa8("snapshot", "create", box, "good", "--seal")
    assert "snapshot.exists" in kosa8("snapshot", "create", box, "good", check=1).stderr
    box.sh("echo later > ~/file")
    kosa8("snapshot", "restore", "good", "-y")
    assert box.sh("cat ~/file").stdout == "saved\n"
    box.remove()
    kosa8("system", "prune")
    kosa8("daemon", "stop")

    lowered = kosa8("create", "a", "--from", "good", "--classification", "public", check=1)
    assert "classification.denied" in lowered.stderr
    assert "memory" in kosa8("create", "a", "--from", "good", "--memory", "2g", check=2).stderr
    copy = kosa8.create("--from", "good")
    assert copy.sh("pidof sleep >/dev/null && cat ~/file; hostname").stdout == f"saved\n{copy}\n"
    assert "sealed" in kosa8("snapshot", "rm", "good", check=1).stderr
    kosa8("snapshot", "rm", "-f", "good")
    kosa8("stop", copy)
    kosa8("start", copy)
    assert copy.sh("cat ~/file").stdout == "saved\n"
    assert at_first - layers(kosa8), "prune removed the templates that nothing used"


def test_a_snapshot_from_another_cpu_still_gives_its_files(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    box.sh("echo never synced > ~/file")
    kosa8("snapshot", "create", box, "old")
    with stored_record(kosa8, "snapshot", "old") as record:
        record["manifest"]["host"]["cpu"] = "another"
    assert "--disk-only" in kosa8("create", "a", "--from", "old", check=1).stderr
    assert kosa8.create("--from", "old", "--disk-only").sh("cat ~/file").stdout == "never synced\n"


def test_an_export_runs_in_another_home_and_grants_nothing(exported, empty_kosa8, tmp_path):
    archive = Archive.read(exported)
    archive.description["profile"] |= {"workspace": str(tmp_path), "live": str(tmp_path)}
    archive.description["network"] |= {"egress": "any", "allow": ["b.example.test"]}
    (tmp_path / "moved.kosa8").write_bytes(archive.to_bytes())
    empty_kosa8("snapshot", "import", tmp_path / "moved.kosa8", "--name", "moved")

    box = empty_kosa8.create("--from", "moved")
    script = "pidof sleep >/dev/null && cat ~/file /dev/shm/file notes; echo $COLOUR"
    assert box.sh(script).stdout == "disk\nmemory\nfrom the host\ngreen\n"
    found = box.inspect()
    assert (found["workspace"], found["live"], found["classification"]) == (None, None, "internal")
    assert (found["network"]["egress"], found["network"]["allow"]) == ("deny", [])


def changed(change):
    def make(data):
        archive = Archive.read(data)
        change(archive)
        return archive.to_bytes()

    return make


def with_a_path_for_a_digest(data):
    archive = Archive.read(data)
    archive.description["manifest"]["state"] = "../audit/audit.key"
    return archive.header()


HOSTILE = {
    "empty": lambda data: b"",
    "not a snapshot": lambda data: b"PK\3\4" + bytes(100),
    "cut short": lambda data: data[:-1],
    "with a tail": lambda data: data + b"x",
    "changed description": lambda data: data.replace(b"green", b"brown", 1),
    "changed layer": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "only names layers that the host has": lambda data: Archive.read(data).header(),
    "enormous layer": lambda data: Archive.read(data).header() + struct.pack(">Q", 1 << 60),
    "path for a digest": with_a_path_for_a_digest,
    "disk with a backing file": changed(lambda a: a.patch("disk", 8, struct.pack(">QI", 512, 9))),
    "disk with an external data file": changed(lambda a: a.patch("disk", 79, b"\4")),
    "page past the memory": changed(lambda a: a.patch("memory", 16, b"\xff\xff\xff\xff")),
    "enormous memory": changed(lambda a: a.description["manifest"]["shape"].update(memory=1 << 50)),
    "hostile name": changed(lambda a: a.description.update(sandbox="../\x1b[2J")),
}


def test_a_hostile_import_is_refused_and_leaves_nothing(exported, private_kosa8, tmp_path):
    kosa8, file = private_kosa8, tmp_path / "hostile"
    before = layers(kosa8)
    for name, make in HOSTILE.items():
        file.write_bytes(make(exported))
        refusal = kosa8("snapshot", "import", file, "--name", "hostile", check=1).stderr
        assert "snapshot.damaged" in refusal and "\x1b" not in refusal, name
        assert ("manifest" in refusal) == (name in ("path for a digest", "enormous memory")), name
        assert snapshot_names(kosa8) == [] and machine_files(kosa8) == set(), name
    wait_until(lambda: layers(kosa8) == before)


def test_a_machine_that_never_answers_does_not_replace_the_running_one(exported, private_kosa8):
    kosa8, archive = private_kosa8, Archive.read(exported)
    manifest = archive.description["manifest"]
    manifest["state"] = archive.add(archive.layers[manifest["state"]][:2000])
    kosa8("snapshot", "import", "-", "--name", "broken", input=archive.to_bytes())
    secret = ["--secret", "TOKEN@api.example.test"]
    box = kosa8.create(
        "--image", "busybox", *secret, name="kept", env={"TOKEN": "a-long-real-value"}
    )
    pid = box.inspect()["pid"]
    assert "machine.failed" in kosa8("snapshot", "restore", "broken", box, "-y", check=1).stderr
    assert Sandbox(kosa8, "kept").inspect()["pid"] == pid
    assert box.exec("hostname").stdout == "kept\n"
    network = box.inspect()["network"]
    assert network["dropped_secrets"] == network["missing_secrets"] == []


def test_a_restore_never_takes_an_unrelated_sandbox_or_unapplied_work(
    exported, private_kosa8, repository
):
    kosa8 = private_kosa8
    name = Archive.read(exported).description["sandbox"]
    box = kosa8.create("--image", "busybox", "--workspace", repository, name=name)
    kosa8("checkpoint", box)
    box.sh("echo precious > work")
    kosa8("snapshot", "import", "-", "--name", "foreign", input=exported)
    assert "another sandbox" in kosa8("snapshot", "restore", "foreign", "-y", check=1).stderr
    assert "workspace.conflict" in kosa8("snapshot", "restore", "foreign", box, check=1).stderr
    assert "workspace.conflict" in kosa8("rewind", box, check=1).stderr
    assert box.exec("cat", "work").stdout == "precious\n"


def test_df_accounts_for_the_layers_and_prune_frees_what_it_promised(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    box.sh("head -c 10000000 /dev/urandom > /dev/shm/big")
    kosa8("checkpoint", box)
    usage = kosa8.json("system", "df")
    kinds = {each["kind"]: each for each in usage["kinds"]}
    assert kinds["checkpoints"]["count"] == 1 and kinds["checkpoints"]["size"] > 10_000_000
    assert usage["total"] == pytest.approx(sum(p.stat().st_size for p in layers(kosa8)), rel=0.02)

    assert usage["reclaimable"] > 50_000_000, "the base image, which nothing uses"
    assert kosa8.json("system", "prune")["reclaimed"] == pytest.approx(
        usage["reclaimable"], rel=0.02
    )
    kosa8("rewind", box, "-y")
    assert box.sh("wc -c < /dev/shm/big").stdout == "10000000\n"
