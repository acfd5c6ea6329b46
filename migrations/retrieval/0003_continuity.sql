-- What carries a project's work from one agent to the next. Every change holds the lock of the project's scope.

-- How far each session's events have been distilled.
CREATE TABLE distillations (
    tenant_id   uuid NOT NULL,
    project_id  uuid NOT NULL,
    member_id   uuid NOT NULL,
    session_id  uuid NOT NULL,
    sequence    bigint NOT NULL,
    update_time timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, project_id, member_id, session_id)
);
CALL isolate('distillations');
CALL allow('distillations', 'SELECT, INSERT, UPDATE (sequence, update_time), DELETE');
CALL classify('distillations', 'id', 'tenant_id', 'project_id', 'member_id', 'session_id', 'sequence');
CALL classify('distillations', 'evidence', 'update_time');

CREATE TABLE cache_salts (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    salt            uuid NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (tenant_id, conversation_id)
);
CALL isolate('cache_salts');
CALL allow('cache_salts', 'SELECT, INSERT, DELETE');
CALL classify('cache_salts', 'id', 'tenant_id', 'conversation_id', 'salt');

CREATE TABLE cache_items (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    member_id       uuid NOT NULL,
    project_id      uuid NOT NULL,
    id              uuid NOT NULL,
    -- A CacheItemKind.
    kind            integer NOT NULL,
    -- Of a file's path as it was given, with the conversation's salt.
    path_digest     uuid CHECK ((path_digest IS NOT NULL) = (kind = 1)),
    name            text NOT NULL,
    text            bytea NOT NULL,
    first_line      integer NOT NULL,
    rules_version   integer NOT NULL,
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, conversation_id, member_id, id)
);
CREATE INDEX ON cache_items (tenant_id, project_id, id);
CALL isolate('cache_items');
CALL allow('cache_items', 'SELECT, INSERT, DELETE');
CALL classify('cache_items', 'id', 'tenant_id', 'conversation_id', 'member_id', 'project_id', 'id');
CALL classify('cache_items', 'content', 'path_digest', 'name', 'text');
CALL classify('cache_items', 'evidence', 'kind', 'first_line', 'rules_version', 'create_time');

CREATE TABLE experiences (
    tenant_id       uuid NOT NULL,
    project_id      uuid NOT NULL,
    id              uuid NOT NULL,
    member_id       uuid NOT NULL,
    conversation_id uuid,
    capability      text NOT NULL,
    succeeded       boolean NOT NULL,
    attempt         text NOT NULL,
    evidence        text NOT NULL,
    event_sequences bigint[] NOT NULL,
    lesson          text NOT NULL,
    -- The one belief that it supports: a digest of its capability, and of its lesson or else its outcome.
    belief_id       uuid NOT NULL,
    reviewed        boolean NOT NULL DEFAULT false,
    -- What its belief became.
    memory_id       uuid,
    rules_version   integer NOT NULL,
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, project_id, id)
);
CREATE INDEX ON experiences (tenant_id, project_id, create_time, id);
CREATE INDEX ON experiences (tenant_id, project_id, capability, succeeded);
CREATE INDEX ON experiences (tenant_id, project_id, belief_id);
CREATE INDEX ON experiences (tenant_id, conversation_id) WHERE conversation_id IS NOT NULL;
CALL isolate('experiences');
CALL allow('experiences',
           'SELECT, INSERT, UPDATE (capability, attempt, evidence, lesson, belief_id, reviewed, memory_id, rules_version), DELETE');
CALL classify('experiences', 'id', 'tenant_id', 'project_id', 'id', 'member_id', 'conversation_id', 'event_sequences',
              'memory_id');
CALL classify('experiences', 'content', 'capability', 'attempt', 'evidence', 'lesson', 'belief_id');
CALL classify('experiences', 'evidence', 'succeeded', 'reviewed', 'rules_version', 'create_time');
