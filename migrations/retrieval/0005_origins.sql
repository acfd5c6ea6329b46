-- Where memories, experiences and cached items came from. migrations/shared/0004_origins.sql has the record.

CALL adopt_rules();
CALL create_origins();
CALL confine_owner(false);

CALL erase_by('released', 'kept', 'remove', 'NOT holder_ids && $2');
CALL erase_by('member conversations items entries', 'kept', 'remove', 'holder_ids && ($1 || $4) AND NOT holder_ids && $2');

-- Memories. A candidate supersedes `replaced_ids` when it is approved.
ALTER TABLE memories ADD replaced_ids uuid[] NOT NULL DEFAULT '{}', ALTER source_conversations SET DEFAULT '{}';
CALL classify('memories', 'id', 'replaced_ids');
CREATE INDEX ON memories (tenant_id, id);
DROP INDEX memories_tenant_id_conversation_id_idx, memories_tenant_id_scope_id_idx, memories_tenant_id_idx;
CALL derive('memories', $$
    SELECT writer, writer, 0::bigint, 0::bigint, 0::bigint FROM unnest(t.writer_ids) AS writer
    UNION ALL SELECT unnest(t.source_conversations || t.conversation_id), nobody(), 0, 0, 0
    UNION ALL SELECT conversation_id, nobody(), sequence, sequence, sequence FROM memory_entries
    WHERE tenant_id = t.tenant_id AND scope_id = t.scope_id AND memory_id = t.id
    UNION ALL SELECT source_id, author_id, first_sequence, last_sequence, head FROM origins
    WHERE tenant_id = t.tenant_id AND derived_id = ANY (t.source_ids)$$);
-- The memories that are there have the entries and the conversations of those that they came from, and get their writers.
WITH RECURSIVE ancestors (tenant_id, scope_id, id, ancestor_id) AS (
    SELECT tenant_id, scope_id, id, unnest(source_ids) FROM memories
    UNION SELECT a.tenant_id, a.scope_id, a.id, unnest(m.source_ids)
    FROM ancestors a JOIN memories m ON (m.tenant_id, m.scope_id, m.id) = (a.tenant_id, a.scope_id, a.ancestor_id))
INSERT INTO origins SELECT a.tenant_id, a.id, writer, writer, 0, 0, 0
FROM ancestors a JOIN memories m ON (m.tenant_id, m.scope_id, m.id) = (a.tenant_id, a.scope_id, a.ancestor_id), unnest(m.writer_ids) AS writer
ON CONFLICT DO NOTHING;

-- That a member gave a memory a title, a tag or a key of its metadata. What takes this row away removes that, and leaves the
-- rest to those who wrote it. `digest` is of the tag or the key.
CREATE TABLE memory_labels (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    memory_id uuid NOT NULL,
    id        uuid NOT NULL,
    field     text NOT NULL CHECK (field IN ('title', 'tags', 'metadata')),
    digest    bytea NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, scope_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX ON memory_labels (tenant_id, scope_id, memory_id);
CALL isolate('memory_labels');
CALL allow('memory_labels', 'SELECT, INSERT, DELETE');
CALL classify('memory_labels', 'id', 'tenant_id', 'scope_id', 'memory_id', 'id');
CALL classify('memory_labels', 'evidence', 'field');
CALL classify('memory_labels', 'projection', 'digest');
CALL derive('memory_labels', NULL);

CREATE FUNCTION label_digest(name text) RETURNS bytea LANGUAGE sql STABLE RETURN sha256(convert_to(name, 'UTF8'));

-- Whether the memory has the tag or the key that a label is for. It has not once a redaction has reworded that.
CREATE FUNCTION has_label(memory memories, field text, digest bytea) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(CASE field WHEN 'tags' THEN memory.tags WHEN 'title' THEN '{""}'
                                  ELSE ARRAY(SELECT jsonb_object_keys(memory.metadata)) END) AS name
               WHERE label_digest(name) = has_label.digest);

