-- What a list of conversations is sorted and filtered by.

ALTER TABLE conversations ADD metadata jsonb NOT NULL DEFAULT '{}';
CALL allow('conversations', 'UPDATE (metadata)');
CALL classify('conversations', 'content', 'metadata');
DROP TRIGGER keep_wording ON conversations;
CREATE TRIGGER keep_wording AFTER UPDATE OF title, metadata ON conversations FOR EACH ROW
WHEN (OLD.title <> NEW.title OR OLD.metadata <> NEW.metadata) EXECUTE FUNCTION keep_wording('id', 'owner_id');

-- `activity_time` sorts one member's conversations by their latest entry. So that not every append writes every
-- participant's row, the first one clears it and sets `busy_time`. A list then reads the last entry's time, until a
-- job copies that here. Both are NULL once the conversation is deleted.
--
-- `external_id` is the id that the member gave a conversation of their own making.
ALTER TABLE grants ADD activity_time timestamptz, ADD busy_time timestamptz, ADD archived boolean NOT NULL DEFAULT false,
                   ADD pinned boolean NOT NULL DEFAULT false, ADD external_id bytea NOT NULL DEFAULT '';
ALTER TABLE grants ALTER activity_time SET DEFAULT clock_timestamp();
CALL confine_owner(false);
UPDATE grants g SET activity_time = greatest(g.create_time, c.update_time) FROM conversations c
WHERE (c.tenant_id, c.id) = (g.tenant_id, g.conversation_id) AND c.delete_time IS NULL;
CALL confine_owner(true);
CREATE INDEX ON grants (tenant_id, member_id, archived, pinned, activity_time, conversation_id) WHERE activity_time IS NOT NULL;
CREATE INDEX ON grants (tenant_id, member_id, busy_time) WHERE busy_time IS NOT NULL;
CREATE UNIQUE INDEX ON grants (tenant_id, member_id, external_id) WHERE external_id <> '' AND coalesce(activity_time, busy_time) IS NOT NULL;
CALL allow('grants', 'UPDATE (activity_time, busy_time, archived, pinned)');
CALL classify('grants', 'personal', 'activity_time', 'busy_time', 'archived', 'pinned');
CALL classify('grants', 'content', 'external_id');
CREATE TRIGGER keep_wording AFTER DELETE ON grants FOR EACH ROW WHEN (OLD.external_id <> '')
EXECUTE FUNCTION keep_wording('conversation_id');
CALL export_by('grants', 'member_id = $1', '{activity_time, busy_time}', '{"external_id": "text"}');

CREATE POLICY busy ON grants FOR SELECT TO CURRENT_USER USING (busy_time IS NOT NULL);
CREATE FUNCTION tenants_with_busy_grants(longer_than interval, paused uuid[]) RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM grants WHERE busy_time < now() - longer_than AND conversation_id NOT IN (SELECT unnest(paused));
END;

CREATE FUNCTION last_entry_time(conversation uuid, head bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN (SELECT create_time FROM entries WHERE conversation_id = conversation AND sequence = head);

CREATE TYPE seen_conversation AS (
    id uuid, title text, owner_id uuid, profile integer, head bigint, create_time timestamptz, update_time timestamptz,
    metadata text, bound_id uuid, project_id uuid, role integer, external_id bytea, archived boolean, pinned boolean,
    join_time timestamptz, activity_time timestamptz);

-- A member's conversations, as they see them: those whose metadata contains `wanted`, and whose title matches all of
-- `patterns`. `is_busy` chooses just the busy ones, or just the others.
CREATE FUNCTION seen_conversations(reader uuid, wanted jsonb DEFAULT '{}', patterns text[] DEFAULT '{}', is_busy boolean DEFAULT NULL)
RETURNS SETOF seen_conversation LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT g.conversation_id, c.title, c.owner_id, c.profile, c.head, c.create_time, c.update_time, c.metadata::text,
           c.bound_id, project_of(g.conversation_id, reader), g.role, g.external_id, g.archived, g.pinned, g.create_time,
           CASE WHEN NOT is_busy THEN g.activity_time ELSE coalesce(g.activity_time, last_entry_time(c.id, c.head)) END
    FROM grants g, LATERAL (SELECT * FROM conversations WHERE id = g.conversation_id LIMIT 1) c
    WHERE g.member_id = reader AND c.delete_time IS NULL AND c.metadata @> wanted AND c.title ~ ALL (patterns)
      AND CASE WHEN is_busy THEN g.busy_time IS NOT NULL WHEN NOT is_busy THEN g.activity_time IS NOT NULL ELSE true END;
END;

-- The next two functions each read a page in the order of an index. Sorting is turned off, because a planner whose
-- statistics are out of date would otherwise read and sort all of the member's conversations.

CREATE FUNCTION conversations_by_activity(reader uuid, wanted jsonb, patterns text[], is_archived boolean, is_pinned boolean,
                                          before_time timestamptz, before_id uuid, most bigint)
RETURNS SETOF seen_conversation LANGUAGE sql STABLE SET enable_sort = off
BEGIN ATOMIC
    SELECT * FROM seen_conversations(reader, wanted, patterns, is_busy => false)
    WHERE archived = is_archived AND pinned = is_pinned AND (activity_time, id) < (before_time, before_id)
    ORDER BY activity_time DESC, id DESC LIMIT most;
END;

CREATE FUNCTION conversations_by_joining(reader uuid, wanted jsonb, patterns text[], are_archived boolean[], are_pinned boolean[],
                                         before_time timestamptz, before_id uuid, most bigint)
RETURNS SETOF seen_conversation LANGUAGE sql STABLE SET enable_sort = off
BEGIN ATOMIC
    SELECT * FROM seen_conversations(reader, wanted, patterns)
    WHERE archived = ANY (are_archived) AND pinned = ANY (are_pinned) AND (join_time, id) < (before_time, before_id)
    ORDER BY join_time DESC, id DESC LIMIT most;
END;
