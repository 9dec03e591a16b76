#!/bin/bash
# test-debian13.sh [[--fips] PYTEST-ARGUMENT...]: builds on Debian 13, and runs end-to-end tests there
# under its QEMU 10. By default: the core, and then what uses cryptography, under the FIPS provider.
source scripts/lib.sh

ENTER=scripts/debian13/enter.sh
BASE_IMAGE=share/kosa8/images/base.squashfs
PYTEST=(python3 -I tests/e2e/harness/isolate.py python3 -m pytest)
WHOLE_FILES='test_checkpoints or test_fork or test_platforms'

run() {
    local mode=()
    [ "$1" != --fips ] || { mode=("$1") && shift; }
    $ENTER "${mode[@]}" "${PYTEST[@]}" "$@"
}

# The base image takes minutes to make and is no part of the host, so this host's own serves.
[ -f "build/$BASE_IMAGE" ] || die "kosa8 is not built" "Run 'make test-debian13'."
place "build/$BASE_IMAGE" "build/debian13/$BASE_IMAGE"
$ENTER make --old-file=deps --old-file="build/$BASE_IMAGE" tools

if [ $# -gt 0 ]; then
    run "$@"
    exit
fi
mapfile -t core < <(grep -l 'mark\.quick' tests/e2e/test_*.py | grep -v test_kvm)
run "${core[@]}" tests/e2e/test_platforms.py -m 'not soak' -k "quick or $WHOLE_FILES"
mapfile -t cryptography < <(sed -n 's|^test_|tests/e2e/&|p' scripts/debian13/under-fips)
run --fips "${cryptography[@]}" -m 'not soak'
