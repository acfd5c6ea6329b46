-- Members' private state, and their ratings of answers.

-- How many times entries have been retracted or erased. A write of state shows by this number that it is not late.
ALTER TABLE conversations ADD withdrawals bigint NOT NULL DEFAULT 0;
CALL allow('conversations', 'UPDATE (withdrawals)');
CALL classify('conversations', 'evidence', 'withdrawals');
UPDATE export_rules SET hidden = hidden || '{withdrawals}' WHERE relation = 'conversations';

-- Its row lock orders the writes of one space. Its origins are what workers could read, besides its own conversation.
CREATE TABLE state_spaces (
    tenant_id       uuid NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    member_id       uuid NOT NULL,
    -- Nil if the space is in no conversation.
    conversation_id uuid NOT NULL,
    name            bytea NOT NULL,
    version         bigint NOT NULL DEFAULT 0,
    update_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, member_id, conversation_id, name)
) WITH (fillfactor = 70);
CREATE INDEX ON state_spaces (tenant_id, conversation_id, member_id) WHERE conversation_id IS NOT NULL;
CALL isolate('state_spaces');
CALL allow('state_spaces', 'SELECT, INSERT, UPDATE (version, update_time), DELETE');
CALL classify('state_spaces', 'id', 'tenant_id', 'id', 'member_id', 'conversation_id');
CALL classify('state_spaces', 'content', 'name');
CALL classify('state_spaces', 'evidence', 'version', 'update_time');
CALL derive('state_spaces', NULL);

CREATE TABLE state_records (
    tenant_id     uuid NOT NULL,
    space_id      uuid NOT NULL,
    version       bigint NOT NULL,
    -- The last entry that the record could repeat. NULL if it could repeat any, even one that is yet to be appended.
    last_sequence bigint,
    expire_time   timestamptz,
    rules_version integer NOT NULL,
    key           bytea NOT NULL,
    text          bytea NOT NULL,
    -- A provider's block has its signatures and ciphertexts here. NULL for any other record.
    sealed        text[],
    PRIMARY KEY (tenant_id, space_id, key),
    FOREIGN KEY (tenant_id, space_id) REFERENCES state_spaces
);
CREATE INDEX ON state_records (expire_time) WHERE expire_time IS NOT NULL;
CALL isolate('state_records');
CALL allow('state_records', 'SELECT, INSERT, UPDATE (version, last_sequence, expire_time, rules_version, text, sealed), DELETE');
CALL classify('state_records', 'id', 'tenant_id', 'space_id', 'last_sequence');
CALL classify('state_records', 'content', 'key', 'text', 'sealed');
CALL classify('state_records', 'evidence', 'version', 'expire_time', 'rules_version');

-- Whether a record has yet to expire.
CREATE FUNCTION is_current(expire_time timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN expire_time IS NULL OR expire_time > now();

-- Whether a record could repeat its conversation's entry at `sequence`.
CREATE FUNCTION could_repeat(record state_records, sequence bigint) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(record.last_sequence >= sequence, true);

CREATE POLICY expiring ON state_records FOR SELECT TO CURRENT_USER USING (expire_time IS NOT NULL);
CREATE FUNCTION tenants_with_expired_state(paused uuid[]) RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id FROM (SELECT tenant_id FROM state_records
                                    WHERE expire_time <= now() AND space_id NOT IN (SELECT unnest(paused))
                                    ORDER BY expire_time LIMIT 1000) AS first;
END;

-- Whether a worker wrote in the space from a source that has had an entry retracted since, or from other people's words
-- that the member may no longer read. Such a space counts as gone.
CREATE FUNCTION is_forfeit(space state_spaces) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM origins o WHERE derived_id = space.id AND (
                   EXISTS (SELECT FROM entries WHERE conversation_id = o.source_id AND kind = 'retraction'
                             AND target_sequence BETWEEN o.first_sequence AND o.last_sequence AND sequence > o.head)
                   OR author_id NOT IN (space.member_id, nobody())
                      AND NOT EXISTS (SELECT FROM readable_sources(space.member_id) WHERE id = o.source_id OFFSET 0)));

