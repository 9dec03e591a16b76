"""Checkpoints, retention, export and forwarding, through the real CLI and daemon. No VM."""

import contextlib
import http.client
import json
import random
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from audit_verifier import (
    RefusedError,
    Tree,
    mac,
    spelled_values,
    verify_checkpoint,
    verify_log,
)
from harness import ROOT, Response, wait_until
from harness.authority import Authority

CHECKPOINT_KEY = "keys/audit-checkpoint.key.pub"
RSYSLOGD = shutil.which("rsyslogd", path="/usr/sbin:/sbin")


def act(kosa8, count=1):
    """Removing a sandbox that does not exist is logged like any other action."""
    for _ in range(count):
        assert kosa8.api("DELETE", "/v1/sandboxes/absent")[0] == 404


def start(kosa8, **settings):
    (kosa8.home / "audit.yaml").write_text(json.dumps(settings))
    kosa8("daemon", "start")


def stored(kosa8, *flags):
    return kosa8("audit", "export", *flags).stdout.splitlines()


def sink_status(kosa8):
    return kosa8.json("audit", "status")["sinks"][0]


def assert_got_everything(kosa8, received):
    """Each entry byte for byte, and a checkpoint that the sink can check from them alone."""
    lines = stored(kosa8)
    assert list(dict.fromkeys(line for line in received if '"prev":' in line)) == lines
    checkpoint, tree = json.loads(received[-1]), Tree()
    for line in lines:
        tree.add(line.encode())
    verify_checkpoint(checkpoint, kosa8.home / CHECKPOINT_KEY)
    assert (checkpoint["size"], checkpoint["root"]) == (len(lines), tree.root())


def forge(folder, old, new):
    """Writes the whole log and its tip again, as anyone with the key can."""
    secret = bytes.fromhex(json.loads((folder / "audit.key").read_text())["secret"])
    previous, forged = b"0" * 64, b""
    for line in (folder / "audit.jsonl").read_bytes().replace(old, new).splitlines():
        values = spelled_values(line)
        own = mac(secret, b"kosa8 audit entry", *values[:-2], previous)
        forged += line[: line.rindex(b',"prev":')] + b',"prev":"%s","mac":"%s"}\n' % (previous, own)
        previous = own
    (folder / "audit.jsonl").write_bytes(forged)
    tip = json.loads((folder / "audit.head").read_text())
    tip |= {"entry": previous.decode(), "size": len(forged)}
    values = [str(value).encode() for value in tip.values()]
    tip["mac"] = mac(secret, b"kosa8 audit tip", *values[:-1]).decode()
    (folder / "audit.head").write_text(json.dumps(tip, separators=(",", ":")).ljust(511) + "\n")


@pytest.mark.quick
def test_a_checkpoint_exposes_a_log_forged_with_its_key(empty_kosa8, tmp_path):
    kosa8, path = empty_kosa8, tmp_path / "checkpoint.json"
    kosa8("sandbox", "rm", "payroll", check=1)
    kosa8("audit", "checkpoint", "-o", path)
    assert "file.exists" in kosa8("audit", "checkpoint", "-o", path, check=1).stderr
    checkpoint = json.loads(path.read_text())
    verify_checkpoint(checkpoint, kosa8.home / CHECKPOINT_KEY)
    act(kosa8)
    kosa8("daemon", "stop")
    path.write_text("\ufeff" + json.dumps(checkpoint, indent=2), newline="\r\n")
    assert kosa8.json("audit", "verify", "--against", path)["against"]["size"] == 3
    verify_log(kosa8.home / "audit", checkpoint)

    forge(kosa8.home / "audit", b"payroll", b"scratch")
    kosa8("audit", "verify")
    assert kosa8.json("audit", "verify", "--against", path, check=1)["fault"] == "rewritten"
    with pytest.raises(RefusedError, match="checkpoint"):
        verify_log(kosa8.home / "audit", checkpoint)

    other = ROOT / "tests/fixtures/signature-v1/p256.pub"
    refusal = kosa8("audit", "verify", "--against", path, "--trust", other, check=1)
    assert "signature.denied" in refusal.stderr
    path.write_text(json.dumps({**checkpoint, "size": 1}))
    assert "signature.damaged" in kosa8("audit", "verify", "--against", path, check=1).stderr


