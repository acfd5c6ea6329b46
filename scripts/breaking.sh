#!/bin/sh
# Fails if the protos break a release in tests/released. Its argument is the buf program.
set -eu
buf=$1
cd "$(dirname "$0")/.."

# Prints what buf finds, without the line and the column. buf exits with 100 if it finds anything.
findings() {
    found=$("$buf" breaking proto "$@") || [ $? -eq 100 ] || return
    printf '%s\n' "$found" | sed -E 's/:[0-9]+:[0-9]+:/: /'
}

for release in tests/released/*/api.binpb; do
    # The public API may not change, except that the fleet's own RPCs have left it.
    found=$(findings --against "$release")
    if printf '%s\n' "$found" | grep . | grep -vxFf proto/moved-to-fleet.txt; then
        echo "These changes break $release" >&2
        exit 1
    fi
    # The fleet's package may lose RPCs and change names. Backups and the ledger hold its messages, so they must still decode.
    "$buf" breaking proto --against "$release" \
        --config '{"version": "v2", "modules": [{"path": "proto"}], "breaking": {"use": ["WIRE"]}}'
done
