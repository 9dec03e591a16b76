"""The real broker under call rules, with the test as its daemon: each way in, and the permit."""

import contextlib
import hashlib
import hmac
import json
import secrets
import socket
import ssl
import struct
import threading
import time

import pytest
from harness.broker import (
    UDP,
    Broker,
    fetch,
    placeholder_of,
    read_to_end,
    sandbox_authority,
    secure,
)

API, OTHER = "api.example.test", "other.example.test"
TOOLS = {
    "read": {"method": "GET", "host": API, "path": "/m/{id}"},
    "act": {"method": "POST", "host": API, "path": "/act"},
}
RULES = [{"tools": TOOLS, "rules": []}, None]
ROUTE = {"name": "api", "upstream": f"https://{API}", "secret": "KEY", "intercept": True}
JSON = {"Content-Type": "application/json"}
KEYED = {"Authorization": f"Bearer {placeholder_of('KEY')}"}
KEY = bytes(range(32))


def permit_for(digest, life_ms=5000, key=KEY):
    terms = [str(int(time.time() * 1000) + life_ms), secrets.token_hex(16)]
    fields = [text.encode() for text in ("kosa8 permit 1", *terms, digest)]
    signed = b"".join(struct.pack("!I", len(field)) + field for field in fields)
    return ".".join(["1", *terms, hmac.new(key, signed, hashlib.sha256).hexdigest()])


class Desk:
    """Answers a broker's questions. It denies the ID "no", and gives the rest permit(digest)."""

    def __init__(self, line):
        self.line, self.permit = line, permit_for
        self.calls, self.refused, self.outcomes = [], [], []
        threading.Thread(target=self.serve, daemon=True).start()

    def say(self, message):
        text = json.dumps(message).encode()
        self.line.sendall(struct.pack("!I", len(text)) + text)

    def answer(self, message):
        if "call" not in message:
            key = "refused" if "refused" in message else "outcome"
            (self.refused if key == "refused" else self.outcomes).append(message[key])
            return {}
        self.calls.append(message["call"]["as"][0])
        if self.calls[-1]["arguments"].get("id") == "no":
            return {"rule": "not-that", "code": "rules.denied", "message": "no"}
        return {"entry": len(self.calls), "permit": self.permit(message["call"]["digest"])}

    def serve(self):
        with contextlib.suppress(OSError), self.line.makefile("rb") as stream:
            self.say({"key": KEY.hex()})
            while head := stream.read(4):
                self.say(self.answer(json.loads(stream.read(int.from_bytes(head, "big")))))


@pytest.fixture
def governed():
    with contextlib.ExitStack() as stack:

        def start(**settings):
            values = {"KEY": "the-real-key"} if "routes" in settings else None
            broker = stack.enter_context(Broker(values, **{"rules": RULES} | settings))
            return broker, Desk(broker.rules_line)

        yield start


def rule_of(answer):
    return json.loads(answer.body)["error"]["rule"]


def tunnel(broker, authority):
    connection = broker.pinhole()
    connection.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
    assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    return connection


def test_every_way_in_is_judged(governed, internet):
    servers = internet.https(API), internet.http(API), internet.https(API, port=8443)
    broker, desk = governed(egress="any", routes=[ROUTE])
    trusted, address = sandbox_authority().path, servers[0].address
    ways = [
        lambda path: fetch(broker.open(address, 80), path, API.upper() + "."),
        lambda path: fetch(broker.connect_tls(API), path, API, KEYED),
        lambda path: fetch(broker.connect_tls(API), path, API),
        lambda path: fetch(broker.connect_tls(API, 8443), path, API),
        lambda path: fetch(broker.pinhole(), f"/api{path}", headers=KEYED),
        lambda path: fetch(broker.pinhole(), f"http://{API}{path}", API),
        lambda path: fetch(secure(tunnel(broker, f"{API}:443"), API, trusted), path, API),
        lambda path: fetch(tunnel(broker, f"{address}:80"), path, API),
    ]
    for way in ways:
        assert rule_of(way("/m/no")) == "not-that"
        assert rule_of(way("/other")) == "no-tool"
        assert way("/m/yes").status == 200
    assert [each.path for server in servers for each in server.requests] == ["/m/yes"] * len(ways)
    assert desk.refused == ["no-tool"] * len(ways)
    assert desk.outcomes == [1] * len(ways)


