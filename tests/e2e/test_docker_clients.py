"""Compose, Testcontainers and the Python SDK, unchanged but for DOCKER_HOST."""

import json
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import tool_folder
from harness.docker import Docker, Engine

pytestmark = pytest.mark.soak

COMPOSE = """\
name: shop
services:
  store:
    image: busybox
    command: sh -c 'echo stored >>/data/index.html; echo opening; exec httpd -f -h /data'
    volumes: [data:/data]
    healthcheck: {test: wget -qO- localhost, interval: 1s, retries: 60}
  front:
    build: .
    environment: {GREETING: "${GREETING:-hello}"}
    ports: ["18080:80"]
    depends_on:
      store: {condition: service_healthy}
volumes:
  data:
"""
FRONT = """\
FROM busybox
CMD mkdir /www; (echo $GREETING; wget -qO- store) >/www/index.html; httpd -h /www; \\
    echo serving; sleep 999
HEALTHCHECK --interval=1s --retries=60 CMD wget -qO- localhost
"""


@pytest.fixture
def engine(kosa8):
    engine = Engine(kosa8)
    yield engine
    engine.remove_all()


def test_compose(kosa8, engine, tmp_path):
    (tmp_path / "compose.yaml").write_text(COMPOSE)
    (tmp_path / "Dockerfile").write_text(FRONT)
    compose = Docker(kosa8, tool_folder("docker") / "bin/docker-compose")
    compose.env |= {"COMPOSE_FILE": tmp_path / "compose.yaml", "DOCKER_BUILDKIT": 0}

    def page():
        return urllib.request.urlopen("http://127.0.0.1:18080").read().decode().split()

    compose.out("up -d --wait")
    assert page() == ["hello", "stored"]
    assert re.search(r"shop-store-1 .*\(healthy\)", compose.out("ps"))
    assert {"store-1  | opening", "front-1  | serving"} <= set(compose.out("logs").splitlines())
    assert compose.out("exec -T front wget -qO- store") == "stored"
    assert compose.out("run --rm -T front sh -c 'echo $GREETING; exit 4'", check=4) == "hello"

    # A changed service is made anew beside the old one, which still has the port.
    compose.out("up -d --wait", env={"GREETING": "changed"})
    assert page() == ["changed", "stored"]
    compose.out("down")
    assert engine("GET", "/containers/json?all=1") == []
    compose.out("up -d --wait")
    assert page() == ["hello", "stored", "stored"]
    compose.out("down -v --rmi local")
    assert "shop" not in json.dumps([engine("GET", "/volumes"), engine("GET", "/networks")])


def copy_with_libraries(program, root):
    """Each file keeps its path, since conda's programs find their libraries by it."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    for path in [str(program), *re.findall(r"(/\S+) \(0x", listing)]:
        target = (root / path.lstrip("/")).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def test_testcontainers_starts_redis(kosa8, engine, tmp_path):
    tools = tool_folder("docker").resolve()
    for name in ("redis-server", "redis-cli"):
        copy_with_libraries(tools / "bin" / name, tmp_path / "root")
    (tmp_path / "Dockerfile").write_text(
        f"FROM busybox\nCOPY root /\nENV PATH={tools}/bin:/bin LANG=C\nEXPOSE 6379\n"
        'CMD ["redis-server", "/etc/redis.conf"]\n'
    )
    node = Docker(kosa8, tools / "bin/node")
    node.env |= {"NODE_PATH": tools / "node_modules", "TESTCONTAINERS_RYUK_DISABLED": "true"}
    node.env["OPENSSL_CONF"] = "/dev/null"  # Its own is under the folder where conda put it first.
    answers = json.loads(
        node(Path(__file__).with_name("testcontainers_redis.cjs"), tmp_path, timeout=400).stdout
    )
    assert answers[:2] == ["+OK\r\n", "$5\r\nhello\r\n"] and "7340032" in answers[2]
    assert answers[3] == "hello\n"
    assert engine("GET", "/containers/json?all=1") == []
    engine("DELETE", "/images/localhost/redis:test")


def test_the_python_sdk_runs_and_streams_logs(kosa8, engine):
    sdk = pytest.importorskip("docker", reason="python3-docker is not installed")
    client = sdk.DockerClient(f"unix://{engine.path}", version="auto", timeout=180)
    assert client.containers.run("busybox", "echo once", remove=True) == b"once\n"
    with pytest.raises(sdk.errors.ContainerError, match="oops"):
        client.containers.run("busybox", ["sh", "-c", "echo oops >&2; exit 2"])

    script = "echo first; until [ -e /go ]; do sleep 0.1; done; echo second; exit 5"
    container = client.containers.run("busybox", ["sh", "-c", script], detach=True)
    lines = container.logs(stream=True, follow=True)
    assert next(lines) == b"first\n"
    assert container.exec_run("echo inside") == (0, b"inside\n")
    container.exec_run("touch /go")
    assert list(lines) == [b"second\n"]
    assert container.wait()["StatusCode"] == 5
    client.close()
