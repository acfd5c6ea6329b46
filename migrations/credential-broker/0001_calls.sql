-- Pointers, digests and ids. No table holds a secret, a document, an argument or a reply.
-- Enums are stored as the numbers that the protos give them.

CREATE TABLE sources (
    tenant_id       uuid NOT NULL,
    id              uuid NOT NULL,
    document_url    text NOT NULL,
    server_url      text,
    binding_id      uuid,
    document_digest bytea NOT NULL,
    create_time     timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A replica fetches the document again when this has moved.
    refresh_time    timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id)
);
CALL isolate('sources');
CALL allow('sources', 'SELECT, INSERT, UPDATE (document_digest, refresh_time), DELETE');
CALL classify('sources', 'id', 'tenant_id', 'id', 'binding_id');
CALL classify('sources', 'content', 'document_url', 'server_url');
CALL classify('sources', 'evidence', 'document_digest', 'create_time', 'refresh_time');

CREATE TABLE approvals (
    tenant_id     uuid NOT NULL,
    -- A hash of the source's id and the operation's name.
    operation_id  uuid NOT NULL,
    source_id     uuid NOT NULL,
    schema_digest bytea NOT NULL CHECK (octet_length(schema_digest) = 32),
    PRIMARY KEY (tenant_id, operation_id),
    FOREIGN KEY (tenant_id, source_id) REFERENCES sources ON DELETE CASCADE
);
CREATE INDEX ON approvals (tenant_id, source_id);
CALL isolate('approvals');
CALL allow('approvals', 'SELECT, INSERT, UPDATE (schema_digest), DELETE');
CALL classify('approvals', 'id', 'tenant_id', 'operation_id', 'source_id');
CALL classify('approvals', 'evidence', 'schema_digest');

-- Members' remembered credentials, and the tenant's bindings.
CREATE TABLE credentials (
    tenant_id      uuid NOT NULL,
    id             uuid NOT NULL,
    -- NULL for a binding.
    owner_id       uuid,
    name           text NOT NULL,
    -- 0 for a binding, whose name is an id.
    rules_version  integer NOT NULL DEFAULT 0,
    kind           integer NOT NULL,
    destinations   text[] NOT NULL,
    operation_ids  uuid[] NOT NULL DEFAULT '{}',
    paths          text[] NOT NULL DEFAULT '{}',
    serves_sources boolean NOT NULL DEFAULT false,
    -- New with each secret. NULL for a binding that needs none.
    secret_id      uuid,
    -- The replica that has the secret, if Vault does not.
    replica_id     uuid,
    replica_url    text,
    -- The end of the lease of whoever is getting a new OAuth token.
    renewal_time   timestamptz,
    create_time    timestamptz NOT NULL DEFAULT clock_timestamp(),
    update_time    timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX ON credentials (tenant_id, owner_id, create_time, id);
CALL isolate('credentials');
CALL allow('credentials', 'SELECT, INSERT, UPDATE, DELETE');
CALL classify('credentials', 'id', 'tenant_id', 'id', 'owner_id', 'operation_ids', 'secret_id', 'replica_id');
CALL classify('credentials', 'content', 'name', 'destinations', 'paths');
CALL classify('credentials', 'evidence', 'rules_version', 'kind', 'serves_sources', 'replica_url', 'renewal_time',
              'create_time', 'update_time');

CREATE TABLE receipts (
    tenant_id     uuid NOT NULL,
    -- The nonce: a hash of the member, the run and the request id.
    id            uuid NOT NULL,
    member_id     uuid NOT NULL,
    run_id        uuid,
    operation_id  uuid NOT NULL,
    schema_digest bytea NOT NULL,
    effect        integer NOT NULL,
    status        integer NOT NULL,
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    update_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX ON receipts (tenant_id, member_id, create_time, id);
CREATE INDEX ON receipts (tenant_id, run_id, create_time, id) WHERE run_id IS NOT NULL;
-- Calls that are being sent, or whose outcome is unknown.
CREATE INDEX ON receipts (tenant_id, member_id, operation_id) WHERE status IN (2, 6);
CALL isolate('receipts');
CALL allow('receipts', 'SELECT, INSERT, UPDATE (schema_digest, effect, status, update_time)');
CALL classify('receipts', 'id', 'tenant_id', 'id', 'member_id', 'run_id', 'operation_id');
CALL classify('receipts', 'evidence', 'schema_digest', 'effect', 'status', 'create_time', 'update_time');

-- Who may send a call, and who is sending it. It is removed a day after it expires.
CREATE TABLE reservations (
    tenant_id       uuid NOT NULL,
    receipt_id      uuid NOT NULL,
    -- Of the token together with the workload, and the member or claim, that it was given to.
    token_digest    uuid NOT NULL,
    conversation_id uuid,
    credential_id   uuid,
    use_once        boolean NOT NULL,
    -- The replica that was given its secret, or that sent it.
    replica_id      uuid,
    replica_url     text,
    expire_time     timestamptz NOT NULL,
    -- When its sender will have stopped waiting for an answer.
    answer_time     timestamptz,
    PRIMARY KEY (tenant_id, receipt_id),
    UNIQUE (tenant_id, token_digest),
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);
CREATE INDEX ON reservations (expire_time);
CALL isolate('reservations');
CALL allow('reservations', 'SELECT, INSERT, UPDATE, DELETE');
CALL classify('reservations', 'id', 'tenant_id', 'receipt_id', 'conversation_id', 'credential_id', 'replica_id');
CALL classify('reservations', 'evidence', 'token_digest', 'use_once', 'replica_url', 'expire_time', 'answer_time');

CALL create_fences();

-- Old reservations are found across tenants, and then removed inside one. This function reaches
-- only such rows, and tells nothing but their tenants.
CREATE POLICY old ON reservations FOR SELECT TO CURRENT_USER USING (expire_time < now() - interval '1 day');
CREATE FUNCTION tenants_with_old_reservations() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT DISTINCT tenant_id
    FROM (SELECT tenant_id FROM reservations WHERE expire_time < now() - interval '1 day' LIMIT 1000) AS old;
END;

CALL allow('_migrations', 'SELECT');
