//! Removes backups. The manifest goes first, so none that is partly gone looks whole. The ledger's record goes last, so one that
//! is not registered is really gone.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, ensure};
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{
    DUMP, List, Manifest, Place,
    manifest::{BACKUPS, MANIFEST, OBJECTS, file_path},
};
use crate::{Stores, keys, ledger};

/// A pruning would take the objects of a backup that is being made, so the two take turns.
const TURN: i64 = i64::from_be_bytes(*b"cbackup2");

pub struct Pruned {
    pub ids: Vec<Uuid>,
    pub kept: usize,
    pub objects: usize,
}

/// Until the connection ends.
pub(super) async fn take_turn(database: &mut PgConnection) -> Result<()> {
    sqlx::query("SELECT pg_advisory_lock($1)").bind(TURN).execute(database).await?;
    Ok(())
}

/// Removes those that have expired or are older than `age`, those that were made for a hold which has ended, and what
/// is left of any that was never finished.
pub async fn prune(stores: &Stores, place: &Place, age: Option<Duration>) -> Result<Pruned> {
    let now = Utc::now();
    let is_old = |one: &Manifest| age.is_some_and(|age| (now - one.time).to_std().is_ok_and(|found| found > age));
    let goes = |one: &Manifest, held: &[Uuid]| match one.for_hold {
        true => one.tenant_id.is_some_and(|tenant| !held.contains(&tenant)),
        false => is_old(one) || one.expire_time.is_some_and(|time| time <= now),
    };
    remove(stores, place, goes).await
}

/// `goes` also gets the tenants that have a hold, or that this fleet cannot speak for.
pub(super) async fn remove(
    stores: &Stores,
    place: &Place,
    goes: impl Fn(&Manifest, &[Uuid]) -> bool,
) -> Result<Pruned> {
    let (mut database, name) = (stores.connect().await?, &place.name);
    let keys = stores.require_ledger(&mut database).await?;
    take_turn(&mut database).await?;
    let _pruning = (stores.bars.spinner)("Pruning");
    let (all, mut records) = (place.backups(&Default::default()).await?, ledger::registered(stores, keys).await?);
    // A copy of a place has the same backups, and removing those leaves the originals.
    records.retain(|record| record.place == *name);
    let held = sqlx::query_scalar(
        "SELECT id FROM unnest($1::uuid[]) AS named (id) WHERE id IN (SELECT tenant_id FROM journal.holds)
            OR id NOT IN (SELECT id FROM journal.tenants WHERE state = 'open')",
    );
    let tenants = Vec::from_iter(all.iter().filter_map(|one| one.manifest.tenant_id));
    let held: Vec<Uuid> = held.bind(tenants).fetch_all(&mut database).await?;
    ensure!(all.iter().all(|one| one.manifest.format > 1), "{name} is one backup of release 0.1.0; remove it yourself");
    // Whatever else has folders of these names is not ours to empty.
    ensure!(!all.is_empty() || !records.is_empty(), "{name} has no backups");
    let (gone, kept): (Vec<_>, Vec<_>) = all.iter().partition(|one| goes(&one.manifest, &held));
    let ids = Vec::from_iter(gone.iter().map(|one| one.manifest.id));
    for id in &ids {
        place.store.delete(&file_path(*id, MANIFEST)).await?;
    }

    let names = [MANIFEST, DUMP, List::Objects.file(), List::Ledger.file()];
    let files = kept.iter().flat_map(|one| names.map(|name| Ok(file_path(one.manifest.id, name).to_string())));
    keys::remove_others(&mut database, &*place.store, &[BACKUPS.into()], stream::iter(files)).await?;
    let listed = stream::iter(&kept).flat_map(|one| one.list(List::Objects).chain(one.list(List::Ledger)));
    let listed = listed.map_ok(|one| format!("{OBJECTS}/{}", one.key));
    let objects = keys::remove_others(&mut database, &*place.store, &[OBJECTS.into()], listed).await?;

    let kept = HashSet::<_>::from_iter(kept.iter().map(|one| one.manifest.id.to_string()));
    for record in records.iter().filter(|record| !kept.contains(&record.id)) {
        ledger::unregister(stores, keys, &record.id).await?;
    }
    Ok(Pruned { ids, kept: kept.len(), objects })
}
