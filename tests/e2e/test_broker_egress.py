"""The real kosa8-broker's own egress decisions, with the test as a kosa8-net that lies."""

import base64
import contextlib
import os
import select
import socket
import ssl
import struct
import time
from pathlib import Path

import pytest
from harness import Response, outside, wait_until
from harness.broker import UDP, Broker, fetch, read_to_end, secure, send

A, B = "a.example.test", "b.example.test"


@pytest.fixture(autouse=True)
def no_earlier_queries(internet):
    internet.dns.queries.clear()


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_small_records(hello):
    pieces = [hello[at : at + 7] for at in range(5, len(hello), 7)]
    return b"".join(hello[:3] + struct.pack("!H", len(piece)) + piece for piece in pieces)


def recorder(internet, name, port):
    """Returns a list that gains all that each connection sent, once it has ended."""
    received = []
    internet.tcp(name, port, lambda connection: received.append(read_to_end(connection)))
    return received


def test_it_takes_nobodys_word_for_a_destination(internet):
    allowed, other = internet.http(A), internet.http(B)
    other_port = internet.http(A, port=8080)
    with Broker(allow=[A]) as broker:
        assert broker.open(allowed.address, 80) is None, "no lookup has led there"
        assert broker.resolve(B) == []
        assert broker.open(other.address, 80) is None
        assert broker.connect(A, 8080) is None
        assert broker.connect(A, 443) is None, "nothing listens there"
        assert fetch(broker.connect(A, 80), "/", A).status == 200
    assert other.connections == other_port.connections == []
    assert B not in internet.dns.queries


def test_any_leaves_out_the_host_itself(internet):
    own = internet.http("own.example.test", address=outside.HOST_ADDRESS, port=0)
    loopback = internet.http("loop.example.test", address="127.0.0.1", port=0)
    internet.http(A)
    with Broker(egress="any") as broker:
        assert broker.open(own.address, own.port) is None
        assert broker.resolve(loopback.name) == []
        for address in ("127.0.0.1", "198.19.88.2"):
            assert broker.open(address, loopback.port) is None
        assert own.connections == loopback.connections == []
        assert fetch(broker.connect(A, 80), "/", A).status == 200
        broker.configure(egress="any", allow=[f"host:{loopback.port}"])
        assert fetch(broker.open("198.19.88.2", loopback.port), "/", "host").status == 200


@pytest.mark.parametrize("name", [A, B, None])
def test_sni_is_checked_however_it_is_split(internet, name):
    received = recorder(internet, A, 443)
    hello = in_small_records(client_hello(name))
    with Broker(allow=[A]) as broker, broker.connect(A, 443) as connection:
        connection.sendall(hello[:1])
        time.sleep(0.5)  # Long enough for the broker to think that the client awaits an answer.
        for at in range(1, len(hello), 3):
            with contextlib.suppress(BrokenPipeError):
                connection.sendall(hello[at : at + 3])
        connection.shutdown(socket.SHUT_WR)
        assert wait_until(lambda: received) == [hello if name == A else hello[:1]]
        assert broker.denials() == ([] if name == A else ["wrong_name"])


@pytest.mark.parametrize("name", [A, B])
def test_sni_is_checked_whatever_version_its_record_claims(internet, name):
    received = recorder(internet, A, 443)
    hello = b"\x16\x01" + client_hello(name)[2:]
    with Broker(allow=[A]) as broker, broker.connect(A, 443) as connection:
        connection.sendall(hello)
        connection.shutdown(socket.SHUT_WR)
        assert wait_until(lambda: received) == [hello if name == A else b""]


