"""Unchanged tools in real sandboxes use secrets that they never hold."""

import base64
import hashlib
import io
import json
import os
import secrets
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import Response, files_containing, wait_until

API, GIT, MIRROR = "api.example.test", "git.example.test", "mirror.example.test"
TOKEN = f"real-{secrets.token_hex(20)}"
WITH_TOKEN = {"TOKEN": TOKEN}
CALL = f'curl -sS -H "Authorization: Bearer $TOKEN" https://{API}/v1/me'


def run(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, **options).stdout


def echo_authorization(request):
    return Response(f"you sent {request.headers['Authorization']}")


def last_token(server):
    return server.requests[-1].headers["Authorization"].removeprefix("Bearer ")


def secret_states(kosa8, sandbox):
    listed = kosa8.json("sandbox", "secret", sandbox, "ls")["secrets"]
    return {row["name"]: row["state"] for row in listed}


@pytest.fixture(scope="module")
def brokered(new_module_sandbox):
    return new_module_sandbox("--secret", f"TOKEN@{API}/v1,{GIT}", env=WITH_TOKEN)


@pytest.mark.quick
def test_the_server_gets_the_secret_and_nothing_else_holds_it(private_kosa8, internet):
    kosa8, server = private_kosa8, internet.https(API, echo_authorization)
    # This command also starts the daemon, which must not inherit the variable.
    sandbox = kosa8.create("--secret", f"TOKEN@{API}", env=WITH_TOKEN)
    assert sandbox.sh(CALL).stdout == "you sent Bearer " + "*" * len(TOKEN)
    assert last_token(server) == TOKEN

    placeholder = sandbox.inspect()["network"]["placeholders"]["TOKEN"]
    kosa8("checkpoint", sandbox)
    assert sandbox.memory_contains(placeholder)
    assert not sandbox.memory_contains(TOKEN)
    assert files_containing(kosa8.home, TOKEN) == []
    processes = kosa8.processes()
    assert {"kosa8d", "kosa8-broker", "kosa8-net"} <= set(processes.values())
    for pid, name in processes.items():
        assert TOKEN.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()
        try:
            assert TOKEN.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
        except PermissionError:
            assert name in ("kosa8d", "kosa8-broker"), "only these two are undumpable"


def test_strict_clients_accept_the_sandboxs_ca(brokered, internet):
    server = internet.https(API)
    script = f"""
import os, ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
headers = {{"Authorization": "Bearer " + os.environ["TOKEN"]}}
urllib.request.urlopen(urllib.request.Request("https://{API}/v1", None, headers), context=context)
"""
    brokered.exec("python3", "-c", script)
    assert last_token(server) == TOKEN
    verified = brokered.sh(
        f"openssl s_client -connect {API}:443 </dev/null 2>/dev/null | openssl x509 >/tmp/leaf &&"
        f" openssl verify -x509_strict -purpose sslserver -verify_hostname {API} /tmp/leaf"
    )
    assert verified.stdout == "/tmp/leaf: OK\n"


def test_a_foreign_token_and_a_path_outside_are_refused_and_listed(kosa8, brokered, internet):
    server = internet.https(API)
    foreign = brokered.sh(CALL.replace("$TOKEN", "someone-elses"))
    outside = brokered.sh(CALL.replace("/v1/me", "/v1/../admin --path-as-is"))
    assert json.loads(foreign.stdout)["error"]["code"] == "broker.foreign_token"
    assert json.loads(outside.stdout)["error"]["code"] == "broker.path"
    assert server.connections == []
    denied = kosa8.json("sandbox", "egress", brokered)["denied"]
    assert {("foreign_token", "/v1/me"), ("path", "/v1/../admin")} <= {
        (each["reason"], each.get("path")) for each in denied
    }


