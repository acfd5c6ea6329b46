-- Erasure, clean-up and export. A service says which rows belong to what in two functions of its own:
--
-- erasure_rules() gives (subjects, relation, action, predicate), in the order of removal. A subject is a
--   ParcelSubject in lower case. The action is 'remove', 'own' where the service's code removes the rows, or
--   'keep' where they are only counted. A predicate is over the row `t`, with $1 the parcel's ids, $2 the ids
--   that are held, $3 the cut-off, and for entries $4 their conversation and $5 their sequences.
-- export_rules() gives (relation, predicate, hidden, decoded), with $1 the member. `hidden` are columns to leave
--   out, and `decoded` maps a column of bytes to "text" or to the name of a protobuf message.

-- Its one row tells no tenant's business, so it has no row-level security.
CREATE TABLE installation (
    sole  boolean PRIMARY KEY DEFAULT true CHECK (sole),
    epoch bigint NOT NULL DEFAULT 1
);
INSERT INTO installation DEFAULT VALUES;
CALL allow('installation', 'SELECT, UPDATE');
CALL classify('installation', 'evidence', 'sole', 'epoch');

-- Tombstones. They are never removed.
CREATE TABLE erased (
    tenant_id uuid NOT NULL,
    id        uuid NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CALL isolate('erased');
CALL allow('erased', 'SELECT, INSERT');
CALL classify('erased', 'id', 'tenant_id', 'id');

-- Whether the tenant or any of these is erased. If not, no erasure of them starts until the transaction ends.
CREATE FUNCTION is_erased(ids uuid[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    ids := ids || current_tenant();
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(id::text, 0)) FROM unnest(ids) AS id;
    RETURN EXISTS (SELECT FROM erased WHERE tenant_id = current_tenant() AND id = ANY (ids));
END $$;

-- What a parcel's batches have removed so far. Each commits with its batch, so a crash miscounts nothing.
CREATE TABLE tallies (
    tenant_id uuid NOT NULL,
    parcel_id uuid NOT NULL,
    store     text NOT NULL,
    count     bigint NOT NULL,
    PRIMARY KEY (tenant_id, parcel_id, store)
);
CALL isolate('tallies');
CALL allow('tallies', 'SELECT, INSERT, UPDATE (count), DELETE');
CALL classify('tallies', 'id', 'tenant_id', 'parcel_id');
CALL classify('tallies', 'evidence', 'store', 'count');

-- A tenant's erasure takes every table that has no rule for it, each before the tables that it refers to.
CREATE FUNCTION rules_for(subject text) RETURNS TABLE (relation text, action text, predicate text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT r.relation, r.action, r.predicate FROM erasure_rules() r WHERE subject = ANY (r.subjects);
    IF subject = 'tenant' THEN
        RETURN QUERY
        WITH RECURSIVE depths (oid, depth) AS (
            SELECT c.oid, 0 FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant_id'
            WHERE c.relnamespace = current_schema()::regnamespace AND c.relkind = 'r'
            UNION SELECT k.conrelid, depth + 1 FROM depths d
                  JOIN pg_constraint k ON k.confrelid = d.oid AND k.conrelid <> d.oid)
        SELECT c.relname::text COLLATE "default", 'remove', 'tenant_id = ANY ($1)' FROM depths d JOIN pg_class c ON c.oid = d.oid
        WHERE c.relname NOT IN ('outbox', 'erased', 'tallies')
          AND NOT EXISTS (SELECT FROM erasure_rules() r WHERE r.relation = c.relname::text AND 'tenant' = ANY (r.subjects))
        GROUP BY c.relname ORDER BY max(depth) DESC, c.relname;
    END IF;
END $$;

-- The one way that a service removes rows which it may not delete: only by the rules, in its transaction's
-- tenant, and for ids that have tombstones. It returns how many it found, so 0 once nothing is left.
CREATE FUNCTION erase_rows(parcel uuid, subject text, ids uuid[], held uuid[], cutoff timestamptz, conversation uuid,
                           sequences bigint[], most integer) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    rule record;
    places tid[];
    removed bigint;
    total integer := 0;
BEGIN
    ids := ARRAY(SELECT id FROM erased WHERE tenant_id = current_tenant() AND id = ANY (ids));
    FOR rule IN SELECT * FROM rules_for(subject) WHERE action = 'remove' LOOP
        EXECUTE format('SELECT ARRAY(SELECT ctid FROM %I t WHERE tenant_id = current_tenant() AND (%s) LIMIT $6)',
                       rule.relation, rule.predicate)
        INTO places USING ids, held, cutoff, conversation, sequences, most - total;
        CONTINUE WHEN cardinality(places) = 0;
        EXECUTE format('DELETE FROM %I WHERE ctid = ANY ($1)', rule.relation) USING places;
        GET DIAGNOSTICS removed = ROW_COUNT;
        INSERT INTO tallies AS t (parcel_id, store, count) VALUES (parcel, rule.relation, removed)
        ON CONFLICT (tenant_id, parcel_id, store) DO UPDATE SET count = t.count + removed;
        total := total + cardinality(places);
        -- A row that was changed meanwhile is still there, and a later rule may need it gone.
        EXIT WHEN total >= most OR removed < cardinality(places);
    END LOOP;
    RETURN total;
END $$;
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION erase_rows SET search_path = %I, public, pg_temp', current_schema());
END $$;
