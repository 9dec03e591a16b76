"""One file in a tree stream, the format of the file routes."""

import struct
import time

from ._transport import Error

_MAGIC = b"kosa8 tree\n\0\1"
_ENTRY = struct.Struct(">cHqQQH")


def pack_file(content: bytes, mode: int) -> bytes:
    head = _ENTRY.pack(b"F", mode, time.time_ns(), 0, len(content), 0)
    return _MAGIC + head + content + _ENTRY.pack(b"E", 0, 0, 0, 0, 0)


def unpack_file(stream: bytes, path: str) -> bytes:
    start = len(_MAGIC) + _ENTRY.size
    if stream.startswith(_MAGIC) and len(stream) >= start:
        kind, _, _, _, size, name_size = _ENTRY.unpack_from(stream, len(_MAGIC))
        if kind == b"F" and name_size == 0 and len(stream) >= start + size:
            return stream[start : start + size]
    raise Error("file.invalid", f"{path} is not a file")
