CALL adopt_rules();

-- A snapshot that has ended is still there only for the collector, or for a hold, which an export must not reveal.
CALL export_by('snapshots', 'ended IS NULL AND workspace_id IN (SELECT id FROM workspaces WHERE member_id = $1)',
               '{chunks,root,archive_digest}');
