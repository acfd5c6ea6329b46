//! Removing memories. Foreign keys remove a memory's links and the rows that list its cited entries. Its vectors are
//! removed with its passages.
//!
//! A memory under a legal hold is not deleted: it is taken out of the index and gets the state `HELD`. No read returns
//! it, and it is removed when the hold is released.

use std::{
    collections::{BTreeSet, HashMap},
    iter,
};

use custody_runtime::{
    Result,
    peers::journal::{Write, Writes},
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{ScopePermit, indexing, key::Named};
use crate::index::Marks;

const IN_ONE_ACT: usize = 100;

/// Removes memories at a member's request, and records that in the ledger. The scope must be locked. Returns how many
/// existed.
pub(super) async fn remove(permit: &ScopePermit<impl Writes>, tx: &mut Tx, ids: &[Uuid]) -> Result<usize> {
    let count = unless_held(tx, permit.scope(), ids, &permit.held().await?).await?;
    let act = |some: &[Uuid]| Act::new(Kind::MemoryDeletion, permit.scope()).ids(some.iter().copied());
    Act::record_all(tx, ids.chunks(IN_ONE_ACT).map(act).collect()).await.map(|()| count)
}

/// Repeats, after a restore, a deletion that the ledger recorded. It leaves alone a scope that has none of those
/// memories, since locking a scope creates it.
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

/// Removes memories from a locked scope, or only hides those that a hold covers. Returns how many existed.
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

/// Closes the gaps in chains of successors. Whatever a removed memory had superseded is now superseded by that memory's
/// own successor.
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

/// Deletes a memory and every memory that it superseded, and returns whether it existed. This works even if the memory
/// has expired, or came from something that the caller can no longer read. Another member's candidate counts as
/// missing.
pub(super) async fn delete(permit: &ScopePermit<Write>, attempt: Attempt, named: &Named) -> Result<bool> {
    let delete = async |tx: &mut Tx| {
        let Some(id) = named.id(tx, permit.scope()).await? else { return Ok(Made::NOTHING.into()) };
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

/// Returns the scopes that have a memory which cites these entries or, given `None`, any entry of the conversation.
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

/// Withdraws, from a locked scope, every memory that cites these entries. Given `None`, it withdraws every memory that
/// cites the conversation and was never fully approved. Returns their ids.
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

/// Removes memories from a locked scope, and makes the ones that they had superseded active again. Returns how many it
/// removed.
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

/// Removes the memories that must not outlive a deleted conversation or project, whose scope must be locked. The caller
/// then empties that scope's index.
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
