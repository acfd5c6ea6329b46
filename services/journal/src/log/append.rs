//! The only way into a log: checked, redacted, and numbered under the project's lock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use custody_proto::journal::v1::{
    self as pb, ProjectEventKind as Kind, ProjectEventStatus as Status, project_reference::Target,
};
use custody_redact::Policy;
use custody_runtime::{
    Error, Reason, Result, ids,
    limits::{Limits, within},
    origins::{self, Origin, Origins},
    store::{
        Tx, column,
        requests::{Attempt, Made},
    },
};
use prost::Message;
use uuid::Uuid;

use crate::access::log::Writer;

const MOST_REFERENCES: usize = 64;
const MOST_SUMMARIZED: i64 = 1000;

/// The first is the default.
fn statuses(kind: Kind) -> &'static [Status] {
    match kind {
        Kind::ToolUse | Kind::Command => &[Status::Done, Status::Failed],
        Kind::Failure | Kind::WorkItem | Kind::Goal => &[Status::Open, Status::Blocked, Status::Done, Status::Dropped],
        Kind::Decision => &[Status::Done, Status::Dropped],
        Kind::FileChange | Kind::HandOff | Kind::Checkpoint | Kind::Summary | Kind::Unspecified => &[Status::Done],
    }
}

fn can_be_updated(kind: Kind) -> bool {
    statuses(kind).contains(&Status::Dropped)
}

fn stands(event: &pb::ProjectEvent) -> bool {
    can_be_updated(event.kind())
        && (matches!(event.status(), Status::Open | Status::Blocked)
            || (event.kind(), event.status()) == (Kind::Decision, Status::Done))
}

/// Tells that a later success is of the same tool or command.
fn subject_key(event: &pb::ProjectEvent) -> Option<Uuid> {
    let subject = event.subject.trim();
    let can_fail = statuses(event.kind()).contains(&Status::Failed) && !subject.is_empty();
    can_fail.then(|| ids::hashed(&[&event.kind.to_be_bytes(), subject.as_bytes()]))
}

/// Leaves each event with only what a writer chooses, and with its status.
pub fn check(limits: &Limits, events: &mut [pb::ProjectEvent]) -> Result<()> {
    within("events", events.len(), "batch_entries", limits.batch_entries)?;
    if events.is_empty() || events.iter().filter(|event| event.kind() == Kind::Summary).count() > 1 {
        return Err(Error::invalid("events", "must hold at least one event, and at most one summary"));
    }
    for (at, event) in events.iter_mut().enumerate() {
        let size = event.subject.len() + event.text.len();
        within(format_args!("events[{at}]"), size, "event_bytes", limits.event_bytes)?;
        let pb::ProjectEvent { kind, status, subject, text, updates, references, range, .. } = std::mem::take(event);
        *event = pb::ProjectEvent { kind, status, subject, text, updates, references, range, ..Default::default() };
        let kind = event.kind();
        if status == 0 {
            event.set_status(statuses(kind)[0]);
        }
        let has_words = !event.subject.trim().is_empty() || !event.text.trim().is_empty();
        let is_bounded = |range: pb::SummarizedRange| {
            range.first_sequence >= 1
                && (0..MOST_SUMMARIZED).contains(&range.last_sequence.saturating_sub(range.first_sequence))
        };
        let is_well_formed = |reference: &pb::ProjectReference| match &reference.target {
            Some(Target::MemoryId(id)) => ids::parse("memory_id", id).is_ok(),
            target => target.is_some(),
        };
        let words = Vec::from_iter(statuses(kind).iter().map(|status| status.word())).join(", ");
        for (name, holds, problem) in [
            ("kind", kind != Kind::Unspecified, "is required"),
            ("status", statuses(kind).contains(&event.status()), &format!("must, for this kind, be one of: {words}")),
            (
                "updates",
                updates == 0 || can_be_updated(kind),
                "is only for a failure, a decision, a work item or a goal",
            ),
            ("text", has_words || (updates != 0 && !stands(event)), "or the subject is required"),
            ("subject", kind != Kind::FileChange || !event.subject.trim().is_empty(), "is required: the file's path"),
            ("references", event.references.len() <= MOST_REFERENCES, "must be at most 64"),
            (
                "references",
                event.references.iter().all(is_well_formed),
                "must each be an event, an entry or a memory's id",
            ),
            ("range", range.is_some() == (kind == Kind::Summary), "is required for a summary, and for no other kind"),
            ("range", range.is_none_or(is_bounded), "must be of 1 to 1,000 sequences, which start at 1"),
        ] {
            custody_runtime::limits::require(holds, format_args!("events[{at}].{name}"), problem)?;
        }
    }
    Ok(())
}

