-- The search index. All of it can be made again from the journal and the memories, and none of it grants access.

-- What is searched, and counted for BM25, as a whole: a conversation, a version of a document, or
-- the memories of a project or a member. Its row lock orders every change to the scope's passages and vectors.
CREATE TABLE scopes (
    tenant_id         uuid NOT NULL,
    id                uuid NOT NULL,
    kind              text NOT NULL DEFAULT 'conversation' CHECK (kind IN ('conversation', 'document', 'memories')),
    -- Passages up to these sequences can be found by keyword, and by meaning.
    indexed_sequence  bigint NOT NULL DEFAULT 0,
    embedded_sequence bigint NOT NULL DEFAULT 0 CHECK (embedded_sequence <= indexed_sequence),
    -- The model that the second mark is for: empty until there has been one, and 'none' if it waits for one.
    model             text COLLATE "C" NOT NULL DEFAULT '',
    passage_count     bigint NOT NULL DEFAULT 0 CHECK (passage_count >= 0),
    -- The sum of the passages' lengths, in terms.
    total_length      bigint NOT NULL DEFAULT 0 CHECK (total_length >= 0),
    -- The last rebuild that emptied it.
    rebuild_id        uuid,
    -- One more with each erasure of entries, so that an indexer that read before it reads again.
    erasures          bigint NOT NULL DEFAULT 0,
    -- A tombstone, so that an indexer that read before the deletion cannot write after it.
    gone              boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, id)
) WITH (fillfactor = 70);
CREATE INDEX ON scopes (model) WHERE model <> '' AND model NOT LIKE 'provider:%';
CALL isolate('scopes');
CALL allow('scopes', 'SELECT, INSERT, UPDATE');
CALL classify('scopes', 'id', 'tenant_id', 'id', 'rebuild_id', 'model');
CALL classify('scopes', 'evidence', 'kind', 'erasures', 'gone');
CALL classify('scopes', 'projection', 'indexed_sequence', 'embedded_sequence', 'passage_count', 'total_length');

-- The scopes of any tenant that go by the fleet's own model, and are not marked for this one. It tells only ids.
CREATE POLICY local ON scopes FOR SELECT TO CURRENT_USER USING (model <> '');
CREATE FUNCTION scopes_of_other_models(wanted text) RETURNS TABLE (tenant_id uuid, id uuid)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT s.tenant_id, s.id FROM scopes s
    WHERE s.model <> '' AND s.model NOT LIKE 'provider:%' AND (s.model < wanted OR s.model > wanted) LIMIT 500;
END;

-- A message or a memory, or one part of a long one. A document's passages are numbered by `sequence` alone.
CREATE TABLE passages (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    sequence  bigint NOT NULL,
    part      integer NOT NULL,
    -- Who wrote the message or the memory, or owns the document.
    author_id uuid NOT NULL,
    -- A message's speaker, a document's heading, or a memory's title. UTF-8 as bytes, so NUL survives.
    label     bytea NOT NULL,
    text      bytea NOT NULL,
    -- Of the redaction that those two passed.
    rules_version integer NOT NULL,
    -- Of a message.
    entry_id  uuid,
    time      timestamptz,
    -- Of a document: the page or 0, and the two offsets.
    place     integer[],
    memory_id uuid CHECK (num_nonnulls(entry_id, place, memory_id) = 1),
    -- Its distinct terms, by which its postings are found again, and the count of all.
    terms     text[] NOT NULL,
    length    integer NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, sequence, part)
);
CALL isolate('passages');
CALL allow('passages', 'SELECT, INSERT, DELETE');
CALL classify('passages', 'id', 'tenant_id', 'scope_id', 'sequence', 'part', 'entry_id', 'author_id', 'memory_id');
CALL classify('passages', 'projection', 'label', 'text', 'time', 'place', 'terms', 'length');
CALL classify('passages', 'evidence', 'rules_version');

-- A B-tree and not GIN: under row-level security the planner will not use GIN's operators.
CREATE TABLE postings (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    term      text COLLATE "C" NOT NULL,
    sequence  bigint NOT NULL,
    part      integer NOT NULL,
    frequency integer NOT NULL,
    length    integer NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, term, sequence, part) INCLUDE (frequency, length)
);
CALL isolate('postings');
CALL allow('postings', 'SELECT, INSERT, DELETE');
CALL classify('postings', 'id', 'tenant_id', 'scope_id', 'sequence', 'part');
CALL classify('postings', 'projection', 'term', 'frequency', 'length');

CREATE TABLE vectors (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    sequence  bigint NOT NULL,
    part      integer NOT NULL,
    -- Vectors compare only within one model.
    model     text NOT NULL,
    -- Of unit length, and filled up with zeros to one of the widths below.
    embedding halfvec STORAGE PLAIN NOT NULL,
    -- Its width, if it came to a scope that was large, and so is in that width's graph.
    graph     integer,
    PRIMARY KEY (tenant_id, scope_id, sequence, part),
    FOREIGN KEY (tenant_id, scope_id, sequence, part) REFERENCES passages ON DELETE CASCADE
);
CREATE INDEX ON vectors (tenant_id, scope_id) WHERE graph IS NULL;
CREATE INDEX vectors_384 ON vectors USING hnsw ((embedding::halfvec(384)) halfvec_ip_ops) WHERE graph = 384;
CREATE INDEX vectors_768 ON vectors USING hnsw ((embedding::halfvec(768)) halfvec_ip_ops) WHERE graph = 768;
CREATE INDEX vectors_1024 ON vectors USING hnsw ((embedding::halfvec(1024)) halfvec_ip_ops) WHERE graph = 1024;
CREATE INDEX vectors_1536 ON vectors USING hnsw ((embedding::halfvec(1536)) halfvec_ip_ops) WHERE graph = 1536;
CREATE INDEX vectors_3072 ON vectors USING hnsw ((embedding::halfvec(3072)) halfvec_ip_ops) WHERE graph = 3072;
CALL isolate('vectors');
CALL allow('vectors', 'SELECT, INSERT, UPDATE (model, embedding, graph)');
CALL classify('vectors', 'id', 'tenant_id', 'scope_id', 'sequence', 'part', 'model');
CALL classify('vectors', 'projection', 'embedding', 'graph');

-- The tenants whose vectors come from an outside provider.
CREATE TABLE providers (
    tenant_id uuid PRIMARY KEY,
    -- A custody.retrieval.v1.EmbeddingProvider.
    provider  bytea NOT NULL
);
CALL isolate('providers');
CALL allow('providers', 'SELECT, INSERT, UPDATE (provider), DELETE');
CALL classify('providers', 'id', 'tenant_id', 'provider');

CALL allow('_migrations', 'SELECT');
