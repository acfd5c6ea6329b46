//! The operator's side of the ledger: its copies, its register of backups, and the acts that have not reached it yet.

mod history;
mod mend;
mod source;

use anyhow::{Context, Result, ensure};
use custody_objects::{forgive_missing, ledger::Keys};
use custody_proto::fleet::v1::BackupRecord;
use custody_runtime::record::ledger::ACTS;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use prost::Message;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use crate::{AT_ONCE, SCHEMAS, Stores, backup::Place, keys};

pub(crate) use self::mend::Survey;
pub use self::{mend::Remedies, source::Source};

/// The ledger's id and position, as a database records them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Named {
    /// `None` for a database that is new, damaged, or of release 0.1.0.
    pub id: Option<Uuid>,
    pub position: i64,
}

impl Named {
    pub async fn by(database: &mut PgConnection) -> Result<Self> {
        let has_one = "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('journal.installation') AND attname = 'ledger_id')";
        if !sqlx::query_scalar::<_, bool>(has_one).fetch_one(&mut *database).await? {
            return Ok(Self::default());
        }
        let found =
            sqlx::query_as("SELECT ledger_id, position FROM journal.installation").fetch_optional(database).await?;
        Ok(found.map_or(Self::default(), |(id, position)| Self { id, position }))
    }
}

impl Stores {
    /// Returns the keys of the ledger that the running fleet uses. Fails if it has none, or if its store lacks it.
    pub(crate) async fn require_ledger(&self, database: &mut PgConnection) -> Result<Keys> {
        let keys = Keys(Named::by(database).await?.id.context(
            "this fleet has not run this release yet; migrate and start it first, or use the command of the release that it runs",
        )?);
        ensure!(
            keys::size(&*self.ledger, &keys.head()).await?.is_some(),
            "the fleet's ledger is not where --stores says; give it a section `[ledger]` like the journal's `[service.ledger]`"
        );
        Ok(keys)
    }
}

/// Returns the acts that are still in an outbox, each service's in order. It skips a missing schema, since a database
/// that is about to be replaced may be damaged.
pub(crate) async fn waiting(database: &mut PgConnection) -> Result<Vec<Vec<u8>>> {
    let rows = sqlx::query_scalar::<_, String>(
        "SELECT format('SELECT item, id, %L AS schema FROM %I.outbox WHERE consumer = $1', name, name)
         FROM unnest($1::text[]) AS name WHERE to_regclass(name || '.outbox') IS NOT NULL",
    );
    let rows = rows.bind(SCHEMAS).fetch_all(&mut *database).await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let query =
        format!("SELECT item FROM ({}) waiting ORDER BY schema <> 'journal', schema, id", rows.join(" UNION ALL "));
    Ok(sqlx::query_scalar(AssertSqlSafe(query)).bind(ACTS.consumer).fetch_all(database).await?)
}

pub(crate) async fn register(stores: &Stores, keys: Keys, record: &BackupRecord) -> Result<()> {
    let put = stores.ledger.put(&keys.backup(&record.id), record.encode_to_vec().into()).await;
    put.map(drop).context("cannot register the backup in the ledger")
}

/// Registers the place's backups that belong to this ledger and are not registered, as after the register was lost.
pub(crate) async fn register_place(stores: &Stores, keys: Keys, place: &Place) -> Result<()> {
    for backup in place.backups(&Default::default()).await? {
        let record = backup.record();
        if backup.manifest.copy_of(keys).is_some()
            && keys::size(&*stores.ledger, &keys.backup(&record.id)).await?.is_none()
        {
            register(stores, keys, &record).await?;
        }
    }
    Ok(())
}

pub(crate) async fn unregister(stores: &Stores, keys: Keys, id: &str) -> Result<()> {
    forgive_missing(stores.ledger.delete(&keys.backup(id)).await)
        .context("cannot remove a backup's record from the ledger")
}

/// Returns the records of the registered backups, oldest first.
pub(crate) async fn registered(stores: &Stores, keys: Keys) -> Result<Vec<BackupRecord>> {
    let listed = stream::iter(keys::in_folder(&*stores.ledger, &keys.backups()).await?);
    let found = listed.map(async |key| keys::get(&*stores.ledger, &key).await).buffered(AT_ONCE);
    found.try_filter_map(async |bytes| Ok(bytes.map(BackupRecord::decode).transpose()?)).try_collect().await
}

/// The fleet's registered backups, oldest first.
pub async fn backups(stores: &Stores) -> Result<Vec<BackupRecord>> {
    registered(stores, stores.require_ledger(&mut stores.connect().await?).await?).await
}

/// Unregisters a backup that the operator has removed by other means.
pub async fn forget(stores: &Stores, id: Uuid) -> Result<()> {
    let keys = stores.require_ledger(&mut stores.connect().await?).await?;
    let id = id.to_string();
    let is_known = keys::size(&*stores.ledger, &keys.backup(&id)).await?.is_some();
    ensure!(is_known, "no such backup is registered; `custody backup list` shows those that are");
    unregister(stores, keys, &id).await
}
