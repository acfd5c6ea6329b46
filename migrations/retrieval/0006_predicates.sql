-- Conditions that several queries share. The planner folds each into its caller.

-- Whether a memory with this expiry, which may be null, can still be read.
CREATE FUNCTION is_unexpired(expire_time timestamptz) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(expire_time > now(), true);

-- A candidate is shown only to the members whom it concerns: its writers, and those whose approval it awaits.
CREATE FUNCTION is_shown_to(member uuid, state integer, concerned_ids uuid[]) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN state <> MEMORY_STATE_CANDIDATE() OR member = ANY (concerned_ids);
