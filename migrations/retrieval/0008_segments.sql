-- The index is kept as packed segments, which the service searches in memory.

CALL confine_owner(false);

DELETE FROM erasure_rules WHERE relation IN ('postings', 'vectors');
DROP TABLE postings, vectors;
ALTER TABLE passages DROP terms, DROP length;

ALTER TABLE scopes
    DROP total_length,
    -- A new random number with each change to the scope's segments, by which a replica knows that its copy is current. A
    -- counter would not do, since a restore or a failover can take it back.
    ADD generation        bigint NOT NULL DEFAULT 0,
    -- How many parts of the sequence after `embedded_sequence` have their vectors.
    ADD embedded_parts    integer NOT NULL DEFAULT 0,
    -- The passages up to this sequence are from before an upgrade, and are in no segment of words yet.
    ADD unpacked_sequence bigint NOT NULL DEFAULT 0,
    -- Whether an upgrade has dropped its vectors, and they have yet to be made again.
    ADD lost_vectors      boolean NOT NULL DEFAULT false;
CALL classify('scopes', 'projection', 'generation', 'embedded_parts', 'unpacked_sequence', 'lost_vectors');

-- With no reserve, a page is cleared of old row versions while new rows still go to it, so it ends up full.
ALTER TABLE scopes RESET (fillfactor);

CREATE FUNCTION new_generation() RETURNS bigint LANGUAGE sql RETURN uuid_hash_extended(gen_random_uuid(), 0);

CREATE FUNCTION as_ranges(sequences bigint[]) RETURNS int8multirange LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT range_agg(int8range(one, one + 1)) FROM unnest(sequences) AS one);

-- The terms, or the vectors, of a run of one scope's passages. Runs of one kind do not overlap.
CREATE TABLE segments (
    tenant_id     uuid NOT NULL,
    scope_id      uuid NOT NULL,
    -- With `part`, its first passage.
    sequence      bigint NOT NULL,
    -- A new random number with each new body, so that a replica reads only the bodies that it lacks.
    stamp         bigint NOT NULL DEFAULT new_generation(),
    part          integer NOT NULL,
    passage_count integer NOT NULL,
    -- What it takes in a replica's memory.
    memory_bytes  integer NOT NULL,
    kind          text COLLATE "C" NOT NULL CHECK (kind IN ('words', 'vectors')),
    -- The sequences of its passages, so that an erasure can be checked without reading the body.
    sequences     int8multirange NOT NULL,
    -- crates/index has the format. Hashes and vectors do not compress.
    body          bytea STORAGE EXTERNAL NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, kind, sequence, part)
-- A short chat's segment stays in its row as it grows. If it moved out, it would leave a hole.
) WITH (toast_tuple_target = 4080);
CALL isolate('segments');
CALL allow('segments', 'SELECT, INSERT, UPDATE (stamp, passage_count, memory_bytes, sequences, body), DELETE');
CALL classify('segments', 'id', 'tenant_id', 'scope_id', 'sequence', 'part', 'stamp', 'sequences');
CALL classify('segments', 'evidence', 'kind');
CALL classify('segments', 'projection', 'passage_count', 'memory_bytes', 'body');
CALL erase_by('conversations expired_conversations versions', 'segments', 'remove', 'scope_id = ANY ($1)');

-- The replicas that may hold segments in memory. One whose lease has ended holds none.
CREATE TABLE replicas (
    id           uuid PRIMARY KEY,
    lease_end    timestamptz NOT NULL,
    -- A queue of the tenants of which it has been asked to drop whatever is no longer stored.
    asked_ids    uuid[] NOT NULL DEFAULT '{}',
    -- How many it has taken from that queue.
    answer_count bigint NOT NULL DEFAULT 0
);
CALL allow('replicas', 'SELECT, INSERT, UPDATE (lease_end, asked_ids, answer_count), DELETE');
CALL classify('replicas', 'id', 'id', 'asked_ids');
CALL classify('replicas', 'evidence', 'lease_end', 'answer_count');

-- The service packs the passages that are there, and embeds them again. An item is a protobuf message with the scope's
-- id as its first field.
WITH emptied AS (
    UPDATE scopes SET unpacked_sequence = indexed_sequence, embedded_sequence = 0, lost_vectors = true
    WHERE passage_count > 0 RETURNING tenant_id, id
)
INSERT INTO outbox (tenant_id, consumer, item)
SELECT tenant_id, 'repack', '\x0a24'::bytea || convert_to(id::text, 'UTF8') FROM emptied;

CALL confine_owner(true);
