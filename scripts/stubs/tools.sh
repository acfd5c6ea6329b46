# Sourced by the scripts beside it: puts pinned Python, uv and Node on the PATH, and names the folders.

root=$(cd "$(dirname "$0")/../.." && pwd)
packages=$root/target/stubs
# Nothing is generated or installed under proto/, where a change would rebuild the workspace.
work=$packages/work

tools=$("$root/scripts/conda-install.sh" stubs python=3.12 uv=0.12 nodejs=24)
export PATH="$tools/bin:$PATH" UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy PYTHONDONTWRITEBYTECODE=1
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false npm_config_loglevel=error
export npm_config_package_lock=false npm_config_ignore_scripts=true npm_config_prefer_offline=true

# python_env FOLDER GROUP [PACKAGE...] installs a dependency group of pyproject.toml in a virtual environment.
python_env() {
    folder=$1 group=$2
    shift 2
    uv venv --quiet --allow-existing --no-project --python "$tools/bin/python" "$folder"
    uv pip install --quiet --python "$folder" --group "$root/proto/python/pyproject.toml:$group" "$@"
}