def test_denials_by_name_address_and_path_are_in_one_list(kosa8, brokered, internet):
    named, raw = internet.http("named.example.test"), internet.http("raw.example.test")
    internet.https(API)
    brokered.sh(f"curl -s {named.url}; curl -s http://{raw.address}/; curl -s https://{API}/v2")
    flags = [f"--egress-allow {rule}" for rule in (named.name, raw.address, f"{API}:443")]
    wait_until(lambda: all(flag in kosa8("sandbox", "egress", brokered).stdout for flag in flags))


def git_server(root):
    def serve(request):
        expected = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
        if request.headers["Authorization"] != expected:
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = request.path.partition("?")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        output = run("git", "http-backend", input=request.body, env=environment)
        head, _, body = output.partition(b"\r\n\r\n")
        return Response(body, 200, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    return serve


def test_git_clones_and_pushes_5_mib_with_a_brokered_token(brokered, internet, repository):
    bare = repository.parent / "project.git"
    run("git", "clone", "--bare", repository, bare)
    internet.https(GIT, git_server(repository.parent))
    pushed = brokered.sh(
        f"""set -e
        git clone -q "https://me:$TOKEN@{GIT}/project.git" /tmp/project && cd /tmp/project
        git config core.compression 0
        head -c 5M /dev/urandom >large && git add large
        git -c user.name=Agent -c user.email=agent@example.test commit -qm 'Add a large file'
        git push -q && git rev-parse HEAD"""
    )
    assert run("git", "-C", bare, "rev-parse", "main").decode() == pushed.stdout
    assert int(run("git", "-C", bare, "cat-file", "-s", "main:large")) == 5 << 20
    assert not brokered.memory_contains(TOKEN)


def test_a_secret_through_rotation_rewind_fork_and_restart(private_kosa8, internet):
    kosa8, server = private_kosa8, internet.https(API)
    sandbox = kosa8.create("--secret", f"TOKEN@{API}", env=WITH_TOKEN)
    kosa8("checkpoint", sandbox)
    kosa8("sandbox", "secret", sandbox, "set", "TOKEN", env={"TOKEN": "the-second-token"})
    kosa8("rewind", sandbox, "-y")
    sandbox.sh(CALL)
    assert last_token(server) == "the-second-token"

    clone = kosa8("fork", sandbox, "-n", "1", env=WITH_TOKEN).stdout.strip()
    assert "broker.secret_missing" in kosa8("exec", clone, "--", "sh", "-c", CALL).stdout
    assert secret_states(kosa8, clone) == {"TOKEN": "dropped"}
    assert len(server.requests) == 1

    kosa8("daemon", "stop")
    assert "lacks its secret TOKEN" in kosa8("sandbox", "resume", sandbox).stderr
    assert secret_states(kosa8, sandbox) == {"TOKEN": "missing"}
    kosa8("sandbox", "suspend", sandbox)
    kosa8("sandbox", "resume", sandbox, env=WITH_TOKEN)
    sandbox.sh(CALL)
    assert last_token(server) == TOKEN


def test_a_base_url_keeps_its_budget_across_a_rewind(kosa8, internet):
    server = internet.https(API)
    route = {"name": "m", "upstream": server.url, "secret": "KEY", "header": "x-api-key"}
    route |= {"budget": 1, "base_url_env": "URL"}
    network = {"routes": [route], "ca_certificates": internet.ca.path.read_text()}
    kosa8("daemon", "start")
    assert kosa8.api("POST", "/v1/sandboxes", {"name": "budget", "network": network})[0] < 300
    kosa8("sandbox", "secret", "budget", "set", "KEY", env={"KEY": TOKEN})
    call = ["exec", "budget", "--", "sh", "-c", 'curl -sS -H "x-api-key: $KEY" $URL/v1']
    kosa8("checkpoint", "budget")
    assert kosa8(*call).stdout == f"hello from {API}\n"
    kosa8("rewind", "budget", "-y")
    assert "broker.budget" in kosa8(*call).stdout
    assert [request.headers["x-api-key"] for request in server.requests] == [TOKEN]
    kosa8("rm", "budget")


def test_a_dead_broker_lets_nothing_out_and_is_reported(private_kosa8, internet):
    kosa8, server = private_kosa8, internet.http(API)
    kosa8.create("--image", "busybox").remove()
    assert "sandbox.egress.close" not in kosa8("audit", "log").stdout
    sandbox = kosa8.create("--image", "busybox", "--egress", "any")
    sandbox.sh(f"wget -qO- {server.url}")
    for pid, name in kosa8.processes().items():
        if name == "kosa8-broker":
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not sandbox.inspect()["network"]["connected"])
    assert sandbox.sh(f"timeout 1 wget -qO- {server.address}", check=False).returncode != 0
    assert len(server.connections) == 1
    assert "helpers have ended" in kosa8("sandbox", "egress", sandbox).stderr
    wait_until(lambda: "sandbox.egress.close" in kosa8("audit", "log").stdout)


