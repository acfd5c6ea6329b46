-- Every index starts with the tenant. Until a table has been analyzed with a tenant's rows in it, the planner expects that tenant
-- to have one row, so all the indexes look equally good, and it may read the whole of one to find a row by its primary key.
-- The predicate that this adds leaves out no row that is ever looked up. It keeps each index to the queries that give its
-- second column.
DO $$
DECLARE
    one record;
BEGIN
    FOR one IN
        SELECT i.indexrelid::regclass AS name, pg_get_indexdef(i.indexrelid) AS definition, second.attname
        FROM pg_index i
        JOIN pg_class c ON c.oid = i.indrelid AND c.relnamespace = current_schema()::regnamespace
        JOIN pg_index key ON key.indrelid = i.indrelid AND key.indisprimary AND key.indkey[0] = i.indkey[0] AND key.indkey[1] <> i.indkey[1]
        JOIN pg_attribute second ON (second.attrelid, second.attnum) = (i.indrelid, i.indkey[1]) AND second.atttypid = 'uuid'::regtype
        WHERE i.indpred IS NULL AND NOT i.indisunique ORDER BY i.indexrelid
    LOOP
        EXECUTE format('DROP INDEX %s; %s WHERE %I IS NOT NULL', one.name, one.definition, one.attname);
    END LOOP;
END $$;
