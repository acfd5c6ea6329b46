//! Titles, tags and metadata that were added to a memory after it was written.
//!
//! Whoever adds such a label does not become the memory's writer, since erasing that member would then destroy a
//! colleague's text. Instead the label has origins of its own. When one of those origins is removed, that title, tag or
//! metadata key is removed too.

use custody_proto::retrieval::v1::Memory;
use custody_runtime::{
    Result,
    input::ids,
    record::origins::{self, Origins},
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::indexing;
use crate::kept;

/// The name of a memory's field, and the tag or metadata key within that field.
pub type Label = (&'static str, String);

/// Returns the labels that are new or changed in `after`.
pub fn added(before: &Memory, after: &Memory) -> Vec<Label> {
    let title = (!after.title.is_empty() && after.title != before.title).then(|| ("title", String::new()));
    let tags = after.tags.iter().filter(|tag| !before.tags.contains(tag)).map(|tag| ("tags", tag.clone()));
    let pairs = after.metadata.iter().filter(|(key, value)| before.metadata.get(*key) != Some(value));
    title.into_iter().chain(tags).chain(pairs.map(|(key, _)| ("metadata", key.clone()))).collect()
}

/// Records the labels that a change in place adds to a memory, and drops those that it removes.
pub async fn record(tx: &mut Tx, scope: Uuid, before: &Memory, after: &Memory, origins: &Origins) -> Result<()> {
    let is_gone = |(field, name): &Label| match *field {
        "title" => after.title.is_empty(),
        "metadata" => !after.metadata.contains_key(name),
        _ => true,
    };
    let new = added(before, after);
    let gone = Vec::from_iter(added(after, before).into_iter().filter(is_gone));
    if new.is_empty() && gone.is_empty() {
        return Ok(());
    }
    let made = sql::query_scalar!(
        "WITH forgotten AS (DELETE FROM retrieval.memory_labels WHERE tenant_id = $1 AND scope_id = $2 AND memory_id = $3 AND (field, digest) IN (
                                SELECT field, retrieval.label_digest(name) FROM unnest($4::text[], $5::text[]) AS gone (field, name)))
         INSERT INTO retrieval.memory_labels (scope_id, memory_id, id, field, digest)
         SELECT $2, $3, gen_random_uuid(), field, retrieval.label_digest(name) FROM unnest($6::text[], $7::text[]) AS new (field, name)
         RETURNING id",
        tx.tenant(),
        scope,
        ids::parse("id", &before.id)?,
        &column(&gone, |label| label.0.to_owned()),
        &column(&gone, |label| label.1.clone()),
        &column(&new, |label| label.0.to_owned()),
        &column(&new, |label| label.1.clone()),
    );
    let made = made.fetch_all(&mut **tx).await?;
    origins::record(tx, &Vec::from_iter(made.into_iter().map(|id| (id, origins)))).await
}

/// Copies the labels of the `old` memories to their successor, for the titles, tags and keys that it has taken over.
pub async fn carry(tx: &mut Tx, scope: Uuid, old: &[Uuid], successor: Uuid) -> Result<()> {
    sql::query!(
        "WITH carried AS MATERIALIZED (
             SELECT l.id, gen_random_uuid() AS copy, l.field, l.digest FROM retrieval.memory_labels l
             JOIN retrieval.memories old ON old.tenant_id = $1 AND old.scope_id = $2 AND old.id = l.memory_id
             JOIN retrieval.memories new ON new.tenant_id = $1 AND new.scope_id = $2 AND new.id = $4
             WHERE l.tenant_id = $1 AND l.scope_id = $2 AND l.memory_id = ANY ($3)
               AND CASE l.field WHEN 'title' THEN new.title = old.title
                   ELSE retrieval.has_label(new, l.field, l.digest) OR NOT retrieval.has_label(old, l.field, l.digest) END),
         copied AS (INSERT INTO retrieval.memory_labels (scope_id, memory_id, id, field, digest) SELECT $2, $4, copy, field, digest FROM carried)
         INSERT INTO retrieval.origins (derived_id, source_id, author_id, first_sequence, last_sequence, head)
         SELECT copy, source_id, author_id, first_sequence, last_sequence, head
         FROM carried JOIN retrieval.origins ON tenant_id = $1 AND derived_id = carried.id",
        tx.tenant(),
        scope,
        old,
        successor,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Removes labels from the memories of a locked scope, and returns how many existed. If redaction has since reworded a
/// label's tag or key, the label can no longer be matched to one tag or key, so the memory loses all its tags or all
/// its metadata.
pub async fn remove(tx: &mut Tx, scope: Uuid, labels: &[Uuid], held: &[Uuid]) -> Result<usize> {
    let tenant = tx.tenant();
    let memories = sql::query_scalar!(
        "SELECT memory_id FROM retrieval.memory_labels WHERE tenant_id = $1 AND id = ANY ($2)",
        tenant,
        labels
    );
    let memories = memories.fetch_all(&mut **tx).await?;
    kept::keep(tx, scope, &memories, held).await?;
    let retitled = sql::query_scalar!(
        r#"WITH removed AS (DELETE FROM retrieval.memory_labels WHERE tenant_id = $1 AND id = ANY ($3) RETURNING memory_id, field, digest),
                emptied AS (
                    UPDATE retrieval.memories m SET version = version + 1,
                           title = CASE WHEN 'title' = ANY (fields) THEN '' ELSE title END,
                           tags = ARRAY(SELECT tag FROM unnest(tags) AS tag WHERE NOT EXISTS (
                               SELECT FROM removed r WHERE memory_id = m.id AND field = 'tags'
                                 AND (r.digest = retrieval.label_digest(tag) OR NOT retrieval.has_label(m, field, r.digest)))),
                           metadata = metadata - ARRAY(SELECT key FROM jsonb_object_keys(metadata) AS key WHERE EXISTS (
                               SELECT FROM removed r WHERE memory_id = m.id AND field = 'metadata'
                                 AND (r.digest = retrieval.label_digest(key) OR NOT retrieval.has_label(m, field, r.digest))))
                    FROM (SELECT memory_id AS id, array_agg(field) AS fields FROM removed GROUP BY 1) labelled
                    WHERE m.tenant_id = $1 AND m.scope_id = $2 AND m.id = labelled.id RETURNING m.id, fields),
                -- Another member's label for the same key must not be taken for a reworded one later.
                shared AS (DELETE FROM retrieval.memory_labels WHERE tenant_id = $1 AND scope_id = $2 AND id <> ALL ($3)
                             AND (memory_id, field, digest) IN (TABLE removed))
           SELECT id AS "id!" FROM emptied WHERE 'title' = ANY (fields)"#,
        tenant,
        scope,
        labels,
    );
    let retitled = retitled.fetch_all(&mut **tx).await?;
    indexing::add(tx, scope, &retitled).await.map(|()| memories.len())
}
