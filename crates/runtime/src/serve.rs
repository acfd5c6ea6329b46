//! The command `serve`: from the settings to a running server.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, ensure};
use custody_proto::common::v1::{
    diagnostics_service_server::DiagnosticsServiceServer, export_service_server::ExportServiceServer,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Context, Role, Service, Wired, audit, background,
    diagnostics::Diagnostics,
    epoch, lifecycle, metrics, peer,
    reload::Reloads,
    server::{Server, status},
    settings::{self, Settings},
    store::{Db, backlog, requests, schema::Schema},
    telemetry::Telemetry,
};

/// `stop` is cancelled by SIGTERM or SIGINT.
pub(crate) async fn serve<S: Default>(
    service: Service<S>,
    settings: Settings<S>,
    stop: CancellationToken,
) -> Result<()> {
    let Service { role, migrations, counters, consumers, wire } = service;
    let Settings { listen, drain_delay, drain, max_connection_age, tls, database, peers, limits, .. } = settings;
    limits.check()?;
    ensure!(max_connection_age >= Duration::from_secs(1), "max_connection_age must be at least 1s");
    let (workloads, reloads) = (settings::workloads(&settings.workloads)?, Reloads::default());
    let tls = tls.for_serving();
    let identity = reloads.add("tls", {
        let tls = tls.clone();
        move |files| tls.read(files)
    })?;
    let login = reloads.add("database", {
        let (database, tls) = (database.clone(), tls.clone());
        move |files| database.options(files, Some(&tls), role)
    })?;
    let connect = |peer: Role, url: Option<String>| {
        let setting = format!("peers.{}", peer.name());
        let connect =
            || peer::connect(&setting, &url.with_context(|| format!("{setting} is required"))?, None, &identity);
        (peer != role).then(connect).transpose()
    };
    let (journal, audit) = (connect(Role::Journal, peers.journal)?, connect(Role::Audit, peers.audit)?);
    let broker = peers.credential_broker.map(|url| peer::connect("peers.credential_broker", &url, None, &identity));
    let broker = broker.transpose()?;

    let telemetry = Telemetry::start(&role.name(), &settings.telemetry, &identity)?;
    let (ready, shutdown) = (watch::Sender::new(false), CancellationToken::new());
    background::spawn(reloads.clone(), shutdown.clone());
    metrics::start(counters, &identity, &reloads, ready.subscribe());
    if let Some(address) = settings.status_listen {
        status::start(address, ready.subscribe(), telemetry.prometheus.clone()).await?;
    }

    let schema = Schema::new(role, migrations);
    let fit = async || schema.require(&login.current()).await;
    let waited = database.patiently(fit, |cause| tracing::warn!(cause, "waiting for the database"));
    let Some(waited) = stop.run_until_cancelled(waited).await else { return Ok(()) };
    waited?;
    let pool = |size| Db::new(&login, size, database.transaction_pooling, role, limits.request_id_lifetime);
    // Readiness has a connection of its own, so that a busy pool does not read as a lost database.
    let (db, probe) = (pool(database.connections.get()), pool(1));
    db.report_use();

    let (limits, other_store) = (Arc::new(limits), watch::Sender::new(true));
    let context = Context { listen, db, limits, tls, identity, shutdown, other_store, journal, broker, reloads };
    let mut consumers: Vec<_> = consumers.iter().map(ToString::to_string).collect();
    if let Some(audit) = &audit {
        context.spawn(audit::Relay::new(context.db.clone(), audit.clone()));
        consumers.push(audit::CONSUMER.to_owned());
    }
    context.spawn(requests::Expiry(context.db.clone()));
    context.spawn(backlog::Gauges::new(context.db.clone(), consumers.clone()));
    epoch::note(&context.db, 1).await?;
    let Wired { routes, diagnose, steward, feed } = wire(&context, settings.service)?;
    context.spawn(lifecycle::Worker { db: context.db.clone(), feed: feed.clone(), steward: steward.clone() });
    let routes = routes.add_service(ExportServiceServer::new(lifecycle::Exporter::new(&context, feed, steward)));
    let peers = [("journal", context.journal.clone()), ("audit", audit), ("credential_broker", context.broker.clone())];
    let routes = routes.add_service(DiagnosticsServiceServer::new(Diagnostics {
        own: diagnose,
        identity: context.identity.clone(),
        reloads: context.reloads.clone(),
        database: login,
        schema,
        db: context.db.clone(),
        consumers,
        peers: peers.into_iter().filter_map(|(name, peer)| Some((name, peer?))).collect(),
    }));

    Server { drain_delay, drain, max_connection_age, workloads, probe, ready, stop }
        .run(role, &context, routes)
        .await?;
    let _ = tokio::time::timeout(Duration::from_secs(1), tokio::task::spawn_blocking(|| telemetry.flush())).await;
    Ok(())
}
