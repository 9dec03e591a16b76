"""Plays OpenShell's gateway and supervisors to `kosa8 rules serve`, through a real gRPC client."""

import base64
import json
import subprocess
import time
import uuid

import grpc
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness.authority import Authority

SERVICE = "/openshell.middleware.v1.SupervisorMiddleware/"
RESPONSES = "/openshell.middleware.v1.HttpResponsePreReturn/Evaluate"
HOST = "edr.example.test"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    """Protobuf from {number: value}, where a list repeats the field and a dict is a message."""
    encoded = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += varint(number << 3) + varint(value)
                continue
            value = encode(value) if isinstance(value, dict) else value
            value = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def decode(data):
    """{number: [values]}, leaving messages as bytes."""

    def take_varint():
        byte = rest.pop(0)
        return byte if byte < 128 else byte & 127 | take_varint() << 7

    fields, rest = {}, bytearray(data)
    while rest:
        tag, value = take_varint(), take_varint()
        if tag & 7 == 2:
            value, rest = bytes(rest[:value]), rest[value:]
        fields.setdefault(tag >> 3, []).append(value)
    return fields


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Hook:
    def __init__(self, kosa8, rules, folder):
        self.kosa8, self.rules, self.state = kosa8, rules, folder / "state"
        self.authority, self.key = Authority(), Ed25519PrivateKey.generate()
        self.public = folder / "jwt.pub"
        self.public.write_bytes(
            self.key.public_key().public_bytes(
                serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
            )
        )
        self.start()

    def start(self):
        certificate, key = self.authority.issue("127.0.0.1")
        self.process = self.kosa8.popen(
            *["rules", "serve", self.rules, "--listen", "127.0.0.1:0", "--state", self.state],
            *["--tls-cert", certificate, "--tls-key", key],
            *["--gateway-id", "main", "--gateway-key", self.public],
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().split()[-1]
        trust = grpc.ssl_channel_credentials(self.authority.path.read_bytes())
        self.channel = grpc.secure_channel(self.address, trust)

    def kill(self):
        self.channel.close()
        self.process.kill()
        self.process.communicate()

    def token(self, sandbox=None, key=None, head=None, **changes):
        now = int(time.time())
        claims = {
            "iss": "openshell-gateway:main",
            "aud": "urn:openshell:extension:middleware:kosa8",
            "iat": now,
            "exp": now + 600,
            "caller_kind": "supervisor" if sandbox else "gateway",
            **({"sandbox_id": sandbox} if sandbox else {}),
            **changes,
        }
        head = {"alg": "EdDSA", "typ": "openshell-ext+jwt", "kid": "1", **(head or {})}
        signed = ".".join(base64url(json.dumps(part).encode()) for part in (head, claims))
        signature = base64url((key or self.key).sign(signed.encode()))
        return [("authorization", f"Bearer {signed}.{signature}")]

    def call(self, method, message, token):
        send = self.channel.unary_unary(SERVICE + method)
        return send(encode(message), metadata=token, timeout=60)

    def request(self, sandbox, method, path, body=b"", headers=(), token=None):
        """The request's ID, and its permit or the reason why it was denied."""
        identity = {1: str(uuid.uuid4()), 2: sandbox}
        headers = [("content-type", "application/json"), *headers] if body else headers
        message = {
            1: 1,
            2: identity,
            4: {1: "https", 2: HOST, 3: 443, 4: method, 5: path},
            5: [{1: name, 2: value} for name, value in headers],
            6: body,
        }
        token = self.token(sandbox) if token is None else token
        answer = decode(self.call("EvaluateHttpRequest", message, token))
        if answer[1] == [2]:
            assert 5 not in answer
            return identity, None, answer[8][0].decode()
        write = decode(decode(answer[5][0])[1][0])
        assert (answer[1], write[1], write[3]) == (
            [1],
            [b"x-openshell-middleware-kosa8-permit"],
            [2],
        )
        return identity, write[2][0].decode(), None

    def respond(self, identity, status, headers=()):
        preflight = {1: identity, 3: status, 4: [{1: name, 2: value} for name, value in headers]}
        events = [encode({1: preflight}), encode({3: {1: 1}})]
        send = self.channel.stream_stream(RESPONSES)
        return list(send(iter(events), metadata=self.token(identity[2]), timeout=60))
