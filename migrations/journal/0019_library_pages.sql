-- A page of the Library reads only its own items, from an index for each way in which a member reaches a whole item.

CALL confine_owner(false);

-- When the item was made, by which lists are ordered.
ALTER TABLE shares ADD item_time timestamptz;
UPDATE shares s SET item_time = i.create_time FROM items i WHERE (i.tenant_id, i.id) = (s.tenant_id, s.item_id);
CALL classify('shares', 'evidence', 'item_time');
UPDATE export_rules SET hidden = hidden || '{item_time}' WHERE relation = 'shares';

CREATE FUNCTION copy_item_time() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.item_time := (SELECT create_time FROM items WHERE tenant_id = NEW.tenant_id AND id = NEW.item_id);
    RETURN NEW;
END $$;
CREATE TRIGGER copy_item_time BEFORE INSERT ON shares FOR EACH ROW EXECUTE FUNCTION copy_item_time();

-- True of every time. Only a query that says so can use these indexes. Otherwise, until the tables are analyzed, the planner
-- would also read the whole of one to find a single item.
CREATE FUNCTION is_paged_by(moment timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN moment > '-infinity';

CREATE INDEX ON items (tenant_id, owner_id, create_time, id) WHERE is_paged_by(create_time) AND delete_time IS NULL;
CREATE INDEX ON shares (tenant_id, item_time, item_id) WHERE is_paged_by(item_time) AND member_id IS NULL AND project_id IS NULL;
CREATE INDEX ON shares (tenant_id, member_id, item_time, item_id) WHERE is_paged_by(item_time) AND member_id IS NOT NULL;
CREATE INDEX ON shares (tenant_id, project_id, item_time, item_id) WHERE is_paged_by(item_time) AND project_id IS NOT NULL;

-- Whether a list of this kind has the item, for somebody who may read its versions from `first` on.
CREATE FUNCTION is_listed(item uuid, first bigint, wanted_kind integer) RETURNS TABLE (is_listed boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM items i, LATERAL (SELECT FROM versions WHERE item_id = item AND number >= first LIMIT 1) v
    WHERE i.id = item AND i.delete_time IS NULL AND wanted_kind IN (RESOURCE_KIND_UNSPECIFIED(), i.kind) LIMIT 1;
END;

-- The newest `most` items, before a place in the list, that a member reaches whole: all of them, or those shared with one
-- project. It only picks the items of a page. What the member sees of each is for seen() to say.
CREATE FUNCTION page_of_items(reader uuid, wanted_kind integer, project uuid, before_time timestamptz, before_id uuid, most bigint)
RETURNS TABLE (id uuid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id FROM (
        (SELECT create_time, i.id FROM items i, is_listed(i.id, first_version, wanted_kind)
         WHERE project IS NULL AND owner_id = reader AND delete_time IS NULL
           AND is_paged_by(create_time) AND (create_time, i.id) < (before_time, before_id)
         ORDER BY 1 DESC, 2 DESC LIMIT most)
        UNION (SELECT item_time, item_id FROM shares, is_listed(item_id, first_version, wanted_kind)
               WHERE project IS NULL AND member_id IS NULL AND project_id IS NULL
                 AND is_paged_by(item_time) AND (item_time, item_id) < (before_time, before_id)
               ORDER BY 1 DESC, 2 DESC LIMIT most)
        UNION (SELECT item_time, item_id FROM shares, is_listed(item_id, first_version, wanted_kind)
               WHERE project IS NULL AND member_id = reader
                 AND is_paged_by(item_time) AND (item_time, item_id) < (before_time, before_id)
               ORDER BY 1 DESC, 2 DESC LIMIT most)
        UNION SELECT shared.* FROM project_members m, LATERAL (
                  SELECT item_time, item_id FROM shares, is_listed(item_id, first_version, wanted_kind)
                  WHERE project_id = m.project_id
                 AND is_paged_by(item_time) AND (item_time, item_id) < (before_time, before_id)
                  ORDER BY 1 DESC, 2 DESC LIMIT most) shared
              WHERE m.member_id = reader AND (project IS NULL OR m.project_id = project)
    ) AS reached (time, id) ORDER BY time DESC, id DESC LIMIT most;
END;

CALL confine_owner(true);
