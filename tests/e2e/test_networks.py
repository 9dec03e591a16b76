"""Networks: members reach each other by name, and nothing else changes."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import ROOT, wait_until

BUSYBOX = ("--image", "busybox")
SERVERS = """
import socket, socketserver, threading
class Stream(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.client_address[0].encode() + b"\\n")
        while data := self.request.recv(1 << 16):
            self.wfile.write(data)
class Datagram(socketserver.BaseRequestHandler):
    def handle(self):
        with open("/tmp/heard", "a") as heard:
            print(self.client_address[0], self.request[0][:16].decode(), file=heard)
        self.request[1].sendto(self.request[0], self.client_address)
socketserver.UDPServer.max_packet_size = 1 << 16
udp = socketserver.UDPServer(("", 7), Datagram)
threading.Thread(target=udp.serve_forever).start()
socketserver.ThreadingTCPServer(("db", 7), Stream).serve_forever()
"""
CLIENT = """
import os, socket, sys, threading
tcp = socket.create_connection(("DB.shop", 7), 60)
answer, sent = tcp.makefile("rb"), os.urandom(8 << 20)
print(answer.readline().decode().strip())
threading.Thread(target=tcp.sendall, args=(sent,)).start()
assert answer.read(len(sent)) == sent

def udp(port, source="0.0.0.0"):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    made.bind((source, 0))
    made.connect(("db", port))
    made.settimeout(60)
    return made
udp(7, sys.argv[1]).send(b"forged")
honest, closed = udp(7), udp(9)
honest.send(b"h" * 60001)
assert honest.recv(1 << 16) == b"h" * 60001
closed.send(b"x")
try:
    closed.recv(1)
except ConnectionRefusedError:
    print("refused")
