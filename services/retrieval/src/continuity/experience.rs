//! Experiences: an agent's recorded attempts at a capability (a kind of work, such as "deploy"), and the confidence in
//! that capability which is computed from their outcomes.

use custody_proto::{
    retrieval::v1::{self as pb, AttemptOutcome},
    timestamp,
};
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids,
        limits::{Limits, within},
        redaction::{Boundary, Derived, Redacted},
        text::{self, Label},
    },
    peers::journal::{Read, Write},
    store::{
        Tx,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use crate::memory::ScopePermit;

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
        custody_runtime::input::limits::require(holds, format_args!("experience{name}"), problem)?;
    }
    Ok(())
}

/// Computes a capability's confidence by Laplace's rule of succession, so that every failure lowers it and every
/// success raises it.
pub fn capability(name: String, success_count: i64, failure_count: i64) -> pb::Capability {
    let confidence = (success_count + 1) as f64 / (success_count + failure_count + 2) as f64;
    pb::Capability { name, success_count, failure_count, confidence }
}

/// Returns the id of the one belief that an experience supports.
pub fn belief_id(project: Uuid, capability: &str, lesson: &str, succeeded: bool) -> Uuid {
    let lesson = text::plain(lesson);
    let tendency: &[u8] = if lesson.is_empty() { &[succeeded.into()] } else { &[] };
    ids::hashed(&[project.as_bytes(), capability.as_bytes(), lesson.trim_end_matches('.').as_bytes(), tendency])
}

/// An experience's text, as it will be stored.
struct Words {
    capability: Label<Derived>,
    attempt: Redacted<Derived>,
    evidence: Redacted<Derived>,
    lesson: Redacted<Derived>,
}

impl Words {
    /// Redacts `given` in place too, so that the request's digest holds no secret.
    fn redact(boundary: &Boundary<Derived>, given: &mut pb::Experience) -> Result<Self> {
        let capability = text::label(boundary, "experience.capability", &given.capability)?;
        given.capability = capability.as_str().to_owned();
        let [attempt, evidence, lesson] = [&mut given.attempt, &mut given.evidence, &mut given.lesson].map(|text| {
            let redacted = boundary.redact(text.trim());
            *text = redacted.as_str().to_owned();
            redacted
        });
        Ok(Self { capability, attempt, evidence, lesson })
    }
}

pub async fn record(
    permit: &ScopePermit<Write>,
    mut request: pb::RecordExperienceRequest,
) -> Result<pb::RecordExperienceResponse> {
    let given = request.experience.get_or_insert_default();
    let words = Words::redact(&permit.boundary().await?, given)?;
    let given = given.clone();
    let attempt = Attempt::of(&request)?;
    // A claim's experience belongs to its run's conversation, whichever one the request names.
    let named = if permit.run.is_some() { &permit.answer().conversation_id } else { &given.conversation_id };
    let conversation = ids::parse_optional("experience.conversation_id", named)?;
    let record = async |tx: &mut Tx| {
        let succeeded = given.outcome() == AttemptOutcome::Success;
        Ok(Made::id(insert(permit, tx, &words, succeeded, conversation, &given.event_sequences).await?).into())
    };
    let answer = async |tx: &mut Tx, made: Made| {
        let name = words.capability.as_str();
        let counted = tallies(tx, permit.scope(), Some(name), "", 1).await?.pop();
        let capability = counted.unwrap_or_else(|| capability(name.to_owned(), 0, 0));
        Ok(pb::RecordExperienceResponse { experience_id: made.first_id()?.to_string(), capability: Some(capability) })
    };
    permit.lock(conversation).await?.once_then(attempt, record, answer).await
}

async fn insert(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    words: &Words,
    succeeded: bool,
    conversation: Option<Uuid>,
    event_sequences: &[i64],
) -> Result<Uuid> {
    let id = Uuid::new_v4();
    sql::query!(
        "INSERT INTO retrieval.experiences (project_id, id, member_id, conversation_id, capability, succeeded, attempt,
                                            evidence, event_sequences, lesson, belief_id, rules_version)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        permit.scope(),
        id,
        permit.member,
        conversation,
        words.capability.as_str(),
        succeeded,
        words.attempt.as_str(),
        words.evidence.as_str(),
        event_sequences,
        words.lesson.as_str(),
        belief_id(permit.scope(), words.capability.as_str(), words.lesson.as_str(), succeeded),
        words.attempt.rules_version(),
    )
    .execute(&mut **tx)
    .await?;
    permit.origins()?.record(tx, id).await?;
    Ok(id)
}

/// Counts the successes and failures of the capability `named` or, if that is `None`, of the capabilities that sort
/// after `after`.
pub async fn tallies(
    tx: &mut Tx,
    project: Uuid,
    named: Option<&str>,
    after: &str,
    most: i64,
) -> Result<Vec<pb::Capability>> {
    let rows = sql::query!(
        r#"SELECT capability, count(*) FILTER (WHERE succeeded) AS "successes!", count(*) FILTER (WHERE NOT succeeded) AS "failures!"
           FROM retrieval.experiences
           WHERE tenant_id = $1 AND project_id = $2 AND capability > $4 AND capability >= coalesce($3, '') AND capability = coalesce($3, capability)
           GROUP BY capability ORDER BY capability LIMIT $5"#,
        tx.tenant(),
        project,
        named,
        after,
        most,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(rows.into_iter().map(|row| capability(row.capability, row.successes, row.failures)).collect())
}

pub async fn list(permit: &ScopePermit<Read>, capability: Option<&str>, pager: &Pager) -> Result<Page<pb::Experience>> {
    let rows = sql::query!(
        "SELECT id, member_id, conversation_id, capability, succeeded, attempt, evidence, event_sequences, lesson, create_time
         FROM retrieval.experiences
         WHERE tenant_id = $1 AND project_id = $2 AND capability = coalesce($3, capability) AND (create_time, id) < ($4, $5)
         ORDER BY create_time DESC, id DESC LIMIT $6",
        permit.tenant,
        permit.scope(),
        capability,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **permit.read().await?).await?.into_iter().map(|row| {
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
