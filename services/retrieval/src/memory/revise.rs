//! Changes to active memories: in place, or by a successor.

use std::collections::HashSet;

use custody_proto::retrieval::v1::{self as pb, MemoryState};
use custody_runtime::{
    Error, Reason, Result,
    input::ids,
    peers::journal::Write,
    store::{
        Tx, column,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{
    Row, ScopePermit,
    draft::{self, Draft, Edit},
    indexing, labels, not_found,
    save::{self, New},
    settings,
};
use crate::kept;

const MERGED: std::ops::RangeInclusive<usize> = 2..=32;

/// Loads the memories that a change names. Each must be active, and still at the version that the caller read.
async fn current(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    field: &str,
    read: &[pb::MemoryVersion],
) -> Result<Vec<Row>> {
    let named = read.iter().map(|one| ids::parse(&format!("{field}.id"), &one.id)).collect::<Result<Vec<_>>>()?;
    if HashSet::<&Uuid>::from_iter(&named).len() < named.len() {
        return Err(Error::invalid(field, "must name each memory once"));
    }
    let rows = permit.visible(tx, &named).await?;
    if rows.len() < read.len() || rows.iter().any(|row| row.is(MemoryState::Candidate)) {
        return Err(not_found());
    }
    match rows.iter().zip(read).find(|(row, read)| row.version != read.version || !row.is(MemoryState::Active)) {
        Some((row, _)) if row.is(MemoryState::Active) => {
            Err(Error::new(Reason::VersionStale, format!("a memory is now at version {}; get it again", row.version)))
        }
        Some(_) => Err(Error::new(Reason::VersionStale, "a memory has been superseded; get it, for its successor")),
        None => Ok(rows),
    }
}

pub async fn update(permit: &ScopePermit<Write>, mut request: pb::UpdateMemoryRequest) -> Result<Uuid> {
    let paths = request.update_mask.clone().unwrap_or_default().paths;
    let given = request.memory.get_or_insert_default();
    let redactor = permit.redactor().await?;
    draft::check(&permit.retrieval.limits, "memory", given)?;
    let edit = Edit::new(redactor, given, paths)?;
    let read = pb::MemoryVersion { id: given.id.clone(), version: given.version };
    let update = async |tx: &mut Tx| {
        let before = current(permit, tx, "memory", &[read]).await?.remove(0);
        let (memory, draft) = edit.apply(&before)?;
        Ok(Made::id(change(permit, tx, before, &memory, New::under(permit, draft)?).await?).into())
    };
    permit.once(Attempt::of(&request)?, update).await?.first_id()
}

/// Changes a memory in place, or makes a successor if the change must wait for a review. `new` holds the draft of
/// `memory`. Returns the id of the result.
pub async fn change(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    before: Row,
    memory: &pb::Memory,
    mut new: New,
) -> Result<Uuid> {
    let old = before.clone().into_proto()?;
    let is_reworded = (&memory.text, &memory.searched_fields) != (&old.text, &old.searched_fields);
    let labelled = labels::added(&old, memory);
    let scope = permit.scope();
    new.writers.clone_from(&before.writer_ids);
    new.writers.extend(Some(permit.member.0).filter(|member| is_reworded && !before.writer_ids.contains(member)));
    let replaced = std::slice::from_ref(&before);
    if (is_reworded || !labelled.is_empty() || memory.r#type != old.r#type) && new.await_review(permit, replaced)? {
        return succeed(permit, tx, replaced, new).await;
    }
    if is_reworded || (&memory.title, &memory.tags, &memory.metadata) != (&old.title, &old.tags, &old.metadata) {
        kept::keep(tx, scope, &[before.id], &permit.held().await?).await?;
    }
    labels::record(tx, scope, &old, memory, &new.origins).await?;
    if is_reworded {
        new.origins.record(tx, before.id).await?;
    }
    sql::query!(
        "UPDATE retrieval.memories SET update_time = statement_timestamp(), writer_ids = $4,
                awaited_ids = ARRAY(SELECT DISTINCT unnest(awaited_ids || $5::uuid[]) ORDER BY 1)
         WHERE tenant_id = $1 AND scope_id = $2 AND id = $3",
        permit.tenant,
        scope,
        before.id,
        &new.writers,
        &Vec::from_iter(new.awaited.iter().copied().filter(|_| is_reworded)),
    )
    .execute(&mut **tx)
    .await?;
    rewrite(tx, scope, &before, &new.draft).await?;
    Ok(before.id)
}

/// Stores a draft in place of a memory's fields. It leaves the memory's writers and its update time as they are.
pub async fn rewrite(tx: &mut Tx, scope: Uuid, before: &Row, draft: &Draft) -> Result<()> {
    let is_reworded = before.title != draft.title
        || before.text != draft.text.as_bytes()
        || before.searched_fields != draft.searched_fields;
    let unsearched = sql::query_scalar!(
        "WITH unlinked AS (DELETE FROM retrieval.memory_links
                           WHERE tenant_id = $1 AND scope_id = $2 AND $13 AND similarity IS NOT NULL AND (from_id = $3 OR to_id = $3))
         UPDATE retrieval.memories
         SET version = version + 1, type = $4, title = $5, text = $6, tags = ARRAY(SELECT jsonb_array_elements_text($7::text::jsonb)),
             metadata = $8::text::jsonb, digest = $9, rules_version = $10, importance = $11, expire_time = $12,
             key = $14, key_digest = CASE WHEN key_digest IS NOT NULL THEN retrieval.key_digest($14) END,
             searched_fields = $15, unsearched = $16, ttl_seconds = $17
         WHERE tenant_id = $1 AND scope_id = $2 AND id = $3 RETURNING unsearched",
        tx.tenant(),
        scope,
        before.id,
        draft.kind,
        draft.title,
        draft.text.as_bytes(),
        draft.tags,
        draft.metadata,
        draft.digest,
        draft.rules_version,
        draft.importance,
        draft.expire_time,
        is_reworded,
        draft.key.as_deref(),
        &draft.searched_fields,
        draft.unsearched,
        draft.ttl_seconds,
    )
    .fetch_one(&mut **tx)
    .await?;
    if is_reworded || unsearched != before.unsearched { indexing::add(tx, scope, &[before.id]).await } else { Ok(()) }
}

pub async fn supersede(
    permit: &ScopePermit<Write>,
    attempt: Attempt,
    read: pb::MemoryVersion,
    mut new: Vec<New>,
) -> Result<Uuid> {
    if permit.is_project() && new.iter().any(|new| !new.awaited.is_empty()) {
        return Err(Error::invalid(
            "memory.source_entries",
            "need an approval first; save it, and merge the two later",
        ));
    }
    let supersede = async |tx: &mut Tx| {
        let old = current(permit, tx, "superseded", &[read]).await?;
        save::inherit(permit, tx, &mut new).await?;
        Ok(Made::id(succeed(permit, tx, &old, new.remove(0)).await?).into())
    };
    permit.once(attempt, supersede).await?.first_id()
}

pub async fn merge(permit: &ScopePermit<Write>, mut request: pb::MergeMemoriesRequest) -> Result<Uuid> {
    if !MERGED.contains(&request.merged.len()) {
        return Err(Error::invalid("merged", "must name from 2 to 32 memories"));
    }
    let limits = &permit.retrieval.limits;
    let boundary = permit.boundary().await?;
    request.text = custody_runtime::input::text::body(
        &boundary,
        "text",
        &request.text,
        "memory_text_bytes",
        limits.memory_text_bytes,
    )?
    .into_string();
    let attempt = Attempt::of(&request)?;
    let merge = async |tx: &mut Tx| {
        let old = current(permit, tx, "merged", &request.merged).await?;
        let days = settings::periods(&mut settings::load(tx, permit.scope()).await?.0).by_type;
        let mut memory = union(old.iter().cloned().map(Row::into_proto).collect::<Result<_>>()?, request.text, &days);
        draft::check_whole(limits, "the merged memory", &memory)?;
        let mut new = New::under(permit, Draft::new(&boundary, &mut memory)?)?;
        for row in &old {
            new.writers.extend(Vec::from_iter(row.writer_ids.iter().filter(|id| !new.writers.contains(id))));
        }
        Ok(Made::id(succeed(permit, tx, &old, new).await?).into())
    };
    permit.once(attempt, merge).await?.first_id()
}

/// Merges memories into one. Where they differ, the first memory's value wins, except that the type, importance and
/// expiry are those that keep the result longest. `days` is the clean-up period of each type.
fn union(all: Vec<pb::Memory>, text: String, days: &[i32]) -> pb::Memory {
    fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
        let mut seen = HashSet::new();
        texts.filter(|text| !text.is_empty() && seen.insert(*text)).map(String::from).collect()
    }
    let expiries: Option<Vec<_>> = all.iter().map(|one| one.expire_time).collect();
    pb::Memory {
        text: if text.trim().is_empty() { distinct(all.iter().map(|one| one.text.trim())).join("\n\n") } else { text },
        title: distinct(all.iter().map(|one| &*one.title)).into_iter().next().unwrap_or_default(),
        r#type: all.iter().rev().map(|one| one.r#type).max_by_key(|kind| days[*kind as usize - 1]).unwrap_or_default(),
        importance: all.iter().filter_map(|one| one.importance).reduce(f64::max),
        tags: distinct(all.iter().flat_map(|one| &one.tags).map(String::as_str)),
        metadata: all.iter().rev().flat_map(|one| one.metadata.clone()).collect(),
        expire_time: expiries.and_then(|times| times.into_iter().max_by_key(|time| (time.seconds, time.nanos))),
        ..Default::default()
    }
}

