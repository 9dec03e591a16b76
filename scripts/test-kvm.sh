#!/bin/bash
# test-kvm.sh [--short | PYTEST-ARGUMENT...]: runs end-to-end tests with KOSA8_ACCEL=kvm, on this
# host if its KVM works and in an emulated machine otherwise. Run `make` first.
cd "$(dirname "$0")/.." || exit
source scripts/lib.sh

unset KOSA8_TEST_CLAIMS # these tests are this run's alone
ISOLATED=(/usr/bin/python3 -I tests/e2e/harness/isolate.py)
SHORT_LIMIT_SECONDS=1200
FULL_LIMIT_SECONDS=5400

limit=$FULL_LIMIT_SECONDS
left_out=()
if [ "$*" = --short ]; then
    limit=$SHORT_LIMIT_SECONDS
    set -- tests/e2e/test_kvm.py -m quick
elif [ $# = 0 ]; then
    set -- tests/e2e/test_{kvm,lifecycle,checkpoints,fork}.py -m 'not soak'
    mapfile -t left_out < <(sed -n 's|^test_|--deselect=tests/e2e/&|p' scripts/kvm/too-slow-nested)
fi
tests=("${ISOLATED[@]}" env KOSA8_ACCEL=kvm /usr/bin/python3 -m pytest --verbose --color=no "$@")

# /dev/kvm can open and still never boot a kernel, so ask the product, as the tests' own user.
kvm_works() {
    "${ISOLATED[@]}" env KOSA8_ACCEL=auto sh -ec '
        test -w /dev/kvm
        kosa8 create --image busybox --json | grep -q "\"accelerator\": *\"kvm\""' 2>/dev/null
}

[ -x build/bin/kosa8d ] || die "kosa8 is not built" "Run 'make test-kvm'."
if ! kvm_works; then
    say "This host has no working KVM, so the tests run in an emulated machine that has"
    exec scripts/kvm/nest.sh "$limit" "${tests[@]}" "${left_out[@]}"
fi
status=0
timeout --kill-after=10 "$limit" "${tests[@]}" || status=$?
[ $status != 124 ] || die "the tests did not finish in $limit seconds"
exit $status
