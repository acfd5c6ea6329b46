//! Reads entries, and withholds what the reader may not see.

use custody_proto::{
    journal::v1::{self as pb, entry::Content},
    timestamp,
};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{self, ConversationId, MemberId},
        limits::Limits,
    },
    record::origins::{Origin, Origins},
    store::{Tx, column, sql},
};
use prost::Message;

use super::{Sequences, kind, parts};
use crate::access::{
    Permit, Read,
    conversation::{Seat, Viewer},
    log::CitedEntry,
};

/// An upper bound on the bytes that an entry's other columns add to its body on the wire.
const ENVELOPE_BYTES: i64 = 200;

/// The entries to read, the direction, and how many at most.
pub struct Span {
    pub sequences: Sequences,
    pub backwards: bool,
    pub most: usize,
}

impl Span {
    pub fn after(sequence: i64, limits: &Limits) -> Self {
        Self { sequences: (sequence.saturating_add(1)..=i64::MAX).into(), backwards: false, most: limits.page_items }
    }

    pub fn only(sequence: i64) -> Self {
        Self { sequences: (sequence..=sequence).into(), backwards: false, most: 1 }
    }
}

pub struct Found {
    pub entry: pb::Entry,
    /// If the entry is a tool's result, retracted or not: the call's sequence, and whether the
    /// call is retracted.
    pub answers: Option<(i64, bool)>,
}

/// Reads one page from the start of `span`. It holds nothing that was appended after the permit was given.
pub async fn page(permit: &mut Permit<Seat<Viewer>, Read>, limits: &Limits, span: Span) -> Result<Vec<Found>> {
    let (tx, seat) = permit.parts();
    fetch(tx, limits, seat.conversation, seat.head, seat.reader(), span).await
}

/// Reads one entry, in a transaction that can also write.
pub async fn one(tx: &mut Tx, limits: &Limits, seat: &Seat<Viewer>, sequence: i64) -> Result<Option<pb::Entry>> {
    let mut found = fetch(tx, limits, seat.conversation, seat.head, seat.reader(), Span::only(sequence)).await?;
    Ok(found.pop().map(|found| found.entry))
}

/// Reads one entry that a project's event cites.
pub async fn cited(tx: &mut Tx, limits: &Limits, cited: CitedEntry) -> Result<Option<pb::Entry>> {
    let CitedEntry { reader, conversation, sequence, .. } = cited;
    let span = Span::only(sequence);
    Ok(fetch(tx, limits, conversation, sequence, reader, span).await?.pop().map(|found| found.entry))
}

/// Reads one page for the search index. No member is reading, so every tool payload and private part is withheld.
pub async fn for_index(
    tx: &mut Tx,
    limits: &Limits,
    id: ConversationId,
    head: i64,
    after: i64,
) -> Result<Vec<pb::Entry>> {
    let found = fetch(tx, limits, id, head, None, Span::after(after, limits)).await?;
    Ok(found.into_iter().map(|found| found.entry).collect())
}

/// Returns the origins of those named entries that exist: each entry with its author, and a summary's own origins too.
pub async fn origins(tx: &mut Tx, named: &[pb::EntryReference]) -> Result<Origins> {
    if named.is_empty() {
        return Ok(Origins::default());
    }
    let conversations = named.iter().map(|one| ids::parse("entries.conversation_id", &one.conversation_id));
    let found = sql::query!(
        "SELECT conversation_id, sequence, id, author_id FROM journal.entries
         WHERE tenant_id = $1 AND (conversation_id, sequence) IN (SELECT * FROM unnest($2::uuid[], $3::bigint[]))",
        tx.tenant(),
        &conversations.collect::<Result<Vec<_>>>()?,
        &column(named, |one| one.sequence),
    );
    let found = found.fetch_all(&mut **tx).await?;
    let mut origins = Origins::of(tx, &column(&found, |row| row.id)).await?;
    origins.extend(found.iter().map(|row| Origin::entry(row.conversation_id, row.sequence, row.author_id)));
    Ok(origins)
}

