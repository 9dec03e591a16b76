"""sdk_scenes.py SCENE [ARGUMENT...]: uses the installed wheel. sdk_scenes.mjs is its twin."""

import os
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kosa8
import pytest

client = kosa8.Client()


def code_of(work):
    with pytest.raises(kosa8.Error) as caught:
        work()
    return caught.value.code


def use_commands(box):
    noise = os.urandom(700_000)
    result = box.run("cat; echo $WHO >&2; exit 3", input=noise, env={"WHO": "é"})
    assert result == kosa8.Result(3, noise, "é\n".encode())
    assert box.run(["true"], input=noise).status == 0
    assert box.run(["sleep", "60"], timeout=0.2).status == 124
    with box.spawn("echo ready; read word; echo $word; exec sleep 60", stdin=True) as process:
        outputs = iter(process)
        assert next(outputs) == kosa8.Output("stdout", b"ready\n")
        process.write("go\n")
        assert next(outputs).data == b"go\n"
        process.signal(15)
        assert list(outputs) == [] and process.status == 143
    assert code_of(lambda: box.spawn(["yes"]).finish(max_output=1000)) == "output.too_large"
    assert code_of(lambda: box.run([])).endswith(".invalid")

    box.write_file("/tmp/a b", noise, 0o600)
    assert box.read_file("/tmp/a b") == noise
    assert box.run(["stat", "-c", "%a %U", "/tmp/a b"]).text == "600 agent\n"
    assert code_of(lambda: box.read_file("/tmp/none")) == "file.failed"
    assert code_of(lambda: box.read_file("/home")) == "file.invalid"


def tour():
    options = {"image": "busybox", "labels": {"job": "tour"}, "idempotency_key": "tour"}
    with pytest.raises(ZeroDivisionError), client.create(**options) as box:
        assert client.create(**options).name == box.name
        assert code_of(lambda: client.create(**options, cpus=1)) == "idempotency.conflict"
        assert [each.name for each in client.sandboxes({"job": "tour"})] == [box.name]
        assert client.sandboxes({"job": "other"}) == []
        use_commands(box)

        box.write_file("/tmp/index.html", "before")
        box.run("httpd -p 8000 -h /tmp")
        port = box.publish(8000)
        assert box.ports() == {port: 8000}
        saved = box.checkpoint()
        box.write_file("/tmp/index.html", "after")
        box.checkpoint()
        box.rewind(saved)
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}").read() == b"before"
        box.unpublish(port)
        assert box.ports() == {}
        assert box.fork()[0].read_file("/tmp/index.html") == b"before"
        raise ZeroDivisionError
    assert code_of(lambda: client.get(box.name)) == "sandbox.not_found"


def secret(host, value):
    with client.create(image="busybox", proxy="proxy.example.test:3128") as box:
        assert box.inspect()["network"]["proxy"]["address"] == "proxy.example.test:3128"
    authority = Path(os.environ["SSL_CERT_FILE"]).read_text()
    secrets = {"TOKEN": kosa8.Secret(value, [host])}
    with client.create(secrets=secrets, ca_certificates=authority) as box:
        print(
            box.run(f'echo $TOKEN; curl -sS -H "Authorization: Bearer $TOKEN" https://{host}').text
        )
    assert code_of(lambda: client.create(secrets={"TOKEN": kosa8.Secret("a\nb", [host])}))


def crowd(count, at_once):
    def square(number):
        with client.create(image="busybox", env={"N": str(number)}) as box:
            return int(box.run("echo $((N * N))").text)

    with ThreadPoolExecutor(int(at_once)) as pool:
        print(*pool.map(square, range(int(count))))


globals()[sys.argv[1]](*sys.argv[2:])
