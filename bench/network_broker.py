"""The latency that the broker adds to a request, beside nginx doing the same job.

Each takes plain HTTP on a Unix socket, checks the path and the placeholder, puts the real key in
its place, and forwards over verified, kept-alive TLS. There is no guest, whose emulation would
hide both. The added latency is what is left after taking away a direct plain request."""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Internet, outside, wait_until
from harness.broker import Broker, placeholder_of

from .report import Report

NAME = "api.example.test"
KEY = "sk-" + "k" * 100
REQUESTS_IN_SAMPLE = 300
ANSWER = "a" * 999 + "!"
NGINX = shutil.which("nginx") or "/usr/sbin/nginx"

UPSTREAM = """
server {{
    listen {address}:80;
    listen {address}:443 ssl;
    ssl_protocols TLSv1.3;
    ssl_certificate {certificate};
    ssl_certificate_key {key};
    location / {{ return 200 "{answer}"; }}
}}"""

PROXY = """
upstream api {{ server {address}:443; keepalive 8; keepalive_requests 1000000; }}
server {{
    listen unix:{socket};
    location = /m/v1/messages {{
        if ($http_x_api_key != "{placeholder}") {{ return 403; }}
        proxy_pass https://api/v1/messages;
        proxy_http_version 1.1;
        proxy_buffering off;
        proxy_set_header Connection "";
        proxy_set_header Host {name};
        proxy_set_header x-api-key {key};
        proxy_ssl_protocols TLSv1.3;
        proxy_ssl_verify on;
        proxy_ssl_name {name};
        proxy_ssl_server_name on;
        proxy_ssl_trusted_certificate {authority};
    }}
}}"""


def nginx_command(folder: Path, server: str) -> list[str]:
    folder.mkdir()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; keepalive_requests 1000000; {temporary} {server} }}\n"
    )
    return [NGINX, "-e", "stderr", "-c", str(folder / "nginx.conf")]


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


def connect(family: socket.AddressFamily, address: str | tuple[str, int]) -> socket.socket:
    def attempt() -> socket.socket | None:
        connection = socket.socket(family)
        if connection.connect_ex(address) == 0:
            return connection
        connection.close()
        return None

    connected: socket.socket = wait_until(attempt)
    return connected


def median_microseconds(connection: socket.socket, body_size: int) -> float:
    request = (
        f"POST /m/v1/messages HTTP/1.1\r\nHost: broker\r\nx-api-key: {placeholder_of('KEY')}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {body_size}\r\n\r\n"
    ).encode() + bytes(body_size)
    connection.settimeout(None)
    times = []
    for _ in range(REQUESTS_IN_SAMPLE):
        start = time.perf_counter()
        connection.sendall(request)
        answer = b""
        while not answer.endswith(b"a!"):
            answer += (piece := connection.recv(65536))
            if not piece or not answer.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"unexpected answer: {answer!r}")
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times)


def run(report: Report) -> None:
    report.section("The broker's added latency for one request (baseline: nginx)")
    with contextlib.ExitStack() as stack:
        internet = stack.enter_context(Internet())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address, path = internet.host(NAME), str(folder / "socket")
        certificate, key = internet.ca.issue(NAME)
        upstream = UPSTREAM.format(address=address, certificate=certificate, key=key, answer=ANSWER)
        proxy = PROXY.format(
            address=address,
            socket=path,
            placeholder=placeholder_of("KEY"),
            name=NAME,
            key=KEY,
            authority=os.environ["SSL_CERT_FILE"],
        )
        route = {"name": "m", "upstream": f"https://{NAME}", "secret": "KEY"}
        limits = {"header": "x-api-key", "paths": ["/v1/messages"]}
        stack.enter_context(outside.program(nginx_command(folder / "upstream", upstream)))
        stack.enter_context(running(nginx_command(folder / "proxy", proxy)))
        broker = stack.enter_context(Broker({"KEY": KEY}, routes=[route | limits]))
        ways = [connect(socket.AF_INET, (address, 80)), connect(socket.AF_UNIX, path)]
        ways.append(broker.pinhole())

        for body_size in (1000, 8000):
            ours, theirs = [], []
            for _ in range(report.runs):
                direct, nginx, brokered = (median_microseconds(way, body_size) for way in ways)
                ours.append(brokered - direct)
                theirs.append(nginx - direct)
                broker.sync()
            report.ratio(f"POST of {body_size // 1000} kB", ours, theirs, "µs", at_most=1.5)
