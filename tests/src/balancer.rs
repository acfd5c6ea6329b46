//! A load balancer on loopback that, like a Kubernetes Service, sends each new connection to a ready replica.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use rand::seq::IndexedRandom;
use tokio::net::{TcpListener, TcpStream};

use crate::{Fleet, Process, Service};

#[derive(Clone)]
pub struct Balancer {
    pub url: String,
    ready: Arc<Mutex<Vec<String>>>,
}

impl Balancer {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let balancer = Self { url: format!("https://{}", listener.local_addr()?), ready: Arc::default() };
        let ready = balancer.ready.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let Some(address) = ready.lock().unwrap().choose(&mut rand::rng()).cloned() else { continue };
                tokio::spawn(async move {
                    let mut replica = TcpStream::connect(address).await?;
                    client.set_nodelay(true).and(replica.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut replica).await
                });
            }
        });
        Ok(balancer)
    }

    /// Sends connections to these URLs from now on, whether they answer or not.
    pub fn keep(&self, urls: &[String]) {
        self.ready.lock().unwrap().extend(urls.iter().map(|url| url.replace("https://", "")));
    }

    /// Starts the replica, and sends it connections for as long as this run of it says that it is ready.
    pub async fn add(&self, fleet: &Fleet, service: Service, replica: usize) -> Result<()> {
        fleet.start(Process::Service(service, replica)).await?;
        let status = fleet.status_of(Process::Service(service, replica))?;
        let ready = self.ready.clone();
        let address = fleet.url(service, replica)?.replace("https://", "");
        ready.lock().unwrap().push(address.clone());
        tokio::spawn(async move {
            while status.passes("/readyz").await {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            let mut ready = ready.lock().unwrap();
            ready.iter().position(|one| *one == address).map(|index| ready.remove(index))
        });
        Ok(())
    }
}
