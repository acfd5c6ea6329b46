//! Beliefs. None is stored: each is read off the experiences that have had no verdict, and so goes when they do.

use std::collections::BTreeSet;

use custody_proto::retrieval::v1::{self as pb, Memory, MemoryType, Verdict};
use custody_runtime::{
    Error, Reason, Result,
    audit::Action,
    ids,
    origins::Origins,
    paging::{Cursor, Pager},
    store::{
        Tx, column,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::experience;
use crate::memory::{Draft, New, Permit, insert};

/// How many attempts that state no lesson make a tendency.
const ENOUGH: i64 = 3;
const MOST_EVENTS: usize = 128;

/// From the id `first` on. One that is a memory is left out, and waits again if that memory goes.
async fn waiting(tx: &mut Tx, project: Uuid, first: Uuid, most: i64) -> Result<Vec<pb::Belief>> {
    let rows = sqlx::query!(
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
                             JOIN retrieval.memories m ON m.tenant_id = $1 AND m.scope_id = $2 AND m.id = e.memory_id AND m.state <> 4
                             WHERE e.tenant_id = $1 AND e.project_id = $2 AND e.belief_id = b.belief_id)
           ORDER BY belief_id LIMIT $4"#,
        tx.tenant().0,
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

pub async fn list(permit: &Permit, pager: &Pager) -> Result<(Vec<pb::Belief>, String)> {
    let first = Uuid::from_u128(pager.after_id().as_u128().saturating_add(1));
    let beliefs = waiting(&mut permit.begin().await?, permit.scope, first, pager.fetch()).await?;
    Ok(pager.page(beliefs.into_iter().map(|belief| (Cursor::at_key(&belief.id), belief))))
}

/// Returns the memory, if it is approved.
pub async fn review(permit: &Permit, attempt: Attempt, id: Uuid, verdict: Verdict) -> Result<Option<Uuid>> {
    let (policy, mut tx) = (permit.policy().await?, permit.lock().await?);
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return Ok(made.ids.first().copied());
    }
    let missing = || Error::new(Reason::BeliefNotFound, "no such belief waits for a verdict; list them again");
    let belief = waiting(&mut tx, permit.scope, id, 1).await?.pop().filter(|belief| belief.id == id.to_string());
    let (belief, memory_id) = (belief.ok_or_else(missing)?, (verdict == Verdict::Approve).then(Uuid::new_v4));
    let support = sqlx::query!(
        "UPDATE retrieval.experiences SET reviewed = true, memory_id = $4
         WHERE tenant_id = $1 AND project_id = $2 AND belief_id = $3 AND (NOT reviewed OR memory_id IS NOT NULL)
         RETURNING id, member_id, event_sequences",
        permit.tenant.0,
        permit.scope,
        id,
        memory_id,
    );
    let support = support.fetch_all(&mut *tx).await?;
    if support.is_empty() {
        return Err(missing());
    }
    if let Some(id) = memory_id {
        let writers = Vec::from_iter(BTreeSet::from_iter(support.iter().map(|row| row.member_id)));
        let origins = Origins::of(&mut tx, &column(&support, |row| row.id)).await?;
        let tags = belief.capability.into_iter().map(|capability| capability.name).collect();
        let mut memory = Memory { text: belief.text, r#type: MemoryType::Lesson.into(), tags, ..Default::default() };
        let events = BTreeSet::from_iter(support.iter().flat_map(|row| row.event_sequences.iter().copied()));
        let events = events.into_iter().rev().take(MOST_EVENTS).rev().collect();
        let draft = Draft::new(&policy, &mut memory)?;
        insert(&mut tx, permit.scope, true, &[New { id, writers, events, origins, ..New::by(Uuid::nil(), draft) }])
            .await?;
    }
    let action = if memory_id.is_some() { Action::BeliefApprove } else { Action::BeliefReject };
    permit.event(&tx, action).count(support.len()).record(&mut tx).await?;
    attempt.record(&mut tx, permit.member.0, Made { ids: Vec::from_iter(memory_id), number: 0 }).await?;
    permit.commit(tx).await.map(|()| memory_id)
}
