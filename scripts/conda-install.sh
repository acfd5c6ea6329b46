#!/bin/sh
# Installs pinned conda-forge packages into a prefix under Custody's cache, and prints the prefix.
#
#   scripts/conda-install.sh NAME SPEC...
set -eu

fail() {
    echo "conda-install.sh: $1" >&2
    exit 1
}

[ $# -ge 2 ] || fail "usage: conda-install.sh NAME SPEC..."
name=$1
shift
case $name in
    '' | *[!a-z0-9-]*) fail "NAME must be lower-case letters, digits and hyphens" ;;
esac
for spec; do
    case $spec in
        -* | *[:/]*) fail "a SPEC is a conda-forge package and its version, such as buf=1.66" ;;
    esac
done

if [ -n "${CUSTODY_CACHE:-}" ]; then
    cache=$CUSTODY_CACHE
elif [ "$(id -u)" = 0 ]; then
    cache=/var/cache/custody
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/custody
fi
case $cache in
    /*) ;;
    *) cache=$PWD/$cache ;;
esac

# Other pins get another prefix, so an upgrade never changes the files of a running program.
prefix=$cache/$name-$(printf '%s\n' "$@" | cksum | cut -d ' ' -f 1)

finish_if_installed() {
    if [ -e "$prefix/.installed" ]; then
        printf '%s\n' "$prefix"
        exit 0
    fi
}

# The lock is on descriptor 9, and the system releases it however this script ends.
take_turn() {
    exec 9>>"$cache/install.lock"
    if command -v flock >/dev/null; then
        flock 9
    else
        perl -e 'open(my $lock, ">>&=", 9) or die $!; flock($lock, 2) or die $!'
    fi
}

install_micromamba() {
    echo "Installing micromamba into $cache/micromamba" >&2
    command -v curl >/dev/null || fail "install curl, or one of micromamba, mamba and conda"
    staging=$cache/micromamba.partial
    rm -rf "$staging" "$cache/micromamba"
    mkdir "$staging"
    curl -fsSL -o "$staging/install.sh" https://micro.mamba.pm/install.sh ||
        fail "cannot download micromamba's installer; install micromamba, mamba or conda and try again"
    # With these answers it changes neither a shell's start-up files nor ~/.condarc.
    BIN_FOLDER=$staging INIT_YES=no CONDA_FORGE_YES=no sh "$staging/install.sh" </dev/null >&2
    mv "$staging" "$cache/micromamba"
}

finish_if_installed
# When root runs the fleet, the user nobody runs PostgreSQL from this prefix.
umask 022
mkdir -p "$cache"
take_turn
finish_if_installed

if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    installer=$cache/micromamba/micromamba
    [ -x "$installer" ] || install_micromamba
fi

echo "Installing $* from conda-forge into $prefix" >&2
# A prefix cannot be moved once it is made, so a marker, written last, says that it is whole.
rm -rf "$prefix"
MAMBA_ROOT_PREFIX=$cache/mamba CONDA_PKGS_DIRS=$cache/mamba/pkgs \
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" </dev/null >&2 ||
    fail "$installer could not install $*"
: >"$prefix/.installed"
finish_if_installed
