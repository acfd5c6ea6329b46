#!/bin/sh
# Unpacks a Debian package, and whatever it needs that this system lacks, into a folder, and prints the folder.
# It changes nothing else on the system, and needs no root. It is for programs that conda-forge does not have.
#
#   scripts/debian-install.sh CACHE PACKAGE
set -eu

[ $# = 2 ] || { echo "usage: debian-install.sh CACHE PACKAGE" >&2; exit 1; }
prefix=$1/debian-$2
umask 022
mkdir -p "$1"
exec 9>>"$1/install.lock"
flock 9

if [ ! -d "$prefix" ]; then
    work=$prefix.partial
    rm -rf "$work"
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/root"
    apt() {
        apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o Debug::NoLocking=1 "$@" >&2
    }
    apt update
    apt install --yes --download-only --reinstall --no-install-recommends -- "$2"
    for package in "$work"/cache/archives/*.deb; do
        dpkg -x "$package" "$work/root"
    done
    mv "$work/root" "$prefix"
    rm -rf "$work"
fi
printf '%s\n' "$prefix"
