//! The local fleet, with real stores. The contract tests cover it with real services.

mod lifecycle;
mod objects;
mod postgres;
mod services;
mod valkey;

use std::{
    fs::{self, Permissions},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    thread,
};

use anyhow::Result;
use custody_local_fleet::{LocalFleet, Options};
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;

/// A folder for a fleet, which other users cannot open and whose name is awkward to quote. Dropping it stops the fleet.
struct Site {
    parent: TempDir,
}

impl Site {
    fn new() -> Result<Self> {
        Ok(Self { parent: tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()? })
    }

    fn dir(&self) -> PathBuf {
        self.parent.path().join(r#"it's a "fleet" & 100% $HOME+é #1? {1...4}\"#)
    }

    /// Brings a fleet up with scripts in place of the services. None of them serves, and the one for audit exits, which
    /// makes `up` stop waiting.
    async fn up_with_stand_ins(&self, s3: bool) -> Result<LocalFleet> {
        let script = r#"case "$1 $2" in
            "audit serve") exit 1 ;;
            *serve) exec /bin/sleep 600 ;;
        esac"#;
        fs::create_dir_all(self.dir())?;
        fs::write(self.dir().join("service"), script)?;
        match LocalFleet::up(self.dir(), Options { model: false, s3, ..Options::new("/bin/sh") }).await {
            Err(error) if error.to_string().starts_with("audit has exited") => LocalFleet::open(self.dir()),
            outcome => outcome,
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let Ok(fleet) = LocalFleet::open(self.dir()) else { return };
        let down = move || tokio::runtime::Runtime::new()?.block_on(fleet.down());
        thread::spawn(down).join().expect("down does not panic").expect("the fleet stops");
    }
}

struct Stores {
    fleet: LocalFleet,
    _site: Site,
}

impl Stores {
    async fn up() -> Result<Self> {
        let site = Site::new()?;
        Ok(Self { fleet: LocalFleet::up_stores(site.dir()).await?, _site: site })
    }

    async fn connect(&self, role: &str) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.database_url(role)).await?)
    }

    /// Runs the statements on a new connection.
    async fn run(&self, role: &str, statements: &'static str) -> Result<()> {
        sqlx::raw_sql(statements).execute(&mut self.connect(role).await?).await?;
        Ok(())
    }

    async fn text(&self, role: &str, query: &'static str) -> Result<String> {
        Ok(sqlx::query_scalar(query).fetch_one(&mut self.connect(role).await?).await?)
    }
}

impl Deref for Stores {
    type Target = LocalFleet;

    fn deref(&self) -> &LocalFleet {
        &self.fleet
    }
}
