-- Its row lock gives each event its position.
CREATE TABLE trees (
    tenant_id       uuid PRIMARY KEY,
    epoch           bigint NOT NULL,
    size            bigint NOT NULL DEFAULT 0,
    -- The roots of its complete subtrees, largest first.
    frontier        bytea NOT NULL DEFAULT '',
    -- The latest one, and its size.
    checkpoint      text NOT NULL DEFAULT '',
    checkpoint_size bigint NOT NULL DEFAULT 0,
    -- It is in the publisher's queue.
    queued          boolean NOT NULL DEFAULT false,
    -- The events before `expiry` may go, once a checkpoint covers the event that says so.
    expiry          bigint NOT NULL DEFAULT 0,
    expiry_position bigint NOT NULL DEFAULT -1
) WITH (fillfactor = 50);
CALL isolate('trees');
CALL allow('trees', 'SELECT, INSERT, UPDATE');
CALL classify('trees', 'id', 'tenant_id');
CALL classify('trees', 'evidence', 'epoch', 'size', 'frontier', 'checkpoint', 'checkpoint_size', 'queued', 'expiry',
              'expiry_position');

-- Every hash of the tree, each leaf's and then those of the subtrees that it completes, from the index `first` on.
-- They outlast their events, so that any two checkpoints can be proved consistent.
CREATE TABLE hashes (
    tenant_id uuid NOT NULL,
    first     bigint NOT NULL,
    hashes    bytea STORAGE EXTERNAL NOT NULL,
    PRIMARY KEY (tenant_id, first)
);
CALL isolate('hashes');
CALL allow('hashes', 'SELECT, INSERT');
CALL classify('hashes', 'id', 'tenant_id');
CALL classify('hashes', 'evidence', 'first', 'hashes');

-- The one way that events go: the first ones, as far as the trail itself has announced. It returns how many.
CREATE FUNCTION expire_events(most integer) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH removed AS (
        DELETE FROM events WHERE position < least(
            (SELECT min(position) + most FROM events),
            coalesce((SELECT e.count FROM trees t JOIN events e ON e.position = t.expiry_position
                      WHERE e.action = 401 AND e.position < t.checkpoint_size), 0))
        RETURNING 1)
    SELECT count(*) FROM removed;
END;

-- Only a prefix can go, so any hold keeps the whole trail.
CREATE FUNCTION erasure_rules() RETURNS TABLE (subjects text[], relation text, action text, predicate text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT string_to_array(subjects, ' '), relation, action, predicate FROM (VALUES
        ('events', 'events', 'own',
         'cardinality($2) = 0 AND position < coalesce(
              (SELECT min(position) FROM events WHERE occur_time >= $3), (SELECT size FROM trees))'),
        ('evidence', 'events', 'keep', 'actor_id = ANY ($1) OR resource_id = ANY ($1) OR tenant_id = ANY ($1)'),
        ('tenant', 'events', 'keep', 'false'),
        ('tenant', 'hashes', 'keep', 'false'),
        ('tenant', 'trees', 'keep', 'false')
    ) AS rules (subjects, relation, action, predicate);
END;

CREATE FUNCTION export_rules() RETURNS TABLE (relation text, predicate text, hidden text[], decoded jsonb)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT relation, predicate, hidden::text[], decoded::jsonb FROM (VALUES
        -- A member is not told that a hold was placed on them, or released.
        ('events', 'actor_id = $1 OR resource_id = $1 AND action NOT IN (1602, 1603)', '{}', '{}')
    ) AS rules (relation, predicate, hidden, decoded);
END;
