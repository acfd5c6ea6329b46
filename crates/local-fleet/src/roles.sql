-- Run by psql as the superuser each time the fleet comes up. It creates only what is missing.

SELECT format('CREATE DATABASE %I', :'database')
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database') \gexec

\connect :database
BEGIN;
CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;

SELECT format('CREATE ROLE %I LOGIN', name),
       format('ALTER ROLE %I SET search_path = %I, public', name, service)
FROM string_to_table(:'services', ',') AS service,
     unnest(ARRAY['custody_' || service, 'custody_' || service || '_owner']) AS name
WHERE to_regrole(name) IS NULL \gexec

SELECT format('CREATE SCHEMA %I AUTHORIZATION %I', service, 'custody_' || service || '_owner'),
       format('GRANT USAGE ON SCHEMA %I TO %I', service, 'custody_' || service)
FROM string_to_table(:'services', ',') AS service
WHERE to_regnamespace(service) IS NULL \gexec

COMMIT;
