//! Readiness, which holds while the stores answer and the service is not stopping.

use std::time::Duration;

use tokio::sync::watch;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Result, Role, background::Job, epoch, store::Db};

/// In `grpc.health.v1` it is the service "", and "liveness" serves for as long as the process runs.
#[derive(Clone)]
pub(super) struct Health {
    pub reporter: HealthReporter,
    pub ready: watch::Sender<bool>,
}

impl Health {
    pub async fn report(&self, ready: bool) {
        self.ready.send_replace(ready);
        let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status("", status).await;
    }
}

pub(super) struct Readiness {
    pub health: Health,
    pub db: Db,
    pub other_store: watch::Receiver<bool>,
    pub role: Role,
}

impl Job for Readiness {
    const NAME: &'static str = "readiness";

    async fn round(&mut self) -> Result<()> {
        let database = self.db.is_writable().await;
        // The journal must stay within the others' reach, since it hands out the work that ends a restore.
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
        _ = tokio::time::timeout(Duration::from_millis(500), self.other_store.changed()).await;
        Ok(())
    }
}
