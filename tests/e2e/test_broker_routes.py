"""Routes and secrets in the real kosa8-broker, with the test as a hostile guest."""

import base64
import gzip
import hashlib
import http.client
import json
import os
import socket
import struct
import threading
import time
import urllib.parse

import pytest
from harness import Response
from harness.authority import Authority
from harness.broker import FORGET, Broker, fetch, placeholder_of, read_to_end, secure, send

# ASan keeps freed memory, and turns mlock() into nothing.
UNDER_ASAN = os.environ.get("KOSA8_TEST_SANITIZER") == "asan"
KEY = "sk-real/0123456789+abcdefghijklmnop"
FAKE = placeholder_of("KEY")
API = "api.example.test"
AUTH = {"x-api-key": FAKE}
BEARER = {"Authorization": f"Bearer {FAKE}"}
MODEL = {"name": "m", "upstream": f"https://{API}", "secret": "KEY", "header": "x-api-key"}
LIMITED = MODEL | {"methods": ["POST"], "paths": ["/v1/messages", "/v1/models/*"]}
INTERCEPTED = {"name": "s", "upstream": f"https://{API}", "secret": "KEY", "intercept": True}


def broker_with(*routes, **settings):
    return Broker({"KEY": KEY}, routes=list(routes), **settings)


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def reason(answer):
    return json.loads(answer.body)["error"]["code"].removeprefix("broker.")


def test_the_real_key_is_added_and_connections_are_kept(internet):
    server = internet.https(API)
    with broker_with(LIMITED) as broker:
        for connection in (broker.pinhole(), broker.pinhole()):
            for target in ("/m/v1/messages?beta=true", "/m//v1/x/../%6dessages?beta=true"):
                headers = AUTH | {"anthropic-beta": "a,b", "X-HTTP-Method-Override": "DELETE"}
                headers["X_HTTP_Method_Override"] = "DELETE"
                answer = fetch(connection, target, headers=headers, method="POST", body=FAKE)
                assert answer.status == 200
    assert len(server.requests) == 4
    assert len(server.connections) <= 2
    for request in server.requests:
        assert (request.path, request.body) == ("/v1/messages?beta=true", FAKE.encode())
        assert request.headers.get_all("x-api-key") == [KEY]
        assert (request.headers["Host"], request.headers["anthropic-beta"]) == (API, "a,b")
        assert "DELETE" not in request.headers.values()


def test_whatever_a_route_does_not_admit_is_refused_and_never_sent(internet):
    server = internet.https(API)
    escaped = "".join(f"%{ord(letter):02x}" for letter in FAKE)
    cases = [
        ("POST", "/other/v1/messages", AUTH, "no_route"),
        ("GET", "/m/v1/messages", AUTH, "method"),
        ("POST", "/m/v1/files", AUTH, "path"),
        ("POST", "/m/v1/messages/../files", AUTH, "path"),
        ("POST", "/m/v1/models/%2e%2e", AUTH, "path"),
        ("POST", "/m/v1/models/..%2ffiles", AUTH, "path"),
        ("POST", "/m/v1/models/..;", AUTH, "path"),
        ("POST", "/m/v1/messages", {}, "no_placeholder"),
        ("POST", "/m/v1/messages", {"x-api-key": "sk-of-another"}, "foreign_token"),
        ("POST", "/m/v1/messages", {"x-api-key": FAKE[:-1] + "8"}, "foreign_token"),
        ("POST", "/m/v1/messages", AUTH | {"Authorization": "Bearer other"}, "foreign_token"),
        ("POST", "/m/v1/messages", AUTH | {"X-Note": f"a{FAKE}"}, "stray_placeholder"),
        ("POST", "/m/v1/messages", BEARER, "stray_placeholder"),
        ("POST", f"/m/v1/messages?key={escaped}", AUTH, "stray_placeholder"),
        ("POST", "/m/v1/messages", AUTH | {"Connection": "x-api-key"}, "no_placeholder"),
    ]
    with broker_with(LIMITED) as broker:
        for method, target, headers, expected in cases:
            answer = fetch(broker.pinhole(), target, headers=headers, method=method)
            assert (target, answer.status // 100, reason(answer)) == (target, 4, expected)
        assert set(broker.denials()) == {case[-1] for case in cases}
        assert broker.resolve(API) == []
        assert broker.open(server.address, 443) is None
    assert server.connections == []


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        "Host: other.example.test\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\nx\r\n0\r\n\r\n",
    ],
)
def test_ambiguous_framing_is_refused(internet, framing):
    server = internet.https(API)
    with broker_with(MODEL) as broker, broker.pinhole() as connection:
        head = f"POST /m/ HTTP/1.1\r\nHost: broker\r\nx-api-key: {FAKE}\r\n"
        connection.sendall((head + framing).encode())
        assert read_to_end(connection).startswith(b"HTTP/1.1 400 ")
    assert not any(request.body for request in server.requests)


