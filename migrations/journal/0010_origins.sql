-- Records the origins of summaries, notifications and projects' events. migrations/shared/0004_origins.sql defines the
-- table.

CALL adopt_rules();
CALL create_origins();

-- What a claim has been able to read: the things in its grant that existed when it began, and the files that it has
-- read, found or mounted, each as both an item and a version. `kind` is a ResourceKind, or 0 for the run's member, who
-- is a source of every claim. `last_sequence` is the last of a conversation's entries that it could read, or NULL for all.
CREATE TABLE claim_sources (
    tenant_id     uuid NOT NULL,
    claim_id      uuid NOT NULL,
    source_id     uuid NOT NULL,
    kind          integer NOT NULL,
    last_sequence bigint,
    PRIMARY KEY (tenant_id, claim_id, source_id),
    FOREIGN KEY (tenant_id, claim_id) REFERENCES claims ON DELETE CASCADE
);
CALL isolate('claim_sources');
CALL allow('claim_sources', 'SELECT, INSERT, UPDATE (last_sequence)');
CALL classify('claim_sources', 'id', 'tenant_id', 'claim_id', 'source_id', 'last_sequence');
CALL classify('claim_sources', 'evidence', 'kind');

-- When an item is passed on, the versions that its new owner could not read stay with `former_owner_id`, and are erased
-- with that member. `run_id` is the run that wrote the version.
ALTER TABLE versions ADD former_owner_id uuid, ADD run_id uuid;
CREATE INDEX ON versions (tenant_id, former_owner_id, id) WHERE former_owner_id IS NOT NULL;
CALL allow('versions', 'UPDATE (former_owner_id)');
CALL classify('versions', 'id', 'former_owner_id', 'run_id');

