"""Approvals, from the request to the spend. tests/unit/test_approval.c has more of the counting."""

import hashlib
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from approvers import Office
from harness import BIN, Kosa8, Response, files_containing
from mcp_client import SERVER_COMMAND

SMALL = ("--image", "busybox")


@pytest.fixture(scope="module")
def shared_office(warm_home, tmp_path_factory):
    home = warm_home.copy()
    yield Office(home, tmp_path_factory.mktemp("office"))
    home.close()


@pytest.fixture
def office(shared_office):
    shared_office.install()
    return shared_office


def refused(result, *words):
    assert result.returncode in (1, 125), result
    assert all(word in result.stderr for word in words), result


def test_a_removal_needs_two_other_people_and_is_logged_in_order(office, tmp_path):
    kosa8 = office.kosa8
    box = kosa8.create(*SMALL)
    refused(kosa8("rm", box, check=False), "[approval.required]", "2 approvers", "first@example")
    assert office.log()[-1]["status"] == "denied"

    before = office.log()
    request = office.ask("rm", box, "--reason", "tidy\x1b[2J")
    assert office.log() == before

    # An approver's machine has no state, and gets none.
    elsewhere = Kosa8(tmp_path / "none")
    shown = elsewhere("approval", "show", request).stdout
    assert f"Remove the sandbox {box}" in shown and box.inspect()["id"] in shown
    assert "me@example.test" in shown and "\x1b" not in shown
    refused(elsewhere("approval", "sign", request, "--key", office.folder / "first", check=1), "-y")
    refused(elsewhere("approval", "sign", request, "--key", office.folder / "me", "-y", check=1))
    copy = tmp_path / "copy"
    copy.write_bytes(b"\xef\xbb\xbf" + request.read_bytes().replace(b"\n", b"\r\n"))
    elsewhere("approval", "sign", copy, "--key", office.folder / "second", "-y")
    assert not elsewhere.home.exists()

    office.sign(request, "me2", "first", "first2")
    refused(
        kosa8("approval", "submit", request, check=1),
        "has 1 of 2",
        "me@example.test is the requester",
        "first@example.test counts only once",
        "of second@example.test",
    )
    approval = kosa8("approval", "submit", request, copy).stdout.strip()
    refused(kosa8("rm", "-f", box, "--approval", approval, check=1), "argument 'force'")
    kosa8("rm", box, "--approval", approval)
    assert box.name not in office.names()

    consumed, intent, _ = [entry for entry in office.log() if entry["actor_kind"] == "human"][-3:]
    assert (consumed["action"], consumed["target"]) == ("approval.consumed", approval)
    assert intent["refs"] == {"approval": approval, "consumed": consumed["seq"]}
    granted = office.log("approval.granted")[-1]["detail"]
    assert granted["approvers"] == ["first@example.test", "second@example.test"]
    assert hashlib.sha256(granted["record"]["request"].encode()).hexdigest() == approval
    assert len(granted["record"]["approvers"]) == 2

    refused(kosa8("rm", box, "--approval", approval, check=1), "has been spent")
    refused(kosa8("approval", "submit", request, copy, check=1), "submitted already")


def test_an_approval_lapses_with_its_target_its_approver_or_its_time(office):
    kosa8 = office.kosa8
    box = kosa8.create(*SMALL)
    for_the_first = office.approve("rm", box)
    office.do("rm", box)
    kosa8.create(*SMALL, name=box.name)
    refused(kosa8("rm", box, "--approval", for_the_first, check=1), "is not the one")

    approval = office.approve("rm", box)
    office.install(people=["me", "first"])
    refused(kosa8("rm", box, "--approval", approval, check=1), "has 1 of 2")
    office.install()

    brief = office.ask("rm", box, "--valid-for", "1ms")
    refused(kosa8("approval", "submit", brief, check=1), "expired")
    kosa8("rm", box, "--approval", approval)


def test_fifty_racing_spends_run_the_action_once(office):
    kosa8 = office.kosa8
    box = kosa8.create(*SMALL)
    command = ("sandbox", "port", box, "add", "0:80")
    approval = office.approve(*command)
    with ThreadPoolExecutor(50) as pool:
        results = list(
            pool.map(lambda _: kosa8(*command, "--approval", approval, check=False), range(50))
        )
    assert sum(result.returncode == 0 for result in results) == 1
    assert sum("has been spent" in result.stderr for result in results) == 49
    assert len(box.inspect()["ports"]) == 1
    assert [e["target"] for e in office.log("approval.consumed")].count(approval) == 1
    office.do("rm", box)


