#!/bin/bash
# test-old-kernel.sh [PYTEST-ARGUMENT...]: runs the confinement tests in a machine that has Debian
# 12's own Linux 6.1, whose Landlock stops neither truncation nor signals. Run `make tools` first.
cd "$(dirname "$0")/.." || exit
source scripts/lib.sh

LIMIT_SECONDS=3600

package=$(apt-cache depends linux-image-amd64 2>/dev/null | grep -o 'linux-image-6\.1\.0-.*' || true)
if [ -z "$package" ]; then
    say "Skipping Linux 6.1: only Debian 12's apt has it"
    exit
fi
unset KOSA8_TEST_CLAIMS # these tests are this run's alone
export OUTER_KERNEL=build/old-kernel
KOSA8_KERNEL=$package scripts/guest/kernel.sh $OUTER_KERNEL
# shellcheck disable=SC2016 # For the shell in that machine.
exec scripts/kvm/nest.sh $LIMIT_SECONDS sh -ec 'uname -r | grep "^6\.1\."; exec "$@"' sh \
    /usr/bin/python3 -I tests/e2e/harness/isolate.py env KOSA8_ACCEL=kvm \
    /usr/bin/python3 -m pytest --verbose --color=no tests/e2e/test_confinement.py "$@"
