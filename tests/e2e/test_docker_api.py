"""The Docker API by plain HTTP: what it refuses, and that a container is a governed sandbox."""

import re
import stat

import pytest
from approvers import Office
from governed import log_of
from harness import Response, wait_until
from harness.docker import Engine

COUNT = "i=0; until [ -e /end ]; do i=$((i+1)); echo $i; sleep 0.1; done; exit $(cat /end)"


@pytest.fixture
def engine(kosa8):
    engine = Engine(kosa8)
    yield engine
    engine.remove_all()


def refusal(engine, status=400, **body):
    body = {"Image": "busybox", "Cmd": ["true"]} | body
    return engine("POST", "/containers/create", body, status)["message"]


def test_versions_are_negotiated_on_a_private_socket(kosa8, engine):
    assert stat.S_IMODE((kosa8.home / "docker.sock").stat().st_mode) == 0o600
    newest = engine.request("HEAD", "/_ping").getheader("Api-Version")
    assert engine("GET", f"/v{newest}/version")["MinAPIVersion"] == "1.24"
    assert engine("GET", "/v1.24/containers/json") == []
    for version in ("1.23", "1.99", "2.0"):
        assert "1.24 to " + newest in engine("GET", f"/v{version}/info", status=400)["message"]
    assert "Swarm" in engine("GET", "/swarm", status=404)["message"]


def test_options_that_cannot_be_honoured_are_refused_by_name(engine):
    for key, value in {
        "Privileged": True,
        "PidMode": "host",
        "NetworkMode": "host",
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "Devices": [{"PathOnHost": "/dev/null"}],
        "NanoCpus": 500_000_000,
        "AnOptionOfTheFuture": 1,
    }.items():
        assert f"HostConfig.{key}" in refusal(engine, HostConfig={key: value})
    assert "privileged" in refusal(engine, hostconfig={"privileged": True})
    assert "53/udp" in refusal(engine, HostConfig={"PortBindings": {"53/udp": [{}]}})
    assert "wrong type" in refusal(engine, Env="A=1")
    assert "No such image" in refusal(engine, 404, Image="localhost/missing")
    assert "invalid filter" in engine("GET", '/volumes?filters={"x":["y"]}', status=400)["message"]
    assert engine("GET", "/containers/json?all=1") == []


def test_binds_are_refused_without_allow_mount(kosa8, engine, tmp_path):
    assert "--allow-mount" in refusal(engine, 403, HostConfig={"Binds": [f"{tmp_path}:/data"]})
    refusal(engine, 403, HostConfig={"Binds": [f"{kosa8.home}/docker.sock:/run/docker.sock"]})
    assert engine("GET", "/containers/json?all=1") == []


def test_egress_needs_a_label_and_a_denial_says_so(kosa8, engine, internet):
    listed = internet.http("listed.example.test", lambda request: Response("hello"))
    other = internet.http("other.example.test")
    script = f"wget -qO- {listed.url}; wget -qO- {other.url} 2>/dev/null || exit 3"
    engine.start("out", script, Labels={"kosa8.egress": listed.name})
    assert engine.wait("out") == 3
    output, errors = engine.logs("out")
    assert output == "hello" and f"--label kosa8.egress={other.name}" in errors
    assert other.connections == [] and other.name not in internet.dns.queries
    assert kosa8("inspect", "out").returncode == 0
    logged = {(e["action"], e["status"]) for e in log_of(kosa8) if e["target"] == "out"}
    assert {("sandbox.create", "intent"), ("sandbox.start", "ok"), ("main.exit", "ok")} <= logged


