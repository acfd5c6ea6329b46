//! Each queue's in-memory state on one replica.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::Notify;
use uuid::Uuid;

#[derive(Clone, Default)]
pub(in crate::store) struct Consumers(Arc<Mutex<HashMap<&'static str, Arc<Consumer>>>>);

#[derive(Default)]
pub(in crate::store) struct Consumer {
    /// Notified when this replica has made a row available. Other replicas' rows are found by polling.
    pub bell: Notify,
    last_served: Mutex<Uuid>,
}

impl Consumers {
    pub fn get(&self, name: &'static str) -> Arc<Consumer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone()
    }
}

impl Consumer {
    /// Returns the tenant that was served last, after which the round-robin continues.
    pub fn last_served(&self) -> MutexGuard<'_, Uuid> {
        self.last_served.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ring_after(self: Arc<Self>, delay: Duration) {
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            self.bell.notify_one();
        });
    }
}
