"""The site licence: verified here, recorded in evidence, and the gate of nothing."""

import hashlib
import json
import os
import shutil

import pytest
from audit_verifier import key_id, verify_envelope
from evidence_verifier import Verifier, canonical, unpack
from forger import PEM, Forgery, sign
from governed import log_of, refused
from harness import ROOT, Kosa8

SAMPLE = ROOT / "tests/fixtures/licence-v1"
RECORD = json.loads((SAMPLE / "licence.json").read_text())
EVIDENCE = ROOT / "tests/fixtures/evidence-v1"
TERMS = {"version": 1, "id": "example-002", "licensee": "Example site", "starts": "2001-01-01"}
CHANGED = RECORD | {"licence": RECORD["licence"].replace("Example organisation", "Another")}


@pytest.fixture
def issue(tmp_path):
    """Signs a licence with the key `by`, and returns the arguments that install it."""
    issuer = Kosa8(tmp_path / "no-home")

    def run(by="issuer", **fields):
        path, key = tmp_path / "licence.yaml", tmp_path / by
        if not key.exists():
            issuer("key", "new", key)
        path.write_text(json.dumps(TERMS | fields))
        issuer("licence", "sign", path, "--key", key)
        assert not issuer.home.exists()
        return path, "--trust", f"{key}.pub"

    return run


def reported(kosa8, folder):
    """What `show` says, once a package, its verification and its report have said the same."""
    package, page = folder / "package.tar", folder / "report.html"
    shown = kosa8.json("licence", "show")
    kosa8("evidence", "export", "-o", package)
    trust = ("--trust", kosa8.home / "keys/evidence.pub")
    assert kosa8.json("evidence", "verify", package, *trust)["licence"] == shown
    assert Verifier(package.read_bytes(), trust[1].read_text(), None, None).failed_step() is None
    assert shown["summary"] in kosa8("evidence", "verify", package, *trust).stdout
    assert shown["summary"] in kosa8("licence", "show").stdout
    kosa8("evidence", "report", package, *trust, "-o", page)
    assert shown["summary"].split("'")[0] in page.read_text()
    return shown


