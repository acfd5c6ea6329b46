-- The directory that turns a name into the id that a transaction is confined to. It is read
-- before any tenant is set, so it has no row-level security, and holds nothing of a tenant's.
CREATE TABLE tenants (
    id                 uuid PRIMARY KEY,
    name               text COLLATE "C" NOT NULL UNIQUE,
    create_time        timestamptz NOT NULL DEFAULT now(),
    -- It is here so that one statement with no transaction tells a replica whether the rules that it has compiled are current.
    redaction_revision integer NOT NULL DEFAULT 0 CHECK (redaction_revision < 1000000),
    secrets_waived     boolean NOT NULL DEFAULT false,
    erased             boolean NOT NULL DEFAULT false
);
CALL allow('tenants', 'SELECT, INSERT, UPDATE (redaction_revision, secrets_waived, erased)');
CALL classify('tenants', 'id', 'id', 'name');
CALL classify('tenants', 'evidence', 'create_time', 'redaction_revision', 'secrets_waived', 'erased');

CREATE TABLE members (
    tenant_id     uuid NOT NULL REFERENCES tenants,
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    subject       text COLLATE "C" NOT NULL,
    display_name  text NOT NULL DEFAULT '',
    administrator boolean NOT NULL DEFAULT false,
    suspended     boolean NOT NULL DEFAULT false,
    rules_version integer NOT NULL DEFAULT 0,
    usage_viewer  boolean NOT NULL DEFAULT false CHECK (administrator OR NOT usage_viewer),
    erasing       boolean NOT NULL DEFAULT false CHECK (suspended OR NOT erasing),
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, subject)
);
CREATE INDEX ON members (tenant_id) WHERE administrator AND NOT suspended;
CALL isolate('members');
CALL allow('members', 'SELECT, INSERT, UPDATE (display_name, administrator, suspended, rules_version, usage_viewer, erasing)');
CALL classify('members', 'id', 'tenant_id', 'id');
CALL classify('members', 'personal', 'subject', 'display_name');
CALL classify('members', 'evidence', 'administrator', 'suspended', 'rules_version', 'usage_viewer', 'erasing');

-- Its row lock orders every append, share, unshare and delete of one conversation.
CREATE TABLE conversations (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    -- No foreign key: what is held outlasts its member's row.
    owner_id      uuid NOT NULL,
    title         text NOT NULL,
    -- The version of the redaction rules that the row's text passed.
    rules_version integer NOT NULL,
    -- An AssistantProfile. The service's role cannot update it.
    profile       integer NOT NULL CHECK (profile > 0),
    head          bigint NOT NULL DEFAULT 0 CHECK (head >= 0),
    create_time   timestamptz NOT NULL DEFAULT now(),
    update_time   timestamptz NOT NULL DEFAULT now(),
    delete_time   timestamptz,
    -- The head when entries were last erased, and when that was.
    blank_head    bigint,
    blank_time    timestamptz,
    PRIMARY KEY (tenant_id, id)
) WITH (fillfactor = 70);
CALL isolate('conversations');
CALL allow('conversations', 'SELECT, INSERT, UPDATE (title, rules_version, head, update_time, delete_time, owner_id,
                                                    blank_head, blank_time)');
CALL classify('conversations', 'id', 'tenant_id', 'id', 'owner_id');
CALL classify('conversations', 'content', 'title');
CALL classify('conversations', 'evidence', 'rules_version', 'profile', 'head', 'create_time', 'update_time', 'delete_time',
              'blank_head', 'blank_time');

-- Who takes part now. The owner has one too.
CREATE TABLE grants (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    member_id       uuid NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    -- A ParticipantRole.
    role            integer NOT NULL CHECK (role BETWEEN 1 AND 3),
    create_time     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, conversation_id, member_id),
    FOREIGN KEY (tenant_id, conversation_id) REFERENCES conversations,
    FOREIGN KEY (tenant_id, member_id) REFERENCES members
);
CREATE INDEX ON grants (tenant_id, member_id, create_time, conversation_id);
CALL isolate('grants');
CALL allow('grants', 'SELECT, INSERT, UPDATE (role), DELETE');
CALL classify('grants', 'id', 'tenant_id', 'conversation_id', 'id');
CALL classify('grants', 'personal', 'member_id', 'role', 'create_time');

-- What each subject is in the conversation beside it, all at one instant. What is missing or deleted is NULL.
CREATE FUNCTION standings(subjects text[], ids uuid[])
RETURNS TABLE (place bigint, member uuid, suspended boolean, role integer, head bigint, profile integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT asked.place, m.id, m.suspended, g.role, c.head, c.profile
    FROM unnest(subjects, ids) WITH ORDINALITY AS asked (subject, id, place)
    LEFT JOIN LATERAL (SELECT id, suspended FROM members WHERE subject = asked.subject LIMIT 1) m ON true
    LEFT JOIN LATERAL (SELECT role FROM grants WHERE conversation_id = asked.id AND member_id = m.id LIMIT 1) g ON true
    LEFT JOIN LATERAL (SELECT head, profile FROM conversations WHERE id = asked.id AND delete_time IS NULL LIMIT 1) c ON true;
END;

-- The same, for a write, in one exchange, and with the revision of the redaction policy. The last statement sees whatever the
-- locks waited for.
CREATE FUNCTION locked_standings(turns bigint[], subjects text[], ids uuid[])
RETURNS TABLE (place bigint, member uuid, suspended boolean, role integer, head bigint, profile integer, revision integer)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(turn) FROM unnest(turns) AS turn;
    PERFORM FROM conversations WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE;
    RETURN QUERY SELECT *, (SELECT redaction_revision FROM tenants WHERE id = current_tenant()) FROM standings(subjects, ids);
END $$;

-- No foreign keys: an append already holds the locks of its conversation and its author.
CREATE TABLE entries (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    sequence        bigint NOT NULL CHECK (sequence > 0),
    id              uuid NOT NULL,
    author_id       uuid NOT NULL,
    -- The run whose claim appended it for its author.
    run_id          uuid,
    kind            text NOT NULL CHECK (kind IN ('message', 'tool_call', 'tool_result', 'summary', 'retraction')),
    -- A redacted custody.journal.v1.Entry, less the fields that have columns. Bytes, so NUL survives.
    body            bytea NOT NULL,
    rules_version   integer NOT NULL,
    -- The call that a result answers, or the entry that a retraction hides.
    target_sequence bigint CHECK (target_sequence BETWEEN 1 AND sequence - 1),
    -- Hashes of the author's id with a tool call's id, and with the entry's import key.
    call_key        uuid,
    import_key      uuid,
    create_time     timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, conversation_id, sequence),
    CHECK ((target_sequence IS NOT NULL) = (kind IN ('tool_result', 'retraction'))),
    CHECK ((call_key IS NOT NULL) = (kind = 'tool_call'))
);
CREATE INDEX ON entries (tenant_id, conversation_id, target_sequence) WHERE kind = 'retraction';
CREATE INDEX ON entries (tenant_id, conversation_id, call_key, sequence) WHERE call_key IS NOT NULL;
CREATE UNIQUE INDEX ON entries (tenant_id, conversation_id, import_key) WHERE import_key IS NOT NULL;
CALL isolate('entries');
CALL allow('entries', 'SELECT, INSERT');
CALL classify('entries', 'id', 'tenant_id', 'conversation_id', 'sequence', 'id', 'author_id', 'run_id', 'target_sequence',
              'call_key');
CALL classify('entries', 'content', 'body', 'import_key');
CALL classify('entries', 'evidence', 'kind', 'rules_version', 'create_time');

CALL allow('_migrations', 'SELECT');
