//! Audit: each tenant's append-only trail of events, which hold ids, enums and counts alone.

mod diagnose;
mod trail;
mod tree;

use std::{ffi::OsString, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use custody_objects::Objects;
use custody_proto::{
    audit::v1::trail_service_server::TrailServiceServer,
    fleet::v1::trail_intake_service_server::TrailIntakeServiceServer,
};
use custody_runtime::{
    Context, Reloading, Role, Service, Wired, input::limits::Limits, peers::journal::Journal, store::Db,
};
use custody_trail::Signers;
use serde::Deserialize;

use crate::tree::publish::{self, Publisher};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    objects: Option<custody_objects::Settings>,
    /// The PEM file of the keys that sign checkpoints. Without it, checkpoints are not signed.
    checkpoint_keys: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    checkpoint_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { objects: None, checkpoint_keys: None, checkpoint_interval: Duration::from_secs(2) }
    }
}

#[derive(Clone)]
struct Audit {
    db: Db,
    limits: Arc<Limits>,
    /// Used to authorize readers. Recording events never calls it.
    journal: Journal,
    objects: Objects,
    signers: Reloading<Signers>,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/audit");
    let consumers = const { &[publish::GROWN.consumer] };
    custody_runtime::main(Service { role: Role::Audit, migrations, counters: &[], consumers, wire }, arguments)
}

fn wire(context: &Context, settings: Settings) -> anyhow::Result<Wired> {
    let Settings { objects, checkpoint_keys, checkpoint_interval: interval } = settings;
    ensure!((100..=60_000).contains(&interval.as_millis()), "service.checkpoint_interval must be from 100ms to 1m");
    const KEYS: &str = "service.checkpoint_keys";
    let signers = context.reloading(KEYS, move |files| match &checkpoint_keys {
        Some(path) => Signers::from_pem(&files.read(KEYS, path)?).context(KEYS),
        None => Ok(Signers::default()),
    })?;
    let db = context.db.clone();
    let objects = Objects::open(context, objects, publish::PREFIX)?;
    context.spawn(Publisher { db: db.clone(), objects: objects.clone(), signers: signers.clone(), interval });
    context.spawn(trail::record::Intake(db.clone()));
    let audit = Audit { db, limits: context.limits.clone(), journal: Journal::new(context)?, objects, signers };
    let routes = custody_runtime::routes!(audit, [TrailServiceServer, TrailIntakeServiceServer]);
    Ok(Wired {
        routes,
        diagnose: Box::new(audit),
        steward: Arc::new(tree::expire::Expiry),
        coordinator: context.coordinator()?,
    })
}
