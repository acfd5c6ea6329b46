-- Records requests, and fails if another transaction has recorded one of them. It is a function so that a write can do it
-- in the statement that does the rest. `made_lists` are array literals. It returns true.
CREATE FUNCTION record_requests(callers uuid[], keys uuid[], digests bytea[], made_lists text[], made_numbers bigint[],
                                seconds float8) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    recorded bigint;
BEGIN
    INSERT INTO requests (caller_id, key, digest, made_ids, made_number, expire_time)
    SELECT caller, new.key, new.digest, list::uuid[], number, now() + make_interval(secs => seconds)
    FROM unnest(callers, keys, digests, made_lists, made_numbers) AS new (caller, key, digest, list, number)
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS recorded = ROW_COUNT;
    IF recorded < cardinality(keys) THEN
        RAISE 'the request id is already recorded' USING ERRCODE = 'CU002';
    END IF;
    RETURN true;
END $$;
