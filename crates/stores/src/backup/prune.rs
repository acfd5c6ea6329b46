//! Removes backups. The manifest is removed first, so that a partly removed backup never looks complete. The record in
//! the ledger is removed last, so a backup that is not registered is really gone.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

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

/// The advisory lock that keeps backups and prunings apart. A pruning would delete the objects of a backup in progress.
const LOCK: i64 = i64::from_be_bytes(*b"cbackup2");

pub struct Pruned {
    pub ids: Vec<Uuid>,
    pub kept: usize,
    /// Of those that are kept, the copies that were made for a hold.
    pub kept_for_holds: Vec<Uuid>,
    pub objects: usize,
}

/// Takes the pruning lock, which is held until the connection closes.
pub(super) async fn lock(database: &mut PgConnection) -> Result<()> {
    sqlx::query("SELECT pg_advisory_lock($1)").bind(LOCK).execute(database).await?;
    Ok(())
}

/// What the fleet knows of a tenant's holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    None,
    Some,
    /// The fleet does not serve the tenant.
    Unknown,
}

/// Removes the backups that have expired, are older than `age` or are `named`. It also removes those that were made for
/// a hold which has ended, and the remains of any that was never finished.
pub async fn prune(stores: &Stores, place: &Place, age: Option<Duration>, named: Option<Uuid>) -> Result<Pruned> {
    let now = Utc::now();
    let is_old = |one: &Manifest| age.is_some_and(|age| (now - one.time).to_std().is_ok_and(|found| found > age));
    let goes = |one: &Manifest, holds| match (one.for_hold, named == Some(one.id)) {
        (true, is_named) => holds == Holds::None || is_named && holds == Holds::Unknown,
        (false, is_named) => is_named || is_old(one) || one.expire_time.is_some_and(|time| time <= now),
    };
    if named.is_some() {
        place.choose(named, &Default::default()).await?;
    }
    let pruned = remove(stores, place, goes).await?;
    let is_held = named.is_some_and(|id| pruned.kept_for_holds.contains(&id));
    ensure!(!is_held, "that backup was made for a legal hold, and its tenant still has one");
    Ok(pruned)
}

pub(super) async fn remove(stores: &Stores, place: &Place, goes: impl Fn(&Manifest, Holds) -> bool) -> Result<Pruned> {
    let mut database = stores.connect().await?;
    let name = &place.name;
    let keys = stores.require_ledger(&mut database).await?;
    lock(&mut database).await?;
    let _pruning = (stores.bars.spinner)("Pruning");
    let all = place.backups(&Default::default()).await?;
    let mut records = ledger::registered(stores, keys).await?;
    // Consider only the records of this place. A copy of a place has backups with the same ids, and removing those must
    // not unregister the originals.
    records.retain(|record| record.place == *name);
    let served = sqlx::query_as(
        "SELECT id, id IN (SELECT tenant_id FROM journal.holds) FROM journal.tenants WHERE state = 'open'",
    );
    let served = HashMap::<Uuid, bool>::from_iter(served.fetch_all(&mut database).await?);
    let holds = |one: &Manifest| match one.tenant_id.and_then(|tenant| served.get(&tenant)) {
        Some(true) => Holds::Some,
        Some(false) => Holds::None,
        None => Holds::Unknown,
    };
    ensure!(
        all.iter().all(|one| !one.manifest.is_first_format()),
        "{name} is one backup of release 0.1.0; remove it yourself"
    );
    ensure!(
        all.iter().all(|one| one.manifest.copy_of(keys).is_some()),
        "{name} has another fleet's backups, and only that fleet knows its holds; give its --stores, or remove them yourself"
    );
    // Something else may have folders with these names, and we must not empty those.
    ensure!(!all.is_empty() || !records.is_empty(), "{name} has no backups");
    let (gone, kept): (Vec<_>, Vec<_>) = all.iter().partition(|one| goes(&one.manifest, holds(&one.manifest)));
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

    let kept_for_holds = kept.iter().filter(|one| one.manifest.for_hold).map(|one| one.manifest.id).collect();
    let kept = HashSet::<_>::from_iter(kept.iter().map(|one| one.manifest.id.to_string()));
    for record in records.iter().filter(|record| !kept.contains(&record.id)) {
        ledger::unregister(stores, keys, &record.id).await?;
    }
    Ok(Pruned { ids, kept: kept.len(), kept_for_holds, objects })
}
