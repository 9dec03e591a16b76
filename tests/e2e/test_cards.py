"""Keys on a smart card, with SoftHSM as the card."""

import os
import subprocess

import pytest
from approvers import Office
from harness import Kosa8

DRIVER = "/usr/lib/softhsm/libsofthsm2.so"
CURVES = {"p256": "EC:prime256v1", "p384": "EC:secp384r1", "ed25519": "EC:edwards25519"}
PIN = "246810"
TOOL = ["pkcs11-tool", "--module", DRIVER, "--token-label", "card", "--pin", PIN]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """The CLI on a home of its own, with two cards. One, `card`, has a key of each type."""
    folder = tmp_path_factory.mktemp("card")
    (folder / "conf").write_text(f"directories.tokendir = {folder}\n")
    env = {"SOFTHSM2_CONF": str(folder / "conf")}

    def run(*argv):
        subprocess.run(argv, env=os.environ | env, check=True, capture_output=True)

    for label in ["card", "blank"]:
        run(
            "softhsm2-util",
            "--init-token",
            "--free",
            "--label",
            label,
            "--pin",
            PIN,
            "--so-pin",
            PIN,
        )
    for number, (name, curve) in enumerate(CURVES.items(), 1):
        tool = [*TOOL, "--keypairgen", "--key-type", curve, "--label", name, "--id", f"0{number}"]
        # As in the signing slot of a PIV card, this key wants the PIN again for each signature.
        run(*tool, *(["--always-auth"] if name == "p384" else []))
    # Many cards offer a certificate in place of the public key.
    key, certificate = folder / "certified.key", folder / "certified.der"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    run(
        *request, "-nodes", "-subj", "/CN=a", "-keyout", key, "-outform", "DER", "-out", certificate
    )
    for path, kind in [(key, "privkey"), (certificate, "cert")]:
        run(*TOOL, "--write-object", path, "--type", kind, "--label", "certified", "--id", "09")
    cli = Kosa8(env=env | {"KOSA8_KEY_PASSPHRASE": PIN})
    yield cli
    cli.close()


def uri(name):
    return f"pkcs11:token=card;object={name}"


def test_keys_on_a_card_request_and_approve(card, tmp_path):
    office = Office(card, tmp_path)
    for person, name in zip(["me", "first", "second"], CURVES, strict=True):
        shown = card.json("key", "show", uri(name))
        assert shown["type"] == name
        (tmp_path / f"{person}-card.pub").write_text(shown["public_key"])
    office.install()

    request = tmp_path / "request"
    card("system", "prune", "--request-approval", request, "--key", uri("p256"))
    card("approval", "sign", request, "-y", "--key", uri("p384"))
    by_path = f"{uri('ed25519')}?module-path={DRIVER}&pin-value={PIN}"
    card("approval", "sign", request, "-y", "--key", by_path, env={"KOSA8_KEY_PASSPHRASE": None})
    card("system", "prune", "--approval", card("approval", "submit", request).stdout.strip())

    # Half of a card's ECDSA signatures come in the form that kosa8 must turn round.
    for _ in range(8):
        card("policy", "sign", tmp_path / "policy.json", "--key", uri("certified"))


@pytest.mark.parametrize(
    ("key", "pin", "code"),
    [
        (uri("p256"), "135791", "passphrase.denied"),
        (uri("p256"), None, "passphrase.required"),
        (uri("other") + f"?pin-value={PIN}", None, "key.not_found"),
        ("pkcs11:token=card", PIN, "key.conflict"),
        ("pkcs11:object=p256", PIN, "card.conflict"),
        ("pkcs11:token=other", PIN, "card.not_found"),
        ("pkcs11:?module-path=/nowhere.so", PIN, "card.not_found"),
        ("pkcs11:tokn=card", PIN, "key.invalid"),
    ],
)
def test_a_wrong_card_key_or_pin_is_named(card, key, pin, code):
    result = card("key", "show", key, env={"KOSA8_KEY_PASSPHRASE": pin}, check=False)
    assert f"[{code}]" in result.stderr and PIN not in result.stderr
