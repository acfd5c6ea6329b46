//! Makes a backup. The dump and the list of objects come from one database snapshot, and no object is removed until
//! they are copied.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_compression::tokio::write::GzipEncoder;
use chrono::{Datelike, Utc};
use custody_objects::ledger::{Keys, first_erasures};
use custody_proto::fleet::v1::BackupRecord;
use custody_runtime::store::BACKUP_LOCK;
use futures::{StreamExt, stream};
use object_store::ObjectStoreExt;
use sqlx::PgConnection;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::InspectWriter;
use uuid::Uuid;

use super::{
    Backup, DUMP, List, Manifest, Place, Recipient,
    copy::Copier,
    manifest::{BACKUPS, FORMAT, LedgerCopy, MANIFEST, OBJECTS, file_path},
    prune, sealing,
};
use crate::{
    Stores, catalog, keys,
    ledger::{self, Source},
    tenant,
};

pub struct Request<'a> {
    pub place: &'a Place,

    pub recipients: &'a [Recipient],
    /// How long until it expires.
    pub keep: Option<Duration>,
}

pub struct Made {
    pub backup: Backup,
    /// How many objects were copied, because the place did not have them.
    pub copied: usize,
}

/// Backs up the tenant with this name, or every tenant if no name is given.
pub async fn make(stores: &Stores, request: Request<'_>, tenant: Option<&str>) -> Result<Made> {
    let mut database = stores.connect().await?;
    let tenant = match tenant {
        Some(name) => Some(tenant::require_served(&mut database, name).await?.id),
        None => None,
    };
    lock(&mut database).await?;
    let made = write(stores, &mut database, &request, tenant, false).await;
    if made.is_err() {
        // Clean up the partial backup. If that fails too, its record stays, and the next pruning removes what is left.
        drop(database);
        _ = prune::remove(stores, request.place, |_, _| false).await;
    }
    made
}

/// Takes the backup locks. Until the connection closes, no service removes an object, and no other backup or pruning
/// runs.
pub(crate) async fn lock(database: &mut PgConnection) -> Result<()> {
    prune::lock(database).await?;
    sqlx::query("SELECT pg_advisory_lock($1)").bind(BACKUP_LOCK).execute(database).await?;
    Ok(())
}

/// Writes a backup and registers it in the ledger. `database` must already hold the backup locks.
pub(crate) async fn write(
    stores: &Stores,
    database: &mut PgConnection,
    request: &Request<'_>,
    tenant_id: Option<Uuid>,
    for_hold: bool,
) -> Result<Made> {
    let Request { place, recipients, keep } = *request;
    let postgres = stores.require_matching("pg_dump", database).await?;
    let keys = stores.require_ledger(database).await?;
    let earlier = fitting_backups(stores, database, keys, place, recipients).await?;
    let time = Utc::now();
    // A protobuf timestamp cannot go past the year 9999.
    let expiry =
        |keep| time.checked_add_signed(chrono::TimeDelta::from_std(keep).ok()?).filter(|time| time.year() < 9999);
    let manifest = Manifest {
        format: FORMAT,
        release: env!("CARGO_PKG_VERSION").to_owned(),
        time,
        id: Uuid::now_v7(),
        expire_time: keep.map(|keep| expiry(keep).context("--keep is too long")).transpose()?,
        tenant_id,
        for_hold,
        recipients: sealing::names(recipients),
        postgres: Some(postgres),
        schema: Some(catalog::schema_digest(database).await?),
        ..Default::default()
    };
    let mut backup = Backup { place: place.clone(), manifest, identities: Default::default() };
    // Register before reading anything, so that the receipt of an erasure that ends meanwhile lists this backup.
    ledger::register(stores, keys, &BackupRecord { complete: false, ..backup.record() }).await?;
    let previous = earlier.iter().find(|one| one.manifest.tenant_id == tenant_id);
    let copier = Copier { place, id: backup.manifest.id, recipients, previous };
    let copied = fill(stores, database, &copier, keys, &mut backup.manifest).await?;
    ledger::register(stores, keys, &backup.record()).await?;
    Ok(Made { backup, copied })
}

