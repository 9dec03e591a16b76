"""The audit log and keys, through the real CLI and daemon. No test here needs a VM."""

import contextlib
import hashlib
import json
import os
import pty
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from audit_verifier import RefusedError, openssl, public_der, verify_envelope, verify_log
from harness import ROOT, Kosa8, outside

FIXTURES = ROOT / "tests/fixtures"
KEY_TYPES = ["ed25519", "p256", "p384"]


def act(kosa8, name="absent"):
    """Removing a sandbox that does not exist is logged like any other action."""
    return kosa8("sandbox", "rm", name, check=1).stderr


def entries(kosa8, *flags):
    lines = kosa8("audit", "log", "--json", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def history():
    home = Kosa8()
    for name in ("one", "two", "three"):
        act(home, name)
    home("daemon", "stop")
    yield home
    home.close()


@pytest.fixture
def used(history):
    home = history.copy()
    yield home
    home.close()


@pytest.fixture
def sample(empty_kosa8):
    shutil.copytree(FIXTURES / "audit-v1", empty_kosa8.home / "audit")
    return empty_kosa8


@pytest.mark.quick
def test_actions_are_logged_and_verify_without_a_daemon(used):
    intent, result = entries(used, "--sandbox", "two")
    assert (intent["action"], intent["status"]) == ("sandbox.remove", "intent")
    assert (result["status"], result["refs"]) == ("failed", {"intent": intent["seq"]})

    report = used.json("audit", "verify")
    assert report["ok"]
    assert report["entries"] == len(entries(used)) == verify_log(used.home / "audit")
    assert f"{report['entries']} entries" in used("audit", "verify").stdout
    assert not used.daemon_pid()
    assert {path.stat().st_mode & 0o777 for path in (used.home / "audit").iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("fault", "entry", "change"),
    [
        ("edited", 3, lambda log: [*log[:2], log[2].replace(b'"time":"2', b'"time":"1'), *log[3:]]),
        ("edited", 3, lambda log: [*log[:2], log[2].replace(b'"seq":', b'"seq": '), *log[3:]]),
        ("deleted", 1, lambda log: log[1:]),
        ("deleted", 4, lambda log: log[:3] + log[4:]),
        ("inserted", 4, lambda log: log[:3] + log[2:]),
        ("reordered", 2, lambda log: [log[0], log[2], log[1], *log[3:]]),
        ("truncated", 5, lambda log: log[:4]),
        ("truncated", 5, lambda log: [*log[:4], log[4][:50]]),
        ("truncated", 1, lambda _: []),
    ],
)
def test_tampering_fails_and_names_the_entry(used, fault, entry, change):
    log = used.home / "audit/audit.jsonl"
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))

    def assert_caught():
        assert f"entry {entry} " in used("audit", "verify", check=1).stderr
        report = used.json("audit", "verify", check=1)
        assert (report["ok"], report["fault"], report["entry"]) == (False, fault, entry)

    assert_caught()
    assert "audit.damaged" in used("audit", "log", check=1).stderr
    with pytest.raises(RefusedError, match=f"entry {entry}$"):
        verify_log(log.parent)
    act(used)
    assert_caught()


@pytest.mark.parametrize("name", ["audit.key", "audit.head", "audit.jsonl"])
def test_a_removed_file_fails_and_is_not_replaced(used, name):
    folder = used.home / "audit"
    (folder / name).unlink()
    before = contents(folder)

    assert f"{name} is missing" in act(used)
    assert f"{name} is missing" in used("audit", "verify", check=1).stderr
    assert contents(folder) == before
    with pytest.raises(RefusedError, match=name):
        verify_log(folder)


def test_the_suggested_fix_keeps_the_evidence(used):
    (used.home / "audit/audit.head").unlink()
    before = contents(used.home / "audit")
    fix = used.json("audit", "verify", check=1)["error"]["fix"]
    subprocess.run(["sh", "-c", fix[fix.index("mv ") :]], check=True)

    assert "sandbox.not_found" in act(used)
    used("audit", "verify")
    assert [contents(kept) for kept in used.home.glob("audit.damaged-*")] == [before]


def test_a_running_daemon_does_not_write_over_truncation(used):
    act(used)
    log = used.home / "audit/audit.jsonl"
    whole = log.read_bytes()
    log.write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    assert "audit.damaged" in act(used)
    assert used.json("audit", "verify", check=1)["fault"] == "truncated"

    log.write_bytes(whole)
    assert "sandbox.not_found" in act(used)
    used("audit", "verify")


def test_a_torn_line_is_dropped_and_recorded(used):
    with (used.home / "audit/audit.jsonl").open("a") as log:
        log.write('{"v":1,"lo')
    assert used.json("audit", "verify")["unfinished_bytes"] == 10
    assert verify_log(used.home / "audit") == len(entries(used))

    act(used)
    [recovery] = entries(used, "--action", "audit.recover")
    assert recovery["detail"] == {"dropped_bytes": 10, "kept_entries": 0}