def test_one_approval_covers_a_whole_run_and_holds_no_secret(office, internet, repository):
    api = internet.https("api.example.test", lambda request: Response("hello"))
    env = {"TOKEN": "hunter2-key"}
    flags = ["--rm", "--secret", f"TOKEN@{api.name}", "--egress-allow", "docs.example.test"]
    flags += ["-p", "0:80", "-e", "PASSWORD=hunter2-variable"]
    script = f'curl -s -H "Authorization: Bearer $TOKEN" {api.url} # hunter2-word'
    command = ("run", *flags, "--", "sh", "-c", script)
    options = {"env": env, "cwd": repository}
    before = office.names()
    refused(office.run(command, check=False, **options), "[approval.required]")
    request = office.ask(*command, **options)
    assert office.names() == before

    shown = office.kosa8("approval", "show", request).stdout
    for words in ["secret TOKEN", api.name, "docs.example.test", "port 80", "Remove it when"]:
        assert words in shown
    assert re.search("The image base: sha256:[0-9a-f]{64}", shown)
    approval = office.grant(request)

    other_value = tuple(word.replace("hunter2-variable", "other") for word in command)
    for changed in [(*command, "more"), other_value]:
        refused(office.run(changed, "--approval", approval, check=False, **options), "not cover")
    assert office.run(command, "--approval", approval, **options).stdout == "hello"
    assert api.requests[0].headers["authorization"] == "Bearer hunter2-key"
    assert office.names() == before
    assert re.findall(r"hunter2-\w+", request.read_text()) == ["hunter2-word"]
    assert files_containing(office.kosa8.home / "audit", "hunter2") == []


def test_approvers_see_the_whole_command_and_the_log_does_not(office, tmp_path):
    kosa8 = office.kosa8
    rules = tmp_path / "rules.yaml"
    rules.write_text("version: 1\nrules: [{id: open-door, effect: allow, tool: anything}]\n")
    flags = ("--rm", "--no-workspace", "--rules", rules, *SMALL)
    request = office.ask("run", *flags, "--", "rm", "-rf", "/payroll")
    shown = kosa8("approval", "show", request).stdout
    assert '["rm","-rf","/payroll"]' in shown and "open-door" in shown and "NOT" not in shown

    forged = tmp_path / "forged"
    forged.write_text(request.read_text().replace("payroll", "scratch"))
    shown = kosa8("approval", "show", forged).stdout
    assert "does NOT show its command" in shown and "scratch" not in shown

    container = {"image": "busybox", "temporary": True, "main": {"argv": ["cat", "/payroll"]}}
    refusal = json.dumps(kosa8.api("POST", "/v1/sandboxes", container)[1])
    reference = re.search(r"approval request (\w+)", refusal)[1]
    asked = kosa8("approval", "request", reference, tmp_path / "r", "--key", office.folder / "me")
    assert '["cat","/payroll"]' in asked.stdout

    office.grant(request)
    assert files_containing(kosa8.home / "audit", "payroll") == []


