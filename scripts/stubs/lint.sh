#!/bin/sh
# Runs mypy and eslint on what build.sh has put together. tsc ran there, and ruff covers the whole repository.
set -eu
. "$(dirname "$0")/tools.sh"

python_env "$work/lint" lint --requirements "$root/proto/python/pyproject.toml"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/custody-mypy
cd "$work/python"
"$work/lint/bin/mypy" --cache-dir "$cache/stubs"
# The benchmarks' peers are too large to install for this, so calls to them go unchecked.
cd "$root"
"$work/lint/bin/mypy" --cache-dir "$cache/bench" --disallow-untyped-defs --ignore-missing-imports tests/bench

cd "$work/typescript"
rm -rf tests
cp -R "$root/tests/stubs/typescript" tests
node_modules/.bin/eslint --max-warnings 0
