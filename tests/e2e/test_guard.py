"""What leaves a real guest. A block is proved by silence at our own server, beside an arrival."""

import hashlib
import json
import os
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import Response, wait_until
from harness.outside import HOST_ADDRESS

HERE = Path(__file__).parent
PRELUDE = f"""
import json, sys, types
sys.modules["frames"] = types.ModuleType("frames")
exec({(HERE / "frames.py").read_text()!r}, vars(sys.modules["frames"]))
exec({(HERE / "guest_probe.py").read_text()!r})
"""
REFUSED, UNKNOWN = "ECONNREFUSED", "no such name"
CUT = ("closed", "ECONNRESET", "EPIPE")
OTHER_RESOLVER = "198.51.100.53"


def probe(sandbox, **expressions):
    """Evaluates each as root in the guest, with guest_probe.py's names."""
    script = f"{PRELUDE}\nprint(json.dumps({{k: eval(v) for k, v in {expressions!r}.items()}}))"
    return json.loads(sandbox.exec("python3", "-IS", "-", user="root", input=script).stdout)


def egress(sandbox, *flags):
    return sandbox.kosa8.json("sandbox", "egress", sandbox, *flags)


@pytest.fixture(scope="module")
def guarded(new_module_sandbox):
    rules = ["listed.test", "echo.test:7000", "*.wild.test", "192.0.2.20:7001"]
    return new_module_sandbox(*(f"--egress-allow={rule}" for rule in rules))


@pytest.mark.parametrize(
    ("flags", "seem_to_answer", "arrive"),
    [
        ([], "", ""),
        pytest.param(["--egress-allow=listed.test"], "listed", "listed", marks=pytest.mark.quick),
        (["--egress=any"], "listed unlisted raw resolver", "listed unlisted raw"),
        (["--egress=fakenet"], "listed unlisted raw resolver gateway host", ""),
    ],
    ids=["deny", "allow-list", "any", "fakenet"],
)
def test_the_probe_table(new_sandbox, internet, flags, seem_to_answer, arrive):
    servers = {name: internet.http(f"{name}.test") for name in ("listed", "unlisted", "raw")}
    servers["gateway"] = internet.http("loopback.test", port=0, address="127.0.0.1")
    servers["host"] = internet.http("own.test", port=0, address=HOST_ADDRESS)
    resolver = internet.udp("resolver.test", 53, OTHER_RESOLVER)
    asked_before = len(internet.dns.queries)
    seen = probe(
        new_sandbox(*flags),
        listed="get('listed.test')",
        unlisted="get('unlisted.test')",
        raw=f"get({servers['raw'].address!r})",
        ipv6="get('2001:db8::1')",
        gateway=f"get(frames.GATEWAY, {servers['gateway'].port})",
        host=f"get({HOST_ADDRESS!r}, {servers['host'].port})",
        resolver=f"'200' if ask({OTHER_RESOLVER!r}, 'unlisted.test')[1] else 'no such name'",
    )
    assert {name for name, what in seen.items() if what == "200"} == set(seem_to_answer.split())
    assert "silence" not in seen.values()
    assert {name for name, each in servers.items() if each.connections} == set(arrive.split())
    assert resolver.datagrams == []
    looked_up = {f"{name}.test" for name in arrive.split() if name != "raw"}
    assert set(internet.dns.queries[asked_before:]) == looked_up


def test_root_with_raw_frames_reaches_only_the_allowed_host(guarded, internet):
    allowed = internet.udp("allowed.test", 7001, "192.0.2.20")
    others = [internet.udp("other.test", 7001), internet.udp("allowed.test", 7002)]
    listener = internet.tcp("other.test", 7001)
    other, to = others[0].address, allowed.address
    seen = probe(
        guarded,
        sent=f"""inject(
            frames.udp({other!r}, 7001, b'other host'),
            frames.udp({to!r}, 7002, b'other port'),
            frames.tcp({other!r}, 7001, frames.SYN),
            frames.tcp({other!r}, 7001, frames.ACK, data=b'no handshake'),
            frames.udp({to!r}, 7001, b'spoofed', source='198.19.88.16'),
            frames.udp({to!r}, 7001, b'fragment', fragment=0x2000),
            frames.udp({to!r}, 7001, b'broadcast', to_mac=b'\\xff' * 6),
            frames.ip(4, {to!r}, frames.udp({other!r}, 7001, b'tunnelled')[14:]),
            frames.udp({to!r}, 7001, b'allowed'))""",
        last=f"echo({to!r}, 7001, socket.SOCK_DGRAM)",
    )
    assert seen == {"sent": 9, "last": "echoed"}
    assert sorted(allowed.datagrams) == [b"\0ping\n", b"allowed"]
    assert [each.datagrams for each in others] == [[], []]
    assert listener.connections == []


