#!/bin/bash
# coverage.sh [PART...]: branch coverage by the unit tests and fuzz corpora, and for each PART the
# branches that they miss. scripts/branches.py says what the parts are.
source scripts/lib.sh

folder=$PWD/build/coverage
# Set before the build, since Meson runs an instrumented program to check the compiler.
export LLVM_PROFILE_FILE=$folder/profiles/%m.profraw
CC=clang scripts/compile.sh "$folder" meson-test-prereq -Dwerror=false -Doptimization=0 \
    -Ddebug=false -Dc_link_args=-fprofile-instr-generate \
    -Dc_args='-w -fprofile-instr-generate -fcoverage-mapping'

rm -rf "$folder/profiles"
meson test -C "$folder" --no-rebuild --print-errorlogs
llvm-profdata merge -o "$folder/all.profdata" "$folder"/profiles/*.profraw
/usr/bin/python3 scripts/branches.py "$folder" "$@"
