"""A test API for machine records: api.py PORT CERTIFICATE KEY, with its key in EDR_TOKEN."""

import json
import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Machines:
    def __init__(self, token: str) -> None:
        self.token = token
        self.isolations: list[str] = []  # every request for one, whether or not it was a repeat

    def answer(self, method: str, path: str, authorization: str, body: bytes) -> tuple[int, object]:
        if authorization != f"Bearer {self.token}":
            return 401, {"error": "wrong key"}
        if method == "GET":
            machine = path.removeprefix("/machines/")
            return 200, {"machine_id": machine, "isolated": machine in self.isolations}
        machine = json.loads(body)["machine_id"]
        repeated = machine in self.isolations
        self.isolations.append(machine)
        return (409, {"error": "already isolated"}) if repeated else (200, {"isolated": machine})


def main(port: str, certificate: str, key: str) -> None:
    machines = Machines(os.environ["EDR_TOKEN"])

    class Handler(BaseHTTPRequestHandler):
        def serve(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = machines.answer(
                self.command, self.path, self.headers["Authorization"], body
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = serve

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