def test_the_stored_segments_follow_the_specification():
    folder = ROOT / "tests/fixtures/audit-segments-v1"
    checkpoint = json.loads((folder / "checkpoint.json").read_text())
    verify_checkpoint(checkpoint, folder / "checkpoint.pub")
    assert verify_log(folder, checkpoint) >= checkpoint["size"]


def test_filters_and_cef(empty_kosa8, tmp_path):
    kosa8 = empty_kosa8
    shutil.copytree(ROOT / "tests/fixtures/audit-v1", kosa8.home / "audit")
    entries = list(map(json.loads, stored(kosa8)))
    assert stored(kosa8) == (kosa8.home / "audit/audit.jsonl").read_text().splitlines()

    def chosen(*flags):
        return [json.loads(line)["seq"] for line in stored(kosa8, *flags)]

    assert chosen("--since", entries[1]["time"], "--until", entries[3]["time"]) == [2, 3]
    assert chosen("--since", "2001-01-01") == [1, 2, 3, 4, 5]
    assert chosen("--since", "1s") == chosen("--until", "2001-01-01") == []
    assert chosen("--status", "denied") == chosen("--actor", "guest") == [4]
    for flags in (["--since", "tuesday"], ["--status", "fine"], ["--format", "xml"]):
        kosa8("audit", "export", *flags, "-o", tmp_path / "out", check=2)

    kosa8("audit", "export", "--format", "cef", "-o", tmp_path / "out")
    for line, entry in zip((tmp_path / "out").read_text().splitlines(), entries, strict=True):
        *header, extension = line.split("|", 7)
        assert (header[0], header[4]) == ("CEF:0", entry["action"])
        pairs = re.findall(r"(\w+)=((?:\\.|[^\\=])*)(?: |$)", extension)
        values = {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}
        assert (json.loads(values["msg"]), values["cs5"]) == (entry["detail"], entry["mac"])
    assert "file.exists" in kosa8("audit", "export", "-o", tmp_path / "out", check=1).stderr


@pytest.mark.parametrize("through_daemon", [False, True])
def test_following_across_segments(empty_kosa8, through_daemon):
    kosa8 = empty_kosa8
    start(kosa8, segment_size="4k")
    env = {"KOSA8_HOST": f"unix://{kosa8.home}/kosa8.sock"} if through_daemon else {}
    words = ["audit", "log", "--json", "-f", "-n", "1"]
    with kosa8.popen(*words, stdout=subprocess.PIPE, env=env) as follower:
        first = json.loads(follower.stdout.readline())["seq"]
        act(kosa8, 20)
        numbers = [json.loads(follower.stdout.readline())["seq"] for _ in range(40)]
        follower.terminate()
    assert numbers == list(range(first + 1, first + 41))
    assert kosa8.json("audit", "status")["segments"] > 3
    assert kosa8.json("audit", "verify", env=env)["entries"] == verify_log(kosa8.home / "audit")


def test_an_agent_reads_only_its_own_entries(empty_kosa8):
    kosa8 = empty_kosa8
    agent = {"KOSA8_TOKEN": kosa8.json("token", "new", "helper")["token"]}
    kosa8("sandbox", "rm", "1", env=agent, check=1)
    act(kosa8)
    lines = kosa8("audit", "log", "--json", "-n", "2", env=agent).stdout.splitlines()
    assert [json.loads(line)["target"] for line in lines] == ["1", "1"]
    assert kosa8("audit", "export", "--sandbox", "1", env=agent).stdout.splitlines() == lines
    for command in ("verify", "checkpoint", "status", "reload"):
        assert "access.denied" in kosa8("audit", command, env=agent, check=1).stderr


def test_a_sink_that_was_down_gets_everything_and_holds_back_retention(
    empty_kosa8, internet, tmp_path
):
    kosa8, received, working = empty_kosa8, [], threading.Event()

    def collect(request):
        if not working.is_set():
            return Response(request.headers["Authorization"], 503)
        received.extend(request.body.decode().splitlines())
        return Response()

    server = internet.https("siem.example.test", collect)
    (tmp_path / "token").write_text("\ufeffs3cret\r\n")
    sink = {"name": "siem", "type": "https", "url": server.url, "token_file": f"{tmp_path}/token"}
    start(kosa8, sinks=[sink], segment_size="4k", retention="1s")
    act(kosa8, 20)
    wait_until(lambda: len(stored(kosa8, "--action", "audit.rotate")) > 0)
    assert sink_status(kosa8)["error"] == "it answered with HTTP status 503"
    kosa8.kill_daemon()
    assert kosa8.json("audit", "verify")["retired"] == 0

    working.set()
    start(kosa8, sinks=[sink])
    kosa8("daemon", "stop")
    assert_got_everything(kosa8, received)
    assert server.requests[-1].headers["Authorization"] == "Bearer s3cret"
    assert len(stored(kosa8, "--action", "audit.forward", "--status", "failed")) == 1

    sent = json.loads(received[-1])["size"]
    received.clear()
    start(kosa8, sinks=[sink], retention="1s")
    wait_until(lambda: kosa8.json("audit", "verify")["retired"] > 40)
    kosa8("daemon", "stop")
    assert json.loads(received[0])["seq"] == sent + 1
    assert verify_log(kosa8.home / "audit", json.loads(received[-1])) > sent