-- Returns one row, in which only `withdrawals` is set if there is no such space.
CREATE FUNCTION space_named(member uuid, conversation uuid, wanted bytea)
RETURNS TABLE (id uuid, version bigint, is_forfeit boolean, withdrawals bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.*, coalesce((SELECT withdrawals FROM conversations WHERE id = conversation), 0) FROM (SELECT) AS one LEFT JOIN (
        SELECT id, version, CASE WHEN EXISTS (SELECT FROM origins WHERE derived_id = s.id) THEN is_forfeit(s) ELSE false END
        FROM state_spaces s WHERE member_id = member AND conversation_id = conversation AND name = wanted) s ON true;
END;

-- Locks a space, and returns `space_named` beside each of `keys` that it has, or beside NULLs if it has none. A framework
-- writes several times in each step, so this is one exchange.
CREATE FUNCTION locked_space(member uuid, conversation uuid, wanted bytea, keys bytea[])
RETURNS TABLE (id uuid, version bigint, is_forfeit boolean, withdrawals bigint, key bytea, key_version bigint, expire_time timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    -- The advisory lock covers a space that does not exist yet. The row's lock keeps off removals, which know only ids.
    PERFORM pg_advisory_xact_lock(hashtextextended(concat(member, conversation, wanted), 0));
    PERFORM FROM journal.state_spaces WHERE member_id = member AND conversation_id = conversation AND name = wanted FOR NO KEY UPDATE;
    RETURN QUERY SELECT s.*, known.* FROM journal.space_named(member, conversation, wanted) s LEFT JOIN LATERAL (
        SELECT r.key, r.version, r.expire_time FROM unnest((SELECT keys)) AS one,
               LATERAL (SELECT * FROM journal.state_records r WHERE r.space_id = s.id AND r.key = one LIMIT 1) r
        WHERE journal.is_current(r.expire_time) AND NOT s.is_forfeit) known ON true;
END $$;

CREATE TABLE ratings (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    member_id       uuid NOT NULL,
    sequence        bigint NOT NULL,
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    -- A Verdict.
    verdict         integer NOT NULL CHECK (verdict > 0),
    comment         bytea NOT NULL,
    rules_version   integer NOT NULL,
    update_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, conversation_id, member_id, sequence)
);
CREATE INDEX ON ratings (tenant_id, member_id);
CREATE UNIQUE INDEX ON ratings (tenant_id, id);
CALL isolate('ratings');
CALL allow('ratings', 'SELECT, INSERT, DELETE');
CALL classify('ratings', 'id', 'tenant_id', 'conversation_id', 'member_id', 'sequence', 'id');
CALL classify('ratings', 'content', 'verdict', 'comment');
CALL classify('ratings', 'evidence', 'rules_version', 'update_time');
CREATE TRIGGER keep_wording AFTER DELETE ON ratings FOR EACH ROW EXECUTE FUNCTION keep_wording('member_id', 'conversation_id');

-- A hold on a member also covers the conversations in which they have state or ratings.
CREATE OR REPLACE FUNCTION is_held(chat conversations, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY[chat.tenant_id, chat.id, chat.owner_id] && held
    OR EXISTS (SELECT FROM entries WHERE author_id = ANY (held) AND conversation_id = chat.id)
    OR EXISTS (SELECT FROM runs WHERE member_id = ANY (held) AND lane_id = chat.id)
    OR EXISTS (SELECT FROM state_spaces WHERE member_id = ANY (held) AND conversation_id = chat.id)
    OR EXISTS (SELECT FROM ratings WHERE member_id = ANY (held) AND conversation_id = chat.id);

-- Returns the ids through which a hold can cover a space.
CREATE FUNCTION holders(space state_spaces) RETURNS uuid[] LANGUAGE sql STABLE
RETURN array_remove(ARRAY[space.tenant_id, space.member_id, space.conversation_id] || holders(space.id), nobody());

CREATE FUNCTION is_held(space state_spaces, held uuid[]) RETURNS boolean LANGUAGE sql STABLE
RETURN cardinality(held) > 0 AND is_covered(holders(space), held);

-- A trigger that copies changed or deleted records to `kept`, if a hold covers their space.
CREATE FUNCTION keep_state() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    held uuid[] := ARRAY(SELECT unnest(held_id || detached_ids) FROM journal.holds);
BEGIN
    IF cardinality(held) > 0 AND current_setting('custody.erasing', true) IS DISTINCT FROM 'on' THEN
        WITH spaces AS MATERIALIZED (
            SELECT id, name, journal.holders(s) AS ids FROM journal.state_spaces s
            WHERE id IN (SELECT space_id FROM earlier) AND journal.is_held(s, held))
        INSERT INTO journal.kept (relation, wording, holder_ids)
        SELECT TG_TABLE_NAME, to_jsonb(r) || jsonb_build_object('space_name', s.name), s.ids
        FROM earlier r JOIN spaces s ON s.id = r.space_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_replaced AFTER UPDATE ON state_records REFERENCING OLD TABLE AS earlier EXECUTE FUNCTION keep_state();
CREATE TRIGGER keep_deleted AFTER DELETE ON state_records REFERENCING OLD TABLE AS earlier EXECUTE FUNCTION keep_state();

-- A trigger that copies a space's own row to `kept`, if a hold covers it. It runs before the deletion, which takes the
-- space's origins.
CREATE FUNCTION keep_space() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO journal.kept (relation, wording, holder_ids) SELECT TG_TABLE_NAME, to_jsonb(OLD), journal.holders(OLD)
    WHERE journal.is_held(OLD, ARRAY(SELECT unnest(held_id || detached_ids) FROM journal.holds));
    RETURN OLD;
END $$;
CREATE TRIGGER keep_deleted BEFORE DELETE ON state_spaces FOR EACH ROW EXECUTE FUNCTION keep_space();

CALL erase_by('conversations expired_conversations', 'ratings', 'remove', 'conversation_id = ANY ($1)');
CALL erase_by('member', 'ratings', 'remove', 'member_id = ANY ($1) AND NOT is_covered(ARRAY[tenant_id, member_id, conversation_id], $2)');
CALL export_by('ratings', 'member_id = $1', '{id}', '{"comment": "text"}');

-- The journal's code removes each space whole, so that nobody reads half of one. The rules for the records only count.
DO $$
DECLARE
    derived text := 'SELECT * FROM derived_from($1, $4, $5, $6)';
    rule record;
BEGIN
    FOR rule IN VALUES
        ('member', 'id IN (' || derived || ' UNION ALL SELECT id FROM state_spaces WHERE member_id = ANY ($1)) AND NOT is_held(t, $2)'),
        ('conversations',
         'id IN (' || derived || ' UNION ALL SELECT id FROM state_spaces WHERE conversation_id = ANY ($1)) AND NOT is_held(t, $2)'),
        ('expired_conversations expired_items',
         'id IN (SELECT id FROM derived_from($1, NULL, NULL, NULL) AS id UNION ALL SELECT id FROM state_spaces WHERE conversation_id = ANY ($1))
          AND (conversation_id = ANY ($1) OR borrows(id, member_id, $1)) AND NOT is_held(t, $2)'),
        ('items entries', 'id IN (' || derived || ') AND NOT is_held(t, $2)'),
        ('retracted', 'id IN (' || derived || ')'),
        -- A hold on one of its sources can keep a space after its conversation has been cleaned up.
        ('released',
         'conversation_id <> nobody() AND NOT EXISTS (SELECT FROM conversations WHERE id = t.conversation_id) AND NOT is_held(t, $2)'),
        ('idle_state', 'conversation_id = nobody() AND update_time < $3 AND NOT is_held(t, $2)')
    LOOP
        CALL erase_by(rule.column1, 'state_spaces', 'own', rule.column2);
        CALL erase_by(rule.column1, 'state_records', 'own', 'space_id IN (SELECT id FROM state_spaces t WHERE ' || rule.column2 || ')');
    END LOOP;
END $$;

-- State can repeat anything in its conversation. So once the member has lost the conversation, their export has that
-- state only if nobody else's words are there.
CREATE FUNCTION exportable_spaces(member uuid, readable uuid[]) RETURNS SETOF uuid LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id FROM state_spaces s WHERE member_id = member AND NOT is_forfeit(s)
      AND (conversation_id = nobody() OR conversation_id = ANY (readable)
           OR EXISTS (SELECT FROM conversations c WHERE id = s.conversation_id AND NOT has_others_words(c, member)));
END;
CALL export_by('state_spaces', 'id IN (SELECT * FROM exportable_spaces($1, $2))', '{}', '{"name": "text"}');
CALL export_by('state_records', 'space_id IN (SELECT * FROM exportable_spaces($1, $2)) AND is_current(expire_time)',
               '{last_sequence}', '{"key": "text", "text": "text"}');
