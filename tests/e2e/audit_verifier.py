"""Verifies audit logs and signatures as docs/formats.md describes, using nothing of kosa8's."""

import hashlib
import hmac
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256, SHA384
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

EVENT = ["time", "actor_kind", "actor", "action", "target", "status"]
MEMBERS = ["v", "log", "key", "seq", *EVENT, "detail", "refs", "prev", "mac"]
KEY = rb'\{"v":1,"log":"([0-9a-f]{32})","key":"([0-9a-f]{16})","secret":"([0-9a-f]{64})"\}\n'
TIP = (
    rb'\{"v":1,"log":"(\w+)","key":"(\w+)","seq":(\d+),"entry":"(\w+)","first":(\d+),'
    rb'"size":(\d+),"mac":"(\w+)"\} *\n'
)
ANCHOR = (
    rb'\{"v":1,"log":"(\w+)","key":"(\w+)","seq":(\d+),"entry":"(\w+)","peaks":"(\w*)",'
    rb'"mac":"(\w+)"\}\n'
)
SIGNED = ["v", "log", "size", "root", "first", "retention_ms", "time"]
P256_ORDER = 2**256 - 2**224 + 2**192 - 0x4319055258E8617B0C46353D039CDAAF
P384_ORDER = 2**384 - 0x389CB27E0BC8D220A7E5F24DB74F58851313E695333AD68D


class RefusedError(Exception):
    pass


def require(condition: object, what: str) -> None:
    if not condition:
        raise RefusedError(what)


def fields(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4, "big") + value for value in values)


def mac(secret: bytes, *values: bytes) -> bytes:
    return hmac.new(secret, fields(*values), "sha256").hexdigest().encode()


def match_file(path: Path, pattern: bytes) -> tuple[bytes, ...]:
    found = re.fullmatch(pattern, path.read_bytes()) if path.is_file() else None
    if not found:
        raise RefusedError(path.name)
    return found.groups()


def spelled_values(line: bytes) -> list[bytes] | None:
    """An entry's values as the line spells them, or None if it is not an entry."""
    if not re.fullmatch(rb"[\x20-\x7f]*", line):
        return None
    text, at, values = line.decode(), 0, []
    for name in MEMBERS:
        opening = f'{"," if values else "{"}"{name}":'
        if not text.startswith(opening, at):
            return None
        start = at + len(opening)
        try:
            value, at = json.JSONDecoder().raw_decode(text, start)
        except ValueError:
            return None
        kind = {"v": int, "seq": int, "detail": dict, "refs": dict}.get(name, str)
        if not isinstance(value, kind):
            return None
        values.append(line[start + 1 : at - 1] if kind is str else line[start:at])
    return values if text[at:] == "}" else None


class Tree:
    """An RFC 9162 tree of `size` leaves, from the joined hex of its peaks."""

    def __init__(self, size: int = 0, peaks: str = "") -> None:
        require(len(peaks) == 64 * size.bit_count(), "peaks")
        self.size = size
        self.peaks = [bytes.fromhex(peaks[at : at + 64]) for at in range(0, len(peaks), 64)]

    def add(self, line: bytes) -> None:
        self.add_hash(hashlib.sha256(b"\0" + line).digest())

    def add_hash(self, node: bytes) -> None:
        carry = self.size
        while carry % 2:
            node, carry = hashlib.sha256(b"\1" + self.peaks.pop() + node).digest(), carry // 2
        self.peaks.append(node)
        self.size += 1

    def root(self) -> str:
        node = self.peaks[-1] if self.peaks else hashlib.sha256().digest()
        for peak in reversed(self.peaks[:-1]):
            node = hashlib.sha256(b"\1" + peak + node).digest()
        return node.hex()


def read_anchor(folder: Path, secret: bytes, ids: list[bytes]) -> tuple[Tree, bytes]:
    """The tree of the retired entries, and the MAC of the last."""
    if not (folder / "audit.anchor").exists():
        return Tree(), b"0" * 64
    *anchor, anchor_mac = match_file(folder / "audit.anchor", ANCHOR)
    authentic = mac(secret, b"kosa8 audit anchor", b"1", *anchor) == anchor_mac
    require(authentic and anchor[:2] == ids, "audit.anchor")
    return Tree(int(anchor[2]), anchor[4].decode()), anchor[3]


def lines_after(folder: Path, retired: int) -> Iterator[tuple[int | None, int, bytes]]:
    """Each line, after its segment's number (None in the open one) and its offset there."""
    closed = [(int(path.stem[6:]), path) for path in sorted(folder.glob("audit-*.jsonl"))]
    for first, path in [*closed, (None, folder / "audit.jsonl")]:
        if path.exists() and (first is None or first > retired):
            with path.open("rb") as lines:
                offset = 0
                for line in lines:
                    yield first, offset, line
                    offset += len(line)


