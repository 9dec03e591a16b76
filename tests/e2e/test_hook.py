"""`kosa8 rules serve`, the OpenShell middleware."""

import json
import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import ROOT
from openshell import HOST, Hook, decode

CONTRACT = "openshell.supervisor-middleware.contract"
UNSENT = "x-openshell-middleware-kosa8-unsent"
PROXY = runpy.run_path(ROOT / "examples/openshell/permits.py")
RULES = """
version: 1
tools:
  read: {method: GET, host: edr.example.test, path: "/machines/{machine_id}"}
  isolate: {method: POST, host: edr.example.test, path: /isolate}
rules:
  - {id: job-read, effect: allow, tool: read, when: {/machine_id: {in: [a, b, c, e]}}}
  - id: job
    effect: allow
    tool: isolate
    when: {/machine_id: {in: [a, b, c]}, /type: {equals: Full}}
  - {id: Ask.first, effect: ask, tool: read, when: {/machine_id: {equals: e}}}
  - {id: critical-server, effect: deny, tool: isolate, when: {/machine_id: {equals: b}}}
  - id: read-first
    effect: deny
    tool: isolate
    unless_earlier: {tool: read, same: [/machine_id], outcome: succeeded}
  - {id: only-once, effect: deny, tool: isolate, if_earlier: {tool: isolate, same: [/machine_id]}}
"""


@pytest.fixture
def hook(empty_kosa8, tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)
    served = Hook(empty_kosa8, tmp_path / "rules.yaml", tmp_path)
    yield served
    served.kill()


def isolation(machine, kind="Full"):
    return "POST", "/isolate", json.dumps({"machine_id": machine, "type": kind}).encode()


def reading(machine):
    return "GET", f"/machines/{machine}", b""


def attempt(hook, call, sandbox="one", status=200):
    """The reason for a denial, or None."""
    identity, permit, reason = hook.request(sandbox, *call)
    if permit:
        assert hook.respond(identity, status) == [bytes.fromhex("0a04 1202 0801")]
    return reason


def proxy_of(hook):
    return PROXY["Permits"](bytes.fromhex((hook.state / "permit.key").read_text()))


def digest_of(method, path, body):
    return PROXY["request_digest"](
        method, HOST, 443, path, "application/json" if body else "", body
    )


def status_of(work):
    with pytest.raises(grpc.RpcError) as caught:
        work()
    return caught.value.code().name


def test_it_describes_itself_and_takes_no_config(hook):
    def describe(major=1, required=CONTRACT):
        caller = {1: {1: major}, 2: "gateway", 3: "0.1.0", 4: CONTRACT, 5: required}
        return decode(hook.call("Describe", {1: caller}, hook.token()))

    manifest = describe()
    assert [binding.hex() for binding in manifest[3]] == ["0801100118808040", "0803100218808040"]
    assert manifest[4] == [b"urn:openshell:extension:middleware:kosa8"]
    peer = decode(manifest[5][0])
    assert peer[1] == [b"\x08\x01"] and peer[4] == peer[5] == [CONTRACT.encode()]
    assert status_of(lambda: describe(major=2)) == "FAILED_PRECONDITION"
    assert status_of(lambda: describe(required="openshell.a.b")) == "FAILED_PRECONDITION"

    assert decode(hook.call("ValidateConfig", {1: {}}, hook.token())) == {1: [1]}
    config = {1: {1: {1: "policy", 2: {3: "strict"}}}}
    assert list(decode(hook.call("ValidateConfig", config, hook.token()))) == [2]
    assert status_of(lambda: hook.call("Other", {}, hook.token())) == "UNIMPLEMENTED"


def test_two_of_the_ten_calls_isolate_and_history_survives_a_kill(hook):
    calls = [reading("a"), isolation("a", "Selective"), isolation("a"), isolation("a")]
    calls += [isolation("c"), reading("c"), isolation("c"), reading("b"), isolation("b")]
    reasons = [attempt(hook, call) for call in [*calls, isolation("d")]]
    assert reasons == [
        *[None, "default_deny", None, "only_once", "read_first"],
        *[None, None, None, "critical_server", "read_first"],
    ]
    hook.kill()
    hook.start()
    assert attempt(hook, isolation("a")) == "only_once"
    assert attempt(hook, isolation("a"), sandbox="two") == "read_first"
    assert attempt(hook, reading("a"), sandbox="two", status=404) is None
    assert attempt(hook, isolation("a"), sandbox="two") == "read_first"
    assert attempt(hook, reading("e")) == "ask_first"

    entries = map(json.loads, (hook.state / "audit/audit.jsonl").read_text().splitlines())
    denials = [entry["detail"]["rule"] for entry in entries if entry["action"] == "rules.deny"]
    assert denials[:4] == ["default-deny", "only-once", "read-first", "critical-server"]