@pytest.mark.parametrize("fault", ["another CA", "another name"])
def test_an_unverified_upstream_gets_nothing(internet, fault):
    context = (
        Authority().server_context(API)
        if fault == "another CA"
        else internet.ca.server_context("other.example.test")
    )
    server = internet.https(API, tls=context)
    with broker_with(MODEL) as broker:
        answer = fetch(broker.pinhole(), "/m/", headers=AUTH)
    assert (answer.status, reason(answer), server.requests) == (502, "untrusted", [])


def test_a_private_upstream_needs_its_own_rule(internet):
    server = internet.https(API, address="127.0.0.1", port=0)
    route = MODEL | {"upstream": server.url}
    with broker_with(route) as broker:
        assert fetch(broker.pinhole(), "/m/", headers=AUTH).status == 403
        rule = broker.sync()[-1].rule
        assert (rule, server.connections) == (f"private:{API}:{server.port}", [])
        broker.configure(routes=[route], allow=[rule])
        assert fetch(broker.pinhole(), "/m/", headers=AUTH).status == 200


def test_a_redirect_is_passed_on_and_not_followed(internet):
    other = internet.https("other.example.test")
    internet.https(API, lambda _: Response(status=307, headers={"Location": other.url}))
    with broker_with(MODEL, allow=[other.name]) as broker:
        answer = fetch(broker.pinhole(), "/m/", headers=AUTH)
    assert (answer.status, answer.headers["Location"], other.connections) == (307, other.url, [])


def test_echoes_are_masked_however_they_are_cut_or_compressed(internet):
    def echo(request):
        text = f"<{request.headers['Authorization']}|{KEY}|{urllib.parse.quote(KEY, safe='')}>"
        headers = {"X-Echo": request.headers["Authorization"], "X-Kept": "yes"}
        if request.path == "/gzip":
            return Response(gzip.compress(text.encode()), 200, {"Content-Encoding": "gzip"})
        if request.path == "/brotli":
            return Response(text, 200, {"Content-Encoding": "br"})
        return Response(iter(text) if request.path == "/bytewise" else text, 200, headers)

    server = internet.https(API, echo)
    headers = {"Authorization": basic(f"me:{FAKE}"), "Accept-Encoding": "gzip, br"}
    with broker_with(INTERCEPTED) as broker:
        connection = broker.connect_tls(API)
        for path in ("/whole", "/bytewise", "/gzip"):
            answer = fetch(connection, path, API, headers)
            assert answer.body.replace(b"*", b"").startswith(b"<Basic bWU6"), path
            assert answer.body.replace(b"*", b"").endswith(b"||>"), path
            assert len(answer.body.replace(b"*", b"")) < 20
            assert "X-Echo" not in answer.headers
            assert path == "/gzip" or answer.headers["X-Kept"] == "yes"
        assert reason(fetch(connection, "/brotli", API, headers)) == "bad_answer"
    assert {request.headers["Accept-Encoding"] for request in server.requests} == {"identity"}


def test_the_cuts_in_an_answer_do_not_tell_a_right_guess_at_the_key_from_a_wrong_one(internet):
    internet.https(API, lambda request: Response(iter([request.body])))

    def chunk_sizes(guess):
        with broker.connect_tls(API) as connection:
            head = f"PUT / HTTP/1.1\r\nHost: {API}\r\nConnection: close\r\n"
            connection.sendall(f"{head}Content-Length: {len(guess) + 2}\r\n\r\n? {guess}".encode())
            sizes = read_to_end(connection).partition(b"\r\n\r\n")[2].split(b"\r\n")[::2]
        assert sum(int(size, 16) for size in sizes if size) == len(guess) + 2
        return sizes

    with broker_with(INTERCEPTED) as broker:
        assert chunk_sizes(KEY[:10]) == chunk_sizes(KEY[:9] + "!")


