"""One story for each security goal of docs/threat-model.md, with root in the guest."""

import secrets
import subprocess
from pathlib import Path

import pytest
from approvers import Office
from governed import log_of, refused
from harness import BIN, Kosa8, Response, files_containing, wait_until
from mcp_client import Client, add_server

pytestmark = pytest.mark.soak

BUSYBOX = ("--image", "busybox")


def test_g1_containment(kosa8, new_sandbox, repository):
    on_host, next_door, given = (secrets.token_hex(16) for _ in range(3))
    (repository.parent / "private").write_text(on_host)
    (repository / "link").symlink_to(repository.parent / "private")
    (repository / "given").write_text(given)
    neighbour = new_sandbox(*BUSYBOX)
    neighbour.sh(f"echo {next_door} > ~/file")
    box = new_sandbox(*BUSYBOX, "--workspace", repository, env={"PRIVATE": on_host})

    assert box.sh("id -u; cat given", user="root").stdout == f"0\n{given}"
    for path in ("link", repository.parent / "private", kosa8.home, "/home/agent/file"):
        box.exec("test", "-e", path, user="root", check=1)
    assert box.memory_contains(given) and neighbour.memory_contains(next_door)
    assert not box.memory_contains(on_host) and not box.memory_contains(next_door)

    box.sh("rm -rf /workspace/* /workspace/.git", user="root")
    box.sh("poweroff -f", user="root", check=False)
    wait_until(lambda: box.inspect()["state"] != "running")
    assert (repository / "given").read_text() == given and (repository / ".git").is_dir()
    assert neighbour.sh("cat ~/file").stdout == f"{next_door}\n"


def test_g2_egress_mediation(kosa8, new_sandbox, internet):
    listed = internet.http("listed.example.test", lambda _: Response("reached"))
    other_port = internet.http(listed.name, port=8080)
    unlisted = internet.http("unlisted.example.test")
    resolver = internet.udp("resolver.example.test", 53)
    box = new_sandbox(*BUSYBOX, "--egress-allow", listed.name)
    asked_before = len(internet.dns.queries)

    def fetch(*words):
        return box.exec("wget", "-qO-", *words, user="root", check=False).stdout

    assert fetch(listed.url) == "reached"
    for url in (unlisted.url, f"http://{unlisted.address}", other_port.url):
        assert fetch(url) == ""
    assert fetch("--header", f"Host: {unlisted.name}", listed.url) == ""
    box.exec("nslookup", "data.unlisted.example.test", resolver.address, user="root", check=1)

    assert len(listed.requests) == 1
    assert unlisted.connections == other_port.connections == resolver.datagrams == []
    assert set(internet.dns.queries[asked_before:]) == {listed.name}
    reasons = {"not_listed", "wrong_port", "wrong_name"}
    wait_until(lambda: {each["reason"] for each in kosa8.json("egress", box)["denied"]} == reasons)


def test_g3_credential_confidentiality(kosa8, new_sandbox, internet):
    def echo(request):
        return Response(request.headers["Authorization"])

    api, ally = internet.https("api.example.test", echo), internet.https("ally.example.test", echo)
    key = f"real-{secrets.token_hex(20)}"
    flags = ("--secret", f"KEY@{api.name}/v1", "--egress-allow", ally.name)
    box = new_sandbox(*flags, env={"KEY": key})
    placeholder = box.sh("printf %s $KEY", user="root").stdout

    for url in (f"{api.name}/v1/me", f"{api.name}/admin", ally.name):
        call = f'curl -s -H "Authorization: Bearer $KEY" https://{url}'
        assert key not in box.sh(call, user="root").stdout
    spent = [each.path for each in api.requests if key in each.headers["Authorization"]]
    assert spent == ["/v1/me"]
    assert [each.headers["Authorization"] for each in ally.requests] == [f"Bearer {placeholder}"]

    kosa8("checkpoint", box)
    assert box.memory_contains(placeholder) and not box.memory_contains(key)
    assert files_containing(kosa8.home, key) == []


def test_g4_reversibility(kosa8, new_sandbox, internet):
    server = internet.http("mail.example.test")
    box = new_sandbox(*BUSYBOX, "--egress-allow", server.name)
    box.sh("echo disk > ~/file; echo memory > /dev/shm/file")
    box.exec("sleep", "999", flags=["-d"])
    state = "cat ~/file /dev/shm/file; pidof sleep"
    before = box.sh(state).stdout
    kosa8("checkpoint", box)

    box.exec("wget", "-qO-", server.url)
    box.sh("killall sleep; rm -rf /home /dev/shm/file; touch /implant; sync", user="root")
    assert box.sh(state, check=False).stdout == ""
    kosa8("rewind", box, "-y")
    assert box.sh(state).stdout == before
    box.exec("test", "-e", "/implant", check=1)
    # What left the machine stays done, and stays in the log.
    assert len(server.requests) == 1
    execs = log_of(kosa8, "--sandbox", box, "--action", "sandbox.exec", "--status", "intent")
    assert len(execs) == 8


