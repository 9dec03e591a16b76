#!/bin/bash
# side-by-side.sh COMMAND...: runs shell commands at once, and numbers their lines. Fails if any does.
# End-to-end runs among them share out the test files, through the folder in KOSA8_TEST_CLAIMS.
source scripts/lib.sh

KOSA8_TEST_CLAIMS=$(mktemp -d /tmp/k8claims.XXXXXX)
export KOSA8_TEST_CLAIMS
trap 'rm -rf "$KOSA8_TEST_CLAIMS"' EXIT
chmod 1777 "$KOSA8_TEST_CLAIMS" # the tests may run as another user

pids=()
for ((lane = 1; lane <= $#; lane++)); do
    (
        trap - INT # which a background job would otherwise ignore
        bash -c "${!lane}" 2>&1 | sed -u "s/^/$lane| /"
    ) &
    pids+=($!)
done
failed=()
for ((lane = 1; lane <= $#; lane++)); do
    wait "${pids[lane - 1]}" || failed+=("$lane")
done
[ ${#failed[@]} = 0 ] || die "these lanes failed: ${failed[*]}" "See the lines with that number."
