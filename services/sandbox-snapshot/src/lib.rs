//! Sandbox-snapshot: a private workspace for each member of a conversation, kept as chunks in packs.
//!
//! docs/snapshot-format.md gives the layout, the invariants and the write order.

mod collect;
mod counters;
mod diagnose;
mod grpc;
mod lifecycle;
mod manifest;
mod mount;
mod pack;
mod read;
mod save;
mod settings;
mod snapshot;
mod stream;
mod workspace;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use custody_objects::{Objects, Probe};
use custody_proto::sandbox_snapshot::v1::{
    mount_service_server::MountServiceServer, snapshot_service_server::SnapshotServiceServer,
    transfer_service_server::TransferServiceServer,
};
use custody_runtime::{
    Context, Role, Service, Wired,
    call::{load::Slots, stream::Patience},
    input::limits::Limits,
    peers::journal::{self, Journal, OwnWorkspace},
    store::Db,
};

use crate::settings::Settings;

/// A permit is the only way for a caller to reach a workspace, and it reaches only the member's own workspace.
type Permit<M> = journal::Permit<OwnWorkspace, M>;

#[derive(Clone)]
struct Snapshots {
    db: Db,
    objects: Objects,
    journal: Journal,
    limits: Arc<Limits>,
    settings: Arc<Settings>,
    transfers: Slots,
    /// Concurrency slots for restores that only list entries. These restores cannot use the transfers' slots, since a
    /// save lists its parent snapshot's entries while it holds one of those.
    listings: Slots,
    patience: Patience,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/sandbox-snapshot");
    custody_runtime::main(
        Service { role: Role::SandboxSnapshot, migrations, counters: counters::ALL, consumers: &[], wire },
        arguments,
    )
}

fn wire(context: &Context, settings: Settings) -> anyhow::Result<Wired> {
    settings.check(&context.limits)?;
    let service = Snapshots {
        db: context.db.clone(),
        objects: Objects::open(context, settings.objects.clone(), "snapshots")?,
        journal: Journal::new(context)?,
        limits: context.limits.clone(),
        transfers: Slots::new("service.transfers", settings.transfers),
        listings: Slots::new("service.transfers", settings.transfers),
        patience: Patience::new(context, settings.stall_timeout),
        settings: Arc::new(settings),
    };
    context.spawn(Probe { objects: service.objects.clone(), answers: context.await_store() });
    context.spawn(collect::Collector::new(service.clone()));
    let diagnose = Box::new(service.clone());
    let routes = custody_runtime::routes!(service, [SnapshotServiceServer, MountServiceServer, TransferServiceServer]);
    Ok(Wired { routes, diagnose, steward: Arc::new(service), coordinator: context.coordinator()? })
}
