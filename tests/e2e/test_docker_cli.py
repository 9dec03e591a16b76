"""The real docker CLI. docs/docker.md names the test that shows each command working."""

import gzip
import io
import json
import os
import pty
import re
import socket
import subprocess
import tarfile
import termios
import time
import urllib.request

import pytest
from governed import log_of
from harness import ROOT, Response, tool_folder, wait_until
from harness.docker import Docker, Engine
from harness.images import Registry, busybox_image, entry, layer, skopeo

soak = pytest.mark.soak
BCRYPT_OF_SECRET = "$2b$04$VlAQwSC1.Zsk3LEDJHK5uuQT8H7lX1V8YSr0iX2xP.8eVthSwvn/K"
SERVE = "mkdir /www; hostname >/www/index.html; httpd -p 80 -h /www; echo ready; sleep 999"


def documented():
    """{test: [command, ...]}, from the table."""
    rows = re.findall(
        r"^\| (`.*`) \| `(test_\w+)` \|$", (ROOT / "docs/docker.md").read_text(), re.M
    )
    return {test: re.findall(r"`([^`]+)`", commands) for commands, test in rows}


def test_the_table_names_real_tests_and_enough_commands():
    commands = [command for row in documented().values() for command in row]
    assert len(set(commands)) == len(commands) >= 45
    assert set(documented()) <= set(globals())


def connect(kosa8):
    return Docker(
        kosa8, os.environ.get("KOSA8_TEST_DOCKER") or tool_folder("docker") / "bin/docker"
    )


@pytest.fixture
def docker(kosa8, request):
    """Fails the test unless each command that the table gives it ran, and succeeded."""
    docker = connect(kosa8)
    yield docker
    Engine(kosa8).remove_all()
    succeeded = [" ".join(map(str, args)) + " " for args, run in docker.ran if run.poll() == 0]
    for command in documented().get(request.node.name, []):
        assert any(line.startswith(command + " ") for line in succeeded), f"{command} did not run"


def start(docker, name, script, flags=""):
    docker.out(f"run -d --name {name} {flags} busybox sh -c", script)
    wait_until(lambda: "ready" in docker.out("logs", name), what=f"{name} to be ready")


def names_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: member for member in tar}


@soak
def test_system(docker):
    assert docker.out("version -f {{.Server.Platform.Name}}") == "kosa8"
    assert "Containers: 0" in docker.out("info")
    since = time.time()
    docker.out("run --name short --label team=a busybox sh -c 'exit 3'", check=3)
    docker.out("create --name other busybox")
    assert re.search(r"Containers +2 +0", docker.out("system df"))
    assert docker.out("container prune -f --filter label=team=a").count("\n") == 3
    assert docker.out("ps -a --format {{.Names}}") == "other"
    docker.out("system prune -f")
    assert docker.out("ps -aq") == ""
    template = "{{.Action}}{{index .Actor.Attributes `exitCode`}}"
    line = f"events --since {since} --until {time.time()} --filter label=team=a --format"
    assert docker.out(line, template).split() == ["create", "start", "die3", "destroy"]


@soak
def test_running(docker, kosa8):
    script = "echo $(id -u) $PWD $A $(hostname); grep db /etc/hosts; echo oops >&2; touch /t/x /x"
    flags = "-u 7 -w /new/place -e A=b -h box --add-host db:192.0.2.9 --tmpfs /t --read-only"
    result = docker("run", "--rm", *flags.split(), "busybox", "sh", "-c", script, check=1)
    assert result.stdout == "7 /new/place b box\n192.0.2.9\tdb\n"
    assert result.stderr == "oops\ntouch: /x: Read-only file system\n"
    data = os.urandom(3 << 20)
    assert docker("run", "--rm", "-i", "busybox", "cat", input=data).stdout_bytes == data
    assert "no-such" in docker("run", "--rm", "busybox", "no-such", check=127).stderr
    assert "Privileged" in docker("run", "--privileged", "busybox", "true", check=125).stderr
    assert docker.out("ps -aq") == ""

    made = docker.out("create --name twice busybox sh -c 'echo run >>/runs; cat /runs'")
    assert docker.inspect(made[:12])["State"]["Status"] == "created"
    assert kosa8.json("inspect", "twice")["pid"] is None
    assert "already" in docker.error("create --name twice busybox")
    assert docker.out("start -a twice") == "run"
    assert docker.out("start -a twice") == "run\nrun"
    assert docker.out("logs --tail 1 twice") == "run"
    assert re.fullmatch(r"(\d{4}-\S+Z run\n?){3}", docker.out("logs -t twice"))
    assert docker.out("logs --since", str(time.time()), "twice") == ""
    assert re.search(r"Exited \(0\) .* ago +twice", docker.out("ps -a --filter status=exited"))
    assert docker.out("inspect -f {{.Path}} twice") == "sh"
    docker.out("rm twice")
    assert "No such container" in docker.error("logs twice")


