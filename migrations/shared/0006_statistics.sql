-- ANALYZE copies sample values into pg_stats, where no erasure reaches them. So a column that can hold somebody's words
-- has no statistics.

CREATE FUNCTION can_hold_words(relation regclass, name text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT class = 'content' OR class IN ('personal', 'projection') AND atttypid <> ALL (
                       '{uuid, uuid[], integer, integer[], bigint, numeric, boolean, date, timestamptz}'::regtype[])
            FROM pg_attribute, col_description(attrelid, attnum) AS class WHERE attrelid = relation AND attname = name);
END $$;

-- Records the class of columns as their comment. docs/architecture.md defines the classes.
CREATE OR REPLACE PROCEDURE classify(relation regclass, class text, VARIADIC columns text[]) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY columns LOOP
        EXECUTE format('COMMENT ON COLUMN %s.%I IS %L', relation, name, class);
        IF can_hold_words(relation, name) THEN
            EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', relation, name);
        END IF;
    END LOOP;
END $$;

-- Drops the samples that already exist. Before PostgreSQL 18, a table's owner can do that only by setting the column's
-- type again, which rewrites no row. PostgreSQL refuses that while a function's body names the column, so the functions
-- are dropped and created again.
DO $$
DECLARE
    functions text;
    definitions text[];
    statement text;
BEGIN
    SELECT string_agg(oid::regprocedure::text, ', '), array_agg(pg_get_functiondef(oid) ORDER BY oid) INTO functions, definitions
    FROM pg_proc WHERE pronamespace = current_schema()::regnamespace AND prosqlbody IS NOT NULL AND proname <> 'current_tenant';
    EXECUTE 'DROP FUNCTION ' || functions;
    FOREACH statement IN ARRAY ARRAY(
        SELECT format('ALTER TABLE %s %s', c.oid::regclass, string_agg(
                   format('ALTER %1$I TYPE %2$s %3$s, ALTER %1$I SET STATISTICS 0, ALTER %1$I SET STORAGE %4$s',
                          attname, format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
                          CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END),
                   ', '))
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' AND can_hold_words(c.oid, attname)
        GROUP BY c.oid ORDER BY c.oid) || definitions
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
