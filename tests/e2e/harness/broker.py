"""The real kosa8-broker, with the caller as both its daemon and its kosa8-net."""

import functools
import http.client
import itertools
import json
import os
import socket
import ssl
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from .authority import Authority
from .product import BIN

SETTINGS, SECRET, FORGET, CAPTURE, GATEWAY, SYNC, SYNCED, EVENT = range(1, 9)
POLICY, RESOLVED, OPENED, RESET, _, RESOLVE, OPEN, DENIED = range(1, 9)
TCP, UDP = range(2)
PINHOLE = "198.19.88.4"
LINK_HEAD = struct.Struct("!5BII4sH")
Event = namedtuple("Event", "kind count name protocol method reason rule path data")
Answer = namedtuple("Answer", "status headers body")

sandbox_authority = functools.cache(Authority)


def placeholder_of(secret):
    return f"kosa8-{secret}-".ljust(54, "7")


class Broker:
    def __init__(self, secrets=None, **settings):
        self.control, their_control = socket.socketpair()
        self.link, their_link = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.rules_line, their_rules = socket.socketpair()
        with their_control, their_link, their_rules:
            script = 'exec "$0" 3<&0 4<&1 5<&2 </dev/null >/dev/null 2>&1'
            ends = {"stdin": their_control, "stdout": their_link, "stderr": their_rules}
            argv = ["sh", "-c", script, BIN / "kosa8-broker"]
            self.process = subprocess.Popen(argv, env={}, **ends)
        self.control.settimeout(20)
        self.link.settimeout(20)
        self.input = self.control.makefile("rb")
        self.numbers = itertools.count(1)
        self.events, self.resets = [], []
        self.configure(**settings)
        for name, value in (secrets or {}).items():
            self.set_secret(name, value)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        alive = self.process.poll() is None
        self.process.kill()
        self.process.wait()
        for each in (self.input, self.control, self.link, self.rules_line):
            each.close()
        assert alive, f"the broker ended with {self.process.returncode}"

    def tell(self, kind, body=b""):
        self.control.sendall(struct.pack("!BI", kind, len(body)) + body)

    def configure(self, **settings):
        own = sandbox_authority()
        secrets = [route["secret"] for route in settings.get("routes", ())]
        defaults = {
            "version": 1,
            "egress": "deny",
            "placeholders": {secret: placeholder_of(secret) for secret in secrets},
            "ca_certificates": Path(os.environ["SSL_CERT_FILE"]).read_text(),
            "authority": {"certificate": own.path.read_text(), "key": own.key.read_text()},
        }
        self.tell(SETTINGS, json.dumps(defaults | settings).encode())
        self.sync()

    def set_secret(self, name, value):
        self.tell(SECRET, bytes([len(name)]) + name.encode() + value.encode())
        self.sync()

    def sync(self):
        """Returns every event so far."""
        self.tell(SYNC, bytes(4))
        while True:
            kind, size = struct.unpack("!BI", self.input.read(5))
            body = self.input.read(size)
            if kind == SYNCED:
                return self.events
            texts, rest = [], body[17:]
            while rest:
                end = 2 + int.from_bytes(rest[:2], "big")
                texts.append(rest[2:end].decode())
                rest = rest[end:]
            self.events.append(Event(body[0], int.from_bytes(body[13:17], "big"), *texts))

    def denials(self):
        return [event.reason for event in self.sync() if event.kind == 1]

    def ask(self, kind, name="", address="0.0.0.0", port=0, protocol=TCP):
        number = next(self.numbers)
        head = LINK_HEAD.pack(1, kind, 0, protocol, 0, number, 0, socket.inet_aton(address), port)
        self.link.send(head + bytes([len(name)]) + name.encode() + b"\0")
        while True:
            data, fds, _, _ = socket.recv_fds(self.link, 1 << 18, 1)
            _, answer, _, _, _, about, *_ = LINK_HEAD.unpack_from(data)
            if answer == RESET:
                self.resets.append(about)
            elif about == number:
                return data[LINK_HEAD.size + 2 :], fds

    def resolve(self, name):
        packed = self.ask(RESOLVE, name)[0]
        return [socket.inet_ntoa(packed[at : at + 4]) for at in range(0, len(packed), 4)]

    def open(self, address, port, protocol=TCP):
        """A connected socket, or None if the broker refuses."""
        fds = self.ask(OPEN, address=address, port=port, protocol=protocol)[1]
        if not fds:
            return None
        connection = socket.socket(fileno=fds[0])
        connection.settimeout(20)
        return connection

    def connect(self, name, port):
        return self.open(self.resolve(name)[0], port)

    def connect_tls(self, name, port=443):
        """Trusts the sandbox's CA alone."""
        return secure(self.connect(name, port), name, sandbox_authority().path)

    def pinhole(self):
        return self.open(PINHOLE, 80)

    def status(self, key):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return int(next(line for line in lines if line.startswith(key)).split()[1])


def secure(connection, name, authority=None):
    context = ssl.create_default_context(cafile=authority or os.environ["SSL_CERT_FILE"])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context.wrap_socket(connection, server_hostname=name)


def send(connection, target, host=PINHOLE, headers=None, method="GET", body=None):
    """Returns the response, with its body still to be read."""
    client = http.client.HTTPConnection(host)
    client.sock = connection.dup() if type(connection) is socket.socket else connection
    client.request(method, target, body, {"Host": host} | (headers or {}))
    response = http.client.HTTPResponse(connection, method=method)
    if client.sock is not connection:
        client.sock.close()
    response.begin()
    return response


def fetch(connection, *args, **options):
    with send(connection, *args, **options) as response:
        return Answer(response.status, response.headers, response.read())


def read_to_end(connection):
    data = b""
    try:
        while piece := connection.recv(65536):
            data += piece
    except ConnectionResetError:
        pass
    return data