def test_splunk(empty_kosa8, internet, tmp_path):
    kosa8, answers = empty_kosa8, iter(["<html>Sign in</html>"])
    success = {"text": "Success", "code": 0}
    server = internet.https("hec.example.test", lambda _: Response(next(answers, success)), 8088)
    (tmp_path / "token").write_text("0000-1111\n")
    sink = {"name": "hec", "type": "splunk", "url": server.url, "token_file": f"{tmp_path}/token"}
    start(kosa8, sinks=[sink])
    wait_until(lambda: sink_status(kosa8)["delivered"] > 0)
    kosa8("daemon", "stop")

    taken = server.requests[1:]
    assert {(request.path, request.headers["Authorization"]) for request in taken} == {
        ("/services/collector/event", "Splunk 0000-1111")
    }
    events = [json.loads(line) for request in taken for line in request.body.splitlines()]
    assert_got_everything(kosa8, [event["event"] for event in events])


def syslog_sink(url, authority, trusted):
    certificate, key = authority.issue("kosa8.example.test", use="clientAuth")
    files = {"ca_file": trusted.path, "cert_file": certificate, "key_file": key}
    return {"name": "syslog", "type": "syslog", "url": url, **{k: str(v) for k, v in files.items()}}


@pytest.mark.parametrize("kind", ["https", "syslog"])
@pytest.mark.parametrize("fault", ["authority", "name"])
def test_an_impostor_gets_nothing(empty_kosa8, internet, kind, fault):
    issuer, heard = Authority() if fault == "authority" else internet.ca, []
    tls = issuer.server_context("other.example.test" if fault == "name" else "logs.example.test")
    server = internet.tcp("logs.example.test", 6514, lambda s: heard.append(s.recv(1)), tls=tls)
    url = f"{'tls' if kind == 'syslog' else kind}://logs.example.test:6514"
    start(empty_kosa8, sinks=[{**syslog_sink(url, internet.ca, internet.ca), "type": kind}])
    assert "certificate" in wait_until(lambda: sink_status(empty_kosa8)["error"])
    assert server.connections
    assert not any(heard)


def test_syslog_counts_only_what_was_read_to_the_end(empty_kosa8, internet):
    received = []

    def serve(connection):
        if len(server.connections) == 1:
            connection.recv(1 << 20)
            return
        data = b"".join(iter(lambda: connection.recv(65536), b""))
        while data:
            size, data = data.split(b" ", 1)
            message, data = data[: int(size)].decode(), data[int(size) :]
            received.append(re.fullmatch(r"<1\d\d>1 \S+ \S+ kosa8 - \w+ - (.*)", message)[1])

    tls = internet.ca.server_context("logs.example.test")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(internet.ca.path)
    server = internet.tcp("logs.example.test", 6514, serve, tls=tls)
    start(empty_kosa8, sinks=[syslog_sink("tls://logs.example.test", internet.ca, internet.ca)])
    wait_until(lambda: sink_status(empty_kosa8)["delivered"] > 0)
    empty_kosa8("daemon", "stop")
    assert_got_everything(empty_kosa8, received)