def test_verifying_a_busy_log(used):
    act(used)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(used.api, "DELETE", "/v1/sandboxes/busy") for _ in range(400)]
        while not all(call.done() for call in calls):
            used("audit", "verify")
    assert {call.result()[0] for call in calls} == {404}
    assert len(entries(used, "--sandbox", "busy")) == 800


def test_a_full_disk_refuses_actions_and_spares_the_log(empty_kosa8):
    kosa8, disk = empty_kosa8, outside.small_disk(1 << 20)
    (disk / "audit").mkdir()
    (kosa8.home / "audit").symlink_to(disk / "audit")
    act(kosa8)
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(1 << 20))

    codes = [kosa8.api("DELETE", "/v1/sandboxes/absent")[1]["error"]["code"] for _ in range(200)]
    assert set(codes[:50]) == {"sandbox.not_found"}, "the reserve should serve at first"
    assert codes[-1] == "disk.full"
    assert kosa8.json("audit", "verify")["unfinished_bytes"] == 0

    (disk / "filler").unlink()
    assert "sandbox.not_found" in act(kosa8)
    kosa8("audit", "verify")


def test_no_log_is_not_a_verified_log(empty_kosa8):
    assert "audit.not_found" in empty_kosa8("audit", "verify", check=1).stderr
    assert entries(empty_kosa8) == []
    assert not any(empty_kosa8.home.iterdir())


def test_listing_filters_and_escapes(sample):
    assert verify_log(sample.home / "audit") == 5
    flags = ["--sandbox", "dev", "--action", "sandbox", "-n", "2"]
    assert [entry["seq"] for entry in entries(sample, *flags)] == [2, 3]

    rows = sample("audit", "log").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["SEQ", "1", "2", "3", "4", "5"]
    assert all(row.isprintable() for row in rows)
    assert "café" in rows[3]
    assert "evil\\x1b" in rows[4]


def test_a_log_is_readable_without_its_key(sample):
    (sample.home / "audit/audit.key").unlink()
    assert len(sample("audit", "log", "--json", check=1).stdout.splitlines()) == 5


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_signatures_follow_the_specification(key_type):
    key = FIXTURES / f"signature-v1/{key_type}.pub"
    envelope = json.loads(key.with_suffix(".sig").read_text())
    verify_envelope(envelope, key, "kit", b"version: 1\n")
    with pytest.raises(RefusedError):
        verify_envelope(envelope, key, "kit", b"version: 2\n")
    with pytest.raises(RefusedError):
        verify_envelope({**envelope, "purpose": "seal"}, key, "seal", b"version: 1\n")


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_new_keys_are_standard_pem(empty_kosa8, tmp_path, key_type):
    made = empty_kosa8.json("key", "new", "k", "--type", key_type, cwd=tmp_path)
    assert made["type"] == key_type
    assert made["id"] == hashlib.sha256(public_der(tmp_path / "k.pub")).hexdigest()
    assert openssl("pkey", "-in", tmp_path / "k", "-pubout") == (tmp_path / "k.pub").read_bytes()
    assert (tmp_path / "k").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        (["taken.pub"], 1, "key.exists"),
        (["taken"], 1, "key.exists"),
        (["k", "--type", "rsa"], 2, "key.invalid"),
        (["k", "--passphrase"], 1, "passphrase.required"),
        (["absent/k"], 1, "absent/k"),
        ([""], 2, "usage.invalid"),
    ],
)
def test_a_refused_key_leaves_nothing(empty_kosa8, tmp_path, words, status, code):
    (tmp_path / "taken.pub").write_text("mine")
    assert code in empty_kosa8("key", "new", *words, cwd=tmp_path, check=status).stderr
    assert contents(tmp_path) == {"taken.pub": b"mine"}


def assert_locked(path, passphrase):
    openssl("pkey", "-in", path, "-passin", f"pass:{passphrase}")
    with pytest.raises(RefusedError):
        openssl("pkey", "-in", path, "-passin", "pass:another")


def test_a_passphrase_from_the_environment(empty_kosa8, tmp_path):
    env = {"KOSA8_KEY_PASSPHRASE": "open sesame"}
    empty_kosa8("key", "new", tmp_path / "k", "--passphrase", env=env)
    assert_locked(tmp_path / "k", "open sesame")


def test_a_passphrase_from_the_terminal_is_not_echoed(empty_kosa8, tmp_path):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.DEVNULL}
    words = ["key", "new", tmp_path / "k", "--passphrase"]
    with empty_kosa8.popen(*words, **streams, start_new_session=True) as process:
        os.close(theirs)
        shown = b""
        for prompts in (1, 2):
            while shown.count(b"Passphrase for") < prompts:
                shown += os.read(ours, 1024)
            os.write(ours, b"open sesame\n")
    os.close(ours)
    assert process.returncode == 0
    assert b"sesame" not in shown
    assert_locked(tmp_path / "k", "open sesame")
