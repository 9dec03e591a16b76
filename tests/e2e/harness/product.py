"""The real programs, driven as a user drives them."""

import contextlib
import http.client
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / "build/bin"
SHARE = ROOT / "build/share/kosa8"

_numbers = itertools.count(1)


def wait_until(condition, timeout=30, what=None):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what or condition}"
        time.sleep(0.05)
    return value


def files_containing(folder, text):
    """A daemon may move or collect a file during the search, which is then made again."""
    for _ in range(10):
        found = subprocess.run(
            ["grep", "-rlaF", "--null-data", "--devices=skip", "-f", "-", folder],
            input=text,
            text=True,
            capture_output=True,
            check=False,
        )
        if "No such file" not in found.stderr:
            break
    assert found.returncode < 2, found.stderr
    return found.stdout.splitlines()


def open_files(pid):
    """What a process has open, but for what it closes meanwhile."""
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(link))
    return paths


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str
    stdout_bytes: bytes

    def __repr__(self):
        return f"exit status {self.returncode}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}"


class Kosa8:
    """The CLI on one $KOSA8_HOME. `env` adds variables to every call; None removes one."""

    def __init__(self, home=None, env=None):
        self.home = Path(home or tempfile.mkdtemp(prefix="h"))
        self.env = dict(env or {})

    def environment(self, env=None):
        merged = {**os.environ, "KOSA8_HOME": self.home, **self.env, **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def popen(self, *args, env=None, **options):
        argv = [BIN / "kosa8", *map(str, args)]
        return subprocess.Popen(argv, env=self.environment(env), **options)

    def __call__(self, *args, check=True, input=None, env=None, cwd=None, timeout=180):
        """Runs `kosa8 ARGS`. `check` is True for success, False for any status, or the status."""
        __tracebackhide__ = True
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        process = self.popen(*args, env=env, cwd=cwd, stdin=stdin, **pipes)
        command = shlex.join(["kosa8", *map(str, args)])
        try:
            out, err = process.communicate(
                input.encode() if isinstance(input, str) else input, timeout
            )
        except subprocess.TimeoutExpired as late:
            process.kill()
            process.wait()
            raise AssertionError(f"{command}: timed out\n{late.stdout}\n{late.stderr}") from None
        texts = [data.decode(errors="replace") for data in (out, err)]
        result = Result(process.returncode, *texts, out)
        if check is not False and result.returncode != (0 if check is True else check):
            raise AssertionError(f"{command}: {result}")
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def api(self, method, path, body=None):
        """One request to a running daemon. Returns the status and the JSON reply."""
        with contextlib.closing(http.client.HTTPConnection("kosa8")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(180)
            connection.sock.connect(str(self.home / "kosa8.sock"))
            data = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    def create(self, *flags, name=None, **options):
        name = name or f"s{next(_numbers)}"
        self("sandbox", "create", name, *flags, **options)
        return Sandbox(self, name)

    def daemon_pid(self):
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.home / "kosa8d.pid").read_text())
            if Path(f"/proc/{pid}/comm").read_text() == "kosa8d\n":
                return pid
        return None

    def processes(self):
        """The daemon and its descendants, as {pid: name}."""
        found, daemon = {}, self.daemon_pid()
        waiting = [daemon] if daemon else []
        while waiting:
            pid = waiting.pop()
            with contextlib.suppress(OSError):
                found[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    with contextlib.suppress(OSError):
                        waiting += map(int, children.read_text().split())
        return found

    def kill_daemon(self):
        if pid := self.daemon_pid():
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not Path(f"/proc/{pid}").exists(), what="the daemon to die")

    def copy(self):
        """A new home with this one's files. Its daemon must have stopped."""
        other = Kosa8()
        subprocess.run(["cp", "-a", "--sparse=always", f"{self.home}/.", other.home], check=True)
        return other

    def close(self):
        self.kill_daemon()
        if not os.environ.get("KOSA8_TEST_KEEP"):
            shutil.rmtree(self.home, ignore_errors=True)


@dataclass
class Sandbox:
    """Turns into its name as an argument of a command."""

    kosa8: Kosa8
    name: str

    def __str__(self):
        return self.name

    def exec(self, *argv, user=None, flags=(), **options):
        __tracebackhide__ = True
        flags = [*flags, *(["-u", user] if user else []), *(["-i"] if "input" in options else [])]
        return self.kosa8("sandbox", "exec", *flags, self.name, "--", *argv, **options)

    def sh(self, script, **options):
        __tracebackhide__ = True
        return self.exec("sh", "-c", script, **options)

    def inspect(self):
        return self.kosa8.json("sandbox", "inspect", self.name)

    def remove(self):
        if self.kosa8.daemon_pid():
            self.kosa8.api("DELETE", f"/v1/sandboxes/{self.name}?force=true")

    def memory_contains(self, text):
        """Searches all that its QEMU has mapped for writing, which includes the guest's RAM."""
        pid, needle, step = self.inspect()["pid"], text.encode(), 1 << 24
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                span, permissions = line.split()[:2]
                start, end = (int(bound, 16) for bound in span.split("-"))
                for at in range(start, end, step) if permissions.startswith("rw") else ():
                    size = min(step + len(needle), end - at)
                    with contextlib.suppress(OSError):  # A thread's stack may have gone.
                        if needle in os.pread(memory.fileno(), size, at):
                            return True
        return False
