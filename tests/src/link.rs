//! A proxy on loopback between the services and a store, which can be stalled or cut.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkState {
    Open,
    /// Nothing passes, and nothing is lost.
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
}

impl Link {
    /// `port` is the store's, on loopback.
    pub async fn to(port: u16) -> Result<Self> {
        let (listener, (state, watched)) = (TcpListener::bind("127.0.0.1:0").await?, watch::channel(LinkState::Open));
        let link = Self { port: listener.local_addr()?.port(), state, connections: Arc::default() };
        let connections = link.connections.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                connections.fetch_add(1, Relaxed);
                tokio::spawn(carry(client, ([127, 0, 0, 1], port).into(), watched.clone()));
            }
        });
        Ok(link)
    }

    pub fn has_been_used(&self) -> bool {
        self.connections.load(Relaxed) > 0
    }

    pub fn set(&self, state: LinkState) {
        self.state.send_replace(state);
    }
}

async fn carry(client: TcpStream, store: SocketAddr, mut state: watch::Receiver<LinkState>) -> Result<()> {
    let store = TcpStream::connect(store).await?;
    client.set_nodelay(true).and(store.set_nodelay(true))?;
    let ((from_client, to_client), (from_store, to_store)) = (client.into_split(), store.into_split());
    let requests = pump(from_client, to_store, state.clone(), &[LinkState::Open, LinkState::Deaf]);
    let replies = pump(from_store, to_client, state.clone(), &[LinkState::Open]);
    tokio::select! {
        ended = async { tokio::try_join!(requests, replies) } => ended.map(drop),
        _ = state.wait_for(|state| *state == LinkState::Cut) => Ok(()),
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut state: watch::Receiver<LinkState>,
    passes: &[LinkState],
) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        state.wait_for(|state| passes.contains(state)).await?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}
