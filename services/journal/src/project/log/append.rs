//! Appends to a project's log, which no other code does. Events get their sequences under the project's lock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use custody_proto::journal::v1::{self as pb, project_reference::Target};
use custody_runtime::{
    Error, Reason, Result,
    input::ids,
    record::origins::{self, Origin, Origins},
    store::{
        Tx, column,
        requests::{Done, Made},
        sql,
    },
};
use prost::Message;
use uuid::Uuid;

use super::prepare::{RedactedEvents, stands, subject_key};
use crate::{access::log::LogWriter, model::project_event};

struct New<'a> {
    id: Uuid,
    sequence: i64,
    line: i64,
    origins: Origins,
    event: &'a pb::ProjectEvent,
}

/// Appends the events. The result holds the first event's sequence.
pub async fn append(tx: &mut Tx, writer: &LogWriter, session: Uuid, redacted: &RedactedEvents) -> Result<Done> {
    let &LogWriter { member, conversation, ref project, ref entries, ref origins, .. } = writer;
    let events = redacted.events();
    if events.iter().any(|event| event.range.is_some() || event.updates != 0 || !event.references.is_empty()) {
        sql::query!("SELECT FROM pg_advisory_xact_lock_shared(journal.removal_turn())").execute(&mut **tx).await?;
    }
    let first = sql::query_scalar!(
        r#"UPDATE journal.projects SET head = head + $3 WHERE tenant_id = $1 AND id = $2 RETURNING head - $3 + 1 AS "first!""#,
        tx.tenant(),
        project.id,
        events.len() as i64,
    );
    let first = first.fetch_one(&mut **tx).await?;
    let lines = lines(tx, project.id, events).await?;
    let mut all = Vec::new();
    let mut entries = entries.iter();
    for (sequence, event) in (first..).zip(events) {
        let mut origins = origins.clone();
        let mut cited = Vec::new();
        if let Some(range) = event.range {
            require_as_read(tx, project.id, range, first).await?;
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
        origins.extend(project_event::origins(tx, project.id, &cited).await?.0.iter());
        let line = lines.get(&event.updates).copied().unwrap_or(sequence);
        all.push(New { id: Uuid::new_v4(), sequence, line, origins, event });
    }
    let body = |new: &New| pb::ProjectEvent { kind: 0, status: 0, updates: 0, ..new.event.clone() }.encode_to_vec();
    sql::query!(
        "WITH replaced AS (DELETE FROM journal.standing_events WHERE tenant_id = $1 AND project_id = $2 AND line = ANY ($10))
         INSERT INTO journal.project_events (project_id, author_id, conversation_id, session_id, rules_version, sequence, kind,
                                             status, line, body, id, subject_key, source_ids)
         SELECT $2, $3, $4, $5, $6, *, array_remove(ARRAY[$3::uuid, $4::uuid], NULL)
         FROM unnest($7::bigint[], $8::integer[], $9::integer[], $10::bigint[], $11::bytea[], $12::uuid[], $13::uuid[])",
        tx.tenant(),
        project.id,
        member,
        conversation,
        session, redacted.rules_version(), &column(&all, |new| new.sequence),
        &column(&all, |new| new.event.kind),
        &column(&all, |new| new.event.status),
        &column(&all, |new| new.line),
        &Vec::from_iter(all.iter().map(body)),
        &column(&all, |new| new.id),
        &column(&all, |new| subject_key(new.event)) as _,
    )
    .execute(&mut **tx)
    .await?;
    origins::record(tx, &column(&all, |new| (new.id, &new.origins))).await?;
    let latest = BTreeMap::from_iter(all.iter().map(|new| (new.line, new)));
    let standing = Vec::from_iter(latest.into_values().filter(|new| stands(new.event)).map(|new| new.sequence));
    sql::query!(
        "INSERT INTO journal.standing_events (project_id, line, kind, sequence)
         SELECT project_id, line, kind, sequence FROM journal.project_events
         WHERE tenant_id = $1 AND project_id = $2 AND sequence = ANY ($3)",
        tx.tenant(),
        project.id,
        &standing,
    )
    .execute(&mut **tx)
    .await?;
    Ok(Made::number(first).into())
}

/// Checks that the events which these update or cite exist, and returns the line of each by its sequence. A line is an
/// event and its updates, and is identified by the first one's sequence.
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
    let found = sql::query!(
        "SELECT sequence, kind, line FROM journal.project_events WHERE tenant_id = $1 AND project_id = $2 AND sequence = ANY ($3)",
        tx.tenant(),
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

/// Checks that the range of events which a summary covers ends before the sequence `next`, and still holds as many
/// events as the summary's writer read.
async fn require_as_read(tx: &mut Tx, project: Uuid, range: pb::SummarizedRange, next: i64) -> Result<()> {
    let covered = sql::query!(
        r#"SELECT count(*) AS "count!" FROM journal.project_events
           WHERE tenant_id = $1 AND project_id = $2 AND sequence BETWEEN $3 AND $4"#,
        tx.tenant(),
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
