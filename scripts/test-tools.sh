#!/bin/bash
# test-tools.sh SET...: installs each set in scripts/test-tools/, and links it in build/test-tools/.
# A line of a set is "conda SPEC..." or "npm PACKAGE@VERSION...".
source scripts/lib.sh

install_set() {
    local source packages
    while read -r source packages; do
        # shellcheck disable=SC2086 # A line may name several packages.
        case $source in
        conda) rmdir out && micromamba create -q -y -p "$PWD/out" --override-channels \
            -c conda-forge $packages ;;
        npm) PATH="$PWD/out/bin:$PATH" npm install --prefix out --ignore-scripts --no-audit \
            --no-fund --loglevel=error $packages ;;
        esac </dev/null
    done <"$1"
    chmod -R a+rX out
}

mkdir -p build/test-tools
for name in "$@"; do
    list=$PWD/scripts/test-tools/$name
    if grep -q ^conda "$list" && ! command -v micromamba >/dev/null; then
        say "Skipping $name: it comes from conda-forge, and micromamba is not installed"
        continue
    fi
    folder=$(cached "tool-$name-$(recipe_key <"$list")" install_set "$list")
    ln -sfn "$folder" "build/test-tools/$name"
done