-- Returns the owner of an item or a version, who counts as the author of what is derived from it.
CREATE FUNCTION owner_of(source uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN coalesce((SELECT owner_id FROM items WHERE id = source),
                (SELECT coalesce(v.former_owner_id, i.owner_id) FROM versions v JOIN items i ON i.id = v.item_id WHERE v.id = source), nobody());

CALL confine_owner(false);

-- `author_ids` is everyone who has posted, so that a worker's write can name them as origins without reading the
-- conversation. `blank_first` is the lowest sequence that has been erased.
ALTER TABLE conversations ADD author_ids uuid[] NOT NULL DEFAULT '{}', ADD blank_first bigint;
CALL allow('conversations', 'UPDATE (author_ids, blank_first)');
CALL classify('conversations', 'id', 'author_ids');
CALL classify('conversations', 'evidence', 'blank_first');
CALL export_by('conversations', 'owner_id = $1', '{author_ids}');
UPDATE conversations c SET author_ids = e.authors, blank_first = e.blank_first
FROM (SELECT tenant_id, conversation_id, coalesce(array_agg(DISTINCT author_id) FILTER (WHERE body <> ''), '{}') AS authors,
             min(sequence) FILTER (WHERE body = '') AS blank_first
      FROM entries GROUP BY 1, 2) e
WHERE (c.tenant_id, c.id) = (e.tenant_id, e.conversation_id);

-- Blanks entries for a running erasure, which is the only way that an entry ever changes. An import key stays, so that
-- a repeated import still skips the entry. An erased member never imports again, so their keys are removed.
CREATE OR REPLACE FUNCTION blank_entries(erasure uuid, conversation uuid, sequences bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH blanked AS (
        UPDATE entries e SET body = '', import_key = CASE WHEN e.author_id IS DISTINCT FROM o.member_id THEN e.import_key END
        FROM orders o WHERE o.id = erasure AND o.kind = ORDER_KIND_ERASURE() AND o.state = ORDER_STATE_RUNNING()
          AND e.conversation_id = conversation AND e.sequence = ANY (sequences) AND e.kind <> 'retraction'
        RETURNING e.id)
    DELETE FROM origins WHERE derived_id = ANY (ARRAY(SELECT id FROM blanked));
END;

-- Returns every source that a run names, whether or not it still exists. That includes the files of its earlier claims,
-- which can be in its workspace.
CREATE FUNCTION named_by(run runs) RETURNS TABLE (source_id uuid, kind integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT run.member_id, RESOURCE_KIND_UNSPECIFIED()
    UNION SELECT run.conversation_id, RESOURCE_KIND_CONVERSATION() WHERE run.conversation_id IS NOT NULL
    UNION SELECT a.resource_id, CASE a.kind WHEN RESOURCE_KIND_WORKSPACE() THEN RESOURCE_KIND_CONVERSATION() ELSE a.kind END
    FROM allowances a
    WHERE a.tenant_id = run.tenant_id AND a.grant_id = run.grant_id AND a.effect <> EFFECT_WRITE()
      AND a.kind NOT IN (RESOURCE_KIND_MODEL_BINDING(), RESOURCE_KIND_OPERATION())
      AND a.resource_id <> nobody()
    UNION SELECT unnest(ARRAY[i.id, v.id]), i.kind FROM run_files f JOIN items i ON i.tenant_id = f.tenant_id AND i.id = f.item_id
    JOIN versions v ON (v.tenant_id, v.item_id, v.number) = (f.tenant_id, f.item_id, f.version)
    WHERE f.tenant_id = run.tenant_id AND f.run_id = run.id;
END;

INSERT INTO claim_sources SELECT r.tenant_id, r.claim_id, s.* FROM runs r, named_by(r) s
WHERE r.claim_id IS NOT NULL AND NOT EXISTS (SELECT FROM erased WHERE tenant_id = r.tenant_id AND id = s.source_id)
ON CONFLICT DO NOTHING;

-- Returns a conversation's origins up to the sequence `most`: one row for each author. Erased authors count as
-- nobody().
CREATE FUNCTION origins_of_conversation(chat conversations, most bigint)
RETURNS TABLE (source_id uuid, author_id uuid, first_sequence bigint, last_sequence bigint, head bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT chat.id, author, 1::bigint, least(chat.head, most), chat.head
    FROM (SELECT DISTINCT CASE WHEN NOT EXISTS (SELECT FROM erased WHERE tenant_id = chat.tenant_id AND id = one) THEN one ELSE nobody() END
          FROM unnest(coalesce(nullif(chat.author_ids, '{}'), ARRAY[nobody()])) AS one) AS authors (author);
END;

-- The origins of what a claim writes now, from its sources of these kinds.
CREATE FUNCTION origins_of_claim(claim uuid, kinds integer[])
RETURNS TABLE (source_id uuid, author_id uuid, first_sequence bigint, last_sequence bigint, head bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.source_id, CASE s.kind WHEN RESOURCE_KIND_UNSPECIFIED() THEN s.source_id ELSE owner_of(s.source_id) END,
           0::bigint, 0::bigint, 0::bigint
    FROM claim_sources s WHERE s.claim_id = claim AND s.kind = ANY (kinds) AND s.kind <> RESOURCE_KIND_CONVERSATION()
    UNION ALL SELECT o.* FROM claim_sources s JOIN conversations c ON c.id = s.source_id, origins_of_conversation(c, s.last_sequence) o
    WHERE s.claim_id = claim AND s.kind = RESOURCE_KIND_CONVERSATION();
END;

-- Whether the claim may have read something that has since been erased or retracted. A claim with no recorded sources
-- counts as stale.
CREATE FUNCTION is_stale(claim uuid, kinds integer[]) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM claim_sources WHERE claim_id = claim)
    OR EXISTS (SELECT FROM claim_sources s JOIN claims ON claims.id = claim
               WHERE s.claim_id = claim AND s.kind = ANY (kinds) AND (
                   EXISTS (SELECT FROM erased WHERE id = s.source_id)
                   OR EXISTS (SELECT FROM conversations WHERE id = s.source_id AND blank_time > claims.create_time)
                   OR EXISTS (SELECT FROM entries
                              WHERE conversation_id = s.source_id AND kind = 'retraction' AND create_time > claims.create_time)));

-- Whether a summary or a notification drew on an entry that was retracted afterwards. It also counts as withdrawn if it
-- has no origins, or if one of its conversations is gone.
CREATE FUNCTION is_withdrawn(derived uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM origins WHERE derived_id = derived)
    OR EXISTS (SELECT FROM origins o WHERE derived_id = derived AND first_sequence > 0 AND (
                   NOT EXISTS (SELECT FROM conversations WHERE id = o.source_id)
                   OR EXISTS (SELECT FROM entries WHERE conversation_id = o.source_id AND kind = 'retraction'
                                AND target_sequence BETWEEN o.first_sequence AND o.last_sequence AND sequence > o.head)));

-- The rest of this file gives existing rows the origins that can be recovered. The next two functions are only for
-- that, and are dropped at the end.

-- The fields of a protobuf message. Each is a number or bytes.
CREATE FUNCTION fields_of(message bytea) RETURNS TABLE (field integer, number bigint, bytes bytea) LANGUAGE plpgsql STRICT AS $$
DECLARE
    at integer := 0;
    shift integer;
    form integer;
BEGIN
    WHILE at < length(message) LOOP
        FOR part IN 1 .. 2 LOOP
            number := 0;
            shift := 0;
            LOOP
                number := number | ((get_byte(message, at) & 127)::bigint << shift);
                at := at + 1;
                shift := shift + 7;
                EXIT WHEN get_byte(message, at - 1) < 128;
            END LOOP;
            IF part = 1 THEN
                field := number >> 3;
                form := number & 7;
            END IF;
        END LOOP;
        bytes := CASE form WHEN 2 THEN substr(message, at + 1, number::integer) END;
        at := at + coalesce(length(bytes), 0);
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION origins_of_past_run(run runs)
RETURNS TABLE (source_id uuid, author_id uuid, first_sequence bigint, last_sequence bigint, head bigint, kind integer)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.source_id, coalesce(o.author_id, i.owner_id, CASE s.kind WHEN RESOURCE_KIND_UNSPECIFIED() THEN s.source_id ELSE nobody() END),
           coalesce(o.first_sequence, 0), coalesce(o.last_sequence, 0), coalesce(o.last_sequence, 0), s.kind
    FROM named_by(run) s
    LEFT JOIN versions v ON v.tenant_id = run.tenant_id AND v.id = s.source_id
    LEFT JOIN items i ON i.tenant_id = run.tenant_id AND i.id = coalesce(v.item_id, s.source_id)
    LEFT JOIN LATERAL (
        SELECT o.* FROM conversations c, origins_of_conversation(c, (
            SELECT coalesce(max(sequence), 0) FROM entries
            WHERE tenant_id = c.tenant_id AND conversation_id = c.id AND create_time <= coalesce(run.end_time, now()))) o
        WHERE c.tenant_id = run.tenant_id AND c.id = s.source_id) o ON true;
END;

-- Summaries. A summary often repeats the one before it, so it gets that one's sources too.
CALL derive('entries', NULL);
CREATE INDEX ON entries (tenant_id, id) WHERE kind = 'summary';
INSERT INTO origins
SELECT s.tenant_id, s.id, c.id, author, s.first, s.last, s.sequence - 1
FROM (SELECT e.tenant_id, e.id, e.conversation_id, e.sequence, min(range.first) OVER so_far AS first, max(range.last) OVER so_far AS last
      FROM entries e, LATERAL (SELECT max(f.number) FILTER (WHERE f.field = 2) AS first, max(f.number) FILTER (WHERE f.field = 3) AS last
                               FROM fields_of(e.body) summary, fields_of(summary.bytes) f WHERE summary.field = 19) range
      WHERE e.kind = 'summary' AND e.body <> '' WINDOW so_far AS (PARTITION BY e.tenant_id, e.conversation_id ORDER BY e.sequence)) s
JOIN conversations c ON c.tenant_id = s.tenant_id AND c.id = s.conversation_id, unnest(c.author_ids) AS author;
INSERT INTO origins
SELECT e.tenant_id, e.id, o.source_id, o.author_id, 0, 0, 0
FROM entries e JOIN runs r ON r.tenant_id = e.tenant_id AND r.id = e.run_id, origins_of_past_run(r) o
WHERE e.kind = 'summary' AND e.body <> '' AND o.kind IN (RESOURCE_KIND_DOCUMENT(), RESOURCE_KIND_ARTIFACT()) ON CONFLICT DO NOTHING;
CALL export_by('entries', $$author_id = $1 AND (kind <> 'summary' OR body = '' OR NOT is_withdrawn(id) AND NOT has_lost_words(id, $1, $2))$$,
               '{call_key,import_key}', '{"body": "custody.journal.v1.Entry"}');

-- Notifications. `dropped` says that the worker gave a text, which was not stored because its claim was stale.
ALTER TABLE notifications ADD dropped boolean NOT NULL DEFAULT false;
CALL classify('notifications', 'evidence', 'dropped');
CALL derive('notifications', NULL);
INSERT INTO origins
SELECT n.tenant_id, n.id, o.source_id, o.author_id, o.first_sequence, o.last_sequence, o.head
FROM notifications n LEFT JOIN runs r ON r.tenant_id = n.tenant_id AND r.id = n.run_id,
     origins_of_past_run(jsonb_populate_record(r, jsonb_build_object(
         'tenant_id', n.tenant_id, 'member_id', n.member_id, 'grant_id', n.grant_id, 'end_time', n.create_time))) o
ON CONFLICT DO NOTHING;
-- The record of which documents a run found is deleted with the run, and with each document. If either may have
-- happened to a run that could search the Library, its notification gets a source that nobody may read, so its text is
-- withheld.
INSERT INTO origins
SELECT n.tenant_id, n.id, nobody(), nobody(), 0, 0, 0
FROM notifications n LEFT JOIN runs r ON r.tenant_id = n.tenant_id AND r.id = n.run_id
WHERE EXISTS (SELECT FROM allowances WHERE tenant_id = n.tenant_id AND grant_id = n.grant_id
                AND kind = RESOURCE_KIND_LIBRARY() AND effect = EFFECT_READ())
  AND (r.id IS NULL OR EXISTS (
           SELECT FROM orders o JOIN order_counts c ON c.tenant_id = o.tenant_id AND c.order_id = o.id
           WHERE o.tenant_id = n.tenant_id AND coalesce(o.end_time, now()) > r.create_time
             AND NOT c.planned AND c.store = 'items' AND c.fate = FATE_REMOVED()));
CALL erase_by('conversations expired_conversations items expired_items entries', 'notifications', 'remove',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT holders(id) && $2');
CALL erase_by('member', 'notifications', 'remove',
              'id IN (SELECT * FROM derived_from($1, NULL, NULL, NULL) UNION ALL SELECT id FROM notifications WHERE member_id = ANY ($1))
               AND NOT holders(id) && $2');
CALL erase_by('member', 'notifications', 'shared',
              'id IN (SELECT * FROM derived_from($1, NULL, NULL, NULL)) AND member_id <> ALL ($1) AND NOT holders(id) && $2');
CALL erase_by('conversations items entries', 'notifications', 'shared',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT holders(id) && $2 AND borrows(id, member_id, $1 || $4)');
-- A notification that a hold keeps still needs its grant.
CALL erase_by('member', 'run_grants', 'remove',
              'member_id = ANY ($1) AND id NOT IN (SELECT grant_id FROM held_runs($1, $2))
               AND id NOT IN (SELECT grant_id FROM notifications n WHERE member_id = ANY ($1) AND holders(n.id) && $2)');

-- Projects' events. `source_ids` has the author and the conversation.
ALTER TABLE project_events ADD id uuid NOT NULL DEFAULT gen_random_uuid();
CREATE UNIQUE INDEX ON project_events (tenant_id, id);
CALL classify('project_events', 'id', 'id');
CALL derive('project_events', 'SELECT source, CASE source WHEN t.author_id THEN source ELSE nobody() END, 0, 0, 0
                               FROM unnest(t.source_ids) AS source');
INSERT INTO origins
SELECT e.tenant_id, e.id, o.source_id, o.author_id, o.first_sequence, o.last_sequence, o.head
FROM (SELECT r.tenant_id, r.id, o.* FROM runs r, origins_of_past_run(r) o
      WHERE o.kind IN (RESOURCE_KIND_CONVERSATION(), RESOURCE_KIND_DOCUMENT(), RESOURCE_KIND_ARTIFACT())
        AND EXISTS (SELECT FROM project_events WHERE tenant_id = r.tenant_id AND session_id = r.id)) o
JOIN project_events e ON e.tenant_id = o.tenant_id AND e.session_id = o.id ON CONFLICT DO NOTHING;
-- Adds the entries and memories that existing events cite to their origins.
INSERT INTO origins
SELECT e.tenant_id, e.id, cited.id, coalesce(entries.author_id, nobody()), cited.sequence, cited.sequence, cited.sequence
FROM project_events e CROSS JOIN LATERAL (
    SELECT convert_from(CASE target.field WHEN 3 THEN target.bytes ELSE (SELECT bytes FROM fields_of(target.bytes) WHERE field = 1) END,
                        'UTF8')::uuid AS id,
           CASE target.field WHEN 3 THEN 0 ELSE (SELECT number FROM fields_of(target.bytes) WHERE field = 2) END AS sequence
    FROM fields_of(e.body) reference, fields_of(CASE reference.field WHEN 7 THEN reference.bytes END) target
    WHERE target.field IN (2, 3)) cited
LEFT JOIN entries ON entries.tenant_id = e.tenant_id AND entries.conversation_id = cited.id AND entries.sequence = cited.sequence
ON CONFLICT DO NOTHING;
-- Gives each existing event the origins of the events that it cites or summarizes, working from the earliest.
DO $$
DECLARE
    event record;
BEGIN
    FOR event IN
        SELECT e.tenant_id, e.project_id, e.id, array_agg(sequence_named) AS named
        FROM project_events e, fields_of(e.body) outer_field, LATERAL (
            SELECT number FROM fields_of(CASE outer_field.field WHEN 7 THEN outer_field.bytes END) WHERE field = 1
            UNION ALL SELECT generate_series(max(number) FILTER (WHERE field = 1), max(number) FILTER (WHERE field = 2))
            FROM fields_of(CASE outer_field.field WHEN 8 THEN outer_field.bytes END)) AS named (sequence_named)
        GROUP BY e.tenant_id, e.project_id, e.sequence ORDER BY e.sequence
    LOOP
        INSERT INTO origins AS known
        SELECT o.tenant_id, event.id, o.source_id, o.author_id, o.first_sequence, max(o.last_sequence), min(o.head)
        FROM project_events e JOIN origins o ON o.tenant_id = e.tenant_id AND o.derived_id = e.id
        WHERE e.tenant_id = event.tenant_id AND e.project_id = event.project_id AND e.sequence = ANY (event.named)
        GROUP BY 1, 3, 4, 5 ON CONFLICT ON CONSTRAINT origins_pkey
        DO UPDATE SET last_sequence = greatest(known.last_sequence, excluded.last_sequence), head = least(known.head, excluded.head);
    END LOOP;
END $$;

CREATE FUNCTION is_held(event project_events, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND holders(event.id) && held;
CALL erase_by('member conversations items entries derived', 'project_events', 'remove',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('member', 'project_events', 'shared',
              'id IN (SELECT * FROM derived_from($1, NULL, NULL, NULL)) AND NOT is_held(t, $2)
               AND EXISTS (SELECT FROM project_members WHERE project_id = t.project_id AND member_id <> ALL ($1))');
CALL erase_by('conversations items entries', 'project_events', 'shared',
              'id IN (SELECT * FROM derived_from($1, $4, $5, $6)) AND NOT is_held(t, $2)');
CALL erase_by('retracted', 'project_events', 'withdraw', 'id IN (SELECT * FROM derived_from($1, $4, $5, $6))');
CALL erase_by('projects', 'project_events', 'remove', 'project_id = ANY ($1) AND NOT is_held(t, $2)');
CALL erase_by('project_logs', 'project_events', 'remove', 'create_time < $3 AND NOT is_held(t, $2)');
CALL erase_by('released', 'project_events', 'remove',
              'NOT EXISTS (SELECT FROM projects WHERE id = t.project_id) AND NOT is_held(t, $2)');
-- A deleted project's events remain only because of a hold, which an export must not reveal.
CALL export_by('project_events', 'author_id = $1 AND EXISTS (SELECT FROM projects WHERE id = t.project_id)
                                  AND (project_id = ANY ($2) OR NOT has_lost_words(id, $1, $2))',
               '{id,source_ids,subject_key}', '{"body": "custody.journal.v1.ProjectEvent"}');
CALL export_by('agent_rules', 'author_id = $1 AND (level = RULE_LEVEL_CONVERSATION() OR EXISTS (SELECT FROM projects WHERE id = t.scope_id))');
CALL erase_by('member', 'agent_rules', 'shared',
              'author_id = ANY ($1) AND scope_id <> ALL ($2) AND EXISTS (
                   SELECT FROM project_members WHERE project_id = t.scope_id AND member_id <> ALL ($1)
                   UNION ALL SELECT FROM grants WHERE conversation_id = t.scope_id AND member_id <> ALL ($1))');

-- A clean-up uses the same erasure rules for an item as an erasure does, but keeps the notifications and projects'
-- events that were derived from it.
INSERT INTO erasure_rules (subject, relation, action, predicate)
SELECT 'expired_items', relation, action, predicate FROM erasure_rules
WHERE subject = 'items' AND relation NOT IN ('notifications', 'project_events') ORDER BY place;

DROP FUNCTION fields_of, origins_of_past_run;
CALL confine_owner(true);
