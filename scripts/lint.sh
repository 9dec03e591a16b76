#!/bin/bash
# lint.sh [FILE...]: every check, on those files or on all. Reports all that fail.
source scripts/lib.sh

if [ $# -gt 0 ]; then
    files=$(find "$@" -type f | sort -u)
else
    files=$(find .ci bench console examples packaging scripts sdk src tests -type f ! -path '*/corpus/*' ! -path '*/fixtures/*')
fi
failed=()

# check NAME PATTERN XARGS-ARGUMENT...: runs a tool on the files that match, if any do.
check() {
    local name=$1 matching
    matching=$(grep -E "$2" <<<"$files") || return 0
    shift 2
    say "$name"
    xargs -d '\n' "$@" <<<"$matching" || failed+=("$name")
}

# Debian 12 has no ruff, but conda-forge does.
find_ruff() {
    local prefix=$CACHE/ruff
    command -v ruff && return
    if [ ! -x "$prefix/bin/ruff" ]; then
        command -v micromamba >/dev/null || return 0
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge ruff=0.16 >&2 ||
            [ "${CI:-}" != true ] || die "micromamba could not install ruff"
    fi
    [ ! -x "$prefix/bin/ruff" ] || echo "$prefix/bin/ruff"
}

say "layers and banned functions"
/usr/bin/python3 scripts/check_source.py src || failed+=(layers)
check clang-format '\.[ch]$' clang-format --dry-run --Werror
check shellcheck '\.(ba)?sh$|^\.ci/run$' shellcheck --external-sources

ruff=$(find_ruff)
if [ -n "$ruff" ]; then
    check "ruff check" '\.py$' "$ruff" check --quiet --output-format=concise
    check "ruff format" '\.py$' "$ruff" format --quiet --check
else
    say "Skipping ruff: it is not installed, and no micromamba could install it"
fi
check mypy '^(bench|examples|scripts|sdk)/.*\.py$|/isolate\.py$' /usr/bin/python3 -m mypy

if grep -qE '\.(ts|m?js|css|html)$' <<<"$files"; then
    scripts/test-tools.sh typescript
    check prettier '\.(ts|m?js|css|html)$' build/test-tools/typescript/node_modules/.bin/prettier \
        --print-width 100 --log-level warn --check
fi

scripts/compile.sh build/obj middleware.pb-c.h >/dev/null
check clang-tidy '\.c$' -P "$(nproc)" -n 8 \
    clang-tidy -p build/obj --quiet --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-error

[ ${#failed[@]} = 0 ] || die "these checks failed: ${failed[*]}"
