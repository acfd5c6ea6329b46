//! A proxy on loopback between the services and a store. A test can stall it, cut it, silence it or point it at another
//! port.

use std::{
    fs,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};

use crate::{Fleet, Process, Service};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkState {
    Open,
    /// No bytes pass in either direction. They wait, and none is lost.
    Stalled,
    /// Requests pass, and replies wait.
    Deaf,
    /// Every connection is closed.
    Cut,
}

pub struct Link {
    pub port: u16,
    state: watch::Sender<LinkState>,
    connections: Arc<AtomicUsize>,
    target: Arc<AtomicU16>,
    silences: watch::Sender<()>,
}

impl Link {
    /// Starts a proxy to the store that listens on this port of loopback.
    pub async fn to(port: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (state, watched) = watch::channel(LinkState::Open);
        let target = Arc::new(AtomicU16::new(port));
        let silences = watch::Sender::new(());
        let link = Self { port: listener.local_addr()?.port(), state, connections: Arc::default(), target, silences };
        let connections = link.connections.clone();
        let target = link.target.clone();
        let silences = link.silences.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                connections.fetch_add(1, Relaxed);
                let store = ([127, 0, 0, 1], target.load(Relaxed)).into();
                tokio::spawn(carry(client, store, watched.clone(), silences.subscribe()));
            }
        });
        Ok(link)
    }

    /// Makes the open connections go silent: they never carry another byte, and are never closed. New ones work.
    pub fn silence(&self) {
        self.silences.send_replace(());
    }

    /// Sends new connections to another port, as when a host name is given another address.
    pub fn lead_to(&self, port: u16) {
        self.target.store(port, Relaxed);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn has_been_used(&self) -> bool {
        self.connections() > 0
    }

    pub fn set(&self, state: LinkState) {
        self.state.send_replace(state);
    }
}

impl Fleet {
    pub fn port(&self, process: Process) -> Result<u16> {
        let status = self.status().into_iter().find(|status| status.process == process).context("no such process")?;
        url::Url::parse(&status.url)?.port().context("no port")
    }

    /// Stops the services. From their next start they reach each of `targets` through a link, and have `more` over
    /// their settings. The links are in the targets' order.
    pub async fn put_links_before(&self, targets: &[Process], more: toml::Table) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for target in targets {
            links.push(Link::to(self.port(*target)?).await?);
        }
        for service in Service::ALL {
            let mut settings = fs::read_to_string(self.settings_path(service, 0))?;
            for (target, link) in targets.iter().zip(&links) {
                let moved = regex::Regex::new(&format!(r":{}\b", self.port(*target)?))?;
                settings = moved.replace_all(&settings, format!(":{}", link.port)).into_owned();
            }
            let mut settings: toml::Table = settings.parse()?;
            settings.extend(more.clone());
            settings.remove("listen");
            fs::write(self.dir().join(format!("overrides/{service}.toml")), settings.to_string())?;
            self.stop(Process::Service(service, 0)).await?;
        }
        Ok(links)
    }
}

async fn carry(
    client: TcpStream,
    store: SocketAddr,
    mut state: watch::Receiver<LinkState>,
    mut silences: watch::Receiver<()>,
) -> Result<()> {
    let store = TcpStream::connect(store).await?;
    client.set_nodelay(true).and(store.set_nodelay(true))?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_store, mut to_store) = store.into_split();
    let requests = pump(&mut from_client, &mut to_store, state.clone(), &[LinkState::Open, LinkState::Deaf]);
    let replies = pump(&mut from_store, &mut to_client, state.clone(), &[LinkState::Open]);
    tokio::select! {
        biased;
        _ = silences.changed() => {}
        ended = async { tokio::try_join!(requests, replies) } => return ended.map(drop),
        _ = state.wait_for(|state| *state == LinkState::Cut) => return Ok(()),
    }
    std::future::pending().await
}

async fn pump(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    mut state: watch::Receiver<LinkState>,
    passes: &[LinkState],
) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        state.wait_for(|state| passes.contains(state)).await?;
        if length == 0 {
            return Ok(to.shutdown().await?);
        }
        to.write_all(&buffer[..length]).await?;
    }
}
