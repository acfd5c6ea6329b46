//! Starting and stopping processes in the right order. The caller of `start` holds the fleet's lock.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    Process,
    daemon::{Daemon, POLL},
    layout::Layout,
    minio, postgres,
    record::Record,
    service, valkey, vault,
};

const RETRY_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Schemas {
    Migrate,
    Leave,
}

/// Starts those of `wanted` that are not running, and waits until all of them are ready.
pub(crate) async fn start(layout: &Layout, record: &mut Record, wanted: &[Process], schemas: Schemas) -> Result<()> {
    let mut wanted = wanted.to_vec();
    let mut first_failure = None;
    loop {
        let displaced = claim_ports(layout, record, &wanted).await?;
        wanted.extend(displaced);
        wanted.sort();
        wanted.dedup();
        match attempt(layout, record, &wanted, schemas).await {
            Err(error)
                if may_pass(&error) && first_failure.get_or_insert_with(Instant::now).elapsed() < RETRY_LIMIT =>
            {
                tokio::time::sleep(POLL).await;
            }
            outcome => return outcome,
        }
    }
}

/// Whether a failed start is worth another try: another program took a port after we chose it, or the backends of a
/// killed PostgreSQL have not exited yet. The process says so in its log, and the error quotes the log.
fn may_pass(error: &anyhow::Error) -> bool {
    let text = error.to_string();
    ["Address already in use", "port is already in use", "pre-existing shared memory block"]
        .iter()
        .any(|cause| text.contains(cause))
}

/// Gives a new port to each stopped process whose port is taken. Running services would keep calling the old port, so
/// this stops them, and returns them to be started again.
async fn claim_ports(layout: &Layout, record: &mut Record, wanted: &[Process]) -> Result<Vec<Process>> {
    let is_running = |process: Process| Daemon::new(layout, process).is_running();
    let mut others_call_it = false;
    for &process in wanted {
        record.reserve_port(process)?;
        if !is_running(process) && !record.port_is_free(process) {
            record.move_port(process)?;
            others_call_it |= !process.is_further_replica();
        }
    }
    let displaced = stop_running(layout, record, |process| others_call_it && process.is_service()).await?;
    record.save(layout)?;
    Ok(displaced)
}

async fn attempt(layout: &Layout, record: &Record, wanted: &[Process], schemas: Schemas) -> Result<()> {
    let (services, stores): (Vec<_>, Vec<_>) = wanted.iter().partition(|process| process.is_service());
    start_together(layout, record, &stores).await?;
    if schemas == Schemas::Migrate {
        postgres::create_roles(layout, record).await?;
        for &process in &services {
            if let Process::Service(service, 0) = process
                && !Daemon::new(layout, process).is_running()
            {
                service::migrate(layout, record, service).await?;
            }
        }
    }
    start_together(layout, record, &services).await
}

async fn start_together(layout: &Layout, record: &Record, processes: &[Process]) -> Result<()> {
    let mut daemons: Vec<_> = processes.iter().map(|&process| Daemon::new(layout, process)).collect();
    for daemon in daemons.iter_mut().filter(|daemon| !daemon.is_running()) {
        match daemon.process {
            Process::Postgres => postgres::spawn(layout, record, daemon).await?,
            Process::Valkey => valkey::spawn(layout, record, daemon)?,
            Process::Minio => minio::spawn(layout, record, daemon)?,
            Process::Vault => vault::spawn(layout, record, daemon)?,
            Process::Service(service, replica) => service::spawn(layout, record, service, replica, daemon)?,
        }
    }
    let waits = daemons.iter().map(|daemon| daemon.wait_until_ready(|| probe(layout, record, daemon.process)));
    futures::future::try_join_all(waits).await.map(drop)
}

/// Checks that the process is ready. Every probe verifies the fleet's CA, so another program on the same port never
/// passes.
async fn probe(layout: &Layout, record: &Record, process: Process) -> Result<()> {
    match process {
        Process::Postgres => postgres::probe(layout, record).await,
        Process::Valkey => valkey::probe(layout, record).await,
        Process::Minio => minio::probe(layout, record).await,
        Process::Vault => vault::probe(layout, record).await,
        Process::Service(..) => service::probe(layout, record, process).await,
    }
}

/// Stops the chosen processes, and returns those that were running.
pub(crate) async fn stop_running(
    layout: &Layout,
    record: &Record,
    chosen: impl Fn(Process) -> bool,
) -> Result<Vec<Process>> {
    let mut running = record.processes();
    running.retain(|&process| chosen(process) && Daemon::new(layout, process).is_running());
    stop(layout, &running).await?;
    Ok(running)
}

/// Stops the services and then the stores, so that the services can drain while their stores are still there. If one
/// process cannot be stopped, the others are stopped all the same.
pub(crate) async fn stop(layout: &Layout, processes: &[Process]) -> Result<()> {
    let (services, stores): (Vec<_>, Vec<_>) = processes.iter().partition(|process| process.is_service());
    let stop_one = |process| async move {
        let daemon = Daemon::new(layout, process);
        daemon.terminate()?;
        daemon.wait_until_stopped().await
    };
    let mut outcomes = Vec::new();
    for group in [services, stores] {
        outcomes.extend(futures::future::join_all(group.into_iter().map(stop_one)).await);
    }
    outcomes.into_iter().collect()
}
