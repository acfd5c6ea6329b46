//! The hot index: this replica's copy, in memory, of the segments that have been searched.
//!
//! It only saves reading. It holds no decision about access, each search checks that its copies are current, and a scope
//! that is not here gives the same hits from PostgreSQL. It is never written to disk.

mod keeper;
mod load;
mod reader;
mod shelves;
mod view;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use custody_runtime::{input::ids::TenantId, observe::metrics, store::epoch};
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use self::shelves::Shelves;

pub use self::{
    keeper::{Keeper, forget_everywhere},
    reader::{Reader, Source},
    view::{Span, View},
};

#[derive(Clone)]
pub struct Hot(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Notified when this replica has asked the replicas to forget something, so that its own keeper need not poll.
    asked: Notify,
}

struct State {
    shelves: Shelves,
    /// Segments are held only until this time. An erasure does not wait for a replica whose lease has ended.
    lease_end: Instant,
    /// The installation's epoch when the shelves were last emptied. A restore changes it.
    epoch: i64,
    /// How often the shelves have been emptied.
    term: u64,
    visits: TaskTracker,
}

/// One search's use of the hot index. It must begin before the search reads its scopes' generations, and it lasts as
/// long as any of its views.
#[derive(Clone)]
pub struct Visit {
    hot: Hot,
    tenant: TenantId,
    began: Instant,
    /// `None` if the replica had no lease, and so may hold nothing for this visit.
    term: Option<u64>,
    _token: TaskTrackerToken,
}

impl Hot {
    pub fn new(most_bytes: usize) -> Self {
        let shelves = Shelves::new(most_bytes);
        let state = State { shelves, lease_end: Instant::now(), epoch: 0, term: 0, visits: TaskTracker::new() };
        let hot = Self(Arc::new(Shared { state: Mutex::new(state), asked: Notify::new() }));
        let watched = hot.clone();
        metrics::gauge("custody.index.cache.bytes", "", move || [(None, watched.state().shelves.bytes() as f64)]);
        metrics::gauge("custody.index.cache.limit", "", move || [(None, most_bytes as f64)]);
        hot
    }

    pub fn visit(&self, tenant: TenantId) -> Visit {
        let mut state = self.state();
        if state.epoch != epoch::number() {
            state.empty();
        }
        let began = Instant::now();
        let term = (began < state.lease_end).then_some(state.term);
        Visit { hot: self.clone(), tenant, began, term, _token: state.visits.token() }
    }

    /// Waits for the visits that have already begun to end.
    async fn outlast_visits(&self) {
        let (earlier, _chained) = {
            let mut state = self.state();
            let earlier = std::mem::take(&mut state.visits);
            // Whoever calls this next must also wait for the earlier visits, even if this call is cancelled.
            let waited = earlier.clone();
            (earlier, state.visits.spawn(async move { waited.wait().await }))
        };
        earlier.close();
        earlier.wait().await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn empty(&mut self) {
        self.shelves.empty();
        self.epoch = epoch::number();
        self.term += 1;
    }
}

impl Visit {
    /// Works on the shelves, unless they have been emptied since the visit began.
    fn with_shelves<T>(&self, work: impl FnOnce(&mut Shelves) -> T) -> Option<T> {
        let mut state = self.hot.state();
        (self.term == Some(state.term)).then(|| work(&mut state.shelves))
    }
}
