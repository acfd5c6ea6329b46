//! Restores the whole fleet. The journal applies the ledger when it starts.
//!
//! Objects are added first and removed last, and the database changes in one transaction. So wherever a restore is
//! interrupted, the rows are all old or all new, and the objects that they name exist.

pub(crate) mod held;
pub(crate) mod notice;
pub(crate) mod objects;

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use async_compression::tokio::bufread::GzipDecoder;
use chrono::{DateTime, Utc};
use custody_objects::ledger::{INDEXED, UNINDEXED};
use custody_proto::{
    fleet::v1::{RestoreNotice, RestoreOutcome},
    timestamp,
};
use prost::Message;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufReader};
use tokio_util::io::InspectReader;

use crate::{
    SCHEMAS, Stores,
    backup::{self, Backup, DUMP},
    ledger::{self, Named, Remedies, Survey},
};

pub use self::held::Held;

pub struct Options {
    pub remedies: Remedies,
    /// Deletions that were made after this time are not replayed.
    pub undo_time: Option<DateTime<Utc>>,
    pub held: Held,
}

impl Options {
    /// Builds a restore's final notice, with the fields that a fleet's restore and a tenant's have in common.
    pub(crate) fn notice(&self, backup: Option<&Backup>, basis: &Basis) -> RestoreNotice {
        RestoreNotice {
            undo_time: self.undo_time.map(timestamp),
            ledger_lost: basis.loss.is_some(),
            data_time: backup.map(|backup| timestamp(backup.manifest.time)),
            outcome: RestoreOutcome::Restored.into(),
            ..Default::default()
        }
    }
}

#[derive(Default)]
pub struct Restored {
    pub removed_objects: usize,
    /// The backups that it made first, of the tenants that have a hold.
    pub held: Vec<Backup>,
}

/// Returns the names of the tenants that a restore has left with no active administrator.
pub async fn leaderless_tenants(stores: &Stores) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar("SELECT journal.tenants_without_administrator()")
        .fetch_all(&mut stores.connect().await?)
        .await?)
}

/// What the operator should know about the ledger that a restore relied on.
pub struct Basis {
    /// Why the ledger cannot be shown to be complete, if it cannot.
    pub loss: Option<String>,
    /// Set if a copy replaced the fleet's own ledger: the time at which that copy ends. Later acts are unknown.
    pub known_until: Option<DateTime<Utc>>,
    /// Whether the data is from release 0.1.0, which recorded only erasures.
    pub is_first_release: bool,
}

/// A restore that has been checked, and has changed nothing yet.
pub struct Plan<'a> {
    stores: &'a Stores,
    /// `None` for a database that the operator's own tools have restored.
    backup: Option<&'a Backup>,
    options: &'a Options,
    survey: Survey,
}

pub(crate) fn named_by(backup: &Backup) -> Named {
    backup.manifest.ledger.as_ref().map_or(Named::default(), |copy| Named { id: Some(copy.id), position: copy.applied })
}

/// Fails unless this server can load the backup, and every file matches its digest.
pub(crate) async fn check(stores: &Stores, database: &mut PgConnection, backup: &Backup) -> Result<()> {
    let server = stores.require_matching("pg_restore", database).await?;
    let made = backup.manifest.postgres.unwrap_or(server);
    ensure!(made <= server, "the backup is of PostgreSQL {made}, and a server of {server} cannot load it");
    backup.open_file(DUMP).await.context("nothing was restored")?;
    backup.check(stores.bars).await.context("nothing was restored")
}

impl<'a> Plan<'a> {
    pub async fn new(stores: &'a Stores, backup: Option<&'a Backup>, options: &'a Options) -> Result<Self> {
        let mut database = stores.connect().await?;
        if let Some(backup) = backup {
            require_privileges(&mut database).await?;
            check(stores, &mut database, backup).await?;
        }
        let live = Named::by(&mut database).await?;
        let mut survey = Survey::of(stores, backup.map_or(live, named_by), live, backup, &options.remedies).await?;
        if let Some(backup) = backup {
            let waiting = waiting(&mut database, live, &survey).await?;
            survey.check_ids(backup, waiting, None, &options.remedies).await?;
            options.held.check(stores, &mut database, backup, None).await?;
        }
        Ok(Self { stores, backup, options, survey })
    }

    pub fn basis(&self) -> Basis {
        self.survey.basis()
    }

    pub async fn require_stopped(&self) -> Result<()> {
        let in_use = crate::connected_services(&mut self.stores.connect().await?).await? > 0;
        ensure!(!in_use, "services are connected to the database; stop all five first");
        Ok(())
    }

