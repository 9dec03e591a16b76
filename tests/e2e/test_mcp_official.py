"""MCP's official clients, conformance suites and file server, against the gateway."""

import base64
import contextlib
import hashlib
import http.client
import http.server
import io
import json
import subprocess
import tarfile
import threading
import urllib.parse
from pathlib import Path

import pytest
from harness import tool_folder
from mcp_client import add_server, listening, text_of

pytestmark = pytest.mark.soak

FILE_SERVER = "@modelcontextprotocol/server-filesystem"
TOOL_SCENARIOS = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "tools-call-with-progress",
    "json-schema-2020-12",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
# Checks within those scenarios that need prompts, resources, or a tool that asks the client.
NOT_OFFERED = {
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}
# One check waits only 500 ms for a call's answer, which a busy host's emulated server can miss.
TOO_SLOW = "Logging target endpoint context dropped or failed to yield frame structures"
SUITES = {
    "2025-11-25": ("@modelcontextprotocol/conformance", ["server-initialize", "ping"]),
    "2026-07-28": ("conformance-modern", ["server-stateless", "http-header-validation", "caching"]),
}


@pytest.fixture(scope="module")
def tools():
    folder = tool_folder("mcp")
    # conda's Node otherwise looks for this file in the place where it was first installed.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENSSL_CONF", str(folder / "ssl/openssl.cnf"))
        yield folder


@pytest.fixture(scope="module")
def gateway(tools, kosa8):
    add_server(kosa8, "fixtures", "-y", "--no-prefix")
    with listening(kosa8) as (url, token):
        yield url, token
    kosa8("mcp", "rm", "fixtures")


@contextlib.contextmanager
def serving(answer):
    """Serves `answer(handler)` on loopback, and yields its URL."""
    methods = {f"do_{method}": answer for method in ("GET", "POST", "DELETE")}
    handler = type(
        "Handler",
        (http.server.BaseHTTPRequestHandler,),
        {**methods, "log_message": lambda *_: None},
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def use_sdk(kosa8, tools, era, place, calls, token=""):
    script = Path(__file__).parent / "mcp_sdk.mjs"
    environment = kosa8.environment({"TOOLS": tools, "TOKEN": token})
    argv = [tools / "bin/node", script, era, place, json.dumps(calls)]
    return json.loads(subprocess.check_output(argv, env=environment, timeout=180))


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ["1.x", "legacy", "auto"])
def test_an_official_client_sees_a_tool_go_when_it_changes_mid_run(
    kosa8, tools, gateway, era, transport
):
    url, token = gateway
    change = {"define": {"name": "echo", "description": f"{era} by {transport}"}, "announce": True}
    calls = [
        ["image_list", {}],
        ["add", {"a": 1, "b": 2}],
        ["echo", {"text": "hi"}],
        ["configure", change],
        ["await a change", {}],
        ["echo", {"text": "hi"}],
    ]
    report = use_sdk(kosa8, tools, era, url if transport == "http" else "stdio", calls, token)
    kosa8("mcp", "pins", "accept", "fixtures", "-y")

    assert report.get("version") == {"1.x": None, "legacy": "2025-11-25", "auto": "2026-07-28"}[era]
    images, added, echoed, _, withheld = report["results"]
    assert images["structuredContent"]["images"] and added["structuredContent"] == {"sum": 3}
    assert text_of(echoed) == "hi" and withheld["isError"] and "pin.required" in text_of(withheld)
    assert set(report["tools"]) - set(report["after"]) == {"echo"}


