CREATE FUNCTION erasure_rules() RETURNS TABLE (subjects text[], relation text, action text, predicate text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT string_to_array(subjects, ' '), relation, action, predicate FROM (VALUES
        ('member', 'credentials', 'own', 'owner_id = ANY ($1)'),
        ('tenant', 'credentials', 'own', 'true'),
        ('member', 'reservations', 'remove', 'receipt_id IN (SELECT id FROM receipts WHERE member_id = ANY ($1))'),
        ('member', 'receipts', 'remove', 'member_id = ANY ($1)'),
        ('member', 'requests', 'remove', 'caller_id = ANY ($1)'),
        ('receipts', 'reservations', 'remove',
         'receipt_id IN (SELECT id FROM receipts WHERE update_time < $3 AND member_id <> ALL ($2) AND status NOT IN (2, 6))'),
        ('receipts', 'receipts', 'remove', 'update_time < $3 AND member_id <> ALL ($2) AND status NOT IN (2, 6)'),
        ('restored', 'reservations', 'remove', 'true')
    ) AS rules (subjects, relation, action, predicate);
END;

CREATE FUNCTION export_rules() RETURNS TABLE (relation text, predicate text, hidden text[], decoded jsonb)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT relation, predicate, hidden::text[], decoded::jsonb FROM (VALUES
        ('credentials', 'owner_id = $1', '{secret_id,replica_id,replica_url}', '{}'),
        ('receipts', 'member_id = $1', '{}', '{}')
    ) AS rules (relation, predicate, hidden, decoded);
END;
