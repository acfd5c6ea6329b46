-- Columns hold the numbers of the API's enums. Each number that SQL needs is a function with the name of its value in
-- the protos, so a query says `kind = RESOURCE_KIND_DOCUMENT()`. PostgreSQL puts the number in its place before it
-- plans the query, so partial indexes still apply.
--
-- `words` are an enum's values in order, starting with the one whose number is 0.
CREATE PROCEDURE name_numbers(prefix text, words text[]) LANGUAGE plpgsql AS $$
BEGIN
    FOR place IN 1 .. cardinality(words) LOOP
        EXECUTE format('CREATE FUNCTION %I() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %s',
                       lower(prefix || '_' || words[place]), place - 1);
    END LOOP;
END $$;

CALL name_numbers('RESOURCE_KIND', '{UNSPECIFIED, CONVERSATION, WORKSPACE, MODEL_BINDING, OPERATION, DOCUMENT, ARTIFACT,
    AGENT, PROMPT, COLLECTION, LIBRARY, MEMORIES}');
CALL name_numbers('EFFECT', '{UNSPECIFIED, READ, WRITE, INVOKE}');
CALL name_numbers('TASK_STATE', '{UNSPECIFIED, SCHEDULED, PAUSED, FINISHED, CANCELLED}');
CALL name_numbers('INDEX_STATE', '{UNSPECIFIED, PENDING, INDEXED, FAILED, SUPERSEDED}');
CALL name_numbers('INDEX_FAILURE', '{UNSPECIFIED, ENCRYPTED, NO_TEXT, UNKNOWN_FORMAT, NOT_UTF8, MALFORMED, TOO_LARGE,
    TIMED_OUT, CRASHED, GIVEN_UP}');
CALL name_numbers('ORDER_KIND', '{UNSPECIFIED, ERASURE, CLEAN_UP, EXPORT, RELEASE, RESTORE, RETENTION_CHANGE,
    HOLD_RELEASE, PATTERN_SCAN, PASSING}');
CALL name_numbers('ORDER_STATE', '{UNSPECIFIED, PLANNING, PLANNED, RUNNING, COMPLETE, CANCELLED}');
CALL name_numbers('FATE', '{UNSPECIFIED, REMOVED}');
CALL name_numbers('PARTICIPANT_ROLE', '{UNSPECIFIED, VIEWER, CONTRIBUTOR, OWNER}');
CALL name_numbers('PROJECT_EVENT_STATUS', '{UNSPECIFIED, OPEN, BLOCKED, DONE, FAILED, DROPPED}');
CALL name_numbers('RECORD_KIND', '{UNSPECIFIED, ENTRY, CONVERSATION_TITLE, ITEM_TITLE, ITEM_VERSION, TASK, NOTIFICATION,
    PROJECT_NAME, DISPLAY_NAME, PROJECT_EVENT, AGENT_RULE}');
-- The level of an agent rule's scope. No proto defines this enum.
CALL name_numbers('RULE_LEVEL', '{NONE, TENANT, PROJECT, CONVERSATION}');
CALL name_numbers('CALL_STATUS', '{UNSPECIFIED, RESERVED, SENDING, SUCCEEDED, FAILED, NOT_SENT, UNKNOWN, SETTLED_DONE,
                                   SETTLED_NOT_DONE}');
-- HELD is not in the API. It is the state of a memory that has been removed, and is stored only because a hold covers it.
CALL name_numbers('MEMORY_STATE', '{UNSPECIFIED, ACTIVE, CANDIDATE, SUPERSEDED, HELD}');
CALL name_numbers('LINK_TYPE', '{UNSPECIFIED, RELATED, SUPPORTS, CONTRADICTS, CAUSES, PART_OF}');
CALL name_numbers('CACHE_ITEM_KIND', '{UNSPECIFIED, FILE_READ, TOOL_OUTPUT, ERROR, DECISION}');
