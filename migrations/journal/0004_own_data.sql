-- What a member keeps for themselves, and the counts behind usage. Days are in UTC.

CREATE TABLE preferences (
    tenant_id     uuid NOT NULL,
    member_id     uuid NOT NULL,
    key           text COLLATE "C" NOT NULL,
    -- Bytes, so NUL survives.
    value         bytea NOT NULL,
    rules_version integer NOT NULL,
    PRIMARY KEY (tenant_id, member_id, key),
    FOREIGN KEY (tenant_id, member_id) REFERENCES members
);
CALL isolate('preferences');
CALL allow('preferences', 'SELECT, INSERT, UPDATE (value, rules_version), DELETE');
CALL classify('preferences', 'id', 'tenant_id', 'member_id');
CALL classify('preferences', 'content', 'key', 'value');
CALL classify('preferences', 'evidence', 'rules_version');

CREATE TABLE compressions (
    tenant_id     uuid NOT NULL,
    member_id     uuid NOT NULL,
    day           date NOT NULL DEFAULT (now() AT TIME ZONE 'UTC')::date,
    count         bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after  bigint NOT NULL,
    PRIMARY KEY (tenant_id, member_id, day),
    FOREIGN KEY (tenant_id, member_id) REFERENCES members
);
CALL isolate('compressions');
CALL allow('compressions', 'SELECT, INSERT, UPDATE (count, tokens_before, tokens_after)');
CALL classify('compressions', 'id', 'tenant_id', 'member_id');
CALL classify('compressions', 'personal', 'day', 'count', 'tokens_before', 'tokens_after');

-- A row is for one conversation, so an append that changes it already holds the only lock that it needs.
CREATE TABLE usage (
    tenant_id       uuid NOT NULL,
    member_id       uuid NOT NULL,
    day             date NOT NULL DEFAULT (now() AT TIME ZONE 'UTC')::date,
    -- Nil for a task that has none.
    conversation_id uuid NOT NULL,
    -- Whether it counts traces' steps, and not entries. Both can tell of the same model call.
    traced          boolean NOT NULL,
    inputs          bigint NOT NULL,
    answered        bigint NOT NULL,
    -- The last input has no answer yet.
    waiting         boolean NOT NULL,
    model_calls     bigint NOT NULL,
    input_tokens    numeric NOT NULL,
    output_tokens   numeric NOT NULL,
    PRIMARY KEY (tenant_id, member_id, day, conversation_id, traced)
) WITH (fillfactor = 70);
CALL isolate('usage');
CALL allow('usage', 'SELECT, INSERT, UPDATE (inputs, answered, waiting, model_calls, input_tokens, output_tokens)');
CALL classify('usage', 'id', 'tenant_id', 'member_id', 'conversation_id');
CALL classify('usage', 'personal', 'day', 'inputs', 'answered', 'waiting', 'model_calls', 'input_tokens', 'output_tokens');
CALL classify('usage', 'evidence', 'traced');
