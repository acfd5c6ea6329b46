//! Restores one tenant, from its own backup or from the fleet's, into that fleet or another.
//!
//! Its rows commit together with notices that carry all its acts since the backup. The journal serves the tenant once
//! it has applied those.

use anyhow::{Context, Result, bail, ensure};
use chrono::TimeDelta;
use custody_proto::{
    date_time,
    fleet::v1::{Act, ActKind, RestoreNotice},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::io::{AsyncWriteExt, BufReader, DuplexStream};
use uuid::Uuid;

use super::{
    Tenant, fence,
    load::{Blocks, Load, column},
    require_erased, require_name,
    rows::DIRECTORY,
};
use crate::{
    Stores,
    backup::Backup,
    catalog,
    ledger::{self, Named, Remedies, Survey},
    restore::{self, Basis, Options, Restored, notice, objects},
};

/// The clock skew to allow between two fleets. Another fleet's backup has no position in this fleet's ledger, so acts
/// are chosen by time.
const CLOCK_MARGIN: TimeDelta = TimeDelta::minutes(5);

/// A restore that has been checked, and has changed nothing yet.
pub struct Plan<'a> {
    stores: &'a Stores,
    pub backup: &'a Backup,
    options: &'a Options,
    id: Uuid,
    pub name: String,
    /// Whether the fleet already has the tenant, whose data the restore will replace.
    pub replaces: bool,
    /// The survey of the backup's ledger, if that is not this fleet's ledger.
    foreign: Option<Survey>,
    basis: Basis,
}

