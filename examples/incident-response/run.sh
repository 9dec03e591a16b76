#!/bin/bash
# run.sh [RULES]: makes the ten calls from a new sandbox to api.py on this host's loopback.
set -euo pipefail
here=$(dirname "$0")
kosa8=${KOSA8:-kosa8}
host=host.kosa8.internal
work=$(mktemp -d)
export EDR_TOKEN=example-$RANDOM$RANDOM

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj "/CN=$host" \
    -addext "subjectAltName=DNS:$host" -keyout "$work/key" -out "$work/certificate" 2>/dev/null
coproc API { exec python3 "$here/api.py" 0 "$work/certificate" "$work/key" 2>"$work/log"; }
api=$API_PID
trap 'kill "$api"; rm -r "$work"' EXIT
read -r port <&"${API[0]}"
sed "s/edr.example.test/$host/" "${1:-$here/rules.yaml}" >"$work/rules.yaml"

SSL_CERT_FILE=$work/certificate "$kosa8" run -i --rm --no-workspace --rules "$work/rules.yaml" \
    --secret "EDR_TOKEN@$host:$port" --egress-allow "host:$port" \
    -e "EDR_URL=https://$host:$port" \
    -e CURL_CA_BUNDLE=/usr/local/share/ca-certificates/kosa8.crt -- sh <"$here/agent.sh"
echo "Isolations that reached the API: $(grep -c 'POST /isolate' "$work/log")"