/// Stores a successor to the `old` memories. The successor inherits the entries that they cite, and lists them as its
/// source memories. If it must wait for an approval, the old memories stay active until it is approved.
async fn succeed(permit: &ScopePermit<Write>, tx: &mut Tx, old: &[Row], mut new: New) -> Result<Uuid> {
    if new.draft.key.is_some() || old.iter().any(|row| row.key.is_some()) {
        return Err(Error::invalid("key", "rules out a merge or a successor; save under the key again instead"));
    }
    let id = new.id;
    for row in old {
        new.inherit(row)?;
        new.conversation = new.conversation.or(row.conversation_id);
        new.sources.extend(Some(row.id).filter(|id| !new.sources.contains(id)));
    }
    let waits = new.await_review(permit, old)?;
    save::insert(tx, permit.scope(), permit.is_project(), &[new]).await?;
    labels::carry(tx, permit.scope(), &column(old, |row| row.id), id).await?;
    if !waits {
        retire(tx, permit.scope(), &column(old, |row| row.id), id).await?;
    }
    Ok(id)
}

/// Supersedes those of `old` that are active. The links that were made by hand pass to the successor.
pub async fn retire(tx: &mut Tx, scope: Uuid, old: &[Uuid], successor: Uuid) -> Result<()> {
    if old.is_empty() {
        return Ok(());
    }
    let sequences = sql::query_scalar!(
        "WITH superseded AS (
             UPDATE retrieval.memories
             SET state = MEMORY_STATE_SUPERSEDED(), successor_id = $4, sequence = NULL, version = version + 1
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) AND state = MEMORY_STATE_ACTIVE()
         ), unlinked AS (
             DELETE FROM retrieval.memory_links WHERE tenant_id = $1 AND scope_id = $2 AND (from_id = ANY ($3) OR to_id = ANY ($3))
             RETURNING CASE WHEN from_id = ANY ($3) THEN $4 ELSE from_id END AS from_id,
                       CASE WHEN to_id = ANY ($3) THEN $4 ELSE to_id END AS to_id, type, similarity
         ), relinked AS (
             INSERT INTO retrieval.memory_links (scope_id, from_id, to_id, type)
             SELECT DISTINCT $2, CASE type WHEN LINK_TYPE_RELATED() THEN least(from_id, to_id) ELSE from_id END,
                    CASE type WHEN LINK_TYPE_RELATED() THEN greatest(from_id, to_id) ELSE to_id END, type
             FROM unlinked WHERE from_id <> to_id AND similarity IS NULL
         )
         SELECT sequence FROM retrieval.memories WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)",
        tx.tenant(),
        scope,
        old,
        successor,
    );
    let sequences = sequences.fetch_all(&mut **tx).await?;
    indexing::remove(tx, scope, sequences.into_iter().flatten().collect()).await
}
