-- The Library and projects. `kind` is a ResourceKind: 1 conversation, 5 document, 6 artifact,
-- 7 agent, 8 prompt, 9 collection.

-- Its row lock orders every change to an item, and an attachment shares that lock.
CREATE TABLE items (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    -- No foreign key: what is held outlasts its member's row.
    owner_id      uuid NOT NULL,
    kind          integer NOT NULL CHECK (kind BETWEEN 5 AND 9),
    title         text NOT NULL,
    rules_version integer NOT NULL,
    -- The run that made it.
    run_id        uuid,
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    delete_time   timestamptz,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX ON items (tenant_id, owner_id, id);
CALL isolate('items');
CALL allow('items', 'SELECT, INSERT, UPDATE (title, rules_version, delete_time)');
CALL classify('items', 'id', 'tenant_id', 'id', 'owner_id', 'run_id');
CALL classify('items', 'content', 'title');
CALL classify('items', 'evidence', 'kind', 'rules_version', 'create_time', 'delete_time');

CREATE TABLE versions (
    tenant_id     uuid NOT NULL,
    item_id       uuid NOT NULL,
    number        bigint NOT NULL CHECK (number > 0),
    -- It names the file's objects, and the version's scope in the index.
    id            uuid NOT NULL,
    -- Its extension gives a document's format. No reader sees it.
    file_name     text NOT NULL,
    media_type    text NOT NULL,
    -- Of a prompt or an agent. Bytes, so NUL survives.
    text          bytea NOT NULL,
    rules_version integer NOT NULL,
    size          bigint NOT NULL CHECK (size >= 0),
    digest        bytea NOT NULL CHECK (octet_length(digest) = 32),
    -- An IndexState and an IndexFailure.
    index_state   integer NOT NULL,
    index_failure integer NOT NULL DEFAULT 0,
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, item_id, number),
    UNIQUE (tenant_id, id),
    FOREIGN KEY (tenant_id, item_id) REFERENCES items
);
CALL isolate('versions');
CALL allow('versions', 'SELECT, INSERT, UPDATE (index_state, index_failure)');
CALL classify('versions', 'id', 'tenant_id', 'item_id', 'number', 'id');
CALL classify('versions', 'content', 'file_name', 'media_type', 'text', 'digest');
CALL classify('versions', 'evidence', 'rules_version', 'size', 'index_state', 'index_failure', 'create_time');

-- Its row lock orders every change to a project's members, pointers and grants.
CREATE TABLE projects (
    tenant_id     uuid NOT NULL,
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    owner_id      uuid NOT NULL,
    name          text NOT NULL,
    rules_version integer NOT NULL,
    roots         text[] NOT NULL DEFAULT '{}',
    create_time   timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Of its log.
    head          bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, owner_id) REFERENCES members
);
CALL isolate('projects');
CALL allow('projects', 'SELECT, INSERT, UPDATE (name, rules_version, roots, head, owner_id), DELETE');
CALL classify('projects', 'id', 'tenant_id', 'id', 'owner_id');
CALL classify('projects', 'content', 'name', 'roots');
CALL classify('projects', 'evidence', 'head', 'rules_version', 'create_time');

-- The owner has one too. What a member brought to a project goes with this row.
CREATE TABLE project_members (
    tenant_id  uuid NOT NULL,
    project_id uuid NOT NULL,
    member_id  uuid NOT NULL,
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (tenant_id, project_id, member_id),
    FOREIGN KEY (tenant_id, project_id) REFERENCES projects ON DELETE CASCADE,
    FOREIGN KEY (tenant_id, member_id) REFERENCES members
);
CREATE INDEX ON project_members (tenant_id, member_id, project_id);
CALL isolate('project_members');
CALL allow('project_members', 'SELECT, INSERT, DELETE');
CALL classify('project_members', 'id', 'tenant_id', 'project_id', 'id');
CALL classify('project_members', 'personal', 'member_id');

