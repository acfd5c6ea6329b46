-- An MCP server's endpoint is in document_url. Its list of tools is stored, since a server may show it only to an
-- account. It is NULL, and document_digest is empty, until the server has listed them.
ALTER TABLE sources ADD is_mcp boolean NOT NULL DEFAULT false, ADD tools bytea;
CALL allow('sources', 'UPDATE (tools)');
CALL classify('sources', 'content', 'tools');
CALL classify('sources', 'evidence', 'is_mcp');

-- NULL means the operation's default.
ALTER TABLE approvals ADD effect integer CHECK (effect IN (EFFECT_READ(), EFFECT_WRITE()));
CALL allow('approvals', 'UPDATE (effect)');
CALL classify('approvals', 'evidence', 'effect');

-- A credential outlives its source and its application, since only its member may destroy it.
ALTER TABLE credentials
    ADD source_id      uuid,
    -- Set for a connection.
    ADD application_id uuid,
    ADD scopes         text[] NOT NULL DEFAULT '{}',
    -- The issuer has ended the grant of this secret, so it is not asked again.
    ADD lapsed         boolean NOT NULL DEFAULT false;
CREATE INDEX ON credentials (tenant_id, application_id) WHERE application_id IS NOT NULL;
CALL classify('credentials', 'id', 'source_id', 'application_id');
CALL classify('credentials', 'content', 'scopes');
CALL classify('credentials', 'evidence', 'lapsed');

-- The credential that the fleet chose, for a call that named none.
ALTER TABLE reservations ADD chosen_credential_id uuid;
CALL classify('reservations', 'id', 'chosen_credential_id');

CREATE TABLE applications (
    tenant_id         uuid NOT NULL,
    id                uuid NOT NULL,
    destinations      text[] NOT NULL,
    client_id         text NOT NULL,
    issuer            text,
    -- Whether the issuer says that it names itself in each redirect (RFC 9207).
    sends_issuer      boolean NOT NULL,
    authorization_url text NOT NULL,
    token_url         text NOT NULL,
    revocation_url    text,
    scopes            text[] NOT NULL,
    resource          text,
    -- Further parameters of the consent page, as a query.
    parameters        text NOT NULL,
    secret_in_body    boolean NOT NULL,
    -- Set if the broker registered the application itself.
    redirect_uri      text,
    -- Vault has the client's secret, and the key from which PKCE verifiers are derived.
    secret_id         uuid NOT NULL,
    create_time       timestamptz NOT NULL DEFAULT clock_timestamp(),
    update_time       timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, id)
);
CALL isolate('applications');
CALL allow('applications', 'SELECT, INSERT, UPDATE (secret_id, update_time), DELETE');
CALL classify('applications', 'id', 'tenant_id', 'id', 'secret_id');
CALL classify('applications', 'content', 'destinations', 'client_id', 'issuer', 'authorization_url', 'token_url',
              'revocation_url', 'scopes', 'resource', 'parameters', 'redirect_uri');
CALL classify('applications', 'evidence', 'sends_issuer', 'secret_in_body', 'create_time', 'update_time');
CALL erase_by('tenant', 'applications', 'own', 'true');

-- Members who have been sent to a consent page, and have not come back.
CREATE TABLE consents (
    tenant_id      uuid NOT NULL,
    member_id      uuid NOT NULL,
    state_digest   bytea NOT NULL,
    source_id      uuid NOT NULL,
    application_id uuid NOT NULL,
    -- If true, the member gets a further connection. Otherwise they renew credential_id, or else their latest.
    is_another     boolean NOT NULL,
    credential_id  uuid,
    redirect_uri   text NOT NULL,
    scopes         text[] NOT NULL,
    resource       text,
    expire_time    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, member_id, state_digest)
);
CREATE INDEX ON consents (expire_time);
CALL isolate('consents');
CALL allow('consents', 'SELECT, INSERT, DELETE');
CALL classify('consents', 'id', 'tenant_id', 'member_id', 'source_id', 'application_id', 'credential_id');
CALL classify('consents', 'content', 'redirect_uri', 'scopes', 'resource');
CALL classify('consents', 'evidence', 'state_digest', 'is_another', 'expire_time');
CALL erase_by('member', 'consents', 'remove', 'member_id = ANY ($1)');
-- A state that was used after the backup must not work again.
CALL erase_by('restored', 'consents', 'remove', 'true');
CALL export_by('consents', 'member_id = $1', '{state_digest}');

