//! Attempts, and the confidence that they add up to.

use custody_proto::{
    retrieval::v1::{self as pb, AttemptOutcome},
    timestamp,
};
use custody_runtime::{
    Result, ids,
    limits::{Limits, within},
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
    text,
};
use uuid::Uuid;

use crate::memory::Permit;

const MOST_EVENTS: usize = 64;

pub fn check(limits: &Limits, given: &pb::Experience) -> Result<()> {
    let texts = [&given.attempt, &given.evidence, &given.lesson];
    within("experience", texts.iter().map(|text| text.len()).sum(), "event_bytes", limits.event_bytes)?;
    within("experience.lesson", given.lesson.len(), "memory_text_bytes", limits.memory_text_bytes)?;
    for (name, holds, problem) in [
        (".attempt", !given.attempt.trim().is_empty(), "is required"),
        (".outcome", given.outcome() != AttemptOutcome::Unspecified, "is required: success or failure"),
        (".event_sequences", given.event_sequences.len() <= MOST_EVENTS, "must be at most 64"),
        (".event_sequences", given.event_sequences.iter().all(|sequence| *sequence > 0), "must each be at least 1"),
        ("", !texts.iter().any(|text| text.contains('\0')), "must hold no NUL"),
    ] {
        custody_runtime::limits::require(holds, format_args!("experience{name}"), problem)?;
    }
    Ok(())
}

/// By Laplace's rule of succession, so that every failure lowers it and every success raises it.
pub fn capability(name: String, success_count: i64, failure_count: i64) -> pb::Capability {
    let confidence = (success_count + 1) as f64 / (success_count + failure_count + 2) as f64;
    pb::Capability { name, success_count, failure_count, confidence }
}

/// The one belief that an experience supports.
pub fn belief_id(project: Uuid, capability: &str, lesson: &str, succeeded: bool) -> Uuid {
    let lesson = text::plain(lesson);
    let tendency: &[u8] = if lesson.is_empty() { &[succeeded.into()] } else { &[] };
    ids::hashed(&[project.as_bytes(), capability.as_bytes(), lesson.trim_end_matches('.').as_bytes(), tendency])
}

pub async fn record(permit: &Permit, mut request: pb::RecordExperienceRequest) -> Result<pb::RecordExperienceResponse> {
    let (policy, new) = (permit.policy().await?, request.experience.get_or_insert_default());
    new.capability = text::label(&policy, "experience.capability", &new.capability)?;
    for text in [&mut new.attempt, &mut new.evidence, &mut new.lesson] {
        *text = policy.redact(text.trim()).into_string();
    }
    let new = new.clone();
    let attempt = Attempt::new("RecordExperience", &request.request_id, &request)?;
    let named = if permit.answer.run_id.is_empty() { &new.conversation_id } else { &permit.answer.conversation_id };
    let conversation = ids::parse_optional("experience.conversation_id", named)?;
    let mut tx = permit.lock_in(conversation).await?;
    let id = match attempt.earlier(&mut tx, permit.member.0).await? {
        Some(made) => made.first_id()?,
        None => {
            let (id, succeeded) = (Uuid::new_v4(), new.outcome() == AttemptOutcome::Success);
            sqlx::query!(
                "INSERT INTO retrieval.experiences (project_id, id, member_id, conversation_id, capability, succeeded, attempt,
                                                    evidence, event_sequences, lesson, belief_id, rules_version)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                permit.scope,
                id,
                permit.member.0,
                conversation,
                new.capability,
                succeeded,
                new.attempt,
                new.evidence,
                &new.event_sequences,
                new.lesson,
                belief_id(permit.scope, &new.capability, &new.lesson, succeeded),
                policy.version(),
            )
            .execute(&mut *tx)
            .await?;
            permit.origins()?.record(&mut tx, id).await?;
            attempt.record(&mut tx, permit.member.0, Made::id(id)).await?;
            id
        }
    };
    let counted = tallies(&mut tx, permit.scope, Some(&new.capability), "", 1).await?.pop();
    permit.commit(tx).await?;
    let capability = counted.or_else(|| Some(capability(new.capability, 0, 0)));
    Ok(pb::RecordExperienceResponse { experience_id: id.to_string(), capability })
}

/// Of the one that is named, or else of those after `after`.
pub async fn tallies(
    tx: &mut Tx,
    project: Uuid,
    named: Option<&str>,
    after: &str,
    most: i64,
) -> Result<Vec<pb::Capability>> {
    let rows = sqlx::query!(
        r#"SELECT capability, count(*) FILTER (WHERE succeeded) AS "successes!", count(*) FILTER (WHERE NOT succeeded) AS "failures!"
           FROM retrieval.experiences
           WHERE tenant_id = $1 AND project_id = $2 AND capability > $4 AND capability >= coalesce($3, '') AND capability = coalesce($3, capability)
           GROUP BY capability ORDER BY capability LIMIT $5"#,
        tx.tenant().0,
        project,
        named,
        after,
        most,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(rows.into_iter().map(|row| capability(row.capability, row.successes, row.failures)).collect())
}

pub async fn list(permit: &Permit, capability: Option<&str>, pager: &Pager) -> Result<(Vec<pb::Experience>, String)> {
    let rows = sqlx::query!(
        "SELECT id, member_id, conversation_id, capability, succeeded, attempt, evidence, event_sequences, lesson, create_time
         FROM retrieval.experiences
         WHERE tenant_id = $1 AND project_id = $2 AND capability = coalesce($3, capability) AND (create_time, id) < ($4, $5)
         ORDER BY create_time DESC, id DESC LIMIT $6",
        permit.tenant.0,
        permit.scope,
        capability,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut *permit.begin().await?).await?.into_iter().map(|row| {
        let experience = pb::Experience {
            id: row.id.to_string(),
            capability: row.capability,
            attempt: row.attempt,
            outcome: if row.succeeded { AttemptOutcome::Success } else { AttemptOutcome::Failure }.into(),
            evidence: row.evidence,
            event_sequences: row.event_sequences,
            lesson: row.lesson,
            conversation_id: ids::text_or_empty(row.conversation_id),
            author_id: row.member_id.to_string(),
            create_time: Some(timestamp(row.create_time)),
        };
        (Cursor::at_time(row.create_time, row.id), experience)
    })))
}
