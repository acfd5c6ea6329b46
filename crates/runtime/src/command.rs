//! A service's two commands, `migrate` and `serve`.

use std::{
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use clap::Parser;
use serde::de::DeserializeOwned;
use sqlx::migrate::Migrator;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    Role, audit,
    background::{self, Job},
    limits::Limits,
    peer::{self, Peer},
    server::Server,
    settings::{self, MigrationSettings, Peers, Settings, Tls, role_name},
    store::{self, Db, outbox, requests, schema},
    telemetry::Telemetry,
};

/// What makes one service differ from another. `S` is its `[service]` settings.
pub struct Service<S> {
    pub role: Role,
    pub migrations: Migrator,
    /// Makes the handlers and starts the service's own jobs.
    pub wire: fn(&Context, S) -> Result<Routes>,
}

/// What the runtime hands to a service.
pub struct Context {
    pub listen: SocketAddr,
    pub db: Db,
    pub limits: Arc<Limits>,
    pub tls: Tls,
    /// Cancelled when the drain begins. Streams and long waits must then end.
    pub shutdown: CancellationToken,
    /// A service that needs a store besides its database says here whether that answers.
    pub other_store: watch::Sender<bool>,
    peers: Peers,
}

impl Context {
    pub fn journal(&self) -> Result<Peer> {
        peer::connect("peers.journal", self.peers.journal.as_deref(), &self.tls)
    }

    pub fn spawn(&self, job: impl Job) {
        background::spawn(job, self.shutdown.clone());
    }
}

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

/// `arguments` come after the program's name.
pub fn main<S: DeserializeOwned + Default>(service: Service<S>, arguments: Vec<OsString>) -> ExitCode {
    let name = role_name(service.role);
    let command = Command::parse_from([format!("custody-{name}").into()].into_iter().chain(arguments));
    match run(command, service) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Settings may fail before there is a logger.
            let (timestamp, message) = (chrono::Utc::now(), format!("{name} cannot run: {error:#}"));
            eprintln!("{}", serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message }));
            ExitCode::FAILURE
        }
    }
}

fn run<S: DeserializeOwned + Default>(command: Command, service: Service<S>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Migrate { settings } => migrate(service, &settings).await,
            Command::Serve { settings } => serve(service, &settings).await,
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn migrate<S>(service: Service<S>, file: &Path) -> Result<()> {
    let MigrationSettings { tls, database } = settings::load(file)?;
    schema::migrate(&store::connect_options(&database, &tls, service.role)?, service.role, service.migrations).await
}

async fn serve<S: DeserializeOwned + Default>(service: Service<S>, file: &Path) -> Result<()> {
    let Settings { listen, drain, tls, database, peers, workloads, limits, telemetry, service: own } =
        settings::load::<Settings<S>>(file)?;
    limits.check()?;
    let (workloads, tls_config) = (settings::workloads(&workloads)?, tls.server()?);
    let telemetry = Telemetry::start(&role_name(service.role), &telemetry, &tls)?;

    let options = store::connect_options(&database, &tls, service.role)?;
    schema::check(&options, service.role, service.migrations).await?;
    let pool = |connections| Db::new(options.clone(), connections, service.role, limits.request_id_lifetime);
    // Readiness has a connection of its own, so that a busy pool does not read as a lost database.
    let (db, probe) = (pool(database.connections.get()), pool(1));

    let (shutdown, other_store) = (CancellationToken::new(), watch::Sender::new(true));
    let context = Context { listen, db, limits: Arc::new(limits), tls, shutdown, other_store, peers };
    if service.role != Role::Audit {
        let audit = peer::connect("peers.audit", context.peers.audit.as_deref(), &context.tls)?;
        context.spawn(audit::Relay::new(context.db.clone(), audit));
    }
    context.spawn(requests::Expiry(context.db.clone()));
    context.spawn(outbox::Depth::new(context.db.clone()));
    let routes = (service.wire)(&context, own)?;

    Server { drain, tls: tls_config, workloads, probe }.run(service.role, &context, routes).await?;
    let _ = tokio::time::timeout(Duration::from_secs(1), tokio::task::spawn_blocking(|| telemetry.flush())).await;
    Ok(())
}
