//! Titles, tags and metadata that were added to a memory after it was written.
//!
//! Whoever adds one does not become the memory's writer, or else their erasure would destroy a colleague's text. The addition
//! has origins of its own, and when those go, its field is emptied.

use custody_proto::retrieval::v1::Memory;
use custody_runtime::{Result, origins::Origins, store::Tx};
use uuid::Uuid;

use super::indexing;
use crate::kept;

/// The fields that have words in `after` which they had not in `before`.
pub fn added(before: &Memory, after: &Memory) -> Vec<&'static str> {
    let fields = [
        ("title", !after.title.is_empty() && after.title != before.title),
        ("tags", after.tags.iter().any(|tag| !before.tags.contains(tag))),
        ("metadata", after.metadata.iter().any(|(key, value)| before.metadata.get(key) != Some(value))),
    ];
    fields.into_iter().filter(|(_, has_more)| *has_more).map(|(field, _)| field).collect()
}

pub async fn record(tx: &mut Tx, scope: Uuid, memory: Uuid, fields: &[&str], origins: &Origins) -> Result<()> {
    for field in fields {
        let id = Uuid::new_v4();
        sqlx::query!(
            "INSERT INTO retrieval.memory_labels (scope_id, memory_id, id, field) VALUES ($1, $2, $3, $4)",
            scope,
            memory,
            id,
            field,
        )
        .execute(&mut **tx)
        .await?;
        origins.record(tx, id).await?;
    }
    Ok(())
}

/// For a memory that takes over the fields of these.
pub async fn origins(tx: &mut Tx, scope: Uuid, memories: &[Uuid]) -> Result<Origins> {
    let labels = sqlx::query_scalar!(
        "SELECT id FROM retrieval.memory_labels WHERE tenant_id = $1 AND scope_id = $2 AND memory_id = ANY ($3)",
        tx.tenant().0,
        scope,
        memories,
    );
    let labels = labels.fetch_all(&mut **tx).await?;
    Origins::of(tx, &labels).await
}

/// From a scope that is locked. Returns how many were there.
pub async fn remove(tx: &mut Tx, scope: Uuid, labels: &[Uuid], held: &[Uuid]) -> Result<usize> {
    let tenant = tx.tenant().0;
    let memories = sqlx::query_scalar!(
        "SELECT memory_id FROM retrieval.memory_labels WHERE tenant_id = $1 AND id = ANY ($2)",
        tenant,
        labels
    );
    let memories = memories.fetch_all(&mut **tx).await?;
    kept::keep(tx, scope, &memories, held).await?;
    let retitled = sqlx::query_scalar!(
        r#"WITH removed AS (DELETE FROM retrieval.memory_labels WHERE tenant_id = $1 AND id = ANY ($3) RETURNING memory_id, field),
                emptied AS (
                    UPDATE retrieval.memories m SET version = version + 1,
                           title = CASE WHEN 'title' = ANY (fields) THEN '' ELSE title END,
                           tags = CASE WHEN 'tags' = ANY (fields) THEN '{}' ELSE tags END,
                           metadata = CASE WHEN 'metadata' = ANY (fields) THEN '{}' ELSE metadata END
                    FROM (SELECT memory_id, array_agg(field) AS fields FROM removed GROUP BY 1) r
                    WHERE m.tenant_id = $1 AND m.scope_id = $2 AND m.id = r.memory_id RETURNING m.id, fields)
           SELECT id AS "id!" FROM emptied WHERE 'title' = ANY (fields)"#,
        tenant,
        scope,
        labels,
    );
    let retitled = retitled.fetch_all(&mut **tx).await?;
    indexing::add(tx, scope, &retitled).await.map(|()| memories.len())
}