"""


def address(sandbox, network="shop"):
    return {each["name"]: each["address"] for each in sandbox.inspect()["networks"]}[network]


def pings(sandbox, peer, patience=30):
    words = ["ping", "-c1", f"-W{patience}", peer]
    return sandbox.exec(*words, user="root", check=False).returncode == 0


def pings_heard(sandbox):
    names, counts = sandbox.exec("grep", "^Icmp:", "/proc/net/snmp").stdout.splitlines()
    return int(counts.split()[names.split().index("InEchos")])


def switches(kosa8):
    return [pid for pid, name in kosa8.processes().items() if name == "kosa8-switch"]


@pytest.fixture(scope="module")
def db(kosa8, new_module_sandbox):
    kosa8("network", "create", "shop", "--label", "team=a")
    made = new_module_sandbox("--network", "shop", "--network-alias", "db", name="shop_store")
    made.exec("python3", "-c", SERVERS, flags=["-d"], user="root")
    wait_until(lambda: ":0007 " in made.exec("cat", "/proc/net/tcp").stdout, 60)
    yield made
    kosa8("network", "rm", "-f", "shop")


def test_tcp_and_udp_by_name_from_the_true_address(db, new_sandbox):
    client = new_sandbox("--network", "shop")
    said = client.exec("python3", "-c", CLIENT, address(db), user="root").stdout
    assert said.split() == [address(client), "refused"]
    assert db.exec("cat", "/tmp/heard").stdout == f"{address(client)} {'h' * 16}\n"


def test_only_members_are_reached(kosa8, db, new_sandbox):
    kosa8("network", "create", "other")
    visitor = new_sandbox(*BUSYBOX, "--network", "other")
    assert not pings(visitor, "db", 1)
    assert not pings(visitor, address(db), 1)

    kosa8("network", "connect", "shop", visitor, "--alias", "guest")
    assert all(pings(visitor, peer) for peer in ("db", db.name, address(visitor)))
    assert db.exec("getent", "hosts", "guest").stdout.split()[0] == address(visitor)
    for pid in switches(kosa8):
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()

    kosa8("network", "disconnect", "shop", visitor)
    assert not pings(visitor, address(db), 1)
    db.exec("getent", "hosts", "guest", check=2)
    assert pings_heard(db) == 2
    kosa8("network", "rm", "-f", "other")
    assert visitor.inspect()["networks"] == []
    assert len(switches(kosa8)) == 1


def test_refusals(kosa8, db):
    def refusal(*words, status=1):
        return kosa8(*words, check=status).stderr

    assert "network.exists" in refusal("network", "create", "shop")
    assert "network.exists" in refusal("network", "connect", "shop", db)
    assert "network.conflict" in refusal("network", "rm", "shop")
    assert "network.not_found" in refusal("create", "x", "--network", "shop", "--network", "no")
    assert "alias" in refusal("create", "--network", "shop", "--network-alias", "a b", status=2)
    assert "needs a network" in refusal("create", "--network-alias", "a", status=2)
    agent = {"KOSA8_TOKEN": kosa8.json("token", "new", "joiner")["token"]}
    assert "access.denied" in kosa8("create", "--network", "shop", env=agent, check=1).stderr
    assert kosa8.json("network", "ls", env=agent) in ([], {"networks": []})

    shop = kosa8.json("network", "inspect", "shop")
    assert kosa8.json("network", "inspect", shop["id"]) == shop
    assert (shop["labels"], [each["sandbox"] for each in shop["members"]]) == (
        {"team": "a"},
        [db.name],
    )


def test_joining_needs_approval_under_a_policy(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    kosa8.create(*BUSYBOX, name="dev")
    kosa8("key", "new", "root", cwd=tmp_path)
    people = [{"email": "a@example.test", "approver": True}]
    people[0]["keys"] = [(tmp_path / "root.pub").read_text()]
    policy = {"version": 1, "serial": 1, "people": people, "approvals": {"escalating": 1}}
    (tmp_path / "policy.yaml").write_text(json.dumps(policy))
    kosa8("policy", "sign", "policy.yaml", "--key", "root", cwd=tmp_path)
    kosa8("policy", "install", "policy.yaml", "--trust", "root.pub", cwd=tmp_path)
    kosa8("network", "create", "shop")
    for words in (["create", "--network", "shop"], ["network", "connect", "shop", "dev"]):
        assert "approval.required" in kosa8(*words, check=1).stderr


def test_a_stored_network_loads(empty_kosa8):
    kosa8, record = empty_kosa8, (ROOT / "tests/fixtures/lan-v1.json").read_text()
    kosa8("network", "create", "shop")
    kosa8("daemon", "stop")
    with closing(sqlite3.connect(kosa8.home / "state.db")) as state, state:
        state.execute("UPDATE records SET body = ? WHERE kind = 'network'", [record])
    shop = kosa8.json("network", "inspect", "shop")
    assert (shop["id"], shop["subnet"]) == (json.loads(record)["facts"]["id"], "198.19.131.0/24")
    assert shop["members"] == [], "its one member's sandbox is gone"


@pytest.mark.soak
def test_a_members_egress_is_not_shared(kosa8, internet, new_sandbox):
    site = internet.http("site.example.test")
    kosa8("network", "create", "relay")
    gateway = new_sandbox(*BUSYBOX, "--network", "relay", "--egress", "any")
    sealed = new_sandbox(*BUSYBOX, "--network", "relay")
    gateway.sh("echo 1 >/proc/sys/net/ipv4/ip_forward", user="root")
    hop = address(gateway, "relay")
    sealed.sh(f"ip route add {site.address} via {hop} dev eth0 onlink", user="root")
    assert pings(sealed, gateway.name)
    assert sealed.sh(f"timeout 5 wget -qO- http://{site.address}/", check=False).returncode
    assert not site.connections
    gateway.exec("wget", "-qO-", site.url)
    assert len(site.connections) == 1
    kosa8("network", "rm", "-f", "relay")


@pytest.mark.soak
def test_membership_outlasts_rewind_fork_stop_and_the_daemon(private_kosa8):
    kosa8 = private_kosa8
    kosa8("network", "create", "shop")
    server = kosa8.create(*BUSYBOX, "--network", "shop", "--network-alias", "db")
    client = kosa8.create(*BUSYBOX)
    kosa8("checkpoint", client)
    kosa8("network", "connect", "shop", client)
    before = kosa8.json("network", "inspect", "shop")
    kosa8("rewind", client, "-y")
    assert pings(client, "db")
    assert pings(server, client.name)

    [clone] = kosa8.json("fork", server, "-n", "1")["sandboxes"]
    assert clone["networks"][0]["address"] not in (address(server), address(client))
    assert clone["networks"][0]["aliases"] == []
    assert pings(client, clone["name"])
    kosa8.api("POST", f"/v1/sandboxes/{clone['name']}/rename", {"to": "twin"})
    assert pings(client, "twin")
    kosa8("rm", "twin")

    kosa8("snapshot", "create", server, "--name", "saved")
    assert kosa8.json("create", "copy", "--from", "saved")["networks"] == []
    kosa8("rm", "copy")

    kosa8("stop", server)
    assert not pings(client, "db", 1)
    assert not pings(client, address(server), 1)
    os.kill(*switches(kosa8), signal.SIGKILL)
    kosa8("start", server)
    assert pings(client, "db")

    for end_daemon in (lambda: kosa8("daemon", "stop"), kosa8.kill_daemon):
        end_daemon()
        kosa8("start", server, client)
        assert pings(client, "db")
        assert kosa8.json("network", "inspect", "shop") == before
