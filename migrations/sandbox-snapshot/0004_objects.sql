-- A backup copies the objects that a view `objects_in_FOLDER` names.
CREATE VIEW objects_in_snapshots WITH (security_invoker) AS
SELECT tenant_id, format('snapshots/%s/%s/%s', tenant_id, workspace_id, id) AS key FROM packs WHERE state = 'ready';
