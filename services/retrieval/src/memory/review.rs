//! A source's owner approves candidates, or rejects them.

use custody_proto::retrieval::v1::{MemoryState, Verdict};
use custody_runtime::{
    Result,
    audit::Action,
    store::requests::{Attempt, Made},
};
use uuid::Uuid;

use super::{Permit, indexing, not_found, remove, revise};

/// Returns how many became active.
pub async fn review(permit: &Permit, attempt: Attempt, ids: &[Uuid], verdict: Verdict) -> Result<i64> {
    let (mut tx, member) = (permit.lock().await?, permit.member.0);
    if let Some(made) = attempt.earlier(&mut tx, member).await? {
        return Ok(made.number);
    }
    let rows = permit.visible(&mut tx, ids).await?;
    if rows.iter().filter(|row| row.is(MemoryState::Candidate) && row.awaited_ids.contains(&member)).count() < ids.len()
    {
        return Err(not_found().adding("a review takes only candidates that wait for the caller"));
    }
    let (mut published, mut action) = (Vec::new(), Action::MemoryReject);
    if verdict == Verdict::Approve {
        // A member's own memory needs only their approval. Other authors stay in `awaited_ids`, so that `screen` checks it.
        let approved = sqlx::query!(
            "UPDATE retrieval.memories
             SET awaited_ids = array_remove(awaited_ids, $4), state = CASE WHEN cardinality(awaited_ids) = 1 OR scope_id = $4 THEN 1 ELSE 2 END,
                 version = version + 1, update_time = statement_timestamp()
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) RETURNING id, state, replaced_ids",
            permit.tenant.0,
            permit.scope,
            ids,
            member,
        );
        let approved = approved.fetch_all(&mut *tx).await?;
        for row in ids
            .iter()
            .filter_map(|id| approved.iter().find(|row| row.id == *id && row.state == MemoryState::Active as i32))
        {
            revise::retire(&mut tx, permit.scope, &row.replaced_ids, row.id).await?;
            published.push(row.id);
        }
        indexing::add(&mut tx, permit.scope, &published).await?;
        action = Action::MemoryApprove;
    } else {
        remove::remove(permit, &mut tx, ids).await?;
    }
    permit.event(&tx, action).count(ids.len()).record(&mut tx).await?;
    let number = published.len() as i64;
    attempt.record(&mut tx, member, Made { ids: Vec::new(), number }).await?;
    permit.commit(tx).await.map(|()| number)
}
