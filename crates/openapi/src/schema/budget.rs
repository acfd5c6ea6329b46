//! Bounds the work of screening a graph. A few wide schemas that many properties refer to can make that work thousands
//! of times the graph's size.

use std::sync::atomic::{AtomicUsize, Ordering};

/// A number of schemas that may be visited. The default has no limit.
#[derive(Default)]
pub(super) struct Budget {
    limit: Option<usize>,
    spent: AtomicUsize,
}

impl Budget {
    /// Allows each schema of a graph of this size more than a hundred visits.
    pub fn for_bytes(bytes: usize) -> Self {
        Self { limit: Some(10_000 + bytes / 4), spent: AtomicUsize::new(0) }
    }

    pub fn spend(&self, visits: usize) {
        if self.limit.is_some() {
            self.spent.fetch_add(visits, Ordering::Relaxed);
        }
    }

    /// Once this is true, screening cuts its work short and the graph must not be used.
    pub fn is_spent(&self) -> bool {
        self.limit.is_some_and(|limit| self.spent.load(Ordering::Relaxed) > limit)
    }
}
