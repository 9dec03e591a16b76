"""A certificate authority for the tests' own hosts."""

import functools
import ipaddress
import os
import ssl
import subprocess
import tempfile
from pathlib import Path


def _alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


class Authority:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ca"))
        self.path, self.key = self._make(
            f"/CN=Test CA {self.folder.name}",
            ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"],
        )

    def _make(self, subject, extensions, signer=()):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        command = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", subject, *signer]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-config", os.devnull, "-out", certificate, "-keyout", key]
        for extension in [*extensions, "subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid"]:
            command += ["-addext", extension]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def issue(self, *names, use="serverAuth"):
        """The paths of a new certificate and its key."""
        alternatives = "subjectAltName=" + ",".join(map(_alternative_name, names))
        return self._make(
            "/CN=Test server",
            [alternatives, f"extendedKeyUsage={use}", "basicConstraints=CA:FALSE"],
            ["-CA", self.path, "-CAkey", self.key],
        )

    def server_context(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*names))
        return context


@functools.cache
def trusted_authority():
    """The one that programs started from now on trust, through SSL_CERT_FILE."""
    authority = Authority()
    os.environ["SSL_CERT_FILE"] = str(authority.path)
    return authority
