-- Makes each queue fair between tenants, and counts each row's failures.

-- `failures` counts consecutive failures, apart from outages. A row that has been given up has 'infinity' as its
-- available_at, and the time when it was given up as its due_time.
ALTER TABLE outbox ADD failures integer NOT NULL DEFAULT 0;
CALL allow('outbox', 'UPDATE (failures, due_time)');
CALL classify('outbox', 'evidence', 'failures');

DROP INDEX outbox_consumer_available_at_idx;
CREATE INDEX ON outbox (consumer, tenant_id, available_at);
CREATE INDEX outbox_given_up ON outbox (consumer, tenant_id, item) WHERE available_at = 'infinity';

-- Leases rows, shared evenly among the tenants that have some, and each tenant's oldest first. It starts with the
-- tenant that follows `last_served`, and leaves out those in `skipped`. The planner settings force an index scan: a
-- queue is usually empty, and a plan made then would sort the whole backlog for each lease.
DROP FUNCTION claim_outbox;
CREATE FUNCTION claim_outbox(wanted text, most bigint, seconds float8,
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
        IF tenant <> ALL (skipped) THEN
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
