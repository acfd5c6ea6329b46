-- Branches within a conversation, and forks of one.

-- `parent_sequence` is the entry that this one follows, or 0 for none. It is NULL if that is the entry just before.
-- `external_key` is a hash of the caller's own id for the entry. It outlasts an erasure, so that a program can tell an
-- erased message from a new one when a client sends it again.
ALTER TABLE entries ADD parent_sequence bigint, ADD external_key uuid;
CREATE INDEX ON entries (tenant_id, conversation_id, sequence) INCLUDE (parent_sequence) WHERE parent_sequence IS NOT NULL;
CREATE INDEX ON entries (tenant_id, conversation_id, external_key, sequence) WHERE external_key IS NOT NULL;
CALL classify('entries', 'id', 'parent_sequence');
CALL classify('entries', 'content', 'external_key');
UPDATE export_rules SET hidden = hidden || '{external_key}' WHERE relation = 'entries';

-- Returns the branch that ends at `leaf`, as runs of consecutive sequences.
CREATE FUNCTION branch(conversation uuid, leaf bigint) RETURNS TABLE (first bigint, last bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE runs (first, last, parent) AS (
        SELECT NULL::bigint, NULL::bigint, leaf
        UNION ALL SELECT coalesce(e.sequence, 1), r.parent, coalesce(e.parent_sequence, 0) FROM runs r
        LEFT JOIN LATERAL (SELECT sequence, parent_sequence FROM entries
                           WHERE conversation_id = conversation AND parent_sequence IS NOT NULL AND sequence <= r.parent
                           ORDER BY sequence DESC LIMIT 1) e ON true
        WHERE r.parent > 0)
    SELECT first, last FROM runs WHERE first IS NOT NULL;
END;

-- A fork's participants must all be participants of the conversation `bound_id`, if it has one. `family` is the
-- same for all the forks that descend from one conversation.
ALTER TABLE conversations ADD bound_id uuid, ADD family uuid;
CREATE INDEX ON conversations (tenant_id, family) WHERE family IS NOT NULL;
CREATE INDEX ON conversations (tenant_id, bound_id) WHERE bound_id IS NOT NULL;
CALL classify('conversations', 'id', 'bound_id', 'family');
UPDATE export_rules SET hidden = hidden || '{family}' WHERE relation = 'conversations';

CREATE FUNCTION takes_part(member uuid, conversation uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM grants g JOIN conversations c ON c.id = g.conversation_id
               WHERE g.conversation_id = conversation AND g.member_id = member AND c.delete_time IS NULL);

-- Which entry of a fork is a copy of which. A copy of a copy has a row for each entry that it descends from, so that a
-- retraction or an erasure reaches it even when the conversations in between are gone. The rows outlast
-- the fork's clean-up, since what was derived from the copy does.
CREATE TABLE copies (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    sequence        bigint NOT NULL,
    source_id       uuid NOT NULL,
    source_sequence bigint NOT NULL,
    source_entry_id uuid NOT NULL,
    -- If the copy has been erased, the fork's head at that time.
    blank_head      bigint,
    PRIMARY KEY (tenant_id, conversation_id, sequence, source_id)
);
CREATE INDEX ON copies (tenant_id, source_id, source_sequence);
CALL isolate('copies');
CALL allow('copies', 'SELECT, INSERT, UPDATE (blank_head)');
CALL classify('copies', 'id', 'tenant_id', 'conversation_id', 'sequence', 'source_id', 'source_sequence', 'source_entry_id', 'blank_head');
CALL erase_by('conversations', 'copies', 'remove', 'conversation_id = ANY ($1)');

-- Returns the copies of a conversation's entries: of those at `sequences`, or of all if that is NULL. After a restore
-- another entry can have the same sequence, so `ids`, unless it is empty, says which entries are meant.
CREATE FUNCTION copies_of(source uuid, sequences bigint[], ids uuid[]) RETURNS TABLE (conversation_id uuid, sequence bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT conversation_id, sequence FROM copies
    WHERE source_id = source AND (sequences IS NULL OR source_sequence = ANY (sequences))
      AND (ids = '{}' OR source_entry_id = ANY (ids));
END;

-- Returns those of `copies_of` that are erased or cleaned up already. What was derived from them can still be there, if
-- it is in a project or was held. Only what was derived while the fork's head was at most `head` can repeat them.
CREATE FUNCTION lost_copies_of(source uuid, chosen bigint[], ids uuid[])
RETURNS TABLE (conversation_id uuid, sequences bigint[], head bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.conversation_id, array_agg(c.sequence ORDER BY c.sequence), coalesce(c.blank_head, 9223372036854775807)
    FROM copies_of(source, chosen, ids) o JOIN copies c USING (conversation_id, sequence)
    WHERE c.source_id = source AND (c.blank_head IS NOT NULL OR NOT EXISTS (SELECT FROM conversations WHERE id = c.conversation_id))
    GROUP BY c.conversation_id, c.blank_head;
END;
