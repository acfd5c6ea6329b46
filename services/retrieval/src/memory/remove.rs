//! Removing memories. Their links and their entries' rows go by foreign key, and their vectors with their passages.
//!
//! One that a hold covers only leaves the index and gets the state 4, which nothing returns, until the hold's release.

use std::{
    collections::{BTreeSet, HashMap},
    iter,
};

use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    journal::Write,
    ledger::{Act, Kind},
    sql,
    store::{
        Tx,
        requests::{Attempt, Done, Made},
    },
};
use uuid::Uuid;

use super::{ScopePermit, indexing};
use crate::index::Marks;

const IN_ONE_ACT: usize = 100;

/// For a member, from a scope that is locked. Returns how many were there.
pub(super) async fn remove(permit: &ScopePermit<Write>, tx: &mut Tx, ids: &[Uuid]) -> Result<usize> {
    let count = unless_held(tx, permit.scope(), ids, &permit.held().await?).await?;
    let act = |some: &[Uuid]| Act::new(Kind::MemoryDeletion, permit.scope()).ids(some.iter().copied());
    Act::record_all(tx, ids.chunks(IN_ONE_ACT).map(act).collect()).await.map(|()| count)
}

/// After a restore. A scope that has none of them is left alone, since locking one makes it.
pub async fn again(tx: &mut Tx, act: &Act, held: &[Uuid]) -> Result<()> {
    let known = sql::query_scalar!(
        "SELECT id FROM retrieval.memories WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)",
        tx.tenant(),
        act.id,
        &act.ids,
    );
    let known = known.fetch_all(&mut **tx).await?;
    if known.is_empty() {
        return Ok(());
    }
    Marks::lock_memories(tx, act.id).await?;
    unless_held(tx, act.id, &known, held).await.map(drop)
}

/// From a scope that is locked. Returns how many were there.
pub async fn unless_held(tx: &mut Tx, scope: Uuid, ids: &[Uuid], held: &[Uuid]) -> Result<usize> {
    let removed = sql::query!(
        r#"WITH found AS MATERIALIZED (
               SELECT id, state, sequence, successor_id, retrieval.is_held(m, $4) AS held FROM retrieval.memories m
               WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)),
           kept AS (UPDATE retrieval.memories SET state = MEMORY_STATE_HELD(), sequence = NULL, successor_id = NULL
                    WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY (ARRAY(SELECT id FROM found WHERE held))),
           gone AS (DELETE FROM retrieval.memories
                    WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY (ARRAY(SELECT id FROM found WHERE NOT held)))
           SELECT id AS "id!", sequence, successor_id FROM found WHERE NOT (held AND state = MEMORY_STATE_HELD())"#,
        tx.tenant(),
        scope,
        ids,
        held,
    );
    let removed = removed.fetch_all(&mut **tx).await?;
    let successors = HashMap::<_, _>::from_iter(removed.iter().filter_map(|row| Some((row.id, row.successor_id?))));
    bridge(tx, scope, &successors).await?;
    indexing::remove(tx, scope, removed.iter().filter_map(|row| row.sequence).collect()).await.map(|()| removed.len())
}

