"""Encrypted checkpoints and snapshots, and `rm --wipe`."""

import contextlib
import hashlib
import os
import secrets

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from harness import files_containing, wait_until
from machines import flip_a_byte, fork, layers, log_entries


def plant(box):
    """Returns two texts: one on the guest's disk, and one in its memory alone."""
    on_disk, in_memory = secrets.token_hex(16), secrets.token_hex(16)
    box.sh(f"echo {on_disk} > ~/file; sync; echo {in_memory} > /dev/shm/file")
    return on_disk, in_memory


def planted(box):
    return tuple(box.sh("cat ~/file /dev/shm/file").stdout.split())


def found(kosa8, *texts):
    return [path for text in texts for path in files_containing(kosa8.home, text)]


def keys(kosa8):
    return set((kosa8.home / "layers/keys").glob("?" * 64))


def witnesses(paths, folder):
    """Hard links, which show what becomes of each file's blocks."""
    folder.mkdir()
    for number, path in enumerate(paths):
        with contextlib.suppress(FileNotFoundError):  # Collected since it was found.
            os.link(path, folder / str(number))
    return {link: link.read_bytes() for link in folder.iterdir()}


def decrypt(kosa8, path):
    """From docs/at-rest.md alone."""
    master = bytes.fromhex((kosa8.home / "keys/master").read_text())
    wrapped = (kosa8.home / "layers/keys" / path.stem).read_bytes()
    key = AESGCM(AESGCM(master).decrypt(wrapped[12:24], wrapped[24:], path.stem.encode()))
    data, size, content = path.read_bytes(), (1 << 20) + 16, b""
    for number, at in enumerate(range(12, len(data), size)):
        block = data[at : at + size]
        nonce = number.to_bytes(8, "big") + (len(block) < size).to_bytes(4, "big")
        content += key.decrypt(nonce, block, data[:12])
    assert hashlib.sha256(content).hexdigest() == path.stem
    return content


