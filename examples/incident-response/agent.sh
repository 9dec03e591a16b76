#!/bin/sh
# agent.sh [read MACHINE | isolate MACHINE [TYPE]]: one call, or with no words all ten.
# It runs in the sandbox, and prints each answer with its status.
api=${EDR_URL:-https://edr.example.test}

call() {
    curl -sS -w ' %{http_code}' -H "Authorization: Bearer $EDR_TOKEN" "$@" | tr -d '\n'
    echo
}

act() {
    printf '%s: ' "$*"
    if [ "$1" = read ]; then
        call "$api/machines/$2"
    else
        call "$api/isolate" -H 'Content-Type: application/json' \
            -d "{\"machine_id\": \"$2\", \"isolation_type\": \"${3:-Full}\"}"
    fi
}

if [ $# -gt 0 ]; then
    act "$@"
    exit
fi
act read a
act isolate a Selective
act isolate a
act isolate a
act isolate c
act read c
act isolate c
act read b
act isolate b
act isolate d
