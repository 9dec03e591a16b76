"""Pulls and pushes: against Debian's registry, and scripted ones for what that cannot do."""

import base64
import json
import os
import select
import socket
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import Response, files_containing, wait_until
from harness.images import TYPES, OciImage, Registry, entry, layer, skopeo

PASSWORD = "open-sesame-4471"
PASSWORD_BCRYPT = "$2b$04$aaaaaaaaaaaaaaaaaaaaaeVhIE3Xo7wi/Nn8l4hyVssxsFmFwEbFm"
BASIC = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


def fresh_image(**options):
    return OciImage(layer(entry("noise", os.urandom(400_000))), layer(entry("top")), **options)


def docker_config(folder, **config):
    (folder / "config.json").write_text(json.dumps(config))
    return {"DOCKER_CONFIG": folder, "PATH": f"{folder}:{os.environ['PATH']}"}


def test_pull_and_push_with_a_password_from_dockers_config_or_a_helper(kosa8, tmp_path):
    (tmp_path / "users").write_text(f"ada:{PASSWORD_BCRYPT}\n")
    with Registry(
        auth={"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}}
    ) as registry:
        image, login = fresh_image(), f"ada:{PASSWORD}"
        name = registry.put(image, "team/app:1", "--format=v2s2", "--dest-creds", login)
        assert "registry.denied" in kosa8("image", "pull", name, check=1).stderr

        env = docker_config(tmp_path, auths={f"https://{registry.name}/v1/": {"auth": BASIC}})
        assert kosa8("image", "pull", name, env=env).stderr.count("done") == 2
        again = kosa8.json("image", "pull", name, env=env)
        assert again["up_to_date"] and again["repo_digests"] == [f"{name[:-2]}@{again['manifest']}"]
        kosa8("image", "pull", again["repo_digests"][0], env=env)
        assert "image.not_found" in kosa8("image", "pull", name + "0", env=env, check=1).stderr

        helper = tmp_path / "docker-credential-test"
        answer = json.dumps({"Username": "ada", "Secret": PASSWORD})
        helper.write_text(
            f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {registry.name}' ] && echo '{answer}'"
        )
        helper.chmod(0o755)
        env = docker_config(tmp_path, credsStore="absent", credHelpers={registry.name: "test"})
        kosa8("image", "tag", name, copy := f"{registry.name}/team/copy")
        pushed = kosa8.json("image", "push", copy, env=env)
        seen = json.loads(
            skopeo("inspect", "--tls-verify=false", "--creds", login, f"docker://{copy}")
        )
        assert seen["Digest"] == pushed["manifest"]
        assert seen["Layers"] == [each["digest"] for each in image.layers]
    assert files_containing(kosa8.home / "audit", BASIC) == []


class Scripted:
    """A registry behind TLS and a token, with an index, whose blobs are on another host."""

    def __init__(self, internet, image):
        self.image, self.faults = image, []
        other = {**fresh_image().manifest(), "platform": {"os": "linux", "architecture": "arm64"}}
        ours = {**image.manifest(), "platform": {"os": "linux", "architecture": "amd64"}}
        self.index = json.dumps({"mediaType": f"{TYPES}.index.v1+json", "manifests": [other, ours]})
        self.front = internet.https("registry.example.test", self.answer)
        self.tokens = internet.https("tokens.example.test", lambda _: Response('{"token": "T0"}'))
        self.store = internet.https("blobs.example.test", self.send_blob)
        self.blobs_at = self.store.url.rstrip("/")
        self.name = f"{self.front.name}/team/app"

    def answer(self, request):
        if request.headers.get("Authorization") != "Bearer T0":
            challenge = f'Bearer realm="{self.tokens.url}",service="a,b"'
            return Response("", 401, {"WWW-Authenticate": challenge})
        kind, key = request.path.split("/")[-2:]
        if kind == "manifests":
            return Response(self.image.blobs.get(key, self.index))
        return Response("", 307, {"Location": f"{self.blobs_at}/{key}"})

    def send_blob(self, request):
        data = self.image.blobs[request.path[1:]]
        if self.faults and len(data) > 100_000:
            return self.faults.pop(0)(data)
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        return Response(data[start:], 206 if start else 200)


def cut(data, before=lambda: None):
    def parts():
        yield data[:200_000]
        before()
        raise ConnectionAbortedError

    return Response(parts())


def test_a_pull_gets_through_tokens_indexes_redirects_and_faults(kosa8, internet, tmp_path):
    registry = Scripted(internet, fresh_image(compression="zstd"))
    registry.faults = [lambda _: Response("", 503), cut, cut]
    env = docker_config(tmp_path, auths={registry.front.name: {"auth": BASIC}})
    assert kosa8.json("image", "pull", registry.name, env=env)["digest"] == registry.image.id
    asked = registry.tokens.requests[0]
    assert asked.headers["Authorization"] == f"Basic {BASIC}"
    query = parse_qs(urlsplit(asked.path).query)
    assert (query["scope"], query["service"]) == (["repository:team/app:pull"], ["a,b"])
    assert "bytes=200000-" in [each.headers.get("Range") for each in registry.store.requests]
    assert not any("Authorization" in each.headers for each in registry.store.requests)

    env = docker_config(tmp_path, auths={registry.front.name: {"identitytoken": "R1"}})
    kosa8("image", "pull", registry.name, env=env)
    assert parse_qs(registry.tokens.requests[-1].body.decode())["refresh_token"] == ["R1"]


def test_a_lying_registry_gets_nothing_in_and_reaches_nothing_here(kosa8, internet):
    registry = Scripted(internet, fresh_image())
    name = f"{registry.name}:lies"
    for fault, said in [
        (lambda data: Response(data[:-1] + b"!"), "what the registry sent"),
        (lambda data: Response(data + b"!"), "the registry sent more"),
    ]:
        registry.faults = [fault]
        refusal = kosa8("image", "pull", name, check=1).stderr
        assert "image.damaged" in refusal and said in refusal
    wrong = f"{registry.name}@sha256:{'0' * 64}"
    assert "image.damaged" in kosa8("image", "pull", wrong, check=1).stderr

    local = internet.https("local.example.test", port=18443, address="127.0.0.1")
    plain = internet.http("plain.example.test")
    for server in (local, plain):
        registry.blobs_at = server.url.rstrip("/")
        assert "registry.denied" in kosa8("image", "pull", name, check=1).stderr
    kosa8("image", "pull", f"{plain.name}:80/app", check=1)
    assert local.connections == [] and plain.requests == []
    assert "image.not_found" in kosa8("image", "inspect", name, check=1).stderr


def tunnel(request):
    if request.headers.get("Proxy-Authorization") != f"Basic {BASIC}":
        return Response("", 407)
    with socket.create_connection(tuple(request.path.split(":"))) as upstream:
        request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {upstream: request.connection, request.connection: upstream}
        while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
            other[ready].sendall(data)
    return None


def test_the_hosts_proxy_is_used_and_opens_no_way_to_this_host(empty_kosa8, internet):
    kosa8, registry = empty_kosa8, Scripted(internet, fresh_image())
    proxy = internet.http("proxy.example.test", tunnel, port=13128, address="127.0.0.1")
    url = f"http://ada:{PASSWORD}@127.0.0.1:{proxy.port}"
    refused = kosa8("image", "pull", registry.name, env={"https_proxy": url}, check=1).stderr
    assert "wants a password" in refused and registry.front.connections == []
    assert PASSWORD.encode() not in Path(f"/proc/{kosa8.daemon_pid()}/environ").read_bytes()
    kosa8("daemon", "stop")

    env = {"KOSA8_REGISTRY_PROXY": url, "no_proxy": registry.tokens.name}
    kosa8("image", "pull", registry.name, env=env)
    assert {each.path for each in proxy.requests} == {
        f"{each.name}:443" for each in (registry.front, registry.store)
    }
    local = internet.https("local.example.test", port=18444, address="127.0.0.1")
    kosa8("image", "rm", registry.name)
    registry.blobs_at = f"https://127.0.0.1:{local.port}"
    assert "registry.denied" in kosa8("image", "pull", registry.name, check=1).stderr
    assert local.connections == []


@pytest.mark.parametrize("victim", ["kosa8d", "kosa8-image"])
def test_an_interrupted_pull_leaves_a_usable_store(empty_kosa8, internet, victim):
    kosa8, killed = empty_kosa8, threading.Event()
    registry = Scripted(internet, fresh_image())
    (kept := fresh_image()).load(kosa8, "kept")
    registry.faults = [lambda data: cut(data, lambda: killed.wait(60))]
    with kosa8.popen("image", "pull", registry.name) as pull:
        wait_until(lambda: not registry.faults and any((kosa8.home / "layers/drafts").iterdir()))
        pid = next(pid for pid, name in kosa8.processes().items() if name == victim)
        status = Path(f"/proc/{pid}/status").read_text()
        assert victim == "kosa8d" or "Seccomp:\t2" in status
        os.kill(pid, 9)
        killed.set()
        assert pull.wait() == 1
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    assert kosa8("image", "ls", "-q").stdout.split() == ["base", "busybox", "kept:latest"]
    assert list((kosa8.home / "layers/drafts").iterdir()) == []
    assert kosa8.json("image", "pull", registry.name)["digest"] == registry.image.id
    assert kept.blobs[kept.id] in kosa8("image", "save", "kept").stdout_bytes


def test_the_policy_names_the_registries(empty_kosa8, internet, tmp_path):
    kosa8 = empty_kosa8
    registry = Scripted(internet, fresh_image())
    policy = {"version": 1, "serial": 1, "permitted_registries": [f"{registry.front.name}/team"]}
    (tmp_path / "policy").write_text(json.dumps(policy))
    kosa8("key", "new", "root", cwd=tmp_path)
    kosa8("policy", "sign", "policy", "--key", "root", cwd=tmp_path)
    kosa8("policy", "install", "policy", "--trust", "root.pub", cwd=tmp_path)
    for name in (f"{registry.front.name}/teammate/app", f"{registry.store.name}/team/app"):
        assert "policy.denied" in kosa8("image", "pull", name, check=1).stderr
    assert registry.front.connections == registry.store.connections == []
    kosa8("image", "pull", registry.name)