def test_host_is_checked_in_every_request_however_it_is_split(internet):
    server = internet.http(A)
    requests = [
        ["GET / HTTP/1.1\r\nHo", f"st: {B}\r\n\r\n"],
        ["G", f"ET / HTTP/1.1\r\nHost: {B}\r\n\r\n"],
        [f"\r\nGET / HTTP/1.1\r\nHost: {B}\r\n\r\n"],
        [f"{'M' * 40} / HTTP/1.1\r\nHost: {B}\r\n\r\n"],
        [f"GET http://{B}/ HTTP/1.1\r\nHost: {A}\r\n\r\n"],
        [f"CONNECT {B}:443 HTTP/1.1\r\nHost: {A}\r\n\r\n"],
        [f"GET /first HTTP/1.1\r\nHost: {A}\r\n\r\nGET / HTTP/1.1\r\nHost: {B}\r\n\r\n"],
    ]
    with Broker(allow=[A]) as broker:
        for pieces in requests:
            with broker.connect(A, 80) as connection:
                for index, piece in enumerate(pieces):
                    time.sleep(0.5 * index)
                    connection.sendall(piece.encode())
                assert b"HTTP/1.1 40" in read_to_end(connection), pieces
        with broker.connect(A, 80) as connection:
            connection.sendall(b"GE")
            time.sleep(0.5)
            connection.sendall(b"T /old HTTP/1.0\r\n\r\n")
            assert read_to_end(connection).endswith(f"hello from {A}\n".encode())
    assert [request.path for request in server.requests] == ["/first", "/old"]


def test_other_protocols_work_on_an_allowed_port(internet):
    def greet(connection):
        connection.sendall(b"220 ready\r\n")
        connection.sendall(read_to_end(connection))

    internet.tcp(A, 25, greet)
    internet.tcp(A, 443)
    internet.udp(A, 123)
    with Broker(allow=[A, f"{A}:25", f"{A}:123"]) as broker:
        with broker.connect(A, 25) as connection:
            assert connection.recv(100) == b"220 ready\r\n"
            connection.sendall(b"EHLO guest\r\n")
            connection.shutdown(socket.SHUT_WR)
            assert read_to_end(connection) == b"EHLO guest\r\n"
        for message in (b"\0\0\0\x08", b"ping", b"GET key\r\n", b"SSH-2.0-x\r\n"):
            with broker.connect(A, 443) as connection:
                connection.sendall(message)
                assert connection.recv(100) == message
        with broker.open(broker.resolve(A)[0], 123, UDP) as flow:
            flow.send(b"time?")
            assert flow.recv(100) == b"time?"


def test_revoking_ends_the_upstream_connection_whatever_net_does(internet):
    received = recorder(internet, A, 443)
    internet.tcp(B, 443)
    with Broker(allow=[A, B]) as broker:
        revoked, kept = broker.connect(A, 443), broker.connect(B, 443)
        revoked.sendall(b"\0")
        broker.configure(allow=[B])
        assert read_to_end(revoked) == b""
        wait_until(lambda: received)
        kept.sendall(b"\0")
        assert kept.recv(1) == b"\0"


def test_connect_is_judged_by_name_and_port(internet):
    allowed, plain, other = internet.https(A), internet.http(A), internet.https(B)
    with Broker(allow=[A]) as broker:
        for target in (f"{B}:443", f"{A}:22", f"{other.address}:443", "198.19.88.4:80"):
            assert fetch(broker.pinhole(), target, target, method="CONNECT").status == 403
        assert fetch(broker.pinhole(), f"http://{B}/", B).status == 403
        assert fetch(broker.pinhole(), f"http://{A}/x", A).status == 200

        def tunnel(name):
            connection = broker.pinhole()
            assert send(connection, f"{A}:443", f"{A}:443", method="CONNECT").status == 200
            return secure(connection, name)

        assert fetch(tunnel(A), "/", A).status == 200
        with pytest.raises(OSError):
            tunnel(B)
    assert (len(allowed.requests), plain.requests[0].path, other.connections) == (1, "/x", [])
    assert B not in internet.dns.queries


