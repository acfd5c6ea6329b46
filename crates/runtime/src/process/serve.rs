//! The command `serve`: from the settings to a running server.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use custody_proto::common::v1::{
    diagnostics_service_server::DiagnosticsServiceServer, export_service_server::ExportServiceServer,
};
use sqlx::migrate::Migrator;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Context, Role, Wired,
    background::Jobs,
    lifecycle,
    observe::{
        diagnostics::{Check, CheckStatus, Diagnostics},
        metrics::{self, Counter},
        telemetry::Telemetry,
    },
    peers::peer,
    process::{
        reload::Reloads,
        settings::{self, Settings},
    },
    record::{audit, ledger},
    server::{Server, status},
    store::{Db, Probe, backlog, epoch, requests, schema::Schema},
};

/// The fields of a `Service` that do not depend on the type of its settings.
pub(crate) struct Parts {
    pub role: Role,
    pub migrations: Migrator,
    pub counters: &'static [Counter],
    pub consumers: &'static [&'static str],
}

/// A service's `wire` function, with its settings already bound.
pub(crate) type Wire = Box<dyn FnOnce(&Context) -> Result<Wired>>;

/// Runs the service until `stop` is cancelled, which SIGTERM or SIGINT does, and then drains.
pub(crate) async fn serve(service: Parts, settings: Settings, wire: Wire, stop: CancellationToken) -> Result<()> {
    let Parts { role, migrations, counters, consumers } = service;
    let Settings { listen, drain_delay, drain, max_connection_age, tls, database, peers, limits, .. } = settings;
    ensure!((1..=86_400).contains(&settings.job_timeout.as_secs()), "job_timeout must be from 1s to 24h");
    limits.check()?;
    ensure!(max_connection_age >= Duration::from_secs(1), "max_connection_age must be at least 1s");
    let workloads = settings::workloads(&settings.workloads)?;
    let reloads = Reloads::default();
    let tls = tls.for_serving();
    let identity = reloads.add("tls", {
        let tls = tls.clone();
        move |files| tls.read(files)
    })?;
    let login = reloads.add("database", {
        let database = database.clone();
        let tls = tls.clone();
        move |files| database.server(files, Some(&tls), role)
    })?;
    let connect = |peer: Role, url: Option<String>| {
        let setting = format!("peers.{}", peer.name());
        let connect =
            || peer::connect(&setting, &url.with_context(|| format!("{setting} is required"))?, None, &identity);
        (peer != role).then(connect).transpose()
    };
    let journal = connect(Role::Journal, peers.journal)?;
    let audit = connect(Role::Audit, peers.audit)?;
    let broker = peers.credential_broker.map(|url| peer::connect("peers.credential_broker", &url, None, &identity));
    let broker = broker.transpose()?;

    let telemetry = Telemetry::start(&role.name(), &settings.telemetry, &identity)?;
    let ready = watch::Sender::new(false);
    let shutdown = CancellationToken::new();
    let jobs = Jobs::new(settings.job_timeout);
    jobs.spawn(reloads.clone(), shutdown.clone());
    metrics::start(counters, &identity, &reloads, ready.subscribe());
    if let Some(address) = settings.status_listen {
        status::start(address, ready.subscribe(), jobs.clone(), telemetry.prometheus.clone()).await?;
    }

    let schema = Schema::new(role, migrations, &database);
    let db = Db::new(login.clone(), &database, role, limits.request_id_lifetime);
    let fit = async || {
        schema.require(&login.current()).await?;
        epoch::note(&db, 1).await.context("database.url")
    };
    let waited = database.patiently(fit, |cause| tracing::warn!(cause, "waiting for the database"));
    let Some(waited) = stop.run_until_cancelled(waited).await else { return Ok(()) };
    waited?;

    let limits = Arc::new(limits);
    let other_store = watch::Sender::new(true);
    let is_writable = watch::Sender::new(true);
    let context = Context { listen, db, limits, tls, identity, shutdown, other_store, journal, broker, reloads, jobs };
    context.spawn(Probe::new(context.db.clone(), is_writable.clone()));
    let mut consumers: Vec<_> = consumers.iter().map(ToString::to_string).collect();
    if let Some(audit) = &audit {
        context.spawn(audit::Relay { db: context.db.clone(), audit: audit.clone() });
        consumers.push(audit::CONSUMER.to_owned());
    }
    // The audit service records no acts for the ledger: the trail is evidence, and a restore replays nothing on it.
    if role != Role::Audit {
        consumers.push(ledger::ACTS.consumer.to_owned());
        if let Some(journal) = context.journal.clone() {
            context.spawn(ledger::Relay { db: context.db.clone(), journal });
        }
    }
    context.spawn(requests::Expiry(context.db.clone()));
    context.spawn(backlog::Gauges::new(context.db.clone(), consumers.clone()));
    let Wired { mut routes, diagnose, steward, coordinator } = wire(&context)?;
    for Check { name, finding, remedy, status } in diagnose.checks_at_start().await {
        match CheckStatus::try_from(status) {
            Ok(CheckStatus::Failed) => bail!("{name}: {finding}; {remedy}"),
            Ok(CheckStatus::Warning) => tracing::warn!(check = name, finding, remedy, "a check gave a warning"),
            _ => {}
        }
    }
    context.spawn(lifecycle::Worker {
        db: context.db.clone(),
        coordinator: coordinator.clone(),
        steward: steward.clone(),
    });
    routes.extend(ExportServiceServer::routes(&Arc::new(lifecycle::Exporter::new(&context, coordinator, steward))));
    let peers = [("journal", context.journal.clone()), ("audit", audit), ("credential_broker", context.broker.clone())];
    routes.extend(DiagnosticsServiceServer::routes(&Arc::new(Diagnostics {
        own: diagnose,
        identity: context.identity.clone(),
        reloads: context.reloads.clone(),
        jobs: context.jobs.clone(),
        database: login,
        schema,
        db: context.db.clone(),
        consumers,
        peers: peers.into_iter().filter_map(|(name, peer)| Some((name, peer?))).collect(),
    })));

    Server { drain_delay, drain, max_connection_age, workloads, is_writable: is_writable.subscribe(), ready, stop }
        .run(role, &context, routes)
        .await?;
    let _ = tokio::time::timeout(Duration::from_secs(1), tokio::task::spawn_blocking(|| telemetry.flush())).await;
    Ok(())
}