@pytest.mark.parametrize("later", [False, True], ids=["at create", "with a later rule"])
def test_the_hosts_proxy_is_used_and_its_password_is_stored_nowhere(private_kosa8, internet, later):
    proxy = internet.http("proxy.example.test", port=3128)
    environment = {"HTTPS_PROXY": f"http://me:{TOKEN}%40@{proxy.name}:3128"}
    flags = [] if later else ["--egress-allow", API]
    sandbox = private_kosa8.create("--image", "busybox", *flags, env=environment)
    if later:
        private_kosa8("sandbox", "egress", sandbox, "--allow", API, env=environment)
    assert sandbox.sh(f"wget -qO- http://{API}/").stdout == f"hello from {proxy.name}\n"
    credentials = proxy.requests[0].headers["Proxy-Authorization"].removeprefix("Basic ")
    assert base64.b64decode(credentials).decode() == f"me:{TOKEN}@"
    assert files_containing(private_kosa8.home, TOKEN) == []


@pytest.mark.parametrize(
    ("flags", "environment", "said"),
    [
        (["--secret", f"TOKEN@{API}"], {}, "the variable TOKEN is not set"),
        (["--secret", f"TOKEN@{API}"], {"TOKEN": f"{TOKEN}\n"}, "line break"),
        (["--secret", f"{TOKEN}@{API}"], {}, "name of a variable"),
        (["--secret", f"TOKEN@{API}", "-e", f"TOKEN={TOKEN}"], WITH_TOKEN, "would be readable"),
        (["--secret", "TOKEN"], WITH_TOKEN, "ENV@HOST"),
        (["--secret", f"TOKEN@https://{API}"], WITH_TOKEN, "no scheme"),
        (["--secret", f"TOKEN@{API},"], WITH_TOKEN, "is not a host"),
        (["--secret", f"TOKEN@{API}", "--egress", "fakenet"], WITH_TOKEN, "no rules, secrets"),
        (["--egress-allow", "@cargo"], {}, "@npm, @pip or @apt"),
        (["--egress", "any"], {"SSL_CERT_FILE": "/missing"}, "SSL_CERT_FILE"),
        (["--egress", "any"], {"HTTPS_PROXY": f"socks5://me:{TOKEN}@proxy"}, "http:// proxy"),
    ],
)
def test_bad_input_is_explained_and_makes_nothing(kosa8, flags, environment, said):
    result = kosa8("sandbox", "create", "bad", *flags, env=environment, check=False)
    assert result.returncode in (1, 2)
    assert said in result.stderr
    assert TOKEN not in result.stderr
    kosa8("sandbox", "inspect", "bad", check=1)


def file_server(files):
    def serve(request):
        body = files.get(request.path.replace("/./", "/"))
        return Response(status=404) if body is None else Response(body)

    return serve


