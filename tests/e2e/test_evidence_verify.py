"""`evidence verify` and `report` on a stored package, and on what a forger makes of it."""

import contextlib
import copy
import gzip
import html.parser
import json
import random
import re
import tarfile

import pytest
from evidence_verifier import Verifier, canonical, sha256, unpack
from forger import PEM, Forgery, pack, sign
from harness import ROOT, Kosa8
from harness.browser import Browser

SAMPLE = ROOT / "tests/fixtures/evidence-v1"
PACKAGE = (SAMPLE / "package.tar").read_bytes()
AUDIT_KEY = (SAMPLE / "audit.key").read_bytes()
TRUST = ["--trust", SAMPLE / "evidence.pub"]
HOSTILE = (
    "</td></table><script>document.title='x'</script><img src=x onerror=alert(1)>'\"\u202e\x1b%s"
)


@pytest.fixture
def check(tmp_path):
    """Runs `evidence verify` on those bytes, and asserts that it made no state or other file."""
    kosa8 = Kosa8(tmp_path / "no-home")

    def run(data, *flags):
        (tmp_path / "package").write_bytes(data)
        before = set(tmp_path.iterdir())
        done = kosa8("evidence", "verify", "package", *flags, "--json", check=False, cwd=tmp_path)
        result = json.loads(done.stdout)
        assert done.returncode == (0 if result["ok"] else 1)
        assert set(tmp_path.iterdir()) == before
        return result

    return run


def test_version_1_verifies_with_both_verifiers(check):
    kept = SAMPLE / "checkpoint.json"
    for key in (SAMPLE / "evidence.pub", SAMPLE / "root.pub"):
        flags = ["--trust", key, "--audit-key", SAMPLE / "audit.key", "--against", kept]
        assert [step["result"] for step in check(PACKAGE, *flags)["steps"]] == ["passed"] * 8
        other = Verifier(PACKAGE, key.read_text(), AUDIT_KEY, json.loads(kept.read_text()))
        assert other.failed_step() is None
    assert check(PACKAGE, *TRUST)["steps"][3]["result"] == "skipped"


def test_an_escrowed_audit_key_reads_as_people_save_it(check, tmp_path):
    for saved in (AUDIT_KEY.strip(), b"\xef\xbb\xbf" + AUDIT_KEY.strip() + b" \r\n\r\n"):
        (tmp_path / "key").write_bytes(saved)
        assert check(PACKAGE, *TRUST, "--audit-key", "key")["steps"][3]["result"] == "passed"


def test_trust_must_be_given_or_waived(check, empty_kosa8):
    refused = empty_kosa8("evidence", "verify", SAMPLE / "package.tar", check=1)
    assert "trust.required" in refused.stderr
    forged = Forgery(PACKAGE, AUDIT_KEY)
    forged.chain()
    result = check(forged.finish(), "--no-trust")
    assert result["ok"] and not result["trusted"]
    for key in ("evidence.pub", "root.pub"):
        assert check(forged.finish(), "--trust", SAMPLE / key)["failed_step"] == 1


