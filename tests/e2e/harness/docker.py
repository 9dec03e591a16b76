"""Docker's clients, pointed at the docker.sock of one of our homes and at nothing else."""

import contextlib
import http.client
import json
import shlex
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

from .product import Kosa8


class Docker(Kosa8):
    """A program that reads DOCKER_HOST, called as the kosa8 CLI is. `ran` lists what succeeded."""

    def __init__(self, kosa8, program):
        kosa8("daemon", "start")
        self.program, self.ran = program, []
        self.config = Path(tempfile.mkdtemp(prefix="docker"))
        env = {"DOCKER_HOST": f"unix://{kosa8.home}/docker.sock", "DOCKER_CONFIG": self.config}
        super().__init__(kosa8.home, env | {"DOCKER_CONTEXT": None, "DOCKER_CLI_HINTS": "false"})

    def popen(self, *args, env=None, **options):
        argv = [self.program, *map(str, args)]
        process = subprocess.Popen(argv, env=self.environment(env), **options)
        self.ran.append((args, process))
        return process

    def out(self, line, *args, **options):
        """The output of a command whose first words are given as in a shell."""
        __tracebackhide__ = True
        return self(*shlex.split(line), *args, **options).stdout.strip()

    def error(self, line, *args, **options):
        """The standard error of one that must fail."""
        __tracebackhide__ = True
        result = self(*shlex.split(line), *args, check=False, **options)
        assert result.returncode != 0, result
        return result.stderr

    def inspect(self, name, kind="container"):
        return json.loads(self(kind, "inspect", name).stdout)[0]


class Engine:
    """The Docker API, by plain HTTP."""

    def __init__(self, kosa8):
        kosa8("daemon", "start")
        self.path = str(kosa8.home / "docker.sock")

    def request(self, method, path, body=None, headers=None):
        """Returns the response, with its body in `content`."""
        with contextlib.closing(http.client.HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(180)
            connection.sock.connect(self.path)
            data = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            response.content = response.read()
            return response

    def __call__(self, method, path, body=None, status=None, headers=None):
        """The JSON answer, which must have that status, or without one any below 300."""
        __tracebackhide__ = True
        response = self.request(method, path, body, headers)
        assert response.status == status if status else response.status < 300, response.content
        return json.loads(response.content or "null")

    def start(self, name, script, host=None, **config):
        config = {"Image": "busybox", "Cmd": ["sh", "-c", script], "HostConfig": host} | config
        self("POST", f"/containers/create?name={name}", config)
        self("POST", f"/containers/{name}/start")

    def state(self, name):
        return self("GET", f"/containers/{name}/json")["State"]

    def wait(self, name):
        return self("POST", f"/containers/{name}/wait")["StatusCode"]

    def logs(self, name):
        """Its standard output and its standard error."""
        frames = self.request("GET", f"/containers/{name}/logs?stdout=1&stderr=1").content
        streams = {1: b"", 2: b""}
        while frames:
            stream, size = struct.unpack(">BxxxI", frames[:8])
            streams[stream] += frames[8 : 8 + size]
            frames = frames[8 + size :]
        return streams[1].decode(), streams[2].decode()

    def remove_all(self):
        for container in self("GET", "/containers/json?all=1"):
            self.request("DELETE", f"/containers/{container['Id']}?force=1")
