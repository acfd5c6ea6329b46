-- Retention, holds and orders. Enums are stored as the numbers that the protos give them.

-- The ledger has a copy of `mark`, which only rises, so a lower one here means a restore. A restored backup that
-- has no index sets it to -1. `replays` counts the orders that must be complete before anybody is served.
ALTER TABLE installation ADD mark bigint NOT NULL DEFAULT 0, ADD mark_time timestamptz NOT NULL DEFAULT 'epoch',
                         ADD replays bigint NOT NULL DEFAULT 0;
CALL classify('installation', 'evidence', 'mark', 'mark_time', 'replays');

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

CREATE FUNCTION is_held(run runs, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[run.member_id, run.conversation_id] && held;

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

-- The predicate is always true. Without it, a plan made while the table was small finds an id by going through every owner.
CREATE INDEX ON conversations (tenant_id, owner_id, id) WHERE owner_id IS NOT NULL;
