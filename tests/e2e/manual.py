"""Reads the examples out of the README and docs/, and types them at a shell."""

import contextlib
import os
import re
import select
import subprocess

from harness import ROOT

SILENCE = 180
# What a person would type at a question, and at a guest's shell.
REPLIES = {rb"\[y/N\] $": b"y\n", rb"agent@.*\$ (\x1b\[K)?$": b"exit\n"}
# For a command that never ends by itself.
PRELUDE = 'briefly() { timeout 5 "$@" || [ $? = 124 ]; }\n'


def blocks(language):
    """{"PAGE.N": text} for the Nth block in that language on each page."""
    found = {}
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        texts = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.DOTALL)
        found |= {f"{page.stem}.{number}": text for number, text in enumerate(texts, 1)}
    return found


def type_at_shell(script, terminal, cwd, env):
    """Every command must succeed, even on the left of && or |."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
    argv = ["bash", "-eo", "pipefail", "-c", PRELUDE + script.replace(" && kosa8 ", "\nkosa8 ")]
    seen, answered = b"", 0
    with subprocess.Popen(argv, cwd=cwd, env=env, **streams) as shell:
        ended = os.pidfd_open(shell.pid)
        while terminal.master in select.select([terminal.master, ended], [], [], SILENCE)[0]:
            seen += os.read(terminal.master, 65536)
            for question, reply in REPLIES.items():
                if re.search(question, seen[answered:]):
                    terminal.type(reply)
                    answered = len(seen)
        os.close(ended)
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(1)
        shell.kill()
    assert shell.returncode == 0, seen.decode(errors="replace")[-3000:]
