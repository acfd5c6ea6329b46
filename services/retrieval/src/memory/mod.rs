//! Memories. Each is in one scope, a project's or a member's, and every statement here names that scope.
//!
//! A write locks its scope, changes the memories and their passages together, and has the journal check the caller's
//! access again before it commits. A memory can await the approval of the people whose words it came from. Until then
//! it is shown only to callers whom `screen` lets through.

mod capture;
mod cleanup;
mod curation_grpc;
mod draft;
pub mod fields;
mod grpc;
mod indexing;
pub mod key;
mod keyed;
pub mod labels;
mod links;
mod list;
mod permit;
mod recalls;
pub mod remove;
mod repeats;
pub mod rescan;
mod review;
mod revise;
mod save;
pub mod settings;
pub mod similar;

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1::FilterReadableRequest,
    journal::v1::EntryReference,
    retrieval::v1::{self as pb, MemoryState},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::{ids, text},
    store::Tx,
};
use uuid::Uuid;

use crate::{Retrieval, readable};

pub use capture::{Capture, follow_page};
pub use draft::Draft;
pub use indexing::{REBUILDS, Rebuilder, StoredWords, queue_rebuild};
pub use list::{Filter, list};
pub use permit::ScopePermit;
pub use recalls::Recalls;
pub use save::{New, insert};

/// How many entries the journal is asked about at once.
const ASKED_ENTRIES: usize = 10_000;

/// A row of `whole_memories`.
#[derive(Clone)]
pub struct Row {
    id: Uuid,
    version: i64,
    state: i32,
    r#type: i32,
    title: String,
    text: Vec<u8>,
    tags: Vec<String>,
    metadata: String,
    importance: f64,
    writer_ids: Vec<Uuid>,
    awaited_ids: Vec<Uuid>,
    conversation_id: Option<Uuid>,
    source_ids: Vec<Uuid>,
    successor_id: Option<Uuid>,
    pub sequence: Option<i64>,
    expire_time: Option<DateTime<Utc>>,
    create_time: DateTime<Utc>,
    update_time: DateTime<Utc>,
    recall_time: Option<DateTime<Utc>>,
    recall_count: i64,
    entry_conversations: Vec<Uuid>,
    entry_sequences: Vec<i64>,
    entry_ids: Vec<Uuid>,
    event_sequences: Vec<i64>,
    key: Option<Vec<String>>,
    searched_fields: Vec<String>,
    unsearched: bool,
    ttl_seconds: Option<f64>,
    /// For a member's own memory, the ids of the sources that it was derived from and that hold other people's words.
    /// `screen` checks that the caller can still read them. Empty for a project's memory.
    guards: Vec<Uuid>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceEntry {
    conversation: Uuid,
    sequence: i64,
    id: Uuid,
}

impl Row {
    /// Loads memories, sorted as `ids` is, and leaves out those that do not exist or have expired.
    async fn load(tx: &mut Tx, scope: Uuid, ids: &[Uuid]) -> Result<Vec<Self>> {
        Self::stored(tx, scope, ids, false).await
    }

    async fn stored(tx: &mut Tx, scope: Uuid, ids: &[Uuid], with_expired: bool) -> Result<Vec<Self>> {
        let rows = sqlx::query_as_unchecked!(
            Self,
            "SELECT m.* FROM unnest($2::uuid[]) WITH ORDINALITY AS wanted (id, place),
                             LATERAL (SELECT * FROM retrieval.whole_memories($1, $3) WHERE id = wanted.id LIMIT 1) m
             ORDER BY place",
            scope,
            ids,
            with_expired,
        );
        Ok(rows.fetch_all(&mut **tx).await?)
    }