pub fn cited_entries(events: &mut [pb::ProjectEvent]) -> impl Iterator<Item = &mut pb::EntryReference> {
    events.iter_mut().flat_map(|event| &mut event.references).filter_map(|reference| match &mut reference.target {
        Some(Target::Entry(entry)) => Some(entry),
        _ => None,
    })
}

pub fn redact(policy: &Policy, events: &mut [pb::ProjectEvent]) {
    for text in events.iter_mut().flat_map(|event| [&mut event.subject, &mut event.text]) {
        *text = policy.redact(text).into_string();
    }
}

struct New {
    id: Uuid,
    sequence: i64,
    line: i64,
    origins: Origins,
    event: pb::ProjectEvent,
}

/// Returns the first event's sequence.
pub async fn append(
    Writer { mut tx, member, project, conversation, entries, origins, .. }: Writer,
    attempt: Attempt,
    session: Uuid,
    events: Vec<pb::ProjectEvent>,
    rules_version: i32,
) -> Result<i64> {
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok(made.number);
    }
    if events.iter().any(|event| event.range.is_some() || event.updates != 0 || !event.references.is_empty()) {
        sqlx::query!("SELECT FROM pg_advisory_xact_lock_shared(journal.removal_turn())").execute(&mut *tx).await?;
    }
    let first = sqlx::query_scalar!(
        r#"UPDATE journal.projects SET head = head + $3 WHERE tenant_id = $1 AND id = $2 RETURNING head - $3 + 1 AS "first!""#,
        tx.tenant().0,
        project.id,
        events.len() as i64,
    );
    let (first, lines) = (first.fetch_one(&mut *tx).await?, lines(&mut tx, project.id, &events).await?);
    let (conversation, mut all) = (conversation.map(|id| id.0), Vec::new());
    let mut entries = entries.iter();
    for (sequence, event) in (first..).zip(events) {
        let (mut origins, mut cited) = (origins.clone(), Vec::new());
        if let Some(range) = event.range {
            require_as_read(&mut tx, project.id, range, first).await?;
            cited.extend(range.first_sequence..=range.last_sequence);
        }
        for target in event.references.iter().filter_map(|reference| reference.target.as_ref()) {
            match target {
                Target::EventSequence(sequence) => cited.push(*sequence),
                Target::Entry(_) => {
                    origins.extend(Origins::parse(entries.next().map_or(&[], |entry| &entry.origins))?.iter())
                }
                Target::MemoryId(id) => {
                    origins.extend([Origin { source_id: ids::parse("memory_id", id)?, ..Origin::default() }])
                }
            }
        }
        origins.extend(super::origins(&mut tx, project.id, &cited).await?.0.iter());
        let line = lines.get(&event.updates).copied().unwrap_or(sequence);
        all.push(New { id: Uuid::new_v4(), sequence, line, origins, event });
    }
    let body = |new: &New| pb::ProjectEvent { kind: 0, status: 0, updates: 0, ..new.event.clone() }.encode_to_vec();
    sqlx::query!(
        "WITH replaced AS (DELETE FROM journal.standing_events WHERE tenant_id = $1 AND project_id = $2 AND line = ANY ($10))
         INSERT INTO journal.project_events (project_id, author_id, conversation_id, session_id, rules_version, sequence, kind,
                                             status, line, body, id, subject_key, source_ids)
         SELECT $2, $3, $4, $5, $6, *, array_remove(ARRAY[$3::uuid, $4::uuid], NULL)
         FROM unnest($7::bigint[], $8::integer[], $9::integer[], $10::bigint[], $11::bytea[], $12::uuid[], $13::uuid[])",
        tx.tenant().0,
        project.id,
        member.0,
        conversation,
        session,
        rules_version,
        &column(&all, |new| new.sequence),
        &column(&all, |new| new.event.kind),
        &column(&all, |new| new.event.status),
        &column(&all, |new| new.line),
        &Vec::from_iter(all.iter().map(body)),
        &column(&all, |new| new.id),
        &column(&all, |new| subject_key(&new.event)) as _,
    )
    .execute(&mut *tx)
    .await?;
    origins::record(&mut tx, &column(&all, |new| (new.id, &new.origins))).await?;
    let latest = BTreeMap::from_iter(all.iter().map(|new| (new.line, new)));
    let standing = Vec::from_iter(latest.into_values().filter(|new| stands(&new.event)).map(|new| new.sequence));
    sqlx::query!(
        "INSERT INTO journal.standing_events (project_id, line, kind, sequence)
         SELECT project_id, line, kind, sequence FROM journal.project_events
         WHERE tenant_id = $1 AND project_id = $2 AND sequence = ANY ($3)",
        tx.tenant().0,
        project.id,
        &standing,
    )
    .execute(&mut *tx)
    .await?;
    attempt.record(&mut tx, member.0, Made { ids: Vec::new(), number: first }).await?;
    tx.commit().await.map(|()| first)
}

