"""The tests' own hosts."""

import itertools

from .authority import trusted_authority
from .resolver import system_resolver
from .servers import HttpServer, TcpServer, UdpServer, echo

_addresses = itertools.cycle(f"192.0.2.{number}" for number in range(100, 255))


class Internet:
    """Makes named hosts and their servers, and takes them away at close()."""

    def __init__(self):
        self.dns = system_resolver()
        self.ca = trusted_authority()
        self._names = set()
        self._servers = []

    def host(self, name, address=None):
        """Puts `name` in DNS, and returns its address: the one given, its old one or a new one."""
        if address or name not in self.dns.records:
            self.dns.records[name] = [address or next(_addresses)]
            self._names.add(name)
        return self.dns.records[name][0]

    def _keep(self, server):
        self._servers.append(server)
        return server

    def http(self, name, handler=None, port=80, address=None):
        return self._keep(HttpServer(name, self.host(name, address), port, handler))

    def https(self, name, handler=None, port=443, address=None, tls=None):
        tls = tls or self.ca.server_context(name)
        return self._keep(HttpServer(name, self.host(name, address), port, handler, tls))

    def tcp(self, name, port, handler=echo, address=None, tls=None):
        return self._keep(TcpServer(name, self.host(name, address), port, handler, tls))

    def udp(self, name, port, address=None):
        return self._keep(UdpServer(name, self.host(name, address), port))

    def close(self):
        for server in self._servers:
            server.close()
        for name in self._names:
            self.dns.records.pop(name, None)
        # The resolver outlives us, and a later test may use the same names.
        self.dns.queries[:] = [name for name in self.dns.queries if name not in self._names]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
