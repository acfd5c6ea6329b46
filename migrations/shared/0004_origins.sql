-- Where derived rows came from. A service that has such rows calls create_origins() once, and derive() for each table.

-- Returns the key of an advisory lock. A write of derived rows holds it shared, from before it checks its sources until
-- it commits. A removal waits for the lock before each batch. So either the write learns that a source is gone, or the
-- batch sees the new row.
CREATE FUNCTION derivation_lock() RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended('derived rows ' || current_tenant(), 0);

CREATE PROCEDURE create_origins() LANGUAGE plpgsql AS $procedure$
BEGIN
    -- One row for each source of a derived row, and each author of that source. It has no foreign key to the source,
    -- which it outlives. A source is a conversation, an item, a version, a project, a memory, or the row's writer.
    CREATE TABLE origins (
        tenant_id      uuid NOT NULL,
        derived_id     uuid NOT NULL,
        source_id      uuid NOT NULL,
        -- Nil if the derived row has no member's text from that source.
        author_id      uuid NOT NULL,
        -- For a conversation, the range of entries that was drawn on, and its head at that time. Otherwise 0.
        first_sequence bigint NOT NULL,
        last_sequence  bigint NOT NULL,
        head           bigint NOT NULL,
        PRIMARY KEY (tenant_id, derived_id, source_id, author_id, first_sequence)
    );
    CREATE INDEX ON origins (tenant_id, source_id);
    CREATE INDEX ON origins (tenant_id, author_id);
    CALL isolate('origins');
    CALL allow('origins', 'SELECT, INSERT, UPDATE (last_sequence, head), DELETE');
    CALL classify('origins', 'id', 'tenant_id', 'derived_id', 'source_id', 'author_id', 'first_sequence', 'last_sequence', 'head');
    CALL erase_by('tenant', 'origins', 'remove', 'tenant_id = ANY ($1)');

    -- Returns the rows derived from any of `ids`, or from these entries while the conversation's head was at most
    -- `until`.
    CREATE FUNCTION derived_from(ids uuid[], conversation uuid, sequences bigint[], until bigint) RETURNS SETOF uuid
    LANGUAGE sql STABLE AS $$
        SELECT derived_id FROM origins WHERE source_id = ANY (ids)
        UNION ALL SELECT derived_id FROM origins WHERE author_id = ANY (ids)
        UNION ALL SELECT derived_id FROM origins
        WHERE source_id = conversation AND head <= until
          AND EXISTS (SELECT FROM unnest(sequences) AS one WHERE one BETWEEN first_sequence AND last_sequence)
    $$;

    -- Returns the ids through which a hold can cover a derived row: its tenant, its sources and their authors.
    CREATE FUNCTION holders(derived uuid) RETURNS uuid[] LANGUAGE sql STABLE
    RETURN ARRAY(SELECT DISTINCT id FROM origins, unnest(ARRAY[tenant_id, source_id, author_id]) AS id WHERE derived_id = derived);

    -- Whether the row has other people's words from somewhere that is not among `readable`.
    CREATE FUNCTION has_lost_words(derived uuid, member uuid, readable uuid[]) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM origins WHERE derived_id = derived AND author_id NOT IN (member, nobody()) AND source_id <> ALL (readable));

    -- Whether the row has other people's words from any of `sources`.
    CREATE FUNCTION borrows(derived uuid, member uuid, sources uuid[]) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM origins WHERE derived_id = derived AND author_id NOT IN (member, nobody()) AND source_id = ANY (sources));

    -- A row as it was before a change or a removal that a hold covered. No RPC reads it.
    CREATE TABLE kept (
        tenant_id   uuid NOT NULL,
        id          uuid NOT NULL DEFAULT gen_random_uuid(),
        relation    text NOT NULL,
        wording     jsonb NOT NULL,
        -- The copy is kept while a hold covers any of these ids.
        holder_ids  uuid[] NOT NULL,
        create_time timestamptz NOT NULL DEFAULT clock_timestamp(),
        PRIMARY KEY (tenant_id, id)
    );
    CALL isolate('kept');
    CALL allow('kept', 'SELECT, INSERT');
    CALL classify('kept', 'id', 'tenant_id', 'id', 'holder_ids');
    CALL classify('kept', 'content', 'wording');
    CALL classify('kept', 'evidence', 'relation', 'create_time');
END $procedure$;

CREATE FUNCTION nobody() RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '00000000-0000-0000-0000-000000000000'::uuid;

CREATE FUNCTION forget_origins() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM origins
    WHERE tenant_id = ANY (ARRAY(SELECT DISTINCT tenant_id FROM removed)) AND derived_id = ANY (ARRAY(SELECT id FROM removed));
    RETURN NULL;
END $$;

-- Declares a table as derived: each row has origins under its `id`, which are deleted with it. `own` is a query for the
-- origins that the row `t` states in its own columns, as (source, author, first, last, head). Those are recorded for
-- the existing rows, and for each new one. The service's code adds the rest.
CREATE PROCEDURE derive(relation text, own text) LANGUAGE plpgsql AS $procedure$
DECLARE
    recording text := 'INSERT INTO origins SELECT t.tenant_id, t.id, o.source, o.author, o.first, max(o.last), min(o.head)
                       FROM %I t, LATERAL (%s) AS o (source, author, first, last, head) WHERE o.source IS NOT NULL
                       GROUP BY 1, 2, 3, 4, 5 ON CONFLICT DO NOTHING';
BEGIN
    EXECUTE format('CREATE TRIGGER forget_origins AFTER DELETE ON %I REFERENCING OLD TABLE AS removed
                    EXECUTE FUNCTION forget_origins()', relation);
    IF own IS NOT NULL THEN
        EXECUTE format(recording, relation, own);
        EXECUTE format('CREATE FUNCTION %I() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS %L',
                       relation || '_origins', 'BEGIN ' || format(recording, 'made', own) || '; RETURN NULL; END');
        EXECUTE format('CREATE TRIGGER record_origins AFTER INSERT ON %I REFERENCING NEW TABLE AS made EXECUTE FUNCTION %I()',
                       relation, relation || '_origins');
    END IF;
END $procedure$;

-- Turns row-level security on or off for the schema's owner. A migration that changes every tenant's rows calls this
-- with false, and with true before it ends.
CREATE PROCEDURE confine_owner(confined boolean) LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT oid FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relrowsecurity ORDER BY oid LOOP
        EXECUTE format('ALTER TABLE %s %s FORCE ROW LEVEL SECURITY', relation, CASE WHEN NOT confined THEN 'NO' END);
    END LOOP;
END $$;
