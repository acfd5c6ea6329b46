//! Readiness and liveness. A replica is ready while its stores answer and it is not stopping.

use std::time::Duration;

use tokio::sync::watch;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    Result, Role,
    background::{Job, Jobs, waiting},
    store::epoch,
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// Reports through `grpc.health.v1`. The service "" is readiness, and the service "liveness" is serving while no job is
/// stalled.
#[derive(Clone)]
pub(super) struct Health {
    pub reporter: HealthReporter,
    pub ready: watch::Sender<bool>,
}

impl Health {
    pub async fn report(&self, ready: bool) {
        self.ready.send_replace(ready);
        self.set("", ready).await;
    }

    async fn set(&self, service: &str, serves: bool) {
        let status = if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status(service, status).await;
    }
}

pub(super) struct Readiness {
    pub health: Health,
    pub is_writable: watch::Receiver<bool>,
    pub jobs: Jobs,
    pub is_alive: bool,
    pub other_store: watch::Receiver<bool>,
    pub role: Role,
}

impl Job for Readiness {
    const NAME: &'static str = "readiness";

    async fn round(&mut self) -> Result<()> {
        if self.is_alive != self.jobs.stalled().is_none() {
            self.is_alive = !self.is_alive;
            self.health.set("liveness", self.is_alive).await;
        }
        let database = *self.is_writable.borrow();
        // The journal stays ready during a restore, since the other services fetch from it the work that ends the
        // restore.
        let is_restoring = epoch::is_restoring() && self.role != Role::Journal;
        let ready = database && *self.other_store.borrow_and_update() && !is_restoring;
        if ready != *self.health.ready.borrow() {
            if ready {
                tracing::info!(ready, "readiness changed with the stores");
            } else {
                tracing::warn!(ready, database, is_restoring, "readiness changed with the stores");
            }
            self.health.report(ready).await;
        }
        let _wait = waiting(BETWEEN_LOOKS);
        _ = tokio::time::timeout(BETWEEN_LOOKS, self.other_store.changed()).await;
        Ok(())
    }
}
