"""The TLS listener, the CLI on another machine, and metrics."""

import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from approvers import Office
from governed import log_of, refused
from harness import ROOT, Kosa8, outside, wait_until
from harness.authority import Authority
from harness.outside import HOST_ADDRESS
from harness.tools import tool_folder
from prometheus_client.parser import text_string_to_metric_families
from terminals import PATIENCE, running

NAME = "lab.example.test"
SMALL = ("--image", "busybox")
MANUAL = (ROOT / "docs/remote.md").read_text()
ports = itertools.count(17443)


class Server:
    def __init__(self, local, internet):
        internet.host(NAME, HOST_ADDRESS)
        self.local, self.port, self.ca = local, next(ports), Authority()
        self.certificate, self.key = self.ca.issue(NAME)
        self.url = f"https://{NAME}:{self.port}"
        files = ("--tls-cert", self.certificate, "--tls-key", self.key)
        local("daemon", "start", "--listen", f"tls://{HOST_ADDRESS}:{self.port}", *files)
        self.laptop = self.client(self.token("laptop", "--role", "remote"))
        self.scraper = self.token("prometheus", "--role", "metrics")

    def token(self, *args):
        return self.local("token", "new", *args).stdout.strip()

    def client(self, token):
        host = f"tls://{NAME}:{self.port}"
        return Kosa8(env={"KOSA8_HOST": host, "KOSA8_HOST_CA": self.ca.path, "KOSA8_TOKEN": token})

    def connect(self):
        context = ssl.create_default_context(cafile=self.ca.path)
        return http.client.HTTPSConnection(NAME, self.port, context=context, timeout=PATIENCE)

    def ask(self, path, token=None, headers=(), body=None):
        headers = {**dict(headers), **({"Authorization": f"Bearer {token}"} if token else {})}
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def metrics(self):
        status, text = self.ask("/v1/metrics", self.scraper)
        assert status == 200, text
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    def helpers(self):
        return [pid for pid, name in self.local.processes().items() if name == "kosa8-tls"]

    def dial_from(self, address):
        made = outside.bound_socket(address, 0)
        made.settimeout(PATIENCE)
        made.connect((HOST_ADDRESS, self.port))
        return made


@pytest.fixture(scope="module")
def server(module_internet):
    local = Kosa8()
    yield Server(local, module_internet)
    local.close()


@pytest.fixture
def lab(private_kosa8, module_internet):
    """A server that can make sandboxes at once."""
    return Server(private_kosa8, module_internet)


def test_curl_on_another_host_needs_a_token(server, tmp_path):
    def curl(*flags):
        output = tmp_path / "output"
        argv = ["curl", "-sS", "--cacert", server.ca.path, "-w", " %{http_code}\n", *flags]
        with output.open("w") as sink, outside.program([*argv, url], output=sink):
            return wait_until(lambda: re.fullmatch(r"(?s).* \d{3}\n", output.read_text()))[0]

    url = f"{server.url}/v1/sandboxes"
    assert curl("--oauth2-bearer", server.laptop.env["KOSA8_TOKEN"]) == '{"sandboxes":[]} 200\n'
    assert re.search(r"token\.denied.* 403", curl())


def test_without_a_good_token_nothing_is_served_even_to_the_daemons_own_user(server):
    good = server.laptop.env["KOSA8_TOKEN"]
    wrong = good[:-1] + ("0" if good[-1] != "0" else "1")
    for path in ("/v1/status", "/v1/metrics", "/v1/no-such-route"):
        for token, headers in ((None, {}), (wrong, {}), (None, {"Kosa8-Agent": "mcp"})):
            status, text = server.ask(path, token, headers)
            assert (status, json.loads(text)["error"]["code"]) == (403, "token.denied")
    assert "--role remote" in refused(server.client(None), "token.denied", "ls")
    denials = [each for each in log_of(server.local) if each["action"] == "daemon.connect"]
    assert denials[-1]["actor"] == f"tcp:{HOST_ADDRESS}"


def test_a_remote_token_is_a_person_of_its_own(server):
    laptop = server.laptop
    server.local("volume", "create", "local")
    laptop("volume", "create", "far")
    assert laptop("volume", "ls", "-q").stdout == "far\n"
    entry = [each for each in log_of(server.local) if each["target"] == "far"][-1]
    assert (entry["actor"], entry["refs"]["address"]) == ("remote:laptop", HOST_ADDRESS)
    for command in ("token new more", "system df", "daemon stop", "daemon start --allow-mount /"):
        refused(laptop, "access.denied", *command.split())
    assert server.ask("/v1/status", laptop.env["KOSA8_TOKEN"], {"Kosa8-Agent": "mcp"})[0] == 403
    refused(laptop, "access.denied", "mcp", "ls")
    refused(server.local, "token.invalid", "token", "new", "--role", "remote", "--read-only")
    refused(server.local, "token.invalid", "token", "new", "--role", "root")
    assert laptop.daemon_pid() is None