def test_an_echo_cannot_be_fetched_in_parts(internet):
    def serve(request):
        return Response(KEY[:5], 206) if "Range" in request.headers else Response(KEY)

    internet.https(API, serve)
    with broker_with(INTERCEPTED) as broker:
        answer = fetch(broker.connect_tls(API), "/", API, BEARER | {"Range": "bytes=0-4"})
    assert (answer.status, answer.body) == (200, b"*" * len(KEY))


@pytest.mark.parametrize("framing", ["chunked", "until close"])
def test_events_arrive_at_once_and_an_abort_shows(internet, framing):
    seen = threading.Event()

    def stream(request):
        chunked = b"Transfer-Encoding: chunked\r\n\r\n9\r\ndata: s\n\n\r\n"
        rest = chunked if framing == "chunked" else b"\r\ndata: s\n\n"
        request.connection.sendall(b"HTTP/1.1 200 OK\r\n" + rest)
        seen.wait(20)
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    internet.https(API, stream)
    with broker_with(MODEL) as broker:
        response = send(broker.pinhole(), "/m/", headers=AUTH)
        assert response.read(9) == b"data: s\n\n"
        seen.set()
        with pytest.raises(http.client.IncompleteRead):
            response.read()


@pytest.mark.parametrize("silence", [17, pytest.param(305, marks=pytest.mark.soak)])
def test_a_stream_outlasts_a_long_silence(internet, silence):
    """The short one passes the limit on idle connections; the long one, what agents wait for."""

    def events():
        yield "data: first\n\n"
        time.sleep(silence)
        yield "data: last\n\n"

    internet.https(API, lambda _: Response(events()))
    with broker_with(MODEL) as broker:
        connection = broker.pinhole()
        connection.settimeout(silence + 30)
        assert fetch(connection, "/m/", headers=AUTH).body == b"data: first\n\ndata: last\n\n"


def test_large_bodies_pass_both_ways_in_constant_memory(internet):
    piece, count = bytes(range(256)) * 4096, 48
    expected = hashlib.sha256(piece * count).hexdigest()
    server = internet.https(API, lambda request: Response(request.body))
    with broker_with(INTERCEPTED) as broker:
        connection = broker.connect_tls(API)
        assert fetch(connection, "/", API, BEARER).status == 200
        before = broker.status("VmHWM")
        for length in ({}, {"Content-Length": len(piece) * count, "Expect": "100-continue"}):
            answer = fetch(connection, "/", API, BEARER | length, "PUT", iter([piece] * count))
            assert hashlib.sha256(answer.body).hexdigest() == expected
        assert UNDER_ASAN or broker.status("VmHWM") - before < 2048
    assert len(server.connections) == 1


def test_an_upstream_may_answer_before_it_has_the_body(internet):
    def refuse(connection):
        connection.recv(100)
        connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        finished.wait(20)

    finished = threading.Event()
    internet.tcp(API, 443, refuse, tls=internet.ca.server_context(API))
    with broker_with(MODEL) as broker:
        answer = fetch(broker.pinhole(), "/m/", headers=AUTH, method="PUT", body=bytes(32 << 20))
    finished.set()
    assert (answer.status, answer.body) == (413, b"no")


