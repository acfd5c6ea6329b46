//! The credential broker: it holds secrets in memory, and makes outside calls with them so that
//! nobody else has to see one.
//!
//! docs/broker.md says what it promises.

mod access;
mod application;
mod binding;
mod call;
mod confine;
mod connection;
mod counters;
mod credential;
mod diagnose;
mod egress;
mod lifecycle;
mod mcp;
mod outbound;
mod replica;
mod reply;
mod restore;
mod secret;
mod settings;
mod source;

use std::{ffi::OsString, ops::Deref, process::ExitCode, sync::Arc};

use custody_proto::{
    credential_broker::v1::{
        application_service_server::ApplicationServiceServer, binding_service_server::BindingServiceServer,
        call_service_server::CallServiceServer, connection_service_server::ConnectionServiceServer,
        credential_service_server::CredentialServiceServer, source_service_server::SourceServiceServer,
        tool_service_server::ToolServiceServer,
    },
    fleet::v1::replica_service_server::ReplicaServiceServer,
};
use custody_runtime::{
    Context, Reloading, Role, Service, Wired,
    call::load::Slots,
    input::{limits::Limits, redaction::Remote},
    peers::journal::Journal,
    store::Db,
};

use crate::settings::Settings;

#[derive(Clone)]
struct Broker(Arc<Parts>);

struct Parts {
    db: Db,
    journal: Journal,
    tenant_ids: access::TenantIds,
    redaction: Remote,
    limits: Arc<Limits>,
    settings: Settings,
    egress: Reloading<egress::Egress>,
    documents: source::Documents,
    secrets: secret::Keeper,
    waiting: credential::Waiting,
    nonces: secret::Nonces,
    sessions: mcp::Sessions,
    replicas: replica::Replicas,
    calls: Slots,
}

impl Deref for Broker {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name. No thread may have been started.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    confine::process();
    let migrations = sqlx::migrate!("../../migrations/credential-broker");
    custody_runtime::main(
        Service {
            role: Role::CredentialBroker,
            migrations,
            counters: counters::ALL,
            consumers: &[secret::REMOVALS.consumer],
            wire,
        },
        arguments,
    )
}

fn wire(context: &Context, settings: Settings) -> anyhow::Result<Wired> {
    settings.check()?;
    confine::check()?;
    let vault = settings.vault.as_ref().map(|vault| secret::Vault::new(vault, context)).transpose()?;
    let egress = settings.egress.clone();
    let broker = Broker(Arc::new(Parts {
        db: context.db.clone(),
        journal: Journal::new(context)?,
        tenant_ids: access::TenantIds::new(10_000),
        redaction: Remote::new(context.journal()?),
        limits: context.limits.clone(),
        egress: context.reloading("service.egress", move |files| egress::Egress::new(files, &egress))?,
        documents: source::Documents::new(&settings),
        secrets: secret::Keeper::new(context.db.clone(), vault),
        waiting: credential::Waiting::default(),
        nonces: secret::Nonces::default(),
        sessions: mcp::Sessions::default(),
        replicas: replica::Replicas::new(context, &settings)?,
        calls: Slots::new("service.calls", settings.calls),
        settings,
    }));
    context.spawn(secret::Expiry(broker.clone()));
    context.spawn(secret::Removal(broker.clone()));
    context.spawn(call::Sweep { broker: broker.clone(), setbacks: Default::default() });
    let diagnose = Box::new(broker.clone());
    let routes = custody_runtime::routes!(
        broker,
        [
            SourceServiceServer,
            ToolServiceServer,
            CredentialServiceServer,
            ApplicationServiceServer,
            ConnectionServiceServer,
            BindingServiceServer,
            CallServiceServer,
            ReplicaServiceServer
        ]
    );
    Ok(Wired { routes, diagnose, steward: Arc::new(broker), coordinator: context.coordinator()? })
}
