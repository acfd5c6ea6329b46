-- Tenants' redaction policies. The revision is in the directory, so that one statement with no
-- transaction tells a replica whether the rules that it has compiled are current.

ALTER TABLE tenants
    ADD redaction_revision integer NOT NULL DEFAULT 0 CHECK (redaction_revision < 1000000),
    ADD secrets_waived boolean NOT NULL DEFAULT false;
CALL allow('tenants', 'UPDATE (redaction_revision, secrets_waived)');
CALL classify('tenants', 'evidence', 'redaction_revision', 'secrets_waived');

-- A tenant with no row has the defaults.
CREATE TABLE redaction_policies (
    tenant_id uuid PRIMARY KEY REFERENCES tenants,
    -- A custody.journal.v1.RedactionPolicy, less the fields that the directory has.
    policy    bytea NOT NULL
);
CALL isolate('redaction_policies');
CALL allow('redaction_policies', 'SELECT, INSERT, UPDATE (policy)');
CALL classify('redaction_policies', 'id', 'tenant_id');
CALL classify('redaction_policies', 'content', 'policy');
