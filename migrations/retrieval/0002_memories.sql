-- Memories. These are source records, which the index is a projection of. `scope_id` is a project's
-- id or a member's, and the row of `scopes` with that id orders every change.

CALL create_fences();

CREATE TABLE memories (
    tenant_id       uuid NOT NULL,
    scope_id        uuid NOT NULL,
    id              uuid NOT NULL,
    version         bigint NOT NULL DEFAULT 1,
    -- A MemoryState and a MemoryType.
    state           integer NOT NULL CHECK (state BETWEEN 1 AND 4),
    type            integer NOT NULL CHECK (type BETWEEN 1 AND 7),
    title           text NOT NULL,
    -- UTF-8 as bytes, so NUL survives.
    text            bytea NOT NULL,
    tags            text[] NOT NULL,
    metadata        jsonb NOT NULL,
    -- Of the text less its case, spacing and full stop, by which duplicates are found.
    digest          uuid NOT NULL,
    rules_version   integer NOT NULL,
    importance      double precision NOT NULL CHECK (importance BETWEEN 0 AND 1),
    writer_ids      uuid[] NOT NULL,
    awaited_ids     uuid[] NOT NULL CHECK (state <> 2 OR awaited_ids <> '{}'),
    conversation_id uuid,
    source_ids      uuid[] NOT NULL,
    -- Of the project's log.
    event_sequences bigint[] NOT NULL,
    -- Those of the experiences and the memories that it came from, which may be gone. It is erased with any of them.
    source_conversations uuid[] NOT NULL,
    successor_id    uuid CHECK ((successor_id IS NOT NULL) = (state = 3)),
    -- Of its passages. An active memory has none only while its scope is being indexed again.
    sequence        bigint CHECK (sequence IS NULL OR state = 1),
    expire_time     timestamptz,
    create_time     timestamptz NOT NULL,
    update_time     timestamptz NOT NULL,
    recall_time     timestamptz,
    recall_count    bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, scope_id, id)
) WITH (fillfactor = 85);
CREATE UNIQUE INDEX ON memories (tenant_id, scope_id, sequence) WHERE state = 1;
CREATE INDEX ON memories (tenant_id, scope_id, state, create_time, id);
CREATE INDEX ON memories (tenant_id, scope_id, digest, id) WHERE state = 1;
CREATE INDEX ON memories (tenant_id, scope_id, successor_id) WHERE successor_id IS NOT NULL;
CALL isolate('memories');
CALL allow('memories', 'SELECT, INSERT, UPDATE, DELETE');
CALL classify('memories', 'id', 'tenant_id', 'scope_id', 'id', 'writer_ids', 'conversation_id', 'source_ids', 'event_sequences',
              'source_conversations', 'successor_id');
CALL classify('memories', 'content', 'title', 'text', 'tags', 'metadata', 'digest');
CALL classify('memories', 'personal', 'awaited_ids');
CALL classify('memories', 'projection', 'sequence');
CALL classify('memories', 'evidence', 'version', 'state', 'type', 'rules_version', 'importance', 'expire_time', 'create_time',
              'update_time', 'recall_time', 'recall_count');

