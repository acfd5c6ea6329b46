//! `fleet.json`: what a fleet remembers between runs. It is written only under the fleet's lock.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
    ops::Range,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::net::TcpSocket;

use crate::{Process, Service, Tools, Workload, files, layout::Layout};

/// The ports to choose from. They lie below those that the system gives to outgoing connections, and below Kubernetes'
/// node ports.
const PORTS: Range<u16> = 10_000..30_000;

/// The ports that this program has given to any of its fleets, or found taken. It never chooses one of them again: the
/// port of a stopped service looks free, but the service will need it when it starts again.
static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub tools: Tools,
    /// The program that runs the services. It is `None` while only the stores have been started.
    pub program: Option<PathBuf>,
    /// The folders of the embedding model and the cross-encoder.
    pub models: Option<[PathBuf; 2]>,
    pub chosen_model: Option<String>,
    /// MinIO's program, in a fleet with S3. Such a fleet never goes back to files.
    pub minio: Option<PathBuf>,
    /// Vault's program, in a fleet with Vault. Such a fleet never goes back to running without it.
    pub vault: Option<PathBuf>,
    /// The origins that the broker may call, although they are cleartext or not public.
    #[serde(default)]
    pub origins: Vec<String>,
    pub workloads: Vec<Workload>,
    pub tenant_created: bool,
    ports: BTreeMap<String, u16>,
}

impl Record {
    /// Makes a record with a port for every standard process.
    pub fn new(tools: Tools) -> Result<Self> {
        let mut record = Self {
            tools,
            program: None,
            models: None,
            chosen_model: None,
            minio: None,
            vault: None,
            origins: Vec::new(),
            workloads: Vec::new(),
            tenant_created: false,
            ports: BTreeMap::new(),
        };
        record.standard().into_iter().try_for_each(|process| record.reserve_port(process))?;
        Ok(record)
    }

    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        let path = layout.record();
        let parse =
            |text: String| serde_json::from_str(&text).with_context(|| format!("{} is damaged", path.display()));
        files::read_if_present(&path)?.map(parse).transpose()
    }

    pub fn save(&self, layout: &Layout) -> Result<()> {
        files::write(&layout.record(), &serde_json::to_string_pretty(self)?)
    }

    /// The processes that `up` starts in this fleet, stores first.
    pub fn standard(&self) -> Vec<Process> {
        let has = |process: &Process| match process {
            Process::Minio => self.minio.is_some(),
            Process::Vault => self.vault.is_some(),
            _ => true,
        };
        Process::standard().into_iter().filter(has).collect()
    }

    /// Whether the fleet was made by a release with fewer services.
    pub fn lacks_a_service(&self) -> bool {
        Service::ALL.iter().any(|service| !self.ports.contains_key(service.name()))
    }

    /// Every process that has been given a port, stores first.
    pub fn processes(&self) -> Vec<Process> {
        let mut processes: Vec<_> = self.ports.keys().filter_map(|name| Process::named(name)).collect();
        processes.sort();
        processes
    }

    /// Returns the process's address. The port is 0 for a further replica that has never been started.
    pub fn address(&self, process: Process) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports.get(&process.to_string()).copied().unwrap_or(0)).into()
    }

    pub fn url(&self, process: Process) -> String {
        let address = self.address(process);
        match process {
            Process::Postgres => format!("postgres://{address}"),
            Process::Valkey => format!("rediss://localhost:{}", address.port()),
            Process::Minio | Process::Vault | Process::Service(..) => format!("https://{address}"),
        }
    }

    /// Gives a port to a process that has none.
    pub fn reserve_port(&mut self, process: Process) -> Result<()> {
        if !self.ports.contains_key(&process.to_string()) {
            self.move_port(process)?;
        }
        Ok(())
    }

    pub fn port_is_free(&self, process: Process) -> bool {
        is_free(self.address(process).port())
    }

    /// Gives the process a new port. It is chosen at random, so that fleets which start together seldom choose the same
    /// one.
    pub fn move_port(&mut self, process: Process) -> Result<()> {
        let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
        given.extend(self.ports.values());
        let port = (0..1000).map(|_| rand::random_range(PORTS)).find(|port| given.insert(*port) && is_free(*port));
        self.ports.insert(process.to_string(), port.context("cannot find a free port on 127.0.0.1")?);
        Ok(())
    }
}

/// Tests the port by binding it, without listening. If another thread forked at that moment, its child would inherit
/// the socket, and a listening one would keep the port taken for as long as the child held it.
fn is_free(port: u16) -> bool {
    let bind = |socket: TcpSocket| {
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())
    };
    TcpSocket::new_v4().and_then(bind).is_ok()
}
