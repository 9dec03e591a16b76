"""Clients and their sandboxes."""

import contextlib
import os
import posixpath
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ._process import Process, Result
from ._transport import Error, Json, Transport, path_of
from ._tree import pack_file, unpack_file

_BUSY_PATIENCE_SECONDS = 60


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else max(1, round(seconds * 1000))


@dataclass(frozen=True)
class Secret:
    """A value that the host adds to requests for `hosts`. The guest gets a placeholder."""

    value: str = field(repr=False)
    hosts: Sequence[str]


class Sandbox:
    """Leaving a `with` block removes it, and the clones forked from this object."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport = transport
        self._clones: list[Sandbox] = []
        self.name = name

    def __repr__(self) -> str:
        return f"Sandbox({self.name!r})"

    def _call(self, method: str, *segments: str | int, body: Json | bytes | None = None) -> Json:
        return self._transport.call(method, path_of("sandboxes", self.name, *segments), body)

    def _open(self, *segments: str, body: Json) -> Process:
        return Process(self._transport.upgrade(path_of("sandboxes", self.name, *segments), body))

    def inspect(self) -> Json:
        return self._call("GET")

    def spawn(
        self,
        command: str | Sequence[str],
        *,
        stdin: bool = False,
        tty: bool = False,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        workdir: str | None = None,
        timeout: float | None = None,
        detach: bool = False,
    ) -> Process:
        """Starts an argument list, or a string for `sh -c`. Past `timeout` seconds it gives 124."""
        body = {
            "argv": ["sh", "-c", command] if isinstance(command, str) else list(command),
            "env": env and dict(env),
            "timeout_ms": _milliseconds(timeout),
        }
        flags = {"stdin": stdin, "tty": tty, "user": user, "workdir": workdir, "detach": detach}
        return self._open("exec", body=body | flags)

    def run(
        self,
        command: str | Sequence[str],
        *,
        input: bytes | str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        workdir: str | None = None,
        timeout: float | None = None,
        detach: bool = False,
    ) -> Result:
        """Runs a command to its end. A status other than 0 is a result, not an error."""
        return self.spawn(
            command,
            stdin=input is not None,
            env=env,
            user=user,
            workdir=workdir,
            timeout=timeout,
            detach=detach,
        ).finish(input)

    def _use_files(self, route: str, args: list[str], input: bytes | None) -> bytes:
        if not args[0].startswith("/"):
            raise Error("path.invalid", f"{args[0]} is relative", "Start it with a slash.")
        result = self._open("files", route, body={"args": args}).finish(input)
        if result.status != 0:
            raise Error("file.failed", result.stderr.decode(errors="replace").strip())
        return result.stdout

    def write_file(self, path: str, content: bytes | str, mode: int = 0o644) -> None:
        data = content.encode() if isinstance(content, str) else content
        self._use_files("write", [path, posixpath.basename(path)], pack_file(data, mode))

    def read_file(self, path: str) -> bytes:
        return unpack_file(self._use_files("read", [path, "--follow-link"], None), path)

    def ports(self) -> dict[int, int]:
        """The guest's port for each published port on the host's loopback."""
        return {port["host"]: port["guest"] for port in self._call("GET", "ports")["ports"]}

    def publish(self, guest_port: int, host_port: int = 0) -> int:
        """Returns the port on the host's loopback; by default a free one."""
        body = {"ports": [{"host": host_port, "guest": guest_port}]}
        ports = self._call("POST", "ports", body=body)["ports"]
        return host_port or int([port for port in ports if port["guest"] == guest_port][-1]["host"])

    def unpublish(self, host_port: int) -> None:
        self._call("DELETE", "ports", host_port)

    def set_secret(self, name: str, value: str) -> None:
        """Gives or rotates the value of a secret that was named at creation."""
        self._call("PUT", "secrets", name, body=value.encode())

    def checkpoint(self, label: str | None = None) -> str:
        """Saves memory and disk. Returns what `rewind` takes."""
        return str(self._call("POST", "checkpoints", body={"label": label})["id"])

    def rewind(self, to: str | None = None) -> None:
        self._call("POST", "rewind", body={"to": to})

    def fork(self, count: int = 1, *, keep_secrets: bool = False) -> list["Sandbox"]:
        made = self._call("POST", "fork", body={"count": count, "keep_secrets": keep_secrets})
        clones = [Sandbox(self._transport, each["name"]) for each in made["sandboxes"]]
        self._clones += clones
        return clones

    def remove(self) -> None:
        """Removes it with whatever it holds. One that is gone already is no error."""
        try:
            self._call("DELETE", body={"force": True})
        except Error as error:
            if error.code != "sandbox.not_found":
                raise

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self.remove)
            for clone in self._clones:
                stack.enter_context(clone)


class Client:
    """Reaches the daemon of `home`, or of $KOSA8_HOME, and starts it if need be."""

    def __init__(self, home: str | os.PathLike[str] | None = None, token: str | None = None):
        self._transport = Transport(home, token)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Any route of the API that takes and gives JSON."""
        return self._transport.call(method, path, body)

    def _create(self, body: Json) -> Json:
        deadline = time.monotonic() + _BUSY_PATIENCE_SECONDS
        while True:
            try:
                return self.call("POST", path_of("sandboxes"), body)
            except Error as error:
                if not error.code.endswith(".busy") or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)

    def create(
        self,
        name: str | None = None,
        *,
        image: str | None = None,
        cpus: int | None = None,
        memory: int | None = None,
        env: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        egress: Literal["deny", "any", "fakenet"] | None = None,
        allow: Sequence[str] = (),
        secrets: Mapping[str, Secret] | None = None,
        proxy: str | None = None,
        ca_certificates: str | None = None,
        ttl: float | None = None,
        snapshot: str | None = None,
        idempotency_key: str | None = None,
    ) -> Sandbox:
        """`memory` is in bytes and `ttl` in seconds. Waits up to a minute for a busy host."""
        uses = [(key, host) for key, secret in (secrets or {}).items() for host in secret.hosts]
        routes = [
            {"name": f"secret-{n}", "upstream": f"https://{host}", "secret": key, "intercept": True}
            for n, (key, host) in enumerate(uses, 1)
        ]
        network: dict[str, Any] = {"egress": egress, "allow": list(allow), "routes": routes}
        network |= {"proxy": proxy and {"address": proxy}, "ca_certificates": ca_certificates}
        body = {
            "name": name,
            "image": image,
            "cpus": cpus,
            "memory": memory,
            "env": env and dict(env),
            "labels": labels and dict(labels),
            "network": {key: value for key, value in network.items() if value} or None,
            "ttl_ms": _milliseconds(ttl),
            "from": snapshot,
            "idempotency_key": idempotency_key,
        }
        described = self._create(body)
        sandbox = Sandbox(self._transport, described["name"])
        try:
            for key, secret in (secrets or {}).items():
                sandbox.set_secret(key, secret.value)
        except Error:
            if not described.get("existed"):
                sandbox.remove()
            raise
        return sandbox

    def get(self, name: str) -> Sandbox:
        return Sandbox(self._transport, self.call("GET", path_of("sandboxes", name))["name"])

    def sandboxes(self, labels: Mapping[str, str] | None = None) -> list[Sandbox]:
        """Those that have all of `labels`."""
        return [
            Sandbox(self._transport, each["name"])
            for each in self.call("GET", path_of("sandboxes"))["sandboxes"]
            if (labels or {}).items() <= (each.get("labels") or {}).items()
        ]
