-- Which rows belong to what, for erasure, clean-up and export. migrations/shared/0002_lifecycle.sql gives the form.

CREATE INDEX ON entries (tenant_id, author_id, conversation_id, sequence);
CREATE INDEX ON entries (tenant_id, conversation_id, sequence) WHERE kind = 'summary';
CREATE INDEX ON allowances (tenant_id, resource_id);
CREATE INDEX ON claims (tenant_id, run_id);
CREATE INDEX ON collected (tenant_id, item_id);
CREATE INDEX ON notifications (tenant_id, grant_id);
CREATE INDEX ON occurrences (tenant_id, member_id);
CREATE INDEX ON run_files (tenant_id, item_id);
CREATE INDEX ON run_grants (tenant_id, member_id);
CREATE INDEX ON runs (tenant_id, grant_id);
CREATE INDEX ON steps (tenant_id, member_id);
CREATE INDEX ON tasks (tenant_id, grant_id);

CREATE FUNCTION erasure_rules() RETURNS TABLE (subjects text[], relation text, action text, predicate text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT string_to_array(subjects, ' '), relation, action, predicate FROM (VALUES
        ('conversations expired_conversations items', 'notifications', 'remove',
         'member_id <> ALL ($2) AND grant_id IN (SELECT grant_id FROM allowances WHERE resource_id = ANY ($1))'),
        ('entries', 'notifications', 'remove',
         'member_id <> ALL ($2) AND grant_id IN (SELECT grant_id FROM allowances WHERE resource_id = $4)'),
        ('conversations', 'steps', 'remove', 'run_id IN (SELECT id FROM runs WHERE lane_id = ANY ($1))'),
        ('conversations', 'turn_inputs', 'remove', 'run_id IN (SELECT id FROM runs WHERE lane_id = ANY ($1))'),
        ('conversations', 'claims', 'remove', 'run_id IN (SELECT id FROM runs WHERE lane_id = ANY ($1))'),
        ('conversations', 'run_files', 'remove', 'run_id IN (SELECT id FROM runs WHERE lane_id = ANY ($1))'),
        ('conversations', 'runs', 'remove', 'lane_id = ANY ($1)'),
        ('conversations expired_conversations items', 'pointers', 'remove', 'resource_id = ANY ($1)'),
        ('conversations expired_conversations', 'attachments', 'remove', 'conversation_id = ANY ($1)'),
        ('conversations expired_conversations', 'entries', 'remove', 'conversation_id = ANY ($1)'),
        ('conversations expired_conversations', 'grants', 'remove', 'conversation_id = ANY ($1)'),
        ('conversations expired_conversations', 'conversations', 'remove', 'id = ANY ($1)'),
        ('items', 'allowances', 'remove', 'resource_id = ANY ($1)'),
        ('items', 'run_files', 'remove', 'item_id = ANY ($1)'),
        ('items', 'attachments', 'remove', 'item_id = ANY ($1)'),
        ('items', 'links', 'remove', 'item_id = ANY ($1)'),
        ('items', 'shares', 'remove', 'item_id = ANY ($1)'),
        ('items', 'collected', 'remove', 'item_id = ANY ($1) OR collection_id = ANY ($1)'),
        ('items', 'versions', 'remove', 'item_id = ANY ($1)'),
        ('items', 'items', 'remove', 'id = ANY ($1)'),
        ('projects', 'projects', 'remove', 'id = ANY ($1)'),
        ('projects', 'project_events', 'remove', 'project_id = ANY ($1) AND NOT (source_ids || tenant_id) && $2'),
        ('member conversations', 'project_events', 'remove', 'source_ids && $1 AND NOT (source_ids || tenant_id) && $2'),
        ('project_logs', 'project_events', 'remove', 'create_time < $3 AND NOT (source_ids || tenant_id) && $2'),
        ('released', 'project_events', 'remove',
         'NOT EXISTS (SELECT FROM projects WHERE id = t.project_id) AND NOT (source_ids || tenant_id) && $2'),
        ('member projects conversations expired_conversations', 'agent_rules', 'remove',
         'ARRAY[author_id, scope_id] && $1 AND NOT ARRAY[tenant_id, author_id, scope_id] && $2'),
        ('released', 'agent_rules', 'remove',
         'level = 2 AND NOT EXISTS (SELECT FROM projects WHERE id = t.scope_id) AND NOT ARRAY[tenant_id, author_id, scope_id] && $2'),
        ('member', 'tasks', 'remove', 'member_id = ANY ($1)'),
        ('member', 'notifications', 'remove', 'member_id = ANY ($1)'),
        ('member', 'occurrences', 'remove', 'member_id = ANY ($1)'),
        ('member', 'steps', 'remove', 'member_id = ANY ($1) AND run_id NOT IN (SELECT id FROM held_runs($1, $2))'),
        ('member', 'turn_inputs', 'remove', 'member_id = ANY ($1) AND run_id NOT IN (SELECT id FROM held_runs($1, $2))'),
        ('member', 'claims', 'remove',
         'run_id IN (SELECT id FROM runs WHERE member_id = ANY ($1) EXCEPT SELECT id FROM held_runs($1, $2))'),
        ('member', 'run_files', 'remove',
         'run_id IN (SELECT id FROM runs WHERE member_id = ANY ($1) EXCEPT SELECT id FROM held_runs($1, $2))'),
        ('member', 'runs', 'remove', 'member_id = ANY ($1) AND id NOT IN (SELECT id FROM held_runs($1, $2))'),
        ('member', 'allowances', 'remove',
         'grant_id IN (SELECT id FROM run_grants WHERE member_id = ANY ($1) EXCEPT SELECT grant_id FROM held_runs($1, $2))'),
        ('member', 'run_grants', 'remove', 'member_id = ANY ($1) AND id NOT IN (SELECT grant_id FROM held_runs($1, $2))'),
        ('member', 'preferences', 'remove', 'member_id = ANY ($1)'),
        ('member', 'compressions', 'remove', 'member_id = ANY ($1)'),
        ('member', 'usage', 'remove', 'member_id = ANY ($1)'),
        ('member', 'shares', 'remove', 'member_id = ANY ($1)'),
        ('member', 'project_members', 'remove', 'member_id = ANY ($1)'),
        ('member', 'grants', 'remove', 'member_id = ANY ($1)'),
        ('member', 'requests', 'remove', 'caller_id = ANY ($1)'),
        ('member', 'members', 'remove', 'id = ANY ($1)'),
        ('tenant', 'orders', 'keep', 'false'),
        ('tenant', 'order_counts', 'keep', 'false'),
        ('occurrences', 'occurrences', 'remove', 'due_time < $3 AND member_id <> ALL ($2)'),
        ('traces', 'steps', 'remove',
         'create_time < $3 AND member_id <> ALL ($2) AND NOT EXISTS (SELECT FROM runs WHERE id = t.run_id
              AND (end_time IS NULL OR conversation_id = ANY ($2)))'),
        ('notifications', 'notifications', 'remove', 'create_time < $3 AND member_id <> ALL ($2)'),
        ('deleted_tasks', 'tasks', 'remove', 'delete_time < $3 AND member_id <> ALL ($2)'),
        ('runs', 'claims', 'remove',
         'run_id IN (SELECT id FROM runs r WHERE end_time < $3 AND NOT is_held(r, $2))'),
        ('runs', 'run_files', 'remove',
         'run_id IN (SELECT id FROM runs r WHERE end_time < $3 AND NOT is_held(r, $2))'),
        ('runs', 'runs', 'remove', 'end_time < $3 AND NOT is_held(t, $2)'),
        ('runs', 'allowances', 'remove', 'NOT is_in_use(grant_id)'),
        ('runs', 'run_grants', 'remove', 'NOT is_in_use(id)'),
        ('exports', 'orders', 'remove', 'kind = 3 AND end_time < $3 AND member_id <> ALL ($2)')
    ) AS rules (subjects, relation, action, predicate);
END;

CREATE FUNCTION export_rules() RETURNS TABLE (relation text, predicate text, hidden text[], decoded jsonb)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT relation, predicate, hidden::text[], decoded::jsonb FROM (VALUES
        ('members', 'id = $1', '{}', '{}'),
        ('conversations', 'owner_id = $1', '{}', '{}'),
        ('grants', 'member_id = $1', '{}', '{}'),
        ('entries', 'author_id = $1', '{call_key,import_key}', '{"body": "custody.journal.v1.Entry"}'),
        ('items', 'owner_id = $1', '{}', '{}'),
        ('versions', 'item_id IN (SELECT id FROM items WHERE owner_id = $1)', '{}', '{"text": "text"}'),
        ('collected', 'collection_id IN (SELECT id FROM items WHERE owner_id = $1)', '{}', '{}'),
        ('links', 'item_id IN (SELECT id FROM items WHERE owner_id = $1)', '{key}', '{}'),
        ('shares', 'owner_id = $1 OR member_id = $1', '{}', '{}'),
        ('projects', 'owner_id = $1', '{}', '{}'),
        ('project_members', 'member_id = $1', '{}', '{}'),
        ('pointers', 'member_id = $1', '{}', '{}'),
        ('project_events', 'author_id = $1', '{source_ids,subject_key}', '{"body": "custody.journal.v1.ProjectEvent"}'),
        ('agent_rules', 'author_id = $1', '{}', '{}'),
        ('tasks', 'member_id = $1', '{}', '{"instructions": "text"}'),
        ('occurrences', 'member_id = $1', '{}', '{}'),
        ('runs', 'member_id = $1', '{}', '{}'),
        ('run_grants', 'member_id = $1', '{}', '{}'),
        ('allowances', 'grant_id IN (SELECT id FROM run_grants WHERE member_id = $1)', '{}', '{}'),
        ('turn_inputs', 'member_id = $1', '{}', '{"instructions": "text", "private_context": "text"}'),
        ('steps', 'member_id = $1', '{}', '{"body": "custody.journal.v1.Step"}'),
        ('notifications', 'member_id = $1 AND NOT has_lost_sources($1, run_id, grant_id)', '{}', '{"text": "text"}'),
        ('preferences', 'member_id = $1', '{}', '{"value": "text"}'),
        ('compressions', 'member_id = $1', '{}', '{}'),
        ('usage', 'member_id = $1', '{}', '{}')
    ) AS rules (relation, predicate, hidden, decoded);
END;
