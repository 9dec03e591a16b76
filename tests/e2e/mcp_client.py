"""A plain MCP client of `kosa8 mcp serve`, and the test server behind it."""

import contextlib
import itertools
import json
import re
import subprocess
import threading
from pathlib import Path

from harness import wait_until

SERVER_COMMAND = ["python3", "-ISc", (Path(__file__).parent / "mcp_server.py").read_text()]
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test"}}


def add_server(kosa8, name, *flags, args=()):
    return kosa8("mcp", "add", name, "--image", "base", *flags, "--", *SERVER_COMMAND, *args)


def text_of(result):
    return result["content"][0]["text"]


def held_id(refusal):
    return re.search(r"kosa8 mcp approve (\w+)", refusal)[1]


@contextlib.contextmanager
def listening(kosa8, *flags):
    """Yields the URL and the token."""
    process = kosa8.popen(
        "mcp", "serve", "--listen", "0", *flags, stdout=subprocess.PIPE, text=True
    )
    with process:
        try:
            yield process.stdout.readline().strip(), (kosa8.home / "mcp-mcp.token").read_text()
        finally:
            process.terminate()


class Client(contextlib.AbstractContextManager):
    def __init__(self, kosa8, *flags, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = kosa8.popen("mcp", "serve", *flags, env=env, text=True, **pipes)
        self.heard, self.ids = [], itertools.count()
        threading.Thread(target=self.listen, daemon=True).start()
        self.request("initialize", HELLO)
        self.send(method="notifications/initialized")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def listen(self):
        for line in self.process.stdout:
            self.heard.append(json.loads(line))

    def send(self, **fields):
        print(json.dumps({"jsonrpc": "2.0", **fields}), file=self.process.stdin, flush=True)

    def having(self, key, value):
        return [message for message in self.heard if message.get(key) == value]

    def request(self, method, params=None):
        number = next(self.ids)
        self.send(id=number, method=method, params=params or {})
        return wait_until(lambda: self.having("id", number), 180, f"an answer to {method}")[0]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def result(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})["result"]

    def call(self, tool, /, **arguments):
        """The structured result, or else the text, of a call that succeeds."""
        result = self.result(tool, **arguments)
        assert not result.get("isError"), result
        return result.get("structuredContent", text_of(result))

    def refusal(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.get("isError"), result
        return text_of(result)

    def calls_seen_by(self, server, tool):
        report = json.loads(self.call(f"{server}__report"))
        return [arguments for name, arguments in report["calls"] if name == tool]
