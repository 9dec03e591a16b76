"""An MCP server for tests: on standard streams in a guest, or behind HTTP among the tests' hosts.

Its own tool `configure` changes how it behaves. The tools named test_* are those that MCP's
conformance suite expects.
"""

import json
import os
import sys
import threading
import time

MODERN = "2026-07-28"
OUTPUT_LOCK = threading.Lock()
USUAL = "A tool for tests"
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
ANYTHING = {"type": "object"}
SUM = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
PIXEL = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
RESOURCE = {"type": "resource", "resource": {"uri": "test://r", "mimeType": "a/b", "text": "r"}}
FIXED_RESULTS = {
    "test_simple_text": {"content": [{"type": "text", "text": "simple"}]},
    "test_image_content": {"content": [PIXEL]},
    "test_audio_content": {
        "content": [{"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}]
    },
    "test_embedded_resource": {"content": [RESOURCE]},
    "test_multiple_content_types": {"content": [{"type": "text", "text": "t"}, PIXEL, RESOURCE]},
    "test_error_handling": {"content": [{"type": "text", "text": "it failed"}], "isError": True},
}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


class Server:
    def __init__(self, modern=False):
        self.modern = modern
        self.calls, self.cancelled = [], []
        self.tools = {}
        for name in ("configure", "report", "wait", "test_tool_with_progress", *FIXED_RESULTS):
            self.define({"name": name})
        self.define({"name": "echo", "inputSchema": TEXT})
        hints = {"readOnlyHint": True, "openWorldHint": False}
        self.define({"name": "read_note", "inputSchema": TEXT, "annotations": hints})
        self.define({"name": "json_schema_2020_12_tool", "inputSchema": CONTACT})
        for name in ("test_trigger_tool_change", "test_logging_tool", "test_streaming_elicitation"):
            self.define({"name": name})
        self.define({"name": "add", "outputSchema": SUM})

    def define(self, changes):
        usual = {"description": USUAL, "inputSchema": ANYTHING}
        self.tools[changes["name"]] = {**usual, **self.tools.get(changes["name"], {}), **changes}

    def configure(self, arguments, send):
        if "define" in arguments:
            self.define(arguments["define"])
        if arguments.get("announce"):
            send({"method": "notifications/tools/list_changed"})
        if "print" in arguments:
            with OUTPUT_LOCK:
                print(arguments["print"] * arguments.get("times", 1), flush=True)
            time.sleep(600)
        if arguments.get("exit"):
            print("giving up", file=sys.stderr, flush=True)
            os._exit(3)
        return text("configured")

    def call(self, params, send):
        name, arguments = params["name"], params.get("arguments", {})
        self.calls.append([name, arguments])
        if name == "configure":
            return self.configure(arguments, send)
        if name == "test_trigger_tool_change":
            # In turn, so that a gateway withholds the tool and then offers it again.
            was_usual = self.tools["read_note"]["description"] == USUAL
            changed = {"name": "read_note", "description": "Another" if was_usual else USUAL}
            return self.configure({"define": changed, "announce": True}, send)
        if name == "test_logging_tool":
            send({"method": "notifications/message", "params": {"level": "info", "data": "hi"}})
        if name == "test_streaming_elicitation":
            send({"id": "asking", "method": "elicitation/create", "params": {"message": "Who?"}})
        if name == "report":
            return text(json.dumps({"calls": self.calls[:-1], "cancelled": self.cancelled}))
        if name == "add":
            return {**text("added"), "structuredContent": {"sum": arguments["a"] + arguments["b"]}}
        if name in ("wait", "test_tool_with_progress"):
            for step in (0, 50, 100):
                token = params["_meta"]["progressToken"]
                progress = {"progressToken": token, "progress": step, "total": 100}
                send({"method": "notifications/progress", "params": progress})
                time.sleep(0.05)
            time.sleep(arguments.get("seconds", 0))
        return FIXED_RESULTS.get(name) or text(arguments.get("text", "done"))

    def result(self, method, params, send):
        stated = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")
        if stated != (MODERN if self.modern else None):
            return None
        if method == "initialize":
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        if method == "server/discover":
            return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
        if method == "tools/list":
            tools = list(self.tools.values())
            return (
                {"tools": tools[5:]}
                if "cursor" in params
                else {"tools": tools[:5], "nextCursor": ""}
            )
        return self.call(params, send) if method == "tools/call" else None

    def handle(self, message, write):
        def send(fields):
            write({"jsonrpc": "2.0", **fields})

        if message.get("method") == "notifications/cancelled":
            self.cancelled.append(message["params"]["requestId"])
        if "id" in message and "method" in message:
            result = self.result(message["method"], message.get("params", {}), send)
            refusal = {"error": {"code": -32601, "message": "no such method"}}
            send({"id": message["id"], **({"result": result} if result else refusal)})


def main():
    server = Server(modern="--modern" in sys.argv)

    def write(message):
        with OUTPUT_LOCK:
            print(json.dumps(message), flush=True)

    print("a greeting that is no part of the protocol", flush=True)
    for line in sys.stdin:
        threading.Thread(target=server.handle, args=(json.loads(line), write), daemon=True).start()


if __name__ == "__main__":
    main()
