"""Verifies an evidence package as docs/formats.md describes, using nothing of kosa8's."""

import hashlib
import json
import re
from datetime import datetime, timedelta

import yaml
from audit_verifier import (
    ANCHOR,
    KEY,
    TIP,
    RefusedError,
    Tree,
    key_id,
    mac,
    require,
    spelled_values,
    verify_checkpoint,
    verify_envelope,
)

UNLISTED = {"manifest.json", "manifest.host.sig", "manifest.signer.sig"}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def canonical(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return text.encode() + b"\n"


def unpack(data):
    files, at = {}, 0
    while any(header := data[at : at + 512]):
        found = re.match(rb"([a-z0-9][a-z0-9.-]*)\0", header[:100])
        checksum = sum(header[:148] + b" " * 8 + header[156:])
        require(found and header[148:157] == b"%06o\0 0" % checksum and not header[345], "archive")
        name, size = found[1].decode(), int(header[124:135], 8)
        start, at = at + 512, at + 512 + size + -size % 512
        require(name not in files and not any(data[start + size : at]), "archive")
        files[name] = data[start : start + size]
    require(1024 <= len(data) - at <= 16384 and not any(data[at:]), "archive")
    return files


def holder(policy, signer):
    """The person under whom the policy lists that key ID, and the key."""
    denied = [name.lower() for name in policy.get("denied_signers", [])]
    for person in policy.get("people", []):
        for pem in person.get("keys", []):
            if key_id(pem) == signer and not {signer, person["email"].lower()} & set(denied):
                return person, pem
    raise RefusedError("signer")


def signed_by(policy, signer, purpose, payload):
    person, pem = holder(policy, signer["envelope"]["key"])
    verify_envelope(signer["envelope"], pem, purpose, payload)
    return person


class Verifier:
    """`trusted` is a PEM, `audit_key` the bytes of audit.key, and `against` a checkpoint."""

    def __init__(self, data, trusted=None, audit_key=None, against=None):
        self.files, self.audit_key, self.against = unpack(data), audit_key, against
        self.trusted = trusted and key_id(trusted)
        self.signers, self.policies, self.roots, self.grants, self.seal_keys = {}, {}, {}, {}, set()

    def failed_step(self):
        steps = [self.signature, self.digests, self.chain, self.hmacs, self.seals, self.approvals]
        for number, step in enumerate([*steps, self.references, self.keys], 1):
            try:
                step()
            except (RefusedError, LookupError, TypeError, ValueError):
                return number
        return None

    def signature(self):
        files = self.files
        has_signer = "key-signer.pub" in files or "manifest.signer.sig" in files
        for who in ["host", "signer"] if has_signer else ["host"]:
            pem, envelope = files[f"key-{who}.pub"].decode(), files[f"manifest.{who}.sig"]
            require(canonical(json.loads(envelope)) == envelope, "spelling")
            verify_envelope(json.loads(envelope), pem, "evidence", files["manifest.json"])
            self.signers[who] = key_id(pem)
        self.manifest = json.loads(files["manifest.json"])
        require(self.manifest["v"] == 1, "version")
        by_root = has_signer and self.trusted == self.manifest.get("trust_root")
        require(not self.trusted or self.trusted in self.signers.values() or by_root, "trust")

    def digests(self):
        actual = {name: sha256(data) for name, data in self.files.items() if name not in UNLISTED}
        require(actual == self.manifest["files"], "files")

    def chain(self):
        files, manifest, previous, tree = self.files, self.manifest, "0" * 64, Tree()
        if "audit.anchor" in files:
            anchor = json.loads(files["audit.anchor"])
            previous, tree = anchor["entry"], Tree(anchor["seq"], anchor["peaks"])
        self.retired, first, last = tree.size, manifest["first"], manifest["last"]
        earlier, run = (files[name].splitlines() for name in ("approvals.jsonl", "audit.jsonl"))
        self.lines = earlier + run
        require(all(map(spelled_values, self.lines)), "spelling")
        self.entries = [json.loads(line) for line in self.lines]
        for entry in self.entries:
            expected = (1, manifest["log"], manifest["key"])
            require((entry["v"], entry["log"], entry["key"]) == expected, "log")
        self.run = self.entries[len(earlier) :]
        require([entry["seq"] for entry in self.run] == list(range(first, last + 1)), "numbers")
        previous = previous if first == tree.size + 1 else self.run[0]["prev"]
        for entry in self.run:
            require(entry["prev"] == previous, "link")
            previous = entry["mac"]

        outside = re.findall(rb".{1,32}", files["audit.leaves"], re.DOTALL)
        leaves = [hashlib.sha256(b"\0" + line).digest() for line in self.lines]
        before = outside[: first - 1 - tree.size]
        for entry, leaf in zip(self.entries, leaves[: len(earlier)], strict=False):
            require(
                tree.size < entry["seq"] and before[entry["seq"] - 1 - tree.size] == leaf, "leaf"
            )
        roots = {tree.size: tree.root()}
        for leaf in before + leaves[len(earlier) :] + outside[len(before) :]:
            tree.add_hash(leaf)
            roots[tree.size] = tree.root()

        self.checkpoint, tip = json.loads(files["checkpoint.json"]), json.loads(files["audit.head"])
        verify_checkpoint(self.checkpoint, self.checkpoint["public_key"])
        require(self.checkpoint["first"] == self.retired + 1, "anchor")
        require(self.checkpoint["size"] == tree.size == tip["seq"], "size")
        require(tree.size > last or tip["entry"] == previous, "tip")
        for kept in filter(None, [self.checkpoint, self.against]):
            require((kept["log"], kept["root"]) == (manifest["log"], roots[kept["size"]]), "root")

    def hmacs(self):
        if not self.audit_key:
            return
        log, key, secret = re.fullmatch(KEY, self.audit_key).groups()
        require((log.decode(), key.decode()) == (self.manifest["log"], self.manifest["key"]), "key")
        signed = [(b"kosa8 audit entry", *spelled_values(line)) for line in self.lines]
        for name, pattern, label in [("head", TIP, b"tip"), ("anchor", ANCHOR, b"anchor")]:
            if f"audit.{name}" in self.files:
                values = re.fullmatch(pattern, self.files[f"audit.{name}"]).groups()
                signed.append((b"kosa8 audit " + label, b"1", *values))
        for *values, claimed in signed:
            require(mac(bytes.fromhex(secret.decode()), *values) == claimed, "mac")

    def having(self, *actions):
        return [entry for entry in self.entries if entry["action"] in actions]

    def seals(self):
        for entry in self.having("seal.record"):
            detail = entry["detail"]
            statement = detail["statement"].encode()
            verify_envelope(detail["envelope"], detail["public_key"], "seal", statement)
            require(json.loads(statement)["sandbox"] == entry["target"], "target")
            self.seal_keys.add(key_id(detail["public_key"]))

    def approvals(self):
        for name in (name for name in self.files if name.startswith("policy-")):
            kept = json.loads(self.files[name])
            text, root = kept["policy"].encode(), key_id(kept["root"])
            require(name == f"policy-{sha256(text)}.json", "digest")
            envelope = {each["key"]: each for each in kept["signatures"]}[root]
            verify_envelope(envelope, kept["root"], "policy", text)
            self.policies[sha256(text)], self.roots[sha256(text)] = yaml.safe_load(text), root
        for entry in self.having("approval.granted", "approval.consumed"):
            if entry["action"] == "approval.granted":
                self.grants[entry["target"]] = entry
            if grant := self.grants.get(entry["target"]):
                self.count(grant["detail"]["record"], entry)

    def count(self, record, entry):
        detail, request = entry["detail"], record["request"].encode()
        policy = self.policies[detail["policy"]]
        require(sha256(request) == entry["target"], "ID")
        requester = signed_by(policy, record["requester"], "request", request)["email"].lower()
        require(requester == json.loads(request)["requester"] == detail["requester"], "requester")
        names = []
        for signer in record["approvers"]:
            try:
                person = signed_by(policy, signer, "approval", entry["target"].encode())
            except RefusedError:
                continue
            if person.get("approver") and person["email"].lower() not in [requester, *names]:
                names.append(person["email"].lower())
        require(names == detail["approvers"] and len(names) >= max(detail["needed"], 1), "quorum")

    def references(self):
        named = {self.manifest.get("opening_policy"), self.manifest.get("policy")}
        installs = [entry for entry in self.having("policy.install") if entry["status"] == "ok"]
        named |= {entry["detail"]["sha256"] for entry in installs}
        require(named - {None} <= self.policies.keys(), "policies")
        self.policies_in_force()
        intents, spent, unused = set(), set(), {}
        for entry in self.entries:
            refs, detail = entry["refs"], entry["detail"]
            if entry["action"] == "approval.consumed":
                known = entry["target"] in self.grants or not self.retired
                name = self.spend(entry, spent).get("name") if known else None
                unused[entry["seq"]] = (entry["target"], detail["action"], name)
            elif entry["status"] == "intent":
                intents.add(entry["seq"])
                if "approval" in refs and not 0 < refs["consumed"] <= self.retired:
                    approval, action, name = unused.pop(refs["consumed"])
                    require((approval, action) == (refs["approval"], entry["action"]), "use")
                    require(name in (None, entry["target"]), "target")
            elif refs.get("intent", 0) >= self.manifest["first"]:
                require(refs["intent"] in intents, "intent")

    def policies_in_force(self):
        current, former, until = self.manifest.get("opening_policy"), None, None
        for entry in self.run:
            detail = entry["detail"]
            if (entry["action"], entry["status"]) == ("policy.install", "ok"):
                former, current = current, detail["sha256"]
                until = datetime.fromisoformat(entry["time"]) + timedelta(minutes=1)
            elif entry["action"] in ("approval.granted", "approval.consumed") and current:
                named, time = detail["policy"], datetime.fromisoformat(entry["time"])
                if named in self.policies:
                    require(named == current or (named == former and time <= until), "in force")

    def spend(self, entry, spent):
        grant, step = self.grants[entry["target"]], entry["detail"]["step"]
        request = json.loads(grant["detail"]["record"]["request"])
        late = datetime.fromisoformat(entry["time"]) - datetime.fromisoformat(request["expires"])
        require(grant["seq"] < entry["seq"] and late <= timedelta(minutes=1), "time")
        require(step >= 0 and request["steps"][step]["action"] == entry["detail"]["action"], "step")
        require((entry["target"], step) not in spent, "replay")
        spent.add((entry["target"], step))
        return request["steps"][step]

    def keys(self):
        files, current = self.files, self.manifest.get("policy")
        checkpoint_key = key_id(files["key-checkpoint.pub"].decode())
        require(key_id(self.checkpoint["public_key"]) == checkpoint_key, "checkpoint")
        require(
            all(each == key_id(files["key-seal.pub"].decode()) for each in self.seal_keys), "seal"
        )
        require(self.roots.get(current) == self.manifest.get("trust_root"), "root")
        policy = self.policies.get(current, {})
        wanted = [email.lower() for email in policy.get("evidence", {}).get("signers", [])]
        if wanted or (self.trusted and self.trusted not in self.signers.values()):
            person, _ = holder(policy, self.signers["signer"])
            require(not wanted or person["email"].lower() in wanted, "signer")
