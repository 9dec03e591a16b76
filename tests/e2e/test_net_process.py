"""The real kosa8-net, with this test as both its QEMU and its broker."""

import os
import select
import socket
import struct
import subprocess
import time
from collections import Counter, namedtuple
from pathlib import Path

import frames
import pytest
from frames import ACK, FIN, RST, SYN
from harness import BIN, wait_until

POLICY, RESOLVED, OPENED, RESET, CAPTURE, RESOLVE, OPEN, DENIED = range(1, 9)
OK, REFUSED, NOT_FOUND, FAILED = range(4)
SERVER = "192.0.2.7"
HEAD = struct.Struct("!5BII4sH")
Message = namedtuple("Message", "type id count address port name")


class Net:
    def __init__(self):
        self.cable, their_cable = socket.socketpair()
        self.link, their_link = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with their_cable, their_link:
            argv = ["sh", "-c", 'exec "$0" 3<&0 4<&1 </dev/null >/dev/null', BIN / "kosa8-net"]
            self.process = subprocess.Popen(argv, stdin=their_cable, stdout=their_link)
        self.cable.settimeout(10)
        self.link.settimeout(10)
        self.input = self.cable.makefile("rb")

    def send(self, *several):
        self.cable.sendall(b"".join(struct.pack("!I", len(each)) + each for each in several))

    def receive(self):
        return frames.parse(self.input.read(*struct.unpack("!I", self.input.read(4))))

    def tell(self, kind, number=0, status=OK, count=0, addresses=(), text="", fds=()):
        packed = b"".join(map(socket.inet_aton, addresses))
        head = HEAD.pack(1, kind, status, 0, 0, number, count, bytes(4), 0)
        socket.send_fds(self.link, [head + bytes([0, len(packed)]) + packed + text.encode()], fds)

    def hear(self):
        data = self.link.recv(1024)
        _, kind, _, _, _, number, count, address, port = HEAD.unpack_from(data)
        name = data[HEAD.size + 1 :][: data[HEAD.size]].decode()
        return Message(kind, number, count, socket.inet_ntoa(address), port, name)

    def grant(self, kind=socket.SOCK_STREAM):
        request = self.hear()
        assert request.type == OPEN
        ours, theirs = socket.socketpair(type=kind)
        with theirs:
            self.tell(OPENED, request.id, fds=[theirs.fileno()])
        ours.settimeout(10)
        return request.id, ours

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def status(self, key):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return int(next(line for line in lines if line.startswith(key)).split()[1])


class Connection:
    """The guest's end of one connection, on a cable that carries nothing else."""

    def __init__(self, net, to=SERVER, port=80, sequence=1000):
        self.net, self.to, self.port = net, to, port
        self.sent, self.received = sequence, 0
        self.send(SYN)
        self.id, self.stream = (None, None) if port == 53 else net.grant()
        assert self.receive().flags == SYN | ACK
        self.send(ACK)

    def send(self, flags, data=b""):
        self.net.send(frames.tcp(self.to, self.port, flags, self.sent, self.received, data))
        self.sent += len(data) + bool(flags & (SYN | FIN))

    def receive(self):
        """The next segment that is more than an acknowledgement."""
        while not ((packet := self.net.receive()).data or packet.flags & (SYN | FIN | RST)):
            pass
        self.received = packet.sequence + len(packet.data) + bool(packet.flags & (SYN | FIN))
        return packet


@pytest.fixture
def net():
    made = Net()
    yield made
    made.link.close()
    assert made.process.wait(10) == 0


@pytest.fixture
def open_net(net):
    net.tell(POLICY, text=f"deny {SERVER} {SERVER}:123 a.test")
    return net


def test_it_is_confined_and_denies_until_it_has_a_policy(net):
    net.send(frames.tcp(SERVER, 80, SYN, 41))
    reset = net.receive()
    assert (reset.flags, reset.acknowledged) == (RST | ACK, 42)
    assert net.hear() == Message(DENIED, 0, 1, SERVER, 80, "")
    assert (net.status("Seccomp:"), net.status("NoNewPrivs:")) == (2, 1)


def test_it_ends_with_qemu_even_if_that_had_stopped_reading(net):
    net.send(*[frames.tcp(SERVER, 80, ACK)] * 5000)
    net.input.close()
    net.cable.close()
    assert net.process.wait(10) == 0


@pytest.mark.parametrize("first_to_close", ["guest", "server"])
def test_a_closed_connection_leaves_no_descriptor_and_no_timer(open_net, first_to_close):
    connection = Connection(open_net)
    held = open_net.descriptors()
    connection.send(ACK | (FIN if first_to_close == "guest" else 0), b"ping")
    assert connection.stream.recv(9) == b"ping"
    connection.stream.sendall(b"pong")
    assert connection.receive().data == b"pong"
    connection.stream.shutdown(socket.SHUT_WR)
    assert connection.receive().flags & FIN
    connection.send(ACK | (FIN if first_to_close == "server" else 0))
    assert connection.stream.recv(9) == b""
    wait_until(lambda: open_net.descriptors() == held - 1, timeout=3)

    time.sleep(0.2)
    wakings = open_net.status("voluntary_ctxt_switches")
    time.sleep(1.2)
    assert open_net.status("voluntary_ctxt_switches") == wakings