def test_each_state_is_reported_alike_everywhere(empty_kosa8, issue, tmp_path):
    kosa8, stored = empty_kosa8, empty_kosa8.home / "licence.json"
    assert reported(kosa8, tmp_path)["state"] == "absent"
    for state, days in [
        ("not_yet_valid", {"starts": "9999-01-01"}),
        ("expired", {"expires": "2001-12-31"}),
        ("valid", {}),
    ]:
        path, *trust = issue(**days)
        installed = kosa8.json("licence", "install", path, *trust)
        assert installed["state"] == state and reported(kosa8, tmp_path) == installed
    assert installed["digest"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert installed["issuer"] == key_id(tmp_path / "issuer.pub")
    logged = [it for it in log_of(kosa8) if it["action"] == "licence.install"][-1]
    assert logged["detail"] == {it: installed[it] for it in ("id", "digest", "issuer", "state")}
    carried = json.loads(unpack((tmp_path / "package.tar").read_bytes())["licence.json"])
    verify_envelope(carried["signature"], carried["issuer"], "licence", path.read_bytes())

    for damage in (json.dumps(CHANGED), "private words", None):
        stored.unlink()
        stored.write_text(damage) if damage else os.mkfifo(stored)
        shown = reported(kosa8, tmp_path)
        assert (shown["state"], set(shown)) == ("invalid", {"state", "summary"})
        assert b"private words" not in (tmp_path / "package.tar").read_bytes()


def test_only_what_the_issuer_signed_as_a_licence_is_installed(empty_kosa8, issue, tmp_path):
    kosa8 = empty_kosa8

    def refuses(code, *args, **options):
        before = kosa8.json("licence", "show")
        refused(kosa8, code, "licence", "install", *args, **options)
        assert kosa8.json("licence", "show") == before

    path, *trust = issue()
    refuses("trust.required", path)
    token = kosa8.json("token", "new", "agent")["token"]
    refuses("access.denied", path, *trust, env={"KOSA8_TOKEN": token})
    kosa8("licence", "install", path, *trust)
    assert kosa8.json("licence", "install", issue(id="renewed")[0])["id"] == "renewed"

    path.write_text(path.read_text().replace("2001", "2000"))
    refuses("signature.damaged", path, *trust)
    refused(kosa8, "signature.damaged", "licence", "check", path, *trust)
    issue(by="stranger")
    refuses("signature.denied", path)
    refuses("signature.denied", path, *trust)

    signature, other = tmp_path / "licence.yaml.sig", tmp_path / "other.pub"
    other.write_bytes(PEM)
    signature.write_text(json.dumps(sign("policy", path.read_bytes()) | {"purpose": "licence"}))
    refuses("signature.damaged", path, "--trust", other)
    signature.unlink()
    refuses("signature.required", path, "--trust", other)
    signature.write_text(json.dumps(sign("licence", path.read_bytes())))
    kosa8("licence", "install", path, "--trust", other)


def test_a_mistake_is_named_with_its_line(empty_kosa8, tmp_path):
    path, good = tmp_path / "licence.yaml", (SAMPLE / "licence.yaml").read_text()
    for old, new, said in [
        ("2026-12-31", "31/12/2026", ":6: '31/12/2026' is not a day"),
        ("2026-12-31", "2026-02-30", "is not a day"),
        ("2026-12-31", "2026-12-31T12:00:00Z", "is not a day"),
        ("2026-12-31", "2025-12-31", "expires before it starts"),
        ("2026-12-31", "", "has no value"),
        ("expires", "expiry", "Did you mean 'expires'"),
        ("Example organisation", "' '", "1 to 200"),
        ("version: 1", "version: 2", "Upgrade"),
    ]:
        path.write_text(good.replace(old, new))
        assert said in empty_kosa8("licence", "check", path, check=2).stderr


def test_version_1_verifies_however_it_was_saved(empty_kosa8, tmp_path):
    path, trust = tmp_path / "licence.yaml", ("--trust", SAMPLE / "issuer.pub")
    shutil.copy(SAMPLE / "licence.yaml.sig", tmp_path)
    path.write_text((SAMPLE / "licence.yaml").read_text().replace("\n", "\r\n"), "utf-8-sig")
    checked = empty_kosa8.json("licence", "check", path, *trust)
    empty_kosa8("daemon", "start")
    shutil.copy(SAMPLE / "licence.json", empty_kosa8.home)
    assert empty_kosa8.json("licence", "show")["digest"] == checked["digest"]
    assert checked["licensee"] == "Example organisation"


def test_a_package_is_judged_on_its_own_day_and_not_by_its_hosts_word(empty_kosa8, tmp_path):
    package, page = tmp_path / "package.tar", tmp_path / "report.html"

    def state(record, created="2026-06-01T00:00:00.000000Z"):
        data = (EVIDENCE / "package.tar").read_bytes()
        forged = Forgery(data, (EVIDENCE / "audit.key").read_bytes())
        forged.chain()
        forged.files["licence.json"] = canonical(record)
        forged.manifest["created"] = created
        package.write_bytes(forged.finish())
        return empty_kosa8.json("evidence", "verify", package, "--no-trust")["licence"]["state"]

    older = empty_kosa8.json("evidence", "verify", EVIDENCE / "package.tar", "--no-trust")
    assert older["licence"]["state"] == "unrecorded"
    assert state(RECORD, "2025-12-31T23:59:59.999999Z") == "not_yet_valid"
    assert state(RECORD, "2026-01-01T00:00:00.000000Z") == "valid"
    assert state(RECORD, "2026-12-31T23:59:59.999999Z") == "valid"
    assert state(RECORD, "2027-01-01T00:00:00.000000Z") == "expired"
    assert state(RECORD, "2026-soon") == "invalid"
    for record in (CHANGED, RECORD | {"v": 2}, RECORD | {"issuer": "none"}, {"state": "valid"}, []):
        assert state(record) == "invalid"

    text = json.dumps(TERMS | {"licensee": "<script>\x1b[2J", "site": "<b>bold"})
    signed = {"licence": text, "signature": sign("licence", text.encode()), "issuer": PEM.decode()}
    assert state(RECORD | signed) == "valid"
    assert "\x1b" not in empty_kosa8("evidence", "verify", package, "--no-trust").stdout
    empty_kosa8("evidence", "report", package, "-o", page)
    assert "&lt;script" in page.read_text() and "<b>bold" not in page.read_text()


@pytest.mark.soak
def test_machines_run_with_a_licence_that_is_expired_or_damaged(private_kosa8, issue):
    kosa8 = private_kosa8
    kosa8("licence", "install", *issue(expires="2001-12-31"))
    for state in ("expired", "invalid"):
        kosa8("daemon", "stop")
        assert kosa8.json("licence", "show")["state"] == state
        box = kosa8.create("--image", "busybox")
        kosa8("checkpoint", box)
        clone = kosa8("fork", box).stdout.strip()
        assert kosa8("exec", clone, "echo", "ran").stdout == "ran\n"
        kosa8("rm", box, clone)
        (kosa8.home / "licence.json").write_text("{")
