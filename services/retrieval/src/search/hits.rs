//! Makes search hits from stored passages. No other code makes hits, and this code has the journal check that the
//! caller may see each one.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, Utc};
use custody_index::Key;
use custody_proto::{
    fleet::v1::{FilterReadableRequest, FilterReadableResponse},
    journal::v1::EntryReference,
    retrieval::v1::{self as pb, hit::Source},
    timestamp,
};
use custody_runtime::{
    Result,
    call::caller::Principal,
    store::{column, sql},
};
use uuid::Uuid;

use crate::{
    Retrieval,
    hot::{Reader, Source as _},
    index::passages::{DocumentPlace, searchable},
    memory,
    readable::{self, Readable},
};

/// Loads one search's passages, and checks that the caller may see them. Each passage is loaded and checked once,
/// however often the results are ranked again.
pub struct Checker<'a> {
    retrieval: &'a Retrieval,
    caller: &'a Principal,
    readable: &'a Readable,
    room_id: &'a str,
    /// The checks use its transaction and end it, so that none is open while the journal is asked.
    pub reader: Reader,
    stored: HashMap<Key, Stored>,
    allowed: HashMap<Key, pb::Hit>,
    pub refused_any: bool,
}

struct Stored {
    label: String,
    text: String,
    entry: Option<(Uuid, DateTime<Utc>)>,
    place: Option<DocumentPlace>,
}

impl<'a> Checker<'a> {
    pub fn new(
        retrieval: &'a Retrieval,
        caller: &'a Principal,
        readable: &'a Readable,
        room_id: &'a str,
        reader: Reader,
    ) -> Self {
        Self {
            retrieval,
            caller,
            readable,
            room_id,
            reader,
            stored: HashMap::new(),
            allowed: HashMap::new(),
            refused_any: false,
        }
    }

    async fn load(&mut self, mut keys: Vec<Key>) -> Result<()> {
        keys.retain(|key| !self.stored.contains_key(key));
        if keys.is_empty() {
            return Ok(());
        }
        let mut tx = self.reader.take().await?;
        let rows = sql::query!(
            "SELECT p.scope_id, p.sequence, p.part, p.label, p.text, p.entry_id, p.time, p.place
             FROM unnest($2::uuid[], $3::bigint[], $4::integer[]) AS wanted (scope_id, sequence, part),
                  LATERAL (SELECT * FROM retrieval.passages
                           WHERE tenant_id = $1 AND scope_id = wanted.scope_id AND sequence = wanted.sequence
                             AND part = wanted.part LIMIT 1) p",
            tx.tenant(),
            &column(&keys, |key| key.scope),
            &column(&keys, |key| key.sequence),
            &column(&keys, |key| key.part),
        );
        for row in rows.fetch_all(&mut *tx).await? {
            let [label, text] = [row.label, row.text].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let stored = Stored {
                label,
                text,
                entry: row.entry_id.zip(row.time),
                place: row.place.as_deref().and_then(DocumentPlace::from_column),
            };
            self.stored.insert(Key { scope: row.scope_id, sequence: row.sequence, part: row.part }, stored);
        }
        Ok(())
    }

    /// Checks passages, and returns those that the caller may not see or that no longer exist.
    pub async fn check(&mut self, mut keys: HashSet<Key>) -> Result<HashSet<Key>> {
        keys.retain(|key| !self.allowed.contains_key(key));
        let (memories, passages): (Vec<Key>, Vec<Key>) =
            keys.iter().partition(|key| Some(key.scope) == self.readable.memories);
        self.check_memories(memories).await?;
        self.check_passages(passages).await?;
        self.reader.release();
        keys.retain(|key| !self.allowed.contains_key(key));
        self.refused_any |= !keys.is_empty();
        Ok(keys)
    }

    pub fn take(&mut self, key: &Key) -> Option<pb::Hit> {
        self.allowed.remove(key)
    }

