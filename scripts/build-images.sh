#!/bin/sh
# Builds every image that the chart names, and prints their names. It pushes nothing.
#
#   scripts/build-images.sh [REGISTRY]
#
# ENGINE chooses another command than docker, such as podman.
set -eu

cd "$(dirname "$0")/.."
version=$(sed -n 's/^appVersion: //p' helm/custody/Chart.yaml)
for target in journal retrieval sandbox-snapshot audit credential-broker cli evaluation; do
    image=${1:+$1/}custody-$target:$version
    "${ENGINE:-docker}" build --build-arg HF_ENDPOINT --target "$target" --tag "$image" . >&2
    echo "$image"
done
