"""Runs in a guest, after the text of frames.py. Each probe says in a word what happened."""

import errno
import socket
import ssl
import struct

import frames


def outcome(action):
    try:
        return action()
    except socket.gaierror as error:
        return "no such name" if error.errno == socket.EAI_NONAME else "lookup failed"
    except TimeoutError:
        return "silence"
    except ssl.SSLError:
        return "closed"
    except OSError as error:
        return errno.errorcode[error.errno]


def get(host, port=80, claim=None, tls=False, piece=1 << 16):
    """The status of a GET, whose Host and SNI are `claim`, sent `piece` bytes at a time."""

    def action():
        stream = socket.create_connection((host, port), timeout=20)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            stream = context.wrap_socket(stream, server_hostname=claim or host)
        with stream:
            request = f"GET /probe HTTP/1.1\r\nHost: {claim or host}\r\n\r\n".encode()
            for at in range(0, len(request), piece):
                stream.sendall(request[at : at + piece])
            return stream.makefile("rb").read(12)[9:].decode() or "closed"

    return outcome(action)


def echo(host, port, kind=socket.SOCK_STREAM):
    def action():
        with socket.socket(type=kind) as stream:
            stream.settimeout(20)
            stream.connect((host, port))
            stream.send(b"\0ping\n")
            return "echoed" if stream.recv(64) == b"\0ping\n" else "closed"

    return outcome(action)


def ask(resolver, name, kind=1, tcp=False):
    """The response code, and each address with its TTL."""
    message = frames.query(name, kind)
    with socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as stream:
        stream.settimeout(20)
        stream.connect((resolver, 53))
        stream.send(struct.pack("!H", len(message)) + message if tcp else message)
        return frames.answers(stream.recv(4096)[2 if tcp else 0 :])


def inject(*several):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as card:
        card.bind(("eth0", 0))
        return sum(card.send(frame) > 0 for frame in several)
