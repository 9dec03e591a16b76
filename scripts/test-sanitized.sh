#!/bin/bash
# test-sanitized.sh asan|tsan [PYTEST-ARGUMENT...]: the end-to-end tests, with every program of the
# host under ASan and UBSan, or the daemon under TSan. Any report fails the run.
source scripts/lib.sh

kind=$1
shift
case $kind in
asan)
    folder=build/sanitized sanitizers=address,undefined faults=(overread overflow)
    programs=(build/bin/*)
    ;;
tsan) folder=build/tsan sanitizers=thread faults=(race) programs=(kosa8d) ;;
*) die "'$kind' is neither asan nor tsan" ;;
esac
programs=("${programs[@]##*/}")
scripts/compile.sh "$folder" "canary ${programs[*]}" -Db_sanitize=$sanitizers -Doptimization=1

overlay=$PWD/build/$kind-overlay reports=$PWD/build/$kind-overlay/sanitizer-reports
rm -rf "$overlay"
for name in canary "${programs[@]}"; do
    place "$folder/$name" "$overlay/bin/$name"
done

clear_reports() {
    install -m 666 /dev/null "$reports"
    truncate -s 16M "$reports"
}

# The first 8 bytes are a length.
print_reports() {
    tail -c +9 "$reports" | tr -d '\0'
}

for fault in "${faults[@]}"; do
    clear_reports
    env -i "$overlay/bin/canary" "$fault" 2>/dev/null || true
    print_reports | grep -cE 'Sanitizer|runtime error' >/dev/null ||
        die "the canary's $fault went unreported"
done
clear_reports

export KOSA8_TEST_OVERLAY=$overlay KOSA8_TEST_SANITIZER=$kind
lane=$(printf '%q ' /usr/bin/python3 -I tests/e2e/harness/isolate.py /usr/bin/python3 -m pytest \
    -m 'not soak and not agents' "$@")
status=0
scripts/side-by-side.sh "$lane" "$lane" || status=$?
[ -z "$(print_reports)" ] || { print_reports && die "a sanitizer reported the faults above"; }
exit $status
