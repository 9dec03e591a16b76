"""Scripted model APIs. Each asks the agent for one shell command, then repeats what it printed."""

import json

from harness import Response

COMMAND = "echo fixed >>README && git diff --stat"
# Only the command's real output holds this.
PROOF = "1 file changed, 1 insertion"


def _events(events, named=True):
    lines = (
        (f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return Response(lines, headers={"Content-Type": "text/event-stream"})


def _verdict(request):
    """What the model says once it has the tool's result."""
    return "The work is done." if PROOF.encode() in request.body else "The tool failed."


def anthropic_messages(request):
    if "count_tokens" in request.path:
        return Response({"input_tokens": 1})
    body = request.json()
    shell = [tool["name"] for tool in body.get("tools", []) if tool["name"].lower() == "bash"]
    if shell and b'"toolu_1"' not in request.body:
        arguments = json.dumps({"command": COMMAND, "description": "Fix the file"})
        block = {"type": "tool_use", "id": "toolu_1", "name": shell[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, reason = {"type": "text_delta", "text": _verdict(request)}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(body['messages'])}", "type": "message", "role": "assistant"}
    message |= {"model": body["model"], "content": [], "usage": usage}
    return _events(
        [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
    )
