//! Background jobs, and tasks that run alongside a request.

mod pulse;
mod setbacks;

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{Error, Result, call::holder::Holder};

pub(crate) use pulse::Jobs;
pub use pulse::{FOR_EVER, Wait, apart, guarded, waiting};
pub(crate) use setbacks::{LONGEST_PAUSE, TRIES};
pub use setbacks::{Setbacks, sift};

/// A job's pause after a round that failed. It doubles with each further failure, up to `LONGEST_ROUND_PAUSE`.
const FIRST_ROUND_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_ROUND_PAUSE: Duration = Duration::from_secs(2);

/// A background job, whose `round` is called in a loop until shutdown. A round that finds no work must sleep or wait
/// before it returns.
pub trait Job: Send + 'static {
    const NAME: &'static str;

    fn round(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// An object-safe `Job`, so that the loop around it is compiled once.
trait AnyJob: Send {
    fn round(&mut self) -> BoxFuture<'_, Result<()>>;
}

impl<J: Job> AnyJob for J {
    fn round(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(Job::round(self))
    }
}

impl Jobs {
    /// Runs rounds until shutdown, with a growing pause after each failure. A round may be dropped
    /// at any await, as it would be by a crash.
    pub fn spawn<J: Job>(&self, job: J, shutdown: CancellationToken) -> JoinHandle<Option<()>> {
        self.spawn_any(J::NAME, Box::new(job), shutdown)
    }

    fn spawn_any(
        &self,
        name: &'static str,
        mut job: Box<dyn AnyJob>,
        shutdown: CancellationToken,
    ) -> JoinHandle<Option<()>> {
        let pulse = self.add(name);
        let rounds = pulse.clone().scope(async move {
            let mut pause = FIRST_ROUND_PAUSE;
            loop {
                let outcome = guarded(job.round()).await;
                pulse.end_round(&outcome);
                let Err(error) = outcome else {
                    pause = FIRST_ROUND_PAUSE;
                    continue;
                };
                tracing::warn!(
                    job = name,
                    reason = error.reason().wire_name(),
                    "a round failed and will be tried again"
                );
                _ = rest(pause).await;
                pause = LONGEST_ROUND_PAUSE.min(pause * 2);
            }
        });
        let jobs = self.clone();
        tokio::spawn(shutdown.run_until_cancelled_owned(rounds).inspect(move |_| jobs.remove(name)))
    }
}

/// Sleeps in a job without counting as a stall. It never fails, and returns a `Result` so that a round can end with it.
pub async fn rest(length: Duration) -> Result<()> {
    let _wait = waiting(length);
    tokio::time::sleep(length).await;
    Ok(())
}

/// Spawns a task that keeps the current `Holder`, so that the task's work counts against the same tenant's or
/// workload's load limits.
pub fn detach<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    // Boxed, so that tokio's task is compiled once for each type of result.
    tokio::spawn(Holder::current().doing(work.boxed()))
}

/// Work that starts at once, in a task of its own. It runs to its end even if the result is never awaited, so a caller
/// that is blocked on a slow client leaves no transaction or request hanging.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(detach(work.in_current_span()))
    }

    pub async fn result(mut self) -> Result<T> {
        self.ended().await
    }

    /// Waits like `result`, but may be cancelled and called again. It must not be called once it has returned.
    pub async fn ended(&mut self) -> Result<T> {
        (&mut self.0).await.map_err(|_| Error::internal("a task panicked"))?
    }
}

/// Runs CPU-heavy work on a blocking thread, so that it does not delay calls.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let work: Box<dyn FnOnce() -> Result<T> + Send> = Box::new(work);
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::internal("a computation panicked"))?
}