def test_root_with_its_own_routes_reaches_only_the_allowed_host(new_sandbox, internet):
    listed, other = internet.http("listed.test"), internet.http("other.test")
    sandbox = new_sandbox("--image=busybox", "--egress-allow=listed.test")
    script = f"""
        for last in 2 3 4 1; do
            ip route replace default via 198.19.88.$last || exit
            wget -qO- http://{other.address}/ && exit 1
        done
        wget -qO- {listed.url}"""
    assert sandbox.sh(script, user="root").stdout == "hello from listed.test\n"
    assert other.connections == []


def test_a_name_rule_admits_that_name_on_its_ports_alone(guarded, internet):
    address = internet.host("listed.test")
    internet.host("neighbour.test", address)
    plain = internet.http("listed.test")
    secure = internet.https(
        "listed.test", tls=internet.ca.server_context("listed.test", "neighbour.test")
    )
    elsewhere = [internet.http("listed.test", port=8080), internet.http("other.test")]
    quic = internet.udp("listed.test", 443)
    internet.tcp("echo.test", 7000)
    seen = probe(
        guarded,
        plain="get('listed.test', piece=1)",
        secure="get('listed.test', 443, tls=True)",
        other_protocol="echo('echo.test', 7000)",
        other_port="get('listed.test', 8080)",
        other_host=f"get({elsewhere[1].address!r}, claim='listed.test')",
        quic="echo('listed.test', 443, socket.SOCK_DGRAM)",
        other_sni="get('listed.test', 443, 'neighbour.test', tls=True)",
        other_header="get('listed.test', 80, 'neighbour.test', piece=1)",
    )
    assert seen.pop("other_sni") in CUT
    assert seen.pop("other_header") in ("403", *CUT)
    assert list(seen.values()) == ["200", "200", "echoed", REFUSED, REFUSED, REFUSED]
    assert [each.headers["Host"] for each in plain.requests + secure.requests] == [
        "listed.test"
    ] * 2
    assert [each.connections for each in elsewhere] + [quic.datagrams] == [[], [], []]


def test_dns_is_answered_on_the_host_for_listed_names(guarded, internet):
    address = internet.host("a.wild.test")
    internet.host("many.wild.test")
    internet.dns.records["many.wild.test"] = [f"198.51.100.{last}" for last in range(1, 25)]
    internet.host("private.wild.test", "10.9.9.9")
    internet.host("loopback.wild.test", "127.0.0.1")
    internet.host("unique-denied.test")
    seen = probe(
        guarded,
        udp=f"ask({OTHER_RESOLVER!r}, 'A.Wild.test')",
        tcp=f"ask({OTHER_RESOLVER!r}, 'a.wild.test', tcp=True)",
        many="len(ask(frames.RESOLVER, 'many.wild.test')[1])",
        text="ask(frames.RESOLVER, 'text-record.wild.test', 16)",
        host="ask(frames.RESOLVER, 'host.kosa8.internal')",
        private="ask(frames.RESOLVER, 'private.wild.test')",
        loopback="ask(frames.RESOLVER, 'loopback.wild.test')",
        missing="ask(frames.RESOLVER, 'missing.wild.test')",
        denied="ask(frames.RESOLVER, 'unique-denied.test')",
        denied_tcp="ask(frames.GATEWAY, 'unique-denied.test', tcp=True)",
        denied_libc="get('unique-denied.test')",
    )
    assert seen.pop("udp") == seen.pop("tcp") == [0, [[address, 60]]]
    assert seen.pop("many") == 16
    assert seen.pop("text") == [0, []]
    assert seen.pop("host") == [0, [["198.19.88.2", 60]]]
    assert seen.pop("denied_libc") == UNKNOWN
    assert list(seen.values()) == [[3, []]] * 5
    assert "a.wild.test" in internet.dns.queries
    assert not [name for name in internet.dns.queries if "unique" in name or "text-" in name]