async fn fetch(
    tx: &mut Tx,
    limits: &Limits,
    conversation: ConversationId,
    head: i64,
    reader: Option<MemberId>,
    span: Span,
) -> Result<Vec<Found>> {
    let (firsts, lasts) = span.sequences.within(1, head).take(span.most, span.backwards).bounds();
    if firsts.is_empty() {
        return Ok(Vec::new());
    }
    // A body's length is known without reading it, so only the bodies that fit are read. The arrays are in subqueries
    // so that the planner cannot see their lengths, and so keeps one plan for every call.
    let rows = sql::query!(
        r#"WITH marked AS MATERIALIZED (
               SELECT e.*, (SELECT true FROM journal.retractions_of($1, $2, e.sequence) LIMIT 1) IS NOT NULL
                           OR kind = 'summary' AND journal.is_withdrawn(id) AS retracted
               FROM unnest((SELECT $3::bigint[]), (SELECT $4::bigint[])) AS range (first, last),
                    LATERAL (SELECT * FROM journal.entries
                             WHERE tenant_id = $1 AND conversation_id = $2 AND sequence BETWEEN range.first AND range.last OFFSET 0) e
           ), sized AS (
               SELECT *, row_number() OVER upto AS place,
                      sum(CASE WHEN retracted THEN 0 ELSE octet_length(body) END + $7::bigint) OVER upto AS bytes
               FROM marked WINDOW upto AS (ORDER BY sequence * $5::bigint)
           )
           SELECT sequence AS "sequence!", id AS "id!", author_id AS "author_id!", create_time AS "create_time!",
                  kind AS "kind!", run_id, target_sequence, parent_sequence, CASE WHEN NOT retracted OR body = '' THEN body END AS body,
                  kind = 'tool_result' AND (SELECT true FROM journal.retractions_of($1, $2, sized.target_sequence) LIMIT 1) IS NOT NULL AS "call_retracted!"
           FROM sized WHERE place = 1 OR bytes <= $6::bigint ORDER BY place"#,
        tx.tenant(),
        conversation,
        &firsts,
        &lasts,
        if span.backwards { -1_i64 } else { 1 },
        limits.page_bytes as i64,
        ENVELOPE_BYTES,
    )
    .fetch_all(&mut **tx)
    .await?;

    let found = rows.into_iter().map(|row| {
        let body = pb::Entry::decode(row.body.as_deref().unwrap_or_default());
        let mut entry = pb::Entry {
            id: row.id.to_string(),
            sequence: row.sequence,
            author_id: row.author_id.to_string(),
            create_time: Some(timestamp(row.create_time)),
            retracted: row.body.as_ref().is_none_or(Vec::is_empty),
            erased: row.body.as_ref().is_some_and(Vec::is_empty),
            run_id: ids::text_or_empty(row.run_id),
            parent_sequence: row.parent_sequence,
            ..body.map_err(|_| Error::internal("a stored entry is unreadable"))?
        };
        let call = row.target_sequence.filter(|_| row.kind == kind::TOOL_RESULT);
        if let Some(Content::ToolResult(result)) = &mut entry.content {
            result.call_sequence = call.unwrap_or_default();
        }
        if reader != Some(MemberId(row.author_id)) {
            withhold(&mut entry);
        }
        Ok(Found { entry, answers: call.map(|call| (call, row.call_retracted)) })
    });
    found.collect()
}

/// Removes what only the entry's author may read.
fn withhold(entry: &mut pb::Entry) {
    let (payload, withheld) = match &mut entry.content {
        Some(Content::ToolCall(call)) => (&mut call.arguments, &mut call.withheld),
        Some(Content::ToolResult(result)) => (&mut result.output, &mut result.withheld),
        Some(Content::Message(message)) => {
            if parts::remove_private(message) {
                entry.token_count = None;
            }
            return;
        }
        Some(Content::Summary(_) | Content::Retraction(_)) | None => return,
    };
    payload.clear();
    *withheld = true;
    entry.metadata.clear();
    entry.token_count = None;
}
