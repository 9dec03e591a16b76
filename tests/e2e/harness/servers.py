"""Servers that record what reaches them."""

import contextlib
import http.client
import json
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import BinaryIO

from . import outside


class TcpServer:
    """Calls handler(socket) on a thread for each connection, and lists it in `connections`."""

    def __init__(self, name, address, port, handler, tls=None):
        self.name, self.address, self.handler = name, address, handler
        self.connections = []
        self._tls = tls
        self._open = set()
        self._listener = outside.bound_socket(address, port)
        self._listener.listen(1024)
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, peer = self._listener.accept()
                self.connections.append(peer)
                threading.Thread(target=self._run, args=(connection,), daemon=True).start()

    def _run(self, connection):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = stack.enter_context(self._tls.wrap_socket(connection, True))
            self._open.add(connection)
            stack.callback(self._open.discard, connection)
            self.serve(connection)

    def serve(self, connection):
        self.handler(connection)

    def close(self):
        for each in [self._listener, *self._open.copy()]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


class UdpServer:
    """Echoes, and lists what arrived in `datagrams`."""

    def __init__(self, name, address, port):
        self.name, self.address = name, address
        self.datagrams = []
        self._socket = outside.bound_socket(address, port, socket.SOCK_DGRAM)
        self.port = self._socket.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError), self._socket:
            while (received := self._socket.recvfrom(65536))[1]:
                self.datagrams.append(received[0])
                self._socket.sendto(*received)

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: http.client.HTTPMessage
    body: bytes
    connection: socket.socket = field(repr=False)
    stream: BinaryIO = field(repr=False)  # what follows the request on `connection`

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A dict as the body is sent as JSON. An iterator is sent in chunks, each as it comes."""

    body: bytes | str | dict | Iterable[bytes | str] = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def _as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def _read_body(stream, headers):
    if "chunked" not in headers.get("Transfer-Encoding", "").lower():
        return stream.read(int(headers.get("Content-Length", 0)))
    chunks = []
    while size := int(stream.readline().split(b";")[0].strip() or b"0", 16):
        chunks.append(stream.read(size))
        stream.readline()
    http.client.parse_headers(stream)
    return b"".join(chunks)


def _send(request, response):
    body, headers = response.body, dict(response.headers)
    if isinstance(body, dict):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    body = _as_bytes(body)
    whole = isinstance(body, bytes)
    headers |= {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
    lines = [f"HTTP/1.1 {response.status} {http.client.responses.get(response.status, 'Other')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    head = "\r\n".join([*lines, "", ""]).encode()
    if request.method == "HEAD":
        request.connection.sendall(head)
    elif whole:
        request.connection.sendall(head + body)
    else:
        request.connection.sendall(head)
        for chunk in filter(None, map(_as_bytes, body)):
            request.connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        request.connection.sendall(b"0\r\n\r\n")


class HttpServer(TcpServer):
    """Calls handler(Request), and lists each in `requests`.

    The handler returns a Response, or None if it used request.connection itself."""

    def __init__(self, name, address, port, handler=None, tls=None):
        self.requests = []
        handler = handler or (lambda request: Response(f"hello from {name}\n"))
        super().__init__(name, address, port, handler, tls)
        scheme, usual_port = ("https", 443) if tls else ("http", 80)
        self.url = f"{scheme}://{name}" + ("" if self.port == usual_port else f":{self.port}")

    def serve(self, connection):
        with connection.makefile("rb") as stream:
            while len(words := stream.readline().decode("latin-1").split()) == 3:
                if not words[2].startswith("HTTP/"):
                    return  # A TLS handshake's random bytes can make three words too.
                headers = http.client.parse_headers(stream)
                if headers.get("Expect", "").lower() == "100-continue":
                    connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = _read_body(stream, headers)
                request = Request(words[0], words[1], headers, body, connection, stream)
                self.requests.append(request)
                response = self.handler(request)
                if response is None:
                    return
                _send(request, response)
                if words[2] == "HTTP/1.0" or headers.get("Connection", "").lower() == "close":
                    return
