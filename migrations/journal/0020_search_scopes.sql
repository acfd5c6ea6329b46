-- An item, and each of its shares, names the latest version if it is a document. So a search lists the documents that a member
-- reaches whole without reading their versions.

CALL confine_owner(false);

ALTER TABLE items ADD latest_number bigint, ADD latest_id uuid;
ALTER TABLE shares ADD latest_number bigint, ADD latest_id uuid;
CALL allow('items', 'UPDATE (latest_number, latest_id)');
CALL allow('shares', 'UPDATE (latest_number, latest_id)');
CALL classify('items', 'id', 'latest_number', 'latest_id');
CALL classify('shares', 'id', 'latest_number', 'latest_id');
UPDATE export_rules SET hidden = hidden || '{latest_number, latest_id}' WHERE relation IN ('items', 'shares');

UPDATE items i SET (latest_number, latest_id) = (SELECT number, id FROM versions WHERE tenant_id = i.tenant_id AND item_id = i.id
                                                 ORDER BY number DESC LIMIT 1)
WHERE kind = RESOURCE_KIND_DOCUMENT();
UPDATE shares s SET latest_number = i.latest_number, latest_id = i.latest_id FROM items i
WHERE (i.tenant_id, i.id) = (s.tenant_id, s.item_id) AND i.latest_id IS NOT NULL;

-- Both triggers lock the item's row, so a share that is made beside a new version gets that version from one or the other.
CREATE FUNCTION note_latest_version() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    changed versions := CASE TG_OP WHEN 'INSERT' THEN NEW ELSE OLD END;
    latest record;
BEGIN
    PERFORM FROM items WHERE tenant_id = changed.tenant_id AND id = changed.item_id AND kind = RESOURCE_KIND_DOCUMENT()
                         AND (TG_OP = 'INSERT' OR latest_id = changed.id) FOR NO KEY UPDATE;
    IF FOUND THEN
        SELECT number, id INTO latest FROM versions WHERE tenant_id = changed.tenant_id AND item_id = changed.item_id
        ORDER BY number DESC LIMIT 1;
        UPDATE items SET latest_number = latest.number, latest_id = latest.id WHERE tenant_id = changed.tenant_id AND id = changed.item_id;
        UPDATE shares SET latest_number = latest.number, latest_id = latest.id
        WHERE tenant_id = changed.tenant_id AND item_id = changed.item_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_latest_version AFTER INSERT OR DELETE ON versions FOR EACH ROW EXECUTE FUNCTION note_latest_version();

CREATE FUNCTION copy_latest_version() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    SELECT latest_number, latest_id INTO NEW.latest_number, NEW.latest_id FROM items
    WHERE tenant_id = NEW.tenant_id AND id = NEW.item_id FOR SHARE;
    RETURN NEW;
END $$;
CREATE TRIGGER copy_latest_version BEFORE INSERT ON shares FOR EACH ROW EXECUTE FUNCTION copy_latest_version();

-- The items that a search which is not narrowed to a chat or a document must consider, once for each way to reach them, with
-- their latest versions. `is_plain` says that the search covers that version. For an item with no such row, searchable_versions()
-- must say which version it covers, if any.
CREATE FUNCTION reached_documents(reader uuid, others uuid[], run_grant uuid) RETURNS TABLE (id uuid, latest_id uuid, is_plain boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT item_id, latest_id, is_open AND covers_library FROM (
        SELECT item_id, latest_id, latest_number >= first_version FROM shares
        WHERE member_id IS NULL AND project_id IS NULL AND latest_id IS NOT NULL
        UNION ALL SELECT item_id, latest_id, is_open AND cardinality(others) = 0 FROM (
            SELECT id, latest_id, latest_number >= first_version FROM items
            WHERE owner_id = reader AND delete_time IS NULL AND latest_id IS NOT NULL
            UNION ALL SELECT item_id, latest_id, latest_number >= first_version FROM shares
                      WHERE member_id = reader AND latest_id IS NOT NULL
            UNION ALL SELECT item_id, latest_id, latest_number >= first_version FROM project_members m JOIN shares USING (project_id)
                      WHERE m.member_id = reader AND latest_id IS NOT NULL
            UNION ALL SELECT item_id, i.latest_id, false
                      FROM reach(reader), LATERAL (SELECT latest_id FROM items WHERE id = item_id LIMIT 1) i
                      WHERE version IS NOT NULL AND i.latest_id IS NOT NULL
        ) AS own (item_id, latest_id, is_open)
        WHERE cardinality(others) = 0 OR item_id IN (SELECT item_id FROM reach(others[1]))
    ) AS ways (item_id, latest_id, is_open),
    (SELECT run_grant IS NULL OR EXISTS (SELECT FROM granted(run_grant) WHERE kind = RESOURCE_KIND_LIBRARY())) AS g (covers_library)
    WHERE covers_library OR item_id IN (SELECT item_id FROM granted(run_grant));
END;

-- The same rows as before. The lateral joins keep the planner to the member's own conversations, where it could otherwise read
-- all the tenant's.
CREATE OR REPLACE FUNCTION searchable_conversations(reader uuid, others uuid[], run_grant uuid)
RETURNS TABLE (id uuid, title text, last_sequence bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT g.conversation_id, c.title, CASE WHEN run_grant IS NOT NULL THEN (
               SELECT revision FROM allowances WHERE grant_id = run_grant AND kind = RESOURCE_KIND_CONVERSATION()
                                                 AND resource_id = g.conversation_id AND effect = EFFECT_READ()) END
    FROM grants g, LATERAL (SELECT title FROM conversations WHERE id = g.conversation_id AND delete_time IS NULL OFFSET 0) c
    WHERE g.member_id = reader
      AND (run_grant IS NULL OR EXISTS (SELECT FROM allowances WHERE grant_id = run_grant AND kind = RESOURCE_KIND_CONVERSATION()
                                                                 AND resource_id = g.conversation_id AND effect = EFFECT_READ()))
      AND (cardinality(others) = 0 OR cardinality(others) =
           (SELECT count(*) FROM grants WHERE conversation_id = g.conversation_id AND member_id = ANY (others)));
END;

-- One plan serves every member. If one account has uploaded nearly everything, that plan must still not expect the next member
-- to own it all.
ALTER TABLE items ALTER owner_id SET (n_distinct = 100);

CALL confine_owner(true);
