-- After a restore, calls that are reserved or being sent are found across tenants. This function reaches only such
-- rows, and tells nothing but their tenants.
CREATE POLICY open ON receipts FOR SELECT TO CURRENT_USER USING (status IN (CALL_STATUS_RESERVED(), CALL_STATUS_SENDING()));
CREATE FUNCTION tenants_with_open_calls() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM receipts WHERE status IN (CALL_STATUS_RESERVED(), CALL_STATUS_SENDING());
END;
