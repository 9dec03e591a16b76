# shellcheck shell=bash
# Shared by the build scripts, which all run from the top of the repository.
set -euo pipefail
shopt -s inherit_errexit
umask 022
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

CACHE=${KOSA8_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kosa8}

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$1" >&2
    [ $# -lt 2 ] || printf '  %s\n' "$2" >&2
    exit 1
}

# A short digest of standard input.
recipe_key() {
    sha256sum | cut -c1-16
}

# cached NAME COMMAND...: prints $CACHE/NAME, which COMMAND fills first if it is missing.
# COMMAND runs in a scratch folder and leaves its results in ./out.
cached() (
    entry=$CACHE/$1
    shift
    if [ ! -d "$entry" ]; then
        mkdir -p "$CACHE"
        exec 9>"$entry.lock"
        flock -n 9 || { say "Waiting for another build of ${entry##*/}" && flock 9; }
    fi
    if [ ! -d "$entry" ]; then
        trap 'rm -rf "$entry.partial"' EXIT
        rm -rf "$entry.partial"
        mkdir -p "$entry.partial/out"
        cd "$entry.partial"
        "$@" >&2
        mv out "$entry"
    fi
    echo "$entry"
)

# place SOURCE TARGET: copies by rename, so that whoever has the old file open keeps it.
place() {
    mkdir -p "${2%/*}"
    cp --reflink=auto "$1" "$2.new"
    mv -f "$2.new" "$2"
}

# unpack_package NAME FOLDER: downloads with apt, which checks the signature, and installs nothing.
unpack_package() {
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" ||
        die "apt could not download $1" "Run 'sudo apt-get update', then try again."
    dpkg-deb --extract "$1"_*.deb "$2"
    rm "$1"_*.deb
}

# squash OUTPUT: makes an image of the tar stream on standard input. An emulated guest decompresses
# slowly, hence lz4. sqfstar warns about the entry for the root folder, which we set here instead.
squash() {
    sqfstar -quiet -no-progress -comp lz4 -Xhc -root-mode 755 -root-uid 0 -root-gid 0 "$1" 2>&1 |
        sed '/^Empty tar filename/d'
}
