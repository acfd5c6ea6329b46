-- Conditions that several queries share. PostgreSQL puts each body in place of its call, so indexes still apply.

-- Whether an entry holds someone's words. A retraction has none, and an erased entry's body is empty.
CREATE FUNCTION has_words(kind text, body bytea) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN kind <> 'retraction' AND body <> '';

-- Whether an entry is neither erased, nor a summary of something that has been taken back. It may still be retracted.
CREATE FUNCTION is_intact(kind text, body bytea, id uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN body <> '' AND (kind <> 'summary' OR NOT is_withdrawn(id));

-- The entries that retract one entry.
CREATE FUNCTION retractions_of(tenant uuid, conversation uuid, target bigint) RETURNS SETOF bigint LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT sequence FROM entries
    WHERE tenant_id = tenant AND conversation_id = conversation AND kind = 'retraction' AND target_sequence = target;
END;

-- Whether a kind of resource is one thing in the Library.
CREATE FUNCTION is_item(kind integer) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN kind IN (RESOURCE_KIND_DOCUMENT(), RESOURCE_KIND_ARTIFACT(), RESOURCE_KIND_AGENT(), RESOURCE_KIND_PROMPT(),
                RESOURCE_KIND_COLLECTION());

-- Whether items of a kind keep their content in the object store.
CREATE FUNCTION is_file(kind integer) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN kind IN (RESOURCE_KIND_DOCUMENT(), RESOURCE_KIND_ARTIFACT());

-- Whether a version belongs in the search index: it is a document's, and no later version has replaced it there.
CREATE FUNCTION is_indexable(index_state integer) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN index_state NOT IN (INDEX_STATE_UNSPECIFIED(), INDEX_STATE_SUPERSEDED());

-- Whether a tenant in this state has moved away, so that the fleet has none of its data to serve.
CREATE FUNCTION has_left(state text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN state IN ('moved', 'vacated');
