-- Shares that start at a version, and things that outlast their owner.

-- The first version that a share gives, and the first that an item's owner has. An item that was passed on starts, for
-- its new owner, where their share did.
ALTER TABLE shares ADD first_version bigint NOT NULL DEFAULT 1;
CALL allow('shares', 'UPDATE (first_version, owner_id)');
CALL classify('shares', 'id', 'first_version');
ALTER TABLE items ADD first_version bigint NOT NULL DEFAULT 1;
CALL allow('items', 'UPDATE (first_version, owner_id)');
CALL classify('items', 'id', 'first_version');

CREATE FUNCTION left_behind(ids uuid[]) RETURNS TABLE (item_id uuid, version bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT item_id, number FROM versions WHERE id = ANY (ids) AND former_owner_id IS NOT NULL;
END;
CALL erase_by('versions', 'versions', 'remove', 'id = ANY ($1) AND former_owner_id IS NOT NULL');
CALL erase_by('versions', 'attachments', 'remove', '(item_id, version) IN (SELECT * FROM left_behind($1))');
CALL erase_by('versions', 'links', 'remove', '(item_id, version) IN (SELECT * FROM left_behind($1))');
CALL erase_by('versions', 'run_files', 'remove', '(item_id, version) IN (SELECT * FROM left_behind($1))');

CREATE FUNCTION versions_of(member uuid) RETURNS TABLE (id uuid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT v.id FROM items i JOIN versions v ON v.item_id = i.id WHERE i.owner_id = member AND v.former_owner_id IS NULL
    UNION ALL SELECT id FROM versions WHERE former_owner_id = member;
END;
CALL export_by('versions', 'id IN (SELECT id FROM versions_of($1))', '{}', '{"text": "text"}');

-- `disclosed` means that the member lets the run read the resource, although other participants cannot.
ALTER TABLE allowances ADD disclosed boolean NOT NULL DEFAULT false;
CALL classify('allowances', 'evidence', 'disclosed');

DROP FUNCTION has_lost_sources, searchable_versions, seen, reach;

-- The one definition of who may read an item, apart from links. A row with no version gives every version from `first`
-- on, and the current title. With a NULL reader it returns the corpus. The planner inlines these functions into the
-- query that calls them.
CREATE FUNCTION reach(reader uuid) RETURNS TABLE (item_id uuid, version bigint, first bigint, title text, sequence bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id, NULL::bigint, first_version, NULL::text, NULL::bigint FROM items WHERE owner_id = reader AND delete_time IS NULL
    UNION ALL SELECT item_id, NULL::bigint, first_version, NULL::text, NULL::bigint FROM shares
    WHERE member_id IS NULL AND project_id IS NULL
    UNION ALL SELECT item_id, NULL::bigint, first_version, NULL::text, NULL::bigint FROM shares WHERE member_id = reader
    UNION ALL SELECT s.item_id, NULL::bigint, s.first_version, NULL::text, NULL::bigint
    FROM project_members m JOIN shares s USING (project_id) WHERE m.member_id = reader
    UNION ALL SELECT a.item_id, a.version, NULL::bigint, a.title, a.sequence
    FROM grants g JOIN attachments a USING (conversation_id) JOIN conversations c ON c.id = a.conversation_id
    WHERE g.member_id = reader AND a.by_owner AND c.delete_time IS NULL;
END;

-- The versions that a member may read, as they see them.
CREATE FUNCTION seen(reader uuid) RETURNS SETOF seen_version LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT i.id, i.kind, CASE WHEN r.first IS NOT NULL THEN i.title ELSE r.titles[array_position(r.numbers, v.number)] END, i.owner_id,
           EXISTS (SELECT FROM reach(NULL) WHERE item_id = i.id AND first <= v.number), r.first IS NOT NULL, i.delete_time IS NOT NULL,
           i.create_time, v.number, v.id, v.media_type, v.size, v.digest, v.index_state, v.index_failure, v.create_time
    FROM (SELECT item_id, min(first) AS first, array_agg(version ORDER BY sequence DESC, version, title) AS numbers,
                 array_agg(title ORDER BY sequence DESC, version, title) AS titles
          FROM reach(reader) GROUP BY item_id) r
    JOIN items i ON i.id = r.item_id
    JOIN versions v ON v.item_id = r.item_id AND (v.number >= r.first OR v.number = ANY (r.numbers));
END;

-- Those of `members` who may not read a version.
CREATE FUNCTION lacking(members uuid[], item uuid, number bigint) RETURNS SETOF uuid LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT member FROM unnest(members) AS member WHERE NOT EXISTS (
        SELECT FROM reach(member) r WHERE r.item_id = item AND (r.version = number OR r.first <= number) OFFSET 0);
END;

-- The versions that a search may cover: those that the reader and all the `others` may read, within a run's grant if
-- there is one. Unless all of them may read the whole item, its title is one that it was attached with in a
-- conversation that they are all in, or else empty.
CREATE FUNCTION searchable_versions(reader uuid, others uuid[], run_grant uuid) RETURNS SETOF seen_version
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.id, s.kind,
           CASE WHEN s.in_corpus OR cardinality(others) = 0 OR s.whole AND NOT EXISTS (
                    SELECT FROM unnest(others) AS other WHERE NOT EXISTS (
                        SELECT FROM reach(other) r WHERE r.item_id = s.id AND r.version IS NULL OFFSET 0))
                THEN s.title
                ELSE coalesce((SELECT a.title FROM attachments a
                               JOIN searchable_conversations(reader, others, NULL) c ON c.id = a.conversation_id
                               WHERE a.item_id = s.id AND a.version = s.number AND a.by_owner
                               ORDER BY a.sequence DESC, a.title LIMIT 1), '') END,
           s.owner_id, s.in_corpus, s.whole, s.deleted, s.item_time, s.number, s.version_id, s.media_type, s.size, s.digest,
           s.index_state, s.index_failure, s.create_time
    FROM seen(reader) s
    WHERE s.kind = RESOURCE_KIND_DOCUMENT() AND (s.in_corpus OR NOT EXISTS (SELECT FROM lacking(others, s.id, s.number)))
      AND (run_grant IS NULL
           OR EXISTS (SELECT FROM granted(run_grant) WHERE kind = RESOURCE_KIND_LIBRARY())
           OR EXISTS (SELECT FROM granted(run_grant) g WHERE g.item_id = s.id
                        AND coalesce(g.version, s.number) = s.number AND coalesce(g.digest, s.digest) = s.digest));
END;

-- The conversations, items, versions and projects that a member may read. An id can come more than once.
CREATE FUNCTION readable_sources(reader uuid) RETURNS TABLE (id uuid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.id FROM grants g JOIN conversations c ON c.id = g.conversation_id WHERE g.member_id = reader AND c.delete_time IS NULL
    UNION ALL SELECT item_id FROM reach(reader)
    UNION ALL SELECT v.id FROM versions v WHERE EXISTS (
        SELECT FROM reach(reader) r WHERE r.item_id = v.item_id AND (r.version = v.number OR r.first <= v.number))
    UNION ALL SELECT project_id FROM project_members WHERE member_id = reader;
END;

-- Whether a notification's text is withheld. Its member sees it only while they may read everything that it came from.
CREATE FUNCTION is_withheld(notification uuid, reader uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN is_withdrawn(notification)
    OR EXISTS (SELECT FROM origins o WHERE derived_id = notification AND source_id <> reader
                 AND NOT EXISTS (SELECT FROM readable_sources(reader) WHERE id = o.source_id OFFSET 0));
CALL export_by('notifications', $$member_id = $1 AND (text = '' OR NOT is_withheld(id, $1))$$, '{}', '{"text": "text"}');

-- A conversation or a project with nobody to pass to outlasts its erased owner if former members have written in it.
-- Its owner is then nil, and nobody can open it. It is removed when the last of those members is erased.
CREATE FUNCTION has_others_words(chat conversations, member uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM entries WHERE conversation_id = chat.id AND author_id <> member AND kind <> 'retraction' AND body <> '');

-- `joiner_ids` is everyone who has ever been in the project, and so may have memories there. It is NULL for a project
-- from before this was recorded.
ALTER TABLE projects DROP CONSTRAINT projects_tenant_id_owner_id_fkey, ADD joiner_ids uuid[];
CALL allow('projects', 'UPDATE (joiner_ids)');
CALL classify('projects', 'personal', 'joiner_ids');
CALL export_by('projects', 'owner_id = $1', '{joiner_ids}');
