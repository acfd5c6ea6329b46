//! Long calls. They have no deadline, and end instead on a stall, a drain or a loss of access.

use std::time::Duration;

pub use custody_runtime::stream::Responses;
use custody_runtime::{Error, Reason, Result, slots::Slot, stream};
use tokio::{sync::mpsc, time::Instant};
use tonic::{Response, Streaming};

use crate::{Snapshots, access::Permit};

const RECHECK: Duration = Duration::from_secs(1);

pub struct Outgoing<T> {
    service: Snapshots,
    permit: Permit,
    confirmed: Instant,
    sender: mpsc::Sender<T>,
}

impl<T> Outgoing<T> {
    pub async fn send(&mut self, response: T) -> Result<()> {
        let room = patiently(&self.service, self.sender.reserve()).await?;
        let room = room.map_err(|_| Error::new(Reason::StreamStalled, "the caller has gone"))?;
        // After the wait, so that a reader who pauses gains nothing by it.
        if self.confirmed.elapsed() > RECHECK {
            self.service.journal.confirm(&self.permit).await?;
            self.confirmed = Instant::now();
        }
        room.send(response);
        Ok(())
    }
}

/// Starts `work`, and streams what it sends and then how it ended.
pub fn respond<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    service: &Snapshots,
    permit: Permit,
    slot: Slot,
    work: impl FnOnce(Outgoing<T>) -> F,
) -> Response<Responses<T>> {
    Response::new(stream::spawn(slot, |sender| {
        work(Outgoing { service: service.clone(), permit, confirmed: Instant::now(), sender })
    }))
}

/// The first message, which must come in an ordinary call's time, since the stream has no slot yet.
pub async fn open<T: Default>(service: &Snapshots, requests: &mut Streaming<T>) -> Result<T> {
    let first = tokio::time::timeout(service.limits.default_deadline, receive(service, requests)).await;
    Ok(first.map_err(|_| Error::deadline_exceeded())??.unwrap_or_default())
}

/// `None` once the caller has ended its side.
pub async fn receive<T>(service: &Snapshots, requests: &mut Streaming<T>) -> Result<Option<T>> {
    patiently(service, requests.message()).await?.map_err(|status| Error::of_stream(&status))
}

async fn patiently<T>(service: &Snapshots, caller: impl Future<Output = T>) -> Result<T> {
    let stall = service.settings.stall;
    let waited = service.shutdown.run_until_cancelled(tokio::time::timeout(stall, caller)).await;
    waited.ok_or_else(Error::shutting_down)?.map_err(|_| {
        let message = format!("no message moved for {} seconds (service.stall); call again", stall.as_secs());
        Error::new(Reason::StreamStalled, message)
    })
}