def test_any_changed_added_or_missing_file_fails(check):
    files = unpack(PACKAGE)
    assert check(pack(files.items()), *TRUST)["ok"]
    variants = [files | {"extra.txt": b""}]
    variants += [{name: data for name, data in files.items() if "signer" not in name}]
    for name, data in files.items():
        flipped = bytearray(data or b"\0")
        flipped[len(flipped) // 2] ^= 1
        variants += [files | {name: bytes(flipped)}, files | {name: data + b"\n"}]
        variants += [{other: each for other, each in files.items() if other != name}]
    for variant in variants:
        data = pack(variant.items())
        assert check(data, *TRUST)["failed_step"] == Verifier(data).failed_step() in (1, 2)


def test_any_flipped_byte_fails(check):
    for at in random.Random(1).sample(range(len(PACKAGE)), 40):
        flipped = bytearray(PACKAGE)
        flipped[at] ^= 4
        assert not check(bytes(flipped), *TRUST)["ok"], at


def member(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def claiming(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.USTAR_FORMAT)


HOSTILE_ARCHIVES = {
    "empty": (lambda: b"", "ends early"),
    "cut": (lambda: PACKAGE[:-600], "ends early"),
    "parent": (lambda: pack([("../escaped", b"x")]), "path"),
    "absolute": (lambda: pack([("/escaped", b"x")]), "path"),
    "prefix": (lambda: pack([("a" * 90 + "/" + "b" * 90, b"x")]), "path"),
    "symlink": (lambda: pack([(member("link", tarfile.SYMTYPE, ".."), b"")]), "link"),
    "hard link": (lambda: pack([(member("link", tarfile.LNKTYPE, "package"), b"")]), "link"),
    "fifo": (lambda: pack([(member("pipe", tarfile.FIFOTYPE), b"")]), "plain file"),
    "sparse": (lambda: pack([(member("big", tarfile.GNUTYPE_SPARSE), b"")]), "plain file"),
    "twice": (lambda: pack([*unpack(PACKAGE).items(), ("host.json", b"{}")]), "two files"),
    "appended": (lambda: PACKAGE + pack([("hidden", b"x")]), "past its end"),
    "compressed": (lambda: gzip.compress(bytes(20 << 20), 1), "uncompressed"),
    "many": (lambda: pack((str(number), b"") for number in range(1025)), "1024 files"),
    "huge log": (lambda: claiming("audit.jsonl", 2 << 30), "1 GiB"),
    "huge manifest": (lambda: claiming("manifest.json", 5 << 20), "4 MiB"),
    "deep": (
        lambda: pack((unpack(PACKAGE) | {"manifest.host.sig": b"[" * 10**6}).items()),
        "step 1",
    ),
}


@pytest.mark.parametrize("name", HOSTILE_ARCHIVES)
def test_a_hostile_archive_is_refused_and_writes_nothing(check, tmp_path, name):
    make, words = HOSTILE_ARCHIVES[name]
    assert words in check(make(), "--no-trust")["error"]["message"]
    Kosa8(tmp_path / "no-home")(
        "evidence", "report", "package", "-o", "page", cwd=tmp_path, check=1
    )
    assert [path.name for path in tmp_path.iterdir()] == ["package"]
    assert not (tmp_path.parent / "escaped").exists()


def edit_file(forged, name, old, new):
    assert old in forged.files[name]
    forged.files[name] = forged.files[name].replace(old, new, 1)


def drop_a_line(forged):
    lines = forged.files["audit.jsonl"].splitlines(keepends=True)
    forged.files["audit.jsonl"] = b"".join(lines[:3] + lines[4:])


def policy_name(forged):
    return f"policy-{forged.find('approval.granted')['detail']['policy']}.json"


def record(forged):
    return forged.find("approval.granted")["detail"]["record"]


def approved_intent(forged):
    return next(e for e in forged.entries if e["status"] == "intent" and "approval" in e["refs"])


def one_approver_twice(forged):
    record(forged)["approvers"][1] = record(forged)["approvers"][0]


def another_request(forged):
    record(forged)["request"] = record(forged)["request"].replace("dev-1", "dev-2")


def seal_with_another_key(forged):
    detail = forged.find("seal.record")["detail"]
    detail |= {"public_key": PEM.decode(), "envelope": sign("seal", detail["statement"].encode())}


def approve_under_a_former_policy(forged):
    text = "version: 1\nserial: 99\n"
    kept = {"policy": text, "signatures": [sign("policy", text.encode())], "root": PEM.decode()}
    forged.files[f"policy-{sha256(text.encode())}.json"] = canonical({"version": 1} | kept)
    install = forged.find("policy.install")
    later = {"time": "2001-01-01T00:00:00.000000Z", "detail": {"sha256": sha256(text.encode())}}
    forged.find("sandbox.fork").update(install | later)


def detail(action, /, **changes):
    return lambda forged: forged.find(action)["detail"].update(changes)


# Each is the step that must fail, and a change to the entries or, once chained, to the files.
FORGERIES = {
    "tip without the key": (4, lambda f: setattr(f, "tip_secret", bytes(32)), None),
    "entries without the key": (4, lambda f: setattr(f, "secret", bytes(32)), None),
    "dropped line": (3, None, drop_a_line),
    "edited line": (3, None, lambda f: edit_file(f, "audit.jsonl", b'"denied"', b'"failed"')),
    "extra leaf": (3, None, lambda f: f.files.update({"audit.leaves": bytes(32)})),
    "old tip": (3, None, lambda f: f.files.update({"audit.head": unpack(PACKAGE)["audit.head"]})),
    "stray approval": (
        3,
        None,
        lambda f: f.files.update({"approvals.jsonl": f.files["audit.jsonl"].splitlines(True)[0]}),
    ),
    "seal": (5, detail("seal.record", statement='{"sandbox":"dev"}'), None),
    "moved seal": (5, lambda f: f.find("seal.record").update(target="other"), None),
    "one approver twice": (6, one_approver_twice, None),
    "another request": (6, another_request, None),
    "another ID": (6, lambda f: f.find("approval.granted").update(target="0" * 64), None),
    "other names": (6, detail("approval.consumed", approvers=["me@example.test"]), None),
    "policy": (
        6,
        None,
        lambda f: edit_file(f, policy_name(f), b'destructive\\": 2', b'destructive\\": 1'),
    ),
    "no policy": (6, None, lambda f: f.files.pop(policy_name(f))),
    "no grant": (7, lambda f: f.find("approval.granted").update(action="daemon.start"), None),
    "replay": (7, lambda f: f.entries.append(copy.deepcopy(f.find("approval.consumed"))), None),
    "reuse": (7, lambda f: f.entries.append(copy.deepcopy(approved_intent(f))), None),
    "late": (
        7,
        lambda f: f.find("approval.consumed").update(time="2099-01-01T00:00:00.000000Z"),
        None,
    ),
    "other step": (7, detail("approval.consumed", action="snapshot.remove"), None),
    "other action": (7, lambda f: approved_intent(f).update(action="snapshot.remove"), None),
    "other target": (7, lambda f: approved_intent(f).update(target="payroll"), None),
    "former policy": (7, approve_under_a_former_policy, None),
    "no intent": (7, lambda f: f.find("sandbox.fork", "intent").update(status="ok"), None),
    "seal key": (8, seal_with_another_key, None),
    "checkpoint key": (
        8,
        None,
        lambda f: f.files.update({"key-checkpoint.pub": f.files["key-seal.pub"]}),
    ),
    "root": (8, None, lambda f: f.manifest.update(trust_root="0" * 64)),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_each_step_catches_a_forger_who_signs_again(check, name):
    step, change_entries, change_files = FORGERIES[name]
    forged = Forgery(PACKAGE, AUDIT_KEY)
    if change_entries:
        change_entries(forged)
    forged.chain()
    if change_files:
        change_files(forged)
    result = check(forged.finish(), "--no-trust", "--audit-key", SAMPLE / "audit.key")
    assert result["failed_step"] == step and f"step {step} (" in result["error"]["message"]
    assert Verifier(forged.finish(), audit_key=AUDIT_KEY).failed_step() == step


def test_only_a_kept_checkpoint_exposes_a_rewrite_with_every_key(check):
    forged, flags = Forgery(PACKAGE, AUDIT_KEY), ["--no-trust", "--audit-key", SAMPLE / "audit.key"]
    forged.find("sandbox.fork")["actor"] = "someone else"
    forged.chain()
    assert check(forged.finish(), *flags)["ok"]
    result = check(forged.finish(), *flags, "--against", SAMPLE / "checkpoint.json")
    assert result["failed_step"] == 3 and "rewritten" in result["error"]["message"]
    del forged.entries[5:]
    forged.chain()
    assert (
        check(forged.finish(), *flags, "--against", SAMPLE / "checkpoint.json")["failed_step"] == 3
    )


def test_an_unchecked_trust_root_is_pointed_out(check):
    root = json.loads(unpack(PACKAGE)["manifest.json"])["trust_root"]
    assert any(root in note for note in check(PACKAGE, *TRUST)["notes"])


def test_an_action_with_its_approval_stripped_is_pointed_out(check):
    forged = Forgery(PACKAGE, AUDIT_KEY)
    intent = approved_intent(forged)
    intent["refs"] = {}
    forged.chain()
    assert any(
        f"entry {intent['seq']}" in note for note in check(forged.finish(), "--no-trust")["notes"]
    )


class Page(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data

    def assert_inert(self):
        assert not self.tags & {"script", "img", "link", "iframe"}
        assert all(value.startswith("#") for name, value in self.attributes if name == "href")
        assert not [name for name, _ in self.attributes if name == "src" or name.startswith("on")]
        assert not re.search("[\u202e\x1b]", self.text)


def report(tmp_path, data, *flags):
    (tmp_path / "package").write_bytes(data)
    Kosa8(tmp_path / "no-home")(
        "evidence", "report", "package", "-o", "page.html", *flags, cwd=tmp_path
    )
    return tmp_path / "page.html"


def hostile_report(tmp_path):
    forged = Forgery(PACKAGE, AUDIT_KEY)
    for entry in forged.entries:
        entry["actor"] = entry["detail"][HOSTILE] = HOSTILE
    forged.find("sandbox.fork")["detail"]["sandboxes"][0]["name"] = HOSTILE
    forged.entries.append(
        forged.entries[0]
        | dict.fromkeys(["action", "target", "status", "time", "actor_kind"], HOSTILE)
    )
    forged.files["host.json"] = canonical(dict.fromkeys(["name", "version", "openssl"], HOSTILE))
    forged.manifest["exporter"] = HOSTILE
    forged.chain()
    return report(tmp_path, forged.finish())


def test_the_report_tells_the_story(tmp_path):
    markup = report(tmp_path, PACKAGE, *TRUST).read_text()
    sections = dict(re.findall(r"<h2 id=(\w+)>(.*?)(?=<h2|$)", markup, re.DOTALL))
    assert "Verified" in markup and "origin was not checked" not in markup
    for words in ("me@example.test", "first@example.test", "second@example.test", "dev-1"):
        assert words in sections["approvals"]
    assert "blocked.example.test" in sections["denials"] and "Done" not in sections["denials"]
    assert re.search(r">dev<.*<ul class=tree>.*>dev-1<.*wiped", sections["tree"])
    assert "reviewed" in sections["seals"] and "Make clones" in sections["timeline"]


def test_hostile_text_stays_text_in_the_report(tmp_path):
    page = Page(hostile_report(tmp_path).read_text())
    page.assert_inert()
    assert "origin was not checked" in page.text and "<script>document.title" in page.text


@pytest.mark.soak
def test_the_report_is_inert_and_legible_in_chromium(tmp_path):
    path = hostile_report(tmp_path)
    with contextlib.closing(Browser()) as browser:
        browser.open(path.as_uri())
        assert browser.complaints() == []
        assert browser.evaluate("document.title") == "kosa8 evidence report"
        assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
        assert browser.evaluate("performance.getEntriesByType('resource').length") == 0
        assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert browser.evaluate("document.querySelectorAll('body > h2').length") == 7
        assert "origin was not checked" in browser.text(".verdict")
        assert HOSTILE[:50] in browser.text(".tree .tree")
        assert "second@example.test" in browser.text("#approvals ~ table")
