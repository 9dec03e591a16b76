#!/bin/bash
# unit.sh [NAME...]: unit tests and fuzz corpora, under ASan and UBSan.
source scripts/lib.sh

targets=$*
scripts/compile.sh build/sanitized "${targets:-meson-test-prereq}" \
    -Db_sanitize=address,undefined -Doptimization=1
meson test -C build/sanitized --no-rebuild --print-errorlogs "$@"
