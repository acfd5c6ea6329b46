-- Changes that need a second person's approval, and the copies of changed text that a hold keeps.

-- `appointer_ids` is the chain of administrators who promoted this one, and `appoint_time` is when. The chain is empty
-- if an operator appointed them. It is NULL if unknown, and all such count as appointed by the tenant's first
-- administrator.
ALTER TABLE members ADD appointer_ids uuid[], ADD appoint_time timestamptz;
CALL allow('members', 'UPDATE (appointer_ids, appoint_time)');
CALL classify('members', 'id', 'appointer_ids');
CALL classify('members', 'evidence', 'appoint_time');
CALL export_by('members', 'id = $1', '{appointer_ids}');

-- Returns an administrator and their chain of appointers. Two administrators whose chains overlap could be one person.
CREATE FUNCTION line_of(administrator members) RETURNS uuid[] LANGUAGE sql STABLE
RETURN coalesce(administrator.appointer_ids, ARRAY[administrator.tenant_id]) || administrator.id;

-- The revisions whose patterns a second person has allowed to be tried on stored text, and to be applied to it.
ALTER TABLE redaction_policies ADD previewable_revision integer, ADD appliable_revision integer;
CALL allow('redaction_policies', 'UPDATE (previewable_revision, appliable_revision)');
CALL classify('redaction_policies', 'evidence', 'previewable_revision', 'appliable_revision');

-- `change` is the custody.journal.v1.Change that the order's approval makes. `step` becomes the name of the next step,
-- so that a later release can add steps while orders are running. `planner_line` is kept here because the planner can
-- be erased.
ALTER TABLE orders ADD change bytea, ADD planner_line uuid[], ALTER step DROP DEFAULT,
    ALTER step TYPE text USING coalesce((CASE
        WHEN kind = ORDER_KIND_CLEAN_UP() THEN '{conversations,items,whole}'
        WHEN kind <> ORDER_KIND_ERASURE() THEN '{whole}'
        -- This is the protobuf field number of the target's only field, which gives the kind of target.
        ELSE CASE get_byte(target, 0) >> 3
            WHEN 2 THEN '{fence,conversations,items,projects,entries,whole}'
            WHEN 3 THEN '{conversations,whole}'
            WHEN 4 THEN '{entries,whole}'
            WHEN 5 THEN '{items,whole}'
            ELSE '{fence,members,files,whole}' END END::text[])[step + 1], 'finish'),
    ALTER step SET DEFAULT 'start';
CALL classify('orders', 'id', 'change', 'planner_line');
CREATE INDEX ON orders (tenant_id, member_id) WHERE member_id IS NOT NULL;

-- An export that has been ordered and not yet taken waits for all five services.
CALL confine_owner(false);
UPDATE orders SET parcels = '{1,1,1,1,1}' WHERE kind = ORDER_KIND_EXPORT() AND state = ORDER_STATE_PLANNED();
CALL confine_owner(true);
CALL erase_by('exports', 'orders', 'remove',
              'kind = ORDER_KIND_EXPORT() AND coalesce(end_time, CASE planner_id WHEN member_id THEN approve_time END) < $3 AND member_id <> ALL ($2)');

-- `overdue` marks a deleted conversation or item that a clean-up would have removed but for a hold. An export leaves it
-- out, so as not to reveal the hold.
ALTER TABLE conversations ADD overdue boolean NOT NULL DEFAULT false;
CREATE INDEX ON conversations (tenant_id) WHERE overdue;
CALL allow('conversations', 'UPDATE (overdue)');
CALL classify('conversations', 'evidence', 'overdue');
CALL export_by('conversations', 'owner_id = $1', '{author_ids,overdue}');
ALTER TABLE items ADD overdue boolean NOT NULL DEFAULT false;
CREATE INDEX ON items (tenant_id) WHERE overdue;
CALL allow('items', 'UPDATE (overdue)');
CALL classify('items', 'evidence', 'overdue');
UPDATE export_rules SET hidden = hidden || '{overdue}' WHERE relation = 'items';

-- Whether a hold covers any of these members, conversations, items and versions.
CREATE FUNCTION is_covered(ids uuid[], held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND (
    ids && held
    OR EXISTS (SELECT FROM conversations c WHERE id = ANY (ids) AND is_held(c, held))
    OR EXISTS (SELECT FROM items i WHERE is_held(i, held) AND id = ANY (ids || ARRAY(SELECT item_id FROM versions WHERE id = ANY (ids)))));

-- A trigger that copies a changed or deleted row to `kept` if a hold covers it. Its arguments name the columns whose
-- ids a hold could cover.
CREATE FUNCTION keep_wording() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    held uuid[] := ARRAY(SELECT unnest(held_id || detached_ids) FROM journal.holds);
    ids uuid[];
BEGIN
    IF cardinality(held) > 0 AND current_setting('custody.erasing', true) IS DISTINCT FROM 'on' THEN
        ids := OLD.tenant_id || ARRAY(SELECT value::uuid FROM jsonb_each_text(to_jsonb(OLD)) WHERE key = ANY (TG_ARGV) AND value IS NOT NULL);
        INSERT INTO journal.kept (relation, wording, holder_ids) SELECT TG_TABLE_NAME, to_jsonb(OLD), ids WHERE journal.is_covered(ids, held);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_wording AFTER UPDATE OF title ON conversations FOR EACH ROW WHEN (OLD.title <> NEW.title)
EXECUTE FUNCTION keep_wording('id', 'owner_id');
CREATE TRIGGER keep_wording AFTER UPDATE OF title ON items FOR EACH ROW WHEN (OLD.title <> NEW.title)
EXECUTE FUNCTION keep_wording('id', 'owner_id');
CREATE TRIGGER keep_wording AFTER UPDATE OF display_name ON members FOR EACH ROW WHEN (OLD.display_name NOT IN ('', NEW.display_name))
EXECUTE FUNCTION keep_wording('id');
CREATE TRIGGER keep_wording AFTER UPDATE OF name, roots OR DELETE ON projects FOR EACH ROW EXECUTE FUNCTION keep_wording('owner_id');
CREATE TRIGGER keep_wording AFTER DELETE ON preferences FOR EACH ROW EXECUTE FUNCTION keep_wording('member_id');
CREATE TRIGGER keep_wording AFTER DELETE ON agent_rules FOR EACH ROW EXECUTE FUNCTION keep_wording('author_id', 'scope_id');

CALL erase_by('released', 'kept', 'remove', 'NOT is_covered(holder_ids, $2)');
CALL erase_by('member conversations items entries', 'kept', 'remove', 'holder_ids && ($1 || $4) AND NOT is_covered(holder_ids, $2)');
