//! Plain HTTP for probes and Prometheus, which have no certificate. It reveals nothing about any tenant.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::{net::TcpListener, sync::watch};

use crate::background::Jobs;

pub(crate) async fn start(
    address: SocketAddr,
    ready: watch::Receiver<bool>,
    jobs: Jobs,
    metrics: Registry,
) -> Result<()> {
    let readiness = move || async move {
        if *ready.borrow() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
    };
    let liveness = move || async move {
        match jobs.stalled() {
            None => (StatusCode::OK, "alive\n".to_owned()),
            Some(job) => (StatusCode::SERVICE_UNAVAILABLE, format!("the job `{job}` makes no progress\n")),
        }
    };
    let scrape = move || async move {
        let text = TextEncoder::new().encode_to_string(&metrics.gather());
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes =
        Router::new().route("/livez", get(liveness)).route("/readyz", get(readiness)).route("/metrics", get(scrape));
    let listener = TcpListener::bind(address).await.with_context(|| format!("status_listen: cannot bind {address}"))?;
    tracing::info!(status_listen = %listener.local_addr()?, "answering probes");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