impl<'a> Plan<'a> {
    /// Plans a restore from the first of `backups` that has the tenant. `names` are its name, and a new name if any.
    pub async fn new(
        stores: &'a Stores,
        backups: &'a [Backup],
        names: (&str, Option<&str>),
        options: &'a Options,
    ) -> Result<Self> {
        let (name, new_name) = names;
        let mut database = stores.connect().await?;
        let keys = stores.require_ledger(&mut database).await?;
        Load::require_privilege(&mut database).await?;
        let here = Tenant::named(&mut database, name).await?.map(|tenant| tenant.id);
        let (backup, id) = find(stores, &mut database, backups, name, here).await?;
        let current = Tenant::with_id(&mut database, id).await?;
        let is_elsewhere = current.as_ref().is_some_and(|tenant| ["moved", "leaving"].contains(&&*tenant.state));
        if current.as_ref().is_some_and(Tenant::has_left) {
            require_erased(&mut database, id).await?;
        }
        let name = new_name.or(current.as_ref().map(|tenant| &*tenant.name)).unwrap_or(name).to_owned();
        require_name(&mut database, id, &name).await?;
        restore::check(stores, &mut database, backup).await?;

        let data = restore::named_by(backup);
        let live = Named::by(&mut database).await?;
        let mut survey = Survey::of(stores, data, live, Some(backup), &options.remedies).await?;
        survey.check_ids(backup, ledger::waiting(&mut database).await?, Some(id), &options.remedies).await?;
        let mut basis = survey.basis();
        let is_foreign = data.id != Some(keys.0);
        let replaces = current.is_some_and(|tenant| !tenant.has_left());
        // After a move, the acts are in the ledger of the fleet that it went to.
        let has_moved = of_tenant(survey.acts(Vec::new()), id).try_any(async |act| act.kind() == ActKind::Move).await?;
        if is_elsewhere || has_moved && !(is_foreign && replaces) {
            let loss =
                "the tenant moved to another fleet after this backup, and only that fleet's ledger has what followed";
            ensure!(
                options.remedies.accepts_loss,
                "nothing was restored, since {loss}. Restore it there, move it back, or use a later backup. If that fleet is lost, \
                 give --accept-ledger-loss"
            );
            basis.loss = Some(loss.to_owned());
        }
        options.held.check(stores, &mut database, backup, Some(id)).await?;
        let foreign = is_foreign.then_some(survey);
        Ok(Self { stores, backup, options, id, name, replaces, foreign, basis })
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    /// Carries out the restore. Also returns the tenant's number of objects, and whether it is being served yet.
    pub async fn run(&self) -> Result<(Restored, usize, bool)> {
        let stores = self.stores;
        let backup = self.backup;
        let id = self.id;
        let mut database = self.stores.connect().await?;
        fence::raise(stores, &mut database, id).await?;
        let held = self.options.held.keep(stores, &mut database, backup, Some(id)).await?;
        let added = objects::Added::new()?;
        let loaded = async {
            let count = added.copy_from(stores, backup, Some(id)).await?;
            self.load(&mut database, held.is_none()).await.map(|()| count)
        };
        let count = match loaded.await {
            Ok(count) => count,
            Err(error) => return Err(added.take_back(stores, error.context("the tenant is as it was")).await),
        };
        sqlx::raw_sql("COMMIT")
            .execute(&mut database)
            .await
            .context("the tenant may not be restored; run this again")?;
        if self.foreign.is_some() {
            let record = custody_proto::fleet::v1::BackupRecord { tenant_id: id.to_string(), ..backup.record() };
            ledger::register(stores, stores.require_ledger(&mut database).await?, &record).await?;
        }
        let removed = objects::remove_later(stores, &mut database, objects::listed(backup, Some(id)), Some(id)).await;
        let removed_objects = removed.context("the tenant is restored, but later objects remain; run this again")?;
        let is_served = fence::lower(stores, &mut database, id, fence::IS_SERVED).await?;
        Ok((Restored { removed_objects, held: held.unwrap_or_default() }, count, is_served))
    }

    /// Loads the tenant's rows and queues the notices, in a transaction that it leaves for the caller to commit.
    async fn load(&self, database: &mut PgConnection, held_discarded: bool) -> Result<()> {
        let stores = self.stores;
        let backup = self.backup;
        let with_trail = !self.replaces;
        // Read the outboxes before the ledger. An act leaves its outbox only once it is in the ledger, so none is
        // missed.
        let waiting = ledger::waiting(database).await?;
        let live = Named::by(database).await?;
        let remedies = &self.options.remedies;
        let accepts_loss = self.options.remedies.accepts_loss;
        let own = match self.foreign {
            None => Survey::of(stores, restore::named_by(backup), live, Some(backup), remedies).await?,
            Some(_) => {
                let from_the_start = Named { position: 0, ..live };
                Survey::of(stores, from_the_start, live, None, &Remedies { accepts_loss, sources: Vec::new() }).await?
            }
        };
        let since = self.foreign.as_ref().map(|_| backup.manifest.time - CLOCK_MARGIN);
        let ledger_lost = self.basis.loss.is_some() || own.loss.is_some();
        // Carry the current holds over, since the ledger may lack them and the rows are about to be replaced.
        let holds = match self.foreign.is_some() || ledger_lost {
            true => restore::held::holds(database, Some(self.id)).await?,
            false => Vec::new(),
        };

        Load::begin(database).await?;
        let load = Load { tenant: self.id, name: &self.name, with_trail };
        read_sql(stores, backup, &["--data-only"], async |sql| load.run(database, sql).await).await?;
        let last = RestoreNotice {
            tenant_id: self.id.to_string(),
            order_id: Uuid::now_v7().to_string(),
            ledger_lost,
            unindexed: true,
            with_trail,
            held_discarded,
            ..self.options.notice(Some(backup), &self.basis)
        };
        if let Some(foreign) = &self.foreign {
            hand_over(database, &last, of_tenant(foreign.acts(Vec::new()), self.id), true).await?;
        }
        // This fleet's acts are later than the other fleet's, so they are recorded again after those.
        let acts = of_tenant(own.acts(waiting), self.id);
        let is_wanted = |act: &Act| act.kind() == ActKind::Erasure || act.time.and_then(date_time) > since;
        hand_over(database, &last, acts.try_filter(|act| std::future::ready(is_wanted(act))), self.foreign.is_some())
            .await?;
        hand_over(database, &last, stream::iter(holds).map(Ok), true).await?;
        sqlx::raw_sql(AssertSqlSafe(notice::statement(&last))).execute(database).await?;
        Ok(())
    }
}

fn of_tenant(acts: impl Stream<Item = Result<Act>>, tenant: Uuid) -> impl Stream<Item = Result<Act>> {
    let tenant = tenant.to_string();
    acts.try_filter(move |act| std::future::ready(act.tenant_id == tenant))
}

/// Queues the acts as notices for the journal. Moves and restores are left out, since the tenant is to be served here.
async fn hand_over(
    database: &mut PgConnection,
    last: &RestoreNotice,
    acts: impl Stream<Item = Result<Act>>,
    unrecorded: bool,
) -> Result<()> {
    let acts = acts.try_filter_map(async |act| {
        Ok((!matches!(act.kind(), ActKind::Move | ActKind::Restore)).then(|| act.encode_to_vec()))
    });
    let mut chunks = std::pin::pin!(acts.try_chunks(notice::MOST_ACTS));
    while let Some(acts) = chunks.try_next().await.map_err(|failed| failed.1)? {
        sqlx::raw_sql(AssertSqlSafe(String::from_iter(notice::of_acts(last, &acts, unrecorded))))
            .execute(&mut *database)
            .await?;
    }
    Ok(())
}

/// Streams a backup's SQL to `read`, which must read all of it. It fails unless the SQL was complete.
async fn read_sql<T>(
    stores: &Stores,
    backup: &Backup,
    options: &[&str],
    read: impl AsyncFnOnce(BufReader<DuplexStream>) -> Result<T>,
) -> Result<T> {
    let (mut out, sql) = tokio::io::duplex(1 << 20);
    let write = async {
        restore::write_sql(stores, backup, options, &mut out).await?;
        anyhow::Ok(out.shutdown().await?)
    };
    tokio::try_join!(write, read(BufReader::new(sql))).map(|((), found)| found)
}

/// Returns the first backup that has the tenant, and the tenant's id. It matches by name, or by `here`, which is the id
/// that the name has in this fleet.
async fn find<'a>(
    stores: &Stores,
    database: &mut PgConnection,
    backups: &'a [Backup],
    name: &str,
    here: Option<Uuid>,
) -> Result<(&'a Backup, Uuid)> {
    stores.require_matching("pg_restore", database).await?;
    let schema = catalog::schema_digest(database).await?;
    for backup in backups {
        let search = async |sql| {
            let mut blocks = Blocks::new(sql);
            let mut found = None;
            while let Some((table, columns)) = blocks.next().await? {
                while let Some(fields) = blocks.row().await? {
                    if table == DIRECTORY {
                        let id = Uuid::try_parse_ascii(fields[column(&columns, "id")?])?;
                        let has_name = fields[column(&columns, "name")?] == name.as_bytes();
                        let has_left = column(&columns, "state")
                            .is_ok_and(|state| super::LEFT_STATES.map(str::as_bytes).contains(&fields[state]));
                        found = if !has_left && (Some(id) == here || has_name && found.is_none()) {
                            Some(id)
                        } else {
                            found
                        };
                    }
                }
            }
            Ok(found)
        };
        let options = ["--data-only", "--schema=journal", "--table=tenants"];
        let Some(id) = read_sql(stores, backup, &options, search).await.context("nothing was restored")? else {
            continue;
        };
        ensure!(
            backup.manifest.schema.as_ref() == Some(&schema),
            "the backup is of another release's schemas; restore it into a new fleet of this release with `custody restore \
             --whole-fleet`, which migrates it, and back the tenant up from there"
        );
        return Ok((backup, id));
    }
    bail!("no backup there has a tenant named {name}")
}
