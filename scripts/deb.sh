#!/bin/bash
# Packs what `make` built as build/kosa8_VERSION_amd64.deb, for this release of Debian.
source scripts/lib.sh

PROGRAMS_USED="ca-certificates, curl, e2fsprogs, git, qemu-system-x86, qemu-utils, squashfs-tools-ng"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root
scripts/install.sh /usr "$root"
strip "$root"/usr/lib/kosa8/bin/*
gzip -9n "$root"/usr/share/man/man1/*

mkdir "$root/DEBIAN" "$scratch/debian"
echo 'Source: kosa8' >"$scratch/debian/control"
libraries=$(cd "$scratch" && dpkg-shlibdeps -O root/usr/lib/kosa8/bin/*)
version=$(build/bin/kosa8 --version | cut -d' ' -f2)
cat >"$root/DEBIAN/control" <<END
Package: kosa8
Version: $version
Architecture: amd64
Maintainer: The kosa8 project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, $PROGRAMS_USED
Suggests: npm
Section: devel
Priority: optional
Description: sealed microVMs for AI agents
 Runs each agent in a small virtual machine, while the host decides every
 packet, holds every key and keeps a log that can be verified offline.
END
dpkg-deb --root-owner-group -Zzstd -z3 --build "$root" "build/kosa8_${version}_amd64.deb" >/dev/null
say "Built build/kosa8_${version}_amd64.deb"