def verify_log(folder: Path, checkpoint: dict[str, object] | None = None) -> int:
    """Returns the number of the last entry. `checkpoint` must have passed verify_checkpoint()."""
    log, key, secret_hex = match_file(folder / "audit.key", KEY)
    secret = bytes.fromhex(secret_hex.decode())
    require(mac(secret, b"kosa8 audit key", log)[:16] == key, "audit.key")
    tree, previous = read_anchor(folder, secret, [log, key])

    *tip, tip_mac = match_file(folder / "audit.head", TIP)
    require((folder / "audit.head").stat().st_size == 512 and tip[:2] == [log, key], "audit.head")
    require(mac(secret, b"kosa8 audit tip", b"1", *tip) == tip_mac, "audit.head")
    tip_seq, tip_end = int(tip[2]), (tip[3], int(tip[4]), int(tip[5]))
    tip_is_closed = (folder / f"audit-{int(tip[4]):020}.jsonl").is_file()
    require((folder / "audit.jsonl").is_file() or tip_is_closed, "audit.jsonl")

    first, root = 1, None
    for closed, offset, line in lines_after(folder, tree.size):
        number = tree.size + 1
        whole, values = line.endswith(b"\n"), spelled_values(line.removesuffix(b"\n"))
        authentic = values and mac(secret, b"kosa8 audit entry", *values[:-1]) == values[-1]
        expected = [b"1", log, key, b"%d" % number, previous]
        if not (whole and values and authentic and [*values[:4], values[-2]] == expected):
            unfinished = b"\0" in line or (not whole and (authentic or not values))
            require(number > tip_seq and unfinished and not closed, f"entry {number}")
            break
        first, previous = first if offset else number, values[-1]
        require(closed in (None, first), f"entry {number}")
        end = (previous, first, offset + len(line))
        require(number != tip_seq or end == tip_end, f"entry {number}")
        tree.add(line[:-1])
        root = tree.root() if checkpoint and number == checkpoint["size"] else root
    require(tree.size >= tip_seq, f"entry {tree.size + 1}")
    if checkpoint:
        require((checkpoint["log"], checkpoint["root"]) == (log.decode(), root), "checkpoint")
    return tree.size


def openssl(*arguments: str | Path) -> bytes:
    done = subprocess.run(["openssl", *arguments], capture_output=True, check=False)
    require(done.returncode == 0, f"openssl {arguments[0]}")
    return done.stdout


def load_key(key: Path | str) -> Any:
    """From a file, or from PEM."""
    return load_pem_public_key(key.read_bytes() if isinstance(key, Path) else key.encode())


def public_der(key: Path | str) -> bytes:
    return load_key(key).public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def key_id(key: Path | str) -> str:
    return hashlib.sha256(public_der(key)).hexdigest()


def ecdsa_der(signature: bytes, order: int) -> bytes:
    half = len(signature) // 2
    r, s = (int.from_bytes(part, "big") for part in (signature[:half], signature[half:]))
    require(2 * s < order, "high s")
    return encode_dss_signature(r, s)


def verify_envelope(
    envelope: dict[str, object], key: Path | str, purpose: str, payload: bytes
) -> None:
    algorithm, size, order, scheme = {
        44: ("ed25519", 64, None, []),
        91: ("ecdsa-p256-sha256", 64, P256_ORDER, [ECDSA(SHA256())]),
        120: ("ecdsa-p384-sha384", 96, P384_ORDER, [ECDSA(SHA384())]),
    }[len(public_der(key))]
    signature_hex = str(envelope.get("signature"))
    expected = {"v": 1, "purpose": purpose, "algorithm": algorithm, "key": key_id(key)}
    require(envelope == {**expected, "signature": signature_hex}, "envelope")
    require(re.fullmatch(f"[0-9a-f]{{{2 * size}}}", signature_hex), "envelope")

    signature = bytes.fromhex(signature_hex)
    header = [part.encode() for part in ("kosa8 signature", "1", purpose, algorithm, key_id(key))]
    try:
        load_key(key).verify(
            ecdsa_der(signature, order) if order else signature, fields(*header, payload), *scheme
        )
    except InvalidSignature:
        raise RefusedError("signature") from None


def verify_checkpoint(checkpoint: dict[str, Any], key: Path | str) -> None:
    require(checkpoint.keys() == {*SIGNED, "public_key", "signature"}, "checkpoint")
    payload = "".join(f"{checkpoint[name]}\n" for name in SIGNED).encode()
    verify_envelope(checkpoint["signature"], key, "audit-checkpoint", payload)
