-- Retention, holds and orders. Enums are stored as the numbers that the protos give them.

-- The ledger has a copy of `mark`, which only rises, so a lower one here means a restore. A restored backup that
-- has no index sets it to -1. `replays` counts the orders that must be complete before anybody is served.
ALTER TABLE installation ADD mark bigint NOT NULL DEFAULT 0, ADD mark_time timestamptz NOT NULL DEFAULT 'epoch',
                         ADD replays bigint NOT NULL DEFAULT 0;
CALL classify('installation', 'evidence', 'mark', 'mark_time', 'replays');

ALTER TABLE tenants ADD erased boolean NOT NULL DEFAULT false;
CALL allow('tenants', 'UPDATE (erased)');
CALL classify('tenants', 'evidence', 'erased');

ALTER TABLE members ADD erasing boolean NOT NULL DEFAULT false CHECK (suspended OR NOT erasing);
CALL allow('members', 'UPDATE (erasing)');
CALL classify('members', 'evidence', 'erasing');

-- The head when entries were last erased, and when that was.
ALTER TABLE conversations ADD blank_head bigint, ADD blank_time timestamptz;
CALL allow('conversations', 'UPDATE (blank_head, blank_time)');
CALL classify('conversations', 'evidence', 'blank_head', 'blank_time');

-- What is held outlasts its owner's row, and what is shared passes to another.
ALTER TABLE conversations DROP CONSTRAINT conversations_tenant_id_owner_id_fkey;
ALTER TABLE items DROP CONSTRAINT items_tenant_id_owner_id_fkey;
ALTER TABLE runs DROP CONSTRAINT runs_tenant_id_member_id_fkey;
ALTER TABLE run_grants DROP CONSTRAINT run_grants_tenant_id_member_id_fkey;
CALL allow('conversations', 'UPDATE (owner_id)');
CALL allow('projects', 'UPDATE (owner_id)');

-- A tenant with no row keeps everything.
CREATE TABLE retention_policies (
    tenant_id uuid PRIMARY KEY REFERENCES tenants,
    -- A custody.journal.v1.RetentionPolicy.
    policy    bytea NOT NULL
);
CALL isolate('retention_policies');
CALL allow('retention_policies', 'SELECT, INSERT, UPDATE (policy)');
CALL classify('retention_policies', 'id', 'tenant_id');
CALL classify('retention_policies', 'evidence', 'policy');

CREATE TABLE holds (
    tenant_id    uuid NOT NULL,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    -- A custody.journal.v1.Target, and the one id in it, or the tenant's.
    target       bytea NOT NULL,
    held_id      uuid NOT NULL,
    -- The items that have left a conversation while this held it. They are held too.
    detached_ids uuid[] NOT NULL DEFAULT '{}',
    reference    text NOT NULL,
    create_time  timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id)
);
CALL isolate('holds');
CALL allow('holds', 'SELECT, INSERT, UPDATE (detached_ids), DELETE');
CALL classify('holds', 'id', 'tenant_id', 'id', 'target', 'held_id', 'detached_ids', 'reference');
CALL classify('holds', 'evidence', 'create_time');

CREATE FUNCTION hold_detached() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE journal.holds
    SET detached_ids = ARRAY(SELECT unnest(detached_ids) UNION SELECT item_id FROM detached WHERE conversation_id = held_id)
    WHERE (tenant_id, held_id) IN (SELECT tenant_id, conversation_id FROM detached);
    RETURN NULL;
END $$;
CREATE TRIGGER hold_detached AFTER DELETE ON attachments REFERENCING OLD TABLE AS detached EXECUTE FUNCTION hold_detached();

