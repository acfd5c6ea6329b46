-- docs/snapshot-format.md gives the invariants and the write order. No table holds a file's name.

-- Its row lock orders every change to the workspace's other rows.
CREATE TABLE workspaces (
    tenant_id       uuid NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    conversation_id uuid NOT NULL,
    member_id       uuid NOT NULL,
    -- How many snapshots and chunks have been numbered.
    last_snapshot   bigint NOT NULL DEFAULT 0,
    last_chunk      bigint NOT NULL DEFAULT 0,
    -- The last one published, deleted or not.
    last_saved_id   uuid,
    -- The member's own rules.
    keep_last       integer CHECK (keep_last > 0),
    idle_seconds    bigint CHECK (idle_seconds > 0),
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, conversation_id, member_id)
) WITH (fillfactor = 70);
CALL isolate('workspaces');
CALL allow('workspaces', 'SELECT, INSERT, UPDATE');
CALL classify('workspaces', 'id', 'tenant_id', 'id', 'conversation_id', 'last_saved_id');
CALL classify('workspaces', 'personal', 'member_id');
CALL classify('workspaces', 'evidence', 'last_snapshot', 'last_chunk', 'keep_last', 'idle_seconds');

-- The collector's queue. It serves all tenants, so this has no row-level security.
CREATE TABLE schedule (
    tenant_id    uuid NOT NULL DEFAULT current_tenant(),
    workspace_id uuid NOT NULL,
    -- When there will be something to collect. A claim moves it to the end of its lease.
    due_time     timestamptz,
    -- The last save, restore or export. NULL while there is no snapshot to expire.
    use_time     timestamptz,
    PRIMARY KEY (tenant_id, workspace_id),
    FOREIGN KEY (tenant_id, workspace_id) REFERENCES workspaces
);
CREATE INDEX ON schedule (due_time) WHERE due_time IS NOT NULL;
CREATE INDEX ON schedule (use_time) WHERE use_time IS NOT NULL;
CALL allow('schedule', 'SELECT, INSERT, UPDATE');
CALL classify('schedule', 'id', 'tenant_id', 'workspace_id');
CALL classify('schedule', 'evidence', 'due_time', 'use_time');

-- One object each. The row is there from before the object is written until after it is removed.
CREATE TABLE packs (
    tenant_id    uuid NOT NULL,
    workspace_id uuid NOT NULL,
    id           uuid NOT NULL,
    size         bigint NOT NULL CHECK (size > 0),
    state        text NOT NULL CHECK (state IN ('writing', 'ready', 'removing')),
    -- When the collector may give it up (writing), rewrite it (ready), or remove it (removing).
    due_time     timestamptz CHECK (state = 'ready' OR due_time IS NOT NULL),
    PRIMARY KEY (tenant_id, workspace_id, id),
    FOREIGN KEY (tenant_id, workspace_id) REFERENCES workspaces
);
CALL isolate('packs');
CALL allow('packs', 'SELECT, INSERT, UPDATE (state, due_time), DELETE');
CALL classify('packs', 'id', 'tenant_id', 'workspace_id', 'id');
CALL classify('packs', 'evidence', 'size', 'state', 'due_time');

CREATE TABLE chunks (
    tenant_id    uuid NOT NULL,
    workspace_id uuid NOT NULL,
    hash         bytea NOT NULL,
    -- What snapshots and saves hold it by. It stays the same when the chunk moves.
    number       bigint NOT NULL,
    size         integer NOT NULL,
    -- Where its frame is, and the first eight bytes of the frame's BLAKE3.
    pack_id      uuid NOT NULL,
    start        integer NOT NULL,
    length       integer NOT NULL,
    checksum     bigint NOT NULL,
    -- The last read failed, so an offer of it is wanted.
    damaged      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, workspace_id, hash),
    FOREIGN KEY (tenant_id, workspace_id, pack_id) REFERENCES packs
);
-- With the tenant first, the planner could take this for a lookup by hash while the table is new.
CREATE INDEX ON chunks (pack_id);
CREATE INDEX ON chunks (workspace_id) WHERE damaged;
CALL isolate('chunks');
CALL allow('chunks', 'SELECT, INSERT, UPDATE (pack_id, start, length, checksum, damaged), DELETE');
CALL classify('chunks', 'id', 'tenant_id', 'workspace_id', 'number', 'pack_id');
CALL classify('chunks', 'content', 'hash', 'checksum');
CALL classify('chunks', 'evidence', 'size', 'start', 'length', 'damaged');

CREATE TABLE snapshots (
    tenant_id        uuid NOT NULL,
    workspace_id     uuid NOT NULL,
    id               uuid NOT NULL,
    number           bigint NOT NULL,
    parent_id        uuid,
    create_time      timestamptz NOT NULL DEFAULT clock_timestamp(),
    journal_sequence bigint,
    file_count       bigint NOT NULL,
    size_bytes       bigint NOT NULL,
    added_bytes      bigint NOT NULL,
    format           smallint NOT NULL,
    -- The hash of the manifest's root.
    root             bytea NOT NULL,
    -- The numbers of every chunk that it needs, the manifest's among them.
    chunks           int8multirange NOT NULL,
    -- Of an imported archive, so that a repeat can be told from another archive.
    archive_digest   bytea,
    -- Access has ended, and the collector may remove its chunks and then the row.
    ended            text CHECK (ended IN ('deleted', 'expired')),
    PRIMARY KEY (tenant_id, workspace_id, id),
    UNIQUE (tenant_id, workspace_id, number),
    FOREIGN KEY (tenant_id, workspace_id) REFERENCES workspaces
);
CALL isolate('snapshots');
CALL allow('snapshots', 'SELECT, INSERT, UPDATE (ended), DELETE');
CALL classify('snapshots', 'id', 'tenant_id', 'workspace_id', 'id', 'number', 'parent_id', 'journal_sequence', 'chunks');
CALL classify('snapshots', 'content', 'root', 'archive_digest');
CALL classify('snapshots', 'evidence', 'create_time', 'file_count', 'size_bytes', 'added_bytes', 'format', 'ended');

-- Saves that have begun and are not published, whether they still run or broke off.
CREATE TABLE saves (
    tenant_id    uuid NOT NULL,
    workspace_id uuid NOT NULL,
    id           uuid NOT NULL,
    -- Progress moves it on.
    expire_time  timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, workspace_id, id),
    FOREIGN KEY (tenant_id, workspace_id) REFERENCES workspaces
);
CALL isolate('saves');
CALL allow('saves', 'SELECT, INSERT, UPDATE (expire_time), DELETE');
CALL classify('saves', 'id', 'tenant_id', 'workspace_id', 'id');
CALL classify('saves', 'evidence', 'expire_time');

-- Chunks that the collector must leave for a save: a row for each of the save's steps.
CREATE TABLE pins (
    tenant_id    uuid NOT NULL,
    workspace_id uuid NOT NULL,
    save_id      uuid NOT NULL,
    chunks       int8multirange NOT NULL,
    -- The manifest names them, so the snapshot will keep them.
    named        boolean NOT NULL,
    FOREIGN KEY (tenant_id, workspace_id, save_id) REFERENCES saves ON DELETE CASCADE
);
CREATE INDEX ON pins (tenant_id, workspace_id, save_id);
CALL isolate('pins');
CALL allow('pins', 'SELECT, INSERT');
CALL classify('pins', 'id', 'tenant_id', 'workspace_id', 'save_id', 'chunks');
CALL classify('pins', 'evidence', 'named');

CALL create_fences();

CALL allow('_migrations', 'SELECT');
