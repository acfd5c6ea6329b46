-- What the runtime needs in every service's schema. It runs before the service's own migrations,
-- as the schema's owner, with that schema first on the search path.

-- The tenant that the transaction began for. Outside one it is NULL, which matches no row.
CREATE FUNCTION current_tenant() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('custody.tenant', true), '')::uuid;

-- Gives the service's role these privileges. A table given no UPDATE or DELETE is append-only.
CREATE PROCEDURE allow(relation regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('GRANT %s ON %s TO %I', privileges, relation, 'custody_' || current_schema());
END $$;

-- Confines every role, the owner too, to the current tenant's rows.
CREATE PROCEDURE isolate(relation regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY,
                    ALTER tenant_id SET DEFAULT current_tenant()', relation);
    EXECUTE format('CREATE POLICY tenant ON %s USING (tenant_id = current_tenant())', relation);
END $$;

-- Records the class of columns as their comment. docs/architecture.md defines the classes.
CREATE PROCEDURE classify(relation regclass, class text, VARIADIC columns text[]) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY columns LOOP
        EXECUTE format('COMMENT ON COLUMN %s.%I IS %L', relation, name, class);
    END LOOP;
END $$;

-- A queue of ids. Its consumers serve all tenants, so it has no row-level security.
CREATE TABLE outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id    uuid NOT NULL DEFAULT current_tenant(),
    consumer     text NOT NULL,
    -- A protobuf message of ids, enums and counts.
    item         bytea NOT NULL,
    -- Lag counts from here.
    due_time     timestamptz NOT NULL DEFAULT now(),
    -- A claim moves this to the end of its lease.
    available_at timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
CREATE INDEX ON outbox (consumer, available_at);
CALL allow('outbox', 'SELECT, INSERT, UPDATE (available_at), DELETE');
CALL classify('outbox', 'id', 'id', 'tenant_id', 'item');
CALL classify('outbox', 'evidence', 'consumer', 'due_time', 'available_at');

-- Leases the rows that have waited longest. A queue is mostly empty, and a plan made then would sort a whole backlog for each claim.
CREATE FUNCTION claim_outbox(wanted text, most bigint, seconds float8) RETURNS SETOF outbox LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY UPDATE outbox SET available_at = now() + make_interval(secs => seconds)
    WHERE id = ANY (ARRAY(SELECT id FROM outbox WHERE consumer = wanted AND available_at <= now()
                          ORDER BY available_at LIMIT most FOR UPDATE SKIP LOCKED))
    RETURNING *;
END $$;

-- Writes that succeeded, so that a repeat can be answered with what the first call made.
CREATE TABLE requests (
    tenant_id   uuid NOT NULL,
    caller_id   uuid NOT NULL,
    -- A hash of the RPC's name and the request id.
    key         uuid NOT NULL,
    -- Of the request after redaction.
    digest      bytea NOT NULL,
    made_ids    uuid[] NOT NULL,
    made_number bigint NOT NULL,
    expire_time timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, caller_id, key)
);
CREATE INDEX ON requests (expire_time);
CALL isolate('requests');
CALL allow('requests', 'SELECT, INSERT');
CALL classify('requests', 'id', 'tenant_id', 'caller_id', 'key', 'made_ids');
CALL classify('requests', 'content', 'digest');
CALL classify('requests', 'evidence', 'made_number', 'expire_time');

-- The one way that a service removes request records: it reaches every tenant, but only rows
-- that have expired, and tells nothing but their number.
CREATE POLICY expired ON requests TO CURRENT_USER USING (expire_time < now());
CREATE FUNCTION remove_expired_requests(most integer) RETURNS bigint LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH removed AS (
        DELETE FROM requests WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM requests WHERE expire_time < now() LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    SELECT count(*) FROM removed;
END;

-- For a service that writes for claims: the highest fence that it has seen for each task, and for
-- each conversation's turns.
CREATE PROCEDURE create_fences() LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE fences (
        tenant_id uuid NOT NULL,
        lane_id   uuid NOT NULL,
        number    bigint NOT NULL,
        PRIMARY KEY (tenant_id, lane_id)
    );
    CALL isolate('fences');
    CALL allow('fences', 'SELECT, INSERT, UPDATE (number)');
    CALL classify('fences', 'id', 'tenant_id', 'lane_id');
    CALL classify('fences', 'evidence', 'number');
END $$;

CALL allow('_shared_migrations', 'SELECT');
