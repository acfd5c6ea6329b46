-- After a restore, calls that are reserved (1) or being sent (2) are found across tenants. This function reaches only such
-- rows, and tells nothing but their tenants.
CREATE POLICY open ON receipts FOR SELECT TO CURRENT_USER USING (status IN (1, 2));
CREATE FUNCTION tenants_with_open_calls() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM receipts WHERE status IN (1, 2);
END;
