#!/bin/sh
# Installs what build.sh made in clean folders, and runs tests/stubs there against a fleet of its own.
#
#   scripts/stubs/test.sh CUSTODY_BINARY [PYTEST_ARGUMENT...]
set -eu
. "$(dirname "$0")/tools.sh"

custody=$(realpath -e "$1")
shift
grpcurl=$("$root/scripts/conda-install.sh" grpcurl grpcurl=1.9)
clean=$(mktemp -d -t custody-stubs-XXXXXX)
mkdir "$clean/bin"
ln -s "$custody" "$clean/bin/custody"
ln -s "$grpcurl/bin/grpcurl" "$root/tests/stubs/stop-service" "$clean/bin"
cp -R "$root/tests/stubs/python" "$root/tests/stubs/typescript" "$clean"

export PATH="$clean/env/bin:$clean/bin:$PATH" CUSTODY_DIR="$clean/fleet" CUSTODY_SOURCE="$root"
export OPENAI_AGENTS_DISABLE_TRACING=1 LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false DO_NOT_TRACK=1
unset CUSTODY_CLAIM CUSTODY_TENANT
trap '[ ! -d "$CUSTODY_DIR" ] || custody down; rm -rf "$clean"' EXIT
trap 'exit 1' HUP INT TERM

python_env "$clean/env" test "$(ls "$packages"/*.whl)[agents,httpx,langchain,langgraph]"
cd "$clean/typescript"
echo '{"private": true, "type": "module"}' >package.json
pinned() { echo "$1@$(node -p "require('$root/proto/typescript/package.json').devDependencies['$1']")"; }
npm install --silent "$packages"/*.tgz "$(pinned ai)" "$(pinned @ai-sdk/openai)"

custody up --with vault
variables=$(custody env)
eval "$variables"

failed=0
node --test --test-concurrency=1 --test-timeout=180000 --test-reporter=spec '*.test.ts' || failed=1
cd "$clean/python"
pytest --quiet --timeout=180 "$@" || failed=1
exit $failed
