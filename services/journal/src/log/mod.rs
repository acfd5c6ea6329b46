//! Projects' logs. An event is never changed: a later one takes its place, and the state follows from them.

mod append;
mod front_page;
mod grpc;
pub mod state;

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, ProjectEventKind as Kind, expansion::Target as Found, project_reference::Target},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result, ids,
    limits::Limits,
    origins::{Origin, Origins},
    paging::{Cursor, Pager},
    store::Tx,
};
use prost::Message;
use uuid::Uuid;

use crate::access::log::Reader;

/// The kinds that are distilled.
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

/// In the order of `sequences`, less those that are not there.
async fn load(tx: &mut Tx, project: Uuid, sequences: &[i64]) -> Result<Vec<pb::ProjectEvent>> {
    let rows = sqlx::query_as!(
        Row,
        "SELECT sequence, kind, status, line, author_id, conversation_id, session_id, body, create_time
         FROM unnest($3::bigint[]) WITH ORDINALITY AS wanted (number, place),
              LATERAL (SELECT * FROM journal.project_events
                       WHERE tenant_id = $1 AND project_id = $2 AND sequence = wanted.number LIMIT 1) e
         ORDER BY place",
        tx.tenant().0,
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
    /// Neither is included.
    between: (i64, i64),
    backwards: bool,
}

impl Selection {
    /// With whether more follow. A body's length is known without reading it, so only those that fit are read.
    async fn page(&self, tx: &mut Tx, most: usize, bytes: usize) -> Result<(Vec<pb::ProjectEvent>, bool)> {
        let found = sqlx::query!(
            r#"WITH chosen AS NOT MATERIALIZED (
                   SELECT sequence, octet_length(body) AS size FROM journal.project_events
                   WHERE tenant_id = $1 AND project_id = $2 AND sequence > $3 AND sequence < $4
                     AND (cardinality($5::integer[]) = 0 OR kind = ANY ($5))
                     AND ($6::uuid IS NULL OR session_id = $6) AND ($7::uuid IS NULL OR author_id = $7))
               (SELECT sequence AS "sequence!", size AS "size!" FROM chosen WHERE NOT $8 ORDER BY sequence LIMIT $9)
               UNION ALL (SELECT sequence, size FROM chosen WHERE $8 ORDER BY sequence DESC LIMIT $9)"#,
            tx.tenant().0,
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
        let (mut found, mut sequences, mut total) = (found.fetch_all(&mut **tx).await?, Vec::new(), 0);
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

/// For retrieval, which reads for no member.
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

/// All that these events came from, and whether none of them has been removed. One past the log's end is passed over.
pub async fn origins(tx: &mut Tx, project: Uuid, sequences: &[i64]) -> Result<(Origins, bool)> {
    if sequences.is_empty() {
        return Ok((Origins::default(), true));
    }
    // One statement, so that no event goes between finding it and reading its origins.
    let rows = sqlx::query!(
        r#"SELECT DISTINCT o.source_id AS "source_id?", o.author_id AS "author_id?", o.first_sequence AS "first?",
                  o.last_sequence AS "last?", o.head AS "head?"
           FROM unnest($3::bigint[]) AS asked
           LEFT JOIN journal.project_events e ON e.tenant_id = $1 AND e.project_id = $2 AND e.sequence = asked
           LEFT JOIN journal.origins o ON o.tenant_id = $1 AND o.derived_id = e.id
           WHERE asked <= coalesce((SELECT head FROM journal.projects WHERE tenant_id = $1 AND id = $2), asked)"#,
        tx.tenant().0,
        project,
        sequences,
    );
    let found = Vec::from_iter(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let (first_sequence, last_sequence, head) = (row.first?, row.last?, row.head?);
        Some(Origin { source_id: row.source_id?, author_id: row.author_id?, first_sequence, last_sequence, head })
    }));
    Ok((found.iter().flatten().copied().collect(), found.iter().all(Option::is_some)))
}

/// The projects in which a run has logged anything.
pub async fn projects_of_run(tx: &mut Tx, run: Uuid, member: Uuid) -> Result<Vec<Uuid>> {
    let projects = sqlx::query_scalar!(
        "SELECT DISTINCT project_id FROM journal.project_events WHERE tenant_id = $1 AND session_id = $2 AND author_id = $3",
        tx.tenant().0,
        run,
        member,
    );
    Ok(projects.fetch_all(&mut **tx).await?)
}

async fn expand(
    reader: &mut Reader,
    limits: &Limits,
    (project, sequence): (Uuid, i64),
    pager: &Pager,
) -> Result<(Vec<pb::Expansion>, String)> {
    let missing =
        || Error::new(Reason::ProjectEventNotFound, "the project's log has no such event; check the sequence");
    let event = load(reader.tx(), project, &[sequence]).await?.pop().ok_or_else(missing)?;
    let (mut expansions, mut bytes) = (Vec::new(), 0);
    let rest = (1..).zip(event.references).filter(|(place, _)| Some(*place) > pager.after_number());
    for (place, reference) in rest.take(pager.size() + 1) {
        let target = match &reference.target {
            Some(Target::EventSequence(cited)) => load(reader.tx(), project, &[*cited]).await?.pop().map(Found::Event),
            Some(Target::Entry(cited)) => reader.entry(limits, cited).await?.map(Found::Entry),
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