def test_an_upload_outlasts_a_server_that_closed_first_and_reads_late(open_net):
    connection = Connection(open_net)
    connection.stream.shutdown(socket.SHUT_WR)
    assert connection.receive().flags & FIN
    total, chunk = 0, bytes(1000)
    # Small writes fill the stream's buffer early, so the end of this waits inside libslirp.
    while total - len(connection.stream.recv(1 << 20, socket.MSG_PEEK) if total else b"") < 30000:
        connection.send(ACK, chunk)
        total += len(chunk)
        while open_net.receive().acknowledged != connection.sent:
            pass
    connection.send(ACK | FIN)
    while open_net.receive().acknowledged != connection.sent:
        pass
    assert len(connection.stream.makefile("rb").read()) == total


def test_segments_are_no_larger_than_the_guest_offered_to_take(open_net):
    connection = Connection(open_net)
    connection.stream.sendall(bytes(5000))
    assert len(connection.receive().data) == 536  # What a SYN with no option offers.


def test_a_window_that_closed_is_opened_again_without_being_asked(open_net):
    connection = Connection(open_net)
    total, window = 0, 65535
    while window >= 20000:
        connection.send(ACK, bytes(20000))
        total += 20000
        while (reply := open_net.receive()).acknowledged != connection.sent:
            pass
        window = reply.window
    assert len(connection.stream.makefile("rb").read(total)) == total
    assert open_net.receive().window > window


@pytest.mark.parametrize("cause", ["revoked", "aborted"])
def test_both_ends_learn_of_a_reset(open_net, cause):
    connection = Connection(open_net)
    expected = connection.received
    if cause == "revoked":
        open_net.tell(POLICY, text="deny a.test")
    else:
        open_net.tell(RESET, connection.id)
    reset = connection.receive()
    assert reset.flags & RST
    assert reset.sequence == expected
    connection.send(ACK, b"too late")
    assert connection.stream.recv(9) == b""


def test_a_stream_granted_after_its_rule_was_revoked_is_not_used(open_net):
    open_net.send(frames.tcp(SERVER, 80, SYN))
    assert select.select([open_net.link], [], [], 10)[0]
    open_net.tell(POLICY, text="deny")
    _, stream = open_net.grant()
    assert open_net.receive().flags & RST
    assert stream.recv(9) == b""


def test_a_new_syn_replaces_a_connection_on_the_same_ports(open_net):
    old = Connection(open_net)
    new = Connection(open_net, sequence=900000)
    new.send(ACK, b"new")
    assert (old.stream.recv(9), new.stream.recv(9)) == (b"", b"new")


def test_the_brokers_refusals_reach_the_guest(open_net):
    open_net.send(frames.tcp(SERVER, 80, SYN))
    open_net.tell(OPENED, open_net.hear().id, REFUSED)
    assert open_net.receive().flags == RST | ACK
    open_net.send(syn := frames.tcp(SERVER, 80, SYN))
    open_net.tell(OPENED, open_net.hear().id, FAILED)
    error = open_net.receive().data
    assert (error[:2], error[8:]) == (b"\3\1", syn[14:42])


def test_datagrams_keep_their_order_and_bounds(open_net):
    open_net.send(*(frames.udp(SERVER, 123, data) for data in (b"one", b"two")))
    _, stream = open_net.grant(socket.SOCK_SEQPACKET)
    assert [stream.recv(9), stream.recv(9)] == [b"one", b"two"]
    stream.send(bytes(9001))
    assert open_net.receive() == frames.Packet(frames.UDP, SERVER, bytes(9001), 40000)


def test_dns_over_tcp_takes_split_and_pipelined_queries(open_net):
    connection = Connection(open_net, "192.0.2.99", 53)
    asked = [frames.query("a.test"), frames.query("b.test")]
    stream = b"".join(struct.pack("!H", len(each)) + each for each in asked)
    connection.send(ACK, stream[:1])
    connection.send(ACK, stream[1:])
    assert frames.answers(connection.receive().data[2:]) == (3, [])
    connection.send(ACK)
    request = open_net.hear()
    assert (request.type, request.name) == (RESOLVE, "a.test")
    open_net.tell(RESOLVED, request.id, addresses=["192.0.2.9"])
    assert frames.answers(connection.receive().data[2:]) == (0, [("192.0.2.9", 60)])
    assert open_net.hear()[::5] == (DENIED, "b.test")


def test_a_flood_of_denials_is_counted_in_few_reports(net):
    net.send(*(frames.udp(SERVER, 1000 + i % 100, b"x") for i in range(2000)))
    assert all(net.receive().data[:2] == b"\3\3" for _ in range(2000))
    counts, reports = Counter(), 0
    while counts.total() < 2000:
        report = net.hear()
        counts[report.port] += report.count
        reports += 1
    assert counts.total() == 2000
    assert reports < 400


def test_a_stalled_broker_loses_no_request_and_the_limit_is_a_reset(open_net):
    open_net.send(*(frames.tcp(SERVER, 80, SYN, from_port=1 + i) for i in range(1025)))
    reset = open_net.receive()
    assert (reset.flags, reset.to_port) == (RST | ACK, 1025)
    assert Counter(open_net.hear().type for _ in range(1025)) == {OPEN: 1024, DENIED: 1}


def test_a_capture_stops_at_its_limit_on_a_whole_record(net, tmp_path):
    path = tmp_path / "frames.pcap"
    with path.open("wb") as file:
        net.tell(CAPTURE, count=1000, fds=[file.fileno()])
    for _ in range(20):
        net.send(frames.tcp(SERVER, 80, ACK))
        net.receive()
    data = path.read_bytes()
    assert data[:4].hex() == "a1b2c3d4"
    assert len(data) == 24 + 13 * (16 + 54)