def test_a_remote_person_spends_only_the_approvals_that_it_submitted(
    empty_kosa8, module_internet, tmp_path
):
    server, office = Server(empty_kosa8, module_internet), Office(empty_kosa8, tmp_path)
    laptop, command = server.laptop, ("volume", "rm", "far")
    laptop("volume", "create", "far")
    refused(laptop, "approval.required", *command)
    anothers = office.approve(*command)
    assert laptop.json("approval", "ls") == {"approvals": []}
    assert "someone else's" in refused(laptop, "approval.denied", *command, "--approval", anothers)
    office.kosa8 = laptop
    office.do(*command)
    assert laptop("volume", "ls", "-q").stdout == ""


def test_the_servers_folders_cannot_be_named(server, tmp_path):
    agent = server.client(server.token("builder", "--path", tmp_path))
    over_the_socket = Kosa8(server.local.home, {"KOSA8_TOKEN": server.laptop.env["KOSA8_TOKEN"]})
    for cli in (server.laptop, agent, over_the_socket):
        refused(cli, "remote.denied", "create", "--workspace", tmp_path, "--live")
        refused(cli, "remote.denied", "create", "-v", f"{tmp_path}:/data")


def test_the_cli_sends_nothing_to_a_server_that_it_cannot_verify(server, internet):
    impostor = internet.https("impostor.example.test")
    for env in (
        {"KOSA8_HOST": f"tls://{impostor.name}:{impostor.port}"},
        {"KOSA8_HOST": f"tls://{HOST_ADDRESS}:{server.port}"},
        {"KOSA8_HOST": f"tls://other.{NAME}:{server.port}"},
        {"KOSA8_HOST_CA": None},
    ):
        internet.host(f"other.{NAME}", HOST_ADDRESS)
        refused(server.laptop, "certificate.denied", "ls", env=env)
    assert impostor.requests == []
    server.laptop("ls", env={"KOSA8_HOST_CA": None, "SSL_CERT_FILE": server.ca.path})
    refused(server.laptop, "certificate.invalid", "ls", env={"KOSA8_HOST_CA": "/nonexistent"})
    refused(server.laptop, "daemon.unreachable", "ls", env={"KOSA8_HOST": f"tls://{NAME}:9"})
    refused(server.laptop, "offline.denied", "ls", env={"KOSA8_OFFLINE": 1})
    refused(server.laptop, "address.invalid", "ls", env={"KOSA8_HOST": f"http://{NAME}:80"})


def test_plain_http_and_old_tls_get_no_answer(server):
    with server.dial_from("192.0.2.200") as plain, contextlib.suppress(ConnectionResetError):
        plain.sendall(b"GET /v1/status HTTP/1.1\r\nHost: kosa8\r\n\r\n")
        assert b"HTTP" not in plain.recv(4096)
    old = ssl.create_default_context(cafile=server.ca.path)
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with server.dial_from("192.0.2.200") as wire, pytest.raises(ssl.SSLError, match="VERSION"):
        old.wrap_socket(wire, server_hostname=NAME)


def test_tls_ends_in_a_confined_process(server):
    wait_until(lambda: not server.helpers())
    with contextlib.closing(server.connect()) as connection:
        connection.connect()
        (helper,) = server.helpers()
        assert "Seccomp:\t2" in Path(f"/proc/{helper}/status").read_text()
        os.kill(helper, signal.SIGKILL)
    server.laptop("ls")
    wait_until(lambda: not server.helpers())


def test_one_address_cannot_take_every_connection(server):
    turned_away = ("kosa8_tls_connections_total", "turned_away")
    before = server.metrics()[turned_away]
    with contextlib.ExitStack() as held:
        for _ in range(35):
            held.enter_context(server.dial_from("192.0.2.201"))
        wait_until(lambda: server.metrics()[turned_away] == before + 3)
        server.laptop("ls")


def test_revoking_a_token_cuts_its_connection(server):
    cli = server.client(server.token("lost", "--role", "remote"))
    cli("volume", "create", "seen")
    with running(cli, "audit", "log", "--follow") as follower:
        assert follower.stdout.readline()
        server.local("token", "revoke", "lost")
        follower.wait(PATIENCE)
    refused(cli, "token.denied", "ls")


