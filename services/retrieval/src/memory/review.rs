//! Approval and rejection of candidate memories, by the members whose words or conversations they came from.

use custody_proto::retrieval::v1::{MemoryState, Verdict};
use custody_runtime::{
    Result,
    peers::journal::Write,
    record::audit::Action,
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{ScopePermit, indexing, not_found, remove, revise};

/// Returns how many of the candidates became active.
pub async fn review(permit: &ScopePermit<Write>, attempt: Attempt, ids: &[Uuid], verdict: Verdict) -> Result<i64> {
    let review = async |tx: &mut Tx| {
        let rows = permit.visible(tx, ids).await?;
        let waiting = rows
            .iter()
            .filter(|row| row.is(MemoryState::Candidate) && row.awaited_ids.contains(&permit.member.0))
            .count();
        if waiting < ids.len() {
            return Err(not_found().adding("a review takes only candidates that wait for the caller"));
        }
        let (action, published) = if verdict == Verdict::Approve {
            (Action::MemoryApprove, approve(permit, tx, ids).await?)
        } else {
            remove::remove(permit, tx, ids).await?;
            (Action::MemoryReject, 0)
        };
        Ok(Done::with(permit.event(tx, action).count(ids.len())).made(Made::number(published)))
    };
    Ok(permit.once(attempt, review).await?.number)
}

/// Adds the member's approval to these candidates, and returns how many of them became active as a result.
async fn approve(permit: &ScopePermit<Write>, tx: &mut Tx, ids: &[Uuid]) -> Result<i64> {
    // A member's own memory needs only that member's approval. Other authors stay in `awaited_ids`, so that `screen`
    // goes on checking the memory.
    let approved = sql::query!(
        "UPDATE retrieval.memories
         SET awaited_ids = array_remove(awaited_ids, $4),
             state = CASE WHEN cardinality(awaited_ids) = 1 OR scope_id = $4 THEN MEMORY_STATE_ACTIVE()
                          ELSE MEMORY_STATE_CANDIDATE() END,
             version = version + 1, update_time = statement_timestamp()
         WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) RETURNING id, state, replaced_ids",
        permit.tenant,
        permit.scope(),
        ids,
        permit.member,
    );
    let approved = approved.fetch_all(&mut **tx).await?;
    let mut published = Vec::new();
    for id in ids {
        if let Some(row) = approved.iter().find(|row| row.id == *id && row.state == MemoryState::Active as i32) {
            revise::retire(tx, permit.scope(), &row.replaced_ids, row.id).await?;
            published.push(row.id);
        }
    }
    indexing::add(tx, permit.scope(), &published).await?;
    Ok(published.len() as i64)
}