@soak
def test_stopping(docker, kosa8):
    script = "trap 'echo hup' HUP; trap 'exit 9' TERM; echo ready; "
    script += "while :; do sleep 0.1; echo >>/n; done"
    start(docker, "old", script)
    docker.out("rename old job")
    assert kosa8.json("inspect", "job")["main"]["status"] == "running"
    assert "rm -f" in docker.error("rm job")
    docker.out("kill -s HUP job")
    wait_until(lambda: "hup" in docker.out("logs job"))

    def ticks():
        return kosa8(
            "exec", "job", "--", "sh", "-c", "wc -l </n; sleep 1; wc -l </n"
        ).stdout.split()

    docker.out("pause job")
    assert "(Paused)" in docker.out("ps") and "paused" in docker.error("exec job true")
    assert len(set(ticks())) == 1
    docker.out("unpause job")
    assert len(set(ticks())) == 2

    docker.out("restart job")
    wait_until(lambda: docker.out("logs job").count("ready") == 2)
    following = docker.popen(
        "logs", "-f", "job", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    docker.out("stop job")
    assert docker.out("wait job") == "9" and following.wait(30) == 0
    start(docker, "deaf", "trap '' TERM; echo ready; sleep 999")
    docker.out("stop -t 1 deaf")
    assert docker.out("wait deaf") == "137"


@soak
def test_health_and_restarts(docker):
    check = "--health-cmd 'cat /ok' --health-interval 200ms --health-retries 2"
    start(docker, "sick", "echo ready; sleep 999", check)
    wait_until(lambda: "(unhealthy)" in docker.out("ps"))
    docker.out("exec sick sh -c 'echo fine >/ok'")
    wait_until(lambda: docker.out("ps -q --filter health=healthy"))
    wait_until(lambda: docker.inspect("sick")["State"]["Health"]["Log"][-1]["Output"] == "fine\n")
    docker.out("update --restart always sick")
    docker.out("exec sick killall sleep", check=False)
    wait_until(lambda: docker.out("logs sick").count("ready") == 2, 60)
    docker.out("kill sick")
    assert docker.inspect("sick")["State"]["Status"] == "exited"

    docker.out("run -d --name flaky --restart on-failure:2 busybox sh -c 'echo try; exit 1'")
    wait_until(lambda: docker.inspect("flaky")["State"]["Status"] == "exited", 90)
    assert (
        docker.inspect("flaky")["RestartCount"] == 2 and docker.out("logs flaky") == "try\ntry\ntry"
    )


def on_a_terminal(docker, line, typed):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    process = docker.popen(*line.split(), stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, typed)
    with open(ours, "rb", buffering=0) as terminal:
        seen = b""
        while b"31 97" not in seen:
            seen += terminal.read(4096)
        return process.wait(60)


@soak
def test_exec_and_attach(docker, kosa8):
    start(docker, "shell", "echo ready; read word; echo got $word", "-i -e A=1 -w /tmp -u 5")
    assert docker.out("exec -e B=2 shell sh -c 'echo $A $B $PWD $(id -u)'") == "1 2 /tmp 5"
    assert (
        docker.out("exec -i -u 0 shell sh -c 'cat; id -u; exit 4'", input="in\n", check=4)
        == "in\n0"
    )
    assert "no-such" in docker.error("exec shell no-such")
    docker.out("exec -d shell sleep 777")
    wait_until(lambda: re.search(r"^5 +\d+ .* sleep 777$", docker.out("top shell"), re.M))
    usage = json.loads(docker.out("stats --no-stream --format '{{json .}}' shell"))
    assert int(usage["PIDs"]) == 2 and re.fullmatch(r"[\d.]+MiB / 9[\d.]+MiB", usage["MemUsage"])
    wait_until(lambda: log_of(kosa8, "--action", "sandbox.usage")[-1]["status"] == "ok")

    sized = b"until stty size | grep 31; do sleep 0.2; done; exit 6\n"
    assert on_a_terminal(docker, "exec -it shell sh", sized) == 6
    assert on_a_terminal(docker, "run --rm -it busybox", sized) == 6
    assert docker.out("attach shell", input="this\n") == "got this"


@soak
def test_files(docker, tmp_path):
    (tmp_path / "in" / ("long" * 40)).mkdir(parents=True)
    (tmp_path / "in/run.sh").write_text("#!/bin/sh\nrm /etc/group; echo made >/made\n")
    (tmp_path / "in/run.sh").chmod(0o755)
    (tmp_path / "in/link").symlink_to("run.sh")
    (tmp_path / "in/big").write_bytes(os.urandom(2 << 20))
    docker.out("create --name box busybox /app/link")
    docker.out("cp", tmp_path / "in", "box:/app")
    docker.out("start -a box")
    docker.out("cp box:/app", tmp_path / "out")
    subprocess.run(
        ["diff", "-r", "--no-dereference", tmp_path / "in", tmp_path / "out"], check=True
    )
    assert "/missing" in docker.error("cp box:/missing", tmp_path)
    assert {"A /made", "D /etc/group", "C /etc"} <= set(docker.out("diff box").splitlines())

    exported = docker("export", "box").stdout_bytes
    assert "made" in names_in(exported) and not any(
        name.startswith("proc/") for name in names_in(exported)
    )
    docker.out("import -c 'CMD cat /made' - localhost/flat", input=exported)
    assert docker.out("run --rm localhost/flat") == "made"
    docker.out("commit -m saved -c 'ENV A=kept' box localhost/saved:1")
    assert docker.out("run --rm localhost/saved:1 sh -c 'echo $A; cat /made'") == "kept\nmade"
    assert "saved" in docker.out("history localhost/saved:1")
    assert docker.inspect("box")["State"]["Status"] == "exited"
    docker.out("rmi localhost/flat localhost/saved:1")


@soak
def test_networks(docker, kosa8, new_sandbox):
    docker.out("network create --label team=a shop")
    start(docker, "web", SERVE, "--network shop --network-alias store -p 80")
    address = docker.out("port web 80")
    assert urllib.request.urlopen(f"http://{address}").read() == b"web\n"
    start(docker, "visitor", "echo ready; sleep 999")
    assert "bad address" in docker.error("exec visitor wget -qO- store")
    docker.out("network connect shop visitor")
    assert docker.out("exec visitor wget -qO- store") == "web"
    assert (
        new_sandbox("--image", "busybox", "--network", "shop").sh("wget -qO- web").stdout == "web\n"
    )
    members = json.loads(docker.out("network inspect shop"))[0]["Containers"].values()
    assert {"web", "visitor"} < {member["Name"] for member in members}
    docker.out("network disconnect shop visitor")
    web = docker.inspect("web")["NetworkSettings"]["Networks"]["shop"]["IPAddress"]
    assert "can't connect" in docker.error(f"exec visitor timeout 20 wget -qO- {web}")
    assert "active endpoints" in docker.error("network rm shop")

    # A port is taken at the start, not before.
    docker.out(f"create --name rival -p {address}:80 busybox")
    assert "in use" in docker.error("start rival")
    docker.out("network create spare")
    docker.out("network create idle")
    docker.out("network rm spare")
    assert docker.out("network prune -f").split()[-1] == "idle"
    assert docker.out("network ls --filter label=team --format {{.Name}}") == "shop"
    assert "Subnets" in docker.error("network create --subnet 192.0.2.0/24 own")
    docker.out("rm -f web")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address.split(":"))
    kosa8("network", "rm", "-f", "shop")