def test_a_download_rule_admits_fetches_alone(internet):
    servers = [internet.https(A), internet.http(A)]
    with Broker(downloads=[f"{A}:443", f"{A}:80"]) as broker:
        for connect in (lambda: broker.connect_tls(A), lambda: broker.connect(A, 80)):
            assert fetch(connect(), "/@scope%2fname", A).status == 200
            for method, body in (("PUT", "x"), ("POST", None), ("DELETE", None), ("GET", "x")):
                assert fetch(connect(), "/name", A, method=method, body=body).status == 403
        with broker.connect(A, 443) as connection:
            connection.sendall(b"\0another protocol")
            assert read_to_end(connection) == b""
    for server in servers:
        assert [request.path for request in server.requests] == ["/@scope%2fname"]
        assert len(server.connections) == 1


def test_a_company_proxy_carries_everything_but_its_exceptions(internet):
    hidden = internet.https("hidden.example.test", tls=internet.ca.server_context(A))
    excepted = internet.http(B)

    def proxy(request):
        if request.method != "CONNECT":
            return Response("from the proxy")
        with outside.new_socket() as far:
            far.connect((hidden.address, 443))
            request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {far: request.connection, request.connection: far}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)
        return None

    server = internet.http("proxy.example.test", proxy, port=3128)
    settings = {"address": f"{server.name}:3128", "bypass": [f".{B}"], "credentials": True}
    route = {"name": "r", "upstream": f"https://{A}", "secret": "KEY", "intercept": True}
    with Broker({"proxy-credentials": "me:pass"}, allow=[A, B], proxy=settings) as broker:
        assert fetch(secure(broker.connect(A, 443), A), "/", A).status == 200
        assert fetch(broker.connect(A, 80), "/p", A).body == b"from the proxy"
        assert fetch(broker.connect(B, 80), "/", B).status == 200
        assert broker.resolve("unlisted.example.test") == []
        broker.configure(routes=[route], proxy=settings)
        assert fetch(broker.connect_tls(A), "/", A).status == 200
    paths = [request.path for request in server.requests]
    assert paths == [f"{A}:443", f"http://{A}:80/p", f"{A}:443"]
    credentials = {request.headers["Proxy-Authorization"] for request in server.requests}
    assert credentials == {"Basic " + base64.b64encode(b"me:pass").decode()}
    assert "Proxy-Authorization" not in excepted.requests[0].headers
    assert "Proxy-Authorization" not in hidden.requests[1].headers


def test_fakenet_answers_and_records_and_never_dials(internet):
    real, name = internet.http(A), "never-asked.example.test"
    with Broker(egress="fakenet") as broker:
        assert fetch(broker.open(real.address, 80), "/a?b", A).status == 200
        assert (
            fetch(broker.connect_tls(name), "/up", name, method="POST", body="loot").status == 200
        )
        with broker.connect(name, 4444) as connection:
            connection.sendall(b"\x1b[2J")
            assert connection.recv(10) == b"\x1b[2J"
        faked = {(e.protocol, e.name, e.path, e.data) for e in broker.sync() if e.kind == 2}
    assert faked == {
        ("http", A, "/a?b", ""),
        ("dns", name, "", ""),
        ("https", name, "/up", "loot"),
        ("tcp", name, "", "\\x1b[2J"),
    }
    assert real.connections == []
    assert name not in internet.dns.queries


def test_it_is_confined_undumpable_and_leaves_no_thread_behind(internet):
    internet.http(A)
    with Broker(allow=[A]) as broker:
        process = Path(f"/proc/{broker.process.pid}")
        assert (broker.status("Seccomp:"), broker.status("NoNewPrivs")) == (2, 1)
        assert not os.access(process / "mem", os.R_OK)
        limits = (process / "limits").read_text().splitlines()
        assert next(line for line in limits if "core" in line).split()[4:6] == ["0", "0"]

        for connection in [broker.connect(A, 80) for _ in range(100)]:
            with connection:
                assert fetch(connection, "/", A).status == 200
        wait_until(lambda: broker.status("Threads") == 1)