-- Nothing that decides access reads this table, or `collected`.
CREATE TABLE pointers (
    tenant_id   uuid NOT NULL,
    project_id  uuid NOT NULL,
    resource_id uuid NOT NULL,
    kind        integer NOT NULL,
    member_id   uuid NOT NULL,
    create_time timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, project_id, resource_id),
    FOREIGN KEY (tenant_id, project_id, member_id) REFERENCES project_members ON DELETE CASCADE
);
CREATE UNIQUE INDEX ON pointers (tenant_id, resource_id) WHERE kind = 1;
CALL isolate('pointers');
CALL allow('pointers', 'SELECT, INSERT, DELETE');
CALL classify('pointers', 'id', 'tenant_id', 'project_id', 'resource_id');
CALL classify('pointers', 'personal', 'member_id');
CALL classify('pointers', 'evidence', 'kind', 'create_time');

-- A conversation's project, if the reader is in it.
CREATE FUNCTION project_of(conversation uuid, reader uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN (SELECT project_id FROM pointers p JOIN project_members m USING (project_id)
        WHERE p.resource_id = conversation AND p.kind = 1 AND m.member_id = reader);

CREATE TABLE collected (
    tenant_id     uuid NOT NULL,
    collection_id uuid NOT NULL,
    item_id       uuid NOT NULL,
    PRIMARY KEY (tenant_id, collection_id, item_id),
    FOREIGN KEY (tenant_id, collection_id) REFERENCES items,
    FOREIGN KEY (tenant_id, item_id) REFERENCES items
);
CALL isolate('collected');
CALL allow('collected', 'SELECT, INSERT, DELETE');
CALL classify('collected', 'id', 'tenant_id', 'collection_id', 'item_id');

-- With a member, with a project, or with neither: the corpus. Deleting an item removes its rows.
CREATE TABLE shares (
    tenant_id  uuid NOT NULL,
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    item_id    uuid NOT NULL,
    owner_id   uuid NOT NULL,
    member_id  uuid,
    project_id uuid CHECK (project_id IS NULL OR member_id IS NULL),
    PRIMARY KEY (tenant_id, id),
    UNIQUE NULLS NOT DISTINCT (tenant_id, item_id, member_id, project_id),
    FOREIGN KEY (tenant_id, item_id) REFERENCES items,
    FOREIGN KEY (tenant_id, member_id) REFERENCES members,
    FOREIGN KEY (tenant_id, project_id, owner_id) REFERENCES project_members ON DELETE CASCADE
);
CREATE INDEX ON shares (tenant_id, member_id, item_id) WHERE member_id IS NOT NULL;
CREATE INDEX ON shares (tenant_id, project_id, item_id) WHERE project_id IS NOT NULL;
CREATE INDEX ON shares (tenant_id, item_id) WHERE member_id IS NULL AND project_id IS NULL;
CALL isolate('shares');
CALL allow('shares', 'SELECT, INSERT, DELETE');
CALL classify('shares', 'id', 'tenant_id', 'id', 'item_id', 'owner_id');
CALL classify('shares', 'personal', 'member_id', 'project_id');

CREATE TABLE links (
    tenant_id   uuid NOT NULL,
    item_id     uuid NOT NULL,
    id          uuid NOT NULL DEFAULT gen_random_uuid(),
    key         uuid NOT NULL DEFAULT gen_random_uuid(),
    version     bigint NOT NULL,
    -- The item's, when the link was made.
    title       text NOT NULL,
    create_time timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant_id, item_id, id),
    UNIQUE (tenant_id, key),
    FOREIGN KEY (tenant_id, item_id, version) REFERENCES versions
);
CALL isolate('links');
CALL allow('links', 'SELECT, INSERT, DELETE');
CALL classify('links', 'id', 'tenant_id', 'item_id', 'id', 'key', 'version');
CALL classify('links', 'content', 'title');
CALL classify('links', 'evidence', 'create_time');

