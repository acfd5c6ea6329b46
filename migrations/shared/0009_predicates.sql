-- Conditions on an outbox row's `available_at`. PostgreSQL puts each body in place of its call, so indexes still apply.

-- Whether the row's work has failed too often, and has been set aside.
CREATE FUNCTION is_given_up(available_at timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN available_at = 'infinity';

-- Whether the row's work is waiting or under way.
CREATE FUNCTION is_pending(available_at timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN available_at < 'infinity';
