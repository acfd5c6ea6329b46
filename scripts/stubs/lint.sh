#!/bin/sh
# Runs mypy and eslint on what build.sh has put together. tsc ran there, and ruff covers the whole repository.
set -eu
. "$(dirname "$0")/tools.sh"

python_env "$work/lint" lint --requirements "$root/proto/python/pyproject.toml"
cd "$work/python"
"$work/lint/bin/mypy" --cache-dir "$work/mypy"

cd "$work/typescript"
rm -rf tests
cp -R "$root/tests/stubs/typescript" tests
node_modules/.bin/eslint --max-warnings 0