def test_checkpoint_rewind_and_fork_carry_the_main_process(kosa8, engine):
    def counted(name):
        return [int(line) for line in engine.logs(name)[0].split()]

    def end(name, status):
        kosa8(
            "exec", "-u", "0", name, "--", "sh", "-c", f"echo {status} >/e; mv /e /end", check=False
        )
        assert engine.wait(name) == status

    engine.start("count", COUNT)
    wait_until(lambda: len(counted("count")) >= 3)
    kosa8("checkpoint", "count")
    clone = kosa8("fork", "count", "-n", "1").stdout.strip()
    assert wait_until(lambda: counted(clone))[0] > 3
    end("count", 5)
    assert engine.state(clone)["Running"]
    end(clone, 6)

    before = counted("count")
    kosa8("rewind", "count", "-y")
    assert engine.state("count")["Running"]
    assert 3 < wait_until(lambda: counted("count")[len(before) :])[0] <= before[-1]
    end("count", 7)
    assert kosa8.json("inspect", "count")["state"] == "stopped"


def test_a_gated_call_needs_an_approval_and_spends_it(private_kosa8, tmp_path):
    office, engine = Office(private_kosa8, tmp_path), Engine(private_kosa8)

    def approve(message):
        assert "[approval.required]" in message
        request = tmp_path / "request"
        reference = re.search(r"kosa8 approval request (\S+)", message)[1]
        private_kosa8("approval", "request", reference, request, "--key", tmp_path / "me")
        return {"Kosa8-Approval": office.grant(request)}

    body = {"Image": "busybox", "Cmd": ["true"], "Labels": {"kosa8.egress": "a.example.test"}}
    approval = approve(refusal(engine, 403, **body))
    wider = body | {"Labels": {"kosa8.egress": "any"}}
    assert engine.request("POST", "/containers/create", wider, approval).status >= 400
    assert office.names() == []
    made = engine("POST", "/containers/create", body, headers=approval)["Id"]
    assert engine.request("POST", "/containers/create", body, approval).status >= 400

    assert "[approval.required]" in engine("DELETE", f"/containers/{made}", status=403)["message"]
    assert "[approval.required]" in refusal(engine, 403, HostConfig={"AutoRemove": True})
    sly = {"image": "busybox", "main": {"argv": ["true"], "remove": True}}
    assert private_kosa8.api("POST", "/v1/sandboxes", sly)[0] == 403
    assert len(office.names()) == 1


@pytest.mark.soak
def test_an_agents_token_sees_only_its_own_containers(kosa8, engine):
    engine("POST", "/containers/create?name=mine", {"Image": "busybox"})
    token = {"Authorization": "Bearer " + kosa8("token", "new", "docker-agent").stdout.strip()}
    assert engine("GET", "/containers/json?all=1", headers=token) == []
    engine("DELETE", "/containers/mine", status=404, headers=token)
    wide = {"Image": "busybox", "Labels": {"kosa8.egress": "any"}}
    engine("POST", "/containers/create", wide, 403, token)
    engine("GET", "/containers/json", status=403, headers={"Authorization": "Bearer wrong"})


@pytest.mark.soak
def test_containers_outlive_the_daemon(private_kosa8):
    engine = Engine(private_kosa8)
    engine.start("plain", COUNT)
    engine.start("always", COUNT, {"RestartPolicy": {"Name": "always"}})
    engine.start("done", "exit 4")
    assert engine.wait("done") == 4
    engine("POST", "/containers/always/update", {"RestartPolicy": {"Name": ""}})
    started = engine.state("always")["StartedAt"]

    private_kosa8("daemon", "stop")
    engine = Engine(private_kosa8)
    wait_until(lambda: engine.state("always")["Status"] == "running")
    assert engine.state("always")["StartedAt"] == started
    assert engine.state("plain")["Status"] == "paused"
    engine("POST", "/containers/plain/start")
    assert engine.logs("plain")[0].split().count("1") == 1

    private_kosa8.kill_daemon()
    engine = Engine(private_kosa8)
    assert [engine.state(name)["ExitCode"] for name in ("plain", "done")] == [255, 4]
    wait_until(lambda: engine.state("always")["Status"] == "running")
    assert engine.state("always")["StartedAt"] > started
