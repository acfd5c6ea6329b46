#!/bin/sh
# Has PostgreSQL describe every query in the source, and writes the answers to .sqlx/.
# With --check it only compares. `make sqlx` runs it beside a database with empty schemas.
set -eu

schemas=
for folder in migrations/*/; do
    service=$(basename "$folder" | tr - _)
    [ "$service" != shared ] || continue
    schemas=$schemas$service,
    {
        echo "SET search_path = $service, public; CREATE TABLE _migrations (); CREATE TABLE _shared_migrations ();"
        cat migrations/shared/*.sql "$folder"*.sql
    } | "$PSQL" --no-psqlrc --quiet --set=ON_ERROR_STOP=on --dbname "$DATABASE_URL"
done
# The runtime's queries name no schema, so they find their tables in the first.
"$PSQL" --no-psqlrc --quiet --dbname "$DATABASE_URL" --command "ALTER ROLE postgres SET search_path = ${schemas}public"

described=$(mktemp -d)
trap 'rm -rf "$described"' EXIT
# A query is described only when its crate is compiled, and every service depends on this one. It compiles
# everything as the tests do, so that they need not do it again.
touch crates/runtime/src/lib.rs
SQLX_OFFLINE=false SQLX_OFFLINE_DIR=$described \
    cargo build --locked --workspace --profile test --bins --tests --examples --bench bench

if [ "${1:-}" = --check ]; then
    diff -r .sqlx "$described" || { echo ".sqlx/ is out of date; run make sqlx" >&2; exit 1; }
else
    rm -f .sqlx/*.json
    cp "$described"/*.json .sqlx/
fi
