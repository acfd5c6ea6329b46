//! A service's two commands, `migrate` and `serve`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use custody_tls::Files;
use serde::de::DeserializeOwned;
use sqlx::migrate::Migrator;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    Role, Service,
    process::{
        serve::{Parts, Wire, serve},
        settings::{self, MigrationSettings, Own},
    },
    store::schema::Schema,
};

#[derive(Parser)]
#[command(version, about = "One of Custody's services")]
enum Command {
    /// Bring the schema up to this release, as the role that owns it
    Migrate {
        #[arg(long, value_name = "FILE")]
        settings: PathBuf,
    },
    /// Serve until SIGTERM or SIGINT, then drain
    Serve {
        #[arg(long, value_name = "FILE")]
        settings: PathBuf,
    },
}

/// Runs a service's `migrate` or `serve` command. `arguments` are those after the program's name.
pub fn main<S: DeserializeOwned + Default + 'static>(service: Service<S>, arguments: Vec<OsString>) -> ExitCode {
    let Service { role, migrations, counters, consumers, wire } = service;
    let load = |file: &Path| -> Result<Wire> {
        let Own { service } = settings::load::<Own<S>>(file)?;
        Ok(Box::new(move |context| wire(context, service)))
    };
    run_command(Parts { role, migrations, counters, consumers }, &load, arguments)
}

/// Parses and runs the command. It is not generic, so the runtime is compiled once and not again in each service.
#[inline(never)]
fn run_command(service: Parts, load: &dyn Fn(&Path) -> Result<Wire>, arguments: Vec<OsString>) -> ExitCode {
    let name = service.role.name();
    let command = Command::parse_from([format!("custody-{name}").into()].into_iter().chain(arguments));
    match run(command, service, load) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log("ERROR", &format!("{name} cannot run: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Writes a JSON log line directly, because `migrate` has no logger and `serve` has none until its settings are valid.
fn log(level: &str, message: &str) {
    eprintln!("{}", serde_json::json!({ "timestamp": chrono::Utc::now(), "level": level, "message": message }));
}

fn run(command: Command, service: Parts, load: &dyn Fn(&Path) -> Result<Wire>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let stop = stop_on_signal()?;
        match command {
            Command::Migrate { settings } => {
                let migrated = stop
                    .run_until_cancelled(migrate(service.role, service.migrations, settings::load(&settings)?))
                    .await;
                migrated.context("it was stopped before the migrations were done")?
            }
            Command::Serve { settings } => serve(service, settings::load(&settings)?, load(&settings)?, stop).await,
        }
    });
    runtime.shutdown_background();
    outcome
}

/// Returns a token that SIGTERM or SIGINT cancels. Call it first: a container's first process ignores any signal that
/// it has no handler for.
fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

async fn migrate(
    role: Role,
    migrations: Migrator,
    MigrationSettings { tls, database }: MigrationSettings,
) -> Result<()> {
    ensure!(
        !database.transaction_pooling,
        "database.transaction_pooling: migrations hold a session's lock, so connect to PostgreSQL itself"
    );
    let schema = Schema::new(role, migrations, &database);
    let connect =
        async || schema.connect_to_migrate(&database.server(&mut Files::default(), tls.as_ref(), role)?).await;
    let waiting = |cause: &str| log("WARN", &format!("waiting for the database: {cause}"));
    schema.migrate(&mut database.patiently(connect, waiting).await?).await?;
    log("INFO", "the schema is at this release");
    Ok(())
}
