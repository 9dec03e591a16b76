#!/bin/bash
# compile.sh FOLDER TARGET [MESON-OPTION...]: configures FOLDER when it must, and builds TARGET.
source scripts/lib.sh

folder=$1 target=$2
shift 2

# meson.build finds the sources itself, so it must run again when the set of them changes.
inputs=$(find src tests bench -name '*.c' 2>/dev/null | sort || true; echo "$@")
if [ ! -f "$folder/build.ninja" ] || [ "$inputs" != "$(cat "$folder/inputs" 2>/dev/null)" ]; then
    [ ! -f "$folder/build.ninja" ] || set -- --reconfigure "$@"
    log=$(meson setup "$@" "$folder" 2>&1) || die "meson failed" "$log"
    echo "$inputs" >"$folder/inputs"
fi
# shellcheck disable=SC2086 # TARGET may be several words.
exec ninja -C "$folder" $target
