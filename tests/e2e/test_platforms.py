"""Hosts that are not Debian 12: other package names, no user namespaces, OpenSSL's settings."""

import json

import pytest
from governed import refused
from harness import Response, wait_until
from hosts import Altered, with_file

OPENSSL_CNF = "/etc/ssl/openssl.cnf"
APT = ("apt-get install", "qemu-system-x86`", "qemu-utils`", "git`")
DNF = ("dnf install", "qemu-system-x86-core`", "qemu-img`", "git-core`")
OTHER = ("the package that has", "qemu-system-x86_64 ", "qemu-img ", "git ")
# The limit belongs to the command's own user namespace.
NO_USER_NAMESPACES = "echo 0 >/proc/sys/user/max_user_namespaces"


def doctor(kosa8, **options):
    return {check["name"]: check for check in kosa8.json("doctor", **options)["checks"]}


@pytest.mark.parametrize(
    ("release", "words"),
    [
        ("ID=debian\n", APT),
        ('NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n', APT),
        ('ID=linuxmint\r\n\r\nID_LIKE="ubuntu debian"\r\n', APT),
        ('# A comment\nNAME="Fedora Linux"\nID="fedora"\n', DNF),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"\n', OTHER),
        ("", OTHER),
    ],
    ids=["debian", "ubuntu", "mint", "fedora", "rocky", "unnamed"],
)
def test_doctor_names_this_distributions_packages(empty_kosa8, tmp_path, release, words):
    (tmp_path / "os-release").write_text(release)
    host = with_file(empty_kosa8, "/etc/os-release", tmp_path / "os-release")
    checks = doctor(host, env={"PATH": tmp_path}, check=1)
    command, *packages = words
    for name, package in zip(["qemu", "qemu-img", "git"], packages, strict=True):
        assert f"{command} {package}" in checks[name]["fix"]
    assert "squashfs-tools-ng" in checks["tar2sqfs"]["fix"]
    assert ("apt-get" in json.dumps(checks)) == (words is APT)


def test_doctor_says_what_is_lost_without_user_namespaces(empty_kosa8):
    assert doctor(empty_kosa8)["namespaces"]["status"] == "ok"
    check = doctor(Altered(empty_kosa8, NO_USER_NAMESPACES))["namespaces"]
    assert check["status"] == "warning" and "bind mounts" in check["detail"]


def test_only_bind_mounts_need_more_than_a_bare_host(private_kosa8, repository):
    hide = "mount -t tmpfs -o mode=0 none /boot; mount -t tmpfs none /etc/apt"
    apt = 'for each in /usr/bin/apt-* /usr/bin/dpkg; do mount --bind /dev/null "$each"; done'
    kosa8 = Altered(private_kosa8, f"{hide}; {apt}; {NO_USER_NAMESPACES}")
    kosa8("daemon", "start", "--allow-mount", repository)
    box = kosa8.create("--image", "busybox", "--workspace", repository)
    kosa8("checkpoint", box)
    box.sh("rm /workspace/README")
    kosa8("rewind", box, "-y")
    box.sh("cp /workspace/README /workspace/copy")
    kosa8("apply", box, "-y")
    assert (repository / "copy").read_text() == "hello\n"
    bind = ("create", "--image", "busybox", "--volume", f"{repository}:/project")
    assert "user namespaces" in refused(kosa8, "share.incompatible", *bind)


def test_confined_helpers_obey_all_of_openssls_configuration(private_kosa8, internet, tmp_path):
    """As a FIPS module's settings often do, a part lies where no helper may read."""
    (tmp_path / "openssl.cnf").write_text(f".include {tmp_path}/more.cnf\n")
    suite = "TLS_CHACHA20_POLY1305_SHA256"  # which neither side would choose
    (tmp_path / "more.cnf").write_text(
        "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
        f"[c]\nCiphersuites = {suite}\n"
    )
    suites = {}

    def note_suite(request):
        suites[request.path] = request.connection.cipher()[0]
        return Response("")

    server = internet.https("api.example.test", note_suite)
    kosa8 = with_file(private_kosa8, OPENSSL_CNF, tmp_path / "openssl.cnf")
    sink = {"name": "sink", "type": "https", "url": f"{server.url}/forward"}
    (kosa8.home / "audit.yaml").write_text(json.dumps({"sinks": [sink]}))
    box = kosa8.create("--secret", f"TOKEN@{server.name}", env={"TOKEN": "a-secret-value"})
    box.exec("curl", "-sS", f"{server.url}/broker")
    wait_until(lambda: "/forward" in suites)
    assert suites == {"/broker": suite, "/forward": suite}


def test_a_fips_module_that_is_missing_is_explained(empty_kosa8, tmp_path):
    (tmp_path / "openssl.cnf").write_text(
        "openssl_conf = a\n[a]\nalg_section = b\n[b]\ndefault_properties = fips=yes\n"
    )
    host = with_file(empty_kosa8, OPENSSL_CNF, tmp_path / "openssl.cnf")
    assert "fipsinstall" in refused(host, "crypto.failed", "ls")
    assert not (host.home / "audit").exists()
