"""Just enough of docs/guest-protocol.md to drive kosa8-guestd without kosa8d."""

import os
import socket
import struct
import time
from collections.abc import Sequence

MARKER = b"\xf5kosa8\xc0restart\xc1\xfe"
CREDIT, REQUEST, STDOUT, STDERR, END = 1, 3, 16, 17, 19
RUN, MOUNT, WAKE = 1, 2, 4


def _string(text: str) -> bytes:
    return text.encode() + b"\0"


class Guest:
    def __init__(self, connection: socket.socket) -> None:
        """Returns once the guest answers."""
        self.connection, self.input, self.stream = connection, connection.makefile("rb"), 0
        nonce = os.urandom(16)
        connection.sendall(MARKER + nonce + struct.pack(">HH", 1, 1))
        seen = b""
        while not seen.endswith(MARKER + nonce):
            seen += self._read(1)
        self._read(4)

    def _read(self, size: int) -> bytes:
        data = self.input.read(size)
        if len(data) < size:
            raise ConnectionError("the machine has ended")
        return data

    def _send(self, kind: int, stream: int, payload: bytes) -> None:
        self.connection.sendall(struct.pack(">HIB", len(payload), stream, kind) + payload + b"\n")

    def _request(self, operation: int, argv: Sequence[str] = (), user: str = "") -> str:
        self.stream += 1
        fields = [
            struct.pack(">BQBHHQ", operation, int(time.time() * 1e6), 0, 0, 0, 0),
            _string(user) + _string(""),
            struct.pack(">I", len(argv)) + b"".join(map(_string, argv)) + struct.pack(">I", 0),
            _string("stock") + _string("0" * 32) + bytes([64]) + os.urandom(64),
        ]
        self._send(REQUEST, self.stream, b"".join(fields))
        output = b""
        while True:
            size, stream, kind = struct.unpack(">HIB", self._read(7))
            payload = self._read(size + 1)[:-1]
            if kind in (STDOUT, STDERR):
                output += payload
                self._send(CREDIT, stream, struct.pack(">I", size))
            elif kind == END and stream == self.stream:
                if payload[0] != 0:
                    raise RuntimeError(f"{argv} failed: {payload!r} {output!r}")
                return output.decode()

    def mount(self) -> None:
        self._request(MOUNT)
        self._request(WAKE)

    def run(self, *argv: str, user: str = "") -> str:
        """Returns both streams, and raises unless the command succeeds."""
        return self._request(RUN, argv, user)
