"""Writes and reads Ethernet frames. It imports only the standard library, so guests run it too."""

import socket
import struct
from dataclasses import dataclass

GUEST, GATEWAY, HOST, RESOLVER = (f"198.19.88.{last}" for last in (15, 1, 2, 3))
GUEST_MAC, HOST_MAC = bytes.fromhex("5254006b380f"), bytes.fromhex("5254006b3801")
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
ICMP, TCP, UDP = 1, 6, 17


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return struct.pack("!H", total ^ 0xFFFF)


def ip(protocol, to, body, source=GUEST, fragment=0, to_mac=HOST_MAC):
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(body), 1, fragment, 64, protocol)
    addresses = socket.inet_aton(source) + socket.inet_aton(to)
    header = start + checksum(start + addresses) + addresses
    return to_mac + GUEST_MAC + b"\x08\x00" + header + body


def udp(to, port, data, from_port=40000, **options):
    return ip(UDP, to, struct.pack("!4H", from_port, port, 8 + len(data), 0) + data, **options)


def tcp(to, port, flags, sequence=0, acknowledged=0, data=b"", from_port=40000, **options):
    start = struct.pack("!HHIIBBH", from_port, port, sequence, acknowledged, 0x50, flags, 65535)
    pseudo = socket.inet_aton(options.get("source", GUEST)) + socket.inet_aton(to)
    pseudo += struct.pack("!HH", TCP, 20 + len(data))
    return ip(TCP, to, start + checksum(pseudo + start + data) + bytes(2) + data, **options)


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def answers(reply):
    """The response code, and each record's address and TTL."""
    start = reply.index(b"\0", 12) + 5
    records = struct.iter_unpack("!6xIxx4s", reply[start:])
    return reply[3] & 15, [(socket.inet_ntoa(address), ttl) for ttl, address in records]


@dataclass
class Packet:
    protocol: int
    source: str
    data: bytes
    to_port: int = 0
    flags: int = 0
    sequence: int = 0
    acknowledged: int = 0
    window: int = 0


def parse(frame):
    """An IPv4 frame to the guest, whose checksums must be right."""
    assert frame[:14] == GUEST_MAC + HOST_MAC + b"\x08\x00"
    header, body = frame[14:34], frame[34:]
    protocol, source = header[9], socket.inet_ntoa(header[12:16])
    pseudo = b"" if protocol == ICMP else header[12:] + struct.pack("!HH", protocol, len(body))
    assert checksum(header) == checksum(pseudo + body) == bytes(2)
    if protocol == ICMP:
        return Packet(ICMP, source, body)
    port, sequence, acknowledged = struct.unpack_from("!xxHII", body + bytes(4))
    if protocol == UDP:
        return Packet(UDP, source, body[8:], port)
    offset, flags, window = struct.unpack_from("!BBH", body, 12)
    return Packet(TCP, source, body[offset // 4 :], port, flags, sequence, acknowledged, window)
