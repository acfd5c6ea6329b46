-- The search index. All of it can be made again from the journal, and none of it grants access.

-- What is searched, and counted for BM25, as a whole: a conversation, or a version of a document.
-- Its row lock orders every change to the scope's passages and vectors.
CREATE TABLE scopes (
    tenant_id         uuid NOT NULL,
    id                uuid NOT NULL,
    document          boolean NOT NULL DEFAULT false,
    -- Passages up to these sequences can be found by keyword, and by meaning.
    indexed_sequence  bigint NOT NULL DEFAULT 0,
    embedded_sequence bigint NOT NULL DEFAULT 0 CHECK (embedded_sequence <= indexed_sequence),
    passage_count     bigint NOT NULL DEFAULT 0 CHECK (passage_count >= 0),
    -- The sum of the passages' lengths, in terms.
    total_length      bigint NOT NULL DEFAULT 0 CHECK (total_length >= 0),
    -- The last rebuild that emptied it.
    rebuild_id        uuid,
    -- A tombstone, so that an indexer that read before the deletion cannot write after it.
    gone              boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, id)
) WITH (fillfactor = 70);
CALL isolate('scopes');
CALL allow('scopes', 'SELECT, INSERT, UPDATE');
CALL classify('scopes', 'id', 'tenant_id', 'id', 'rebuild_id');
CALL classify('scopes', 'evidence', 'document', 'gone');
CALL classify('scopes', 'projection', 'indexed_sequence', 'embedded_sequence', 'passage_count', 'total_length');

-- A message, or one part of a long one. A document's passages are numbered by `sequence` alone.
CREATE TABLE passages (
    tenant_id uuid NOT NULL,
    scope_id  uuid NOT NULL,
    sequence  bigint NOT NULL,
    part      integer NOT NULL,
    -- Who wrote the message, or owns the document.
    author_id uuid NOT NULL,
    -- A message's speaker, or a document's heading. UTF-8 as bytes, so NUL survives.
    label     bytea NOT NULL,
    text      bytea NOT NULL,
    -- Of a message.
    entry_id  uuid,
    time      timestamptz,
    -- Of a document: the page or 0, and the two offsets.
    place     integer[] CHECK ((place IS NULL) = (entry_id IS NOT NULL)),
    -- Its distinct terms, by which its postings are found again, and the count of all.
    terms     text[] NOT NULL,
    length    integer NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, sequence, part)
);
CALL isolate('passages');
CALL allow('passages', 'SELECT, INSERT, DELETE');
CALL classify('passages', 'id', 'tenant_id', 'scope_id', 'sequence', 'part', 'entry_id', 'author_id');
CALL classify('passages', 'projection', 'label', 'text', 'time', 'place', 'terms', 'length');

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
    -- Of unit length.
    embedding halfvec STORAGE PLAIN NOT NULL,
    PRIMARY KEY (tenant_id, scope_id, sequence, part),
    FOREIGN KEY (tenant_id, scope_id, sequence, part) REFERENCES passages ON DELETE CASCADE
);
CALL isolate('vectors');
CALL allow('vectors', 'SELECT, INSERT');
CALL classify('vectors', 'id', 'tenant_id', 'scope_id', 'sequence', 'part', 'model');
CALL classify('vectors', 'projection', 'embedding');

CALL allow('_migrations', 'SELECT');
