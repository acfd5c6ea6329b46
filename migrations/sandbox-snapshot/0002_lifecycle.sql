CREATE INDEX ON workspaces (tenant_id, member_id);

CREATE FUNCTION is_held(one workspaces, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[one.tenant_id, one.member_id, one.conversation_id] && held;

-- Those of any of these members or conversations, less those that are held.
CREATE FUNCTION workspaces_of(ids uuid[], held uuid[]) RETURNS TABLE (id uuid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id FROM workspaces w WHERE (member_id = ANY (ids) OR conversation_id = ANY (ids)) AND NOT is_held(w, held);
END;

CREATE FUNCTION erasure_rules() RETURNS TABLE (subjects text[], relation text, action text, predicate text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT string_to_array(subjects, ' '), relation, action, predicate FROM (VALUES
        ('member conversations expired_conversations', 'packs', 'own',
         'workspace_id IN (SELECT id FROM workspaces_of($1, $2))'),
        ('tenant', 'packs', 'own', 'true'),
        ('member conversations expired_conversations', 'saves', 'remove',
         'workspace_id IN (SELECT id FROM workspaces_of($1, $2))'),
        ('member conversations expired_conversations', 'snapshots', 'remove',
         'workspace_id IN (SELECT id FROM workspaces_of($1, $2))'),
        ('member conversations expired_conversations', 'schedule', 'remove',
         'workspace_id IN (SELECT id FROM workspaces_of($1, $2))'),
        ('member conversations expired_conversations', 'workspaces', 'remove',
         'id IN (SELECT id FROM workspaces_of($1, $2))'),
        ('member', 'requests', 'remove', 'caller_id = ANY ($1)'),
        ('snapshots', 'snapshots', 'own',
         'ended IS NULL AND create_time < $3 AND workspace_id IN (
              SELECT id FROM workspaces w WHERE NOT is_held(w, $2))')
    ) AS rules (subjects, relation, action, predicate);
END;

CREATE FUNCTION export_rules() RETURNS TABLE (relation text, predicate text, hidden text[], decoded jsonb)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT relation, predicate, hidden::text[], decoded::jsonb FROM (VALUES
        ('workspaces', 'member_id = $1', '{last_chunk}', '{}'),
        ('snapshots',
         'workspace_id IN (SELECT id FROM workspaces WHERE member_id = $1)', '{chunks,root,archive_digest}', '{}')
    ) AS rules (relation, predicate, hidden, decoded);
END;