-- As live_memories. A member's own memory also has `guards`: its sources that have other people's words.
CREATE FUNCTION guarded_memories(scope uuid, with_expired boolean) RETURNS TABLE (
    id uuid, version bigint, state integer, type integer, title text, text bytea, tags text[], metadata text,
    importance double precision, writer_ids uuid[], awaited_ids uuid[], conversation_id uuid, source_ids uuid[],
    successor_id uuid, sequence bigint, expire_time timestamptz, create_time timestamptz, update_time timestamptz,
    recall_time timestamptz, recall_count bigint, entry_conversations uuid[], entry_sequences bigint[], entry_ids uuid[],
    event_sequences bigint[], guards uuid[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT m.id, m.version, m.state, m.type, m.title, m.text, m.tags, m.metadata, m.importance, m.writer_ids, m.awaited_ids,
           m.conversation_id, m.source_ids, m.successor_id, m.sequence, m.expire_time, m.create_time, m.update_time, m.recall_time,
           m.recall_count, m.entry_conversations, m.entry_sequences, m.entry_ids, m.event_sequences,
           CASE WHEN m.awaited_ids <> '{}' AND m.writer_ids[1] = scope THEN ARRAY(
               SELECT DISTINCT source_id FROM origins WHERE derived_id = m.id AND author_id NOT IN (scope, nobody())) ELSE '{}' END
    FROM live_memories(scope, with_expired) m;
END;

CREATE FUNCTION holders(memory memories) RETURNS uuid[] LANGUAGE sql STABLE
RETURN holders(memory.id) || memory.scope_id
    || ARRAY(SELECT unnest(holders(id)) FROM memory_labels WHERE scope_id = memory.scope_id AND memory_id = memory.id);

CREATE OR REPLACE FUNCTION is_held(memory memories, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND holders(memory) && held;

CALL erase_by('member conversations items entries derived', 'memories', 'own',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('member', 'memories', 'shared',
              'id IN (SELECT * FROM derived_from($1, NULL, NULL, NULL)) AND state = MEMORY_STATE_ACTIVE()
               AND scope_id <> ALL ($1) AND NOT is_held(t, $2)');
CALL erase_by('conversations items entries', 'memories', 'shared',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND state = MEMORY_STATE_ACTIVE() AND NOT is_held(t, $2)
               AND (scope_id <> writer_ids[1] OR borrows(id, scope_id, $1 || $4))');
CALL erase_by('retracted', 'memories', 'own', 'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND state <> MEMORY_STATE_HELD()');
-- A clean-up takes those that nobody could approve or read any more.
CALL erase_by('expired_conversations expired_items', 'memories', 'own',
              $$awaited_ids <> '{}' AND NOT is_held(t, $2) AND id IN (SELECT * FROM derived_from($1, NULL, NULL, NULL)) AND (
                    EXISTS (SELECT FROM memory_entries WHERE scope_id = t.scope_id AND memory_id = t.id AND conversation_id = ANY ($1))
                    OR state <> MEMORY_STATE_CANDIDATE() AND borrows(id, scope_id, $1))$$);
CALL erase_by('member conversations items entries', 'memory_labels', 'own',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6))
               AND NOT EXISTS (SELECT FROM memories m WHERE scope_id = t.scope_id AND id = t.memory_id AND is_held(m, $2))');
CALL erase_by('retracted', 'memory_labels', 'own', 'id IN (SELECT * FROM derived_from($1, $4, $5, $6))');
-- A memory in the state HELD is there only for a hold, which an export must not reveal. Nothing writes `source_conversations` any more, but
-- release 0.1.0 exported it, so it stays.
CALL export_by('memories', 'writer_ids = ARRAY[$1] AND state <> MEMORY_STATE_HELD()
                            AND (state <> MEMORY_STATE_CANDIDATE() AND scope_id = ANY ($2) OR NOT has_lost_words(id, $1, $2))',
               '{digest,sequence}', '{"text": "text"}');
CALL export_by('memory_links',
               'scope_id = $1 AND NOT EXISTS (SELECT FROM memories WHERE scope_id = $1 AND id IN (from_id, to_id)
                                             AND state = MEMORY_STATE_HELD())');

-- Experiences.
CREATE INDEX ON experiences (tenant_id, id);
DROP INDEX experiences_tenant_id_conversation_id_idx;
CALL derive('experiences', 'VALUES (t.member_id, t.member_id, 0, 0, 0), (t.conversation_id, nobody(), 0, 0, 0)');
CREATE OR REPLACE FUNCTION is_held(one experiences, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND holders(one.id) && held;
CALL erase_by('member conversations items entries derived', 'experiences', 'remove',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('member conversations items entries', 'experiences', 'shared',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('retracted', 'experiences', 'withdraw', 'id IN (SELECT * FROM derived_from($1, $4, $5, $6))');
CALL export_by('experiences', 'member_id = $1 AND NOT is_gone(project_id) AND (project_id = ANY ($2) OR NOT has_lost_words(id, $1, $2))',
               '{belief_id}');

-- Cached items. Any entry of their conversation can be in one that is there.
CREATE INDEX ON cache_items (tenant_id, id);
CALL derive('cache_items', 'VALUES (t.member_id, t.member_id, 0, 0, 0), (t.conversation_id, nobody(), 0, 0, 0)');
INSERT INTO origins SELECT tenant_id, id, conversation_id, nobody(), 1, 9223372036854775807, 0 FROM cache_items;
CREATE OR REPLACE FUNCTION is_held(one cache_items, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND holders(one.id) && held;
CALL erase_by('member conversations expired_conversations items expired_items entries', 'cache_items', 'remove',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('retracted', 'cache_items', 'withdraw', 'id IN (SELECT * FROM derived_from($1, $4, $5, $6))');
CALL export_by('cache_items', 'member_id = $1 AND NOT is_gone(project_id) AND NOT is_gone(conversation_id) AND NOT has_lost_words(id, $1, $2)',
               '{path_digest}', '{"text": "text"}');

-- Only the journal knows who wrote the entries that these rows cite, and where the events that they cite came from. The service
-- asks it, a scope at a time. An item is a protobuf message with the scope's id as its first field.
INSERT INTO outbox (tenant_id, consumer, item)
SELECT tenant_id, 'origins', '\x0a24'::bytea || convert_to(scope_id::text, 'UTF8') FROM (
    SELECT tenant_id, scope_id FROM memory_entries
    UNION SELECT tenant_id, scope_id FROM memories WHERE event_sequences <> '{}'
    UNION SELECT tenant_id, project_id FROM experiences WHERE event_sequences <> '{}') scopes;

-- ANALYZE samples an index's expression as it does a column.
ALTER INDEX vectors_384 ALTER COLUMN 1 SET STATISTICS 0;
ALTER INDEX vectors_768 ALTER COLUMN 1 SET STATISTICS 0;
ALTER INDEX vectors_1024 ALTER COLUMN 1 SET STATISTICS 0;
ALTER INDEX vectors_1536 ALTER COLUMN 1 SET STATISTICS 0;
ALTER INDEX vectors_3072 ALTER COLUMN 1 SET STATISTICS 0;

CALL confine_owner(true);