-- Its row lock orders its steps, and the reports of its parcels.
CREATE TABLE orders (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL,
    kind          integer NOT NULL,
    state         integer NOT NULL,
    target        bytea NOT NULL,
    -- If the target is a member.
    member_id     uuid,
    reference     text NOT NULL,
    planner_id    uuid,
    approver_id   uuid,
    -- How far it has been cut into parcels: the step, and the last key that the step has taken.
    step          integer NOT NULL DEFAULT 0,
    last_id       uuid NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000',
    last_number   bigint NOT NULL DEFAULT 0,
    -- How many more conversations and items a clean-up may take.
    budget        bigint NOT NULL DEFAULT 0,
    -- For each service, in the order of their roles: how many parcels it has yet to finish.
    parcels       bigint[] NOT NULL DEFAULT '{0,0,0,0,0}',
    paused        boolean NOT NULL DEFAULT false,
    -- Set after a restore, to what was held when the order first ran. The restored holds are of another time.
    replayed_held uuid[],
    -- A later order has taken up what a hold kept from this one.
    followed      boolean NOT NULL DEFAULT false,
    receipt       text NOT NULL DEFAULT '',
    event_id      uuid,
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    approve_time  timestamptz,
    end_time      timestamptz,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX ON orders (tenant_id, create_time, id);
CALL isolate('orders');
CALL allow('orders', 'SELECT, INSERT, UPDATE');
CALL classify('orders', 'id', 'tenant_id', 'id', 'target', 'member_id', 'reference', 'planner_id', 'approver_id', 'last_id',
              'last_number', 'replayed_held', 'event_id');
CALL classify('orders', 'evidence', 'kind', 'state', 'step', 'budget', 'parcels', 'paused', 'followed', 'receipt',
              'create_time', 'approve_time', 'end_time');

CREATE TABLE order_counts (
    tenant_id uuid NOT NULL,
    order_id  uuid NOT NULL,
    planned   boolean NOT NULL,
    service   integer NOT NULL,
    store     text NOT NULL,
    fate      integer NOT NULL,
    count     bigint NOT NULL,
    ids       uuid[] NOT NULL,
    PRIMARY KEY (tenant_id, order_id, planned, service, store, fate),
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders ON DELETE CASCADE
);
CALL isolate('order_counts');
CALL allow('order_counts', 'SELECT, INSERT, UPDATE (count, ids)');
CALL classify('order_counts', 'id', 'tenant_id', 'order_id', 'ids');
CALL classify('order_counts', 'evidence', 'planned', 'service', 'store', 'fate', 'count');

-- The conversations and items that a clean-up's preview found. Applying it takes no others.
CREATE TABLE previewed (
    tenant_id uuid NOT NULL,
    order_id  uuid NOT NULL,
    is_item   boolean NOT NULL,
    id        uuid NOT NULL,
    PRIMARY KEY (tenant_id, order_id, is_item, id)
);
CALL isolate('previewed');
CALL allow('previewed', 'SELECT, INSERT, DELETE');
CALL classify('previewed', 'id', 'tenant_id', 'order_id', 'id');
CALL classify('previewed', 'evidence', 'is_item');

-- `cutoffs` are those of the thing's own window, of the window for what is deleted, and of the maximum.
CREATE FUNCTION has_expired(touched timestamptz, deleted timestamptz, cutoffs timestamptz[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(touched < cutoffs[3], false)
    OR coalesce(touched < cutoffs[1], deleted < cutoffs[2], false) AND coalesce(deleted < cutoffs[2], true);

-- Only files have a window of their own. A deleted artifact that a room has kept follows that room.
CREATE FUNCTION has_expired(item items, cutoffs timestamptz[]) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN item.kind IN (5, 6)
                    THEN has_expired((SELECT max(create_time) FROM versions WHERE item_id = item.id), deleted, cutoffs)
                    ELSE has_expired(deleted, deleted, ARRAY[NULL, cutoffs[2], cutoffs[3]]) END
        FROM (SELECT CASE WHEN NOT EXISTS (SELECT FROM attachments WHERE item_id = item.id) THEN item.delete_time END) t (deleted));

CREATE FUNCTION is_held(chat conversations, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[chat.tenant_id, chat.id, chat.owner_id] && held
    OR EXISTS (SELECT FROM entries WHERE author_id = ANY (held) AND conversation_id = chat.id)
    OR EXISTS (SELECT FROM runs WHERE member_id = ANY (held) AND lane_id = chat.id);

CREATE FUNCTION is_held(item items, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[item.tenant_id, item.id, item.owner_id] && held
    OR EXISTS (SELECT FROM attachments WHERE item_id = item.id AND conversation_id = ANY (held));

CREATE FUNCTION held_runs(members uuid[], held uuid[]) RETURNS SETOF runs LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM runs WHERE cardinality(held) > 0 AND member_id = ANY (members) AND conversation_id = ANY (held);
END;

-- Those who could take a conversation over from its owner.
CREATE FUNCTION heirs(chat conversations) RETURNS TABLE (id uuid, suspended boolean, role integer, since timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT m.id, m.suspended, g.role, g.create_time FROM grants g JOIN members m ON m.tenant_id = g.tenant_id AND m.id = g.member_id
    WHERE g.conversation_id = chat.id AND m.id <> chat.owner_id AND NOT m.erasing;
END;

CREATE FUNCTION is_shared(chat conversations) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM heirs(chat));

CREATE FUNCTION is_in_use(run_grant uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM runs WHERE grant_id = run_grant) OR EXISTS (SELECT FROM tasks WHERE grant_id = run_grant)
    OR EXISTS (SELECT FROM notifications WHERE grant_id = run_grant);

-- The one way that an entry changes: it loses its content, for an erasure that is running.
CREATE FUNCTION blank_entries(erasure uuid, conversation uuid, sequences bigint[]) RETURNS void LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    UPDATE entries SET body = '', import_key = NULL
    WHERE conversation_id = conversation AND sequence = ANY (sequences) AND kind <> 'retraction'
      AND EXISTS (SELECT FROM orders WHERE id = erasure AND kind = 1 AND state = 3);
END;

CREATE INDEX ON conversations (tenant_id, owner_id, id);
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
         'run_id IN (SELECT id FROM runs WHERE end_time < $3 AND member_id <> ALL ($2) AND coalesce(conversation_id <> ALL ($2), true))'),
        ('runs', 'run_files', 'remove',
         'run_id IN (SELECT id FROM runs WHERE end_time < $3 AND member_id <> ALL ($2) AND coalesce(conversation_id <> ALL ($2), true))'),
        ('runs', 'runs', 'remove', 'end_time < $3 AND member_id <> ALL ($2) AND coalesce(conversation_id <> ALL ($2), true)'),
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
