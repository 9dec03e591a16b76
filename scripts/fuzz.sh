#!/bin/bash
# fuzz.sh SECONDS [NAME...]: runs each libFuzzer target for that long. Findings go to build/fuzz/.
source scripts/lib.sh

seconds=$1
shift
[ $# -gt 0 ] || set -- tests/fuzz/corpus/*
names=("${@##*/}")

CC=clang scripts/compile.sh build/fuzz "${names[*]/#/fuzz_}" -Dlibfuzzer=true -Dwerror=false \
    -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1
for name in "${names[@]}"; do
    say "Fuzzing $name for $seconds s"
    mkdir -p "build/fuzz/corpus/$name"
    G_SLICE=always-malloc G_TEST_SRCDIR=tests "build/fuzz/fuzz_$name" -verbosity=0 \
        -max_total_time="$seconds" -timeout=10 -print_final_stats=1 \
        -artifact_prefix="build/fuzz/$name-" "build/fuzz/corpus/$name" "tests/fuzz/corpus/$name"
done
