//! New memories, and where they came from.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use custody_proto::retrieval::v1::{self as pb, MemoryState};
use custody_runtime::{
    Error, Result,
    background::compute,
    call::caller::Principal,
    input::ids,
    peers::journal::{Cited, Write},
    record::origins::{self, Origins},
    store::{
        Tx, column, list,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{
    Row, ScopePermit, SourceEntry,
    draft::{self, Draft, MOST_SOURCES},
    indexing, key, keyed, not_found, parse_ids, repeats,
};
use crate::Retrieval;

pub struct New {
    pub id: Uuid,
    pub draft: Draft,
    pub writers: Vec<Uuid>,
    /// Whether a worker wrote it, on its first writer's behalf.
    pub by_claim: bool,
    pub awaited: BTreeSet<Uuid>,
    pub conversation: Option<Uuid>,
    pub entries: BTreeSet<SourceEntry>,
    pub sources: Vec<Uuid>,
    /// The sequences of the events in the project's log that the memory cites.
    pub events: Vec<i64>,
    /// Its origins. The database adds its writers, its conversation and the origins of its source memories.
    pub origins: Origins,
    /// The memories that a candidate supersedes once it is approved.
    pub replaces: Vec<Uuid>,
    pub create_time: Option<DateTime<Utc>>,
    pub update_time: Option<DateTime<Utc>>,
}

impl New {
    pub fn by(writer: Uuid, draft: Draft) -> Self {
        Self {
            id: Uuid::new_v4(),
            draft,
            writers: vec![writer],
            by_claim: false,
            awaited: BTreeSet::new(),
            conversation: None,
            entries: BTreeSet::new(),
            sources: Vec::new(),
            events: Vec::new(),
            origins: Origins::default(),
            replaces: Vec::new(),
            create_time: None,
            update_time: None,
        }
    }

    /// Makes a memory written by the permit's member, with the permit's origins. For a member's own memory, the other
    /// authors among those origins are listed as awaited approvers, which makes `screen` check the memory on every
    /// read.
    pub fn under(permit: &ScopePermit<Write>, draft: Draft) -> Result<Self> {
        let origins = permit.origins()?;
        let by_claim = permit.is_for_claim();
        Ok(Self { awaited: other_authors(permit, &origins), origins, by_claim, ..Self::by(permit.member.0, draft) })
    }

    /// Makes a worker's lesson wait for the approval of the worker's member, since a lesson is in every later brief.
    /// The same goes for a memory that replaces a lesson. Returns whether it waits. A keyed memory cannot wait, so it is
    /// refused instead.
    pub fn await_review(&mut self, permit: &ScopePermit<Write>, replaced: &[Row]) -> Result<bool> {
        let mut kinds = replaced.iter().map(|row| row.r#type).chain([self.draft.kind]);
        let waits = permit.is_for_claim() && kinds.any(|kind| kind == pb::MemoryType::Lesson as i32);
        if waits && self.draft.key.is_some() {
            return Err(Error::invalid(
                "memory.key",
                "cannot be that of a lesson, for a worker; save the lesson with no key",
            ));
        }
        if waits {
            self.awaited.insert(permit.member.0);
            self.replaces = column(replaced, |row| row.id);
        }
        Ok(waits)
    }

    /// Makes this memory cite the entries that `source` cites, and await the approvals that `source` awaits.
    pub fn inherit(&mut self, source: &Row) -> Result<()> {
        self.entries.extend(source.entries());
        self.awaited.extend(&source.awaited_ids);
        if self.entries.len() > MOST_SOURCES {
            return Err(Error::invalid(
                "source_entries",
                "would be over 128, with those of the source memories; name fewer",
            ));
        }
        Ok(())
    }
}

pub fn other_authors(permit: &ScopePermit<Write>, origins: &Origins) -> BTreeSet<Uuid> {
    let authors = origins.iter().map(|origin| origin.author_id);
    authors.filter(|author| !permit.is_project() && !author.is_nil() && *author != permit.member.0).collect()
}

/// Checks the memories, gets a permit to write them, and redacts them in place. `field` gives each one's path in the
/// request.
pub async fn prepare(
    retrieval: &Retrieval,
    caller: Principal,
    scope: Option<pb::MemoryScope>,
    memories: &mut Vec<pb::Memory>,
    field: fn(usize) -> String,
) -> Result<(ScopePermit<Write>, Vec<New>)> {
    let mut cited = Cited { derives: true, ..Default::default() };
    for (at, memory) in memories.iter().enumerate() {
        draft::check_whole(&retrieval.limits, &field(at), memory)?;
        cited.conversation_ids.extend(Some(memory.conversation_id.clone()).filter(|id| !id.is_empty()));
        cited.entries.extend_from_slice(&memory.source_entries);
    }
    let mut permit = ScopePermit::to_write(retrieval, caller, scope, cited).await?;
    // Keys can be guessed, and the answer to a save shows whether its key was taken.
    if memories.iter().any(|memory| memory.key.is_some()) {
        permit = permit.open_to_room()?;
    }
    let redactor = permit.redactor().await?;
    let mut given = std::mem::take(memories);
    let drafts;
    (drafts, *memories) = compute(move || {
        let mut drafts = Vec::new();
        for (at, memory) in given.iter_mut().enumerate() {
            memory.key.iter().try_for_each(|key| key::check_exact(&redactor.authored, &field(at), key))?;
            drafts.push(Draft::of_any(&redactor, memory)?);
        }
        Ok((drafts, given))
    })
    .await?;

    let mut described = permit.answer().entries.iter();
    let mut all = Vec::new();
    for (draft, memory) in drafts.into_iter().zip(&*memories) {
        let mut new = New {
            conversation: ids::parse_optional("conversation_id", &memory.conversation_id)?,
            sources: parse_ids("source_memory_ids", &memory.source_memory_ids)?,
            create_time: draft::time("create_time", memory.create_time)?,
            update_time: draft::time("update_time", memory.update_time)?,
            ..New::under(&permit, draft)?
        };
        for (named, found) in memory.source_entries.iter().zip(&mut described) {
            let conversation = ids::parse("source_entries", &named.conversation_id)?;
            new.entries.insert(SourceEntry {
                conversation,
                sequence: named.sequence,
                id: ids::parse("entry_id", &found.entry_id)?,
            });
            new.origins.extend(Origins::parse(&found.origins)?.iter());
            new.awaited.extend(parse_ids("owners", &[found.author_id.clone(), found.conversation_owner_id.clone()])?);
        }
        // A member who saves a memory approves it by doing so. A worker cannot approve a project's memory for its
        // member.
        if !permit.is_project() || matches!(permit.principal, Principal::Member(_)) {
            new.awaited.remove(&permit.member.0);
        }
        all.push(new);
    }
    Ok((permit, all))
}

/// Stores what `prepare` made of `given`. Returns the ids, and as the number how many are those of earlier memories.
pub async fn save(
    permit: &ScopePermit<Write>,
    attempt: Attempt,
    mut all: Vec<New>,
    given: &[pb::Memory],
    allow_duplicates: bool,
) -> Result<Made> {
    let save = async |tx: &mut Tx| {
        inherit(permit, tx, &mut all).await?;
        all.iter_mut().try_for_each(|new| new.await_review(permit, &[]).map(drop))?;
        let (ids, mut fresh) = keyed::replace(permit, tx, all, given).await?;
        // Words can be guessed, and the answer shows whether they were already saved.
        let repeated =
            if allow_duplicates || permit.answer().closed_to_room || fresh.iter().all(|new| new.draft.key.is_some()) {
                HashMap::new()
            } else {
                repeats::take_out(permit, tx, &mut fresh).await?
            };
        let ids = ids.into_iter().map(|id| repeated.get(&id).copied().unwrap_or(id)).collect();
        if !fresh.is_empty() {
            insert(tx, permit.scope(), permit.is_project(), &fresh).await?;
        }
        Ok(Made { ids, number: repeated.len() as i64 }.into())
    };
    permit.once(attempt, save).await
}

pub async fn inherit(permit: &ScopePermit<Write>, tx: &mut Tx, all: &mut [New]) -> Result<()> {
    let named = Vec::from_iter(BTreeSet::from_iter(all.iter().flat_map(|new| new.sources.iter().copied())));
    if named.is_empty() {
        return Ok(());
    }
    custody_runtime::input::limits::within(
        "source_memory_ids",
        named.len(),
        "batch_entries",
        permit.retrieval.limits.batch_entries,
    )?;
    let rows = permit.visible(tx, &named).await?.into_iter().filter(|row| !row.is(MemoryState::Candidate));
    let rows: HashMap<_, _> = rows.map(|row| (row.id, row)).collect();
    for new in all {
        new.sources.clone().iter().try_for_each(|id| new.inherit(rows.get(id).ok_or_else(not_found)?))?;
    }
    Ok(())
}

/// Stores memories in a locked scope. A project's memory is stored as a candidate if it awaits anybody's approval. A
/// member's own memory is stored as a candidate only if it awaits that member's approval.
pub async fn insert(tx: &mut Tx, scope: Uuid, is_project: bool, all: &[New]) -> Result<()> {
    let entries = Vec::from_iter(all.iter().flat_map(|new| new.entries.iter().map(|entry| (new.id, *entry))));
    // Each memory of a batch is a microsecond later than the one before, so that a list shows them as they were given.
    let active = sql::query!(
        "WITH made AS (
             INSERT INTO retrieval.memories (scope_id, id, state, type, title, text, tags, metadata, digest, rules_version,
                                             importance, writer_ids, awaited_ids, conversation_id, source_ids, expire_time,
                                             create_time, update_time, event_sequences, replaced_ids,
                                             key, key_digest, searched_fields, unsearched, ttl_seconds, fingerprint)
             SELECT $1, id, CASE WHEN $2 AND awaited <> '{}' OR $1 = ANY (awaited::uuid[])
                                 THEN MEMORY_STATE_CANDIDATE() ELSE MEMORY_STATE_ACTIVE() END, type, title, text,
                    ARRAY(SELECT jsonb_array_elements_text(tags::jsonb)), metadata::jsonb, digest, rules_version, importance,
                    writers::uuid[], awaited::uuid[], conversation, sources::uuid[], expiry, made.time, greatest(made.time, updated),
                    events::bigint[], replaced::uuid[],
                    key::text[], retrieval.key_digest(key::text[]), fields::text[], unsearched, ttl, fingerprint
             FROM unnest($3::uuid[], $4::integer[], $5::text[], $6::bytea[], $7::text[], $8::text[], $9::uuid[], $10::integer[],
                         $11::float8[], $12::text[], $13::text[], $14::uuid[], $15::text[], $16::timestamptz[], $17::timestamptz[],
                         $22::timestamptz[], $23::text[], $24::text[], $25::text[], $26::text[], $27::boolean[], $28::float8[],
                         $29::uuid[])
                  WITH ORDINALITY AS new (id, type, title, text, tags, metadata, digest, rules_version, importance, writers,
                                          awaited, conversation, sources, expiry, created, updated, events, replaced,
                                          key, fields, unsearched, ttl, fingerprint, place),
                  LATERAL (SELECT coalesce(created, statement_timestamp() + place * interval '1 microsecond')) AS made (time)
             RETURNING id, state
         ), sourced AS (
             INSERT INTO retrieval.memory_entries (scope_id, memory_id, conversation_id, sequence, entry_id)
             SELECT $1, * FROM unnest($18::uuid[], $19::uuid[], $20::bigint[], $21::uuid[])
         )
         SELECT id FROM made WHERE state = MEMORY_STATE_ACTIVE()",
        scope,
        is_project,
        &column(all, |new| new.id),
        &column(all, |new| new.draft.kind),
        &column(all, |new| new.draft.title.as_str()) as _,
        &column(all, |new| new.draft.text.as_bytes()) as _,
        &column(all, |new| new.draft.tags.as_str()) as _,
        &column(all, |new| new.draft.metadata.as_str()) as _,
        &column(all, |new| new.draft.digest),
        &column(all, |new| new.draft.rules_version),
        &column(all, |new| new.draft.importance),
        &column(all, |new| list(&new.writers)),
        &column(all, |new| list(&new.awaited)),
        &column(all, |new| new.conversation) as _,
        &column(all, |new| list(&new.sources)),
        &column(all, |new| new.draft.expire_time) as _,
        &column(all, |new| new.create_time) as _,
        &column(&entries, |(memory, _)| *memory),
        &column(&entries, |(_, entry)| entry.conversation),
        &column(&entries, |(_, entry)| entry.sequence),
        &column(&entries, |(_, entry)| entry.id),
        &column(all, |new| new.update_time) as _,
        &column(all, |new| list(&new.events)),
        &column(all, |new| list(&new.replaces)),
        &column(all, |new| new.draft.key.as_ref().map(list)) as _,
        &column(all, |new| list(&new.draft.searched_fields)),
        &column(all, |new| new.draft.unsearched),
        &column(all, |new| new.draft.ttl_seconds) as _,
        &column(all, repeats::fingerprint) as _,
    );
    let active = Vec::from_iter(active.fetch_all(&mut **tx).await?.into_iter().map(|row| row.id));
    origins::record(tx, &column(all, |new| (new.id, &new.origins))).await?;
    indexing::add(tx, scope, &active).await
}
