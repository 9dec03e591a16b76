"""Sockets and programs in the namespace of the tests' own hosts, made by isolate.py."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

HOST_ADDRESS = "203.0.113.2"


def _ask(request, fds=()):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
        supervisor.connect(os.environ["KOSA8_TEST_OUTSIDE"])
        socket.send_fds(supervisor, [json.dumps(request).encode()], fds)
        data, received, _, _ = socket.recv_fds(supervisor, 4096, 1, socket.MSG_CMSG_CLOEXEC)
    reply = json.loads(data)
    if "error" in reply:
        raise OSError(reply["error"])
    return reply, received


def new_socket(kind=socket.SOCK_STREAM):
    """An IPv4 socket outside. It can bind any port of 192.0.2.0/24 and 198.51.100.0/24."""
    made = socket.socket(fileno=_ask({"make": "socket", "type": kind})[1][0])
    made.set_inheritable(False)
    return made


def bound_socket(address, port, kind=socket.SOCK_STREAM):
    """Bound outside, unless the address is loopback or the host's own."""
    on_host = address.startswith("127.") or address == HOST_ADDRESS
    made = socket.socket(socket.AF_INET, kind) if on_host else new_socket(kind)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind((address, port))
    return made


@contextlib.contextmanager
def program(argv, env=None, cwd=None, output=None):
    """Runs a server such as nginx outside while the block lasts. Yields its process ID."""
    request = {
        "make": "process",
        "argv": [str(word) for word in argv],
        "env": {**os.environ, **(env or {})},
        "cwd": str(cwd or Path.cwd()),
    }
    with open(os.devnull) as nothing:
        sink = output.fileno() if output else 2
        pid = _ask(request, [nothing.fileno(), sink, sink])[0]["pid"]
    try:
        yield pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


def start_as(uid, argv, env, fds):
    """Starts a program as another user, on three descriptors. OSError if the run cannot."""
    _ask({"make": "process", "argv": argv, "env": env, "cwd": "/", "uid": uid}, fds)


def small_disk(size):
    """An empty file system of `size` bytes, to fill up."""
    return Path(_ask({"make": "disk", "size": size})[0]["path"])
