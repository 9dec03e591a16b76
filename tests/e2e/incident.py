"""The shipped incident-response example, for tests."""

import importlib.util
import json

from harness import ROOT, Response

EXAMPLE = ROOT / "examples/incident-response"
EDR = "edr.example.test"
TOKEN = "real-key-for-the-test-api"
AGENT = (EXAMPLE / "agent.sh").read_text()

_spec = importlib.util.spec_from_file_location("example_api", EXAMPLE / "api.py")
_api = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_api)


def serve_machines(internet):
    """The example's API under its name. The server's `isolations` lists those that reached it."""
    machines = _api.Machines(TOKEN)

    def handle(request):
        authorization = request.headers["Authorization"]
        status, reply = machines.answer(request.method, request.path, authorization, request.body)
        return Response(reply, status)

    server = internet.https(EDR, handle)
    server.isolations = machines.isolations
    return server


def responder(create, rules="rules.yaml", *flags):
    flags = [*flags, *(["--rules", EXAMPLE / rules] if rules else [])]
    # Reading the whole bundle of roots would take an emulated curl a second for each call.
    flags += ["-e", "CURL_CA_BUNDLE=/usr/local/share/ca-certificates/kosa8.crt"]
    return create("--secret", f"EDR_TOKEN@{EDR}", *flags, env={"EDR_TOKEN": TOKEN})


def verdict(line):
    """The rule that refused, or else the API's status."""
    body, status = line.split(": ", 1)[1].rsplit(" ", 1)
    error = json.loads(body).get("error")
    return error["rule"] if isinstance(error, dict) else int(status)


def calls(sandbox, *words):
    lines = sandbox.exec("sh", "-c", AGENT, "agent", *words).stdout.splitlines()
    return [verdict(line) for line in lines]


def call(sandbox, *words):
    return calls(sandbox, *words)[0]