def test_arguments_decide_the_class(office, tmp_path):
    kosa8 = office.kosa8
    box = kosa8.create(*SMALL)
    at = f"/v1/sandboxes/{box}"
    route = {"name": "r", "upstream": "https://a.example.test", "secret": "KEY"}
    volume = {"type": "volume", "source": "v", "target": "/v"}
    bind = {"type": "bind", "source": str(tmp_path), "target": "/b"}
    assert kosa8.api("POST", "/v1/networks", {"name": "n"})[0] == 200
    calls = [
        ("/v1/sandboxes", {"network": {"egress": "any"}}, "sandbox.egress is escalating"),
        ("/v1/sandboxes", {"network": {"downloads": ["a.test"]}}, "sandbox.egress is escalating"),
        ("/v1/sandboxes", {"network": {"routes": [route]}}, "secret.set is escalating"),
        ("/v1/sandboxes", {"ports": [{"guest": 80}]}, "sandbox.port.add is escalating"),
        ("/v1/sandboxes", {"live": str(tmp_path)}, "sandbox.share is escalating"),
        ("/v1/sandboxes", {"ttl_ms": 1}, "sandbox.remove is destructive"),
        ("/v1/sandboxes", {"temporary": True}, "sandbox.remove is destructive"),
        ("/v1/sandboxes", {"main": {"remove": True}}, "sandbox.remove is destructive"),
        ("/v1/sandboxes", {"network": {"mcp": ["files"]}}, "mcp.use is escalating"),
        ("/v1/sandboxes", {"a_later_setting": 1}, "sandbox.create is escalating"),
        ("/v1/sandboxes", {"networks": [{"name": "n"}]}, "network.connect is escalating"),
        ("/v1/sandboxes", {"mounts": [volume]}, "volume.mount is escalating"),
        ("/v1/sandboxes", {"mounts": [bind]}, "sandbox.share is escalating"),
        (f"{at}/ttl", {"ttl_ms": 1}, "sandbox.remove is destructive"),
        (f"{at}/fork", {"count": 1, "temporary": True}, "sandbox.remove is destructive"),
        (f"{at}/egress", {"allow": ["a.test"]}, "sandbox.egress is escalating"),
        (f"{at}/egress", {"proxy": {"address": "a.test:1"}}, "sandbox.egress is escalating"),
        (f"{at}/egress", {"ca_certificates": "x"}, "sandbox.egress is escalating"),
        ("/v1/system/prune", {}, "system.prune is destructive"),
    ]
    for path, body, why in calls:
        status, reply = kosa8.api("POST", path, body)
        assert status == 403 and reply["error"]["message"].startswith(why), (body, reply)
    kosa8("ttl", box, "off")

    # Once it has been used, its removal is no mere clean-up.
    box.exec("true")
    assert kosa8.api("DELETE", f"{at}?clean_up=true")[0] == 403

    office.install(approved_in_advance=[{"action": "sandbox.remove", "only": ["scratch-*"]}])
    assert kosa8.api("POST", f"{at}/rename", {"to": "scratch-1"})[0] == 403
    kosa8.create(*SMALL, name="scratch-2")
    assert kosa8.api("POST", "/v1/sandboxes/scratch-2/rename", {"to": "scratch-3"})[0] == 200
    kosa8("rm", "scratch-3")

    waived = [
        {"action": "sandbox.egress", "only": ["*.example.test"]},
        {"action": "sandbox.remove"},
    ]
    office.install(approved_in_advance=waived)
    assert kosa8.api("POST", f"{at}/egress", {"allow": ["a.example.test"]})[0] == 200
    assert office.log("sandbox.egress")[-2]["refs"] == {"approved_in_advance": office.serial}
    assert kosa8.api("POST", f"{at}/egress", {"allow": ["a.example.test", "b.test"]})[0] == 403
    with pytest.raises(AssertionError, match="approval.unneeded"):
        office.ask("rm", box)
    kosa8("rm", box)


def test_a_failed_create_is_cleaned_up_without_an_approval(office, repository):
    before = office.names()
    status, made = office.kosa8.api("POST", "/v1/sandboxes", {"image": "busybox"})
    assert status == 200
    assert office.kosa8.api("DELETE", f"/v1/sandboxes/{made['name']}?force=true")[0] == 403
    assert office.kosa8.api("DELETE", f"/v1/sandboxes/{made['name']}?clean_up=true")[0] == 200

    again = {"image": "busybox", "idempotency_key": "once"}
    used = office.kosa8.api("POST", "/v1/sandboxes", again)[1]["name"]
    office.kosa8("exec", used, "true")
    assert office.kosa8.api("POST", "/v1/sandboxes", again)[1]["existed"]
    assert office.kosa8.api("DELETE", f"/v1/sandboxes/{used}?clean_up=true")[0] == 403
    office.do("rm", used)

    box = office.kosa8.create(*SMALL, "--workspace", repository)
    assert office.kosa8.api("DELETE", f"/v1/sandboxes/{box}?force=true&clean_up=true")[0] == 200
    assert office.names() == before


@pytest.mark.soak
def test_a_granted_approval_expires(office):
    box = office.kosa8.create(*SMALL)
    approval = office.approve("rm", box, "--valid-for", "8s")
    time.sleep(8)
    refused(office.kosa8("rm", box, "--approval", approval, check=1), "expired")
    assert {a["id"]: a["state"] for a in office.kosa8.json("approval", "ls")["approvals"]}[
        approval
    ] == "expired"