-- A row goes when its entry is retracted, or its item's deletion takes it from that conversation.
CREATE TABLE attachments (
    tenant_id       uuid NOT NULL,
    conversation_id uuid NOT NULL,
    sequence        bigint NOT NULL,
    item_id         uuid NOT NULL,
    version         bigint NOT NULL,
    -- Only the owner's attachment lets the participants read.
    by_owner        boolean NOT NULL,
    -- The item's, when its owner attached it. Empty if someone else did.
    title           text NOT NULL,
    PRIMARY KEY (tenant_id, conversation_id, sequence, item_id, version),
    FOREIGN KEY (tenant_id, item_id, version) REFERENCES versions
);
CREATE INDEX ON attachments (tenant_id, item_id, version);
CALL isolate('attachments');
CALL allow('attachments', 'SELECT, INSERT, DELETE');
CALL classify('attachments', 'id', 'tenant_id', 'conversation_id', 'sequence', 'item_id', 'version');
CALL classify('attachments', 'content', 'title');
CALL classify('attachments', 'evidence', 'by_owner');

-- The files that a run's searches returned, and those that it mounted.
CREATE TABLE run_files (
    tenant_id uuid NOT NULL,
    run_id    uuid NOT NULL,
    item_id   uuid NOT NULL,
    version   bigint NOT NULL,
    found     boolean NOT NULL DEFAULT false,
    mounted   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, run_id, item_id, version),
    FOREIGN KEY (tenant_id, item_id, version) REFERENCES versions
);
CALL isolate('run_files');
CALL allow('run_files', 'SELECT, INSERT, UPDATE (found, mounted)');
CALL classify('run_files', 'id', 'tenant_id', 'run_id', 'item_id', 'version');
CALL classify('run_files', 'evidence', 'found', 'mounted');

