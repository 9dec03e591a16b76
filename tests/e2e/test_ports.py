"""Guest ports published on the host's loopback."""

import os
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from harness.outside import HOST_ADDRESS


def serve(sandbox):
    """A web server on the guest's loopback alone, and an echo server on every address."""
    sandbox.sh("mkdir -p /tmp/www; echo served >/tmp/www/index.html")
    sandbox.exec("httpd", "-f", "-p", "127.0.0.1:8000", "-h", "/tmp/www", flags=["-d"])
    sandbox.exec("nc", "-ll", "-p", "7000", "-e", "cat", flags=["-d"])
    wait_until(lambda: all(f":{n} " in sandbox.sh("netstat -ltn").stdout for n in (7000, 8000)))


def published(sandbox, *words):
    ports = sandbox.kosa8.json("sandbox", "port", sandbox, *(words or ["ls"]))["ports"]
    return {port["guest"]: port["host"] for port in ports}


def fetch(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=60) as reply:
        return reply.read()


def is_closed(port, address="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((address, port)) != 0


@pytest.fixture(scope="module")
def server(new_module_sandbox):
    sandbox = new_module_sandbox("--image=busybox", "-p", "18080:8000", "-p", "0:7000")
    serve(sandbox)
    return sandbox


def test_a_server_on_the_guests_loopback_is_on_the_hosts_and_nowhere_else(server):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, [18080] * 16)) == {b"served\n"}
    assert is_closed(18080, HOST_ADDRESS)
    assert "127.0.0.1:18080" in server.kosa8("sandbox", "port", server, "ls").stdout


def test_bytes_and_half_closes_pass_both_ways(server):
    data = os.urandom(2 << 20)
    address = ("127.0.0.1", published(server)[7000])
    with socket.create_connection(address, 60) as client, ThreadPoolExecutor() as pool:
        echoed = pool.submit(client.makefile("rb").read)
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert echoed.result() == data


def test_a_port_is_added_and_removed_while_running(server):
    assert published(server, "add", "17000:7000", "17001:9")[9] == 17001
    with socket.create_connection(("127.0.0.1", 17001), 60) as unserved:
        assert unserved.recv(1) == b""
    with socket.create_connection(("127.0.0.1", 17000), 60) as client:
        client.send(b"x")
        assert client.recv(1) == b"x"
        published(server, "rm", "17000")
        assert client.recv(1) == b""
    assert 9 not in published(server, "rm", "127.0.0.1:17001")
    assert is_closed(17000)
    assert (
        "port.not_found" in server.kosa8("sandbox", "port", server, "rm", "17000", check=1).stderr
    )


def test_a_busy_port_fails_and_leaves_nothing(kosa8, server):
    before = kosa8.json("sandbox", "ls"), published(server)
    flags = ["--image=busybox", "-p", "17002:80", "-p", "18080:80"]
    assert "port.conflict" in kosa8("sandbox", "create", "busy", *flags, check=1).stderr
    kosa8("sandbox", "port", server, "add", "17002:80", "18080:80", check=1)
    assert is_closed(17002)
    assert (kosa8.json("sandbox", "ls"), published(server)) == before


@pytest.mark.parametrize(
    ("value", "hint"),
    [("8080:0", "guest port"), ("70000:80", "host port"), ("0.0.0.0:80:80", "127.0.0.1 alone"),
     ("53:53/udp", "Only TCP"), ("", "HOST:GUEST"), ("a:b", "host port")],
)  # fmt: skip
def test_a_bad_mapping_says_what_is_wrong(kosa8, value, hint):
    assert hint in kosa8("sandbox", "create", "bad", "-p", value, check=2).stderr


def test_ports_follow_the_sandboxs_life(kosa8, new_sandbox):
    sandbox = new_sandbox("--image=busybox", "-p", "8000")
    port = published(sandbox)[8000]
    serve(sandbox)
    kosa8("checkpoint", sandbox)
    kosa8("rewind", sandbox, "-y")
    assert fetch(port) == b"served\n"

    kosa8("sandbox", "stop", sandbox)
    assert is_closed(port)
    kosa8("sandbox", "start", sandbox)
    serve(sandbox)
    assert fetch(port) == b"served\n"
    kosa8("sandbox", "rm", sandbox)
    assert is_closed(port)
