"""The commands with which the design was first evaluated, on the tests' own hosts."""

import pytest
from harness.images import busybox_image
from machines import names

pytestmark = pytest.mark.soak

# Debian's BusyBox has no `wget -T`.
PROBE = "timeout 30 wget -q -O /dev/null {} && echo REACHED || echo BLOCKED"


def test_ten_rounds_of_each_lifecycle_command(kosa8):
    for _ in range(10):
        kosa8("sandbox", "create", "S", "--egress", "deny")
        kosa8("sandbox", "rm", "S")
    kosa8("sandbox", "create", "S", "--egress", "deny")
    for number in range(10):
        kosa8("exec", "S", "--", "sh", "-c", f"echo {number} > ~/round")
        kosa8("checkpoint", "S", "--label", f"t{number}")
    for _ in range(10):
        kosa8("exec", "S", "--", "sh", "-c", "rm ~/round")
        kosa8("rewind", "S", "-y")
    assert kosa8("exec", "S", "--", "sh", "-c", "cat ~/round").stdout == "9\n"
    kosa8("sandbox", "rm", "S")
    assert "S" not in names(kosa8)


@pytest.fixture(scope="module")
def alpine(kosa8):
    """A BusyBox image stands in under that name, since the tests reach no public registry."""
    busybox_image().load(kosa8, "alpine")
    yield
    kosa8("image", "rm", "alpine")


@pytest.mark.parametrize(
    ("flags", "reached", "arrived"),
    [
        ("--egress deny", "", ""),
        ("--egress-allow listed.example.test", "listed", "listed"),
        ("", "", ""),
        ("--egress fakenet", "listed unlisted raw", ""),
    ],
    ids=["deny", "allow-list", "default", "fakenet"],
)
def test_the_egress_probes(kosa8, new_sandbox, alpine, internet, flags, reached, arrived):
    servers = {
        name: internet.http(f"{name}.example.test") for name in ("listed", "unlisted", "raw")
    }
    urls = {name: server.url for name, server in servers.items()}
    urls["raw"] = f"http://{servers['raw'].address}"
    new_sandbox(*flags.split(), name="P")
    kosa8("sandbox", "pull", "P", "alpine")
    for name, url in urls.items():
        said = kosa8("sandbox", "run", "P", "alpine", "sh", "-c", PROBE.format(url)).stdout
        assert said == ("REACHED\n" if name in reached.split() else "BLOCKED\n"), name
    assert [name for name, server in servers.items() if server.connections] == arrived.split()
    assert "unlisted.example.test" in kosa8("sandbox", "egress", "P").stdout
