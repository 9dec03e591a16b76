#!/bin/bash
# initramfs.sh GUESTD MODULES OUTPUT: the same inputs give the same bytes, so templates stay valid.
source scripts/lib.sh

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir "$root"/{dev,proc,sys}
strip -o "$root/init" "$1"
cp -r "$2" "$root/modules"
chmod -R u=rwX,go=rX "$root"
find "$root" -exec touch -d @0 {} +
(cd "$root" && find . | sort | cpio --quiet --create --format=newc --reproducible -R 0:0) >"$3.new"
mv -f "$3.new" "$3"
