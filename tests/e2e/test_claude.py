"""The whole product at once: the real Claude Code, in a real VM, against a scripted API."""

import contextlib
import secrets
from pathlib import Path

from harness import Sandbox, files_containing
from model_apis import anthropic_messages


def argument_lists():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield path.read_bytes()


def test_claude_edits_a_repository_and_never_holds_the_key(kosa8, internet, repository):
    key = "sk-ant-api03-" + secrets.token_hex(32)
    seen_arguments = set()

    def model(request):
        seen_arguments.update(argument_lists())
        return anthropic_messages(request)

    api = internet.https("api.anthropic.com", model)
    box = Sandbox(kosa8, "claude")
    try:
        ran = kosa8(
            *["run", "--kit", "claude", "--name", box, "--", "-p", "fix the test"],
            cwd=repository,
            env={"ANTHROPIC_API_KEY": key},
            timeout=600,
        )
        assert ran.stdout == "The work is done.\n", ran
        assert {request.headers["x-api-key"] for request in api.requests} == {key}
        assert b"fix the test" in api.requests[0].body

        assert (repository / "README").read_text() == "hello\n"
        assert "+fixed" in kosa8("diff", box, cwd=repository).stdout
        kosa8("apply", box, "-y", cwd=repository)
        assert (repository / "README").read_text() == "hello\nfixed\n"

        # Each search finds the placeholder, or the command line, so each could find the key.
        placeholder = box.inspect()["network"]["placeholders"]["ANTHROPIC_API_KEY"]
        assert box.memory_contains(placeholder) and not box.memory_contains(key)
        kosa8("checkpoint", box)
        assert files_containing(kosa8.home, placeholder)
        assert files_containing(kosa8.home, key) == []
        assert any(b"fix the test" in arguments for arguments in seen_arguments)
        assert not any(key.encode() in arguments for arguments in seen_arguments)
        kosa8("audit", "verify")
    finally:
        box.remove()
