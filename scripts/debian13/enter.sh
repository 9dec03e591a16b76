#!/bin/bash
# enter.sh [--fips] COMMAND...: runs COMMAND in a Debian 13 root, in this repository, whose build/ is
# then build/debian13. With --fips, that root's OpenSSL has only its FIPS provider.
# shellcheck disable=SC2016 # apt and mmdebstrap expand these themselves.
source scripts/lib.sh

make_root() {
    say "Making a Debian 13 root (a few minutes, once)"
    local proxies
    proxies=$(apt-config dump --no-empty | grep -iE '^Acquire::https?::Proxy' || true)
    PROXIES=$proxies mmdebstrap --variant=apt --format=directory --include="$packages" \
        --skip=cleanup/apt/lists --aptopt='Acquire::Languages "none"' --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
        --setup-hook='echo "$PROXIES" >"$1/etc/apt/apt.conf.d/00proxy"' \
        --customize-hook='mkdir "$1/source" "$1/cache"' \
        --customize-hook='chroot "$1" openssl fipsinstall -quiet -pedantic -out /opt/fipsmodule.cnf \
            -module /usr/lib/x86_64-linux-gnu/ossl-modules/fips.so' \
        trixie out/root - <<<"$sources"
    chmod 700 out # It holds set-user-ID programs, which get no security updates.
}

# pivot_root, since no process under chroot may make a user namespace.
enter() {
    local root=$1 name
    shift
    mount --bind "$root" "$root"
    for name in dev proc sys; do
        mount --rbind "/$name" "$root/$name"
    done
    mount --bind /etc/resolv.conf "$root/etc/resolv.conf"
    mount --bind /etc/hosts "$root/etc/hosts"
    mount --bind "$CACHE/debian13-guest" "$root/cache"
    mount --bind . "$root/source"
    mount --bind build/debian13 "$root/source/build"
    if [ "$1" = --fips ]; then
        mount --bind scripts/debian13/fips.cnf "$root/etc/ssl/openssl.cnf"
        shift
    fi
    cd "$root"
    pivot_root . mnt
    cd /source
    hash -r
    export PATH=/usr/sbin:/usr/bin KOSA8_CACHE=/cache HOME=/root TMPDIR=/tmp
    umount --lazy /mnt
    exec "$@"
}

if [ "${1:-}" = --unshared ]; then
    enter "${@:2}"
fi
[ $# -gt 0 ] || die "no command was given" "Try: $0 bash"
[ "$(id -u)" = 0 ] || die "only root can make and enter the Debian 13 root" "Run it with sudo."

# The host's own mirrors, with its release changed to trixie.
sources=$(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' \
    'Identifier: Packages' | sed -E 's/(.*) [a-z]+(-.*)?$/deb \1 trixie\2 main/' | sort -u)
[ -n "$sources" ] || die "apt lists no Debian mirror" "On Debian, run 'sudo apt-get update' first."
# Without the entries COMMAND?PACKAGE: no kit is built here.
packages=$(sed 's/#.*//' scripts/packages/{build,debian13} | grep -o '[^ ]\+' | grep -vF '?' | sort -u)
key=$({ declare -f make_root && echo "$sources" "$packages"; } | recipe_key)
entry=$(cached "debian13-$key" make_root)
mkdir -p build/debian13 "$CACHE/debian13-guest"
exec unshare --mount "$0" --unshared "$entry/root" "$@"
