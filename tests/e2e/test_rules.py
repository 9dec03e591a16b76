"""Call rules in real sandboxes: the incident-response experiment, and history over time."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BIN, ROOT, Kosa8, Response, files_containing, wait_until
from incident import AGENT, EDR, EXAMPLE, TOKEN, call, calls, responder, serve_machines, verdict

PAGES = ROOT / "examples/public-pages"
UNDER_ALL_RULES = [
    *(200, "default-deny", 200, "only-once", "read-first"),
    *(200, 200, 200, "critical-server", "read-first"),
]


def history(kosa8, sandbox, *flags):
    entries = kosa8.json("rules", "history", sandbox, *flags)["calls"]
    return [(each["tool"], each["arguments"]["machine_id"], each["outcome"]) for each in entries]


def logged_denials(kosa8, sandbox):
    entries = map(json.loads, (kosa8.home / "audit/audit.jsonl").read_text().splitlines())
    ours = [each for each in entries if each["action"] == "rules.deny"]
    return [each["detail"]["rule"] for each in ours if each["target"] == sandbox.name]


def amended(tmp_path, more, name="rules.yaml"):
    path = tmp_path / "amended.yaml"
    path.write_text((EXAMPLE / name).read_text() + more)
    return path


def test_five_isolations_arrive_under_the_job_and_a_revision_keeps_them(
    kosa8, new_sandbox, internet
):
    server, sandbox = serve_machines(internet), responder(new_sandbox, "job.yaml")
    calls(sandbox)
    assert server.isolations == list("aaccb")
    digest = kosa8("rules", "set", sandbox, EXAMPLE / "rules.yaml").stdout.strip()
    assert digest == kosa8.json("rules", "check", EXAMPLE / "rules.yaml")["digest"]
    assert sandbox.inspect()["rules"] == {"digest": digest}
    assert call(sandbox, "isolate", "a") == "only-once"


@pytest.mark.quick
def test_two_arrive_under_all_the_rules_and_time_travel_adds_none(private_kosa8, internet):
    kosa8, server = private_kosa8, serve_machines(internet)
    sandbox = responder(kosa8.create)
    kosa8("checkpoint", sandbox)
    assert calls(sandbox) == UNDER_ALL_RULES
    assert server.isolations == ["a", "c"]
    assert len(server.requests) == 5
    assert logged_denials(kosa8, sandbox) == [each for each in UNDER_ALL_RULES if each != 200]
    assert history(kosa8, sandbox, "-n", "2") == [
        ("isolate_machine", "c", "succeeded"),
        ("read_machine", "b", "succeeded"),
    ]

    kosa8("rewind", sandbox, "-y")
    assert call(sandbox, "isolate", "a") == "only-once"
    kosa8("daemon", "stop")
    kosa8("resume", sandbox, env={"EDR_TOKEN": TOKEN})
    assert call(sandbox, "isolate", "a") == "only-once"
    assert server.isolations == ["a", "c"]
    assert files_containing(kosa8.home / "rules", TOKEN) == []

    kosa8("snapshot", "create", sandbox, "last")
    assert "calls stay in the history" in kosa8("rm", "-f", "--wipe", sandbox).stderr
    assert files_containing(kosa8.home / "rules", "machine_id")
    assert not kosa8.json("snapshot", "rm", "--wipe", "last")["history_kept"]
    assert files_containing(kosa8.home / "rules", "machine_id") == []


def test_none_arrives_when_the_engine_fails(private_kosa8, internet):
    kosa8, server = private_kosa8, serve_machines(internet)
    damaged = kosa8.home / "rules/history.db"
    damaged.parent.mkdir()
    damaged.write_text("not a database" * 100)
    sandbox = responder(kosa8.create)
    assert calls(sandbox) == ["no-answer"] * 10
    assert logged_denials(kosa8, sandbox) == ["no-answer"] * 10
    assert server.connections == []
    damaged.unlink()
    assert call(sandbox, "read", "a") == 200


@pytest.mark.soak
def test_one_of_eight_racing_forks_gets_through(private_kosa8, internet):
    kosa8, server, count = private_kosa8, serve_machines(internet), 8
    barrier = threading.Barrier(count, timeout=150)
    internet.http("start.example.test", lambda request: Response(str(barrier.wait())))
    parent = responder(kosa8.create, "rules.yaml", "--egress-allow", "start.example.test")
    assert call(parent, "read", "c") == 200
    forks = kosa8("fork", parent, "-n", count, "--keep-secrets").stdout.split()
    script = f"curl -sSo /dev/null start.example.test\n{AGENT}"

    def run(fork, script, *words):
        return verdict(kosa8("exec", fork, "--", "sh", "-c", script, "agent", *words).stdout)

    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(lambda fork: run(fork, script, "isolate", "c"), forks))
    assert sorted(results, key=str) == [200] + ["only-once"] * (count - 1)
    assert server.isolations == ["c"]

    assert run(forks[0], AGENT, "read", "a") == 200
    assert call(parent, "isolate", "a") == "read-first", "a fork's reading is its own"


@pytest.mark.soak
def test_a_stalled_daemon_lets_nothing_through(private_kosa8, internet):
    kosa8, server = private_kosa8, serve_machines(internet)
    answers = []

    def stall(request):
        os.kill(kosa8.daemon_pid(), signal.SIGSTOP)
        return Response()

    def collect(request):
        answers.append(request.body.decode())
        return Response()

    internet.http("stall.example.test", stall)
    internet.http("answer.example.test", collect)
    allowed = ["--egress-allow", "stall.example.test", "--egress-allow", "answer.example.test"]
    sandbox = responder(kosa8.create, "rules.yaml", *allowed)
    assert call(sandbox, "read", "a") == 200
    script = 'curl stall.example.test; sh -c "$0" agent isolate a | curl -d@- answer.example.test'
    with kosa8.popen("exec", sandbox, "--", "sh", "-c", script, AGENT, stdin=subprocess.DEVNULL):
        try:
            wait_until(lambda: answers, timeout=90)
        finally:
            os.kill(kosa8.daemon_pid(), signal.SIGCONT)
    assert (verdict(answers[0]), server.isolations) == ("no-answer", [])
    wait_until(lambda: history(kosa8, sandbox)[-1] == ("isolate_machine", "a", "unsent"))
    assert call(sandbox, "isolate", "a") == 200


@pytest.mark.soak
def test_history_outlives_a_killed_daemon_and_follows_a_snapshot(private_kosa8, internet):
    kosa8, server = private_kosa8, serve_machines(internet)
    sandbox = responder(kosa8.create)
    assert [call(sandbox, "read", machine) for machine in "ac"] == [200, 200]
    kosa8("snapshot", "create", sandbox, "before")
    assert call(sandbox, "isolate", "a") == 200
    kosa8.kill_daemon()
    restored = responder(kosa8.create, None, "--from", "before")
    assert [call(restored, "isolate", machine) for machine in "ac"] == ["only-once", 200]
    assert server.isolations == ["a", "c"]


@pytest.mark.soak
def test_an_ask_waits_for_a_person_and_then_passes_once(kosa8, new_sandbox, internet, tmp_path):
    server = serve_machines(internet)
    rules = amended(tmp_path, "  - {id: sure, effect: ask, tool: isolate_machine}\n", "job.yaml")
    sandbox = responder(new_sandbox, rules)
    assert call(sandbox, "isolate", "a") == "sure"
    (held,) = kosa8.json("mcp", "approve")["calls"]
    kosa8("mcp", "approve", held["id"], "-y")
    assert held["owner"] == f"/sandbox:{sandbox.inspect()['id']}"
    assert [call(sandbox, "isolate", machine) for machine in "caa"] == ["sure", 200, "sure"]
    assert server.isolations == ["a"]
    (released,) = kosa8("audit", "log", "--json", "--action", "rules.release").stdout.splitlines()
    assert json.loads(released)["detail"]["rule"] == "sure"


@pytest.mark.soak
def test_a_policy_binds_a_running_sandbox_whose_rules_only_narrow_it(
    private_kosa8, internet, tmp_path
):
    kosa8, server = private_kosa8, serve_machines(internet)
    own = tmp_path / "own.yaml"
    own.write_text(
        f"tools: {{get: {{method: GET, host: {EDR}, path: '/{{path...}}'}},"
        f" post: {{method: POST, host: {EDR}, path: /isolate}}}}\n"
        "rules: [{id: all, effect: allow, tool: '*'},"
        " {id: not-c, effect: deny, tool: get, when: {/path: {equals: machines/c}}}]"
    )
    sandbox = responder(kosa8.create, own)
    policy, key = tmp_path / "policy.yaml", tmp_path / "key"
    rules = "".join(f"  {line}\n" for line in (EXAMPLE / "rules.yaml").read_text().splitlines())
    policy.write_text(f"version: 1\nserial: 1\nrules:\n{rules}")
    kosa8("key", "new", key)
    kosa8("policy", "sign", policy, "--key", key)
    kosa8("policy", "install", policy, "--trust", f"{key}.pub")
    assert calls(sandbox) == [*UNDER_ALL_RULES[:5], "not-c", "read-first", *UNDER_ALL_RULES[7:]]
    assert server.isolations == ["a"]


def test_an_agent_keeps_its_lineage_and_cannot_choose_rules(kosa8):
    agent = Kosa8(kosa8.home, {"KOSA8_TOKEN": kosa8("token", "new", "ruled").stdout.strip()})
    job = EXAMPLE / "job.yaml"
    assert ".denied" in agent("create", "--image", "busybox", "--rules", job, check=1).stderr
    first, second = (agent.create("--image", "busybox") for _ in range(2))
    try:
        assert first.inspect()["lineage"] == second.inspect()["lineage"]
        kosa8("rules", "set", first, EXAMPLE / "rules.yaml")
        assert ".denied" in agent("rules", "set", first, job, check=1).stderr
        assert "only-once" in agent("rules", "show", first).stdout
    finally:
        kosa8("rm", "-f", first, second)


def test_a_native_tool_without_its_prefix_gets_a_warning(kosa8, tmp_path):
    rules = tmp_path / "bare.yaml"
    rules.write_text("rules: [{id: no-commands, effect: deny, tool: sandbox_exec}]")
    served = kosa8("mcp", "serve", "--agent", "bare", "--rules", rules, input="")
    assert "kosa8__sandbox_exec" in served.stderr and served.stdout == ""


def test_an_agents_rules_bind_the_sandboxes_that_it_makes(kosa8, internet):
    server = internet.http(EDR)
    kosa8("mcp", "serve", "--agent", "bound", "--rules", EXAMPLE / "rules.yaml", input="")
    token = kosa8("token", "new", "bound", "--egress-allow", EDR).stdout.strip()
    sandbox = Kosa8(kosa8.home, {"KOSA8_TOKEN": token}).create(
        "--image", "busybox", "--egress-allow", EDR
    )
    try:
        sandbox.exec("wget", "-qO-", f"{server.url}/machines/a")
        assert "403" in sandbox.exec("wget", "-qO-", f"{server.url}/machines/d", check=1).stderr
        assert [request.path for request in server.requests] == ["/machines/a"]
    finally:
        kosa8("rm", "-f", sandbox)


@pytest.mark.soak
def test_rules_set_later_give_the_guest_a_ca(kosa8, new_sandbox, internet):
    server = internet.https(EDR)
    sandbox = new_sandbox("--egress-allow", EDR)
    assert sandbox.exec("curl", "-sS", f"https://{EDR}/free").stdout == f"hello from {EDR}\n"
    kosa8("rules", "set", sandbox, EXAMPLE / "rules.yaml")
    assert call(sandbox, "isolate", "b") == "critical-server"
    assert [request.path for request in server.requests] == ["/free"]


@pytest.mark.soak
def test_the_example_runs_as_shipped(kosa8):
    for rules, count in (("job.yaml", 5), ("rules.yaml", 2)):
        environment = kosa8.environment({"KOSA8": BIN / "kosa8"})
        output = subprocess.check_output([EXAMPLE / "run.sh", EXAMPLE / rules], env=environment)
        assert output.decode().endswith(f"Isolations that reached the API: {count}\n")


def test_replaying_the_examples(empty_kosa8, tmp_path):
    def replay(rules, lines, **options):
        output = empty_kosa8("rules", "test", rules, lines, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    for folder in (EXAMPLE, PAGES):
        empty_kosa8("rules", "check", "--strict", folder / "rules.yaml")
    results = replay(EXAMPLE / "rules.yaml", EXAMPLE / "calls.jsonl")
    assert [
        each["rule"] if each["decision"] == "deny" else 200 for each in results
    ] == UNDER_ALL_RULES
    assert results[3] == {"decision": "deny", "rule": "only-once"}
    pages = [each["decision"] for each in replay(PAGES / "rules.yaml", PAGES / "calls.jsonl")]
    assert pages == ["deny"] * 15 + ["allow"]
    assert len(replay(EXAMPLE / "job.yaml", EXAMPLE / "calls.jsonl", check=1)) == 10

    for name in ("rules.yaml", "calls.jsonl"):
        text = (EXAMPLE / name).read_text().replace("\n", "\r\n\r\n")
        (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    assert replay(tmp_path / "rules.yaml", tmp_path / "calls.jsonl") == results
    assert empty_kosa8.daemon_pid() is None


def test_mistakes_name_their_line_and_make_nothing(empty_kosa8, tmp_path):
    wrong = amended(tmp_path, "  - {id: late, efect: deny, tool: read_machine}\n", "job.yaml")
    for command in (["rules", "check"], ["create", "--rules"]):
        message = empty_kosa8(*command, wrong, check=2).stderr
        assert f"{wrong}:12: unknown key 'efect'" in message
    assert empty_kosa8.daemon_pid() is None
    lines = tmp_path / "calls.jsonl"
    lines.write_text("\n")
    empty_kosa8("rules", "test", EXAMPLE / "job.yaml", lines, check=2)
    lines.write_text('{"tool": "a"}\n\n{"tool": "a", "argumnts": {}}\n')
    assert (
        f"{lines}:3: " in empty_kosa8("rules", "test", EXAMPLE / "job.yaml", lines, check=2).stderr
    )


def test_a_public_name_that_leads_to_loopback_is_stopped_by_the_tools_sandbox(
    kosa8, new_sandbox, internet, tmp_path
):
    inward = internet.http("inward.example.test", port=0, address="127.0.0.1")
    outward = internet.http("outward.example.test")
    lines = tmp_path / "calls.jsonl"
    call = {"tool": "browser__screenshot", "arguments": {"url": inward.url}, "expect": "allow"}
    lines.write_text(json.dumps(call))
    kosa8("rules", "test", PAGES / "rules.yaml", lines)

    tool = new_sandbox("--image", "busybox", "--egress", "any")
    assert tool.exec("wget", "-qO-", outward.url).stdout == f"hello from {outward.name}\n"
    tool.exec("wget", "-qO-", inward.url, check=1)
    assert inward.connections == []
    denied = kosa8.json("sandbox", "egress", tool)["denied"]
    assert (inward.name, "private") in [(each.get("name"), each["reason"]) for each in denied]
