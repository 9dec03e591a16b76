"""make.py OUT KEY [KIT...]: packs what `make` built as a signed air-gap bundle, in OUT."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gather import KOSA8, Bundle, output
from sbom import describe

FOLDER = "kosa8-bundle"


def make(out: Path, key: str, kits: list[str]) -> None:
    version = output(KOSA8, "--version").split()[1]
    archive = out / f"kosa8-{version}-bundle-amd64.tar.gz"
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        bundle = Bundle(Path(scratch, FOLDER))
        bundle.add_product()
        for kit in kits:
            bundle.add_kit(kit)
        bundle.add_tools()
        sbom = json.dumps(describe(bundle, version), indent=1)
        (bundle.top / "sbom.cdx.json").write_text(sbom + "\n")
        subprocess.run([KOSA8, "bundle", "sign", bundle.top, "--key", key], check=True)
        # Every tar reads gzip. Most of the bytes are compressed already, so it need not try hard.
        packed = Path(scratch, archive.name)
        flags = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "-I", "gzip -1"]
        output("tar", *flags, "-C", scratch, "-cf", packed, FOLDER)
        packed.replace(archive)
    print(output("sha256sum", archive), end="")


if __name__ == "__main__":
    os.umask(0o022)
    if len(sys.argv) < 3 or not sys.argv[2]:
        sys.exit(
            "error: a bundle is signed, so it needs a key\n"
            "  Run `build/bin/kosa8 key new site.key`, then `make bundle KEY=site.key`."
        )
    try:
        make(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except subprocess.CalledProcessError as failure:
        sys.exit(f"error: {failure.cmd[0]} failed, so there is no bundle")