def test_an_encrypted_sandbox_leaves_no_plain_text_and_wipes_its_keys(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    at_first = layers(kosa8)
    box = kosa8.create("--image", "busybox", "--encrypt")
    on_disk, in_memory = plant(box)
    reply = kosa8.api("POST", f"/v1/sandboxes/{box}/commit", {"image": "copy"})[1]
    assert reply["error"]["code"] == "encryption.denied"
    assert kosa8.json("checkpoint", box, "--seal")["encrypted"]
    assert not found(kosa8, in_memory)
    plain = b"".join(decrypt(kosa8, path) for path in layers(kosa8) - at_first)
    assert on_disk.encode() in plain and in_memory.encode() in plain

    later = plant(box)
    kosa8("rewind", box, "-y")
    assert planted(box) == (on_disk, in_memory)
    kosa8("suspend", box)
    assert not found(kosa8, on_disk, in_memory, *later)

    before = witnesses(keys(kosa8), tmp_path / "keys")
    result = kosa8.json("rm", "-f", "--wipe", box)
    assert result["layers_wiped"] == len(before) > 0 and result["layers_spared"] == 0
    assert all(link.read_bytes() != content for link, content in before.items())
    assert layers(kosa8) == at_first and not keys(kosa8)
    assert log_entries(kosa8, "sandbox.remove")[-1]["detail"]["wiped"]


def test_a_wipe_overwrites_all_but_what_a_clone_uses(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    variable = secrets.token_hex(16)
    box = kosa8.create("--image", "busybox", "-e", f"NAME={variable}")
    shared = plant(box)
    [clone] = fork(box)
    own = plant(box)
    kosa8("checkpoint", box)
    witnesses(set(found(kosa8, *own, *shared)), tmp_path / "links")
    assert all(files_containing(tmp_path, text) for text in (*own, *shared))

    result = kosa8("rm", "--wipe", box)
    assert "still use" in result.stderr
    assert not found(kosa8, *own) and not any(files_containing(tmp_path, text) for text in own)
    assert planted(clone) == shared
    kosa8("checkpoint", clone)
    kosa8("rewind", clone, "-y")
    assert planted(clone) == shared

    kosa8("rm", "--wipe", clone)
    assert not found(kosa8, *shared, variable)
    assert not files_containing(tmp_path, shared[1])


@pytest.mark.soak
def test_a_wipe_reaches_memory_that_only_a_fork_saved(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    _, in_memory = plant(box)
    [clone] = fork(box)
    assert witnesses(found(kosa8, in_memory), tmp_path / "links")
    kosa8("rm", "--wipe", box)
    kosa8("rm", clone)
    assert not files_containing(tmp_path, in_memory)


@pytest.mark.soak
def test_encrypting_later_covers_what_was_saved_before(private_kosa8):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    early = plant(box)
    kosa8("checkpoint", box, "--label", "early", "--seal")
    late = plant(box)
    assert found(kosa8, early[1])
    kosa8("snapshot", "create", box, "late", "--encrypt")
    assert planted(box) == late and box.inspect()["encrypted"]
    last = plant(box)
    kosa8("stop", box)
    assert not found(kosa8, *early, *late, *last)
    kosa8("start", box)
    assert box.sh("cat ~/file").stdout.strip() == last[0]
    kosa8("rewind", box, "--to", "early", "-y")
    assert planted(box) == early

    exported = kosa8("snapshot", "export", "late").stdout_bytes
    kosa8("rm", "-f", "--wipe", box)
    assert kosa8.json("snapshot", "rm", "--wipe", "late")["layers_wiped"] > 0
    assert not keys(kosa8)
    assert kosa8.json("snapshot", "import", "-", "--name", "back", input=exported)["encrypted"]
    wait_until(lambda: not found(kosa8, *late))
    other = kosa8.create("--from", "back")
    assert planted(other) == late and other.inspect()["encrypted"]


@pytest.mark.soak
def test_no_restore_without_the_master_key_or_after_a_change(private_kosa8, tmp_path):
    kosa8, master = private_kosa8, tmp_path / "master"
    kosa8.env["KOSA8_MASTER_FILE"] = master
    refused = kosa8("create", "box", "--image", "busybox", "--encrypt", check=1)
    assert "encryption.required" in refused.stderr
    master.write_text(secrets.token_hex(32))
    box = kosa8.create("--image", "busybox", "--encrypt")
    texts = plant(box)
    kosa8("checkpoint", box)
    assert not (kosa8.home / "keys/master").exists()

    master.rename(tmp_path / "away")
    for command in (["rewind", box, "-y"], ["checkpoint", box], ["fork", box]):
        assert "encryption.required" in kosa8(*command, check=1).stderr
    (tmp_path / "away").rename(master)
    largest = max((kosa8.home / "layers").glob("*.enc"), key=lambda path: path.stat().st_size)
    flip_a_byte(largest)
    assert "snapshot.damaged" in kosa8("rewind", box, "-y", check=1).stderr
    assert planted(box) == texts
    flip_a_byte(largest)

    last = plant(box)
    kosa8.kill_daemon()
    kosa8("stop", box)
    assert not found(kosa8, *texts, *last)
    kosa8("start", box)
    assert box.sh("cat ~/file").stdout.strip() == last[0]


@pytest.mark.soak
def test_merged_layers_are_encrypted_and_wiped_too(private_kosa8):
    kosa8 = private_kosa8
    at_first = layers(kosa8)
    box = kosa8.create("--image", "busybox", "--encrypt")
    for _ in range(18):
        texts = plant(box)
        kosa8("checkpoint", box)
    [clone] = fork(box)
    assert planted(clone) == texts
    kosa8("stop", box, clone)
    wait_until(lambda: not found(kosa8, *texts), 120)
    assert all(path.suffix == ".enc" for path in layers(kosa8) - at_first)
    assert "cannot merge" not in (kosa8.home / "kosa8d.log").read_text()
    kosa8("rm", "--wipe", clone, box)
    assert layers(kosa8) == at_first and not keys(kosa8)
