"""kosa8's own MCP tools, over both transports and in both eras."""

import http.client
import json
import urllib.parse

import pytest
from harness import wait_until
from mcp_client import HELLO, MODERN_META, Client, listening, text_of


@pytest.fixture
def client(kosa8):
    with Client(kosa8) as connected:
        yield connected
        for sandbox in connected.call("sandbox_list")["sandboxes"]:
            kosa8("rm", "-f", sandbox["name"])


def test_an_agent_works_in_sealed_sandboxes_of_its_own(kosa8, client, sandbox, internet):
    host = internet.http("outside.example.test")
    assert len([name for name in client.tools() if "__" not in name]) == 30
    box = client.call("sandbox_create", image="busybox")["name"]
    path = "a b/$(id).txt"
    client.call("file_write", sandbox=box, path=path, content="héllo\n")
    client.call("checkpoint_create", sandbox=box)
    client.call("file_remove", sandbox=box, path=path)
    client.call("sandbox_rewind", sandbox=box)
    assert client.call("file_read", sandbox=box, path=path) == "héllo\n"
    ran = client.result("sandbox_exec", sandbox=box, command="cat; echo no >&2; exit 3", stdin="in")
    assert ran["isError"] and ran["structuredContent"] == {
        "status": 3,
        "stdout": "in",
        "stderr": "no\n",
    }

    client.refusal("sandbox_exec", sandbox=box, argv=["wget", "-qO-", host.url])
    assert "grant.denied" in client.refusal("egress_change", sandbox=box, allow=[host.name])
    assert "arguments.invalid" in client.refusal("sandbox_create", network={"egress": "any"})
    assert host.connections == [] and client.call("egress_show", sandbox=box)["egress"] == "deny"

    assert "sandbox.not_found" in client.refusal("file_list", sandbox=sandbox.name, path="/")
    assert [each["name"] for each in client.call("sandbox_list")["sandboxes"]] == [box]
    entries = [json.loads(line) for line in client.call("audit_log", last=1000).splitlines()]
    assert {
        (entry["actor_kind"], entry["actor"])
        for entry in entries
        if entry["action"] == "sandbox.create"
    } == {("agent", "mcp")}
    assert "héllo" not in json.dumps(entries, ensure_ascii=False)