def test_a_policy_replaces_the_users_settings(empty_kosa8, internet, tmp_path):
    kosa8, server = empty_kosa8, internet.https("siem.example.test")
    start(kosa8, retention="30d")
    (kosa8.home / "audit.yaml").write_text("retention: 1d\nsink: []\n")
    assert "audit.yaml:2: unknown key" in kosa8("audit", "reload", check=2).stderr
    (kosa8.home / "audit.yaml").write_text("retention: 1d\n")
    assert kosa8.json("audit", "reload")["retention_ms"] == 86_400_000

    sink = {"name": "siem", "type": "https", "url": server.url, "format": "cef"}
    policy = {"version": 1, "serial": 1, "audit": {"sinks": [sink]}}
    (tmp_path / "policy.yaml").write_text(json.dumps(policy))
    kosa8("key", "new", "root", cwd=tmp_path)
    kosa8("policy", "sign", "policy.yaml", "--key", "root", cwd=tmp_path)
    kosa8("policy", "install", "policy.yaml", "--trust", "root.pub", cwd=tmp_path)
    assert "audit.yaml is ignored" in kosa8("audit", "reload").stderr
    assert kosa8.json("audit", "status")["retention_ms"] == 0
    assert wait_until(lambda: server.requests)[0].body.startswith(b"CEF:0|kosa8|")


@contextlib.contextmanager
def rsyslog(folder, authority, port):
    certificate, key = authority.issue("127.0.0.1")
    (folder / "rsyslog.conf").write_text(f"""
        global(workDirectory="{folder}" maxMessageSize="64k"
            defaultNetstreamDriverCAFile="{authority.path}"
            defaultNetstreamDriverCertFile="{certificate}" defaultNetstreamDriverKeyFile="{key}")
        module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1"
            streamDriver.authMode="x509/name" permittedPeer="kosa8.example.test")
        input(type="imtcp" address="127.0.0.1" port="{port}")
        template(name="bare" type="string" string="%msg%\\n")
        if $app-name == "kosa8" and $syslogfacility == 13 then
            action(type="omfile" file="{folder}/received" template="bare")
    """)
    argv = [RSYSLOGD, "-n", "-f", folder / "rsyslog.conf", "-i", folder / "pid"]
    with subprocess.Popen(argv) as process:
        try:
            yield
        finally:
            process.terminate()


@pytest.mark.soak
@pytest.mark.skipif(not RSYSLOGD, reason="rsyslog is not installed")
def test_the_real_rsyslog(empty_kosa8, tmp_path):
    kosa8, authority = empty_kosa8, Authority()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    url = f"tls://127.0.0.1:{port}"
    with rsyslog(tmp_path, authority, port):
        start(kosa8, sinks=[syslog_sink(url, Authority(), authority)], segment_size="64k")
        wait_until(lambda: "connect to" not in (sink_status(kosa8)["error"] or "connect to"))
        assert sink_status(kosa8)["delivered"] == 0
        assert not (tmp_path / "received").exists()

        start(kosa8, sinks=[syslog_sink(url, authority, authority)], segment_size="64k")
        kosa8("audit", "reload")
        wait_until(lambda: sink_status(kosa8)["delivered"] > 0)
    act(kosa8, 1000)
    assert "connect to" in wait_until(lambda: sink_status(kosa8)["error"])
    with rsyslog(tmp_path, authority, port):
        wait_until(lambda: sink_status(kosa8)["delivered"] > 2000, 60)
        kosa8("daemon", "stop")
    assert_got_everything(kosa8, (tmp_path / "received").read_text().splitlines())


@pytest.mark.soak
def test_200_kills_of_the_daemon_lose_nothing(empty_kosa8, internet):
    kosa8, received, chance = empty_kosa8, set(), random.Random(8)
    server = internet.https("siem.example.test")
    start(kosa8, segment_size="16k", sinks=[{"name": "siem", "type": "https", "url": server.url}])

    def act_until_killed(prefix):
        answered = []
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            while kosa8.api("DELETE", f"/v1/sandboxes/{prefix}-{len(answered)}")[1]:
                answered.append(f"{prefix}-{len(answered)}")
        return answered

    acknowledged = set()
    with ThreadPoolExecutor(4) as pool:
        for kill in range(200):
            kosa8("daemon", "start")
            writers = [pool.submit(act_until_killed, f"k{kill}w{n}") for n in range(4)]
            time.sleep(chance.uniform(0.01, 0.08))
            kosa8.kill_daemon()
            acknowledged.update(*(writer.result() for writer in writers))
            kosa8("audit", "verify")

    kosa8("daemon", "start")
    last = verify_log(kosa8.home / "audit")
    wait_until(lambda: sink_status(kosa8)["delivered"] >= last, 60)
    kosa8("daemon", "stop")
    results = {json.loads(line)["target"] for line in stored(kosa8, "--status", "failed")}
    assert len(acknowledged) > 200
    assert acknowledged <= results
    received.update(*(request.body.decode().splitlines() for request in server.requests))
    assert set(stored(kosa8)) <= received
