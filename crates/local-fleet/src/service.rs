//! A service's process: its migration, its start and its health.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use custody_client::Config;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::{
    Process, Service,
    authority::{Identity, OPERATOR},
    daemon::{self, Daemon},
    layout::Layout,
    record::Record,
    settings,
};

/// Returns the configuration with which an identity calls the first replica of each service.
pub(crate) fn config(record: &Record, Identity { certificate, key, ca }: Identity) -> Config {
    Config::new(Service::ALL.map(|service| record.url(Process::Service(service, 0))), ca, certificate, key)
}

pub(crate) async fn migrate(layout: &Layout, record: &Record, service: Service) -> Result<()> {
    let settings = settings::write_for_migration(layout, record, service)?;
    let migrated = daemon::run(command(layout, record, service, "migrate", &settings)?).await;
    migrated.map(drop).with_context(|| format!("cannot migrate the schema {}", service.schema()))
}

pub(crate) fn spawn(
    layout: &Layout,
    record: &Record,
    service: Service,
    replica: usize,
    daemon: &mut Daemon,
) -> Result<()> {
    let settings = settings::write_for_replica(layout, record, service, replica)?;
    daemon.spawn(command(layout, record, service, "serve", &settings)?)
}

fn command(layout: &Layout, record: &Record, service: Service, verb: &str, settings: &Path) -> Result<Command> {
    let program =
        record.program.as_ref().context("this fleet has only its stores; bring it up with a program first")?;
    let mut command = daemon::command(program);
    command.args(["service", service.name(), verb, "--settings"]).arg(settings).current_dir(layout.root());
    // The journal's image sets the same variable. The Dockerfile says why.
    command.envs((service == Service::Journal).then_some(("MALLOC_ARENA_MAX", "2")));
    Ok(command)
}

pub(crate) async fn probe(layout: &Layout, record: &Record, process: Process) -> Result<()> {
    let channel = config(record, Identity::named(layout, OPERATOR)).channel(&record.url(process))?;
    let status = HealthClient::new(channel).check(HealthCheckRequest::default()).await?.get_ref().status();
    ensure!(status == ServingStatus::Serving, "its health is {}", status.as_str_name());
    Ok(())
}
