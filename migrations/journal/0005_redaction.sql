-- Tenants' redaction policies.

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
