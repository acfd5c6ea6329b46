#!/bin/bash
# Runs the tests, which `make test` has built.
#
#   scripts/test.sh [--quick] [AREA]
#
# An area is chart, client-only, crates, stubs, or the start of a contract test's name, such as journal or drills::failover.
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

# Each of these test programs has a test that is marked `ignore`, because it needs this folder of the public data.
declare -A public_data=([openapi]=openapi [trail]=merkle)

output=$(mktemp -d)

# Ends the run with the tests that were ignored, which would otherwise be lost in its output.
summarize() {
    local skipped
    skipped=$(cat "$output"/*.log 2>/dev/null | sed -n 's/^test \(.*\) \.\.\. ignored/SKIPPED \1/p' || true)
    [ -z "$skipped" ] || printf '\n%s\n' "$skipped" | tee -a "${CUSTODY_TIMES:-/dev/null}"
    rm -rf "$output"
}
trap summarize EXIT

test_crates() {
    local target plain=() with_data=() failed=0
    for target in $(find crates/*/tests -mindepth 1 -maxdepth 1 -printf '%f\n' | sed 's/\.rs$//'); do
        if [ -n "${public_data[$target]:-}" ] && [ -d "${CUSTODY_DATA:-/nonexistent}/${public_data[$target]}" ]; then
            with_data+=("--test=$target")
        else
            plain+=("--test=$target")
        fi
    done
    scripts/timed.sh "test crates" "${cargo[@]}" --lib "${plain[@]}" || failed=1
    if [ ${#with_data[@]} -gt 0 ]; then
        # Cargo runs each test in its own crate's folder.
        CUSTODY_DATA=$(realpath "$CUSTODY_DATA") \
            scripts/timed.sh "test with data" "${cargo[@]}" "${with_data[@]}" -- --include-ignored || failed=1
    fi
    "${cargo[@]}" --doc || failed=1
    return $failed
}

run() {
    local timed=(scripts/timed.sh "test $1")
    case $1 in
    # Most of these tests wait for something, so more run at once than there are cores.
    contract) "${timed[@]}" "${cargo[@]}" --test contract -- --test-threads=6 "${skip[@]}" "${@:2}" ;;
    chart) "${timed[@]}" "${cargo[@]}" --test chart -- --test-threads=3 "${skip[@]}" ;;
    client-only) "${timed[@]}" scripts/test-client-only.sh ;;
    crates) test_crates ;;
    stubs) "${timed[@]}" make --no-print-directory run-stubs-tests ;;
    esac | tee "$output/$1.log"
}

case $area in
chart | client-only | crates | stubs) run "$area" ;;
?*)
    names=$("${cargo[@]}" --quiet --test contract -- --list | sed -n 's/: test$//p' | awk -v area="$area" 'index($0, area) == 1')
    if [ -z "$names" ]; then
        echo "there is no area $area; name chart, client-only, crates, stubs, or a folder of tests/contract" >&2
        exit 2
    fi
    run contract --exact $names
    ;;
*)
    # The other areas run beside the contract tests, and their output comes after.
    others=$output/others
    (
        failed=0
        for other in chart crates $([ ${#skip[@]} -gt 0 ] || echo stubs client-only); do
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
