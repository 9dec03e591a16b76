"""Describes a gathered bundle in CycloneDX 1.6."""

import email
import hashlib
import platform
import re
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gather import Bundle, output

Component = dict[str, Any]


def owners(paths: set[Path]) -> dict[Path, str]:
    """dpkg may know a file by the name that it had before /usr was merged."""
    names = {alias: path for path in paths for alias in (str(path), str(path).removeprefix("/usr"))}
    found = subprocess.run(["dpkg-query", "-S", *names], capture_output=True, text=True).stdout
    known = {names[name]: owner for owner, name in re.findall(r"^(\S+): (/.*)$", found, re.M)}
    for path in paths - known.keys():
        sys.exit(f"error: no Debian package holds {path}, so the SBOM could not name it")
    return known


def file_component(bundle: Bundle, name: str) -> Component:
    with (bundle.top / name).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"type": "file", "name": name, "hashes": [{"alg": "SHA-256", "content": digest}]}


def debian(kind: str, name: str, version: str, architecture: str) -> Component:
    system = platform.freedesktop_os_release()
    qualifiers = f"arch={architecture}&distro={system['ID']}-{system.get('VERSION_ID', 'sid')}"
    purl = f"pkg:deb/{system['ID']}/{quote(name)}@{quote(version, safe=':')}?{qualifiers}"
    return {"type": kind, "name": name, "version": version, "purl": purl}


def installed(kind: str, package: str) -> Component:
    fields = output("dpkg-query", "-Wf", "${Package} ${Version} ${Architecture}", package)
    return debian(kind, *fields.split())


def host_packages(bundle: Bundle) -> list[Component]:
    """Also adds each package's copyright file to the bundle."""
    owner_of = owners(set(bundle.from_host.values()))
    components = []
    for package in sorted(set(owner_of.values())):
        names = sorted(name for name, path in bundle.from_host.items() if owner_of[path] == package)
        kinds = {"libexec": "application", "share": "firmware", "lib": "library"}
        component = installed(kinds[names[-1].split("/")[0]], package)
        notice = Path("/usr/share/doc", component["name"], "copyright")
        if notice.exists():
            names.append(f"share/doc/{component['name']}/copyright")
            bundle.add(notice, names[-1])
        components.append({**component, "components": [file_component(bundle, n) for n in names]})
    return components


def read_from_image(image: Path, path: str) -> bytes:
    argv = ["rdsquashfs", "--cat", path, str(image)]
    return subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout


def guest_files(bundle: Bundle) -> dict[str, list[Component]]:
    """What is inside each of the guest's files, as the file itself tells it."""
    share = bundle.top / "share/kosa8"
    status = read_from_image(share / "images/base.squashfs", "var/lib/dpkg/status").decode()
    stanzas = [email.message_from_string(text) for text in status.strip().split("\n\n")]
    base = [debian("library", s["Package"], s["Version"], s["Architecture"]) for s in stanzas]

    program = read_from_image(share / "images/busybox.squashfs", "bin/busybox")
    found = re.search(rb"BusyBox v\S+ \(\w+ (\S+)\)", program)
    if not found:
        sys.exit("error: the busybox image does not tell its version")
    busybox = debian("application", "busybox-static", found[1].decode(), "amd64")

    banner = rb"Linux version (\d\S+) \([ -~]*?(?: Debian (\S+) \([\d-]+\))?\n"
    found = re.search(banner, (share / "vmlinux").read_bytes())
    if not found:
        sys.exit("error: the guest's kernel does not tell its version")
    release = found[1].decode()
    kernel = {"type": "operating-system", "name": "linux", "version": release}
    if found[2]:
        kernel = debian("operating-system", f"linux-image-{release}", found[2].decode(), "amd64")

    static_libc = installed("library", "libc6-dev:amd64")
    return {
        "share/kosa8/images/base.squashfs": base,
        "share/kosa8/images/busybox.squashfs": [busybox],
        "share/kosa8/vmlinux": [kernel],
        "share/kosa8/kosa8-guestd": [static_libc],
        "share/kosa8/initramfs.cpio": [kernel, static_libc],
    }


def npm_package(package: dict[str, str]) -> Component:
    purl = f"pkg:npm/{quote(package['name'])}@{quote(package['version'])}"
    return {"type": "library", "name": package["name"], "version": package["version"], "purl": purl}


def describe(bundle: Bundle, version: str) -> dict[str, Any]:
    components = host_packages(bundle)
    described = {file["name"] for package in components for file in package["components"]}
    inside = guest_files(bundle) | {name: [npm_package(p)] for name, p in bundle.npm.items()}
    for path in sorted(bundle.top.rglob("*")):
        name = str(path.relative_to(bundle.top))
        if path.is_file() and name not in described:
            parts = {"components": inside[name]} if name in inside else {}
            components.append(file_component(bundle, name) | parts)
    product = {"type": "application", "name": "kosa8", "version": version}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "component": {**product, "licenses": [{"license": {"id": "Apache-2.0"}}]},
        },
        "components": components,
    }