def test_a_websocket_gets_the_key_and_shows_no_echo(internet):
    def serve(request):
        upgrade = "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
        request.connection.sendall(upgrade.encode() + b"\x81\x03yes")
        heard.append(request.stream.read(7))
        request.connection.sendall(bytes([0x81, len(KEY)]) + KEY.encode())

    heard = []
    server = internet.https(API, serve)
    with broker_with(INTERCEPTED) as broker:
        connection = broker.connect_tls(API)
        head = f"GET / HTTP/1.1\r\nHost: {API}\r\nAuthorization: Bearer {FAKE}\r\n"
        head += "Upgrade: websocket\r\nConnection: Upgrade\r\n"
        connection.sendall(f"{head}Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode())
        stream = connection.makefile("rb")
        assert stream.readline().startswith(b"HTTP/1.1 101 ")
        assert http.client.parse_headers(stream)["Upgrade"] == "websocket"
        assert stream.read(5) == b"\x81\x03yes"
        connection.sendall(b"\x81\x81\0\0\0\0a")
        assert stream.read() == bytes([0x81, len(KEY)]) + b"*" * len(KEY)
    assert heard == [b"\x81\x81\0\0\0\0a"]
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Sec-WebSocket-Extensions" not in server.requests[0].headers


def test_each_form_of_authorization_is_rewritten(internet):
    server = internet.https(API)
    forms = [
        lambda key: f"Bearer {key}",
        lambda key: f"token {key}",
        lambda key: key,
        lambda key: basic(f"git:{key}"),
        lambda key: basic(f"{key}:x-oauth-basic"),
    ]
    with broker_with(INTERCEPTED) as broker:
        connection = broker.connect_tls(API)
        for form in forms:
            assert fetch(connection, "/", API, {"Authorization": form(FAKE)}).status == 200
        assert fetch(connection, "/a//b", API).status == 200
    sent = [request.headers["Authorization"] for request in server.requests]
    assert sent == [*(form(KEY) for form in forms), None]
    assert server.requests[-1].path == "/a//b"


def test_a_secret_goes_only_to_its_host_and_prefix(internet):
    server = internet.https(API)
    neighbour = internet.http("other.example.test", address=server.address)
    route = INTERCEPTED | {"upstream": f"https://{API}/org"}
    cases = [
        ("/organ", API, BEARER, None, "path"),
        ("/org/../admin", API, BEARER, None, "path"),
        ("/admin", API, {}, None, "path"),
        ("/org", neighbour.name, BEARER, None, "wrong_name"),
        ("/org", API, {"Authorization": "Bearer mine"}, None, "foreign_token"),
        ("/org", API, {"Authorization": basic(f"{FAKE}:{FAKE}")}, None, "stray_placeholder"),
        ("/org", API, BEARER, f"key={FAKE}", "stray_placeholder"),
    ]
    with broker_with(route, allow=[neighbour.name]) as broker:
        for target, host, headers, body, expected in cases:
            answer = fetch(broker.connect_tls(API), target, host, headers, "POST", body)
            assert (target, reason(answer)) == (target, expected)
        plain = fetch(broker.connect(neighbour.name, 80), "/", neighbour.name, BEARER)
        assert reason(plain) == "stray_placeholder"
        assert reason(fetch(broker.connect(API, 443), "/org", API, BEARER)) == "stray_placeholder"
        assert server.requests == neighbour.requests == []

        pieces = iter([bytes(100000) + FAKE[:9].encode(), FAKE[9:].encode()])
        answer = fetch(broker.connect_tls(API), "/org", API, BEARER, "PUT", pieces)
        assert reason(answer) == "stray_placeholder"
        assert fetch(broker.connect_tls(API), "/org/x", API, BEARER).status == 200
    assert not any(FAKE.encode() in request.body for request in server.requests)


def test_tls_is_ended_for_no_other_host_at_the_same_address(internet):
    other = "other.example.test"
    server = internet.https(API, tls=internet.ca.server_context(API, other))
    internet.host(other, server.address)
    with broker_with(INTERCEPTED, allow=[other]) as broker:
        assert fetch(broker.connect_tls(API), "/", API, BEARER).status == 200
        assert fetch(secure(broker.connect(other, 443), other), "/", other).status == 200


def test_a_budget_runs_out_and_counts_what_was_spent_before(internet):
    server = internet.https(API)
    with broker_with(MODEL | {"budget": 3}, spent={"m": 1}) as broker:
        statuses = [fetch(broker.pinhole(), "/m/", headers=AUTH).status for _ in range(4)]
    assert (statuses, len(server.requests)) == ([200, 200, 429, 429], 2)


def test_a_secret_is_rotated_and_forgotten_while_in_use(internet):
    server = internet.https(API)
    with broker_with(MODEL) as broker:
        assert UNDER_ASAN or broker.status("VmLck") > 0
        connection = broker.pinhole()
        fetch(connection, "/m/", headers=AUTH)
        broker.set_secret("KEY", "the-second-key")
        fetch(connection, "/m/", headers=AUTH)
        broker.tell(FORGET)
        broker.sync()
        assert read_to_end(connection) == b""
        assert reason(fetch(broker.pinhole(), "/m/", headers=AUTH)) == "secret_missing"
    assert [request.headers["x-api-key"] for request in server.requests] == [KEY, "the-second-key"]


def test_an_upstream_that_closed_its_idle_connection_is_dialled_again(internet):
    def answer_and_close(request):
        request.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    server = internet.https(API, answer_and_close)
    with broker_with(MODEL) as broker, broker.pinhole() as connection:
        assert [fetch(connection, "/m/", headers=AUTH).status for _ in range(5)] == [200] * 5
    assert len(server.connections) == 5
