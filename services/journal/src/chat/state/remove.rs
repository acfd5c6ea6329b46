//! Removing records and spaces: by their member, by an order, and again after a restore.
//!
//! A trigger keeps a copy of every record that a hold covers.

use std::collections::HashSet;

use custody_runtime::{
    Result,
    input::text,
    lifecycle::Work,
    record::ledger::{Act, Kind},
    store::{Tx, column, requests::Done, sql},
};
use uuid::Uuid;

use super::space;
use crate::{access::state::OwnState, model::acts};

/// How many spaces an order removes in one transaction.
const AT_ONCE: u32 = 20;

/// Deletes some of a space's records, and records that in the restore ledger. `version` is the space's.
pub(super) async fn records(tx: &mut Tx, space: Uuid, version: i64, keys: &[&str]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    delete_records(tx, space, version, keys).await?;
    // A key that is gone already, such as one that has expired, can still be in a backup.
    let keys = keys.iter().map(|key| acts::name_key(space, key));
    Act::new(Kind::StateDeletion, space).ids(keys).numbers([version]).record(tx).await
}

async fn delete_records(tx: &mut Tx, space: Uuid, version: i64, keys: &[&str]) -> Result<()> {
    sql::query!(
        "DELETE FROM journal.state_records WHERE tenant_id = $1 AND space_id = $2 AND key = ANY ($3) AND version <= $4",
        tx.tenant(),
        space,
        &column(keys, |key| key.as_bytes()) as _,
        version,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Deletes one of the member's own spaces, and records that in the restore ledger.
pub(super) async fn own_space(tx: &mut Tx, own: &OwnState, name: &str) -> Result<Done> {
    let (found, _) = space::lock(tx, own, name, &[]).await?;
    if let Some(id) = found.id.or(found.forfeit) {
        spaces(tx, &[id]).await?;
        Act::new(Kind::StateDeletion, id).numbers([found.version]).record(tx).await?;
    }
    Ok(Done::default())
}

/// Deletes spaces that are locked, and returns how many records they had.
pub(super) async fn spaces(tx: &mut Tx, ids: &[Uuid]) -> Result<u64> {
    // The records go in a statement of their own, so that the trigger for holds still finds their spaces.
    let records =
        sql::query!("DELETE FROM journal.state_records WHERE tenant_id = $1 AND space_id = ANY ($2)", tx.tenant(), ids);
    let count = records.execute(&mut **tx).await?.rows_affected();
    sql::query!("DELETE FROM journal.state_spaces WHERE tenant_id = $1 AND id = ANY ($2)", tx.tenant(), ids)
        .execute(&mut **tx)
        .await?;
    Ok(count)
}

/// Removes a batch of the spaces that a parcel's erasure rule names, and returns whether there were any.
pub async fn for_parcel(work: &Work) -> Result<bool> {
    let named: Vec<(Uuid, i64)> = work.own("state_spaces", "id, version", AT_ONCE).await?;
    if named.is_empty() {
        return Ok(false);
    }
    let mut tx = work.begin().await?;
    // A space that has been written since may no longer match the rule. If it does, the next batch has it.
    let unchanged = sql::query_scalar!(
        "SELECT id FROM journal.state_spaces WHERE tenant_id = $1 AND (id, version) IN (SELECT * FROM unnest($2::uuid[], $3::bigint[]))
         ORDER BY id FOR UPDATE",
        tx.tenant(),
        &column(&named, |(id, _)| *id),
        &column(&named, |(_, version)| *version),
    );
    let unchanged = unchanged.fetch_all(&mut *tx).await?;
    let records = spaces(&mut tx, &unchanged).await?;
    work.tally(&mut tx, "state_records", records as usize).await?;
    work.tally(&mut tx, "state_spaces", unchanged.len()).await?;
    tx.commit().await.map(|()| true)
}

/// Applies a deletion that a restore lost.
pub async fn again(tx: &mut Tx, act: &Act) -> Result<()> {
    if act.ids.is_empty() {
        return spaces(tx, &[act.id]).await.map(drop);
    }
    let [version] = act.first_numbers()?;
    let keys = sql::query_scalar!(
        "SELECT key FROM journal.state_records WHERE tenant_id = $1 AND space_id = $2",
        tx.tenant(),
        act.id
    );
    let keys = keys.fetch_all(&mut **tx).await?.into_iter().map(text::stored).collect::<Result<Vec<_>>>()?;
    let deleted = HashSet::<_>::from_iter(&act.ids);
    let keys = keys.iter().map(String::as_str).filter(|key| deleted.contains(&acts::name_key(act.id, key)));
    delete_records(tx, act.id, version, &Vec::from_iter(keys)).await
}
