//! Projects' logs. An event never changes: a later one supersedes it, and the project's state is derived from the
//! events.

mod append;
mod front_page;
mod grpc;
mod prepare;
pub mod state;

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, ProjectEventKind as Kind, expansion::Target as Found, project_reference::Target},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids, limits::Limits},
    store::{Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use crate::{
    access::{Permit, Read, log::LogReader},
    chat::entry,
    model::index_work,
};

/// The kinds of event that retrieval distils, which means condensing them into memories.
const ACTIVITY: [Kind; 5] = [Kind::ToolUse, Kind::FileChange, Kind::Command, Kind::Failure, Kind::Decision];

struct Row {
    sequence: i64,
    kind: i32,
    status: i32,
    line: i64,
    author_id: Uuid,
    conversation_id: Option<Uuid>,
    session_id: Uuid,
    body: Vec<u8>,
    create_time: DateTime<Utc>,
}

impl Row {
    fn into_proto(self) -> Result<pb::ProjectEvent> {
        Ok(pb::ProjectEvent {
            sequence: self.sequence,
            kind: self.kind,
            status: self.status,
            updates: if self.line == self.sequence { 0 } else { self.line },
            author_id: self.author_id.to_string(),
            conversation_id: ids::text_or_empty(self.conversation_id),
            session_id: ids::text_or_empty(Some(self.session_id).filter(|id| !id.is_nil())),
            create_time: Some(timestamp(self.create_time)),
            ..decode(&self.body)?
        })
    }
}

pub fn decode(body: &[u8]) -> Result<pb::ProjectEvent> {
    pb::ProjectEvent::decode(body).map_err(|_| Error::internal("a stored event is unreadable"))
}

/// Loads the events with these sequences, sorted as `sequences` is. Those that do not exist are left out.
async fn load(tx: &mut Tx, project: Uuid, sequences: &[i64]) -> Result<Vec<pb::ProjectEvent>> {
    let rows = sql::query_as!(
        Row,
        "SELECT sequence, kind, status, line, author_id, conversation_id, session_id, body, create_time
         FROM unnest($3::bigint[]) WITH ORDINALITY AS wanted (number, place),
              LATERAL (SELECT * FROM journal.project_events
                       WHERE tenant_id = $1 AND project_id = $2 AND sequence = wanted.number LIMIT 1) e
         ORDER BY place",
        tx.tenant(),
        project,
        sequences,
    );
    rows.fetch_all(&mut **tx).await?.into_iter().map(Row::into_proto).collect()
}

#[derive(Debug)]
struct Selection {
    project: Uuid,
    kinds: Vec<i32>,
    session: Option<Uuid>,
    author: Option<Uuid>,
    /// The sequences to select between. Both bounds are exclusive.
    between: (i64, i64),
    backwards: bool,
}

impl Selection {
    /// Returns one page of events, and whether more follow. A body's length is known without reading it, so only the
    /// bodies that fit are read.
    async fn page(&self, tx: &mut Tx, most: usize, bytes: usize) -> Result<(Vec<pb::ProjectEvent>, bool)> {
        let found = sql::query!(
            r#"WITH chosen AS NOT MATERIALIZED (
                   SELECT sequence, octet_length(body) AS size FROM journal.project_events
                   WHERE tenant_id = $1 AND project_id = $2 AND sequence > $3 AND sequence < $4
                     AND (cardinality($5::integer[]) = 0 OR kind = ANY ($5))
                     AND ($6::uuid IS NULL OR session_id = $6) AND ($7::uuid IS NULL OR author_id = $7))
               (SELECT sequence AS "sequence!", size AS "size!" FROM chosen WHERE NOT $8 ORDER BY sequence LIMIT $9)
               UNION ALL (SELECT sequence, size FROM chosen WHERE $8 ORDER BY sequence DESC LIMIT $9)"#,
            tx.tenant(),
            self.project,
            self.between.0,
            self.between.1,
            &self.kinds,
            self.session,
            self.author,
            self.backwards,
            most as i64 + 1,
        );
        const ENVELOPE_BYTES: usize = 200;
        let mut found = found.fetch_all(&mut **tx).await?;
        let mut sequences = Vec::new();
        let mut total = 0;
        found.sort_by_key(|row| if self.backwards { -row.sequence } else { row.sequence });
        for row in found.iter().take(most) {
            total += row.size as usize + ENVELOPE_BYTES;
            if total > bytes && !sequences.is_empty() {
                break;
            }
            sequences.push(row.sequence);
        }
        Ok((load(tx, self.project, &sequences).await?, sequences.len() < found.len()))
    }
}

/// Reads a page of one session's events, for retrieval to condense into memories. It checks no member's access.
pub async fn of_session(
    tx: &mut Tx,
    limits: &Limits,
    request: &fleet::ReadSessionEventsRequest,
) -> Result<fleet::ReadSessionEventsResponse> {
    let selection = Selection {
        project: ids::parse("project_id", &request.project_id)?,
        kinds: ACTIVITY.map(i32::from).into(),
        session: Some(ids::parse("session_id", &request.session_id)?),
        author: Some(ids::parse("member_id", &request.member_id)?),
        between: (request.after_sequence, i64::MAX),
        backwards: false,
    };
    let (events, more) = selection.page(tx, limits.page_items, limits.page_bytes).await?;
    Ok(fleet::ReadSessionEventsResponse { events, more })
}

/// Queues work for retrieval to condense what a run logged in each project into memories. Call it when the run ends.
pub async fn queue_distilling(tx: &mut Tx, run: Uuid, member: Uuid) -> Result<()> {
    let projects = sql::query_scalar!(
        "SELECT DISTINCT project_id FROM journal.project_events WHERE tenant_id = $1 AND session_id = $2 AND author_id = $3",
        tx.tenant(),
        run,
        member,
    );
    let work = index_work::of_scopes(projects.fetch_all(&mut **tx).await?, None);
    if work.is_empty() {
        return Ok(());
    }
    let of_run = |work| fleet::IndexWork { member_id: member.to_string(), run_id: run.to_string(), ..work };
    index_work::WORK.push(tx, Vec::from_iter(work.into_iter().map(of_run))).await
}

async fn expand(
    permit: &mut Permit<LogReader, Read>,
    limits: &Limits,
    (project, sequence): (Uuid, i64),
    pager: &Pager,
) -> Result<Page<pb::Expansion>> {
    let (tx, reader) = permit.parts();
    let missing =
        || Error::new(Reason::ProjectEventNotFound, "the project's log has no such event; check the sequence");
    let event = load(tx, project, &[sequence]).await?.pop().ok_or_else(missing)?;
    let mut expansions = Vec::new();
    let mut bytes = 0;
    let rest = (1..).zip(event.references).filter(|(place, _)| Some(*place) > pager.after_number());
    for (place, reference) in rest.take(pager.size() + 1) {
        let target = match &reference.target {
            Some(Target::EventSequence(cited)) => load(tx, project, &[*cited]).await?.pop().map(Found::Event),
            Some(Target::Entry(cited)) => match reader.cited(tx, cited).await? {
                Some(cited) => entry::read::cited(tx, limits, cited).await?.map(Found::Entry),
                None => None,
            },
            Some(Target::MemoryId(_)) | None => None,
        };
        let expansion = pb::Expansion { reference: Some(reference), target };
        bytes += expansion.encoded_len();
        expansions.push((Cursor::at_number(place), expansion));
        if bytes > limits.page_bytes && expansions.len() > 1 {
            break;
        }
    }
    Ok(pager.page(expansions))
}
