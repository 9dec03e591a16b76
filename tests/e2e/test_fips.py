"""With OpenSSL confined to its FIPS provider. scripts/debian13/under-fips lists more such tests."""

import json
import subprocess
from pathlib import Path

import pytest
from evidence_verifier import unpack
from governed import Keeper, refused
from hosts import with_file

pytestmark = pytest.mark.skipif(
    "fips" not in subprocess.check_output(["openssl", "list", "-providers"], text=True),
    reason="OpenSSL's FIPS provider is not active: `make test-debian13` runs these",
)

OPENSSL_CNF = Path("/etc/ssl/openssl.cnf")


def test_require_fips_lets_the_daemon_start_and_evidence_records_it(empty_kosa8, tmp_path):
    kosa8, package = empty_kosa8, tmp_path / "package.tar"
    Keeper(tmp_path).install(kosa8, require_fips=True)
    kosa8("daemon", "stop")
    kosa8("daemon", "start")
    kosa8("audit", "verify")
    kosa8("evidence", "export", "-o", package)
    kosa8("evidence", "verify", package, "--trust", kosa8.home / "keys/evidence.pub")
    assert json.loads(unpack(package.read_bytes())["host.json"])["fips"] is True


@pytest.mark.parametrize("fault", ["no provider", "others beside it"])
def test_require_fips_stops_the_daemon_once_the_host_changes(empty_kosa8, tmp_path, fault):
    Keeper(tmp_path).install(empty_kosa8, require_fips=True)
    empty_kosa8("daemon", "stop")
    mixed = OPENSSL_CNF.read_text().replace("fips=yes", "?fips=no")
    mixed += "\n[providers]\ndefault = other\n[other]\nactivate = 1\n"
    (tmp_path / "openssl.cnf").write_text("" if fault == "no provider" else mixed)
    refused(with_file(empty_kosa8, OPENSSL_CNF, tmp_path / "openssl.cnf"), "fips.required", "ls")
    empty_kosa8("ls")


def test_the_broker_speaks_only_approved_tls(new_sandbox, internet):
    server = internet.https("api.example.test")
    box = new_sandbox("--secret", f"TOKEN@{server.name}", env={"TOKEN": "a-secret-value"})
    curl = ("curl", "-sS", "--tlsv1.3", server.url)
    box.exec(*curl, "--tls13-ciphers", "TLS_CHACHA20_POLY1305_SHA256", check=35)
    box.exec(*curl, "--curves", "X25519", check=35)
    assert server.requests == []
    box.exec(*curl, "--tls13-ciphers", "TLS_AES_256_GCM_SHA384", "--curves", "P-256")
    assert len(server.requests) == 1