    /// Carries out the restore. The services must be stopped.
    pub async fn run(&self) -> Result<Restored> {
        let stores = self.stores;
        let mut database = self.stores.connect().await?;
        let notice = self.options.notice(self.backup, &self.basis());
        let Some(backup) = self.backup else {
            self.survey.mend(stores).await?;
            let mark = format!(
                "UPDATE journal.installation SET mark = CASE mark WHEN {UNINDEXED} THEN mark ELSE {INDEXED} END"
            );
            sqlx::raw_sql(AssertSqlSafe(format!("{}{mark}", notice::statement(&notice))))
                .execute(&mut database)
                .await?;
            return Ok(Restored::default());
        };
        backup::lock(&mut database).await?;
        self.survey.mend(stores).await?;
        let held = self.options.held.keep(stores, &mut database, backup, None).await?;
        let live = Named::by(&mut database).await?;
        let mut acts = waiting(&mut database, live, &self.survey).await?;
        // Carry the current holds over, since the ledger may lack them and the database is about to be replaced.
        if self.survey.loss.is_some() || live.id != self.survey.keys.map(|keys| keys.0) {
            acts.extend(held::holds(&mut database, None).await?.iter().map(Message::encode_to_vec));
        }
        let mut ending = String::from_iter(notice::of_acts(&RestoreNotice::default(), &acts, true));
        ending += &notice::statement(&RestoreNotice { held_discarded: held.is_none(), ..notice });
        ending += &format!("UPDATE journal.installation SET mark = {UNINDEXED};\n");
        if self.survey.applied != named_by(backup).position {
            ending += &format!("UPDATE journal.installation SET position = {};\n", self.survey.applied);
        }

        let added = objects::Added::new()?;
        let loaded = async {
            added.copy_from(stores, backup, None).await?;
            self.load(backup, &ending).await
        };
        if let Err(error) = loaded.await {
            return Err(added.take_back(stores, error).await);
        }
        sqlx::raw_sql("ANALYZE").execute(&mut database).await?;
        let removed = objects::remove_later(stores, &mut database, objects::listed(backup, None), None).await;
        let removed_objects = removed.context("the database is restored, but later objects remain; run this again")?;
        Ok(Restored { removed_objects, held: held.unwrap_or_default() })
    }

    /// Replaces the schemas with the dump, and then runs `ending`. It uses one transaction, which commits only if all
    /// of the dump has been read.
    async fn load(&self, backup: &Backup, ending: &str) -> Result<()> {
        let mut psql = self.stores.tool("psql");
        psql.args([
            "--no-psqlrc",
            "--quiet",
            "--set=ON_ERROR_STOP=on",
            "--set=VERBOSITY=terse",
            "--dbname",
            &self.stores.settings.database,
        ]);
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().context("cannot run psql")?;
        let mut input = psql.stdin.take().context("cannot open a pipe")?;
        let fed = async move {
            let begin = format!(
                "BEGIN; SET client_min_messages = warning; DROP SCHEMA IF EXISTS {} CASCADE;\n",
                SCHEMAS.join(", ")
            );
            input.write_all(begin.as_bytes()).await?;
            write_sql(self.stores, backup, &[], &mut input).await?;
            anyhow::Ok(input.write_all(format!("{ending}COMMIT;\n").as_bytes()).await?)
        };
        let fed = fed.await;
        ensure!(psql.wait().await?.success(), "psql failed, and the database is as it was");
        fed.context("the database is as it was")
    }
}

/// Returns the acts that the database to be replaced has not yet written to the ledger, or none if it uses another
/// ledger.
async fn waiting(database: &mut PgConnection, live: Named, survey: &Survey) -> Result<Vec<Vec<u8>>> {
    let is_same = survey.keys.is_some_and(|keys| live.id == Some(keys.0));
    if is_same { ledger::waiting(database).await } else { Ok(Vec::new()) }
}

/// Writes a backup's dump as SQL. `options` are passed to pg_restore. They are ignored for a tenant's backup, which is
/// SQL already.
pub(crate) async fn write_sql(
    stores: &Stores,
    backup: &Backup,
    options: &[&str],
    out: &mut (impl AsyncWrite + Unpin),
) -> Result<()> {
    let loading = (stores.bars.bytes)("Loading the database");
    let dump = InspectReader::new(backup.open_file(DUMP).await?, |bytes: &[u8]| loading.inc(bytes.len() as u64));
    if backup.manifest.tenant_id.is_some() {
        tokio::io::copy(&mut GzipDecoder::new(BufReader::new(dump)), out).await?;
        return Ok(());
    }
    let (mut script, feeding) = stores.unpack(dump, options)?;
    tokio::try_join!(feeding, async { Ok(tokio::io::copy(&mut script, out).await?) }).map(drop)
}

/// Fails, naming the missing privileges, if the role cannot replace the schemas. A managed database has no superuser,
/// so this is checked before anything is stopped.
async fn require_privileges(database: &mut PgConnection) -> Result<()> {
    let lacking: Vec<String> = sqlx::query_scalar(
        "SELECT CASE WHEN to_regrole(owner) IS NULL THEN 'the SQL of `custody db bootstrap`'
                     ELSE format('GRANT %I TO %I WITH INHERIT TRUE, SET TRUE', owner, current_user) END
         FROM unnest($1::text[]) AS owner WHERE NOT coalesce(pg_has_role(to_regrole(owner), 'USAGE') AND pg_has_role(to_regrole(owner), 'SET'), false)
         UNION SELECT format('GRANT CREATE, TEMPORARY ON DATABASE %I TO %I', current_database(), current_user)
         WHERE NOT (has_database_privilege(current_database(), 'CREATE') AND has_database_privilege(current_database(), 'TEMPORARY'))
         ORDER BY 1",
    )
    .bind(SCHEMAS.map(|schema| format!("custody_{schema}_owner")))
    .fetch_all(database)
    .await?;
    ensure!(lacking.is_empty(), "the database's role may not replace the schemas; first apply {}", lacking.join("; "));
    Ok(())
}