-- The entries that a memory came from, directly or through other memories.
CREATE TABLE memory_entries (
    tenant_id       uuid NOT NULL,
    scope_id        uuid NOT NULL,
    memory_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    sequence        bigint NOT NULL,
    entry_id        uuid NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, memory_id, entry_id),
    FOREIGN KEY (tenant_id, scope_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX ON memory_entries (tenant_id, conversation_id, sequence);
CALL isolate('memory_entries');
CALL allow('memory_entries', 'SELECT, INSERT');
CALL classify('memory_entries', 'id', 'tenant_id', 'scope_id', 'memory_id', 'conversation_id', 'sequence', 'entry_id');

-- Both keys have the one scope, so no link can leave it.
CREATE TABLE memory_links (
    tenant_id  uuid NOT NULL,
    scope_id   uuid NOT NULL,
    from_id    uuid NOT NULL,
    to_id      uuid NOT NULL CHECK (to_id <> from_id),
    -- A LinkType.
    type       integer NOT NULL,
    -- Set unless it was made by hand.
    similarity double precision,
    PRIMARY KEY (tenant_id, scope_id, from_id, to_id, type),
    FOREIGN KEY (tenant_id, scope_id, from_id) REFERENCES memories ON DELETE CASCADE,
    FOREIGN KEY (tenant_id, scope_id, to_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX ON memory_links (tenant_id, scope_id, to_id);
CALL isolate('memory_links');
CALL allow('memory_links', 'SELECT, INSERT, UPDATE (similarity), DELETE');
CALL classify('memory_links', 'id', 'tenant_id', 'scope_id', 'from_id', 'to_id');
CALL classify('memory_links', 'evidence', 'type', 'similarity');

-- A scope with no row has the defaults.
CREATE TABLE memory_settings (
    tenant_id    uuid NOT NULL,
    scope_id     uuid NOT NULL,
    -- A custody.retrieval.v1.MemorySettings.
    settings     bytea NOT NULL,
    -- When what is captured last changed. No earlier message is captured.
    capture_time timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, scope_id)
);
CALL isolate('memory_settings');
CALL allow('memory_settings', 'SELECT, INSERT, UPDATE (settings, capture_time), DELETE');
CALL classify('memory_settings', 'id', 'tenant_id', 'scope_id');
CALL classify('memory_settings', 'evidence', 'settings', 'capture_time');

-- How far a conversation has been captured. It outlasts a rebuild, which so offers nothing twice.
CREATE TABLE captures (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    sequence        bigint NOT NULL,
    PRIMARY KEY (tenant_id, conversation_id)
);
CALL isolate('captures');
CALL allow('captures', 'SELECT, INSERT, UPDATE (sequence)');
CALL classify('captures', 'id', 'tenant_id', 'conversation_id', 'sequence');

-- Days are in UTC.
CREATE TABLE recall_days (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    day       date NOT NULL,
    searches  bigint NOT NULL,
    empty     bigint NOT NULL,
    unmatched bigint NOT NULL,
    hits      bigint NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, day)
);
CALL isolate('recall_days');
CALL allow('recall_days', 'SELECT, INSERT, UPDATE (searches, empty, unmatched, hits), DELETE');
CALL classify('recall_days', 'id', 'tenant_id', 'scope_id');
CALL classify('recall_days', 'evidence', 'day', 'searches', 'empty', 'unmatched', 'hits');

-- A scope's memories that have not expired, each with its entries. The planner folds it into its caller.
CREATE FUNCTION live_memories(scope uuid, with_expired boolean DEFAULT false) RETURNS TABLE (
    id uuid, version bigint, state integer, type integer, title text, text bytea, tags text[], metadata text,
    importance double precision, writer_ids uuid[], awaited_ids uuid[], conversation_id uuid, source_ids uuid[],
    successor_id uuid, sequence bigint, expire_time timestamptz, create_time timestamptz, update_time timestamptz,
    recall_time timestamptz, recall_count bigint, entry_conversations uuid[], entry_sequences bigint[], entry_ids uuid[],
    event_sequences bigint[], source_conversations uuid[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT m.id, m.version, m.state, m.type, m.title, m.text, m.tags, m.metadata::text, m.importance, m.writer_ids,
           m.awaited_ids, m.conversation_id, m.source_ids, m.successor_id, m.sequence, m.expire_time, m.create_time,
           m.update_time, m.recall_time, m.recall_count, e.conversations, e.sequences, e.ids, m.event_sequences,
           m.source_conversations
    FROM memories m, LATERAL (
        SELECT coalesce(array_agg(s.conversation_id), '{}') AS conversations, coalesce(array_agg(s.sequence), '{}') AS sequences,
               coalesce(array_agg(s.entry_id), '{}') AS ids
        FROM memory_entries s WHERE s.scope_id = scope AND s.memory_id = m.id) e
    WHERE m.scope_id = scope AND m.state <> 4 AND (with_expired OR m.expire_time IS NULL OR m.expire_time > now());
END;
