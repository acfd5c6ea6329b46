-- The erasure rules and export rules, which say which rows an erasure removes and an export includes. A migration that
-- makes a table calls erase_by() and export_by() beside it.

-- A later rule is applied before an earlier one, since a new table refers to the older ones.
CREATE TABLE erasure_rules (
    place     integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The kind of parcel that the rule applies to, in lower case.
    subject   text NOT NULL,
    relation  text NOT NULL,
    --   remove    The rows are deleted.
    --   withdraw  They are deleted, and those that a hold covers are copied to `kept` first.
    --   own       The service's code removes them.
    --   keep      They are counted as evidence.
    --   shared    A plan counts them as what other members will lose.
    action    text NOT NULL CHECK (action IN ('remove', 'withdraw', 'own', 'keep', 'shared')),
    -- A condition on the row `t`. $1 is the parcel's ids, $2 the ids that are held, and $3 the cut-off. For entries, $4
    -- is their conversation, $5 their sequences, and $6 the conversation's head when they were erased or retracted.
    predicate text NOT NULL
);
CREATE UNIQUE INDEX ON erasure_rules (subject, relation, (action = 'shared'));
CALL allow('erasure_rules', 'SELECT');
CALL classify('erasure_rules', 'evidence', 'place', 'subject', 'relation', 'action', 'predicate');

-- Adds an erasure rule for each kind of parcel in `subjects`, which are separated by spaces. If the table already has a
-- rule for one of them, that rule is replaced and keeps its place.
CREATE PROCEDURE erase_by(subjects text, relation text, action text, predicate text) LANGUAGE sql AS $$
    INSERT INTO erasure_rules (subject, relation, action, predicate) SELECT string_to_table($1, ' '), $2, $3, $4
    ON CONFLICT (subject, relation, (action = 'shared')) DO UPDATE SET action = $3, predicate = $4
$$;

CREATE TABLE export_rules (
    relation  text PRIMARY KEY,
    -- A condition on the row `t`. $1 is the member, and $2 the conversations, items and projects that they may read.
    predicate text NOT NULL,
    -- The columns to leave out.
    hidden    text[] NOT NULL,
    -- Maps a column of bytes to "text", or to the name of a protobuf message.
    decoded   jsonb NOT NULL
);
CALL allow('export_rules', 'SELECT');
CALL classify('export_rules', 'evidence', 'relation', 'predicate', 'hidden', 'decoded');

CREATE PROCEDURE export_by(relation text, predicate text, hidden text[] DEFAULT '{}', decoded jsonb DEFAULT '{}') LANGUAGE sql AS $$
    INSERT INTO export_rules VALUES ($1, $2, $3, $4)
    ON CONFLICT (relation) DO UPDATE SET predicate = $2, hidden = $3, decoded = $4
$$;

-- Each service's first migrations define its erasure rules and export rules as two functions. This turns them into
-- rows.
CREATE PROCEDURE adopt_rules() LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO erasure_rules (subject, relation, action, predicate)
    SELECT subject, r.relation, r.action, r.predicate
    FROM erasure_rules() WITH ORDINALITY r, unnest(r.subjects) AS subject ORDER BY r.ordinality DESC;
    INSERT INTO export_rules SELECT * FROM export_rules();
    DROP FUNCTION erasure_rules, export_rules;
END $$;

-- Returns the erasure rules for a kind of parcel. A tenant's erasure also covers every table that has no rule for it,
-- each before the tables that it refers to.
CREATE OR REPLACE FUNCTION rules_for(subject text) RETURNS TABLE (relation text, action text, predicate text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT r.relation, r.action, r.predicate FROM erasure_rules r WHERE r.subject = $1 ORDER BY r.place DESC;
    IF subject = 'tenant' THEN
        RETURN QUERY
        WITH RECURSIVE depths (oid, depth) AS (
            SELECT c.oid, 0 FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant_id'
            WHERE c.relnamespace = current_schema()::regnamespace AND c.relkind = 'r'
            UNION SELECT k.conrelid, depth + 1 FROM depths d
            JOIN pg_constraint k ON k.confrelid = d.oid AND k.conrelid <> d.oid)
        SELECT c.relname::text COLLATE "default", 'remove', 'tenant_id = ANY ($1)' FROM depths d JOIN pg_class c ON c.oid = d.oid
        WHERE c.relname NOT IN ('outbox', 'erased', 'tallies')
          AND NOT EXISTS (SELECT FROM erasure_rules r WHERE r.relation = c.relname::text AND r.subject = 'tenant')
        GROUP BY c.relname ORDER BY max(depth) DESC, c.relname;
    END IF;
END $$;

-- The order that made a tombstone, and the kind of its parcel. Both are NULL for tombstones from release 0.1.0.
ALTER TABLE erased ADD order_id uuid, ADD subject text;
CALL classify('erased', 'id', 'order_id');
CALL classify('erased', 'evidence', 'subject');

-- The only way for a service to remove rows that it may not delete itself: by the erasure rules, in its transaction's
-- tenant, and for ids that have tombstones. Returns how many rows it found, which is 0 once nothing is left.
DROP FUNCTION erase_rows;
CREATE FUNCTION erase_rows(parcel uuid, subject text, ids uuid[], held uuid[], cutoff timestamptz, conversation uuid,
                           sequences bigint[], head bigint, most integer) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    rule record;
    places tid[];
    removed bigint;
    total integer := 0;
BEGIN
    -- The erasure rules check the holds themselves, so tell the triggers not to keep a copy.
    PERFORM set_config('custody.erasing', 'on', true);
    ids := ARRAY(SELECT id FROM erased WHERE tenant_id = current_tenant() AND id = ANY (ids));
    FOR rule IN SELECT * FROM rules_for(subject) WHERE action IN ('remove', 'withdraw') LOOP
        EXECUTE format('SELECT ARRAY(SELECT ctid FROM %I t WHERE tenant_id = current_tenant() AND (%s) LIMIT $7)',
                       rule.relation, rule.predicate)
        INTO places USING ids, held, cutoff, conversation, sequences, head, most - total;
        CONTINUE WHEN cardinality(places) = 0;
        IF rule.action = 'withdraw' THEN
            EXECUTE format('INSERT INTO kept (relation, wording, holder_ids) SELECT $1, to_jsonb(t), holders(id) FROM %I t
                            WHERE ctid = ANY ($2) AND holders(id) && $3', rule.relation) USING rule.relation, places, held;
        END IF;
        EXECUTE format('DELETE FROM %I WHERE ctid = ANY ($1)', rule.relation) USING places;
        GET DIAGNOSTICS removed = ROW_COUNT;
        INSERT INTO tallies AS t (parcel_id, store, count) VALUES (parcel, rule.relation, removed)
        ON CONFLICT (tenant_id, parcel_id, store) DO UPDATE SET count = t.count + removed;
        total := total + cardinality(places);
        -- Stop if a row changed meanwhile and so was not deleted, since a later rule may need it gone.
        EXIT WHEN total >= most OR removed < cardinality(places);
    END LOOP;
    RETURN total;
END $$;
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION erase_rows SET search_path = %I, public, pg_temp', current_schema());
END $$;