/// The line of each earlier event that these update or cite.
async fn lines(tx: &mut Tx, project: Uuid, events: &[pb::ProjectEvent]) -> Result<HashMap<i64, i64>> {
    let updated = Vec::from_iter(events.iter().filter(|event| event.updates != 0));
    let cited = events.iter().flat_map(|event| &event.references).filter_map(|reference| match reference.target {
        Some(Target::EventSequence(sequence)) => Some(sequence),
        _ => None,
    });
    let named = Vec::from_iter(BTreeSet::from_iter(cited.chain(updated.iter().map(|event| event.updates))));
    if named.is_empty() {
        return Ok(HashMap::new());
    }
    let found = sqlx::query!(
        "SELECT sequence, kind, line FROM journal.project_events WHERE tenant_id = $1 AND project_id = $2 AND sequence = ANY ($3)",
        tx.tenant().0,
        project,
        &named,
    );
    let found =
        HashMap::<_, _>::from_iter(found.fetch_all(&mut **tx).await?.into_iter().map(|row| (row.sequence, row)));
    if found.len() < named.len() {
        let remedy =
            "an event that is updated or cited is not in the log; name one by the sequence that its append returned";
        return Err(Error::new(Reason::ReferenceMissing, remedy));
    }
    if updated.iter().any(|event| found[&event.updates].kind != event.kind) {
        return Err(Error::invalid("events.updates", "must name an event of the same kind"));
    }
    Ok(found.into_iter().map(|(sequence, row)| (sequence, row.line)).collect())
}

/// Fails unless a range, which must end before `next`, has the events that its summary's writer read.
async fn require_as_read(tx: &mut Tx, project: Uuid, range: pb::SummarizedRange, next: i64) -> Result<()> {
    let covered = sqlx::query!(
        r#"SELECT count(*) AS "count!" FROM journal.project_events
           WHERE tenant_id = $1 AND project_id = $2 AND sequence BETWEEN $3 AND $4"#,
        tx.tenant().0,
        project,
        range.first_sequence,
        range.last_sequence,
    );
    let covered = covered.fetch_one(&mut **tx).await?;
    let read = if range.event_count == 0 { range.last_sequence - range.first_sequence + 1 } else { range.event_count };
    if covered.count != read || range.last_sequence >= next {
        let remedy = format!(
            "the log has {} events in the summary's range, and ends at {}; read the range again, and give its event_count",
            covered.count,
            next - 1
        );
        return Err(Error::new(Reason::ReferenceMissing, remedy));
    }
    Ok(())
}