def test_a_listener_needs_a_certificate_that_fits_its_key(empty_kosa8, server):
    start = ("daemon", "start", "--listen", f"127.0.0.1:{next(ports)}")
    empty_kosa8(*start, check=2)
    for key in (server.ca.key, "missing"):
        files = ("--tls-cert", server.certificate, "--tls-key", key)
        refused(empty_kosa8, "certificate.invalid", *start, *files)
    refused(empty_kosa8, "certificate.required", "ls", env={"KOSA8_TLS_LISTEN": start[-1]})
    assert empty_kosa8.daemon_pid() is None


def test_a_renewed_certificate_needs_no_restart_whatever_its_layout(server):
    renewed = server.ca.issue(NAME, HOST_ADDRESS)
    for old, new in zip((server.certificate, server.key), renewed, strict=True):
        old.write_bytes(b"\xef\xbb\xbf" + new.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    server.laptop("ls", env={"KOSA8_HOST": f"{HOST_ADDRESS}:{server.port}"})


def test_the_server_says_where_it_listens_and_why_it_cannot_serve(empty_kosa8, module_internet):
    server = Server(empty_kosa8, module_internet)
    assert f"tls://{HOST_ADDRESS}:{server.port}" in empty_kosa8("daemon", "status").stdout
    assert '"role":"metrics"' in empty_kosa8("audit", "log", "--json").stdout
    shutil.copy(server.ca.key, server.key)
    assert "kosa8d.log" in refused(server.laptop, "daemon.unreachable", "ls")
    wait_until(lambda: "cannot use" in (empty_kosa8.home / "kosa8d.log").read_text())


def test_metrics_count_requests_and_hold_no_callers_text(server):
    key = ("kosa8_request_seconds_count", "GET", "/v1/sandboxes/{name}", "failed")
    before = server.metrics()
    for name in ("private-name", "a%22%0Ab"):
        server.ask(f"/v1/sandboxes/{name}", server.laptop.env["KOSA8_TOKEN"])
    server.ask("/v1/status")
    after = server.metrics()
    assert after[key] == before.get(key, 0) + 2
    unidentified = ("kosa8_unidentified_requests_total",)
    assert after[unidentified] == before[unidentified] + 1
    assert after["kosa8_audit_entries_total",] == server.local.api("GET", "/v1/audit")[1]["entries"]
    assert "private-name" not in str(after)
    served = {re.sub("_(count|sum)$", "", name) for name, *_ in after}
    assert served == set(re.findall(r"`(kosa8_\w+)`", MANUAL))


def test_a_metrics_token_reads_metrics_alone_and_no_other_token_does(server):
    assert server.ask("/v1/sandboxes", server.scraper)[0] == 403
    assert server.ask("/v1/sandboxes", server.scraper, body={"name": "x" * 600_000})[0] == 403
    entry = log_of(server.local)[-1]
    assert (entry["action"], entry["status"]) == ("sandbox.create", "denied")
    assert len(str(entry)) < 2000
    for token in (server.laptop.env["KOSA8_TOKEN"], server.token("curious")):
        assert server.ask("/v1/metrics", token)[0] == 403


@pytest.mark.soak
def test_prometheus_scrapes_with_the_manuals_settings(server, tmp_path):
    program = tool_folder("prometheus") / "bin/prometheus"
    example = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    settings = yaml.safe_load(example.replace("7443", str(server.port)))
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({**settings, "global": {"scrape_interval": "2s"}})
    )
    (tmp_path / "kosa8.token").write_text(server.scraper + "\n")
    shutil.copy(server.ca.path, tmp_path / "server.pem")
    argv = [program, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    query = ["curl", "-s", "http://192.0.2.90:9090/api/v1/query?query=kosa8_build_info"]

    def stored():
        return subprocess.run(query, capture_output=True, text=True, check=False).stdout

    with outside.program([*argv, "--web.listen-address=192.0.2.90:9090"], cwd=tmp_path):
        wait_until(lambda: '"version":"0.1.0"' in stored(), timeout=120)


@pytest.mark.soak
def test_the_manuals_certificate_serves(empty_kosa8, module_internet, tmp_path):
    module_internet.host(NAME, HOST_ADDRESS)
    on_server = re.search(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    env = empty_kosa8.environment({"PATH": f"{ROOT}/build/bin:{os.environ['PATH']}"})
    said = subprocess.check_output(["sh", "-ec", on_server], cwd=tmp_path, env=env, text=True)
    env = {"KOSA8_HOST": f"tls://{NAME}:7443", "KOSA8_TOKEN": said.split()[-1]}
    Kosa8(env=env)("ls", env={"KOSA8_HOST_CA": "server.pem"}, cwd=tmp_path)


@pytest.mark.soak
def test_strangers_are_bounded_in_time_and_number(server):
    began = time.monotonic()
    with contextlib.ExitStack() as held:
        silent, stalled = (held.enter_context(server.dial_from("192.0.2.202")) for _ in range(2))
        stalled.sendall(b"\x16\x03\x01")
        mute = held.enter_context(contextlib.closing(server.connect()))
        mute.connect()
        for number in range(130):
            held.enter_context(server.dial_from(f"192.0.2.{210 + number % 10}"))
        wait_until(lambda: server.laptop("ls", check=False).returncode, timeout=5)
        server.local("ls")
        assert silent.recv(1) == b"" and stalled.recv(1) == b""
        assert 9 < time.monotonic() - began < 25
        assert mute.sock.recv(1) == b""
        assert time.monotonic() - began < 45
        server.laptop("ls")
        wait_until(lambda: not server.helpers())


def test_a_workspace_goes_out_and_its_changes_come_back(lab, repository):
    script = "cat README; echo more >> README; curl -s http://unlisted.example.test; exit 3"
    ran = lab.laptop("run", "--name", "work", "--", "sh", "-c", script, cwd=repository, check=3)
    assert ran.stdout == "hello\n"
    assert "+more" in lab.laptop("diff", "work").stdout
    for name in ("work", lab.local("fork", "work").stdout.strip()):
        refused(lab.local, "workspace.denied", "apply", name, "-y")
    lab.local("rm", "-f", name)
    assert (repository / "README").read_text() == "hello\n"
    lab.laptop("apply", "work", "-y")
    assert (repository / "README").read_text() == "hello\nmore\n"

    (repository / "later").write_text("from the laptop\n")
    lab.laptop("sync", "work")
    lab.laptop("cp", "work:/workspace/later", repository / "back")
    assert (repository / "back").read_text() == "from the laptop\n"

    lab.laptop("checkpoint", "work")
    metrics = lab.metrics()
    assert metrics["kosa8_sandboxes", "running"] == 1 and metrics["kosa8_checkpoints",] >= 1
    assert metrics["kosa8_egress_decisions_total", "denied"] >= 1
    other = lab.client(lab.token("other", "--role", "remote"))
    refused(other, "sandbox.not_found", "inspect", "work")
    lab.laptop("rewind", "work", "-y")
    lab.laptop("rm", "-f", "work")


@pytest.mark.soak
def test_a_token_at_one_address_cannot_take_every_connection(server):
    wait_until(lambda: not server.helpers())
    headers = {"Authorization": f"Bearer {server.laptop.env['KOSA8_TOKEN']}"}
    headers |= {"Connection": "Upgrade", "Upgrade": "kosa8-stream/1"}
    with contextlib.ExitStack() as held:
        connections = [held.enter_context(contextlib.closing(server.connect())) for _ in range(257)]
        for connection in connections[:-1]:
            connection.request("GET", "/v1/events", headers=headers)
            assert b" 101 " in connection.sock.recv(4096)
        with pytest.raises((ssl.SSLError, ConnectionError)):
            connections[-1].connect()
    wait_until(lambda: not server.helpers())


@pytest.mark.soak
def test_a_secret_comes_from_the_laptops_variable(lab, internet):
    api = internet.https("api.example.test")
    box = lab.laptop.create("--secret", f"KEY@{api.name}", env={"KEY": "of-the-laptop"})
    box.sh(f'curl -fsS -H "Authorization: Bearer $KEY" {api.url}')
    assert api.requests[0].headers["Authorization"] == "Bearer of-the-laptop"
    assert "of-the-laptop" not in box.exec("env").stdout


@pytest.mark.soak
def test_terminals_and_streams(lab, terminal):
    box = lab.laptop.create(*SMALL)
    script = "stty size; read key; stty size; exit 4"
    with terminal.run(lab.laptop, "exec", "-it", box, "--", "sh", "-c", script) as process:
        terminal.expect(b"31 101")
        terminal.resize(50, 132)
        terminal.type(b"\r")
        terminal.expect(b"50 132")
        assert process.wait(PATIENCE) == 4
    assert terminal.is_restored()

    data = os.urandom(16 << 20)
    assert box.exec("cat", input=data).stdout_bytes == data

    # Without -t, Ctrl-C signals the CLI's whole process group, and the connection must outlive it.
    script = "trap 'exit 7' INT; echo ready; while :; do sleep 0.1; done"
    with terminal.run(lab.laptop, "exec", box, "--", "sh", "-c", script) as process:
        terminal.expect(b"ready")
        terminal.type(b"\x03")
        assert process.wait(PATIENCE) == 7

    with running(lab.laptop, "exec", box, "--", "sh", "-c", "echo ready; exec sleep 999") as lost:
        assert lost.stdout.readline() == b"ready\n"
    wait_until(lambda: "sleep 999" not in box.exec("ps").stdout)
    wait_until(lambda: not lab.helpers())
