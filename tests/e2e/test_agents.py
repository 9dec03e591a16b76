"""Each built-in kit's real agent finishes a tool call against a scripted API."""

import os
import re
import secrets
import select
import termios

import pytest
from harness import Sandbox, wait_until
from model_apis import anthropic_messages, gemini_content, openai_responses

pytestmark = pytest.mark.agents

APIS = {
    "ANTHROPIC_API_KEY": ("api.anthropic.com", anthropic_messages, "x-api-key"),
    "CLAUDE_CODE_OAUTH_TOKEN": ("api.anthropic.com", anthropic_messages, "authorization"),
    "GEMINI_API_KEY": ("generativelanguage.googleapis.com", gemini_content, "x-goog-api-key"),
    "OPENAI_API_KEY": ("api.openai.com", openai_responses, "authorization"),
}
RUNS = [
    ("claude", "CLAUDE_CODE_OAUTH_TOKEN", ["-p"]),
    ("codex", "OPENAI_API_KEY", ["exec", "-m", "gpt-5"]),
    ("copilot", "ANTHROPIC_API_KEY", ["-p"]),
    ("copilot", "OPENAI_API_KEY", ["-p"]),
    ("gemini", "GEMINI_API_KEY", ["-m", "gemini-2.5-pro", "-p"]),
    ("opencode", "ANTHROPIC_API_KEY", ["run"]),
    ("opencode", "OPENAI_API_KEY", ["run"]),
]
# What each shows only at its own prompt, and never while it asks a first-run question.
PROMPTS = [
    ("claude", "ANTHROPIC_API_KEY", "bypass permissions on"),
    ("codex", "OPENAI_API_KEY", "for shortcuts"),
    ("copilot", "ANTHROPIC_API_KEY", "/ commands"),
    ("gemini", "GEMINI_API_KEY", "Type your message"),
    ("opencode", "ANTHROPIC_API_KEY", "Ask anything"),
]
ESCAPE_OR_SPACE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\s")


@pytest.fixture
def box(kosa8):
    named = Sandbox(kosa8, "agent")
    yield named
    named.remove()


@pytest.mark.parametrize(("kit", "variable", "args"), RUNS, ids=[f"{k}-{v}" for k, v, _ in RUNS])
def test_an_agent_finishes_a_tool_call(kosa8, box, internet, repository, kit, variable, args):
    host, model, header = APIS[variable]
    api, key = internet.https(host, model), secrets.token_hex(24)
    ran = kosa8(
        *["run", "--kit", kit, "--name", box, "--timeout", "10m", "--", *args, "fix the test"],
        cwd=repository,
        env={variable: key},
        timeout=1200,
    )
    print(ran, [request.path for request in api.requests])
    assert "The work is done." in ran.stdout
    assert {seen.headers[header].removeprefix("Bearer ") for seen in api.requests} == {key}
    assert not box.memory_contains(key)
    kosa8("apply", box, "-y", cwd=repository)
    assert (repository / "README").read_text() == "hello\nfixed\n"


@pytest.mark.parametrize(("kit", "variable", "prompt"), PROMPTS, ids=[row[0] for row in PROMPTS])
def test_an_agent_starts_with_no_question(kosa8, box, repository, kit, variable, prompt):
    kosa8("kit", "build", kit, timeout=1200)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    process = kosa8.popen(
        *["run", "--kit", kit, "--name", box],
        cwd=repository,
        env={variable: secrets.token_hex(24), "TERM": "xterm-256color"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
    )
    screen = bytearray()

    def at_prompt():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        assert process.poll() is None
        return prompt.replace(" ", "").encode() in ESCAPE_OR_SPACE.sub(b"", screen)

    try:
        wait_until(at_prompt, timeout=600, what=prompt)
    finally:
        print(ESCAPE_OR_SPACE.sub(b"", screen)[-2000:].decode(errors="replace"))
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
