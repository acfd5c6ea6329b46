//! What legal holds cover, and the lock that keeps them from changing under a transaction.

use custody_runtime::{
    Result,
    input::ids,
    store::{Tx, sql},
};
use uuid::Uuid;

fn lock_key(tx: &Tx) -> Uuid {
    ids::hashed(&[b"holds", tx.tenant().0.as_bytes()])
}

/// Keeps any hold from being placed or released until `tx` ends. Call it before locking an order.
pub async fn keep_unchanged(tx: &mut Tx) -> Result<()> {
    tx.lock_shared([lock_key(tx)]).await
}

/// Takes the lock that placing or releasing a hold needs. Call it before locking an order.
pub async fn lock_to_change(tx: &mut Tx) -> Result<()> {
    tx.lock(lock_key(tx)).await
}

/// Returns the ids of everything under a hold. No hold is placed or released until `tx` ends, so the answer stays true.
pub async fn held(tx: &mut Tx) -> Result<Vec<Uuid>> {
    keep_unchanged(tx).await?;
    let held = sql::query_scalar!(
        r#"SELECT unnest(held_id || detached_ids) AS "id!" FROM journal.holds WHERE tenant_id = $1"#,
        tx.tenant()
    );
    Ok(held.fetch_all(&mut **tx).await?)
}

/// Returns whether a hold on one of `held` covers any of `ids`, which are conversations, items or versions.
pub async fn covers_any(tx: &mut Tx, held: &[Uuid], ids: &[Uuid]) -> Result<bool> {
    if held.is_empty() {
        return Ok(false);
    }
    let covered = sql::query_scalar!(r#"SELECT journal.is_covered($1, $2) AS "covered!""#, ids, held);
    Ok(covered.fetch_one(&mut **tx).await?)
}
