"""Exporting evidence from a real home, under a policy."""

import json

import pytest
from approvers import Office
from evidence_verifier import Verifier, unpack
from harness import wait_until
from machines import fork


def verify(kosa8, package, trusted, against=None):
    """With both verifiers. Returns kosa8's answer."""
    key = kosa8.home / "audit/audit.key"
    flags = ["--trust", trusted, "--audit-key", key, *(["--against", against] if against else [])]
    result = kosa8.json("evidence", "verify", package, *flags, check=False)
    kept = against and json.loads(against.read_text())
    other = Verifier(package.read_bytes(), trusted.read_text(), key.read_bytes(), kept)
    assert other.failed_step() == result["failed_step"]
    return result


def entries_of(package):
    return [json.loads(line) for line in unpack(package.read_bytes())["audit.jsonl"].splitlines()]


def test_a_sandboxs_story_is_exported_and_verifies(private_kosa8, tmp_path):
    kosa8, package, kept = private_kosa8, tmp_path / "package.tar", tmp_path / "checkpoint.json"
    office = Office(kosa8, tmp_path)
    host_key = kosa8.home / "keys/evidence.pub"
    box = kosa8.create("--image", "busybox", "-e", "NAME=private-value", name="dev")
    box.exec("nslookup", "blocked.example.test", check=False)
    kosa8("checkpoint", box, "--seal", "--label", "reviewed")
    [clone] = fork(box)
    kosa8("rm", clone, check=1)
    approval = office.approve("rm", "--wipe", clone)
    kept.write_text(kosa8("audit", "checkpoint").stdout)
    office.install(default_egress="deny")
    kosa8("rm", "--wipe", clone, "--approval", approval)
    kosa8("system", "spares", 0)

    kosa8("evidence", "export", "--sandbox", box, "-o", package)
    result = verify(kosa8, package, host_key, kept)
    assert [step["result"] for step in result["steps"]] == ["passed"] * 8
    assert not any("approval" in note for note in result["notes"])
    entries = entries_of(package)
    assert (entries[0]["action"], entries[-1]["action"]) == ("sandbox.create", "sandbox.remove")
    secret = json.loads((kosa8.home / "audit/audit.key").read_text())["secret"]
    assert b"private-value" not in package.read_bytes()
    assert secret.encode() not in package.read_bytes()

    # The approval was granted and spent before this period begins.
    kosa8("evidence", "export", "--since", entries[-2]["time"], "-o", package)
    assert len(unpack(package.read_bytes())["approvals.jsonl"].splitlines()) == 2
    assert verify(kosa8, package, host_key, kept)["ok"]
    assert verify(kosa8, package, tmp_path / "root.pub")["failed_step"] == 1

    assert kosa8.api("POST", f"/v1/sandboxes/{box}/rename", {"to": "alias"})[0] == 200
    kosa8("exec", "alias", "true")
    kosa8("evidence", "export", "--sandbox", box, "-o", package)
    assert entries_of(package)[-1]["target"] == "alias"

    kosa8("evidence", "export", "--key", tmp_path / "me", "-o", package)
    assert verify(kosa8, package, tmp_path / "root.pub", kept)["ok"]
    assert verify(kosa8, package, tmp_path / "me.pub")["ok"]


def test_the_policy_says_who_must_sign(empty_kosa8, tmp_path):
    kosa8, package = empty_kosa8, tmp_path / "package.tar"
    office = Office(kosa8, tmp_path)
    kosa8("key", "new", tmp_path / "stranger")
    kosa8("evidence", "export", "--key", tmp_path / "stranger", "-o", package)
    assert verify(kosa8, package, tmp_path / "root.pub")["failed_step"] == 8

    package.unlink()
    office.install(evidence={"signers": ["first@example.test"]})
    for flags in ([], ["--key", tmp_path / "me"]):
        refused = kosa8("evidence", "export", "-o", package, *flags, check=1)
        assert "signer.required" in refused.stderr and not package.exists()
    kosa8("evidence", "export", "-o", package, "--key", tmp_path / "first")
    assert verify(kosa8, package, tmp_path / "root.pub")["ok"]


def test_nothing_is_exported_from_an_empty_scope_or_a_damaged_log(empty_kosa8, tmp_path):
    kosa8, package = empty_kosa8, tmp_path / "package.tar"
    for flags in (["--sandbox", "42"], ["--until", "2001-01-01"]):
        refused = kosa8("evidence", "export", "-o", package, *flags, check=1)
        assert "evidence.not_found" in refused.stderr
    assert "soon" in kosa8("evidence", "export", "-o", package, "--since", "soon", check=2).stderr
    with (kosa8.home / "audit/audit.jsonl").open("r+b") as log:
        log.seek(log.read().index(b"daemon.start"))
        log.write(b"D")
    assert "audit.damaged" in kosa8("evidence", "export", "-o", package, check=1).stderr
    assert not list(tmp_path.iterdir())


def test_an_agent_cannot_export(empty_kosa8, tmp_path):
    agent = {"KOSA8_TOKEN": empty_kosa8("token", "new", "coder").stdout.strip()}
    empty_kosa8("ls", env=agent)
    refused = empty_kosa8("evidence", "export", "-o", tmp_path / "package", env=agent, check=1)
    assert ".denied" in refused.stderr and not list(tmp_path.iterdir())


def test_a_package_begins_at_the_retention_anchor(empty_kosa8, tmp_path):
    kosa8, package, kept = empty_kosa8, tmp_path / "package.tar", tmp_path / "checkpoint.json"
    settings = kosa8.home / "audit.yaml"
    settings.write_text("segment_size: 4k\nretention: 1s\n")
    kosa8("system", "spares", 0)
    kept.write_text(kosa8("audit", "checkpoint").stdout)
    for _ in range(12):
        kosa8.api("POST", "/v1/sandboxes/absent/stop")
    wait_until(lambda: kosa8.json("audit", "verify")["retired"] > 10)
    settings.write_text("segment_size: 4k\n")
    kosa8("daemon", "stop")
    kosa8("evidence", "export", "-o", package)
    retired = kosa8.json("audit", "verify")["retired"]
    assert entries_of(package)[0]["seq"] == retired + 1
    assert verify(kosa8, package, kosa8.home / "keys/evidence.pub")["ok"]
    assert verify(kosa8, package, kosa8.home / "keys/evidence.pub", kept)["failed_step"] == 3


@pytest.mark.soak
def test_the_policy_can_require_seals_and_encryption(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    box = kosa8.create("--image", "busybox")
    kosa8("snapshot", "create", box, "before")
    Office(kosa8, tmp_path).install(evidence={"require_seals": True}, require_encryption=True)
    after = kosa8.json("snapshot", "create", box, "after")
    assert after["sealed"] and after["encrypted"]
    assert "seal.required" in kosa8("create", "other", "--from", "before", check=1).stderr
    kosa8("snapshot", "seal", "before")
    assert kosa8.create("--from", "before").inspect()["encrypted"]
