#!/bin/sh
# PostgreSQL, with Custody's roles and schemas. Over the network it takes only certificates.
#
#   postgres.sh ADDRESS:PORT
set -eu

export PGDATA=/data/postgres PGHOST=/tmp PGPORT="${1##*:}" PGUSER=postgres LC_ALL=C

# The folder gets its name only when it is whole.
if [ ! -d "$PGDATA" ]; then
    rm -rf "$PGDATA.partial"
    initdb --pgdata "$PGDATA.partial" --username postgres --auth reject --encoding UTF8 --no-instructions \
        --locale C --locale-provider builtin --builtin-locale C.UTF-8
    echo 'CREATE DATABASE custody' | postgres --single -D "$PGDATA.partial" -c exit_on_error=on postgres
    mv "$PGDATA.partial" "$PGDATA"
fi
# A volume gives the group rights that PostgreSQL refuses.
chmod 700 "$PGDATA"
install -m 600 /etc/custody/tls/tls.key /tmp/tls.key
# No other server can have this volume, and in a new container the old pid can be anyone's.
rm -f "$PGDATA/postmaster.pid" /tmp/.s.PGSQL.*

cat >"$PGDATA/pg_hba.conf" <<END
local all postgres trust
hostssl all all all cert
END
# Statements, their parameters and their errors can quote content, so none is logged.
cat >"$PGDATA/postgresql.conf" <<END
unix_socket_directories = '/tmp'
ssl = on
ssl_cert_file = '/etc/custody/tls/tls.crt'
ssl_key_file = '/tmp/tls.key'
ssl_ca_file = '/etc/custody/tls/ca.crt'
max_connections = 300
jit = off
log_min_messages = log
log_min_error_statement = panic
log_error_verbosity = terse
END

custody db bootstrap --output /tmp/bootstrap.sql
pg_ctl start --timeout 300 --options "-c listen_addresses=''"
psql --no-psqlrc --quiet --set ON_ERROR_STOP=on --dbname custody --file /tmp/bootstrap.sql
pg_ctl stop

postgres -h "${1%:*}" &
server=$!
# On SIGTERM it would wait for its clients to leave.
trap 'kill -INT "$server"; wait "$server"; exit' TERM
wait "$server"
