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


def openai_responses(request):
    body = request.json()
    offered = {tool.get("name") for tool in body.get("tools", [])}
    calls = {
        "exec_command": {"cmd": COMMAND, "yield_time_ms": 30000},
        "bash": {"command": COMMAND, "description": "Fix the file"},
    }
    name = next((name for name in calls if name in offered), None)
    if name and b'"call_1"' not in request.body:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name}
        item["arguments"] = json.dumps(calls[name])
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        empty = {"arguments": ""}
    else:
        text = {"type": "output_text", "text": _verdict(request), "annotations": []}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
        delta = {"type": "response.output_text.delta", "delta": text["text"], "content_index": 0}
        empty = {"content": [{**text, "text": ""}]}
    item["status"] = "completed"
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    whole = {**response, "status": "completed", "output": [item], "usage": usage}
    return _events(
        [
            {"type": "response.created", "response": {**response, "output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": item | empty},
            {**delta, "output_index": 0, "item_id": item["id"]},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ]
    )


def gemini_content(request):
    if ":countTokens" in request.path:
        return Response({"totalTokens": 1})
    if b'"run_shell_command"' in request.body and b'"functionResponse"' not in request.body:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}}
    else:
        part = {"text": _verdict(request)}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    reply = {"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}
    return _events([reply], named=False) if "alt=sse" in request.path else Response(reply)