def test_its_address_is_no_way_round(governed, internet):
    plain, tls = internet.http(API), internet.https(API)
    raw, udp = internet.tcp(API, 22), internet.udp(API, 443)
    address, elsewhere = plain.address, internet.http(OTHER)
    internet.host("alias.example.test", address)
    broker, desk = governed(egress="any")

    assert rule_of(fetch(broker.open(address, 80), "/m/a", address)) == "no-tool"
    assert (
        rule_of(fetch(broker.connect("alias.example.test", 80), "/m/a", "alias.example.test"))
        == "no-tool"
    )
    for name in (address, "alias.example.test"):
        with pytest.raises((ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionResetError)):
            secure(broker.open(address, 443), name)
    opaque = broker.open(address, 22)
    opaque.sendall(b"\0\1\2 not HTTP\r\n")
    assert read_to_end(opaque) == b""
    assert broker.open(address, 443, UDP) is None
    assert (plain.connections, tls.connections, raw.connections, udp.datagrams) == ([], [], [], [])

    # Nor can another server answer in its name, and so make history.
    assert rule_of(fetch(broker.connect(OTHER, 80), "/m/a", API)) == "no-tool"
    assert fetch(broker.connect(OTHER, 80), "/free", OTHER).status == 200
    assert [each.path for each in elsewhere.requests] == ["/free"]
    assert desk.calls == []
    assert set(broker.denials()) == {"governed_host"}


def test_tls_is_ended_only_for_governed_hosts_and_their_neighbours(governed, internet):
    server, neighbour = internet.https(API), "next.example.test"
    internet.https(neighbour, port=8443, address=server.address)
    internet.https(OTHER)
    broker, _ = governed(allow=[API, OTHER, f"{neighbour}:8443"])
    assert fetch(secure(broker.connect(OTHER, 443), OTHER), "/", OTHER).status == 200
    assert fetch(broker.connect_tls(neighbour, 8443), "/", neighbour).status == 200
    fronted = fetch(broker.connect_tls(neighbour, 8443), "/m/a", API)
    assert json.loads(fronted.body)["error"]["code"] == "broker.wrong_name"


def test_what_was_judged_is_what_is_sent(governed, internet):
    server = internet.https(API)
    broker, desk = governed(routes=[ROUTE])

    def post(body, headers=JSON, target="/act"):
        return fetch(broker.connect_tls(API), target, API, KEYED | headers, "POST", body)

    large = json.dumps({"id": "a", "text": "x" * 200_000}).encode()
    assert (
        post(iter([large[:9], large[9:]]), JSON | {"X-HTTP-Method-Override": "PUT"}).status == 200
    )
    (request,) = server.requests
    assert (request.body, request.headers["Authorization"]) == (large, "Bearer the-real-key")
    assert "X-HTTP-Method-Override" not in request.headers
    assert desk.calls == [{"tool": "act", "arguments": json.loads(large)}]

    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    for answer in (
        post(b'{"id": "a", "id": "no"}'),
        post(b'{"id": "a"}', target="/act?id=no"),
        post(b'{"id": "a"}', JSON | {"Content-Encoding": "gzip"}),
        post(b'{"id": "a"}', JSON | {"content-type": "application/x-www-form-urlencoded"}),
        post(json.dumps({"text": "x" * (1 << 20)}).encode()),
        fetch(broker.connect_tls(API), "/m/a", API, upgrade),
    ):
        assert rule_of(answer) == "unreadable"
    assert len(server.requests) == 1


def test_nothing_is_sent_without_a_good_permit(governed, internet):
    server = internet.https(API)
    broker, desk = governed(routes=[ROUTE])
    given = []

    def read(permit):
        desk.permit = permit
        return fetch(broker.connect_tls(API), "/m/a", API, KEYED)

    assert read(lambda digest: given.append(permit_for(digest)) or given[0]).status == 200
    for bad in (
        lambda digest: given[0],
        lambda digest: None,
        lambda digest: permit_for(digest, life_ms=-1),
        lambda digest: permit_for(digest, key=bytes(32)),
        lambda digest: permit_for("0" * 64),
    ):
        assert rule_of(read(bad)) == "no-answer"
    assert desk.outcomes == [1] + [4] * 5, "succeeded, and then unsent"
    broker.rules_line.shutdown(socket.SHUT_RDWR)
    assert rule_of(read(permit_for)) == "no-answer"
    assert len(server.requests) == 1


def test_the_routes_limits_are_a_second_check(governed, internet):
    server = internet.https(API)
    broker, _ = governed(routes=[ROUTE | {"methods": ["GET"], "budget": 1}])
    statuses = [
        fetch(broker.connect_tls(API), target, API, KEYED, method).status
        for method, target in (("POST", "/act"), ("GET", "/m/no"), ("GET", "/m/a"), ("GET", "/m/a"))
    ]
    assert (statuses, len(server.requests)) == ([403, 403, 200, 429], 1)


def test_new_rules_cut_the_connections_that_they_could_not_judge(governed, internet):
    server, _ = internet.https(API), internet.https(OTHER)
    broker, _ = governed(allow=[API, OTHER], rules=[])
    early, unrelated = (secure(broker.connect(name, 443), name) for name in (API, OTHER))
    broker.configure(allow=[API, OTHER], rules=RULES)
    with pytest.raises(OSError):
        fetch(early, "/m/no", API)
    assert fetch(unrelated, "/", OTHER).status == 200
    assert server.requests == []
