"""Verifies audit logs and signatures as docs/formats.md describes, using nothing of kosa8's."""

import hashlib
import hmac
import json
import re
import subprocess
import tempfile
from pathlib import Path

EVENT = ["time", "actor_kind", "actor", "action", "target", "status"]
MEMBERS = ["v", "log", "key", "seq", *EVENT, "detail", "refs", "prev", "mac"]
KEY = rb'\{"v":1,"log":"([0-9a-f]{32})","key":"([0-9a-f]{16})","secret":"([0-9a-f]{64})"\}\n'
TIP = (
    rb'\{"v":1,"log":"(\w+)","key":"(\w+)","seq":(\d+),"entry":"(\w+)","first":(1),'
    rb'"size":(\d+),"mac":"(\w+)"\} *\n'
)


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


def verify_log(folder: Path) -> int:
    """Returns the number of entries."""
    log, key, secret_hex = match_file(folder / "audit.key", KEY)
    secret = bytes.fromhex(secret_hex.decode())
    require(mac(secret, b"kosa8 audit key", log)[:16] == key, "audit.key")

    *tip, tip_mac = match_file(folder / "audit.head", TIP)
    require((folder / "audit.head").stat().st_size == 512 and tip[:2] == [log, key], "audit.head")
    require(mac(secret, b"kosa8 audit tip", b"1", *tip) == tip_mac, "audit.head")
    tip_seq, tip_end = int(tip[2]), (tip[3], int(tip[5]))

    require((folder / "audit.jsonl").is_file(), "audit.jsonl")
    count, previous, offset = 0, b"0" * 64, 0
    with (folder / "audit.jsonl").open("rb") as lines:
        for line in lines:
            whole, values = line.endswith(b"\n"), spelled_values(line.removesuffix(b"\n"))
            authentic = values and mac(secret, b"kosa8 audit entry", *values[:-1]) == values[-1]
            expected = [b"1", log, key, b"%d" % (count + 1), previous]
            if not (whole and values and authentic and [*values[:4], values[-2]] == expected):
                unfinished = b"\0" in line or (not whole and (authentic or not values))
                require(count >= tip_seq and unfinished, f"entry {count + 1}")
                break
            count, previous, offset = count + 1, values[-1], offset + len(line)
            require(count != tip_seq or (previous, offset) == tip_end, f"entry {count}")
    require(count >= tip_seq, f"entry {count + 1}")
    return count


def openssl(*arguments: str | Path) -> bytes:
    done = subprocess.run(["openssl", *arguments], capture_output=True, check=False)
    require(done.returncode == 0, f"openssl {arguments[0]}")
    return done.stdout


def public_der(public_key: Path) -> bytes:
    return openssl("pkey", "-pubin", "-in", public_key, "-outform", "DER")


def ecdsa_der(signature: bytes, curve: str) -> bytes:
    described = openssl("ecparam", "-name", curve, "-param_enc", "explicit", "-text", "-noout")
    order = int(re.sub(rb"[\s:]", b"", described.split(b"Order")[1].split(b"Cofactor")[0]), 16)
    half = len(signature) // 2
    r, s = (int.from_bytes(part, "big") for part in (signature[:half], signature[half:]))
    require(2 * s < order, "high s")
    numbers = [number.to_bytes(number.bit_length() // 8 + 1, "big") for number in (r, s)]
    body = b"".join(bytes([2, len(number)]) + number for number in numbers)
    return bytes([0x30, len(body)]) + body


def verify_envelope(envelope: dict[str, object], key: Path, purpose: str, payload: bytes) -> None:
    der = public_der(key)
    algorithm, curve, size = {
        44: ("ed25519", None, 64),
        91: ("ecdsa-p256-sha256", "prime256v1", 64),
        120: ("ecdsa-p384-sha384", "secp384r1", 96),
    }[len(der)]
    key_id = hashlib.sha256(der).hexdigest()
    signature_hex = str(envelope.get("signature"))
    expected = {"v": 1, "purpose": purpose, "algorithm": algorithm, "key": key_id}
    require(envelope == {**expected, "signature": signature_hex}, "envelope")
    require(re.fullmatch(f"[0-9a-f]{{{2 * size}}}", signature_hex), "envelope")

    signature = bytes.fromhex(signature_hex)
    header = [part.encode() for part in ("kosa8 signature", "1", purpose, algorithm, key_id)]
    with tempfile.TemporaryDirectory() as folder:
        message_file, signature_file = Path(folder, "message"), Path(folder, "signature")
        message_file.write_bytes(fields(*header, payload))
        signature_file.write_bytes(ecdsa_der(signature, curve) if curve else signature)
        digest = ["-digest", algorithm.rsplit("-", 1)[1]] if curve else []
        inputs = ["-inkey", str(key), "-in", str(message_file), "-sigfile", str(signature_file)]
        openssl("pkeyutl", "-verify", "-pubin", "-rawin", *digest, *inputs)
