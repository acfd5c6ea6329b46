//! Runs a command beside a throwaway PostgreSQL that has the services' roles and empty schemas.
//! The command gets the superuser's `DATABASE_URL`, and `PSQL`.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use custody_local_fleet::{LocalFleet, Tools};

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let mut command = Command::new(arguments.next().context("name a command to run")?);
    command.args(arguments).env("PSQL", Tools::install().await?.bin().join("psql"));
    let dir = tempfile::tempdir()?;
    let fleet = LocalFleet::up_stores(&dir).await?;
    let status = command.env("DATABASE_URL", fleet.database_url("postgres")).status();
    fleet.down().await?;
    Ok(if status?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
