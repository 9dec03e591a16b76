"""docs/openapi.yaml, held against the route table and the daemon's own answers."""

import json
import re
import subprocess

import yaml
from harness import ROOT

API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in API["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
SANDBOX = "/v1/sandboxes/{name}"


def fits(content, value):
    whole = {**content["application/json"]["schema"], "$defs": API["components"]["schemas"]}
    task = json.dumps({"schema": whole, "values": [value]})
    task = task.replace("#/components/schemas/", "#/$defs/")
    judged = subprocess.check_output([ROOT / "build/tools/schema_judge"], input=task, text=True)
    return json.loads(judged) == {"valid": [True]}


def test_it_has_every_route_with_its_class_and_action():
    table = (ROOT / "src/daemon/routes.c").read_text()
    row = r'\{ "(\w+)", ([A-Z]*) ?(?:"(.*?)")?,\s+CLASS_(\w+),\s+(?:"(.*?)")?'
    bases = {"": "", **dict(re.findall(r'#define (\w+) "(.*)"', table))}
    built = {
        (method, bases[base] + rest): (kind.lower(), action)
        for method, base, rest, kind, action in re.findall(row, table)
    }
    assert len(built) == table.count("CLASS_")
    described = {key: (op["x-class"], op.get("x-action", "")) for key, op in OPERATIONS.items()}
    assert described == built


def test_it_has_every_argument_of_a_create():
    source = (ROOT / "src/sandbox/lifecycle/create.c").read_text()
    taken = set(re.findall(r'\{ "(\w+)", FIELD_', source))
    assert set(API["components"]["schemas"]["Create"]["properties"]) == taken


def test_answers_and_errors_have_the_shapes_described(kosa8):
    def call(method, path, body=None, name="described", status=200):
        operation = OPERATIONS[method, path]
        got, answer = kosa8.api(method, path.format(name=name, item="1"), body)
        assert got == status or (status is None and got >= 400), (path, answer)
        if body is not None and "requestBody" in operation:
            assert fits(operation["requestBody"]["content"], body), path
        response = operation["responses"]["200" if got == 200 else "default"]
        if not fits(response["content"], answer):
            misfits.append(f"{method} {path}: {answer}")

    misfits = []
    kosa8("daemon", "start")
    create = {"name": "described", "image": "busybox", "labels": {"a": "b"}, "env": {"A": "1"}}
    call("POST", "/v1/sandboxes", create)
    call("POST", f"{SANDBOX}/ports", {"ports": [{"host": 0, "guest": 80}]})
    call("POST", f"{SANDBOX}/checkpoints", {"label": "first"})
    call("POST", "/v1/snapshots", {"sandbox": "described", "name": "described"})
    call("POST", "/v1/networks", {"name": "described"})
    call("POST", "/v1/networks/{name}/connect", {"sandbox": "described"})
    call("POST", "/v1/volumes", {"name": "described"})
    call("POST", "/v1/tokens", {"name": "described"})
    for (method, path), operation in OPERATIONS.items():
        gives_json = "application/json" in operation["responses"].get("200", {}).get("content", {})
        if method == "GET" and gives_json and not re.search(r"\{item\}|/pins", path):
            call(method, path, name="busybox" if "/images/" in path else "described")
    for kind in ("sandboxes", "snapshots", "networks", "volumes", "tokens"):
        call("DELETE", f"/v1/{kind}/{{name}}")

    for method, path in OPERATIONS:
        if "{name}" in path and "/agents/" not in path:
            call(method, path, status=None)
    assert not misfits, "\n".join(misfits)
