-- A writer who saves the same memory from the same sources again gets the first one back.

-- A hash of a memory as it was saved, with its writer and its sources. Null once the memory says something else.
ALTER TABLE memories ADD fingerprint uuid;
CREATE INDEX ON memories (tenant_id, scope_id, fingerprint, create_time)
    WHERE fingerprint IS NOT NULL AND state IN (MEMORY_STATE_ACTIVE(), MEMORY_STATE_CANDIDATE());
CALL classify('memories', 'content', 'fingerprint');
UPDATE export_rules SET hidden = hidden || '{fingerprint}' WHERE relation = 'memories';

CREATE FUNCTION drop_fingerprint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.fingerprint := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER drop_fingerprint BEFORE UPDATE OF type, title, text, tags, metadata, importance, expire_time ON memories FOR EACH ROW
WHEN ((OLD.type, OLD.title, OLD.text, OLD.tags, OLD.metadata, OLD.importance, OLD.expire_time)
      IS DISTINCT FROM (NEW.type, NEW.title, NEW.text, NEW.tags, NEW.metadata, NEW.importance, NEW.expire_time))
EXECUTE FUNCTION drop_fingerprint();