@pytest.mark.soak
def test_apt_installs_from_the_hosts_mirror(new_sandbox, internet, tmp_path):
    control = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    (tmp_path / "package/DEBIAN").mkdir(parents=True)
    (tmp_path / "package/DEBIAN/control").write_text(control)
    (tmp_path / "package/greeting").write_text("installed\n")
    run("dpkg-deb", "--root-owner-group", "--build", tmp_path / "package")
    package = (tmp_path / "package.deb").read_bytes()
    index = f"{control}Filename: greeting.deb\nSize: {len(package)}\n"
    index += f"SHA256: {hashlib.sha256(package).hexdigest()}\n"
    mirror = internet.http(MIRROR, file_server({"/Packages": index, "/greeting.deb": package}))
    (tmp_path / "sources.list").write_text(f"deb [trusted=yes] {mirror.url} ./\n")
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}";\n')

    sandbox = new_sandbox("--egress-allow", "@apt", env={"APT_CONFIG": tmp_path / "apt.conf"})
    sandbox.sh("apt-get update && apt-get install -y greeting", user="root")
    assert sandbox.exec("cat", "/greeting").stdout == "installed\n"
    assert "broker.download_only" in sandbox.sh(f"curl -sS -d loot {mirror.url}").stdout
    assert {request.method for request in mirror.requests} == {"GET"}


def pack(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


def copy_node_into(sandbox):
    """The base image has no Node, so it gets the host's, with whatever that one needs."""
    node, npm = (Path(shutil.which(name)).resolve() for name in ("node", "npm"))
    libraries = [word for word in run("ldd", node).decode().split() if word.startswith("/")]
    paths = [node, npm.parents[1], *filter(os.path.isdir, ["/usr/share/nodejs"]), *libraries]
    archive = run("tar", "--create", "--dereference", "--ignore-failed-read", *paths)
    sandbox.sh("tar -x --skip-old-files --keep-directory-symlink -C /", user="root", input=archive)
    return f"{node} {npm}"


@pytest.mark.soak
def test_npm_installs_from_the_hosts_registry_and_cannot_publish(new_sandbox, internet, tmp_path):
    manifest = {"name": "greeting", "version": "1.0.0"}
    tarball = pack({"package/package.json": json.dumps(manifest), "package/index.js": "1"})
    version = manifest | {"dist": {"tarball": f"https://{MIRROR}/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    mirror = internet.https(MIRROR, file_server({"/greeting": listing, "/greeting.tgz": tarball}))
    (tmp_path / ".npmrc").write_text(f"registry={mirror.url}/\n")

    sandbox = new_sandbox("--egress-allow", "@npm", env={"HOME": tmp_path})
    npm = copy_node_into(sandbox)
    sandbox.sh(f"cd && {npm} install greeting && test -f node_modules/greeting/index.js")
    publish = "cd ~/node_modules/greeting && sed -i s/1.0.0/2.0.0/ package.json"
    publish += f" && {npm} publish --//{MIRROR}/:_authToken=mine"
    assert "403" in sandbox.sh(publish, check=1).stderr
    assert {request.method for request in mirror.requests} == {"GET"}


def test_pip_is_pointed_at_the_hosts_index(kosa8, new_sandbox, internet):
    mirror = internet.https(MIRROR)
    sandbox = new_sandbox()
    environment = {"PIP_INDEX_URL": f"https://me:{TOKEN}@{MIRROR}/simple"}
    kosa8("sandbox", "egress", sandbox, "--allow", "@pip", env=environment)
    assert sandbox.sh("curl -sS $PIP_INDEX_URL/name/").stdout == f"hello from {MIRROR}\n"
    assert (mirror.requests[0].path, mirror.requests[0].headers["Authorization"]) == (
        "/simple/name/",
        None,
    )
    kosa8("sandbox", "egress", sandbox, "--revoke", "@pip", env=environment)
    sandbox.sh("curl -sS $PIP_INDEX_URL/name/", check=6)