def test_bad_messages_get_errors_and_the_conversation_goes_on(kosa8):
    modern = {"_meta": MODERN_META}
    later = {"_meta": {**MODERN_META, "io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    messages = [
        {"id": 1, "method": "initialize", "params": {**HELLO, "protocolVersion": "1999-01-01"}},
        {"id": 2, "method": "resources/list"},
        {"id": 3, "method": "tools/call", "params": {"name": "nothing"}},
        {"id": 4, "method": "tools/list", "params": {"cursor": ""}},
        {"id": 5, "method": "tools/list", "params": later},
        {"id": 6, "method": "ping", "params": modern},
        {"id": "7", "method": "server/discover", "params": modern},
        {"id": 0, "method": "tools/call", "params": {"name": "image_list", **modern}},
    ]
    lines = [
        "not json",
        '{"a": 1, "a": 2}',
        "x" * (5 << 20),
        "",
        '{"jsonrpc": "2.0", "id": null, "method": "ping"}',
    ]
    lines += [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    lines.append(json.dumps([{"jsonrpc": "2.0", "id": 8, "method": "ping"}]))
    heard = [
        json.loads(line)
        for line in kosa8("mcp", "serve", input="\r\n".join(lines)).stdout.splitlines()
    ]

    assert [{"jsonrpc": "2.0", "id": 8, "result": {}}] in heard
    by_id = {each["id"]: each for each in heard if "id" in each}
    unread = [
        each["error"]["code"] for each in heard if isinstance(each, dict) and "id" not in each
    ]
    assert unread == [-32700, -32700, -32600, -32600]
    assert by_id[1]["result"]["protocolVersion"] == "2025-11-25"
    assert [by_id[n]["error"]["code"] for n in range(2, 7)] == [
        -32601,
        -32602,
        -32602,
        -32022,
        -32601,
    ]
    assert "2026-07-28" in by_id["7"]["result"]["supportedVersions"]
    assert by_id[0]["result"]["resultType"] == "complete" and "busybox" in text_of(
        by_id[0]["result"]
    )


def test_http_needs_the_token_a_local_origin_and_honest_headers(kosa8):
    with listening(kosa8, "--allow-origin", "https://ide.example.test") as (url, token):

        def post(params=None, **changes):
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            headers |= {name.replace("_", "-"): value for name, value in changes.items()}
            body = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": "image_list", **(params or {})},
            }
            connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
            connection.request(
                "POST", "/mcp", json.dumps(body), {k: v for k, v in headers.items() if v}
            )
            response = connection.getresponse()
            return response.status, b"busybox" in response.read()

        assert post() == post(Origin="https://ide.example.test") == (200, True)
        assert (
            post(Authorization=None) == post(Authorization=f"Bearer {token[::-1]}") == (401, False)
        )
        for origin in ("https://other.example.test", "http://localhost.example.test", "null"):
            assert post(Origin=origin) == (403, False)
        assert post(Host="rebound.example.test") == (403, False)
        assert post(Content_Type="text/plain") == (415, False)

        modern = {"MCP_Protocol_Version": "2026-07-28", "Mcp_Method": "tools/call"}
        assert post({"_meta": MODERN_META}, Mcp_Name="image_list", **modern) == (200, True)
        assert post({"_meta": MODERN_META}, Mcp_Name="sandbox_list", **modern) == (400, False)
    assert (kosa8.home / "mcp-mcp.token").stat().st_mode & 0o777 == 0o600
    assert "loopback" in kosa8("mcp", "serve", "--listen", "203.0.113.2:80", check=2).stderr


@pytest.mark.soak
def test_the_other_tools(kosa8, client):
    box = client.call("sandbox_create", image="busybox", env={"A": "b"}, ttl_ms=600000)["name"]
    client.call("sandbox_exec_background", sandbox=box, command="echo started $A; sleep 600")
    wait_until(lambda: "started b" in client.call("sandbox_logs", sandbox=box))
    flood = client.call(
        "sandbox_exec", sandbox=box, command="cat; printf '\\377' >raw", stdin="é" * 400000
    )
    assert flood["truncated"] and len(flood["stdout"]) == 128 << 10
    assert client.call("file_read", sandbox=box, path="raw") == "/w=="
    client.call("file_write", sandbox=box, path="long", content="a" + "é" * 140000)
    start = client.result("file_read", sandbox=box, path="long")
    offset = int(start["content"][1]["text"].split()[-1])
    assert (
        text_of(start) + client.call("file_read", sandbox=box, path="long", offset=offset)
        == "a" + "é" * 140000
    )
    assert "No such file" in client.refusal("file_read", sandbox=box, path="missing")
    assert "timed_out" in client.refusal(
        "sandbox_exec", sandbox=box, command="sleep 60", timeout_ms=300
    )

    client.send(
        id="slow",
        method="tools/call",
        params={"name": "sandbox_exec", "arguments": {"sandbox": box, "command": "exec sleep 777"}},
    )
    wait_until(lambda: "sleep 777" in kosa8("exec", box, "--", "ps").stdout)
    client.send(method="notifications/cancelled", params={"requestId": "slow"})
    wait_until(lambda: "sleep 777" not in kosa8("exec", box, "--", "ps").stdout)

    client.call("snapshot_create", sandbox=box, name="by-agent")
    assert [each["name"] for each in client.call("snapshot_list")["snapshots"]] == ["by-agent"]
    client.call("snapshot_restore", sandbox=box, snapshot="by-agent")
    copy = client.call("sandbox_create", **{"from": "by-agent"})["name"]
    client.call("sandbox_remove", sandbox=copy)
    client.call("snapshot_remove", snapshot="by-agent")
    (fork,) = client.call("sandbox_fork", sandbox=box, count=1)["sandboxes"]
    assert "long" in client.call("file_list", sandbox=fork["name"], path=".")
    assert client.call("sandbox_set_ttl", sandbox=box, ttl_ms=0)["expires"] is None
    assert client.call("checkpoint_list", sandbox=box) == {"checkpoints": []}
    for verb, state in [
        ("suspend", "suspended"),
        ("resume", "running"),
        ("stop", "stopped"),
        ("start", "running"),
    ]:
        client.call(f"sandbox_{verb}", sandbox=box)
        assert client.call("sandbox_inspect", sandbox=box)["state"] == state
    assert client.having("id", "slow") == []


@pytest.mark.soak
def test_a_token_gives_an_agent_a_workspace_and_narrows_its_tools(kosa8, repository):
    tools = ["--tool", "kosa8__workspace_*", "--tool", "kosa8__file_*"]
    token = {
        "KOSA8_TOKEN": kosa8.json("token", "new", "coder", "--path", repository, *tools)["token"]
    }
    box = kosa8.create("--workspace", repository, env=token)
    with Client(kosa8, env=token) as client:
        assert len(client.tools()) == 6 and "grant.denied" in client.refusal("sandbox_list")
        client.call("file_write", sandbox=box.name, path="new.txt", content="fresh\n")
        client.call("file_remove", sandbox=box.name, path="README")
        changes = client.call("workspace_changes", sandbox=box.name)["changes"]
        assert {each["path"]: each["change"] for each in changes} == {
            "new.txt": "written",
            "README": "deleted",
        }
        patch = client.call("workspace_diff", sandbox=box.name)
        assert "+fresh" in patch and "-hello" in patch
    assert "new.txt" in kosa8("diff", box, "--stat").stdout
    box.remove()
