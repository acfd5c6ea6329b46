-- A plain append takes at most two statements, with no transaction around them. The first reads the facts that decide it. The
-- second takes the locks, checks that the facts still hold, and writes.

-- Does for the rest of a lone statement what the service does at the start of a transaction. A lone statement cannot set
-- its own timeout, so it gives up soon on a lock instead.
CREATE FUNCTION enter_briefly(tenant uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('custody.tenant', tenant::text, true), set_config('lock_timeout', '50ms', true),
            set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true);
    PERFORM admit(tenant);
END $$;

-- Each member's standing in a conversation. The conversation's id is given as a range with an order, so that the planner uses the
-- primary key of `grants`. Until that table is analyzed, it could otherwise pick an index that reads all of the member's chats.
CREATE OR REPLACE FUNCTION standings(subjects text[], ids uuid[])
RETURNS TABLE (place bigint, member uuid, suspended boolean, role integer, head bigint, profile integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT asked.place, m.id, m.suspended, g.role, c.head, c.profile
    FROM unnest(subjects, ids) WITH ORDINALITY AS asked (subject, id, place)
    LEFT JOIN LATERAL (SELECT id, suspended FROM members WHERE subject = asked.subject LIMIT 1) m ON true
    LEFT JOIN LATERAL (SELECT role FROM grants WHERE conversation_id BETWEEN asked.id AND asked.id AND member_id = m.id
                       ORDER BY conversation_id LIMIT 1) g ON true
    LEFT JOIN LATERAL (SELECT head, profile FROM conversations WHERE id = asked.id AND delete_time IS NULL LIMIT 1) c ON true;
END;

-- Returns what locked_standings() would, with no lock.
CREATE FUNCTION unlocked_standings(tenant uuid, subjects text[], ids uuid[])
RETURNS TABLE (place bigint, member uuid, suspended boolean, role integer, head bigint, profile integer, revision integer)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_briefly(tenant);
    RETURN QUERY SELECT *, (SELECT redaction_revision FROM tenants WHERE id = tenant) FROM standings(subjects, ids);
END $$;

-- Takes the locks, and returns whether nobody is suspended and each standing is as given.
CREATE FUNCTION still_stand(tenant uuid, turns bigint[], subjects text[], ids uuid[], members uuid[], roles integer[], heads bigint[],
                            profiles integer[], policy_revision integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- At a stricter level, what is read after the locks would be from before them.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN false;
    END IF;
    PERFORM enter_briefly(tenant);
    RETURN cardinality(ids) = (SELECT count(*) FROM locked_standings(turns, subjects, ids)
                               WHERE NOT suspended AND (member, role, head, profile, revision)
                                                     = (members[place], roles[place], heads[place], profiles[place], policy_revision));
END $$;

-- PostgreSQL clears a page of old row versions only when its free room falls below the fill factor's reserve, or below a tenth. With
-- a reserve, new rows have moved on to the next page by then, and the page stays mostly empty.
ALTER TABLE conversations RESET (fillfactor);
ALTER TABLE usage RESET (fillfactor);

-- The row of the outbox that the last append queued for the indexer.
ALTER TABLE conversations ADD index_work_id bigint;
CALL allow('conversations', 'UPDATE (index_work_id)');
CALL classify('conversations', 'id', 'index_work_id');
UPDATE export_rules SET hidden = hidden || '{index_work_id}' WHERE relation = 'conversations';

-- Adds entries to conversations that are locked, and returns true. `chats`, `heads` and `works` have one element for each
-- conversation, and the other arrays one for each entry.
CREATE FUNCTION store_entries(chats uuid[], heads bigint[], works bytea[], of_chats uuid[], sequences bigint[], ids uuid[], authors uuid[],
                              kinds text[], bodies bytea[], targets bigint[], call_keys uuid[], import_keys uuid[], runs uuid[],
                              rules_versions integer[], external_keys uuid[], parents bigint[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- It is read under the locks, so times rise with sequences.
    moment timestamptz := clock_timestamp();
BEGIN
    INSERT INTO entries (conversation_id, sequence, id, author_id, kind, body, target_sequence, call_key, import_key, run_id,
                         rules_version, external_key, parent_sequence, create_time)
    SELECT *, moment FROM unnest(of_chats, sequences, ids, authors, kinds, bodies, targets, call_keys, import_keys, runs,
                                 rules_versions, external_keys, parents);
    UPDATE grants SET activity_time = NULL, busy_time = moment WHERE conversation_id = ANY (chats) AND busy_time IS NULL;
    -- Work that nobody has claimed yet covers these entries too, since its lock keeps it from a claim until they commit.
    WITH noted AS (
        INSERT INTO outbox (consumer, item)
        SELECT 'retrieval', work FROM unnest(chats, works) AS changed (chat, work)
        WHERE (SELECT (o.consumer, o.item, o.available_at) = ('retrieval', work, o.due_time) FROM outbox o
               WHERE o.id = (SELECT index_work_id FROM conversations WHERE id = chat) FOR UPDATE SKIP LOCKED) IS NOT TRUE
        RETURNING id, item
    )
    UPDATE conversations c
    SET head = heads[array_position(chats, c.id)], update_time = moment,
        index_work_id = coalesce((SELECT noted.id FROM noted WHERE item = works[array_position(chats, c.id)]), index_work_id),
        author_ids = (SELECT CASE WHEN author_ids @> array_agg(author) THEN author_ids
                                  ELSE ARRAY(SELECT DISTINCT unnest(author_ids || array_agg(author))) END
                      FROM unnest(of_chats, authors) AS posted (chat, author) WHERE chat = c.id)
    WHERE c.id = ANY (chats);
    RETURN true;
END $$;

-- Adds to today's usage, and returns true. The arrays have one element for each member and conversation.
CREATE FUNCTION add_usage(is_traced boolean, member_ids uuid[], chats uuid[], input_counts bigint[], answered_counts bigint[],
                          answer_earlier boolean[], are_waiting boolean[], call_counts bigint[], tokens_in bigint[], tokens_out bigint[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO usage AS u (traced, member_id, conversation_id, inputs, answered, waiting, model_calls, input_tokens, output_tokens)
    SELECT is_traced, * FROM unnest(member_ids, chats, input_counts, answered_counts, are_waiting, call_counts, tokens_in, tokens_out)
    ON CONFLICT (tenant_id, member_id, day, conversation_id, traced) DO UPDATE
    SET inputs = u.inputs + excluded.inputs, waiting = excluded.waiting, model_calls = u.model_calls + excluded.model_calls,
        input_tokens = u.input_tokens + excluded.input_tokens, output_tokens = u.output_tokens + excluded.output_tokens,
        answered = u.answered + excluded.answered + (u.waiting AND (u.member_id, u.conversation_id) IN (
            SELECT member, chat FROM unnest(member_ids, chats, answer_earlier) AS new (member, chat, is_earlier) WHERE is_earlier))::integer;
    RETURN true;
END $$;