    /// Checks the passages that belong to memories. The journal allowed their scope at the start of this call, so the
    /// only check left is `memory::screen`, for memories that await an approval.
    async fn check_memories(&mut self, keys: Vec<Key>) -> Result<()> {
        let Some(scope) = self.readable.memories.filter(|_| !keys.is_empty()) else { return Ok(()) };
        let sequences = column(&keys, |key| key.sequence);
        let rows = memory::Row::indexed(&mut self.reader.take().await?, scope, &sequences).await?;
        for row in memory::screen(self.retrieval, self.caller, self.room_id, rows).await? {
            let sequence = row.sequence;
            let memory = row.into_proto()?;
            for key in keys.iter().filter(|key| Some(key.sequence) == sequence) {
                let text = memory.text.clone();
                let title = memory.title.clone();
                self.allowed.insert(
                    *key,
                    pb::Hit { text, title, source: Some(Source::Memory(memory.clone())), ..Default::default() },
                );
            }
        }
        Ok(())
    }

    async fn check_passages(&mut self, keys: Vec<Key>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        self.load(keys.clone()).await?;
        self.reader.release();
        let passages = Vec::from_iter(keys.into_iter().filter_map(|key| Some((key, self.stored.get(&key)?))));
        let mut entries = Vec::new();
        let mut versions = BTreeSet::new();
        for (Key { scope, sequence, .. }, stored) in &passages {
            let scope = scope.to_string();
            let sequence = *sequence;
            match stored.entry {
                Some((id, _)) => {
                    entries.push(EntryReference { conversation_id: scope, sequence, entry_id: id.to_string() })
                }
                None => _ = versions.insert(scope),
            }
        }
        let asked = FilterReadableRequest { entries, version_ids: Vec::from_iter(versions), ..Default::default() };
        let answer = readable::filter(&self.retrieval.journal, self.caller, self.room_id, asked).await?;
        let entries = HashSet::from_iter(answer.entry_ids.iter().map(String::as_str));
        self.allowed
            .extend(passages.into_iter().filter_map(|(key, stored)| Some((key, stored.hit(key, &answer, &entries)?))));
        Ok(())
    }
}

impl Stored {
    fn hit(&self, key: Key, answer: &FilterReadableResponse, entries: &HashSet<&str>) -> Option<pb::Hit> {
        let scope = key.scope.to_string();
        let label = self.label.clone();
        let (title, source) = match (self.place, self.entry) {
            (Some(DocumentPlace { page, start, end }), _) => {
                let document = answer.documents.get(&scope)?;
                let version = document.version.as_ref()?;
                let source = pb::DocumentSource {
                    document_id: document.id.clone(),
                    version: version.number,
                    digest: version.digest.clone(),
                    page,
                    heading: label,
                    start_offset: start.into(),
                    end_offset: end.into(),
                };
                (document.title.clone(), Source::Document(source))
            }
            (_, entry) => {
                let (entry_id, time) = entry.map(|(id, time)| (id.to_string(), Some(timestamp(time))))?;
                let title = answer.titles.get(&scope).filter(|_| entries.contains(&*entry_id))?.clone();
                let source = pb::MessageSource {
                    conversation_id: scope,
                    sequence: key.sequence,
                    entry_id,
                    speaker: label,
                    occur_time: time,
                };
                (title, Source::Message(source))
            }
        };
        Some(pb::Hit { text: self.text.clone(), title, source: Some(source), ..Default::default() })
    }
}

/// Returns the text of a hit that a cross-encoder reads.
pub fn words(hit: &pb::Hit) -> String {
    let label = match &hit.source {
        Some(Source::Message(message)) => &message.speaker,
        Some(Source::Document(document)) => &document.heading,
        Some(Source::Memory(_)) | None => &hit.title,
    };
    searchable(label, &hit.text[..hit.text.floor_char_boundary(2 * crate::index::passages::PASSAGE_BYTES)])
}
