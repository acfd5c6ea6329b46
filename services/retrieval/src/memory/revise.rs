//! Changes to active memories: in place, or by a successor.

use std::collections::HashSet;

use custody_proto::retrieval::v1::{self as pb, MemoryState};
use custody_runtime::{
    Error, Reason, Result, ids,
    store::{
        Tx, column,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{
    Permit, Row,
    draft::{self, Draft},
    indexing, labels, not_found,
    save::{self, New},
    settings,
};
use crate::kept;

const MERGED: std::ops::RangeInclusive<usize> = 2..=32;

/// Each must be active, and at the version that the caller read.
async fn current(permit: &Permit, tx: &mut Tx, field: &str, read: &[pb::MemoryVersion]) -> Result<Vec<Row>> {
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

pub async fn update(permit: &Permit, mut request: pb::UpdateMemoryRequest) -> Result<Uuid> {
    let paths = request.update_mask.clone().unwrap_or_default().paths;
    let (given, policy) = (request.memory.get_or_insert_default(), permit.policy().await?);
    draft::check(&permit.retrieval.limits, "memory", given)?;
    Draft::new(&policy, given)?;
    let (given, attempt) = (given.clone(), Attempt::new("UpdateMemory", &request.request_id, &request)?);
    let mut tx = permit.lock().await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return made.first_id();
    }
    let read = pb::MemoryVersion { id: given.id.clone(), version: given.version };
    let before = current(permit, &mut tx, "memory", &[read]).await?.remove(0);
    let old = before.clone().into_proto()?;
    let memory = overlay(old.clone(), given, &paths)?;
    let (is_reworded, labelled) = (memory.text != old.text, labels::added(&old, &memory));
    let (draft, scope) = (Draft::revised(&policy, &memory)?, permit.scope);
    let mut new = New { writers: before.writer_ids.clone(), ..New::under(permit, draft)? };
    new.writers.extend(Some(permit.member.0).filter(|member| is_reworded && !before.writer_ids.contains(member)));
    let replaced = std::slice::from_ref(&before);
    if (is_reworded || !labelled.is_empty() || memory.r#type != old.r#type) && new.await_review(permit, replaced) {
        return succeed(permit, tx, attempt, replaced, new).await;
    }
    if is_reworded || (&memory.title, &memory.tags, &memory.metadata) != (&old.title, &old.tags, &old.metadata) {
        kept::keep(&mut tx, scope, &[before.id], &permit.held().await?).await?;
    }
    labels::record(&mut tx, scope, &old, &memory, &new.origins).await?;
    if is_reworded {
        new.origins.record(&mut tx, before.id).await?;
    }
    sqlx::query!(
        "UPDATE retrieval.memories SET update_time = statement_timestamp(), writer_ids = $4,
                awaited_ids = ARRAY(SELECT DISTINCT unnest(awaited_ids || $5::uuid[]) ORDER BY 1)
         WHERE tenant_id = $1 AND scope_id = $2 AND id = $3",
        permit.tenant.0,
        scope,
        before.id,
        &new.writers,
        &Vec::from_iter(new.awaited.iter().copied().filter(|_| is_reworded)),
    )
    .execute(&mut *tx)
    .await?;
    rewrite(&mut tx, scope, &before, &new.draft).await?;
    attempt.record(&mut tx, permit.member.0, Made::id(before.id)).await?;
    permit.commit(tx).await.map(|()| before.id)
}

fn overlay(mut memory: pb::Memory, given: pb::Memory, paths: &[String]) -> Result<pb::Memory> {
    let unknown = || {
        Error::invalid("update_mask", "must name some of text, title, type, importance, tags, metadata and expire_time")
    };
    paths.first().ok_or_else(unknown)?;
    for path in paths {
        match path.as_str() {
            "text" if given.text.trim().is_empty() => return Err(Error::invalid("memory.text", "is required")),
            "text" => memory.text.clone_from(&given.text),
            "title" => memory.title.clone_from(&given.title),
            "type" => memory.r#type = given.r#type,
            "importance" => memory.importance = given.importance,
            "tags" => memory.tags.clone_from(&given.tags),
            "metadata" => memory.metadata.clone_from(&given.metadata),
            "expire_time" => memory.expire_time = given.expire_time,
            _ => return Err(unknown()),
        }
    }
    Ok(memory)
}

/// It leaves the memory's writers and its age as they are.
pub async fn rewrite(tx: &mut Tx, scope: Uuid, before: &Row, draft: &Draft) -> Result<()> {
    let is_reworded = before.title != draft.title || before.text != draft.text.as_bytes();
    sqlx::query!(
        "WITH unlinked AS (DELETE FROM retrieval.memory_links
                           WHERE tenant_id = $1 AND scope_id = $2 AND $13 AND similarity IS NOT NULL AND (from_id = $3 OR to_id = $3))
         UPDATE retrieval.memories
         SET version = version + 1, type = $4, title = $5, text = $6, tags = ARRAY(SELECT jsonb_array_elements_text($7::text::jsonb)),
             metadata = $8::text::jsonb, digest = $9, rules_version = $10, importance = $11, expire_time = $12
         WHERE tenant_id = $1 AND scope_id = $2 AND id = $3",
        tx.tenant().0,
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
    )
    .execute(&mut **tx)
    .await?;
    if is_reworded { indexing::add(tx, scope, &[before.id]).await } else { Ok(()) }
}

pub async fn supersede(permit: &Permit, attempt: Attempt, read: pb::MemoryVersion, mut new: Vec<New>) -> Result<Uuid> {
    if permit.is_project() && new.iter().any(|new| !new.awaited.is_empty()) {
        return Err(Error::invalid(
            "memory.source_entries",
            "need an approval first; save it, and merge the two later",
        ));
    }
    let mut tx = permit.lock().await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return made.first_id();
    }
    let old = current(permit, &mut tx, "superseded", &[read]).await?;
    save::inherit(permit, &mut tx, &mut new).await?;
    succeed(permit, tx, attempt, &old, new.remove(0)).await
}