@soak
def test_volumes(docker):
    docker.out("volume create --label team=a notes")
    docker.out("run --rm -v notes:/notes busybox sh -c 'echo kept >/notes/file'")
    script = "cat /in/file; touch /in/other 2>&1 || true"
    seen = docker.out("run --name reader --mount src=notes,dst=/in,readonly busybox sh -c", script)
    assert seen == "kept\ntouch: /in/other: Read-only file system"
    assert docker.inspect("notes", "volume")["Labels"] == {"team": "a"}
    assert "reader" in docker.error("volume rm notes")
    nameless = docker.out("volume create")
    assert nameless in docker.out("volume prune -f")
    assert docker.out("volume ls -q --filter label=team=a") == "notes"
    docker.out("rm reader")
    docker.out("volume rm notes")


@soak
def test_binds_and_the_daemons_egress(private_kosa8, tmp_path, internet):
    site = internet.http("site.example.test", lambda request: Response("hello"))
    for name in ("read", "write", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "read/file").write_text("shared\n")
    (tmp_path / "read/way-out").symlink_to(tmp_path / "other")
    allowed = ("--allow-mount", tmp_path / "read", "--allow-mount", f"{tmp_path}/write:rw")
    private_kosa8("daemon", "start", *allowed, env={"KOSA8_DOCKER_EGRESS": site.name})
    docker = connect(private_kosa8)
    mounts = f"-v {tmp_path}/read:/r -v {tmp_path}/write:/w:rw"
    script = f"cp /r/file /w/; wget -qO- {site.url}; mount -o remount,rw /r; touch /r/new"
    result = docker("run", "--rm", *mounts.split(), "busybox", "sh", "-c", script, check=1)
    assert result.stdout == "hello" and "/r is mounted read-only" in result.stderr
    assert (tmp_path / "write/file").read_text() == "shared\n" and not (
        tmp_path / "read/new"
    ).exists()
    for source in ("other:/x", "read/way-out:/x", "read:/x:rw"):
        assert "--allow-mount" in docker.error(f"create -v {tmp_path}/{source} busybox")
    assert "kosa8: denied" in docker.error(f"run --rm --network none busybox wget -qO- {site.url}")
    assert len(site.requests) == 1


