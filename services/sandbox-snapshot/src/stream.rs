//! Long calls. They have no deadline, and end instead on a stall, a drain or a loss of access.

use std::{num::NonZeroU16, sync::Arc, time::Duration};

use custody_runtime::{Error, Reason, Result, background::Task};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::Instant,
};
use tonic::{Response, Status, Streaming};

use crate::{Snapshots, access::Permit};

const RECHECK: Duration = Duration::from_secs(1);

pub type Responses<T> = BoxStream<'static, Result<T, Status>>;

/// They bound the memory that streams take. A save reads its parent's entries while it holds a
/// transfer, so those reads have slots of their own.
#[derive(Clone)]
pub struct Slots {
    transfers: Arc<Semaphore>,
    listings: Arc<Semaphore>,
}

pub type Slot = OwnedSemaphorePermit;

impl Slots {
    pub fn new(count: NonZeroU16) -> Self {
        let slots = || Arc::new(Semaphore::new(count.get().into()));
        Self { transfers: slots(), listings: slots() }
    }

    pub fn transfer(&self) -> Result<Slot> {
        take(&self.transfers)
    }

    pub fn listing(&self) -> Result<Slot> {
        take(&self.listings)
    }
}

fn take(slots: &Arc<Semaphore>) -> Result<Slot> {
    let full = |_| Error::overloaded("service.transfers").retry_after(Duration::from_secs(1));
    slots.clone().try_acquire_owned().map_err(full)
}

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