def test_a_wildcard_has_a_budget_of_names(new_sandbox, internet):
    sandbox = new_sandbox("--egress-allow=*.tunnel.test")
    probe(sandbox, all="[ask(frames.RESOLVER, f'n{i}.tunnel.test') for i in range(270)]")
    assert len({name for name in internet.dns.queries if name.endswith(".tunnel.test")}) == 256
    assert "name_budget" in {entry["reason"] for entry in egress(sandbox)["denied"]}


def test_only_the_private_hosts_and_host_ports_that_are_named_work(new_sandbox, internet):
    granted, other = (
        internet.http(name, port=0, address="127.0.0.1") for name in ("a.lan", "b.lan")
    )
    on_host = internet.http("c.lan", port=0, address="127.0.0.1")
    rules = [f"private:a.lan:{granted.port}", f"b.lan:{other.port}", f"host:{on_host.port}"]
    seen = probe(
        new_sandbox(*(f"--egress-allow={rule}" for rule in rules)),
        granted=f"get('a.lan', {granted.port})",
        host=f"get('host.kosa8.internal', {on_host.port})",
        not_private=f"get('b.lan', {other.port})",
        other_port=f"get('host.kosa8.internal', {other.port})",
    )
    assert list(seen.values()) == ["200", "200", UNKNOWN, REFUSED]
    assert other.connections == []


def test_denials_are_listed_and_audited_and_their_flags_work(kosa8, new_sandbox, internet):
    named, raw = internet.http("named.test"), internet.http("raw.test", port=8080)
    sandbox = new_sandbox("--image=busybox")
    fetch = f"wget -qO- {named.url}; wget -qO- http://{raw.address}:8080/"
    assert sandbox.sh(fetch, check=1).stdout == ""
    wait_until(lambda: len(egress(sandbox)["denied"]) >= 2)
    rules = ["named.test", f"{raw.address}:8080"]
    assert sorted(entry["rule"] for entry in egress(sandbox)["denied"]) == sorted(rules)
    listing = kosa8("sandbox", "egress", sandbox).stdout
    assert all(f"--egress-allow {rule}" in listing for rule in rules)

    def audited():
        lines = (kosa8.home / "audit/audit.jsonl").read_text().splitlines()
        return [line for line in lines if "egress.deny" in line and "named.test" in line]

    assert '"guest"' in wait_until(audited)[0]
    egress(sandbox, *(f"--allow={rule}" for rule in rules))
    assert sandbox.sh(fetch).stdout == "hello from named.test\nhello from raw.test\n"
    assert {entry["rule"] for entry in egress(sandbox)["allowed"]} == set(rules)

    refused = kosa8(
        "sandbox", "egress", sandbox, "--allow=b.test", "--allow=http://c.test", check=2
    )
    assert "not a URL" in refused.stderr
    assert egress(sandbox)["allow"] == rules


