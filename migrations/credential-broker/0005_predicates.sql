-- Whether a receipt's call has certainly not been sent, so that an invoke may send it. The planner folds this into its caller.
CREATE FUNCTION is_unsent(status integer) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN status IN (CALL_STATUS_RESERVED(), CALL_STATUS_NOT_SENT());
