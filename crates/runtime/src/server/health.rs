//! `grpc.health.v1`: the service "" is ready while its stores answer; "liveness" while it runs.

use std::time::Duration;

use tokio::sync::watch;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Result, background::Job, store::Db};

pub(super) struct Readiness {
    reporter: HealthReporter,
    db: Db,
    other_store: watch::Receiver<bool>,
    ready: bool,
}

impl Readiness {
    /// Starts as ready: the database has just passed its checks.
    pub async fn new(reporter: HealthReporter, db: Db, other_store: watch::Receiver<bool>) -> Self {
        reporter.set_service_status("liveness", ServingStatus::Serving).await;
        Self { reporter, db, other_store, ready: true }
    }
}

pub(super) async fn report(reporter: &HealthReporter, ready: bool) {
    reporter.set_service_status("", if ready { ServingStatus::Serving } else { ServingStatus::NotServing }).await;
}

impl Job for Readiness {
    const NAME: &'static str = "readiness";

    async fn round(&mut self) -> Result<()> {
        let writable = sqlx::query_scalar!("SELECT NOT pg_is_in_recovery()").fetch_one(self.db.without_tenant());
        let database = matches!(tokio::time::timeout(Duration::from_secs(2), writable).await, Ok(Ok(Some(true))));
        let ready = database && *self.other_store.borrow();
        if ready != self.ready {
            tracing::warn!(ready, database, "readiness changed with the stores");
            report(&self.reporter, ready).await;
            self.ready = ready;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(())
    }
}