-- The whole rule of who may read an item, links aside. A row with no version gives every version, and the
-- current title. For no member it gives the corpus. The planner folds these functions into the query that calls them.
CREATE FUNCTION reach(reader uuid) RETURNS TABLE (item_id uuid, version bigint, title text, sequence bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id, NULL::bigint, NULL::text, NULL::bigint FROM items WHERE owner_id = reader AND delete_time IS NULL
    UNION ALL SELECT item_id, NULL::bigint, NULL::text, NULL::bigint FROM shares WHERE member_id IS NULL AND project_id IS NULL
    UNION ALL SELECT item_id, NULL::bigint, NULL::text, NULL::bigint FROM shares WHERE member_id = reader
    UNION ALL SELECT s.item_id, NULL::bigint, NULL::text, NULL::bigint FROM project_members m JOIN shares s USING (project_id)
              WHERE m.member_id = reader
    UNION ALL SELECT a.item_id, a.version, a.title, a.sequence
              FROM grants g JOIN attachments a USING (conversation_id) JOIN conversations c ON c.id = a.conversation_id
              WHERE g.member_id = reader AND a.by_owner AND c.delete_time IS NULL;
END;

CREATE TYPE seen_version AS (
    id uuid, kind integer, title text, owner_id uuid, in_corpus boolean, whole boolean, deleted boolean,
    item_time timestamptz, number bigint, version_id uuid, media_type text, size bigint, digest bytea,
    index_state integer, index_failure integer, create_time timestamptz);

-- The versions that a member may read, as they see them.
CREATE FUNCTION seen(reader uuid) RETURNS SETOF seen_version LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT i.id, i.kind, CASE WHEN r.whole THEN i.title ELSE r.titles[array_position(r.numbers, v.number)] END, i.owner_id,
           EXISTS (SELECT FROM reach(NULL) WHERE item_id = i.id), r.whole, i.delete_time IS NOT NULL,
           i.create_time, v.number, v.id, v.media_type, v.size, v.digest, v.index_state, v.index_failure, v.create_time
    FROM (SELECT item_id, bool_or(version IS NULL) AS whole, array_agg(version ORDER BY sequence DESC, version, title) AS numbers,
                 array_agg(title ORDER BY sequence DESC, version, title) AS titles
          FROM reach(reader) GROUP BY item_id) r
    JOIN items i ON i.id = r.item_id
    JOIN versions v ON v.item_id = r.item_id AND (r.whole OR v.number = ANY (r.numbers));
END;

-- What a run's grant lets it read: the items that it names, and what is attached in the conversations
-- that it may read. The run's member must still be able to read them. Only an attachment has a title.
CREATE FUNCTION granted(run_grant uuid) RETURNS TABLE (item_id uuid, kind integer, version bigint, digest bytea, title text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT resource_id, kind, revision, digest, NULL::text FROM allowances
    WHERE grant_id = run_grant AND kind BETWEEN 5 AND 10 AND effect <> 2
    UNION ALL SELECT a.item_id, NULL::integer, a.version, NULL::bytea, a.title
              FROM allowances c JOIN attachments a ON a.conversation_id = c.resource_id
              WHERE c.grant_id = run_grant AND c.kind = 1 AND c.effect = 1 AND a.sequence <= coalesce(c.revision, a.sequence);
END;

-- What a search may cover: what the reader and all the `others` may read, within a run's grant if there is one.
CREATE FUNCTION searchable_conversations(reader uuid, others uuid[], run_grant uuid)
RETURNS TABLE (id uuid, title text, last_sequence bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.id, c.title, a.revision
    FROM grants g JOIN conversations c ON c.id = g.conversation_id
    LEFT JOIN allowances a ON a.grant_id = run_grant AND a.kind = 1 AND a.resource_id = c.id AND a.effect = 1
    WHERE g.member_id = reader AND c.delete_time IS NULL AND (run_grant IS NULL OR a.grant_id IS NOT NULL)
      AND (cardinality(others) = 0 OR cardinality(others) =
           (SELECT count(*) FROM grants WHERE conversation_id = c.id AND member_id = ANY (others)));
END;

-- Unless all of them have the whole item, its title is one that it was attached with where all take part, or empty.
CREATE FUNCTION searchable_versions(reader uuid, others uuid[], run_grant uuid) RETURNS SETOF seen_version
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.id, s.kind,
           CASE WHEN s.in_corpus OR cardinality(others) = 0 OR s.whole AND NOT EXISTS (
                    SELECT FROM unnest(others) AS other WHERE NOT EXISTS (
                        SELECT FROM reach(other) r WHERE r.item_id = s.id AND r.version IS NULL OFFSET 0))
                THEN s.title
                ELSE coalesce((SELECT a.title FROM attachments a
                               JOIN searchable_conversations(reader, others, NULL) c ON c.id = a.conversation_id
                               WHERE a.item_id = s.id AND a.version = s.number AND a.by_owner
                               ORDER BY a.sequence DESC, a.title LIMIT 1), '') END,
           s.owner_id, s.in_corpus, s.whole, s.deleted, s.item_time, s.number, s.version_id, s.media_type, s.size, s.digest,
           s.index_state, s.index_failure, s.create_time
    FROM seen(reader) s
    WHERE s.kind = 5
      AND (s.in_corpus OR NOT EXISTS (
               SELECT FROM unnest(others) AS other WHERE NOT EXISTS (
                   SELECT FROM reach(other) r WHERE r.item_id = s.id AND coalesce(r.version, s.number) = s.number OFFSET 0)))
      AND (run_grant IS NULL
           OR EXISTS (SELECT FROM granted(run_grant) WHERE kind = 10)
           OR EXISTS (SELECT FROM granted(run_grant) g WHERE g.item_id = s.id
                      AND coalesce(g.version, s.number) = s.number AND coalesce(g.digest, s.digest) = s.digest));
END;

-- Whether a run could use something that its member has since lost: a conversation (1), its workspace (2), a project's
-- memories (11) or an item that the grant names, or a document that a search of the Library (10) returned.
CREATE FUNCTION has_lost_sources(reader uuid, run uuid, run_grant uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM allowances a WHERE a.grant_id = run_grant AND a.kind IN (1, 2)
                 AND NOT EXISTS (SELECT FROM searchable_conversations(reader, '{}', NULL) WHERE id = a.resource_id))
    OR EXISTS (SELECT FROM allowances a WHERE a.grant_id = run_grant AND a.kind = 11
                 AND a.resource_id <> '00000000-0000-0000-0000-000000000000'
                 AND NOT EXISTS (SELECT FROM project_members WHERE project_id = a.resource_id AND member_id = reader))
    OR EXISTS (SELECT FROM (SELECT item_id FROM granted(run_grant) WHERE kind <> 10
                            UNION ALL SELECT item_id FROM run_files WHERE run_id = run) used
               WHERE NOT EXISTS (SELECT FROM reach(reader) WHERE item_id = used.item_id OFFSET 0));