@soak
def test_images(docker, tmp_path):
    users = tmp_path / "users"
    users.write_text(f"me:{BCRYPT_OF_SECRET}\n")
    image = busybox_image(layer(entry("note", "hello\n")), Cmd=["cat", "/note"], Labels={"a": "b"})
    with Registry(auth={"htpasswd": {"realm": "test", "path": str(users)}}) as registry:
        name = registry.put(image, "team/app:1", "--dest-creds", "me:secret")
        docker.error("pull", name)
        docker.error("login -u me --password-stdin", registry.name, input="wrong")
        docker.out("login -u me --password-stdin", registry.name, input="secret")
        assert docker.out("run --rm", name) == "hello"
        assert "Image is up to date" in docker.out("pull", name)
        docker.out("tag", name, f"{registry.name}/copy:2")
        assert "2: digest: sha256:" in docker.out("push", f"{registry.name}/copy:2")
        shown = skopeo(
            "inspect",
            "--tls-verify=false",
            "--creds",
            "me:secret",
            f"docker://{registry.name}/copy:2",
        )
        assert json.loads(shown)["Labels"] == {"a": "b"}
        docker.out("logout", registry.name)

    assert docker.inspect(name, "image")["Id"] == image.id
    assert docker.out("images --filter label=a=b --format {{.Tag}} */copy") == "2"
    docker.out("save -o", tmp_path / "app.tar", name)
    docker.out("create --name user", name)
    docker.out("rmi", f"{registry.name}/copy:2")
    assert "container user uses" in docker.error("rmi", name)
    docker.out("rm user")
    assert image.id in docker.out("image prune -af --filter label=a")
    assert "No such image" in docker.error("image inspect", name)
    assert docker.out("load -i", tmp_path / "app.tar") == f"Loaded image: {name}"
    assert docker.out("run --rm --pull never", name) == "hello"
    docker.out("rmi", name)


