-- Enums are stored as the numbers that the protos give them. No foreign key joins tasks, occurrences,
-- runs, steps and notifications, so that each can outlive the others.

-- What a member has allowed. It holds ids and digests, and never changes.
CREATE TABLE run_grants (
    tenant_id        uuid NOT NULL,
    id               uuid NOT NULL DEFAULT gen_random_uuid(),
    -- No foreign key: what is held outlasts its member's row.
    member_id        uuid NOT NULL,
    correlation_id   uuid,
    lifetime_seconds double precision NOT NULL CHECK (lifetime_seconds > 0),
    PRIMARY KEY (tenant_id, id)
);
CALL isolate('run_grants');
CALL allow('run_grants', 'SELECT, INSERT');
CALL classify('run_grants', 'id', 'tenant_id', 'id', 'member_id', 'correlation_id');
CALL classify('run_grants', 'evidence', 'lifetime_seconds');

CREATE TABLE allowances (
    tenant_id     uuid NOT NULL,
    grant_id      uuid NOT NULL,
    kind          integer NOT NULL,
    resource_id   uuid NOT NULL,
    effect        integer NOT NULL,
    revision      bigint CHECK (revision > 0),
    digest        bytea CHECK (octet_length(digest) = 32),
    credential_id uuid,
    PRIMARY KEY (tenant_id, grant_id, kind, resource_id, effect),
    FOREIGN KEY (tenant_id, grant_id) REFERENCES run_grants
);
CALL isolate('allowances');
CALL allow('allowances', 'SELECT, INSERT');
CALL classify('allowances', 'id', 'tenant_id', 'grant_id', 'resource_id', 'revision', 'credential_id');
CALL classify('allowances', 'content', 'digest');
CALL classify('allowances', 'evidence', 'kind', 'effect');

-- Its row lock orders every claim, renewal and end of one run. A claim's writes share that lock.
CREATE TABLE runs (
    tenant_id       uuid NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    -- No foreign key: what is held outlasts its member's row.
    member_id       uuid NOT NULL,
    conversation_id uuid,
    task_id         uuid,
    -- A task, or a conversation's turns. A lane has one open run.
    lane_id         uuid NOT NULL GENERATED ALWAYS AS (coalesce(task_id, conversation_id)) STORED,
    profile         integer NOT NULL,
    grant_id        uuid NOT NULL,
    state           integer NOT NULL,
    error_class     integer NOT NULL DEFAULT 0,
    attempt_count   integer NOT NULL DEFAULT 0,
    max_attempts    integer NOT NULL CHECK (attempt_count <= max_attempts),
    retry_seconds   double precision NOT NULL,
    -- The one claim that can act, until `wait_time`.
    claim_id        uuid,
    -- The end of the lease. While queued: when a task's run can be claimed, or a turn stops being active.
    wait_time       timestamptz NOT NULL,
    deadline_time   timestamptz NOT NULL,
    -- From when it cannot go on.
    expire_time     timestamptz NOT NULL GENERATED ALWAYS AS (
        CASE WHEN attempt_count < max_attempts THEN deadline_time ELSE least(deadline_time, wait_time) END) STORED,
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    end_time        timestamptz CHECK ((end_time IS NULL) = (state IN (1, 2))),
    CHECK ((claim_id IS NOT NULL) = (state = 2)),
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, grant_id) REFERENCES run_grants
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX ON runs (tenant_id, member_id, create_time, id);
CREATE INDEX ON runs (tenant_id, lane_id, create_time, id);
-- These hold only open runs, so finding work costs the same however many have ended.
CREATE UNIQUE INDEX ON runs (tenant_id, lane_id) WHERE end_time IS NULL;
CREATE INDEX ON runs (expire_time) WHERE end_time IS NULL;
CREATE INDEX ON runs (wait_time) WHERE end_time IS NULL AND task_id IS NOT NULL;
CREATE INDEX ON runs (tenant_id, wait_time) WHERE end_time IS NULL AND task_id IS NOT NULL;
CALL isolate('runs');
CALL allow('runs', 'SELECT, INSERT, UPDATE (state, error_class, attempt_count, claim_id, wait_time, end_time)');
CALL classify('runs', 'id', 'tenant_id', 'id', 'member_id', 'conversation_id', 'task_id', 'lane_id', 'grant_id', 'claim_id');
CALL classify('runs', 'evidence', 'profile', 'state', 'error_class', 'attempt_count', 'max_attempts', 'retry_seconds',
              'wait_time', 'deadline_time', 'expire_time', 'create_time', 'end_time');

