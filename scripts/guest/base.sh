#!/bin/bash
# base.sh OUTPUT: the default image, a small Debian from the mirrors that the host's apt uses.
# shellcheck disable=SC2016 # apt and mmdebstrap expand these themselves.
source scripts/lib.sh

PACKAGES=bash,ca-certificates,curl,git,iproute2,less,netbase,openssl,procps,python3,sudo

# Runs in the new root. Nothing of the host's identity may stay behind.
CUSTOMIZE='
    useradd --create-home --uid 1000 --user-group --shell /bin/bash agent
    printf "Defaults !fqdn\nagent ALL=(ALL:ALL) NOPASSWD: ALL\n" >/etc/sudoers.d/agent
    chmod 440 /etc/sudoers.d/agent
    mkdir /workspace
    echo "127.0.0.1 localhost" >/etc/hosts
    echo kosa8 >/etc/hostname
    rm -f /etc/resolv.conf
    touch /etc/resolv.conf
    sed -i -E "s,://[^/ ]*@,://," /etc/apt/sources.list
'

debian_sources() {
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
        'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u
}

build() {
    say "Building the base image (a minute or two, once)"
    local suite proxies
    suite=$(awk '$3 !~ /-/ { print $3; exit }' <<<"$sources")
    # The host's proxy serves the build alone.
    proxies=$(apt-config dump --no-empty | grep -iE '^Acquire::https?::Proxy' || true)
    PROXIES=$proxies CUSTOMIZE=$CUSTOMIZE mmdebstrap --variant=apt --format=tar --include="$PACKAGES" \
        --aptopt='Acquire::Languages "none"' --aptopt='APT::Install-Recommends "false"' \
        --dpkgopt='force-unsafe-io' \
        --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --setup-hook='echo "$PROXIES" >"$1/etc/apt/apt.conf.d/00proxy"' \
        --customize-hook='rm "$1/etc/apt/apt.conf.d/00proxy"' \
        --customize-hook='chroot "$1" sh -ec "$CUSTOMIZE"' \
        "$suite" - - <<<"$sources" >root.tar
    say "Compressing the base image"
    squash out/image.squashfs <root.tar
}

sources=$(debian_sources)
[ -n "$sources" ] || die "apt lists no Debian mirror" "On Debian, run 'sudo apt-get update' first."
key=$({ cat "$0" && declare -f squash && echo "$sources"; } | recipe_key)
entry=$(cached "base-$key" build)
place "$entry/image.squashfs" "$1"
