"""Copies into a bundle's folder all that kosa8 needs of this host."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

KOSA8 = "build/bin/kosa8"
TOOLS = ["qemu-system-x86_64", "qemu-img", "mkfs.ext4", "tar2sqfs", "sqfs2tar", "git", "curl"]
# What a microvm loads. QEMU looks for these, and for its modules, relative to its own program.
FIRMWARE = ["bios-microvm.bin", "pvh.bin", "linuxboot_dma.bin", "kvmvapic.bin"]
FIRMWARE_FOLDERS = [Path("/usr/share/qemu"), Path("/usr/share/seabios")]
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
LOADER = "ld-linux-x86-64.so.2"
# glibc opens this one itself when a thread ends early, so no program names it.
UNWINDER = "libgcc_s.so.1"
# The installer writes the loader's real path over this.
LOADER_ROOM = "/run-install.sh-first".ljust(511, "-")


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


class Bundle:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.from_host: dict[str, Path] = {}
        self.npm: dict[str, dict[str, str]] = {}

    def add(self, source: Path, name: str) -> Path:
        target = self.top / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)
        return target

    def add_from_host(self, source: Path, name: str) -> None:
        if name not in self.from_host:
            self.from_host[name] = source.resolve()
            self.add(source, name)

    def add_tree(self, source: Path, name: str) -> None:
        for path in source.rglob("*"):
            if path.is_file():
                self.add(path, f"{name}/{path.relative_to(source)}")

    def adopt_program(self, name: str) -> None:
        """Adds its libraries, and has it load those alone."""
        program = self.top / name
        for library, path in re.findall(r"(\S+) => (\S+)", output("ldd", program)):
            if not path.startswith("/"):
                sys.exit(f"error: {name} needs {library}, which this host lacks")
            self.add_from_host(Path(path), f"lib/{Path(library).name}")
        # Unlike a RUNPATH, an RPATH also serves the libraries' own libraries.
        output("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)
        output("patchelf", "--set-interpreter", LOADER_ROOM, program)

    def add_product(self) -> None:
        for program in sorted(Path("build/bin").iterdir()):
            output("strip", self.add(program, f"bin/{program.name}"))
            self.adopt_program(f"bin/{program.name}")
        self.add_tree(Path("build/share"), "share")
        self.add_tree(Path("docs"), "share/doc/kosa8/docs")
        for name in ("LICENSE", "README.md"):
            self.add(Path(name), f"share/doc/kosa8/{name}")
        self.add(Path("packaging/install-bundle.sh"), "install.sh")

    def add_tools(self) -> None:
        for name in TOOLS:
            found = shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin")
            if not found:
                sys.exit(f"error: {name} is not installed\n  Run `make deps`.")
            self.add_from_host(Path(found), f"libexec/{name}")
            self.adopt_program(f"libexec/{name}")
        for name in (LOADER, UNWINDER):
            self.add_from_host(LIBRARIES / name, f"lib/{name}")
        for module in LIBRARIES.glob("qemu/accel-tcg-x86_64.so"):
            self.add_from_host(module, f"lib/{module.relative_to(LIBRARIES.parent)}")
        for name in FIRMWARE:
            paths = [folder / name for folder in FIRMWARE_FOLDERS if (folder / name).exists()]
            if not paths:
                sys.exit(f"error: QEMU's {name} is not installed\n  Run `make deps`.")
            self.add_from_host(paths[0], f"share/qemu/{name}")

    def add_kit(self, reference: str) -> None:
        kit: dict[str, Any] = json.loads(output(KOSA8, "kit", "show", "--json", reference))
        build = kit.get("build", {})
        if build.get("apt") or build.get("allow"):
            sys.exit(
                f"error: the build of {reference} needs a network, for build.apt or build.allow\n"
                "  Carry an image that has what it downloads, and name that in the kit."
            )
        output(KOSA8, "kit", "fetch", reference)
        for package in build.get("npm", []):
            digest = base64.b64decode(package["integrity"].removeprefix("sha512-")).hex()
            name = f"share/kosa8/npm/{digest}.tgz"
            self.add(cache_folder() / f"npm/{digest}.tgz", name)
            self.npm[name] = package
        if Path("build/share/kosa8/kits", f"{reference}.yaml").is_file():
            return
        if not Path(reference).is_file():
            sys.exit(f"error: {reference} is not a built-in kit\n  Name its file in KITS.")
        name = f"share/kosa8/kits/{kit['name']}.yaml"
        self.add(Path(reference), name)
        if Path(f"{reference}.sig").exists():
            self.add(Path(f"{reference}.sig"), f"{name}.sig")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kosa8"
    return Path(os.environ.get("KOSA8_CACHE") or default)