pub async fn merge(permit: &Permit, mut request: pb::MergeMemoriesRequest) -> Result<Uuid> {
    if !MERGED.contains(&request.merged.len()) {
        return Err(Error::invalid("merged", "must name from 2 to 32 memories"));
    }
    let (limits, policy) = (&permit.retrieval.limits, permit.policy().await?);
    request.text =
        custody_runtime::text::body(&policy, "text", &request.text, "memory_text_bytes", limits.memory_text_bytes)?
            .into_string();
    let (attempt, mut tx) = (Attempt::new("MergeMemories", &request.request_id, &request)?, permit.lock().await?);
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return made.first_id();
    }
    let old = current(permit, &mut tx, "merged", &request.merged).await?;
    let days = settings::days(&mut settings::load(&mut tx, permit.scope).await?.0);
    let mut memory = union(old.iter().cloned().map(Row::into_proto).collect::<Result<_>>()?, request.text, &days);
    draft::check_whole(limits, "the merged memory", &memory)?;
    let mut new = New::under(permit, Draft::new(&policy, &mut memory)?)?;
    for row in &old {
        new.writers.extend(Vec::from_iter(row.writer_ids.iter().filter(|id| !new.writers.contains(id))));
    }
    succeed(permit, tx, attempt, &old, new).await
}

/// Where they differ, the earlier one has its way, unless the memory would then be kept less long. `days` is by type.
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

/// Their sources pass to the successor. One that waits for approval takes their place only then.
async fn succeed(permit: &Permit, mut tx: Tx, attempt: Attempt, old: &[Row], mut new: New) -> Result<Uuid> {
    let id = new.id;
    for row in old {
        new.inherit(row)?;
        new.conversation = new.conversation.or(row.conversation_id);
        new.sources.extend(Some(row.id).filter(|id| !new.sources.contains(id)));
    }
    let waits = new.await_review(permit, old);
    save::insert(&mut tx, permit.scope, permit.is_project(), &[new]).await?;
    labels::carry(&mut tx, permit.scope, &column(old, |row| row.id), id).await?;
    if !waits {
        retire(&mut tx, permit.scope, &column(old, |row| row.id), id).await?;
    }
    attempt.record(&mut tx, permit.member.0, Made::id(id)).await?;
    permit.commit(tx).await.map(|()| id)
}

/// Supersedes those of `old` that are active. The links that were made by hand pass to the successor.
pub async fn retire(tx: &mut Tx, scope: Uuid, old: &[Uuid], successor: Uuid) -> Result<()> {
    if old.is_empty() {
        return Ok(());
    }
    let sequences = sqlx::query_scalar!(
        "WITH superseded AS (
             UPDATE retrieval.memories SET state = 3, successor_id = $4, sequence = NULL, version = version + 1
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) AND state = 1
         ), unlinked AS (
             DELETE FROM retrieval.memory_links WHERE tenant_id = $1 AND scope_id = $2 AND (from_id = ANY ($3) OR to_id = ANY ($3))
             RETURNING CASE WHEN from_id = ANY ($3) THEN $4 ELSE from_id END AS from_id,
                       CASE WHEN to_id = ANY ($3) THEN $4 ELSE to_id END AS to_id, type, similarity
         ), relinked AS (
             INSERT INTO retrieval.memory_links (scope_id, from_id, to_id, type)
             SELECT DISTINCT $2, CASE type WHEN 1 THEN least(from_id, to_id) ELSE from_id END,
                    CASE type WHEN 1 THEN greatest(from_id, to_id) ELSE to_id END, type
             FROM unlinked WHERE from_id <> to_id AND similarity IS NULL
         )
         SELECT sequence FROM retrieval.memories WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)",
        tx.tenant().0,
        scope,
        old,
        successor,
    );
    let sequences = sequences.fetch_all(&mut **tx).await?;
    indexing::remove(tx, scope, sequences.into_iter().flatten().collect()).await
}
