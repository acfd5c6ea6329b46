-- The counts of an Unread, in the order of its fields. It is empty unless the document was partly read.
ALTER TABLE versions ADD unread integer[] NOT NULL DEFAULT '{}';
CALL allow('versions', 'UPDATE (unread)');
CALL classify('versions', 'evidence', 'unread');

-- The two functions that return a seen_version only gain its new last column.
ALTER TYPE seen_version ADD ATTRIBUTE unread integer[];

CREATE OR REPLACE FUNCTION seen(reader uuid) RETURNS SETOF seen_version LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT i.id, i.kind, CASE WHEN r.first IS NOT NULL THEN i.title ELSE r.titles[array_position(r.numbers, v.number)] END, i.owner_id,
           EXISTS (SELECT FROM reach(NULL) WHERE item_id = i.id AND first <= v.number), r.first IS NOT NULL, i.delete_time IS NOT NULL,
           i.create_time, v.number, v.id, v.media_type, v.size, v.digest, v.index_state, v.index_failure, v.create_time, v.unread
    FROM (SELECT item_id, min(first) AS first, array_agg(version ORDER BY sequence DESC, version, title) AS numbers,
                 array_agg(title ORDER BY sequence DESC, version, title) AS titles
          FROM reach(reader) GROUP BY item_id) r
    JOIN items i ON i.id = r.item_id
    JOIN versions v ON v.item_id = r.item_id AND (v.number >= r.first OR v.number = ANY (r.numbers));
END;

CREATE OR REPLACE FUNCTION searchable_versions(reader uuid, others uuid[], run_grant uuid) RETURNS SETOF seen_version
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
           s.index_state, s.index_failure, s.create_time, s.unread
    FROM seen(reader) s
    WHERE s.kind = RESOURCE_KIND_DOCUMENT() AND (s.in_corpus OR NOT EXISTS (SELECT FROM lacking(others, s.id, s.number)))
      AND (run_grant IS NULL
           OR EXISTS (SELECT FROM granted(run_grant) WHERE kind = RESOURCE_KIND_LIBRARY())
           OR EXISTS (SELECT FROM granted(run_grant) g WHERE g.item_id = s.id
                        AND coalesce(g.version, s.number) = s.number AND coalesce(g.digest, s.digest) = s.digest));
END;

-- The personal kinds that a project's owner, or a member for their own memories, has chosen not to have redacted.
ALTER TABLE projects ADD kept_kinds text[] NOT NULL DEFAULT '{}';
CALL allow('projects', 'UPDATE (kept_kinds)');
CALL classify('projects', 'evidence', 'kept_kinds');
ALTER TABLE members ADD kept_kinds text[] NOT NULL DEFAULT '{}';
CALL allow('members', 'UPDATE (kept_kinds)');
CALL classify('members', 'evidence', 'kept_kinds');
