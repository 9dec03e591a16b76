"""What every other test takes for granted about its surroundings."""

import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import Response, outside, wait_until


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


@pytest.mark.quick
def test_the_run_is_unprivileged_and_has_no_route_out():
    assert os.getuid() != 0
    assert "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()
    routes = {line.split()[0] for line in output_of("ip", "route").splitlines()}
    assert routes == {"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"}


def test_a_host_has_a_name_a_certificate_and_an_address_that_is_not_ours(internet):
    server = internet.https("site.example.test", lambda request: Response(iter(["a", "b"])))
    assert urllib.request.urlopen(server.url + "/x?y", b"sent").read() == b"ab"
    assert [(seen.path, seen.body) for seen in server.requests] == [("/x?y", b"sent")]
    assert "site.example.test" in internet.dns.queries
    assert server.address not in output_of("ip", "address")


def test_a_program_runs_outside_without_privileges(tmp_path):
    log = tmp_path / "log"
    script = "ip -o link; grep CapEff /proc/self/status; sleep 60"
    with log.open("w") as output, outside.program(["sh", "-c", script], output=output):
        wait_until(lambda: "CapEff:\t0000000000000000" in log.read_text())
    assert "outside@" in log.read_text()


def test_a_small_disk_fills_up():
    with pytest.raises(OSError, match="No space"):
        (outside.small_disk(1 << 16) / "file").write_bytes(bytes(1 << 17))
