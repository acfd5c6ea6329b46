//! The listener, and the drain.

mod connection;
mod gate;
mod health;
mod methods;
pub(crate) mod status;
mod unread;
mod weigh;

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use custody_proto::wire::server::Route;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::service::Routes;
use tonic_health::ServingStatus;

use self::{
    connection::Door,
    gate::Gate,
    health::{Health, Readiness},
    methods::Methods,
};
use crate::{Context, Role, call::caller::Workload};

pub(crate) struct Server {
    pub drain_delay: Duration,
    pub drain: Duration,
    pub max_connection_age: Duration,
    pub workloads: HashMap<String, Arc<Workload>>,
    pub is_writable: watch::Receiver<bool>,
    pub ready: watch::Sender<bool>,
    /// Cancelled by SIGTERM or SIGINT.
    pub stop: CancellationToken,
}

impl Server {
    pub async fn run(self, role: Role, context: &Context, routes: Vec<Route>) -> Result<()> {
        let Self { drain_delay, drain, max_connection_age: max_age, workloads, is_writable, ready, stop } = self;
        let methods = Methods::of(role)?;
        let (reporter, health_service) = tonic_health::server::health_reporter();
        reporter.set_service_status("liveness", ServingStatus::Serving).await;
        let gate = Gate::new(routes, Routes::new(health_service).prepare(), methods, context.limits.clone());
        let identity = context.identity.clone();
        let shutdown = context.shutdown.clone();
        let door = Arc::new(Door { identity, workloads, gate, max_age, drain, shutdown });

        let listener = TcpListener::bind(context.listen)
            .await
            .with_context(|| format!("listen: cannot bind {}", context.listen))?;
        // The database has just passed its checks.
        let health = Health { reporter, ready };
        let other_store = context.other_store.subscribe();
        let answers = *other_store.borrow();
        health.report(answers).await;
        let jobs = context.jobs.clone();
        let readiness = context
            .jobs
            .spawn(Readiness { health: health.clone(), is_writable, other_store, jobs, is_alive: true, role }, stop);
        tracing::info!(listen = %context.listen, "serving");

        // Keep accepting for `drain_delay` after readiness ends: a load balancer sends new connections until it
        // notices.
        let mut withdrawn = pin!(async {
            let _ = readiness.await;
            health.report(false).await;
            tracing::info!("draining");
            tokio::time::sleep(drain_delay).await;
        });
        let connections = TaskTracker::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(door.clone().serve(socket))),
                    Err(error) => {
                        tracing::warn!(cause = %error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                () = &mut withdrawn => break,
            }
        }

        drop(listener);
        context.shutdown.cancel();
        connections.close();
        let finished = tokio::time::timeout(drain, connections.wait()).await.is_ok();
        tracing::info!(finished, "stopped");
        Ok(())
    }
}
