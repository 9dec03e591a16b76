"""Rebuilds an evidence package as someone could who holds every key on the host."""

import io
import json
import tarfile

from audit_verifier import MEMBERS, SIGNED, Tree, fields, key_id, mac, spelled_values
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from evidence_verifier import UNLISTED, canonical, sha256, unpack

KEY = Ed25519PrivateKey.generate()
PEM = KEY.public_key().public_bytes(
    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
)


def sign(purpose, payload):
    header = {"purpose": purpose, "algorithm": "ed25519", "key": key_id(PEM.decode())}
    message = fields(b"kosa8 signature", b"1", *map(str.encode, header.values()), payload)
    return {"v": 1, **header, "signature": KEY.sign(message).hex()}


def pack(members):
    """From pairs of a name or a TarInfo, and bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def spell(entry):
    return json.dumps({name: entry[name] for name in MEMBERS}, separators=(",", ":")).encode()


class Forgery:
    """Change `entries`, `files` or `manifest`, then call finish(). For a whole log alone."""

    def __init__(self, data, audit_key):
        self.files = {name: each for name, each in unpack(data).items() if "signer" not in name}
        self.manifest = json.loads(self.files["manifest.json"])
        self.entries = [json.loads(line) for line in self.files["audit.jsonl"].splitlines()]
        self.secret = self.tip_secret = bytes.fromhex(json.loads(audit_key)["secret"])
        self.files["key-checkpoint.pub"] = self.files["key-host.pub"] = PEM

    def find(self, action, status="ok"):
        return next(e for e in self.entries if (e["action"], e["status"]) == (action, status))

    def chain(self):
        previous, tree, lines = "0" * 64, Tree(), b""
        for number, entry in enumerate(self.entries, 1):
            entry |= {"seq": number, "prev": previous}
            values = spelled_values(spell(entry))[:-1]
            entry["mac"] = previous = mac(self.secret, b"kosa8 audit entry", *values).decode()
            tree.add(spell(entry))
            lines += spell(entry) + b"\n"
        tip = json.loads(self.files["audit.head"]) | {"seq": tree.size, "entry": previous}
        values = [str(value).encode() for value in tip.values()][:-1]
        tip["mac"] = mac(self.tip_secret, b"kosa8 audit tip", *values).decode()
        checkpoint = json.loads(self.files["checkpoint.json"])
        checkpoint |= {"size": tree.size, "root": tree.root(), "public_key": PEM.decode()}
        payload = "".join(f"{checkpoint[name]}\n" for name in SIGNED).encode()
        checkpoint["signature"] = sign("audit-checkpoint", payload)
        self.manifest["last"] = tree.size
        self.files |= {
            "audit.jsonl": lines,
            "audit.leaves": b"",
            "audit.head": json.dumps(tip, separators=(",", ":")).encode().ljust(511) + b"\n",
            "checkpoint.json": canonical(checkpoint),
        }

    def finish(self):
        listed = {name: sha256(data) for name, data in self.files.items() if name not in UNLISTED}
        manifest = canonical(self.manifest | {"files": listed})
        signature = canonical(sign("evidence", manifest))
        return pack(
            (self.files | {"manifest.json": manifest, "manifest.host.sig": signature}).items()
        )
