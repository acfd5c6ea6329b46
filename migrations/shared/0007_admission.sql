-- A tenant that is being restored or moved is fenced: it gets no new transactions. Whoever restores or moves it takes
-- this lock exclusively, and so first waits for the open ones.
CREATE FUNCTION tenant_lock(tenant uuid) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended('tenant ' || tenant::text, 0);

CREATE FUNCTION is_admitted(tenant uuid) RETURNS boolean LANGUAGE sql
RETURN pg_try_advisory_xact_lock_shared(tenant_lock(tenant));

CREATE FUNCTION admit(tenant uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_admitted(tenant) THEN
        RAISE 'the tenant is fenced' USING ERRCODE = 'CU001';
    END IF;
END $$;

-- Replaces the function from 0003_fairness.sql with one that also skips fenced tenants.
CREATE OR REPLACE FUNCTION claim_outbox(wanted text, most bigint, seconds float8,
                             last_served uuid, skipped uuid[])
RETURNS SETOF outbox LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET enable_bitmapscan = off AS $$
DECLARE
    tenant uuid := last_served;
    tenants uuid[] := '{}';
    wrapped boolean := false;
    taken bigint;
BEGIN
    WHILE cardinality(tenants) < most LOOP
        SELECT tenant_id INTO tenant FROM outbox WHERE consumer = wanted AND tenant_id > tenant AND available_at <= now()
        ORDER BY tenant_id, available_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF NOT FOUND AND NOT wrapped THEN
            wrapped := true;
            SELECT tenant_id INTO tenant FROM outbox WHERE consumer = wanted AND available_at <= now()
            ORDER BY tenant_id, available_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        END IF;
        EXIT WHEN tenant IS NULL OR wrapped AND tenant > last_served;
        IF tenant <> ALL (skipped) AND is_admitted(tenant) THEN
            tenants := tenants || tenant;
        END IF;
    END LOOP;
    FOR place IN 1 .. cardinality(tenants) LOOP
        RETURN QUERY UPDATE outbox SET available_at = now() + make_interval(secs => seconds)
        WHERE id = ANY (ARRAY(SELECT id FROM outbox WHERE consumer = wanted AND tenant_id = tenants[place] AND available_at <= now()
                              ORDER BY available_at LIMIT most / (cardinality(tenants) - place + 1) FOR UPDATE SKIP LOCKED))
        RETURNING *;
        GET DIAGNOSTICS taken = ROW_COUNT;
        most := most - taken;
    END LOOP;
END $$;
