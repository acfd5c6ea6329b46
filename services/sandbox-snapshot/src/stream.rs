//! Long calls. They have no deadline, and end instead on a stall, a drain or a loss of access.

use std::time::Duration;

use custody_runtime::{Error, Reason, Result, background::Task};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::Instant};
use tonic::{Response, Status, Streaming};

use crate::{Snapshots, access::Permit, slots::Slot};

const RECHECK: Duration = Duration::from_secs(1);

pub type Responses<T> = BoxStream<'static, Result<T, Status>>;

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
    let (sender, mut receiver) = mpsc::channel(1);
    let work = work(Outgoing { service: service.clone(), permit, confirmed: Instant::now(), sender });
    let task = Task::start(async move {
        let _slot = slot;
        work.await.inspect_err(|error| tracing::info!(reason = error.reason().wire_name(), "a stream failed"))
    });
    let end = stream::once(task.result()).filter_map(async |outcome| Some(Err(outcome.err()?.into())));
    Response::new(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(end).boxed())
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
