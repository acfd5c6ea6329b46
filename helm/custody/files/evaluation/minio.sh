#!/bin/sh
# MinIO, with one user and the bucket `custody`.
#
#   minio.sh ADDRESS:PORT
set -eu

# It takes a folder for a bucket, and finds its certificate by these names.
mkdir -p /data/objects/custody /tmp/certs
ln -sf /etc/custody/tls/tls.crt /tmp/certs/public.crt
ln -sf /etc/custody/tls/tls.key /tmp/certs/private.key

MINIO_ROOT_USER=$(cat /etc/custody/minio/user)
MINIO_ROOT_PASSWORD=$(cat /etc/custody/minio/password)
export MINIO_ROOT_USER MINIO_ROOT_PASSWORD HOME=/tmp MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off
# Its greeting can hold the credentials.
exec minio server --quiet --address "$1" --certs-dir /tmp/certs /data/objects
