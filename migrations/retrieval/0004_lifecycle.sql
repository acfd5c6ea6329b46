-- A memory that is removed under a hold gets the state 4: it stays stored, and nothing returns it.
CREATE FUNCTION is_held(memory memories, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0
   AND ((memory.writer_ids || memory.source_conversations || memory.tenant_id || memory.scope_id || memory.conversation_id) && held
        OR EXISTS (SELECT FROM memory_entries
                   WHERE scope_id = memory.scope_id AND memory_id = memory.id AND conversation_id = ANY (held)));

CREATE FUNCTION is_held(one experiences, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[one.tenant_id, one.member_id, one.conversation_id] && held;

CREATE FUNCTION is_held(one cache_items, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[one.tenant_id, one.member_id, one.conversation_id] && held;

CREATE FUNCTION is_gone(scope uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM scopes WHERE id = scope AND gone) OR EXISTS (SELECT FROM erased WHERE id = scope);

CREATE INDEX ON memories (tenant_id, conversation_id) WHERE conversation_id IS NOT NULL;
CREATE INDEX ON memories (tenant_id, scope_id) WHERE source_ids <> '{}';
CREATE INDEX ON memories (tenant_id) WHERE source_conversations <> '{}';

CREATE FUNCTION erasure_rules() RETURNS TABLE (subjects text[], relation text, action text, predicate text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT string_to_array(subjects, ' '), relation, action, predicate FROM (VALUES
        ('member', 'memories', 'own', '(writer_ids && $1 OR scope_id = ANY ($1)) AND NOT is_held(t, $2)'),
        ('conversations', 'memories', 'own',
         'NOT is_held(t, $2) AND (scope_id, id) IN (
              SELECT scope_id, memory_id FROM memory_entries WHERE conversation_id = ANY ($1)
              UNION SELECT scope_id, id FROM memories WHERE conversation_id = ANY ($1)
              UNION SELECT scope_id, id FROM memories WHERE source_conversations <> ''{}'' AND source_conversations && $1)'),
        ('expired_conversations', 'memories', 'own',
         'NOT is_held(t, $2) AND awaited_ids <> ''{}''
          AND (scope_id, id) IN (SELECT scope_id, memory_id FROM memory_entries WHERE conversation_id = ANY ($1))'),
        ('entries', 'memories', 'own',
         'NOT is_held(t, $2) AND (scope_id, id) IN (
              SELECT scope_id, memory_id FROM memory_entries WHERE conversation_id = $4 AND sequence = ANY ($5))'),
        ('projects', 'memories', 'own', 'scope_id = ANY ($1) AND NOT is_held(t, $2)'),
        ('memories', 'memories', 'own', 'update_time < $3 AND NOT is_held(t, $2)'),
        ('released', 'memories', 'own', 'state = 4 AND NOT is_held(t, $2)'),
        ('entries', 'passages', 'own', 'scope_id = $4 AND sequence = ANY ($5)'),
        ('conversations expired_conversations versions', 'postings', 'remove', 'scope_id = ANY ($1)'),
        ('conversations expired_conversations versions', 'vectors', 'remove', 'scope_id = ANY ($1)'),
        ('conversations expired_conversations versions', 'passages', 'remove', 'scope_id = ANY ($1)'),
        ('conversations expired_conversations', 'captures', 'remove', 'conversation_id = ANY ($1)'),
        ('conversations expired_conversations versions', 'scopes', 'remove', 'id = ANY ($1)'),
        ('member projects', 'memory_settings', 'remove', 'scope_id = ANY ($1)'),
        ('member projects', 'recall_days', 'remove', 'scope_id = ANY ($1)'),
        ('member projects conversations', 'experiences', 'remove',
         'ARRAY[member_id, project_id, conversation_id] && $1 AND NOT is_held(t, $2)'),
        ('project_logs', 'experiences', 'remove', 'create_time < $3 AND NOT is_held(t, $2)'),
        ('released', 'experiences', 'remove', 'is_gone(project_id) AND NOT is_held(t, $2)'),
        ('member projects conversations expired_conversations', 'cache_items', 'remove',
         'ARRAY[member_id, project_id, conversation_id] && $1 AND NOT is_held(t, $2)'),
        ('entries', 'cache_items', 'remove', 'conversation_id = $4 AND NOT is_held(t, $2)'),
        ('project_logs', 'cache_items', 'remove', 'create_time < $3 AND NOT is_held(t, $2)'),
        ('released', 'cache_items', 'remove',
         '(is_gone(project_id) OR is_gone(conversation_id)) AND NOT is_held(t, $2)'),
        ('conversations expired_conversations', 'cache_salts', 'remove', 'conversation_id = ANY ($1)'),
        ('member projects', 'distillations', 'remove', 'ARRAY[member_id, project_id] && $1'),
        ('project_logs', 'distillations', 'remove', 'update_time < $3 AND NOT ARRAY[tenant_id, member_id] && $2'),
        ('member', 'requests', 'remove', 'caller_id = ANY ($1)')
    ) AS rules (subjects, relation, action, predicate);
END;

CREATE FUNCTION export_rules() RETURNS TABLE (relation text, predicate text, hidden text[], decoded jsonb)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT relation, predicate, hidden::text[], decoded::jsonb FROM (VALUES
        ('memories', 'writer_ids = ARRAY[$1]', '{digest,sequence}', '{"text": "text"}'),
        ('memory_settings', 'scope_id = $1', '{}', '{"settings": "custody.retrieval.v1.MemorySettings"}'),
        ('memory_links', 'scope_id = $1', '{}', '{}'),
        ('recall_days', 'scope_id = $1', '{}', '{}'),
        ('experiences', 'member_id = $1', '{belief_id}', '{}'),
        ('cache_items', 'member_id = $1', '{path_digest}', '{"text": "text"}')
    ) AS rules (relation, predicate, hidden, decoded);
END;
