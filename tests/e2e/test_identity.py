"""Agents with tokens, and people who share one daemon."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from governed import AsUser, Keeper, log_of, refused
from harness import Kosa8, Sandbox, files_containing

SMALL = ("--image", "busybox")


def agent_of(kosa8, name, *flags):
    return Kosa8(kosa8.home, {"KOSA8_TOKEN": kosa8("token", "new", name, *flags).stdout.strip()})


def names(kosa8, *command):
    return kosa8(*command, "-q").stdout.split()


def test_an_agent_has_only_its_own(private_kosa8):
    kosa8 = private_kosa8
    mine = kosa8.create(*SMALL, name="mine")
    kosa8("snapshot", "create", mine, "--name", "my-moment")
    agent, rival = agent_of(kosa8, "builder"), agent_of(kosa8, "builder2")
    first, second = agent.create(*SMALL, name="first"), agent.create(*SMALL, name="second")
    assert first.inspect()["lineage"] == second.inspect()["lineage"] != mine.inspect()["lineage"]
    agent("snapshot", "create", first, "--name", "its-moment")
    first.exec("nslookup", "denied.example.test", check=False)
    agent("egress", first)

    assert (names(agent, "ls"), names(rival, "ls")) == (["first", "second"], [])
    assert (names(agent, "snapshot", "ls"), names(rival, "snapshot", "ls")) == (["its-moment"], [])
    assert names(kosa8, "ls") == ["first", "mine", "second"]
    refused(rival, "sandbox.not_found", "exec", first, "--", "true")
    refused(rival, "sandbox.not_found", "rm", "-f", mine)
    refused(rival, "sandbox.not_found", "snapshot", "create", first)
    refused(rival, "snapshot.not_found", "create", "--from", "its-moment")
    refused(agent, "snapshot.not_found", "create", "--from", "my-moment")
    refused(agent, "access.denied", "snapshot", "export", "its-moment")
    refused(agent, "access.denied", "token", "new", "child")
    refused(agent, "access.denied", "audit", "verify")

    seen = log_of(agent)
    actors = {(entry["actor_kind"], entry["actor"]) for entry in seen}
    assert actors == {("agent", "builder"), ("guest", "first")}
    assert ("token.new", "denied") in {(entry["action"], entry["status"]) for entry in seen}

    # Revoking cuts what is under way.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with agent.popen("exec", first, "--", "sh", "-c", "echo up; sleep 600", **pipes) as command:
        assert command.stdout.readline() == b"up\n"
        kosa8("token", "revoke", agent.env["KOSA8_TOKEN"])
        assert command.wait(60) != 0
    refused(agent, "token.denied", "ls")
    assert names(agent_of(kosa8, "builder"), "ls") == ["first", "second"]
    for token in (agent, rival):
        secret = token.env["KOSA8_TOKEN"][-64:]
        for place in (kosa8.home / "audit", kosa8.home / "kosa8d.log", *kosa8.home.glob("*.db*")):
            assert files_containing(place, secret) == []


def test_an_agent_gets_nothing_beyond_its_grant(empty_kosa8, tmp_path):
    agent = agent_of(empty_kosa8, "plain")
    for flags in (
        ("--egress", "any"),
        ("--egress-allow", "a.example.test"),
        ("--secret", "HOME@a.example.test"),
        ("--workspace", tmp_path),
        ("--workspace", tmp_path, "--live"),
        ("-p", "18080:80"),
    ):
        refused(agent, "grant.denied", "create", *flags)
    refused(agent_of(empty_kosa8, "reader", "--read-only"), "grant.denied", "create")
    refused(agent_of(empty_kosa8, "brief", "--ttl", "1ms"), "token.denied", "ls")
    refused(empty_kosa8, "token.denied", "ls", env={"KOSA8_TOKEN": ""})
    listed = empty_kosa8.json("token", "ls")["tokens"]
    assert {token["name"]: token["expired"] for token in listed} == {
        "plain": False,
        "reader": False,
        "brief": True,
    }


@pytest.mark.soak
def test_a_grant_gives_what_it_names(private_kosa8, internet):
    kosa8 = private_kosa8
    site, api = internet.http("a.example.test"), internet.https("api.test")
    secret = ("--secret", "KEY@api.test")
    agent = agent_of(kosa8, "builder", "--egress-allow", "*.example.test", *secret)
    agent.env["KEY"] = "the-real-value"
    box = agent.create(*secret)
    box.sh(f'curl -fsS -H "Authorization: Bearer $KEY" {api.url}')
    assert api.requests[0].headers["Authorization"] == "Bearer the-real-value"
    agent("egress", box, "--allow", site.name)
    box.exec("curl", "-fsS", site.url)
    refused(agent, "grant.denied", "egress", box, "--allow", "b.test")
    refused(agent, "grant.denied", "port", box, "add", "18080:80")

    # What a person adds to one sandbox does not spread to the agent's copies of it.
    kosa8("egress", box, "--allow", "b.test")
    agent("snapshot", "create", box, "--name", "wide")
    refused(agent, "grant.denied", "fork", box, "-n", "1")
    refused(agent, "grant.denied", "create", "--from", "wide")


@pytest.mark.soak
def test_a_link_does_not_lead_out_of_a_granted_folder(private_kosa8, tmp_path):
    granted, outside = tmp_path / "granted", tmp_path / "outside"
    (granted / "part").mkdir(parents=True)
    outside.mkdir()
    agent = agent_of(private_kosa8, "builder", "--path", granted)
    box = agent.create(*SMALL, "--live", "--workspace", granted / "part")
    agent("stop", box)
    (granted / "part").rmdir()
    (granted / "part").symlink_to(outside)
    refused(agent, "share.denied", "start", box)
    refused(agent, "grant.denied", "create", "--live", "--workspace", granted / "part")


def test_nor_does_a_link_in_a_bind_mount(empty_kosa8, tmp_path):
    kosa8, granted, outside = empty_kosa8, tmp_path / "granted", tmp_path / "outside"
    granted.mkdir()
    outside.mkdir()
    (granted / "link").symlink_to(outside)
    kosa8("daemon", "start", "--allow-mount", tmp_path)
    token = kosa8("token", "new", "--path", granted).stdout.strip()
    body = {"mounts": [{"type": "bind", "source": str(granted / "link"), "target": "/data"}]}
    curl = ["curl", "-s", "--unix-socket", kosa8.home / "kosa8.sock", "http://kosa8/v1/sandboxes"]
    reply = subprocess.check_output([*curl, "--oauth2-bearer", token, "-d", json.dumps(body)])
    assert json.loads(reply)["error"]["code"] == "grant.denied"


def share(server):
    """Returns its socket, and four users of it."""
    socket = Path(tempfile.mkdtemp()) / "kosa8.sock"
    socket.parent.chmod(0o755)
    users = [AsUser(uid, socket) for uid in range(61001, 61005)]
    try:
        refused(users[0], "daemon.unreachable", "ls")
    except OSError as error:
        pytest.skip(str(error))
    server("daemon", "start", "--listen", f"unix://{socket}")
    return socket, users


@pytest.mark.soak
def test_nobody_builds_the_image_that_another_person_runs(private_kosa8, tmp_path):
    socket, (first, second, *_) = share(private_kosa8)
    people = [{"email": f"{uid}@example.test", "user": str(uid)} for uid in (first.uid, second.uid)]
    Keeper(tmp_path).install(private_kosa8, people=people)
    kit = socket.with_name("team.yaml")
    kit.write_text("version: 1\nname: team\nimage: busybox\nbuild: {setup: ['hostname >/by']}\n")
    kit.chmod(0o644)

    def builder_seen_by(user):
        cache = socket.with_name(f"cache-{user.uid}")
        cache.mkdir(exist_ok=True)
        cache.chmod(0o777)
        run = ("run", "--rm", "--no-workspace", "--kit", kit, "--", "cat", "/by")
        return user(*run, env={"KOSA8_CACHE": str(cache)}).stdout

    assert builder_seen_by(first) == builder_seen_by(first) != builder_seen_by(second)


def test_people_share_a_daemon(private_kosa8, tmp_path):
    server, keeper = private_kosa8, Keeper(tmp_path)
    socket, (first, second, auditor, stranger) = share(server)
    refused(first, "daemon.denied", "ls")
    people = [
        {"email": "first@example.test", "user": "61001"},
        {"email": "second@example.test", "user": "61002"},
        {"email": "auditor@example.test", "user": "61003", "auditor": True},
    ]
    keeper.install(server, people=people)

    box = first.create(*SMALL, name="work")
    assert box.sh("echo hello").stdout == "hello\n"
    assert Sandbox(server, "work").inspect()["owner"] == "first@example.test"
    assert (names(second, "ls"), names(auditor, "ls")) == ([], ["work"])
    refused(second, "sandbox.not_found", "exec", box, "--", "true")
    refused(second, "access.denied", "system", "prune")
    refused(second, "access.denied", "daemon", "stop")
    refused(second, "share.denied", "create", "--live", "--workspace", "/usr/share")
    refused(stranger, "daemon.denied", "ls")
    for command in (("exec", box, "--", "true"), ("rm", box), ("create",), ("token", "new")):
        refused(auditor, "access.denied", *command)
    auditor("audit", "verify")
    package = socket.with_name("out") / "all.tar"
    package.parent.mkdir()
    package.parent.chmod(0o777)
    refused(second, "access.denied", "evidence", "export", "-o", package)
    auditor("evidence", "export", "-o", package)
    auditor("evidence", "verify", package, "--no-trust")
    everyone = {entry["actor"] for entry in log_of(auditor)}
    assert {"first@example.test", "second@example.test", "uid:61004"} <= everyone
    assert {entry["actor"] for entry in log_of(second)} == {"second@example.test"}

    # Under an account of its own, an agent is nobody without its token.
    token = first("token", "new", "helper").stdout.strip()
    agent = AsUser(stranger.uid, socket, {"KOSA8_TOKEN": token})
    agent.create(*SMALL, name="errand")
    assert (names(agent, "ls"), names(first, "ls")) == (["errand"], ["errand", "work"])
    assert names(second, "token", "ls") == []
    keeper.install(server, people=people[1:])
    refused(first, "daemon.denied", "ls")
    refused(agent, "token.denied", "ls")

    # Anyone could have put a socket in such a folder, so nothing is sent there.
    os.chmod(socket.parent, 0o777)
    assert "could put a socket" in refused(second, "daemon.denied", "ls")
    server("daemon", "stop")
    assert not socket.exists()
