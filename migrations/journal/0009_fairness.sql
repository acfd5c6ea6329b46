-- These functions skip the rows that the caller has paused because they keep failing. Such rows are the oldest, so a
-- thousand of them would hide every other tenant's.
DROP FUNCTION tenants_with_expired_runs, tenants_with_due_tasks;

CREATE FUNCTION tenants_with_expired_runs(paused uuid[]) RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM (SELECT tenant_id FROM runs
                                    WHERE end_time IS NULL AND expire_time <= now() AND id NOT IN (SELECT unnest(paused))
                                    ORDER BY expire_time LIMIT 1000) AS first;
END;

CREATE FUNCTION tenants_with_due_tasks(paused uuid[]) RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM (SELECT tenant_id FROM tasks WHERE next_time <= now() AND id NOT IN (SELECT unnest(paused))
                                    ORDER BY next_time LIMIT 1000) AS first;
END;
