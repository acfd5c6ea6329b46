//! What an operator does with the stores' own credentials, since no RPC dumps a store: backups, restores, moves of a tenant, the
//! privacy check, and the check of an erasure. Internal.

pub mod backup;
mod catalog;
mod keys;
pub mod ledger;
pub mod privacy;
pub mod restore;
pub mod tenant;
mod tools;
mod valkey;
pub mod verify;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use custody_objects::Settings as Bucket;
use indicatif::ProgressBar;
use object_store::ObjectStore;
use serde::Deserialize;
use sqlx::{Connection, PgConnection};
use url::Url;

use self::valkey::Valkey;

const SCHEMAS: [&str; 5] = ["journal", "retrieval", "sandbox_snapshot", "audit", "credential_broker"];
/// How many objects are copied at once. None is over a few megabytes.
const AT_ONCE: usize = 8;

type Store = Arc<dyn ObjectStore>;

/// The file that `--stores` names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The database's URL, for a role that bypasses row-level security.
    database: String,
    objects: Bucket,
    /// The ledger's bucket, if the ledger is not kept with the objects.
    ledger: Option<Bucket>,
    /// `ledger_mirror` and `backups` give the credentials for their buckets, when a command names one by its URL.
    ledger_mirror: Option<Bucket>,
    backups: Option<Bucket>,
    valkey: Option<Valkey>,
    /// The folder of `pg_dump`, `pg_restore` and `psql`, if they are not on the path.
    tools: Option<PathBuf>,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        // Give only the line and the cause, since the parser's full message would quote the file.
        let settings: Self = toml::from_str(text).map_err(|error| {
            let before =
                error.span().map_or(0, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count());
            anyhow!("--stores is refused at line {}: {}", before + 1, error.message())
        })?;
        let url = Url::parse(&settings.database).ok().context("in --stores, `database` must be a postgres:// URL")?;
        let has_password = url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
        ensure!(!has_password, "other users could see a password in `database`; put it in PGPASSWORD or ~/.pgpass");
        Ok(settings)
    }

    /// Returns the settings for reaching `url`: those of the section with the same bucket, or else those of `objects`.
    fn reach(&self, url: Url) -> Bucket {
        let mut sections = [&self.backups, &self.ledger_mirror, &self.ledger].into_iter().flatten();
        let same = sections.find(|one| (one.url().scheme(), one.url().host()) == (url.scheme(), url.host()));
        same.unwrap_or(&self.objects).at(url)
    }
}

/// Makes the progress indicators for long work: a count out of a total, a count of bytes, or a spinner.
#[derive(Clone, Copy)]
pub struct Bars {
    pub count: fn(&'static str, usize) -> ProgressBar,
    pub bytes: fn(&'static str) -> ProgressBar,
    pub spinner: fn(&'static str) -> ProgressBar,
}

/// One fleet's stores.
pub struct Stores {
    pub settings: Settings,
    objects: Store,
    ledger: Store,
    bars: Bars,
}

fn open(bucket: &Bucket) -> Result<Store> {
    Ok(bucket.open(&mut Default::default())?.into())
}

impl Stores {
    pub fn open(settings: Settings, bars: Bars) -> Result<Self> {
        let objects = open(&settings.objects.clone().in_section("objects"))?;
        let ledger = settings.ledger.clone().map_or(Ok(objects.clone()), |own| open(&own.in_section("ledger")))?;
        Ok(Self { settings, objects, ledger, bars })
    }

    async fn connect(&self) -> Result<PgConnection> {
        let mut connection =
            PgConnection::connect(&self.settings.database).await.context("cannot connect to the database")?;
        let sees_all =
            sqlx::query_scalar::<_, bool>("SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user");
        ensure!(
            sees_all.fetch_one(&mut connection).await?,
            "the database's role must have BYPASSRLS or be a superuser, or it sees no rows"
        );
        // Turn the timeouts off, since the work grows with the data and holds a lock throughout. The time zone is fixed
        // because times are compared as text.
        sqlx::raw_sql(
            "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0; SET TimeZone = UTC",
        )
        .execute(&mut connection)
        .await?;
        Ok(connection)
    }
}

/// Returns how many of the five services have a connection to the database.
async fn connected_services(database: &mut PgConnection) -> Result<usize> {
    let count = sqlx::query_scalar::<_, i64>(
        "SELECT count(DISTINCT usename) FROM pg_stat_activity WHERE datname = current_database() AND usename = ANY ($1)",
    );
    Ok(count.bind(SCHEMAS.map(|schema| format!("custody_{schema}"))).fetch_one(database).await? as usize)
}