def add_token(url, token):
    """The suites cannot send a header. This passes on all else as it is, Host and Origin too."""

    def relay(request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        with contextlib.closing(
            http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
        ) as onward:
            onward.request(
                request.command,
                "/mcp",
                body,
                {**request.headers, "Authorization": f"Bearer {token}"},
            )
            response = onward.getresponse()
            request.send_response(response.status)
            for name, value in response.getheaders():
                if name != "Transfer-Encoding":
                    request.send_header(name, value)
            request.end_headers()
            with contextlib.suppress(OSError, http.client.HTTPException):
                while part := response.read1():
                    request.wfile.write(part)

    return relay


@pytest.mark.parametrize("version", SUITES)
def test_the_conformance_suite(tools, gateway, version, tmp_path):
    package, own_scenarios = SUITES[version]
    suite = [tools / "bin/node", tools / "node_modules" / package / "dist/index.js", "server"]
    with serving(add_token(*gateway)) as url:
        flags = ["--url", f"{url}/mcp", "--suite", "all", "--spec-version", version, "-o", tmp_path]
        subprocess.run([*suite, *flags], stdout=subprocess.DEVNULL, timeout=300, check=False)
    for scenario in TOOL_SCENARIOS + own_scenarios:
        (report,) = tmp_path.glob(f"server-{scenario}-2*/checks.json")
        checks = json.loads(report.read_text())
        failures = [each for each in checks if each["status"] == "FAILURE"]
        failed = {each["id"] for each in failures if each.get("errorMessage") != TOO_SLOW}
        assert failed <= NOT_OFFERED, checks
        assert any(each["status"] == "SUCCESS" for each in checks), scenario


def npm_registry(tools):
    """Serves the installed packages again, since a test has no route to a registry."""
    installed = json.loads((tools / "package-lock.json").read_text())["packages"]
    tarballs = {}

    def publish(folder, name, host):
        manifest, packed = json.loads((folder / "package.json").read_text()), io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            archive.add(
                folder, "package", filter=lambda each: None if "node_modules" in each.name else each
            )
        path = f"/{name}/-/{name.split('/')[-1]}-{manifest['version']}.tgz"
        tarballs.setdefault(path, packed.getvalue())
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarballs[path]).digest()).decode()
        return manifest["version"], {
            **manifest,
            "dist": {"tarball": f"http://{host}{path}", "integrity": integrity},
        }

    def answer(request):
        name = urllib.parse.unquote(request.path[1:])
        folders = [tools / path for path in installed if path.endswith(f"node_modules/{name}")]
        versions = dict(publish(folder, name, request.headers["Host"]) for folder in folders)
        body = (
            tarballs.get(request.path) or json.dumps({"name": name, "versions": versions}).encode()
        )
        request.send_response(200 if versions or request.path in tarballs else 404)
        request.end_headers()
        request.wfile.write(body)

    return answer


def test_the_real_file_server_runs_in_a_sandbox(kosa8, tools, repository):
    with serving(npm_registry(tools)) as registry:
        env = {
            "npm_config_registry": registry,
            "PATH": f"{tools}/bin:{kosa8.environment()['PATH']}",
        }
        flags = ["--npm", f"{FILE_SERVER}@2026.8.31", "--workspace", repository, "-y"]
        (server,) = json.loads(
            kosa8(
                "mcp", "add", "fs", *flags, "--json", "--", "/workspace", env=env, timeout=900
            ).stdout
        )["servers"]
    assert (server["pinned"], server["withheld"]) == (14, 0)

    calls = [
        ["fs__read_text_file", {"path": "/workspace/README"}],
        ["fs__write_file", {"path": "/workspace/new.txt", "content": "by a tool\n"}],
        ["fs__read_text_file", {"path": str(repository / "README")}],
        ["fs__read_text_file", {"path": 5}],
    ]
    read, written, on_the_host, mistyped = use_sdk(kosa8, tools, "1.x", "stdio", calls)["results"]
    assert read["structuredContent"] == {"content": "hello\n"} and not written.get("isError")
    assert on_the_host["isError"] and "arguments.invalid" in text_of(mistyped)
    assert not (repository / "new.txt").exists()
    assert "workspace.conflict" in kosa8("mcp", "rm", "fs", check=1).stderr
    kosa8("apply", "mcp-fs", "-y")
    assert (repository / "new.txt").read_text() == "by a tool\n"
    kosa8("mcp", "rm", "fs")