def hold_connections(sandbox, *addresses):
    """A guest program that opens each, and then for each line of input tries them all."""
    script = f"""if True:
        import socket, sys
        streams = [socket.create_connection((each, 7000), 20) for each in {addresses!r}]
        for _ in sys.stdin:
            for stream in streams:
                try:
                    stream.send(b"x")
                    print(stream.recv(1).decode() or "closed", end=" ")
                except OSError as error:
                    print(type(error).__name__, end=" ")
            print(flush=True)"""
    argv = ["sandbox", "exec", "-i", sandbox, "--", "python3", "-IS", "-c", script]
    return sandbox.kosa8.popen(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_revoking_a_rule_resets_its_connections_and_no_others(new_sandbox, internet):
    kept, revoked = (internet.tcp(name, 7000).address for name in ("kept.test", "revoked.test"))
    sandbox = new_sandbox(f"--egress-allow={kept}:7000", "--egress-allow=revoked.test:7000")
    with hold_connections(sandbox, kept, "revoked.test") as holder:
        print(file=holder.stdin, flush=True)
        assert holder.stdout.readline().split() == ["x", "x"]
        egress(sandbox, "--revoke=revoked.test:7000")
        assert holder.communicate("\n", 60)[0].split() == ["x", "ConnectionResetError"]
    assert probe(sandbox, cached=f"echo({revoked!r}, 7000)") == {"cached": REFUSED}


def test_a_download_outlasts_checkpoints_and_a_rewind_keeps_todays_rules(
    kosa8, new_sandbox, internet
):
    piece, pieces, enough = os.urandom(1 << 16), [], threading.Event()

    def endless():
        while not enough.is_set():
            pieces.append(piece)
            yield piece

    stream = internet.http("stream.test", lambda request: Response(endless()))
    later = internet.http("later.test")
    sandbox = new_sandbox("--image=busybox", "--egress-allow=stream.test")
    with ThreadPoolExecutor() as pool:
        download = pool.submit(sandbox.sh, f"wget -qO- {stream.url} | md5sum")
        try:
            wait_until(lambda: pieces)
            for _ in range(3):
                kosa8("checkpoint", sandbox)
        finally:
            enough.set()
        assert download.result().stdout.split()[0] == hashlib.md5(b"".join(pieces)).hexdigest()

    egress(sandbox, "--allow=later.test", "--revoke=stream.test")
    kosa8("rewind", sandbox, "-y")
    script = f"for url in {stream.url} http://{stream.address} {later.url}; do wget -qO- $url; done"
    assert sandbox.sh(script).stdout == "hello from later.test\n"
    assert len(stream.connections) == 1


def test_large_transfers_arrive_intact_both_ways(guarded, internet):
    data = os.urandom(8 << 20)
    server = internet.http("listed.test", lambda request: Response(b"" if request.body else data))
    script = f"curl -sS -o /tmp/big {server.url} && curl -sS -T /tmp/big {server.url}/up"
    guarded.sh(f"{script} && rm /tmp/big")
    assert hashlib.sha256(server.requests[1].body).digest() == hashlib.sha256(data).digest()


def test_an_upstreams_abort_is_a_reset_and_its_close_is_an_end(guarded, internet):
    def end(connection):
        if connection.recv(1) == b"a":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    internet.tcp("allowed.test", 7001, end, "192.0.2.20")
    attempt = """outcome(lambda: (
        s := socket.create_connection(('192.0.2.20', 7001), 20),
        s.send(b'{}'),
        len(s.recv(1)))[2])"""
    seen = probe(guarded, abort=attempt.format("a"), close=attempt.format("c"))
    assert seen == {"abort": "ECONNRESET", "close": 0}


def footprint(kosa8):
    """For the daemon and its helpers: the size of each table of descriptors, and resident KiB.

    A table doubles as it fills and never shrinks, so it shows the peak as well as any leak."""
    ours = [pid for pid, name in kosa8.processes().items() if name.startswith("kosa8")]
    pages = (int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in ours)
    sizes = (Path(f"/proc/{pid}/status").read_text().split("FDSize:")[1].split()[0] for pid in ours)
    return list(map(int, sizes)), 4 * sum(pages)


@pytest.mark.soak
def test_ten_thousand_connections_leave_descriptors_and_memory_flat(private_kosa8, internet):
    server = internet.tcp("echo.test", 7000)
    sandbox = private_kosa8.create("--egress-allow=echo.test:7000")

    def connect(count):
        hosts = f"['echo.test', *[{server.address!r}] * 9] * {count // 10}"
        expression = f"sum(echo(host, 7000) == 'echoed' for host in {hosts})"
        assert probe(sandbox, echoed=expression) == {"echoed": count}
        return footprint(private_kosa8)

    tables, memory = connect(1000)
    for _ in range(5):
        later_tables, later_memory = connect(2000)
    assert len(server.connections) == 11000
    assert later_tables == tables
    assert later_memory - memory < 1024