-- Old reservations and expired consents are found across tenants, and then removed inside one. This function reaches
-- only such rows, and tells nothing but their tenants.
CREATE POLICY old ON consents FOR SELECT TO CURRENT_USER USING (expire_time < now());
CREATE OR REPLACE FUNCTION tenants_with_old_reservations() RETURNS SETOF uuid LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    (SELECT tenant_id FROM reservations WHERE expire_time < now() - interval '1 day' LIMIT 1000)
    UNION (SELECT tenant_id FROM consents WHERE expire_time < now() LIMIT 1000);
END;

-- Every call goes through the functions below. Each enters the tenant itself, so that it takes one exchange with
-- the database and not the three of a transaction. Row-level security applies as ever.
CREATE FUNCTION approved_operation(tenant uuid, operation uuid)
RETURNS TABLE (approved_digest bytea, approved_effect integer, source_id uuid, is_mcp boolean, document_url text,
               server_url text, binding_id uuid, document_digest bytea, create_time timestamptz, refresh_time timestamptz)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    PERFORM set_config('custody.tenant', tenant::text, true), credential_broker.admit(tenant);
    RETURN QUERY
    SELECT a.schema_digest, a.effect, s.id, s.is_mcp, s.document_url, s.server_url, s.binding_id, s.document_digest,
           s.create_time, s.refresh_time
    FROM credential_broker.approvals a JOIN credential_broker.sources s ON (s.tenant_id, s.id) = (a.tenant_id, a.source_id)
    WHERE a.tenant_id = tenant AND a.operation_id = operation;
END $$;

CREATE FUNCTION reserved_call(tenant uuid, token uuid)
RETURNS TABLE (receipt_id uuid, member_id uuid, operation_id uuid, schema_digest bytea, effect integer, is_unsent boolean,
               is_expired boolean, conversation_id uuid, used_credential_id uuid, use_once boolean, replica_id uuid,
               replica_url text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    PERFORM set_config('custody.tenant', tenant::text, true), credential_broker.admit(tenant);
    RETURN QUERY
    SELECT r.id, r.member_id, r.operation_id, r.schema_digest, r.effect, credential_broker.is_unsent(r.status),
           v.expire_time <= now(), v.conversation_id, coalesce(v.credential_id, v.chosen_credential_id), v.use_once,
           v.replica_id, v.replica_url
    FROM credential_broker.reservations v JOIN credential_broker.receipts r ON (r.tenant_id, r.id) = (v.tenant_id, v.receipt_id)
    WHERE v.tenant_id = tenant AND v.token_digest = token;
END $$;

CREATE FUNCTION credential_bounds(tenant uuid, member uuid, credential uuid, operation uuid)
RETURNS TABLE (secret_id uuid, destinations text[], names_operation boolean, source_id uuid, is_connection boolean,
               is_lapsed boolean, lacks_application boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    PERFORM set_config('custody.tenant', tenant::text, true), credential_broker.admit(tenant);
    RETURN QUERY
    SELECT c.secret_id, c.destinations, coalesce(operation = ANY (c.operation_ids), false), c.source_id,
           c.application_id IS NOT NULL, c.lapsed, c.application_id IS DISTINCT FROM a.id
    FROM credential_broker.credentials c
    LEFT JOIN credential_broker.applications a ON (a.tenant_id, a.id) = (c.tenant_id, c.application_id)
    WHERE c.tenant_id = tenant AND c.id = credential AND c.owner_id = member;
END $$;

-- Records a call's outcome, unless the member has settled it. A lone statement cannot set its own timeout, so it gives
-- up on a lock instead.
CREATE FUNCTION finish_call(tenant uuid, receipt uuid, outcome integer) RETURNS SETOF receipts
LANGUAGE plpgsql SET lock_timeout = '10s' AS $$
BEGIN
    PERFORM set_config('custody.tenant', tenant::text, true), credential_broker.admit(tenant);
    RETURN QUERY
    UPDATE credential_broker.receipts
    SET status = CASE WHEN status IN (CALL_STATUS_SETTLED_DONE(), CALL_STATUS_SETTLED_NOT_DONE()) THEN status ELSE outcome END,
        update_time = clock_timestamp()
    WHERE tenant_id = tenant AND id = receipt RETURNING *;
END $$;
