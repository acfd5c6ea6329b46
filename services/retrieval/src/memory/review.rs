//! A source's owner approves candidates, or rejects them.

use custody_proto::retrieval::v1::{MemoryState, Verdict};
use custody_runtime::{
    Result,
    audit::Action,
    store::requests::{Attempt, Made},
};
use uuid::Uuid;

use super::{Permit, indexing, not_found, remove};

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
        sqlx::query!(
            "UPDATE retrieval.memories
             SET awaited_ids = array_remove(awaited_ids, $4), state = CASE WHEN cardinality(awaited_ids) = 1 THEN 1 ELSE 2 END,
                 version = version + 1, update_time = statement_timestamp()
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)",
            permit.tenant.0,
            permit.scope,
            ids,
            member,
        )
        .execute(&mut *tx)
        .await?;
        published.extend(rows.iter().filter(|row| row.awaited_ids.len() == 1).map(|row| row.id));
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