    /// Loads the active memories whose passages have these sequences.
    pub async fn indexed(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<Vec<Self>> {
        // Until the table is analyzed, every index that starts with the scope looks as good to the planner, and most would
        // read the whole scope. A range with an order leaves it only the right one.
        let rows = sqlx::query_as_unchecked!(
            Self,
            "SELECT m.* FROM unnest($2::bigint[]) AS wanted (sequence),
                             LATERAL (SELECT * FROM retrieval.whole_memories($1, false)
                                      WHERE state = MEMORY_STATE_ACTIVE() AND sequence BETWEEN wanted.sequence AND wanted.sequence
                                      ORDER BY sequence LIMIT 1) m",
            scope,
            sequences,
        );
        Ok(rows.fetch_all(&mut **tx).await?)
    }

    fn is(&self, state: MemoryState) -> bool {
        self.state == state as i32
    }

    fn entries(&self) -> impl Iterator<Item = SourceEntry> {
        let places = self.entry_conversations.iter().zip(&self.entry_sequences);
        places.zip(&self.entry_ids).map(|((&conversation, &sequence), &id)| SourceEntry { conversation, sequence, id })
    }

    pub fn into_proto(self) -> Result<pb::Memory> {
        let texts = |ids: &[Uuid]| ids.iter().map(Uuid::to_string).collect();
        let mut entries = Vec::from_iter(self.entries());
        entries.sort();
        Ok(pb::Memory {
            id: self.id.to_string(),
            version: self.version,
            state: self.state,
            text: text::stored(self.text)?,
            title: self.title,
            r#type: self.r#type,
            importance: Some(self.importance),
            tags: self.tags,
            metadata: serde_json::from_str(&self.metadata)
                .map_err(|_| Error::internal("stored metadata is unreadable"))?,
            expire_time: self.expire_time.map(timestamp),
            conversation_id: ids::text_or_empty(self.conversation_id),
            source_entries: entries.into_iter().map(EntryReference::from).collect(),
            source_memory_ids: texts(&self.source_ids),
            writer_ids: texts(&self.writer_ids),
            awaited_ids: texts(&self.awaited_ids),
            successor_id: ids::text_or_empty(self.successor_id),
            create_time: Some(timestamp(self.create_time)),
            update_time: Some(timestamp(self.update_time)),
            recall_time: self.recall_time.map(timestamp),
            recall_count: self.recall_count,
            source_event_sequences: self.event_sequences,
            key: self.key.map(key::from_column),
            searched_fields: self.searched_fields,
            unsearched: self.unsearched,
            ttl: self.ttl_seconds.and_then(|seconds| Duration::from_secs_f64(seconds).try_into().ok()),
        })
    }
}

impl From<SourceEntry> for EntryReference {
    fn from(SourceEntry { conversation, sequence, id }: SourceEntry) -> Self {
        Self { conversation_id: conversation.to_string(), sequence, entry_id: id.to_string() }
    }
}

/// Filters out the memories that still await an approval and that the caller may not see. Such a memory is kept only if
/// the caller, and every participant of the conversation `room_id` if one is given, may read all the entries that it
/// cites. For a member's own memory, the member must also be able to read each source in its `guards`.
pub async fn screen(retrieval: &Retrieval, caller: &Principal, room_id: &str, mut rows: Vec<Row>) -> Result<Vec<Row>> {
    let entries = Vec::from_iter(rows.iter().filter(|row| !row.awaited_ids.is_empty()).flat_map(Row::entries));
    let guards = Vec::from_iter(BTreeSet::from_iter(rows.iter().flat_map(|row| row.guards.iter().copied())));
    let mut entries = entries.chunks(ASKED_ENTRIES);
    let mut guards = guards.chunks(ASKED_ENTRIES);
    let mut readable = HashSet::new();
    loop {
        let asked = FilterReadableRequest {
            entries: entries.next().into_iter().flatten().copied().map(EntryReference::from).collect(),
            source_ids: ids::texts(guards.next().unwrap_or_default()),
            ..Default::default()
        };
        if asked == FilterReadableRequest::default() {
            break;
        }
        let answer = readable::filter(&retrieval.journal, caller, room_id, asked).await?;
        readable.extend(answer.entry_ids.into_iter().chain(answer.source_ids));
    }
    let is_readable = |id: &Uuid| readable.contains(&id.to_string());
    rows.retain(|row| row.awaited_ids.is_empty() || row.entry_ids.iter().chain(&row.guards).all(is_readable));
    Ok(rows)
}

fn not_found() -> Error {
    Error::new(
        Reason::MemoryNotFound,
        "this scope has no such memory, or none in a state that allows this; check the scope and the id",
    )
}

fn parse_ids(field: &str, given: &[String]) -> Result<Vec<Uuid>> {
    let ids = given.iter().map(|id| ids::parse(field, id)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    Ok(ids.into_iter().filter(|id| seen.insert(*id)).collect())
}
