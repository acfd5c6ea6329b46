//! Keeps the earlier wording of a row that is changed or dropped while a hold covers it.

use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use uuid::Uuid;

/// Saves a copy of each memory, experience and cached item in `ids` that a legal hold covers. Call it before those rows
/// are changed or dropped.
pub async fn keep(tx: &mut Tx, scope: Uuid, ids: &[Uuid], held: &[Uuid]) -> Result<()> {
    if held.is_empty() || ids.is_empty() {
        return Ok(());
    }
    sql::query!(
        "INSERT INTO retrieval.kept (relation, wording, holder_ids) SELECT * FROM (
             SELECT 'memories', to_jsonb(t), retrieval.holders(t) AS holder_ids FROM retrieval.memories t
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)
             UNION ALL SELECT 'experiences', to_jsonb(t), retrieval.holders(id) FROM retrieval.experiences t WHERE tenant_id = $1 AND id = ANY ($3)
             UNION ALL SELECT 'cache_items', to_jsonb(t), retrieval.holders(id) FROM retrieval.cache_items t WHERE tenant_id = $1 AND id = ANY ($3)
         ) wordings WHERE holder_ids && $4",
        tx.tenant(),
        scope,
        ids,
        held,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
