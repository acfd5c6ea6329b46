//! Streaming calls. They have no deadline. Instead a stream ends if the other end stalls, if the replica shuts down, or
//! if the caller loses access.

use std::time::Duration;

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, Streaming};

use crate::{Context, Error, Reason, Result, background::Task, call::load::Slot};

const RECHECK: Duration = Duration::from_secs(1);

pub type Responses<T> = BoxStream<'static, Result<T, Status>>;

/// Starts `work`, and streams the messages that it sends, followed by its error if it fails. The slot is held until the
/// work ends.
pub fn spawn<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    slot: Slot,
    work: impl FnOnce(mpsc::Sender<T>) -> F,
) -> Responses<T> {
    let (sender, mut receiver) = mpsc::channel(1);
    let work = work(sender);
    let task = Task::start(async move {
        let _slot = slot;
        work.await.inspect_err(|error| tracing::info!(reason = error.reason().wire_name(), "a stream failed"))
    });
    let end = stream::once(task.result()).filter_map(async |outcome| Some(Err(outcome.err()?.into())));
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(end).boxed()
}

/// How long a service waits for the other end of a stream.
#[derive(Clone)]
pub struct Patience {
    opening: Duration,
    stall: Duration,
    shutdown: CancellationToken,
}

impl Patience {
    /// `stall` is the setting `service.stall_timeout`.
    pub fn new(context: &Context, stall: Duration) -> Self {
        Self { opening: context.limits.default_deadline, stall, shutdown: context.shutdown.clone() }
    }

    /// Receives the first message. It must arrive within the default deadline, since until then the stream does not
    /// count against the limit on concurrent streams (`Slots`).
    pub async fn open<T: Default>(&self, requests: &mut Streaming<T>) -> Result<T> {
        let first = tokio::time::timeout(self.opening, self.receive(requests)).await;
        Ok(first.map_err(|_| Error::deadline_exceeded())??.unwrap_or_default())
    }

    /// Receives the next message, or `None` once the caller has closed its side.
    pub async fn receive<T>(&self, requests: &mut Streaming<T>) -> Result<Option<T>> {
        self.wait(requests.message()).await?.map_err(|status| Error::of_stream(&status))
    }

    /// Streams a response through `spawn`. While messages are sent, `confirm` is called about once a second to check
    /// that the caller still has access.
    pub fn respond<T: Send + 'static, C, F>(
        &self,
        slot: Slot,
        confirm: impl Fn() -> C + Send + Sync + 'static,
        work: impl FnOnce(Outgoing<T>) -> F,
    ) -> Response<Responses<T>>
    where
        C: Future<Output = Result<()>> + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let patience = self.clone();
        let confirm = Box::new(move || confirm().boxed());
        Response::new(spawn(slot, |sender| work(Outgoing { patience, confirm, confirmed: Instant::now(), sender })))
    }

    async fn room<'a, T>(&self, sender: &'a mpsc::Sender<T>) -> Result<mpsc::Permit<'a, T>> {
        self.wait(sender.reserve()).await?.map_err(|_| Error::new(Reason::StreamStalled, "the caller has gone"))
    }

    async fn wait<T>(&self, caller: impl Future<Output = T>) -> Result<T> {
        let waited = self.shutdown.run_until_cancelled(tokio::time::timeout(self.stall, caller)).await;
        waited.ok_or_else(Error::shutting_down)?.map_err(|_| {
            let message =
                format!("no message moved for {} seconds (service.stall_timeout); call again", self.stall.as_secs());
            Error::new(Reason::StreamStalled, message)
        })
    }
}

pub struct Outgoing<T> {
    patience: Patience,
    confirm: Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>,
    confirmed: Instant,
    sender: mpsc::Sender<T>,
}

impl<T> Outgoing<T> {
    /// Returns once the connection has taken all that was sent.
    pub async fn drain(&self) -> Result<()> {
        self.patience.room(&self.sender).await.map(drop)
    }

    pub async fn send(&mut self, response: T) -> Result<()> {
        let room = self.patience.room(&self.sender).await?;
        // Check access after the wait, so that a reader cannot outlast a revocation by pausing.
        if self.confirmed.elapsed() > RECHECK {
            (self.confirm)().await?;
            self.confirmed = Instant::now();
        }
        room.send(response);
        Ok(())
    }
}
