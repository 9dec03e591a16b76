"""The signed policy: its trust, and what it lets a sandbox be."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from governed import Keeper, WithEtc, log_of, refused
from harness import wait_until

SMALL = ("--image", "busybox")


@pytest.fixture
def keeper(tmp_path):
    return Keeper(tmp_path)


def test_only_what_the_root_signed_is_installed(empty_kosa8, keeper):
    kosa8, trust = empty_kosa8, ("--trust", f"{keeper.root}.pub")
    assert kosa8.json("policy", "show") == {"installed": False}
    older, policy = keeper.signed(), keeper.signed(require_kvm=True)
    refused(kosa8, "trust.required", "policy", "install", policy)
    text = policy.read_text()
    policy.write_text(text.replace("true", "false"))
    refused(kosa8, "signature.damaged", "policy", "install", policy, *trust)
    policy.write_text("\ufeff" + text)
    kosa8("policy", "install", policy, *trust)
    refused(kosa8, "policy.denied", "policy", "install", older)

    heir = keeper.key("heir")
    pem = Path(f"{heir}.pub").read_text()
    alone = keeper.signed([heir], trust_root=pem)
    refused(kosa8, "policy.denied", "policy", "install", alone, "--trust", f"{heir}.pub")
    kosa8("policy", "install", keeper.signed([keeper.root, heir], trust_root=pem))
    refused(kosa8, "signature.denied", "policy", "install", keeper.signed())

    shown = kosa8.json("policy", "show")
    installs = [entry["detail"] for entry in log_of(kosa8, "--action", "policy.install")]
    assert [detail["serial"] for detail in installs] == [2, 4]
    assert (installs[1]["sha256"], installs[1]["root"]) == (shown["sha256"], shown["root"])


def test_a_mistake_is_named_with_its_line(empty_kosa8, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nserial: 1\n\ndefault_egres: deny\n")
    message = refused(empty_kosa8, "policy.invalid", "policy", "check", "p.yaml", cwd=tmp_path)
    assert "p.yaml:4:" in message and "'default_egress'" in message


def test_a_changed_or_vanished_policy_stops_the_daemon(empty_kosa8, keeper):
    kosa8, folder = empty_kosa8, empty_kosa8.home / "policy"
    keeper.install(kosa8, require_kvm=True)
    bundle = folder / "policy.json"
    bundle.write_text(bundle.read_text().replace("true", "false"))
    wait_until(lambda: not kosa8.daemon_pid(), what="the daemon to stop by itself")
    assert "cannot be verified" in refused(kosa8, "policy.damaged", "ls")

    keeper.install(kosa8)
    shutil.rmtree(folder)
    assert "vanished" in refused(kosa8, "policy.damaged", "ls")
    wait_until(lambda: not kosa8.daemon_pid())
    assert "vanished" in refused(kosa8, "policy.damaged", "daemon", "start")
    keeper.install(kosa8)
    assert len(log_of(kosa8, "--action", "policy.refuse")) == 4


def test_the_administrators_policy_binds_a_fresh_home(keeper, tmp_path, request):
    etc = tmp_path / "etc"
    etc.mkdir()
    admin, user, later = WithEtc(etc), WithEtc(etc), WithEtc(etc)
    for home in (admin, user, later):
        request.addfinalizer(home.close)
    own = Keeper(user.home)
    own.install(user, permitted_egress=["any"])
    keeper.install(admin, "--system", permitted_egress=[])
    assert {path.stat().st_mode & 0o777 for path in etc.glob("[!.]*")} == {0o644}

    for home in (user, later):
        assert home.json("policy", "show")["folder"] == "/etc/kosa8"
        refused(home, "policy.denied", "create", "--egress", "any")
    refused(user, "policy.denied", "policy", "install", own.signed())

    (etc / "policy.json").unlink()
    refused(admin, "policy.damaged", "ls")
    (etc / "trust.pub").unlink()
    refused(user, "policy.damaged", "ls")


def test_require_fips_stops_a_daemon_without_it(empty_kosa8, keeper):
    if "fips" in subprocess.check_output(["openssl", "list", "-providers"], text=True):
        pytest.skip("this host's OpenSSL has its FIPS provider active")
    assert "FIPS" in keeper.install(empty_kosa8, require_fips=True).stderr
    assert "provider" in refused(empty_kosa8, "fips.required", "ls")
    assert "Unset" in refused(empty_kosa8, "fips.required", "ls", env={"OPENSSL_CONF": "/dev/null"})


def test_a_stricter_policy_reaches_what_exists(private_kosa8, keeper):
    kosa8 = private_kosa8
    box = kosa8.create(*SMALL, "--egress-allow", "old.test")
    box.sh("echo kept >/tmp/memory")
    kosa8("snapshot", "create", box, "--name", "before")
    installed = keeper.install(kosa8, permitted_egress=["*.example.test"])
    assert f"sandbox {box} cannot run" in installed.stderr
    assert box.inspect()["state"] == "suspended"
    for command in (
        ("resume", box),
        ("fork", box, "-n", "1"),
        ("create", "--from", "before"),
        ("create", "--egress", "any"),
        ("create", "--secret", "HOME@api.test"),
        ("egress", box, "--allow", "new.test"),
    ):
        refused(kosa8, "policy.denied", *command)
    kosa8("egress", box, "--revoke", "old.test", "--allow", "a.example.test")
    kosa8("resume", box)
    assert box.sh("cat /tmp/memory").stdout == "kept\n"

    if box.inspect()["accelerator"] == "tcg":
        keeper.install(kosa8, require_kvm=True)
        refused(kosa8, "kvm.required", "resume", box)
        refused(kosa8, "kvm.required", "create", *SMALL)


@pytest.mark.soak
def test_default_egress(private_kosa8, keeper, internet):
    kosa8, site = private_kosa8, internet.http("site.example.test")
    keeper.install(kosa8, default_egress="any")
    box = kosa8.create(*SMALL)
    box.exec("wget", "-qO-", site.url)
    token = {"KOSA8_TOKEN": kosa8("token", "new").stdout.strip()}
    kosa8.create(*SMALL, env=token).exec("wget", "-qO-", site.url, check=1)
    assert len(site.requests) == 1

    keeper.install(kosa8, default_egress="deny")
    refused(kosa8, "policy.denied", "start", box)
    kosa8("egress", box, "--revoke", "any")
    kosa8("start", box)
    box.exec("wget", "-qO-", site.url, check=1)
    assert len(site.requests) == 1


@pytest.mark.soak
def test_an_older_sandbox_gives_up_a_secrets_host(private_kosa8, keeper):
    kosa8 = private_kosa8
    kosa8.env["KEY"] = "not-a-real-key"
    box = kosa8.create(*SMALL, "--secret", "KEY@api.example.test")
    keeper.install(kosa8, permitted_egress=[])
    assert "--revoke api.example.test:443" in refused(kosa8, "policy.denied", "start", box)
    kosa8("egress", box, "--revoke", "api.example.test:443")
    kosa8("start", box)
    assert box.inspect()["network"]["routes"] == []


@pytest.mark.soak
def test_the_policy_orders_classifications(private_kosa8, keeper):
    kosa8 = private_kosa8
    old = kosa8.create(*SMALL, "--classification", "secret")
    kosa8("snapshot", "create", old, "--name", "old")
    keeper.install(kosa8, classifications=["green", "amber", "red"])
    refused(kosa8, "classification.invalid", "create", "--classification", "secret")
    box = kosa8.create(*SMALL, "--classification", "amber")
    refused(kosa8, "classification.denied", "fork", box, "-n", "1", "--classification", "green")
    (clone,) = kosa8.json("fork", box, "-n", "1", "--classification", "red")["sandboxes"]
    assert clone["classification"] == "red"
    refused(kosa8, "classification.denied", "start", old)
    refused(kosa8, "classification.denied", "create", "--from", "old", "--classification", "red")
    status, reply = kosa8.api("POST", f"/v1/sandboxes/{box}/restore", {"snapshot": "old"})
    assert (status, reply["error"]["code"]) == (403, "classification.denied")


def test_the_daemon_requires_signed_kits(private_kosa8, keeper, tmp_path):
    kosa8, kit = private_kosa8, tmp_path / "team.yaml"
    kit.write_text("version: 1\nname: team\nimage: busybox\n")
    author, stranger = keeper.key("author"), keeper.key("stranger")
    signers = [Path(f"{author}.pub").read_text()]
    keeper.install(kosa8, require_signed_kits=True, kit_signers=signers)
    refused(kosa8, "signature.required", "create", "--kit", kit)
    kosa8("kit", "sign", kit, "--key", stranger)
    refused(kosa8, "signature.required", "create", "--kit", kit)
    kosa8("kit", "sign", kit, "--key", author)
    box = kosa8.create("--kit", kit)

    proof = {"text": kit.read_text(), "signature": json.loads(Path(f"{kit}.sig").read_text())}
    status, reply = kosa8.api("POST", "/v1/sandboxes", {"kit": "other", "kit_proof": proof})
    assert (status, reply["error"]["code"]) == (403, "signature.required")
    refused(kosa8, "signature.required", "create", "--kit", kit, "--image", "base")
    kit.write_text(kit.read_text() + "build: {setup: [id]}\n")
    refused(kosa8, "signature.required", "kit", "build", kit)

    keeper.install(kosa8, require_signed_kits=True)
    refused(kosa8, "signature.required", "start", box)


@pytest.mark.soak
def test_an_unsigned_kits_image_does_not_run_by_its_name(private_kosa8, keeper, tmp_path):
    kosa8, kit = private_kosa8, tmp_path / "team.yaml"
    kosa8.env["KOSA8_CACHE"] = str(tmp_path / "cache")
    kit.write_text("version: 1\nname: team\nimage: busybox\nbuild: {setup: [id]}\n")
    image = kosa8("kit", "build", kit).stdout.strip()
    older = kosa8.create("--image", image)

    keeper.install(kosa8, require_signed_kits=True)
    kosa8("kit", "sign", kit, "--key", keeper.root)
    for command in (("start", older), ("create", "--image", image), ("create", "--kit", kit)):
        assert image in refused(kosa8, "signature.required", *command)
    kosa8("image", "rm", image)
    kosa8.create("--kit", kit)
    kosa8("daemon", "stop")
    kosa8.create("--image", image)
