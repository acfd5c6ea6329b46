-- One column for each field of custody.audit.v1.Event, with enums as their numbers.
-- No column's type can hold text.
CREATE TABLE events (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL,
    occur_time    timestamptz NOT NULL,
    service       integer NOT NULL,
    action        integer NOT NULL,
    outcome       integer NOT NULL,
    actor_kind    integer NOT NULL,
    actor_id      uuid,
    resource_kind integer NOT NULL,
    resource_id   uuid,
    related_id    uuid,
    count         bigint NOT NULL,
    remaining     bigint NOT NULL,
    position      bigint NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, position)
);
CREATE INDEX ON events (tenant_id, occur_time, id);
CREATE INDEX ON events (tenant_id, actor_id, occur_time, id);
CREATE INDEX ON events (tenant_id, resource_id, occur_time, id);
CREATE INDEX ON events (tenant_id, action, occur_time, id);
CALL isolate('events');
CALL allow('events', 'SELECT, INSERT');
CALL classify('events', 'id', 'tenant_id', 'id', 'actor_id', 'resource_id', 'related_id');
CALL classify('events', 'evidence', 'occur_time', 'service', 'action', 'outcome', 'actor_kind', 'resource_kind', 'count',
              'remaining', 'position');

CALL allow('_migrations', 'SELECT');
