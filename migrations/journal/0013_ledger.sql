-- `ledger_id` names the database's restore ledger, and `position` counts the segments that it has written there or
-- applied from there. `sealed` is the outbox rows of the next segment, so that every replica writes the same bytes
-- under one number.
--
-- A restore sets `mark` below 0, and to -1 if the search index is missing. `replays` is 1 from then until every tenant
-- is served.
ALTER TABLE installation ADD ledger_id uuid, ADD position bigint NOT NULL DEFAULT 0, ADD sealed bigint[] NOT NULL DEFAULT '{}';
CALL classify('installation', 'evidence', 'ledger_id', 'position', 'sealed');

--   open       It is served.
--   loaded     Its rows have been restored. Nothing may touch them until the journal has applied the ledger.
--   replaying  Erasures and other services' acts are being applied again, and its members are not served.
--   leaving    Another fleet has its data, or is about to.
--   moved      Another fleet serves it.
--   vacated    It came back after a move, but the fleet has since been restored to a time before that.
ALTER TABLE tenants ADD state text NOT NULL DEFAULT 'open'
                        CHECK (state IN ('open', 'loaded', 'replaying', 'leaving', 'moved', 'vacated')),
                    ADD rebuilding boolean NOT NULL DEFAULT false;
CREATE INDEX ON tenants (state) WHERE state <> 'open';
CALL allow('tenants', 'UPDATE (state, rebuilding)');
CALL classify('tenants', 'evidence', 'state', 'rebuilding');

CREATE OR REPLACE FUNCTION is_admitted(tenant uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared(journal.tenant_lock(tenant)) THEN
        RETURN false;
    END IF;
    -- This is a separate statement, so that it sees what the lock's last holder committed.
    RETURN NOT EXISTS (SELECT FROM journal.tenants WHERE id = tenant AND state IN ('loaded', 'leaving'));
END $$;

CREATE OR REPLACE FUNCTION tenants_with_claimable_runs() RETURNS SETOF uuid LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT tenant_id FROM (SELECT tenant_id, wait_time FROM runs
                           WHERE end_time IS NULL AND task_id IS NOT NULL AND wait_time <= now()
                             AND tenant_id NOT IN (SELECT id FROM tenants WHERE state <> 'open') AND is_admitted(tenant_id)
                           ORDER BY wait_time LIMIT 100) AS first
    GROUP BY tenant_id ORDER BY min(wait_time);
END;

-- Returns the tenants in which a restore has runs to end, or tasks to pause.
CREATE FUNCTION tenants_with_open_work() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT tenant_id FROM runs WHERE end_time IS NULL UNION SELECT tenant_id FROM tasks WHERE next_time <= now();
END;

-- A restore can leave a tenant with no administrator, if the last in the backup was demoted by one who was appointed
-- later.
CREATE POLICY administrators ON members FOR SELECT TO CURRENT_USER USING (administrator AND NOT suspended);
CREATE FUNCTION tenants_without_administrator() RETURNS SETOF text LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT name FROM tenants t WHERE state = 'open' AND NOT erased
      AND NOT EXISTS (SELECT FROM members WHERE tenant_id = t.id AND administrator AND NOT suspended) ORDER BY name;
END;

-- For an erasure, when the last backup that held its data expires. NULL if there was no such backup, or one never
-- expires.
ALTER TABLE orders ADD backups_expire_time timestamptz;
CALL classify('orders', 'evidence', 'backups_expire_time');

-- A backup copies the objects that a view `objects_in_FOLDER` names. A file is stored in parts of 4 MiB. A version with
-- a tombstone is left out, since its parts are being removed.
CREATE VIEW objects_in_library WITH (security_invoker) AS
SELECT v.tenant_id, format('library/%s/%s/%s', v.tenant_id, v.id, part) AS key
FROM versions v JOIN items i ON (i.tenant_id, i.id) = (v.tenant_id, v.item_id), generate_series(0, (v.size + 4194303) / 4194304 - 1) AS part
WHERE i.kind IN (RESOURCE_KIND_DOCUMENT(), RESOURCE_KIND_ARTIFACT())
  AND NOT EXISTS (SELECT FROM erased e WHERE (e.tenant_id, e.id) = (v.tenant_id, v.id));
