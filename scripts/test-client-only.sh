#!/bin/bash
# Builds the `custody` command with --no-default-features, and uses it against a fleet that the full command starts.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
full=$target/debug/custody-under-test
client=$target/client-only/debug/custody

# A build of the whole workspace keeps the libraries' features as the tests have them, so only the command is compiled again.
# The program goes to a folder of its own, so that it does not replace the one that `make demo` built.
CARGO_BUILD_BUILD_DIR=$target CARGO_TARGET_DIR=$target/client-only \
    cargo build --locked --workspace --profile test --no-default-features --bin custody

# expect TEXT COMMAND...: the command must succeed, and print the text.
expect() {
    local printed
    printed=$("${@:2}" 2>&1) && [[ $printed == *"$1"* ]] && return
    printf '`%s` should have succeeded and printed "%s". It printed:\n%s\n' "${*:2}" "$1" "$printed" >&2
    exit 1
}

fails() {
    ! "$@"
}

dir=$(mktemp -d -p "${CUSTODY_FLEETS_IN:-${TMPDIR:-/tmp}}" custody-test-XXXXXX)
trap '[ ! -e "$dir/fleet.json" ] || "$full" down --dir "$dir" >/dev/null; rm -rf "$dir"' EXIT
trap 'exit 1' HUP INT TERM
unset CUSTODY_CLAIM

expect "embeds no services" fails "$client" up --no-model --dir "$dir"
expect "unrecognized subcommand" fails "$client" backup --help

expect "is ready" "$full" up --no-model --dir "$dir"
variables=$("$full" env --dir "$dir")
eval "$variables"

chat=$("$client" chat create --title Launch --as designer)
"$client" chat import "$chat" - --as designer <<<'{"role": "user", "content": "the launch moved to March"}'
expect "the launch moved to March" "$client" chat read "$chat" --as designer
expect local "$client" tenant list
