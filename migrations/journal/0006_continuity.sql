-- Projects' logs, and rules for agents. Neither has a key to `projects`: a hold keeps their rows past a project's end.

CREATE TABLE project_events (
    tenant_id       uuid NOT NULL,
    project_id      uuid NOT NULL,
    sequence        bigint NOT NULL,
    -- A ProjectEventKind and a ProjectEventStatus.
    kind            integer NOT NULL,
    status          integer NOT NULL,
    -- The first of the line of events that this updates, or else its own sequence.
    line            bigint NOT NULL,
    author_id       uuid NOT NULL,
    conversation_id uuid,
    -- Nil if it has none.
    session_id      uuid NOT NULL,
    -- It is erased with any of these: its author, its conversation, and those of all that it sums up.
    source_ids      uuid[] NOT NULL,
    -- For a tool use or a command, a digest of its kind and its subject.
    subject_key     uuid,
    -- A custody.journal.v1.ProjectEvent, less what the columns have.
    body            bytea NOT NULL,
    rules_version   integer NOT NULL,
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, project_id, sequence)
);
CREATE INDEX ON project_events (tenant_id, project_id, kind, sequence);
CREATE INDEX ON project_events (tenant_id, project_id, sequence) WHERE status = 4;
CREATE INDEX ON project_events (tenant_id, project_id, subject_key, sequence) WHERE status = 3 AND subject_key IS NOT NULL;
CREATE INDEX ON project_events (tenant_id, project_id, line, sequence) WHERE kind BETWEEN 4 AND 7;
CREATE INDEX ON project_events (tenant_id, session_id, project_id, sequence);
CALL isolate('project_events');
CALL allow('project_events', 'SELECT, INSERT');
CALL classify('project_events', 'id', 'tenant_id', 'project_id', 'sequence', 'line', 'author_id', 'conversation_id',
              'session_id', 'source_ids');
CALL classify('project_events', 'content', 'subject_key', 'body');
CALL classify('project_events', 'evidence', 'kind', 'status', 'rules_version', 'create_time');

-- A summary or an update shares this turn while it reads the log. So a removal either goes first, or is followed
-- by a batch that sees the new event.
CREATE FUNCTION removal_turn() RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended('project events ' || current_tenant(), 0);
CREATE FUNCTION take_removal_turn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(journal.removal_turn());
    RETURN NULL;
END $$;
CREATE TRIGGER take_removal_turn BEFORE DELETE ON project_events EXECUTE FUNCTION take_removal_turn();

-- The latest event of each line that is open or stands, so that the state takes no walk of the log.
CREATE TABLE standing_events (
    tenant_id  uuid NOT NULL,
    project_id uuid NOT NULL,
    line       bigint NOT NULL,
    kind       integer NOT NULL,
    sequence   bigint NOT NULL,
    PRIMARY KEY (tenant_id, project_id, sequence),
    FOREIGN KEY (tenant_id, project_id, sequence) REFERENCES project_events ON DELETE CASCADE
);
CREATE UNIQUE INDEX ON standing_events (tenant_id, project_id, line);
CREATE INDEX ON standing_events (tenant_id, project_id, kind, sequence);
CALL isolate('standing_events');
CALL allow('standing_events', 'SELECT, INSERT, DELETE');
CALL classify('standing_events', 'id', 'tenant_id', 'project_id', 'line', 'sequence');
CALL classify('standing_events', 'evidence', 'kind');

-- When an update is removed, the latest event that is left in its line takes its place again.
CREATE FUNCTION restore_standing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO journal.standing_events (tenant_id, project_id, line, kind, sequence)
    SELECT e.tenant_id, e.project_id, e.line, e.kind, e.sequence
    FROM (SELECT DISTINCT tenant_id, project_id, line FROM removed WHERE line <> sequence) r,
         LATERAL (SELECT * FROM journal.project_events
                  WHERE tenant_id = r.tenant_id AND project_id = r.project_id AND line = r.line AND kind BETWEEN 4 AND 7
                  ORDER BY sequence DESC LIMIT 1) e
    -- Open, blocked, or a decision that is done.
    WHERE e.status IN (1, 2) OR (e.kind, e.status) = (5, 3)
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER restore_standing AFTER DELETE ON project_events REFERENCING OLD TABLE AS removed EXECUTE FUNCTION restore_standing();

CREATE TABLE agent_rules (
    tenant_id     uuid NOT NULL,
    -- 1 for the tenant, 2 for a project and 3 for a conversation, whose id `scope_id` is.
    level         integer NOT NULL CHECK (level BETWEEN 1 AND 3),
    scope_id      uuid NOT NULL,
    name          text NOT NULL,
    text          text NOT NULL,
    priority      integer NOT NULL,
    fixed         boolean NOT NULL,
    -- A tenant's rule is the tenant's own, and outlasts whoever wrote it.
    author_id     uuid CHECK ((author_id IS NULL) = (level = 1)),
    rules_version integer NOT NULL,
    update_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, scope_id, name)
);
CALL isolate('agent_rules');
CALL allow('agent_rules', 'SELECT, INSERT, DELETE');
CALL classify('agent_rules', 'id', 'tenant_id', 'scope_id', 'author_id');
CALL classify('agent_rules', 'content', 'name', 'text');
CALL classify('agent_rules', 'evidence', 'level', 'priority', 'fixed', 'rules_version', 'update_time');
