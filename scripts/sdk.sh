#!/bin/bash
# Builds the Python wheel and the npm package into build/sdk.
source scripts/lib.sh

scripts/test-tools.sh typescript
modules=$PWD/build/test-tools/typescript/node_modules
scratch=$(mktemp -d)
output=$scratch/sdk
trap 'rm -rf "$scratch"' EXIT
cp -r sdk/python sdk/typescript "$scratch"
cp LICENSE "$scratch/python"
cp LICENSE "$scratch/typescript"
mkdir "$output"

/usr/bin/python3 -m pip wheel --quiet --no-index --no-build-isolation --wheel-dir "$output" \
    "$scratch/python"
"$modules/.bin/tsc" --project "$scratch/typescript" --typeRoots "$modules/@types"
npm pack --silent --pack-destination "$output" "$scratch/typescript" >/dev/null
rm -rf build/sdk
mv "$output" build/sdk
say "Built" build/sdk/*