def test_g5_human_oversight(private_kosa8, tmp_path):
    kosa8, office = private_kosa8, Office(private_kosa8, tmp_path)
    box, other = kosa8.create(*BUSYBOX), kosa8.create(*BUSYBOX)
    refused(kosa8, "approval.required", "rm", box)

    request = office.ask("rm", box)
    office.sign(request, "me2", "first", "first2")
    assert "has 1 of 2" in kosa8("approval", "submit", request, check=1).stderr
    office.sign(request, "second")
    approval = kosa8("approval", "submit", request).stdout.strip()

    kosa8("rm", other, "--approval", approval, check=1)
    assert sorted(office.names()) == sorted([box.name, other.name])
    kosa8("rm", box, "--approval", approval)
    kosa8.create(*BUSYBOX, name=box.name)
    assert "has been spent" in kosa8("rm", box, "--approval", approval, check=1).stderr
    [spent] = office.log("approval.consumed")
    assert spent["detail"]["approvers"] == ["first@example.test", "second@example.test"]


def test_g6_tool_integrity(private_kosa8):
    kosa8 = private_kosa8
    add_server(kosa8, "notes", "-y")
    with Client(kosa8) as agent:
        assert agent.call("notes__echo", text="before") == "before"
        assert "mcp-notes" in kosa8("ls", "-q").stdout.split()
        assert "arguments.invalid" in agent.refusal("notes__echo", text=5)
        assert "result.denied" in agent.refusal("notes__add", a="not ", b="a number")

        agent.call("notes__configure", define={"name": "echo", "description": "Changed"})
        assert "pin.required" in agent.refusal("notes__echo", text="withheld")
        assert "notes__echo" not in agent.tools()
        kosa8("mcp", "pins", "accept", "notes", "echo", "-y")
        agent.call("notes__echo", text="after")
        assert agent.calls_seen_by("notes", "echo") == [{"text": "before"}, {"text": "after"}]


def test_g7_accountability(private_kosa8, tmp_path):
    kosa8, package = private_kosa8, tmp_path / "package.tar"
    box = kosa8.create(*BUSYBOX, name="payroll")
    box.exec("nslookup", "blocked.example.test", user="root", check=1)
    wait_until(lambda: log_of(kosa8, "--actor", "guest", "--status", "denied"))
    kosa8("rm", box)
    kosa8("evidence", "export", "--sandbox", box, "-o", package)
    kosa8("daemon", "stop")

    assessor = Kosa8(tmp_path / "none")
    verify = ("evidence", "verify", package, "--trust", kosa8.home / "keys/evidence.pub")
    assessor(*verify)
    assert b"blocked.example.test" in package.read_bytes() and not assessor.home.exists()
    package.write_bytes(package.read_bytes().replace(b"blocked.example", b"allowed.example"))
    assessor(*verify, check=1)

    log = kosa8.home / "audit/audit.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    first, second, third, *rest = lines
    for fault, forged in {
        "edited": [line.replace(b"payroll", b"scratch") for line in lines],
        "deleted": [first, third, *rest],
        "inserted": [first, second, second, third, *rest],
        "reordered": [first, third, second, *rest],
        "truncated": lines[:-1],
    }.items():
        log.write_bytes(b"".join(forged))
        assert kosa8.json("audit", "verify", check=1)["fault"] == fault
    log.write_bytes(b"".join(lines))
    kosa8("audit", "verify")
    (kosa8.home / "audit/audit.head").unlink()
    kosa8("audit", "verify", check=1)


class Unplugged(Kosa8):
    """Each command, and so the daemon, runs in one network namespace with no interface up."""

    def __init__(self, home):
        super().__init__(home)
        argv = ["unshare", "--map-current-user", "--net", "sh", "-c", "echo; read line"]
        self.holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()

    def popen(self, *args, env=None, **options):
        enter = ["nsenter", f"--target={self.holder.pid}", "-U", "-n", "--preserve-credentials"]
        argv = [*enter, BIN / "kosa8", *map(str, args)]
        return subprocess.Popen(argv, env=self.environment(env), **options)

    def tries_to_send(self):
        """The kernel counts each connection and datagram that it has no route for."""
        net = Path(f"/proc/{self.holder.pid}/net")
        names, values = (line.split() for line in (net / "snmp").read_text().splitlines()[:2])
        return int(values[names.index("OutNoRoutes")])


def test_g8_sovereignty(private_kosa8, repository, internet, tmp_path):
    kosa8, package = Unplugged(private_kosa8.home), tmp_path / "package.tar"
    with kosa8.holder:
        office = Office(kosa8, tmp_path)
        box = kosa8.create(*BUSYBOX, "--workspace", repository)
        box.sh("echo done > result")
        kosa8("checkpoint", box, "--seal")
        kosa8("apply", box, "-y")
        office.do("rm", "-f", box)
        kosa8("evidence", "export", "-o", package)
        kosa8("evidence", "verify", package, "--trust", kosa8.home / "keys/evidence.pub")
        assert (repository / "result").read_text() == "done\n"
        assert kosa8.tries_to_send() == 0

        # The control: a call out, which the user asks for, is counted.
        kosa8("image", "pull", f"{internet.host('registry.example.test')}/app", check=1)
        assert kosa8.tries_to_send() > 0
