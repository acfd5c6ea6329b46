//! The interface between a service and the runtime: `Service` and `Wired` come from the service, and `Context` from the
//! runtime.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context as _, Result};
use custody_proto::wire::server::Route;
use custody_tls::{Files, Identity, Reloading};
use sqlx::migrate::Migrator;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Role,
    background::{Job, Jobs},
    input::limits::Limits,
    lifecycle::{Coordinator, Remote, Steward},
    observe::{diagnostics::Diagnose, metrics::Counter},
    peers::peer::Peer,
    process::{reload::Reloads, tls::Tls},
    store::{
        Db,
        outbox::{QueueJob, QueueLoop},
    },
};

/// What makes one service differ from another. `S` is its `[service]` settings.
pub struct Service<S> {
    pub role: Role,
    pub migrations: Migrator,
    pub counters: &'static [Counter],
    /// The consumers of its outbox, other than those that the runtime adds (audit and the ledger).
    pub consumers: &'static [&'static str],
    /// Makes the handlers and starts the service's own jobs.
    pub wire: fn(&Context, S) -> Result<Wired>,
}

pub struct Wired {
    pub routes: Vec<Route>,
    pub diagnose: Box<dyn Diagnose>,
    pub steward: Arc<dyn Steward>,
    pub coordinator: Arc<dyn Coordinator>,
}

pub struct Context {
    pub listen: SocketAddr,
    pub db: Db,
    pub limits: Arc<Limits>,
    pub tls: Tls,
    pub identity: Reloading<Identity>,
    /// Cancelled when the drain begins. Streams and long waits must then end.
    pub shutdown: CancellationToken,
    pub(crate) other_store: watch::Sender<bool>,
    pub broker: Option<Peer>,
    pub(crate) journal: Option<Peer>,
    pub(crate) reloads: Reloads,
    pub(crate) jobs: Jobs,
}

impl Context {
    pub fn journal(&self) -> Result<Peer> {
        self.journal.clone().context("the journal is not its own peer")
    }

    pub fn coordinator(&self) -> Result<Arc<dyn Coordinator>> {
        Ok(Arc::new(Remote(self.journal()?)))
    }

    /// Marks the replica as not ready until `true` is sent on the returned channel. A service that needs a store
    /// besides its database reports there whether that store is reachable.
    pub fn await_store(&self) -> watch::Sender<bool> {
        self.other_store.send_replace(false);
        self.other_store.clone()
    }

    pub fn spawn(&self, job: impl Job) {
        self.jobs.spawn(job, self.shutdown.clone());
    }

    /// Starts a job that does the rows of its queue.
    pub fn serve_queue(&self, job: impl QueueJob) {
        self.spawn(QueueLoop { db: self.db.clone(), job });
    }

    /// Makes a value now, and again whenever a file that `make` read has changed. `section` names it in the log.
    pub fn reloading<T: Send + Sync + 'static>(
        &self,
        section: &'static str,
        make: impl Fn(&mut Files) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Reloading<T>> {
        self.reloads.add(section, make)
    }
}

/// Builds the routes that serve one handler through each of these generated servers.
#[macro_export]
macro_rules! routes {
    ($handler:expr, [$($server:ident),+ $(,)?]) => {{
        let handler = std::sync::Arc::new($handler.clone());
        Vec::from_iter([$($server::routes(&handler)),+].into_iter().flatten())
    }};
}
