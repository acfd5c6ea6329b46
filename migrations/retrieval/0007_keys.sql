-- Keyed memories, in which a program keeps values under names of its own.

ALTER TABLE memories
    -- The labels of the key's namespace, and then its name. Null for a memory that has no key.
    ADD key             text[],
    -- Finds a memory by its key, which can be too long for an index. Null once the memory has given its key up.
    ADD key_digest      bytea CHECK (key_digest IS NULL OR state IN (MEMORY_STATE_ACTIVE(), MEMORY_STATE_HELD())),
    ADD searched_fields text[] NOT NULL DEFAULT '{}',
    ADD unsearched      boolean NOT NULL DEFAULT false,
    ADD ttl_seconds     double precision;
CREATE UNIQUE INDEX ON memories (tenant_id, scope_id, key_digest) WHERE state = MEMORY_STATE_ACTIVE() AND key_digest IS NOT NULL;
CALL classify('memories', 'content', 'key', 'key_digest', 'searched_fields');
CALL classify('memories', 'evidence', 'unsearched', 'ttl_seconds');
UPDATE export_rules SET hidden = hidden || '{key_digest}' WHERE relation = 'memories';

CREATE FUNCTION key_digest(key text[]) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
RETURN sha256(convert_to(array_to_json(key)::text, 'UTF8'));

-- A scope's memories, each with its entries. A member's own memory also has `guards`: its sources that have other
-- people's words. The planner folds it into its caller.
CREATE FUNCTION whole_memories(scope uuid, with_expired boolean) RETURNS TABLE (
    id uuid, version bigint, state integer, type integer, title text, text bytea, tags text[], metadata text,
    importance double precision, writer_ids uuid[], awaited_ids uuid[], conversation_id uuid, source_ids uuid[],
    successor_id uuid, sequence bigint, expire_time timestamptz, create_time timestamptz, update_time timestamptz,
    recall_time timestamptz, recall_count bigint, entry_conversations uuid[], entry_sequences bigint[], entry_ids uuid[],
    event_sequences bigint[], key text[], searched_fields text[], unsearched boolean, ttl_seconds double precision, guards uuid[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT m.id, m.version, m.state, m.type, m.title, m.text, m.tags, m.metadata::text, m.importance, m.writer_ids, m.awaited_ids,
           m.conversation_id, m.source_ids, m.successor_id, m.sequence, m.expire_time, m.create_time, m.update_time, m.recall_time,
           m.recall_count, e.conversations, e.sequences, e.ids, m.event_sequences, m.key, m.searched_fields, m.unsearched, m.ttl_seconds,
           CASE WHEN m.awaited_ids <> '{}' AND m.writer_ids[1] = scope THEN ARRAY(
               SELECT DISTINCT source_id FROM origins WHERE derived_id = m.id AND author_id NOT IN (scope, nobody())) ELSE '{}' END
    FROM memories m, LATERAL (
        SELECT coalesce(array_agg(s.conversation_id), '{}') AS conversations, coalesce(array_agg(s.sequence), '{}') AS sequences,
               coalesce(array_agg(s.entry_id), '{}') AS ids
        FROM memory_entries s WHERE s.scope_id = scope AND s.memory_id = m.id) e
    WHERE m.scope_id = scope AND m.state <> MEMORY_STATE_HELD() AND (with_expired OR is_unexpired(m.expire_time));
END;
DROP FUNCTION guarded_memories;

-- The LangGraph store of release 0.1.0 names an item in its memory's metadata. This gives such a memory its key. It is a
-- trigger because that release's clients, and its replicas during a rollout, go on writing items in that way.
CREATE FUNCTION key_from_metadata() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    named text[];
BEGIN
    IF NEW.state = MEMORY_STATE_SUPERSEDED() THEN
        NEW.key_digest := NULL;
    ELSIF NEW.key_digest IS NULL AND NEW.state = MEMORY_STATE_ACTIVE() AND is_unexpired(NEW.expire_time) THEN
        named := ARRAY(SELECT NEW.metadata ->> ('langgraph.' || place)
                       FROM generate_series(0, (NEW.metadata ->> 'langgraph.depth')::integer - 1) AS place ORDER BY place)
                 || (NEW.metadata ->> 'langgraph.name');
        IF array_position(named, NULL) IS NOT NULL THEN
            RETURN NEW;
        END IF;
        NEW.key := named;
        NEW.key_digest := key_digest(named);
        -- That store could save a second copy of an item, and then read only the later one.
        UPDATE memories SET key_digest = NULL, expire_time = least(expire_time, now())
        WHERE tenant_id = NEW.tenant_id AND scope_id = NEW.scope_id AND state = MEMORY_STATE_ACTIVE() AND key_digest = NEW.key_digest;
    END IF;
    NEW.unsearched := NEW.key IS NOT NULL AND NOT NEW.metadata ? 'langgraph.indexed';
    RETURN NEW;
END $$;

CREATE TRIGGER key_from_metadata BEFORE INSERT OR UPDATE OF metadata, state ON memories FOR EACH ROW
WHEN (NEW.metadata ->> 'langgraph' = 'item' AND NEW.metadata ->> 'langgraph.depth' ~ '^[0-9]{1,2}$')
EXECUTE FUNCTION key_from_metadata();

-- The items that are there pass through the trigger, oldest first.
CALL confine_owner(false);
DO $$
DECLARE
    item record;
BEGIN
    FOR item IN SELECT tenant_id, scope_id, id FROM memories WHERE metadata ->> 'langgraph' = 'item' ORDER BY create_time, id LOOP
        UPDATE memories SET metadata = metadata WHERE (tenant_id, scope_id, id) = (item.tenant_id, item.scope_id, item.id);
    END LOOP;
END $$;
CALL confine_owner(true);
