//! The commands that take the operator's own credentials for the stores, since no RPC dumps one.

pub mod backup;
mod catalog;
pub mod privacy;
pub mod restore;
mod valkey;
pub mod verify;

use std::{path::PathBuf, process::Stdio, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use custody_local_fleet::{LocalFleet, Service};
use object_store::ObjectStore;
use serde::Deserialize;
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

use self::valkey::Valkey;
use crate::{input::Input, target::Target};

#[derive(Args)]
pub struct Access {
    /// A TOML file that says how to reach the stores, for a fleet that is not local
    #[arg(long, value_name = "FILE", env = "CUSTODY_STORES")]
    stores: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// For a role that bypasses row-level security.
    database: String,
    objects: custody_objects::Settings,
    valkey: Option<Valkey>,
    /// The folder of `pg_dump`, `pg_restore` and `psql`, if they are not on the path.
    tools: Option<PathBuf>,
}

struct Stores {
    settings: Settings,
    objects: Arc<dyn ObjectStore>,
    local: Option<LocalFleet>,
}

impl Access {
    fn open(&self, target: &Target) -> Result<Stores> {
        let (text, local) = match &self.stores {
            Some(file) => (Input::from(file.clone().into_os_string()).read()?, None),
            None => {
                let fleet = target.local_fleet_in_use().context("for a fleet that is not local, give --stores")?;
                (fleet.store_settings()?, Some(fleet))
            }
        };
        // The parser's full message would quote the file.
        let settings: Settings =
            toml::from_str(&text).map_err(|error| anyhow!("--stores is refused: {}", error.message()))?;
        let url =
            url::Url::parse(&settings.database).ok().context("in --stores, `database` must be a postgres:// URL")?;
        let has_password = url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
        ensure!(!has_password, "other users could see a password in `database`; put it in PGPASSWORD or ~/.pgpass");
        let objects = settings.objects.open(&mut Default::default())?.into();
        Ok(Stores { settings, objects, local })
    }
}

impl Stores {
    async fn connect(&self) -> Result<PgConnection> {
        let mut connection =
            PgConnection::connect(&self.settings.database).await.context("cannot connect to the database")?;
        let sees_all =
            sqlx::query_scalar::<_, bool>("SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user");
        ensure!(
            sees_all.fetch_one(&mut connection).await?,
            "the database's role must be a superuser or have BYPASSRLS, or it sees no rows"
        );
        Ok(connection)
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.settings.tools.clone().unwrap_or_default().join(name));
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

fn schemas() -> [&'static str; 5] {
    Service::ALL.map(Service::schema)
}
