//! Beliefs: lessons and tendencies that agents' recorded experiences suggest, and that wait for a person to approve or
//! reject them. A belief is not stored. It is computed from the experiences that have had no such verdict, so it
//! disappears when those experiences are removed.

use std::collections::BTreeSet;

use custody_proto::retrieval::v1::{self as pb, Memory, MemoryType, Verdict};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids,
        redaction::{Boundary, Derived},
    },
    peers::journal::{Read, Write},
    record::{audit::Action, origins::Origins},
    store::{
        Tx, column,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::experience;
use crate::memory::{Draft, New, ScopePermit, insert};

/// How many attempts with the same outcome and no stated lesson it takes to form the belief that a capability tends to
/// work, or tends to fail.
const ENOUGH: i64 = 3;
const MOST_EVENTS: usize = 128;

/// Returns the beliefs that wait for a verdict, starting at the id `first`. One that has been approved as a memory is
/// left out, and waits again if that memory is removed.
async fn waiting(tx: &mut Tx, project: Uuid, first: Uuid, most: i64) -> Result<Vec<pb::Belief>> {
    let rows = sql::query!(
        r#"SELECT belief_id, b.capability AS "capability!", b.lesson AS "lesson!", b.succeeded AS "succeeded!", support AS "support!",
                  ids AS "ids!", successes AS "successes!", failures AS "failures!"
           FROM (SELECT belief_id, min(capability) AS capability, min(lesson) AS lesson, bool_and(succeeded) AS succeeded,
                        count(*) AS support, (array_agg(id ORDER BY create_time DESC))[:20] AS ids
                 FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND belief_id >= $3
                   AND (NOT reviewed OR memory_id IS NOT NULL)
                 GROUP BY belief_id HAVING min(lesson) <> '' OR count(*) >= $5 ORDER BY belief_id) b,
                LATERAL (SELECT count(*) FILTER (WHERE succeeded) AS successes, count(*) FILTER (WHERE NOT succeeded) AS failures
                         FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND capability = b.capability) c
           WHERE (b.lesson <> '' OR CASE WHEN b.succeeded THEN successes > failures ELSE failures > successes END)
             AND NOT EXISTS (SELECT FROM retrieval.experiences e
                             JOIN retrieval.memories m ON m.tenant_id = $1 AND m.scope_id = $2 AND m.id = e.memory_id
                               AND m.state <> MEMORY_STATE_HELD()
                             WHERE e.tenant_id = $1 AND e.project_id = $2 AND e.belief_id = b.belief_id)
           ORDER BY belief_id LIMIT $4"#,
        tx.tenant(),
        project,
        first,
        most,
        ENOUGH,
    );
    let beliefs = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let (verb, count) = if row.succeeded { ("work", row.successes) } else { ("fail", row.failures) };
        let tendency =
            format!("{} tends to {verb}: {count} of {} attempts did.", row.capability, row.successes + row.failures);
        pb::Belief {
            id: row.belief_id.to_string(),
            text: if row.lesson.is_empty() { tendency } else { row.lesson },
            capability: Some(experience::capability(row.capability, row.successes, row.failures)),
            support_count: row.support,
            experience_ids: ids::texts(&row.ids),
        }
    });
    Ok(beliefs.collect())
}

pub async fn list(permit: &ScopePermit<Read>, pager: &Pager) -> Result<Page<pb::Belief>> {
    let first = Uuid::from_u128(pager.after_id().as_u128().saturating_add(1));
    let beliefs = waiting(&mut *permit.read().await?, permit.scope(), first, pager.fetch()).await?;
    Ok(pager.page_of(beliefs, |belief| Cursor::at_key(&belief.id)))
}

/// Approves or rejects a belief. Returns the id of the memory that an approval makes.
pub async fn review(permit: &ScopePermit<Write>, attempt: Attempt, id: Uuid, verdict: Verdict) -> Result<Option<Uuid>> {
    let boundary = permit.boundary().await?;
    let made = permit.once(attempt, async |tx| decide(permit, tx, &boundary, id, verdict).await).await?;
    Ok(made.ids.first().copied())
}

async fn decide(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    boundary: &Boundary<Derived>,
    id: Uuid,
    verdict: Verdict,
) -> Result<Done> {
    let missing = || Error::new(Reason::BeliefNotFound, "no such belief waits for a verdict; list them again");
    let belief = waiting(tx, permit.scope(), id, 1).await?.pop().filter(|belief| belief.id == id.to_string());
    let belief = belief.ok_or_else(missing)?;
    let memory_id = (verdict == Verdict::Approve).then(Uuid::new_v4);
    let support = sql::query!(
        "UPDATE retrieval.experiences SET reviewed = true, memory_id = $4
         WHERE tenant_id = $1 AND project_id = $2 AND belief_id = $3 AND (NOT reviewed OR memory_id IS NOT NULL)
         RETURNING id, member_id, event_sequences",
        permit.tenant,
        permit.scope(),
        id,
        memory_id,
    );
    let support = support.fetch_all(&mut **tx).await?;
    if support.is_empty() {
        return Err(missing());
    }
    if let Some(id) = memory_id {
        let writers = Vec::from_iter(BTreeSet::from_iter(support.iter().map(|row| row.member_id)));
        let origins = Origins::of(tx, &column(&support, |row| row.id)).await?;
        let tags = belief.capability.into_iter().map(|capability| capability.name).collect();
        let mut memory = Memory { text: belief.text, r#type: MemoryType::Lesson.into(), tags, ..Default::default() };
        let events = BTreeSet::from_iter(support.iter().flat_map(|row| row.event_sequences.iter().copied()));
        let events = events.into_iter().rev().take(MOST_EVENTS).rev().collect();
        let draft = Draft::new(boundary, &mut memory)?;
        insert(tx, permit.scope(), true, &[New { id, writers, events, origins, ..New::by(Uuid::nil(), draft) }])
            .await?;
    }
    let action = if memory_id.is_some() { Action::BeliefApprove } else { Action::BeliefReject };
    let event = permit.event(tx, action).count(support.len());
    Ok(Done::with(event).made(memory_id.map(Made::id).unwrap_or_default()))
}
