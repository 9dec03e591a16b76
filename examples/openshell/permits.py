"""What a proxy behind OpenShell does with kosa8's permits. docs/openshell.md gives the bytes."""

import hashlib
import hmac
import secrets
import threading
import time

LIFE_MS = 5000


def _joined(*fields: str | bytes) -> bytes:
    encoded = [field.encode() if isinstance(field, str) else field for field in fields]
    return b"".join(len(field).to_bytes(4, "big") + field for field in encoded)


def _now() -> int:
    return time.time_ns() // 1_000_000


def request_digest(
    method: str, host: str, port: int, target: str, content_type: str, body: bytes
) -> str:
    fields = _joined("http", method, host, str(port), target, content_type, body)
    return hashlib.sha256(fields).hexdigest()


class Permits:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._used: dict[str, int] = {}
        self._lock = threading.Lock()

    def _make(self, expires: str, nonce: str, digest: str) -> str:
        mac = hmac.digest(self._key, _joined("kosa8 permit 1", expires, nonce, digest), "sha256")
        return f"1.{expires}.{nonce}.{mac.hex()}"

    def redeem(self, permit: str, digest: str) -> bool:
        """Whether to attach the credential. A missing permit is an empty one."""
        _, expires, nonce, *_ = [*permit.split("."), "", ""]
        if not hmac.compare_digest(permit.encode(), self._make(expires, nonce, digest).encode()):
            return False
        with self._lock:
            now = _now()
            self._used = {used: end for used, end in self._used.items() if end > now}
            if nonce in self._used or int(expires) <= now:
                return False
            self._used[nonce] = int(expires)
            return True

    def unsent_report(self, permit: str) -> str:
        """Tells the hook that this permit's request never left the proxy."""
        digest = hashlib.sha256(f"unsent {permit}".encode()).hexdigest()
        return self._make(str(_now() + LIFE_MS), secrets.token_hex(16), digest)
