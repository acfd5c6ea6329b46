//! Work that goes on between requests, or beside them.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{Error, Result, holder::Holder};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One round of a job that never ends. A round that finds nothing to do waits before it returns.
pub trait Job: Send + 'static {
    const NAME: &'static str;

    fn round(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// Runs rounds until shutdown, with a growing pause after each failure. A round may be dropped
/// at any await, as it would be by a crash.
pub(crate) fn spawn<J: Job>(mut job: J, shutdown: CancellationToken) -> JoinHandle<Option<()>> {
    tokio::spawn(shutdown.run_until_cancelled_owned(async move {
        let mut pause = FIRST_PAUSE;
        loop {
            let reason = match AssertUnwindSafe(job.round()).catch_unwind().await {
                Ok(Ok(())) => {
                    pause = FIRST_PAUSE;
                    continue;
                }
                Ok(Err(error)) => error.reason().wire_name(),
                Err(_) => "panic",
            };
            tracing::warn!(job = J::NAME, reason, "a round failed and will be tried again");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }))
}

/// As `tokio::spawn`, but the work takes from its starter's share of the replica.
pub fn detach<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(Holder::current().doing(work))
}

/// Starts work now, beside its caller. It runs to its end even if the result is never awaited, so a
/// caller who waits on a slow client leaves no transaction or request hanging.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(detach(work.in_current_span()))
    }

    pub async fn result(self) -> Result<T> {
        self.0.await.map_err(|_| Error::internal("a task panicked"))?
    }
}

/// Runs work that needs the processor for long, on a thread that serves no calls.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::internal("a computation panicked"))?
}