/// Returns the place's existing backups. Fails unless a new backup may go there and share their objects.
pub(crate) async fn fitting_backups(
    stores: &Stores,
    database: &mut PgConnection,
    keys: Keys,
    place: &Place,
    recipients: &[Recipient],
) -> Result<Vec<Backup>> {
    let folders = Vec::from_iter(keys::views(database).await?.into_iter().map(|(folder, _)| folder));
    place.require_apart(&stores.settings, &folders)?;

    let top = place.store.list_with_delimiter(None).await?;
    let name = &place.name;
    let is_ours = top.common_prefixes.iter().all(|folder| [BACKUPS, OBJECTS].contains(&folder.as_ref()));
    let earlier = place.backups(&Default::default()).await?;
    ensure!(
        top.objects.is_empty() && is_ours || earlier.first().is_some_and(|newest| !newest.manifest.is_first_format()),
        "{name} is not empty; name a place that is new or empty, or that has this release's backups"
    );
    let own = Source::Store(stores.ledger.clone());
    let head = own.head(keys).await?;
    for Backup { manifest, .. } in &earlier {
        let copy = manifest
            .copy_of(keys)
            .with_context(|| format!("{name} has another fleet's backups; name another place"))?;
        ensure!(
            own.digest(keys, copy.position).await?.is_none_or(|digest| Some(digest) == copy.last_sha256)
                && head.is_none_or(|head| head.position >= copy.position),
            "a backup in {name} has a part of the ledger that the fleet has lost; name another place"
        );
        ensure!(
            manifest.recipients == sealing::names(recipients),
            "the backups in {name} share their objects, so they must have the same --recipient keys; name another place"
        );
    }
    Ok(earlier)
}

/// Writes the files, and the manifest last. Returns how many objects it copied.
async fn fill(
    stores: &Stores,
    database: &mut PgConnection,
    copier: &Copier<'_>,
    keys: Keys,
    manifest: &mut Manifest,
) -> Result<usize> {
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").execute(&mut *database).await?;
    let applied = ledger::Named::by(database).await?.position;
    let mut file = copier.place.write(file_path(manifest.id, DUMP), copier.recipients).await?;
    let dumping = (stores.bars.bytes)("Dumping the database");
    let out = InspectWriter::new(&mut file.out, |bytes: &[u8]| dumping.inc(bytes.len() as u64));
    dump(stores, database, manifest.tenant_id, out).await?;
    manifest.dump_sha256 = file.total().0;
    drop(dumping);
    let count = keys::open_named(database, manifest.tenant_id).await?;
    sqlx::raw_sql("COMMIT").execute(&mut *database).await?;

    let copying = (stores.bars.count)("Copying objects", count);
    let objects = copier.copy(List::Objects, &*stores.objects, keys::read(database), copying).await?;
    let has_held = sqlx::raw_sql("SELECT").execute(database).await;
    has_held.context("the connection broke, so objects may have been removed meanwhile")?;

    let own = Source::Store(stores.ledger.clone());
    let head = own.head(keys).await?.context("the ledger has gone")?;
    let records = ledger::registered(stores, keys).await?.into_iter().filter(|record| record.complete);
    let mut others = keys::in_folder(&*stores.ledger, &first_erasures()).await?;
    others.extend(records.map(|record| keys.backup(&record.id)));
    others.sort_by(|one, other| one.as_ref().cmp(other.as_ref()));
    let (before, after) = others.split_at(others.partition_point(|key| key.as_ref() < keys.segment(0).as_ref()));
    let all = before.iter().cloned().chain((1..=head.position).map(|at| keys.segment(at))).chain(after.iter().cloned());
    let copying = (stores.bars.count)("Copying the ledger", head.position as usize + others.len());
    let copy =
        copier.copy(List::Ledger, &*stores.ledger, stream::iter(all).map(|key| Ok(key.to_string())), copying).await?;

    let position = head.position;
    let epoch = head.epoch;
    let mark = head.mark;
    let last_sha256 = own.digest(keys, position).await?;
    manifest.ledger = Some(LedgerCopy { id: keys.0, applied, position, epoch, mark, last_sha256, list: copy.list });
    (manifest.object_list, manifest.missing) = (Some(objects.list), objects.missing + copy.missing);
    copier.place.store.put(&file_path(manifest.id, MANIFEST), serde_json::to_vec_pretty(manifest)?.into()).await?;
    Ok(objects.new)
}

/// Dumps what `database`'s transaction sees, and closes `out`. A tenant's dump includes the schemas, so that a later
/// release can still load it.
async fn dump(
    stores: &Stores,
    database: &mut PgConnection,
    tenant: Option<Uuid>,
    mut out: impl AsyncWrite + Unpin,
) -> Result<()> {
    let snapshot: String = sqlx::query_scalar("SELECT pg_export_snapshot()").fetch_one(&mut *database).await?;
    let Some(tenant) = tenant else {
        let index = tenant::INDEX.map(|table| format!("--exclude-table-data={table}"));
        stores.dump(&snapshot, &[&["--format=custom".to_owned()], &index[..]].concat(), &mut out).await?;
        return Ok(out.shutdown().await?);
    };
    let mut sql = GzipEncoder::new(out);
    stores.dump(&snapshot, &["--section=pre-data".to_owned()], &mut sql).await?;
    tenant::write_rows(database, tenant, false, &mut sql).await?;
    stores.dump(&snapshot, &["--section=post-data".to_owned()], &mut sql).await?;
    Ok(sql.shutdown().await?)
}
