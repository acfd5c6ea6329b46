//! New memories, and where they came from.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1::{CheckMemoryAccessRequest, MemoryUse},
    retrieval::v1::{self as pb, MemoryState},
};
use custody_runtime::{
    Error, Result,
    background::compute,
    caller::Principal,
    ids,
    origins::{self, Origins},
    store::{
        Tx, column, list,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{
    Permit, Row, SourceEntry,
    draft::{self, Draft, MOST_SOURCES},
    indexing, not_found, parse_ids,
};
use crate::Retrieval;

pub struct New {
    pub id: Uuid,
    pub draft: Draft,
    pub writers: Vec<Uuid>,
    pub awaited: BTreeSet<Uuid>,
    pub conversation: Option<Uuid>,
    pub entries: BTreeSet<SourceEntry>,
    pub sources: Vec<Uuid>,
    /// Of the project's log.
    pub events: Vec<i64>,
    /// Besides its writers, its conversation and those of its source memories, which the database adds.
    pub origins: Origins,
    /// For a candidate: what it supersedes when it is approved.
    pub replaces: Vec<Uuid>,
    pub create_time: Option<DateTime<Utc>>,
    pub update_time: Option<DateTime<Utc>>,
}

impl New {
    pub fn by(writer: Uuid, draft: Draft) -> Self {
        let (awaited, conversation, entries, sources, events, origins, replaces, create_time, update_time) =
            Default::default();
        Self {
            id: Uuid::new_v4(),
            draft,
            writers: vec![writer],
            awaited,
            conversation,
            entries,
            sources,
            events,
            origins,
            replaces,
            create_time,
            update_time,
        }
    }

    /// With the permit's origins. A member's own memory then awaits the other authors among them, so that it is screened.
    pub fn under(permit: &Permit, draft: Draft) -> Result<Self> {
        let origins = permit.origins()?;
        Ok(Self { awaited: other_authors(permit, &origins), origins, ..Self::by(permit.member.0, draft) })
    }

    /// A lesson is in every later brief, so one from a worker waits for the worker's member.
    pub fn await_review(&mut self, permit: &Permit, replaced: &[Row]) -> bool {
        let mut kinds = replaced.iter().map(|row| row.r#type).chain([self.draft.kind]);
        let waits = permit.is_for_claim() && kinds.any(|kind| kind == pb::MemoryType::Lesson as i32);
        if waits {
            self.awaited.insert(permit.member.0);
            self.replaces = column(replaced, |row| row.id);
        }
        waits
    }

    /// It cites the entries that its source does, and awaits whom that awaits.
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

pub fn other_authors(permit: &Permit, origins: &Origins) -> BTreeSet<Uuid> {
    let authors = origins.iter().map(|origin| origin.author_id);
    authors.filter(|author| !permit.is_project() && !author.is_nil() && *author != permit.member.0).collect()
}

/// Checks the memories, gets leave to write them, and leaves them as they will be stored. `field` gives each one's path.
pub async fn prepare(
    retrieval: &Retrieval,
    caller: Principal,
    scope: Option<pb::MemoryScope>,
    memories: &mut Vec<pb::Memory>,
    field: fn(usize) -> String,
) -> Result<(Permit, Vec<New>)> {
    let mut asked = CheckMemoryAccessRequest { r#use: MemoryUse::Write.into(), derives: true, ..Default::default() };
    for (at, memory) in memories.iter().enumerate() {
        draft::check_whole(&retrieval.limits, &field(at), memory)?;
        asked.conversation_ids.extend(Some(memory.conversation_id.clone()).filter(|id| !id.is_empty()));
        asked.entries.extend_from_slice(&memory.source_entries);
    }
    let permit = Permit::ask_for(retrieval, caller, scope, asked).await?;
    let (policy, mut given) = (permit.policy().await?, std::mem::take(memories));
    let drafts;
    (drafts, *memories) = compute(move || {
        let drafts = given.iter_mut().map(|memory| Draft::new(&policy, memory)).collect::<Result<Vec<_>>>()?;
        Ok((drafts, given))
    })
    .await?;

    let (mut described, mut all) = (permit.answer.entries.iter(), Vec::new());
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
        // To save is to approve, which no worker can do for its member.
        if !permit.is_project() || matches!(permit.caller, Principal::Member(_)) {
            new.awaited.remove(&permit.member.0);
        }
        all.push(new);
    }
    Ok((permit, all))
}

pub async fn save(permit: &Permit, attempt: Attempt, mut all: Vec<New>) -> Result<Vec<Uuid>> {
    let mut tx = permit.lock().await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return Ok(made.ids);
    }
    inherit(permit, &mut tx, &mut all).await?;
    all.iter_mut().for_each(|new| _ = new.await_review(permit, &[]));
    insert(&mut tx, permit.scope, permit.is_project(), &all).await?;
    let ids = column(&all, |new| new.id);
    attempt.record(&mut tx, permit.member.0, Made { ids: ids.clone(), number: 0 }).await?;
    permit.commit(tx).await.map(|()| ids)
}

pub async fn inherit(permit: &Permit, tx: &mut Tx, all: &mut [New]) -> Result<()> {
    let named = Vec::from_iter(BTreeSet::from_iter(all.iter().flat_map(|new| new.sources.iter().copied())));
    if named.is_empty() {
        return Ok(());
    }
    custody_runtime::limits::within(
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

/// Into a scope that is locked. A candidate is one that awaits anybody in a project, or its own member.
pub async fn insert(tx: &mut Tx, scope: Uuid, is_project: bool, all: &[New]) -> Result<()> {
    let entries = Vec::from_iter(all.iter().flat_map(|new| new.entries.iter().map(|entry| (new.id, *entry))));
    // Times rise through a batch, so that a list keeps its order.
    let active = sqlx::query!(
        "WITH made AS (
             INSERT INTO retrieval.memories (scope_id, id, state, type, title, text, tags, metadata, digest, rules_version,
                                             importance, writer_ids, awaited_ids, conversation_id, source_ids, expire_time,
                                             create_time, update_time, event_sequences, replaced_ids)
             SELECT $1, id, CASE WHEN $2 AND awaited <> '{}' OR $1 = ANY (awaited::uuid[]) THEN 2 ELSE 1 END, type, title, text,
                    ARRAY(SELECT jsonb_array_elements_text(tags::jsonb)), metadata::jsonb, digest, rules_version, importance,
                    writers::uuid[], awaited::uuid[], conversation, sources::uuid[], expiry, made.time, greatest(made.time, updated),
                    events::bigint[], replaced::uuid[]
             FROM unnest($3::uuid[], $4::integer[], $5::text[], $6::bytea[], $7::text[], $8::text[], $9::uuid[], $10::integer[],
                         $11::float8[], $12::text[], $13::text[], $14::uuid[], $15::text[], $16::timestamptz[], $17::timestamptz[],
                         $22::timestamptz[], $23::text[], $24::text[])
                  WITH ORDINALITY AS new (id, type, title, text, tags, metadata, digest, rules_version, importance, writers,
                                          awaited, conversation, sources, expiry, created, updated, events, replaced, place),
                  LATERAL (SELECT coalesce(created, statement_timestamp() + place * interval '1 microsecond')) AS made (time)
             RETURNING id, state
         ), sourced AS (
             INSERT INTO retrieval.memory_entries (scope_id, memory_id, conversation_id, sequence, entry_id)
             SELECT $1, * FROM unnest($18::uuid[], $19::uuid[], $20::bigint[], $21::uuid[])
         )
         SELECT id FROM made WHERE state = 1",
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
    );
    let active = Vec::from_iter(active.fetch_all(&mut **tx).await?.into_iter().map(|row| row.id));
    origins::record(tx, &column(all, |new| (new.id, &new.origins))).await?;
    indexing::add(tx, scope, &active).await
}
