"""HTTP on the daemon's socket."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]


class Error(Exception):
    """A refusal or failure, with a stable `code` such as "sandbox.not_found"."""

    def __init__(self, code: str, message: str, fix: str | None = None) -> None:
        super().__init__(f"{message} [{code}]" + (f" {fix}" if fix else ""))
        self.code, self.message, self.fix = code, message, fix


def error_from(body: Json) -> Error:
    return Error(body["error"]["code"], body["error"]["message"], body["error"].get("fix"))


def path_of(*segments: str | int) -> str:
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def _default_home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(os.environ.get("KOSA8_HOME") or Path(state) / "kosa8")


class _Response(http.client.HTTPResponse):
    """Unbuffered, so that the socket is left at the first byte after a 101."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self.fp.close()
        self.fp = connection.makefile("rb", buffering=0)  # type: ignore[assignment]


class Transport:
    def __init__(self, home: str | os.PathLike[str] | None, token: str | None) -> None:
        self._home = Path(home) if home else _default_home()
        token = token or os.environ.get("KOSA8_TOKEN")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def _try_to_connect(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(self._home / "kosa8.sock")) == 0:
            return connection
        connection.close()
        return None

    def _connect(self) -> socket.socket:
        if connection := self._try_to_connect():
            return connection
        why = "kosa8 is not on PATH"
        if program := shutil.which("kosa8"):
            environment = {**os.environ, "KOSA8_HOME": str(self._home)}
            why = subprocess.run(
                [program, "daemon", "start"], env=environment, capture_output=True, text=True
            ).stderr.strip()
        if connection := self._try_to_connect():
            return connection
        raise Error("daemon.not_running", f"no daemon serves {self._home}: {why}")

    def _send(
        self, method: str, path: str, body: Json | bytes | None, headers: dict[str, str]
    ) -> socket.socket:
        if isinstance(body, dict):
            body = json.dumps({k: v for k, v in body.items() if v is not None}).encode()
        client = http.client.HTTPConnection("kosa8")
        client.sock = connection = self._connect()
        # If the daemon refuses before it has read everything, its answer says why.
        with contextlib.suppress(ConnectionError):
            client.request(method, path, body, self._headers | headers)
        return connection

    def call(self, method: str, path: str, body: Json | bytes | None = None) -> Json:
        with self._send(method, path, body, {}) as connection:
            try:
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    result: Json = json.load(response)
            except (OSError, http.client.HTTPException) as cause:
                raise Error("daemon.lost", "the daemon did not finish its answer") from cause
        if response.status != 200:
            raise error_from(result)
        return result

    def upgrade(self, path: str, body: Json) -> socket.socket:
        headers = {"Connection": "Upgrade", "Upgrade": "kosa8-stream/1"}
        connection = self._send("POST", path, body, headers)
        try:
            with _Response(connection) as response:
                response.begin()
                if response.status == 101:
                    return connection
                failure = error_from(json.loads(b"".join(iter(lambda: response.read(4096), b""))))
        except (OSError, http.client.HTTPException):
            failure = Error("daemon.lost", "the daemon did not finish its answer")
        connection.close()
        raise failure
