"""The DNS server that the run's resolv.conf names."""

import functools
import socket
import struct
import threading

from . import outside

TYPE_A, NO_SUCH_NAME = 1, 3


class Resolver:
    """Answers over UDP from `records` (name to addresses), and lists the names in `queries`."""

    def __init__(self, address):
        self.address = address
        self.records = {}
        self.queries = []
        self._socket = outside.bound_socket(address, 53, socket.SOCK_DGRAM)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            query, peer = self._socket.recvfrom(4096)
            try:
                self._socket.sendto(self._answer(query), peer)
            except (IndexError, struct.error):
                self.queries.append(f"malformed: {query!r}")

    def _answer(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1").lower())
            at += 1 + query[at]
        name = ".".join(labels)
        self.queries.append(name)
        (kind,) = struct.unpack_from("!H", query, at + 1)
        addresses = self.records.get(name, []) if kind == TYPE_A else []
        flags = 0x8180 | (0 if name in self.records else NO_SUCH_NAME)
        reply = query[:2] + struct.pack("!5H", flags, 1, len(addresses), 0, 0) + query[12 : at + 5]
        for address in addresses:
            reply += struct.pack("!3HIH", 0xC00C, TYPE_A, 1, 300, 4) + socket.inet_aton(address)
        return reply


@functools.cache
def system_resolver():
    return Resolver("192.0.2.53")