@pytest.mark.soak
def test_checkpoints_rules_snapshots_and_images_are_bound_by_identity(office, tmp_path):
    kosa8 = office.kosa8
    box, other = kosa8.create(*SMALL), kosa8.create(*SMALL)
    kosa8("checkpoint", box)
    approval = office.approve("rewind", box, "-y")
    kosa8("checkpoint", box)
    refused(
        kosa8("rewind", box, "-y", "--approval", approval, check=1), "checkpoint", "not the one"
    )
    office.do("rewind", box, "--to", "cp-1")

    rules = tmp_path.parent / "rules.yaml"
    rules.write_text("version: 1\nrules: [{id: a, effect: deny, tool: first}]\n")
    request = office.ask("rules", "set", box, rules)
    assert (
        kosa8.json("rules", "check", rules)["digest"] in kosa8("approval", "show", request).stdout
    )
    approval = office.grant(request)
    rules.write_text(rules.read_text().replace("first", "second"))
    refused(kosa8("rules", "set", box, rules, "--approval", approval, check=1), "argument 'rules'")
    office.do("rules", "set", box, rules)

    office.do("sandbox", "egress", box, "--allow", "a.example.test")
    kosa8("snapshot", "create", box, "saved")
    refused(kosa8("create", "--from", "saved", check=1), "sandbox.egress is escalating")
    kosa8("sandbox", "egress", box, "--revoke", "a.example.test")
    export = ("snapshot", "export", "saved", "-o", tmp_path / "export")
    approval = office.approve(*export)
    assert list(tmp_path.iterdir()) == []
    office.do("snapshot", "rm", "saved")
    kosa8("snapshot", "create", box, "saved")
    refused(kosa8(*export, "--approval", approval, check=1), "snapshot saved is not the one")
    office.do("snapshot", "restore", "saved", other, "-y")

    assert kosa8.api("POST", f"/v1/sandboxes/{box}/commit", {"image": "mine"})[0] == 200
    create = ("create", "--image", "mine", "--ttl", "1h")
    approval = office.approve(*create)
    other.exec("touch", "/tmp/other")
    assert kosa8.api("POST", f"/v1/sandboxes/{other}/commit", {"image": "mine"})[0] == 403
    office.do("image", "rm", "mine")
    assert kosa8.api("POST", f"/v1/sandboxes/{other}/commit", {"image": "mine"})[0] == 200
    refused(kosa8(*create, "--approval", approval, check=1), "image mine is not the one")

    office.do("rm", box, other)
    assert not {box.name, other.name} & set(office.names())


@pytest.mark.soak
def test_explore_detonate_and_a_kit_build_take_one_approval_each(office, tmp_path):
    kosa8 = office.kosa8
    box = kosa8.create(*SMALL)
    before = set(office.names())
    explore = ("explore", box, "--try", "false", "--try", "true")
    refused(kosa8(*explore, check=1), "[approval.required]")
    office.do(*explore)
    assert set(office.names()) - before == {f"{box}-2"}
    refused(kosa8("rm", f"{box}-2", check=1), "[approval.required]")
    before = office.names()

    sample = tmp_path / "sample"
    sample.write_text("#!/bin/sh\necho first\n")
    detonate = ("detonate", *SMALL, sample, "--pcap", tmp_path / "pcap")
    approval = office.approve(*detonate)
    sample.write_text("#!/bin/sh\necho second\n")
    refused(kosa8(*detonate, "--approval", approval, check=1), "argument 'purpose'")
    assert "second" in office.do(*detonate).stdout

    kit = tmp_path / "kit.json"
    recipe = {"allow": ["build.example.test"], "setup": ["echo built >/etc/mark"]}
    document = {"version": 1, "name": "sample", "image": "busybox", "build": recipe}
    kit.write_text(json.dumps(document | {"command": ["cat", "/etc/mark"]}))
    run = ("run", "--rm", "--no-workspace", "--kit", kit)
    env = {"KOSA8_CACHE": tmp_path / "cache"}
    images = kosa8("image", "ls", "-q").stdout
    first, second = office.ask(*run, env=env), office.approve(*run, env=env)
    assert kosa8("image", "ls", "-q").stdout == images
    shown = kosa8("approval", "show", first).stdout
    assert "build.example.test" in shown and hashlib.sha256(kit.read_bytes()).hexdigest() in shown
    assert kosa8(*run, "--approval", office.grant(first), env=env).stdout == "built\n"
    # The image is there now, but this approval did not build it.
    refused(kosa8(*run, "--approval", second, env=env, check=False), "is not the one")
    assert office.names() == before