/// What a removed memory superseded is now superseded by its successor, so that no line of wordings has a gap.
async fn bridge(tx: &mut Tx, scope: Uuid, successors: &HashMap<Uuid, Uuid>) -> Result<()> {
    if successors.is_empty() {
        return Ok(());
    }
    let last = |id: &Uuid| iter::successors(Some(id), |id| successors.get(id)).last().copied().unwrap_or(*id);
    let (removed, heirs): (Vec<_>, Vec<_>) = successors.keys().map(|id| (*id, last(id))).unzip();
    sql::query!(
        "UPDATE retrieval.memories SET successor_id = ($4::uuid[])[array_position($3::uuid[], successor_id)]
         WHERE tenant_id = $1 AND scope_id = $2 AND successor_id = ANY ($3)",
        tx.tenant(),
        scope,
        &removed,
        &heirs,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// With all that it superseded. It may have expired, or have sources that the caller can no longer read. Another
/// member's candidate is not there.
pub(super) async fn delete(permit: &ScopePermit<Write>, attempt: Attempt, id: Uuid) -> Result<bool> {
    let delete = async |tx: &mut Tx| {
        let found = sql::query_scalar!(
            r#"WITH RECURSIVE wordings AS (
               SELECT id FROM retrieval.memories
               WHERE tenant_id = $1 AND scope_id = $2 AND id = $3 AND state <> MEMORY_STATE_HELD()
                 AND retrieval.is_shown_to($4, state, writer_ids || awaited_ids)
               UNION ALL SELECT m.id FROM wordings w
               JOIN retrieval.memories m ON m.tenant_id = $1 AND m.scope_id = $2 AND m.successor_id = w.id)
           SELECT id AS "id!" FROM wordings"#,
            permit.tenant,
            permit.scope(),
            id,
            permit.member,
        );
        let found = found.fetch_all(&mut **tx).await?;
        if found.is_empty() {
            return Ok(Made::NOTHING.into());
        }
        let count = remove(permit, tx, &found).await?;
        Ok(Done::with(permit.event(tx, Action::MemoryDelete).count(count)).made(Made::id(id)))
    };
    Ok(permit.once(attempt, delete).await?.number != Made::NOTHING.number)
}

/// The scopes that have a memory from these entries or, with none named, from any of the conversation.
pub(super) async fn sourced_scopes(
    tx: &mut Tx,
    conversation: Uuid,
    sequences: Option<&[i64]>,
) -> Result<BTreeSet<Uuid>> {
    let scopes = sql::query_scalar!(
        r#"SELECT scope_id AS "id!" FROM retrieval.memory_entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3)
           UNION SELECT scope_id FROM retrieval.memory_entries WHERE tenant_id = $1 AND conversation_id = $2 AND $3 IS NULL"#,
        tx.tenant(),
        conversation,
        sequences,
    );
    Ok(scopes.fetch_all(&mut **tx).await?.into_iter().collect())
}

/// From a scope that is locked: all that came from these entries or, with none named, all that came from the
/// conversation and was never approved. It returns them.
pub(super) async fn withdraw(
    tx: &mut Tx,
    scope: Uuid,
    conversation: Uuid,
    sequences: Option<&[i64]>,
    held: &[Uuid],
) -> Result<Vec<Uuid>> {
    let found = sql::query_scalar!(
        r#"SELECT memory_id AS "id!" FROM retrieval.memory_entries
           WHERE tenant_id = $1 AND scope_id = $2 AND conversation_id = $3 AND sequence = ANY ($4)
           UNION SELECT memory_id FROM retrieval.memory_entries e
                 WHERE tenant_id = $1 AND scope_id = $2 AND conversation_id = $3 AND $4 IS NULL
                   AND (SELECT awaited_ids <> '{}' FROM retrieval.memories WHERE tenant_id = $1 AND scope_id = $2 AND id = e.memory_id)"#,
        tx.tenant(),
        scope,
        conversation,
        sequences,
    );
    let found = found.fetch_all(&mut **tx).await?;
    let count = take_back(tx, scope, &found, held).await?;
    note_withdrawal(tx, scope, count).await.map(|()| found)
}

/// From a scope that is locked. What they had superseded is active again.
pub async fn take_back(tx: &mut Tx, scope: Uuid, ids: &[Uuid], held: &[Uuid]) -> Result<usize> {
    let count = unless_held(tx, scope, ids, held).await?;
    let restored = sql::query_scalar!(
        "UPDATE retrieval.memories SET state = MEMORY_STATE_ACTIVE(), successor_id = NULL, version = version + 1
         WHERE tenant_id = $1 AND scope_id = $2 AND successor_id = ANY ($3) RETURNING id",
        tx.tenant(),
        scope,
        ids,
    );
    let restored = restored.fetch_all(&mut **tx).await?;
    indexing::add(tx, scope, &restored).await.map(|()| count)
}

/// For a conversation or a project that is deleted, and whose scope is locked. The caller empties its index.
pub async fn of_deleted(tx: &mut Tx, deleted: Uuid, held: &[Uuid]) -> Result<()> {
    for scope in sourced_scopes(tx, deleted, None).await? {
        Marks::lock_memories(tx, scope).await?;
        withdraw(tx, scope, deleted, None, held).await?;
    }
    let removed = sql::query!(
        "WITH unset AS (DELETE FROM retrieval.memory_settings WHERE tenant_id = $1 AND scope_id = $2),
              uncounted AS (DELETE FROM retrieval.recall_days WHERE tenant_id = $1 AND scope_id = $2),
              kept AS (UPDATE retrieval.memories m SET state = MEMORY_STATE_HELD(), sequence = NULL, successor_id = NULL
                       WHERE tenant_id = $1 AND scope_id = $2 AND retrieval.is_held(m, $3))
         DELETE FROM retrieval.memories m WHERE tenant_id = $1 AND scope_id = $2 AND NOT retrieval.is_held(m, $3)",
        tx.tenant(),
        deleted,
        held,
    );
    let count = removed.execute(&mut **tx).await?.rows_affected();
    note_withdrawal(tx, deleted, count as usize).await
}

pub async fn note_withdrawal(tx: &mut Tx, scope: Uuid, count: usize) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    Event::new(tx, Actor::Service, Action::MemoryWithdraw, Resource::Memories(scope)).count(count).record(tx).await
}
