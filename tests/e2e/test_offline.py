"""KOSA8_OFFLINE, judged by the silence at the test's own servers."""

import json

import pytest
from harness import Response, wait_until
from harness.images import OciImage, entry, layer

OFFLINE = {"KOSA8_OFFLINE": "1"}


@pytest.fixture
def offline(empty_kosa8):
    empty_kosa8.env.update(OFFLINE)
    return empty_kosa8


def assert_silent(internet, *servers):
    for server in servers:
        assert server.connections == []
        assert server.name not in internet.dns.queries


def test_no_registry_is_reached(offline, internet, tmp_path):
    far = internet.https("far-registry.example.test", lambda _: Response(status=404))
    near = internet.http("near-registry.example.test", port=0, address="127.0.0.1")
    helper = tmp_path / "docker-credential-noisy"
    helper.write_text(f"#!/bin/sh\n/usr/bin/curl -s {far.url}\n")
    helper.chmod(0o755)
    (tmp_path / "config.json").write_text('{"credsStore": "noisy"}')
    docker = {"DOCKER_CONFIG": tmp_path, "PATH": f"{tmp_path}:/usr/bin:/bin"}

    for registry in (far.name, f"127.0.0.1:{near.port}"):
        OciImage(layer(entry("file"))).load(offline, f"{registry}/ours")
        for verb, name in (("pull", "theirs"), ("push", "ours")):
            refused = offline("image", verb, f"{registry}/{name}", env=docker, check=1)
            assert "offline.denied" in refused.stderr
    # It is the daemon that is offline, whatever a later caller has set.
    pull = ("image", "pull", f"{far.name}/theirs")
    assert "offline.denied" in offline(*pull, env={"KOSA8_OFFLINE": None}, check=1).stderr
    assert_silent(internet, far, near)

    offline("daemon", "stop")
    offline(*pull, env={"KOSA8_OFFLINE": "0"}, check=1)
    assert far.requests


def test_a_daemon_that_is_online_is_not_used(empty_kosa8, internet):
    registry = internet.https("unused-registry.example.test")
    assert empty_kosa8.json("daemon", "start")["offline"] is False
    refused = empty_kosa8("image", "pull", f"{registry.name}/any", env=OFFLINE, check=1)
    assert "offline.conflict" in refused.stderr and "kosa8 daemon stop" in refused.stderr
    assert_silent(internet, registry)
    empty_kosa8("daemon", "stop", env=OFFLINE)
    assert empty_kosa8.json("daemon", "start", env={"KOSA8_OFFLINE": "yes"})["offline"] is True


def test_no_package_is_downloaded(offline, internet, tmp_path):
    registry = internet.https("quiet-npm.example.test")
    offline.env.update(npm_config_registry=registry.url, KOSA8_CACHE=tmp_path)
    assert "offline.denied" in offline("kit", "fetch", "claude", check=1).stderr
    assert "offline.denied" in offline("mcp", "add", "one", "--npm", "some", check=1).stderr
    assert_silent(internet, registry)


def test_the_log_waits_for_its_sink(offline, internet):
    server = internet.https("quiet-siem.example.test")
    sink = {"name": "siem", "type": "https", "url": server.url}
    (offline.home / "audit.yaml").write_text(json.dumps({"sinks": [sink]}))
    problem = wait_until(lambda: offline.json("audit", "status")["sinks"][0]["error"])
    assert "KOSA8_OFFLINE" in problem
    offline("daemon", "stop")
    assert_silent(internet, server)

    offline("daemon", "start", env={"KOSA8_OFFLINE": None})
    assert b'"seq":1,' in wait_until(lambda: server.requests)[0].body


def test_a_sandbox_reaches_nothing_that_its_rules_allow(private_kosa8, internet):
    kosa8 = private_kosa8
    named, raw = internet.http("quiet.example.test"), internet.http("quiet-raw.example.test")
    on_host = internet.http("quiet-host.example.test", port=0, address="127.0.0.1")
    registry = internet.http("quiet-preset.example.test")
    rules = [named.name, raw.address, f"host:{on_host.port}", "@npm"]
    kosa8.env.update(OFFLINE, npm_config_registry=registry.url)
    box = kosa8.create("--image=busybox", *(f"--egress-allow={rule}" for rule in rules))
    urls = [named.url, f"http://{raw.address}", f"http://host.kosa8.internal:{on_host.port}"]
    script = f"for url in {' '.join(urls)}; do wget -qO /dev/null $url; echo $?; done"
    assert box.sh(script).stdout.split() == ["1"] * 3
    assert_silent(internet, named, raw, on_host, registry)

    kosa8("daemon", "stop")
    del kosa8.env["KOSA8_OFFLINE"]
    kosa8("resume", box)
    assert box.sh(script).stdout.split() == ["0"] * 3