@pytest.mark.soak
def test_secrets_return_after_a_restart_but_are_not_replaced_freely(office):
    kosa8, env = office.kosa8, {"TOKEN": "hunter2"}
    office.do("create", "keyed", *SMALL, "--secret", "TOKEN@a.example.test", env=env)
    approval = office.approve("fork", "keyed", "--keep-secrets")
    kosa8("daemon", "stop")
    kosa8("start", "keyed", env=env)
    replace = ("sandbox", "secret", "keyed", "set", "TOKEN")
    refused(kosa8(*replace, env=env, check=1), "secret.set is escalating")
    office.do(*replace, env=env)
    refused(kosa8("fork", "keyed", "--keep-secrets", check=1), "secret.set is escalating")
    kosa8("fork", "keyed", "--keep-secrets", "--approval", approval)
    kosa8.kill_daemon()
    refused(kosa8("fork", "keyed", "--keep-secrets", "--approval", approval, check=1), "spent")


@pytest.mark.soak
def test_mcp_servers_and_volumes_take_approvals(office):
    kosa8 = office.kosa8
    add = ("mcp", "add", "tools", "--image", "base", "--egress-allow", "a.example.test")
    refused(kosa8(*add, "--", *SERVER_COMMAND, check=1), "[approval.required]")
    office.do(*add, "--", *SERVER_COMMAND)
    assert "mcp-tools" in office.names()
    office.do("mcp", "rm", "tools")
    assert "mcp-tools" not in office.names()

    kosa8("volume", "create", "data")
    approval = office.approve("volume", "rm", "data")
    office.do("volume", "rm", "data")
    kosa8("volume", "create", "data")
    refused(kosa8("volume", "rm", "data", "--approval", approval, check=1), "is not the one")


def test_a_person_asks_for_an_agents_refused_call(office):
    kosa8 = office.kosa8
    agent = Kosa8(kosa8.home, {"KOSA8_TOKEN": kosa8("token", "new", "bot").stdout.strip()})
    box = agent.create(*SMALL)
    reference = re.search(r"approval request (\w+)", agent("rm", box, check=1).stderr)[1]
    request = office.folder / "agent.request"
    shown = kosa8("approval", "request", reference, request, "--key", office.folder / "me").stdout
    assert "by the agent bot" in shown
    office.sign(request, "first", "second")
    refused(agent("approval", "submit", request, check=1), "closed to agents")
    approval = kosa8("approval", "submit", request).stdout.strip()
    refused(kosa8("rm", box, "--approval", approval, check=1), "another caller")
    agent("rm", box, "--approval", approval)


@pytest.mark.soak
def test_an_agents_refused_run_can_be_approved_and_repeated(office):
    kosa8, request = office.kosa8, office.folder / "run.request"
    env = {"KOSA8_TOKEN": kosa8("token", "new", "runner").stdout.strip()}
    command = ("run", "--rm", "--no-workspace", *SMALL, "--", "echo", "hello")
    reference = re.search(r"approval request (\w+)", kosa8(*command, env=env, check=125).stderr)[1]
    shown = kosa8("approval", "request", reference, request, "--key", office.folder / "me").stdout
    assert '["echo","hello"]' in shown
    assert office.run(command, "--approval", office.grant(request), env=env).stdout == "hello\n"


def test_bad_files_and_flags_are_refused_with_nothing_lost(office, tmp_path):
    kosa8, key = office.kosa8, office.folder / "me"
    request = office.ask("system", "prune")
    forged = tmp_path / "forged"
    for text in [request.read_text().replace("templates", "telegrams"), "", "[]", '{"v": 1}']:
        forged.write_text(text)
        refused(kosa8("approval", "show", forged, check=1), "[approval.damaged]")
    kept = key.read_text()
    refused(kosa8("system", "prune", "--request-approval", key, "--key", key, check=1), "exists")
    assert key.read_text() == kept
    unlisted = ("--request-approval", tmp_path / "new", "--key", office.folder / "root")
    refused(kosa8("system", "prune", *unlisted, check=1), "does not list")
    for flags in [("--request-approval", forged), ("--key", key), ("--approval", "describe")]:
        kosa8("system", "prune", *flags, check=2)
    refused(kosa8("system", "prune", "--approval", "0" * 64, check=1), "granted no approval")


def test_the_daemon_does_not_load_card_code():
    assert b"p11-kit" in subprocess.check_output(["ldd", BIN / "kosa8"])
    assert b"p11-kit" not in subprocess.check_output(["readelf", "-d", BIN / "kosa8d"])
