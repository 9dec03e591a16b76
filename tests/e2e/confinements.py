"""Takes each confinement from the real programs as they apply it, to make attempts under it."""

import contextlib
import errno
import os
import socket
import subprocess
from pathlib import Path

from harness import ROOT, wait_until

TOOLS = ROOT / "build/tools"
REFUSALS = {errno.EPERM, errno.EACCES, errno.EXDEV}


class Confinement:
    """What tests/preload/confinement_recorder.c has sent of one process."""

    def __init__(self, connection):
        self.connection, self.messages, self.ruleset = connection, [], None
        connection.setblocking(False)

    def listen(self):
        with contextlib.suppress(BlockingIOError):
            while (received := socket.recv_fds(self.connection, 1 << 16, 1))[0]:
                self.messages.append(received[0])
                self.ruleset = received[1][0] if received[1] else self.ruleset
        return len(self.messages) >= 2

    @property
    def name(self):
        line = self.messages[2 if len(self.messages) > 2 else 0]
        program, *words = line.decode().split("\0")
        name = Path(program).name
        if name.startswith("qemu-system"):
            return "qemu, booting" if "-kernel" in words else "qemu"
        return f"kosa8 {words[0]}" if name == "kosa8" else name

    def close(self):
        self.connection.close()
        if self.ruleset is not None:
            os.close(self.ruleset)


class Recorder:
    """Hears of every process that is confined by a command with `env`, or by its daemon."""

    def __init__(self, path):
        self.listener, self.heard = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), []
        self.listener.bind(str(path))
        self.listener.listen(1024)
        self.listener.setblocking(False)
        self.env = {
            "LD_PRELOAD": TOOLS / "confinement_recorder.so",
            "KOSA8_TEST_RECORDER": path,
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def complete(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.heard.append(Confinement(self.listener.accept()[0]))
        return [each for each in self.heard if each.listen()]

    def wait_for(self, names):
        """All that were confined since forget(), once they include those."""
        wait_until(lambda: names <= {each.name for each in self.complete()}, what=names)
        return self.complete()

    def forget(self):
        self.complete()
        while self.heard:
            self.heard.pop().close()


def attempts(targets, confinement=None):
    """{attempt: whether it succeeded}, from tests/tools/confined_attempts.c."""
    done = subprocess.run(
        [TOOLS / "confined_attempts", str(confinement.ruleset if confinement else -1), *targets],
        input=confinement.messages[1] if confinement else b"",
        pass_fds=[confinement.ruleset] if confinement else [],
        stdout=subprocess.PIPE,
        check=True,
    )
    outcomes = {name: int(code) for name, code in map(str.split, done.stdout.decode().splitlines())}
    unexplained = {name: code for name, code in outcomes.items() if code and code not in REFUSALS}
    assert not unexplained, "these neither succeeded nor were refused"
    return {name: code == 0 for name, code in outcomes.items()}
