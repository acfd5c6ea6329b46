#!/bin/bash
# Runs the tests, which `make test` has built.
#
#   scripts/test.sh [--quick] [AREA]
#
# An area is chart, crates, stubs, or the start of a contract test's name, such as journal or drills::failover.
set -euo pipefail
cd "$(dirname "$0")/.."

skip=()
if [ "${1:-}" = --quick ]; then
    # The drills, and the tests that go through every RPC, limit, setting or release.
    for slow in drills:: {library,lifecycle}::model:: reference::settings:: runtime::{bounds,fixed_limits,limits,malformed,released,walk}::; do
        skip+=(--skip "$slow")
    done
    shift
fi
area=${1:-}

cargo=(cargo test --locked --workspace --no-fail-fast)

run() {
    local timed=(scripts/timed.sh "test $1")
    case $1 in
    # Most of these tests wait for something, so more run at once than there are cores.
    contract) "${timed[@]}" "${cargo[@]}" --test contract -- --test-threads=6 "${skip[@]}" "${@:2}" ;;
    chart) "${timed[@]}" "${cargo[@]}" --test chart -- --test-threads=3 "${skip[@]}" ;;
    crates)
        local targets
        targets=$(find crates/*/tests -mindepth 1 -maxdepth 1 -printf '--test=%f\n' | sed 's/\.rs$//')
        "${timed[@]}" "${cargo[@]}" --lib $targets && "${cargo[@]}" --doc
        ;;
    stubs) "${timed[@]}" make --no-print-directory run-stubs-tests ;;
    esac
}

case $area in
chart | crates | stubs) run "$area" ;;
?*)
    names=$("${cargo[@]}" --quiet --test contract -- --list | sed -n 's/: test$//p' | awk -v area="$area" 'index($0, area) == 1')
    if [ -z "$names" ]; then
        echo "there is no area $area; name chart, crates, stubs, or a folder of tests/contract" >&2
        exit 2
    fi
    run contract --exact $names
    ;;
*)
    # The other areas run beside the contract tests, and their output comes after.
    others=$(mktemp)
    trap 'rm -f "$others"' EXIT
    (
        failed=0
        for other in chart crates $([ ${#skip[@]} -gt 0 ] || echo stubs); do
            run "$other" || failed=1
        done
        exit $failed
    ) >"$others" 2>&1 &
    failed=0
    run contract || failed=1
    wait $! || failed=1
    cat "$others"
    exit $failed
    ;;
esac
