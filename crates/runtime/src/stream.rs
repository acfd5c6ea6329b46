//! Streams of responses.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tonic::Status;

use crate::{Result, background::Task, slots::Slot};

pub type Responses<T> = BoxStream<'static, Result<T, Status>>;

/// Starts `work`, and streams what it sends and then how it ended. The slot is held until it ends.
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
