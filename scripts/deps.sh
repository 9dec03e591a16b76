#!/bin/bash
# deps.sh LIST...: installs the Debian packages in scripts/packages/LIST that are missing.
# An entry COMMAND?PACKAGE is wanted only if the host has no such command from elsewhere.
source scripts/lib.sh

if ! command -v apt-get >/dev/null; then
    say "This is not Debian: install the equivalents of scripts/packages/ yourself"
    exit
fi

wanted_packages() {
    local entry
    while read -r entry; do
        [[ $entry == *\?* ]] && command -v "${entry%\?*}" >/dev/null || echo "${entry#*\?}"
    done < <(cd scripts/packages && sed 's/#.*//' "$@" | grep -o '[^ ]\+')
}

mapfile -t wanted < <(wanted_packages "$@" | sort -u)
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null |
    sed -n 's/^installed //p' | sort -u || true)
mapfile -t missing < <(printf '%s\n' "${wanted[@]}" | comm -23 - <(echo "$installed"))

# The guest's kernel and images come from apt too, so it needs its lists even when nothing is missing.
if [ ${#missing[@]} = 0 ] && compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; then
    exit
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || die "packages are missing, and so is sudo" \
        "As root, run: apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo "${as_root[@]}")
fi
say "Installing ${missing[*]:-the package lists}"
"${as_root[@]}" apt-get -qq update || say "Some package lists could not be updated"
"${as_root[@]}" apt-get -q -y -o DPkg::Lock::Timeout=300 --no-install-recommends \
    install "${missing[@]}"
