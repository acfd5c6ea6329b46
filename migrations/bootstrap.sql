-- Prepares a database for Custody: pgvector, and a schema and two roles for each service.
-- Run it in that database, as a role that may create roles, schemas and the extension.
-- It creates only what is missing, so run it again before each upgrade.
--
-- custody_<schema>_owner runs the migrations, and custody_<schema> serves. Neither has a password:
-- each logs in by a certificate with its name, or by a password that you give it.

BEGIN;

DO $$
BEGIN
    IF current_setting('server_version_num')::integer < 160000 THEN
        RAISE 'Custody needs PostgreSQL 16 or later';
    END IF;
END $$;

CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;

DO $$
DECLARE
    service text;
    owner text;
    name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector' AND extnamespace = 'public'::regnamespace
                                              AND string_to_array(extversion, '.')::integer[] >= '{0,8}') THEN
        RAISE 'Custody needs pgvector 0.8 or later, in the schema public'
        USING HINT = 'Run ALTER EXTENSION vector UPDATE, or ALTER EXTENSION vector SET SCHEMA public.';
    END IF;
    FOREACH service IN ARRAY ARRAY['journal', 'retrieval', 'sandbox_snapshot', 'audit', 'credential_broker'] LOOP
        owner := 'custody_' || service || '_owner';
        FOREACH name IN ARRAY ARRAY['custody_' || service, owner] LOOP
            IF to_regrole(name) IS NULL THEN
                EXECUTE format('CREATE ROLE %I LOGIN', name);
            END IF;
            EXECUTE format('ALTER ROLE %I IN DATABASE %I SET search_path = %I, public',
                           name, current_database(), service);
        END LOOP;

        IF to_regnamespace(service) IS NULL THEN
            -- The administrator of a managed database is no superuser, and needs this to give a schema away.
            IF NOT pg_has_role(owner, 'USAGE') THEN
                EXECUTE format('GRANT %I TO CURRENT_USER', owner);
            END IF;
            EXECUTE format('CREATE SCHEMA %I AUTHORIZATION %I', service, owner);
            EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', service, 'custody_' || service);
        END IF;
    END LOOP;
END $$;

COMMIT;