DOCKERFILE = """\
ARG BASE=busybox
FROM $BASE AS maker
ARG WORD
WORKDIR /src
COPY *.txt ./
ADD bundle.tar.gz unpacked
RUN cat a.txt unpacked/inner >made && \\
    echo $WORD >>made && ls >>made

FROM busybox
ENV PLACE=/opt/app
COPY --from=maker --chown=7:8 /src/made $PLACE/
USER 7
ENTRYPOINT ["sh", "-c", "cat $PLACE/made; stat -c %u:%g $PLACE/made; id -u; ls /src 2>&1; true"]
"""


@soak
def test_build(docker, kosa8, tmp_path):
    (tmp_path / "Dockerfile").write_text("\ufeff" + DOCKERFILE, newline="\r\n")
    (tmp_path / ".dockerignore").write_text("secret.txt\n")
    (tmp_path / "secret.txt").write_text("hidden\n")
    (tmp_path / "a.txt").write_text("first\n")
    (tmp_path / "bundle.tar.gz").write_bytes(gzip.compress(layer(entry("inner", "packed\n"))))
    build = f"build -t localhost/built --build-arg WORD=word {tmp_path}"
    assert docker.out(build).count("Running in") == 4
    shown = "first packed word a.txt made unpacked 7:8 7 ls: /src: No such file or directory"
    assert docker.out("run --rm localhost/built").split() == shown.split()

    first = docker.inspect("localhost/built", "image")["Id"]
    os.utime(tmp_path / "a.txt", (1, 1))
    assert docker.out(build, "-q") == first
    assert (
        docker.out(build, "--target", "maker", "--build-arg", "WORD=other").count("Running in") == 1
    )
    (tmp_path / "a.txt").write_text("second\n")
    (tmp_path / "Short").write_text(
        "FROM busybox\nWORKDIR /src\nCOPY a.txt /src/b\nRUN cat b; exit 3"
    )
    failed = docker("build", "-f", tmp_path / "Short", tmp_path, check=False)
    assert "second" in failed.stdout and re.search("line 4: .* non-zero code: 3", failed.stderr)
    assert "docker-build" not in kosa8("ls").stdout
    docker.out("rmi localhost/built")
    docker.out("image prune -f")
    assert "<none>" not in docker.out("images -a --format {{.Tag}}")


@soak
def test_a_loaded_image_cannot_pass_for_a_cached_step(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY Dockerfile /")
    build = f"build -t localhost/tiny {tmp_path}"
    assert "Running in" in docker.out(build)
    assert "Running in" not in docker.out(build)
    (tmp_path / "Dockerfile").write_text("FROM busybox\nLABEL a=b")
    docker.out(build)
    saved = docker("save", "localhost/tiny").stdout_bytes
    docker.out("rmi localhost/tiny")
    docker.out("load", input=saved)
    assert "Using cache" not in docker.out(build)
    docker.out("rmi localhost/tiny")
    docker.out("image prune -f")


@soak
def test_a_build_is_held_to_its_egress(docker, internet):
    site = internet.http("site.example.test", lambda request: Response("fetched"))
    dockerfile = f"FROM busybox\nLABEL kosa8.egress=any\nRUN wget -qO- {site.url}"
    denied = docker("build", "-", input=dockerfile, check=False)
    assert denied.returncode != 0 and f"--label kosa8.egress={site.name}" in denied.stdout
    assert site.connections == []
    assert "fetched" in docker.out(f"build --label kosa8.egress={site.name} -", input=dockerfile)
    assert "URL" in docker.error("build -", input=f"FROM busybox\nADD {site.url} /")
    docker.out("image prune -f")