-- Whether a claim can act now. It reads the clock, since a transaction may have waited for a lock.
CREATE FUNCTION is_live(run runs, claim uuid) RETURNS boolean LANGUAGE sql
RETURN coalesce(run.claim_id = claim, false) AND clock_timestamp() < least(run.wait_time, run.deadline_time);

CREATE TABLE claims (
    tenant_id    uuid NOT NULL,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    run_id       uuid NOT NULL,
    -- The workload that may show the token.
    worker_id    uuid NOT NULL,
    -- Drawn under the run's lock, so a lane's later claim has a higher one.
    fence        bigint GENERATED ALWAYS AS IDENTITY,
    token_digest bytea NOT NULL CHECK (octet_length(token_digest) = 32),
    create_time  timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, token_digest),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs
);
CALL isolate('claims');
CALL allow('claims', 'SELECT, INSERT, UPDATE (token_digest)');
CALL classify('claims', 'id', 'tenant_id', 'id', 'run_id', 'worker_id');
CALL classify('claims', 'evidence', 'fence', 'token_digest', 'create_time');

-- What a turn was started with. The row goes when the turn ends. Bytes, so NUL survives.
CREATE TABLE turn_inputs (
    tenant_id       uuid NOT NULL,
    run_id          uuid NOT NULL,
    member_id       uuid NOT NULL,
    instructions    bytea NOT NULL,
    private_context bytea NOT NULL,
    rules_version   integer NOT NULL,
    PRIMARY KEY (tenant_id, run_id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs
);
CALL isolate('turn_inputs');
CALL allow('turn_inputs', 'SELECT, INSERT, DELETE');
CALL classify('turn_inputs', 'id', 'tenant_id', 'run_id', 'member_id');
CALL classify('turn_inputs', 'content', 'instructions', 'private_context');
CALL classify('turn_inputs', 'evidence', 'rules_version');

CREATE TABLE steps (
    tenant_id     uuid NOT NULL,
    run_id        uuid NOT NULL,
    number        integer NOT NULL CHECK (number > 0),
    member_id     uuid NOT NULL,
    -- A checked custody.journal.v1.Step: enums, counts, times and ids.
    body          bytea NOT NULL,
    create_time   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, run_id, number)
);
CALL isolate('steps');
CALL allow('steps', 'SELECT, INSERT');
CALL classify('steps', 'id', 'tenant_id', 'run_id', 'number', 'member_id');
CALL classify('steps', 'evidence', 'body', 'create_time');

-- Its row lock makes one occurrence of each due time.
CREATE TABLE tasks (
    tenant_id       uuid NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    member_id       uuid NOT NULL,
    title           text NOT NULL,
    instructions    bytea NOT NULL,
    rules_version   integer NOT NULL,
    once_time       timestamptz,
    cron            text CHECK ((cron IS NULL) <> (once_time IS NULL)),
    time_zone       text CHECK ((time_zone IS NULL) = (cron IS NULL)),
    conversation_id uuid,
    grant_id        uuid NOT NULL,
    max_attempts    integer NOT NULL,
    retry_seconds   double precision NOT NULL,
    state           integer NOT NULL,
    -- The first due time that has no occurrence.
    next_time       timestamptz CHECK ((next_time IS NOT NULL) = (state = 1)),
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    delete_time     timestamptz,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, member_id) REFERENCES members,
    FOREIGN KEY (tenant_id, grant_id) REFERENCES run_grants
);
CREATE INDEX ON tasks (tenant_id, member_id, create_time, id) WHERE delete_time IS NULL;
CREATE INDEX ON tasks (tenant_id, member_id) WHERE state IN (1, 2);
CREATE INDEX ON tasks (next_time) WHERE next_time IS NOT NULL;
CREATE INDEX ON tasks (tenant_id, next_time) WHERE next_time IS NOT NULL;
CALL isolate('tasks');
CALL allow('tasks', 'SELECT, INSERT, UPDATE (state, next_time, delete_time)');
CALL classify('tasks', 'id', 'tenant_id', 'id', 'member_id', 'conversation_id', 'grant_id');
CALL classify('tasks', 'content', 'title', 'instructions');
CALL classify('tasks', 'personal', 'once_time', 'cron', 'time_zone');
CALL classify('tasks', 'evidence', 'rules_version', 'max_attempts', 'retry_seconds', 'state', 'next_time', 'create_time',
              'delete_time');

