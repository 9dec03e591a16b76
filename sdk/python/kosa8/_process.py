"""A running command, over kosa8-stream/1."""

import contextlib
import json
import socket
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ._transport import Error, error_from

_STDIN, _STDOUT, _STDERR, _EXIT, _RESIZE, _SIGNAL = range(6)
_HEAD = struct.Struct(">BI")
_MAX_PAYLOAD = 65536


@dataclass(frozen=True)
class Output:
    stream: Literal["stdout", "stderr"]
    data: bytes


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """The standard output, decoded."""
        return self.stdout.decode(errors="replace")


class Process:
    """Iterate over it for output as it comes; `status` is then set. Closing it hangs up."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._reader = connection.makefile("rb")
        self._sending = threading.Lock()
        self.status: int | None = None

    def _send(self, kind: int, payload: bytes) -> None:
        # A command may end without reading its input. Its exit frame says how it went.
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(_HEAD.pack(kind, len(payload)) + payload)

    def write(self, data: bytes | str) -> None:
        """Blocks while the command does not read."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data), _MAX_PAYLOAD):
            self._send(_STDIN, data[start : start + _MAX_PAYLOAD])

    def end_input(self) -> None:
        self._send(_STDIN, b"")

    def signal(self, number: int) -> None:
        self._send(_SIGNAL, bytes([number]))

    def resize(self, rows: int, columns: int) -> None:
        self._send(_RESIZE, struct.pack(">HH", rows, columns))

    def _read(self, size: int) -> bytes:
        with contextlib.suppress(OSError):
            if len(data := self._reader.read(size)) == size:
                return data
        self.close()
        raise Error("daemon.lost", "the daemon went away before the command ended")

    def __iter__(self) -> Iterator[Output]:
        while self.status is None:
            kind, size = _HEAD.unpack(self._read(_HEAD.size))
            payload = self._read(size)
            if kind in (_STDOUT, _STDERR):
                yield Output("stdout" if kind == _STDOUT else "stderr", payload)
            elif kind == _EXIT:
                end = json.loads(payload)
                self.status = end["status"]
                self.close()
                if end.get("error"):
                    raise error_from(end)

    def finish(self, input: bytes | str | None = None, max_output: int = 256 << 20) -> Result:
        """Sends all of `input`, and gathers the rest of the output."""

        def feed(data: bytes | str) -> None:
            self.write(data)
            self.end_input()

        gathered = {"stdout": bytearray(), "stderr": bytearray()}
        with self:
            if input is not None:
                threading.Thread(target=feed, args=(input,), daemon=True).start()
            for output in self:
                gathered[output.stream] += output.data
                if sum(map(len, gathered.values())) > max_output:
                    raise Error(
                        "output.too_large",
                        f"the command wrote more than {max_output} bytes",
                        "Raise max_output, or read the output as a stream.",
                    )
        return Result(self.status or 0, bytes(gathered["stdout"]), bytes(gathered["stderr"]))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self._reader.close()
        self._connection.close()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
