//! A watchdog that detects stalled jobs.
//!
//! Every wait for a store or a peer has its own deadline, and registers it with `waiting`. A job that goes
//! `job_timeout` past the last such deadline is stuck in something else. Its round is cancelled, and the liveness probe
//! fails until the job finishes a round without stalling.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::FutureExt;
use opentelemetry::KeyValue;
use tokio::time::Instant;

use super::TRIES;
use crate::{
    Error, Result,
    observe::{
        diagnostics::{Check, failed, ok},
        metrics,
    },
};

/// The length to give `waiting` for a wait that must never count as a stall.
pub const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

tokio::task_local! {
    static PULSE: Arc<Pulse>;
}

/// A replica's jobs.
#[derive(Clone)]
pub(crate) struct Jobs {
    timeout: Duration,
    all: Arc<Mutex<Vec<Arc<Pulse>>>>,
}

pub(super) struct Pulse {
    job: &'static str,
    timeout: Duration,
    /// When the job last made progress, or the deadline of its current wait.
    heard: Mutex<Instant>,
    stalled_this_round: AtomicBool,
    stalled_last_round: AtomicBool,
    failing_items: AtomicUsize,
    /// How many rounds have failed in a row, not counting those that failed in an outage.
    failed_rounds: AtomicUsize,
}

impl Jobs {
    pub fn new(timeout: Duration) -> Self {
        let jobs = Self { timeout, all: Arc::default() };
        let watched = jobs.clone();
        metrics::gauge("custody.job.failing_items", "", move || {
            let all = watched.all();
            let count = |pulse: &Arc<Pulse>| pulse.failing_items.load(Relaxed).max(pulse.keeps_failing().into()) as f64;
            let of_job =
                |same: &[Arc<Pulse>]| (Some(KeyValue::new("job_name", same[0].job)), same.iter().map(count).sum());
            Vec::from_iter(all.chunk_by(|one, next| one.job == next.job).map(of_job))
        });
        jobs
    }

    pub(super) fn add(&self, job: &'static str) -> Arc<Pulse> {
        let pulse = Pulse::new(job, self.timeout);
        self.all().push(pulse.clone());
        pulse
    }

    /// Stops watching a job that has been shut down, so that it is not reported as stalled.
    pub(super) fn remove(&self, job: &'static str) {
        self.all().retain(|pulse| pulse.job != job);
    }

    /// Returns the name of a stalled job, if there is one.
    pub fn stalled(&self) -> Option<&'static str> {
        self.all().iter().find(|pulse| pulse.is_stalled()).map(|pulse| pulse.job)
    }

    pub fn examine(&self) -> Check {
        if let Some(job) = self.stalled() {
            return failed(
                "jobs",
                format!("the job `{job}` makes no progress"),
                "restart the replica, and read its log",
            );
        }
        if let Some(pulse) = self.all().iter().find(|pulse| pulse.keeps_failing()) {
            let finding = format!("the job `{}` fails in every round", pulse.job);
            return failed("jobs", finding, "mend the cause, which the log gives; the job goes on trying");
        }
        match self.all().iter().find(|pulse| pulse.failing_items.load(Relaxed) > 0) {
            None => ok("jobs", "each makes progress"),
            Some(pulse) => failed(
                "jobs",
                format!("the job `{}` keeps failing for {} of its items", pulse.job, pulse.failing_items.load(Relaxed)),
                "mend the cause, which the log gives with each item's id; they are tried again each minute",
            ),
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Arc<Pulse>>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pulse {
    fn new(job: &'static str, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            job,
            timeout,
            heard: Mutex::new(Instant::now()),
            stalled_this_round: AtomicBool::new(false),
            stalled_last_round: AtomicBool::new(false),
            failing_items: AtomicUsize::new(0),
            failed_rounds: AtomicUsize::new(0),
        })
    }

    pub fn scope<F: Future>(self: Arc<Self>, job: F) -> impl Future<Output = F::Output> {
        PULSE.scope(self, job)
    }

    pub fn end_round(&self, outcome: &Result<()>) {
        match outcome {
            Ok(()) => self.failed_rounds.store(0, Relaxed),
            Err(error) => _ = self.failed_rounds.fetch_add((!error.is_outage()).into(), Relaxed),
        }
        self.stalled_last_round.store(self.stalled_this_round.load(Relaxed), Relaxed);
        self.stalled_this_round.store(false, Relaxed);
        self.expect(Duration::ZERO);
    }

    fn expect(&self, within: Duration) {
        *self.heard.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + within;
    }

    fn time_left(&self) -> Duration {
        let heard = *self.heard.lock().unwrap_or_else(PoisonError::into_inner);
        (heard + self.timeout).saturating_duration_since(Instant::now())
    }

    /// Returns whether the last `TRIES` rounds all failed. That does not fail the liveness probe: the cause is in the
    /// data or the stores, so a restart would fix nothing and would interrupt calls.
    fn keeps_failing(&self) -> bool {
        self.failed_rounds.load(Relaxed) >= TRIES as usize
    }

    /// Returns whether the job is stalled now, or stalled in its last round. Checking `time_left` as well catches a job
    /// that blocks its thread, since such a job's round cannot be cancelled.
    fn is_stalled(&self) -> bool {
        self.time_left().is_zero() || self.stalled_last_round.load(Relaxed)
    }
}

/// A guard for a wait that has a deadline. Dropping it counts as progress.
#[must_use = "the wait ends when this is dropped"]
pub struct Wait(Option<Arc<Pulse>>);

/// Tells the watchdog that the current job, if there is one, is about to wait for at most this long.
pub fn waiting(at_most: Duration) -> Wait {
    Wait(PULSE.try_with(Arc::clone).ok().inspect(|pulse| pulse.expect(at_most)))
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.iter().for_each(|pulse| pulse.expect(Duration::ZERO));
    }
}

pub(super) fn note_failing_items(count: usize) {
    _ = PULSE.try_with(|pulse| pulse.failing_items.store(count, Relaxed));
}

/// Runs part of a job, and turns a panic or a stall into an error.
pub async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = AssertUnwindSafe(work).catch_unwind() => outcome.unwrap_or_else(|_| Err(Error::internal("work panicked"))),
        stalled = stall() => Err(stalled),
    }
}

/// Gives `work` a watchdog timer of its own, so that `guarded` tracks its progress separately from the job's. Use it
/// for work that a job spawns in another task.
pub fn apart<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let (job, timeout) = PULSE.try_with(|pulse| (pulse.job, pulse.timeout)).unwrap_or(("none", FOR_EVER));
    Pulse::new(job, timeout).scope(work)
}

async fn stall() -> Error {
    let Ok(pulse) = PULSE.try_with(Arc::clone) else { return std::future::pending().await };
    while !pulse.time_left().is_zero() {
        // Check at least once per timeout: a long wait can end early, which brings the deadline forward.
        tokio::time::sleep(pulse.time_left().min(pulse.timeout)).await;
    }
    pulse.stalled_this_round.store(true, Relaxed);
    pulse.stalled_last_round.store(true, Relaxed);
    pulse.expect(Duration::ZERO);
    Error::internal(&format!("the job `{}` made no progress for job_timeout", pulse.job))
}