CREATE TABLE occurrences (
    tenant_id uuid NOT NULL,
    id        uuid NOT NULL DEFAULT gen_random_uuid(),
    task_id   uuid NOT NULL,
    member_id uuid NOT NULL,
    due_time  timestamptz NOT NULL,
    kind      integer NOT NULL,
    run_id    uuid CHECK ((run_id IS NOT NULL) = (kind IN (1, 2))),
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, task_id, due_time)
);
CALL isolate('occurrences');
CALL allow('occurrences', 'SELECT, INSERT');
CALL classify('occurrences', 'id', 'tenant_id', 'id', 'task_id', 'member_id', 'run_id');
CALL classify('occurrences', 'evidence', 'due_time', 'kind');

CREATE TABLE notifications (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    member_id     uuid NOT NULL,
    task_id       uuid NOT NULL,
    run_id        uuid NOT NULL,
    -- It names the sources of the text.
    grant_id      uuid NOT NULL,
    run_state     integer NOT NULL,
    error_class   integer NOT NULL,
    text          bytea NOT NULL,
    rules_version integer NOT NULL,
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    read_time     timestamptz,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, grant_id) REFERENCES run_grants
);
CREATE INDEX ON notifications (tenant_id, member_id, create_time, id);
CALL isolate('notifications');
CALL allow('notifications', 'SELECT, INSERT, UPDATE (read_time)');
CALL classify('notifications', 'id', 'tenant_id', 'id', 'member_id', 'task_id', 'run_id', 'grant_id');
CALL classify('notifications', 'content', 'text');
CALL classify('notifications', 'evidence', 'run_state', 'error_class', 'rules_version', 'create_time', 'read_time');

CREATE TABLE public_searches (
    tenant_id    uuid NOT NULL,
    operation_id uuid NOT NULL,
    digest       bytea CHECK (octet_length(digest) = 32),
    approve_time timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, operation_id)
);
CALL isolate('public_searches');
CALL allow('public_searches', 'SELECT, INSERT, UPDATE (digest, approve_time), DELETE');
CALL classify('public_searches', 'id', 'tenant_id', 'operation_id');
CALL classify('public_searches', 'evidence', 'digest', 'approve_time');

-- Work is found across tenants, and then done inside one. These functions reach only the rows that
-- wait for something, and tell nothing but the tenants of those that have waited longest.
CREATE POLICY open ON runs FOR SELECT TO CURRENT_USER USING (end_time IS NULL);
CREATE POLICY scheduled ON tasks FOR SELECT TO CURRENT_USER USING (next_time IS NOT NULL);

CREATE FUNCTION tenants_with_claimable_runs() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT tenant_id FROM (SELECT tenant_id, wait_time FROM runs
                           WHERE end_time IS NULL AND task_id IS NOT NULL AND wait_time <= now()
                           ORDER BY wait_time LIMIT 100) AS first
    GROUP BY tenant_id ORDER BY min(wait_time);
END;

CREATE FUNCTION tenants_with_expired_runs() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM (SELECT tenant_id FROM runs WHERE end_time IS NULL AND expire_time <= now()
                                    ORDER BY expire_time LIMIT 1000) AS first;
END;

CREATE FUNCTION tenants_with_due_tasks() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM (SELECT tenant_id FROM tasks WHERE next_time <= now()
                                    ORDER BY next_time LIMIT 1000) AS first;
END;