def test_of_racing_calls_one_gets_a_permit(hook):
    attempt(hook, reading("c"))
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: hook.request("one", *isolation("c")), range(32)))
    assert sum(permit is not None for _, permit, _ in answers) == 1


def test_an_outside_proxy_checks_the_permit(hook):
    proxy = proxy_of(hook)
    _, permit, _ = hook.request("one", *reading("a"))
    assert not proxy.redeem("", digest_of(*reading("a")))
    assert not proxy.redeem(permit, digest_of(*reading("b")))
    assert proxy.redeem(permit, digest_of(*reading("a")))
    assert not proxy.redeem(permit, digest_of(*reading("a")))


@pytest.mark.soak
def test_the_proxy_refuses_a_late_permit(hook):
    _, permit, _ = hook.request("one", *reading("a"))
    time.sleep(5.1)
    assert not proxy_of(hook).redeem(permit, digest_of(*reading("a")))


def test_only_the_proxy_can_say_that_a_call_was_never_sent(hook):
    proxy = proxy_of(hook)
    attempt(hook, reading("a"))
    identity, permit, _ = hook.request("one", *isolation("a"))
    assert proxy.redeem(permit, digest_of(*isolation("a")))
    answer = hook.respond(identity, 502, [(UNSENT, proxy.unsent_report(permit))])
    assert UNSENT.encode() in answer[0]

    identity, permit, _ = hook.request("one", *isolation("a"))
    forger = PROXY["Permits"](bytes(32))
    hook.respond(identity, 502, [(UNSENT, forger.unsent_report(permit))])
    assert attempt(hook, isolation("a")) == "only_once"


def test_a_caller_needs_that_sandboxs_own_token(hook):
    def status_with(token):
        return status_of(lambda: hook.request("one", *reading("a"), token=token))

    now = int(time.time())
    for token in [
        [],
        [("authorization", "Bearer a.b")],
        hook.token("one", key=Ed25519PrivateKey.generate()),
        hook.token("one", head={"typ": "JWT"}),
        hook.token("one", head={"alg": "none"}),
        hook.token("one", iss="openshell-gateway:other"),
        hook.token("one", aud="urn:openshell:extension:middleware:other"),
        hook.token("one", exp=now - 1),
        hook.token("one", exp=now + 86400),
        hook.token("one", caller_kind="sandbox"),
    ]:
        assert status_with(token) == "UNAUTHENTICATED"
    assert status_with(hook.token("two")) == status_with(hook.token()) == "PERMISSION_DENIED"
    assert attempt(hook, reading("a")) is None


def test_what_cannot_be_read_one_way_is_denied(hook):
    attempt(hook, reading("a"))
    twice = b'{"machine_id": "b", "machine_id": "a", "type": "Full"}'
    for call, headers in [
        (("POST", "/isolate", twice), []),
        (("POST", "/isolate", b" " * (2 << 20) + isolation("a")[2]), []),
        (isolation("a"), [("content-encoding", "gzip")]),
        (("GET", "/machines/a\0/../b", b""), []),
        (reading("a"), [("x-http-method-override", "DELETE")]),
        (reading("a"), [("sec-websocket-key", "abc")]),
    ]:
        assert hook.request("one", *call, headers=headers)[2] == "unreadable"
    assert attempt(hook, ("DELETE", "/machines/a", b"")) == "no_tool"
    huge = ("POST", "/isolate", bytes(5 << 20))
    assert status_of(lambda: hook.request("one", *huge)) == "RESOURCE_EXHAUSTED"

    with grpc.insecure_channel(hook.address) as plain:
        assert status_of(lambda: plain.unary_unary("/a/b")(b"", timeout=30)) == "UNAVAILABLE"
    assert attempt(hook, isolation("a")) is None
    assert "Seccomp:\t2" in Path(f"/proc/{hook.process.pid}/status").read_text()


def test_it_refuses_to_start_unprotected_or_twice(hook):
    serve = ["rules", "serve", hook.rules, "--listen", "0"]
    assert "--insecure" in hook.kosa8(*serve, check=2).stderr
    assert (
        "hook.conflict" in hook.kosa8(*serve, "--insecure", "--state", hook.state, check=1).stderr
    )
    missing = ["--insecure", "--tls-cert", "none.pem", "--tls-key", "none.key"]
    assert "none.pem" in hook.kosa8(*serve, *missing, check=2).stderr
