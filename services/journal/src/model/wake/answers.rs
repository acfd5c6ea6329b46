//! Carries answers that are still being written to the watches of their conversation, on any replica. Nothing is kept.
//!
//! Each message has the whole text so far, so one that is lost or skipped costs nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use custody_proto::journal::v1::PartialAnswer;
use custody_runtime::input::ids::{ConversationId, TenantId};
use tokio::sync::{Notify, broadcast};

/// How many messages a slow watch can fall behind before it skips some.
const BACKLOG: usize = 16;

/// Returns the name of the Valkey channel for a conversation's answers.
pub fn channel(tenant: TenantId, conversation: ConversationId) -> String {
    format!("custody:answers:{tenant}:{conversation}")
}

/// The channels that this replica's watches listen to.
#[derive(Default)]
pub struct Answers {
    channels: Mutex<HashMap<String, broadcast::Sender<Arc<PartialAnswer>>>>,
    /// Notified when a channel gets its first listener, or loses its last.
    pub(super) changed: Notify,
}

pub struct Subscription {
    answers: Arc<Answers>,
    channel: String,
    receiver: Option<broadcast::Receiver<Arc<PartialAnswer>>>,
}

impl Answers {
    pub fn subscribe(self: &Arc<Self>, channel: String) -> Subscription {
        let mut channels = self.channels();
        let sender = channels.entry(channel.clone()).or_insert_with(|| {
            self.changed.notify_one();
            broadcast::Sender::new(BACKLOG)
        });
        Subscription { answers: self.clone(), channel, receiver: Some(sender.subscribe()) }
    }

    /// Gives an answer to this replica's watches.
    pub(super) fn deliver(&self, channel: &str, answer: PartialAnswer) {
        if let Some(sender) = self.channels().get(channel) {
            _ = sender.send(Arc::new(answer));
        }
    }

    pub(super) fn wanted(&self) -> HashSet<String> {
        self.channels().keys().cloned().collect()
    }

    fn channels(&self) -> MutexGuard<'_, HashMap<String, broadcast::Sender<Arc<PartialAnswer>>>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Subscription {
    /// Waits for a message, and returns it with any others that have come. It is safe to cancel.
    pub async fn receive(&mut self) -> Vec<Arc<PartialAnswer>> {
        let Some(receiver) = &mut self.receiver else { return Vec::new() };
        let mut received = Vec::from_iter(receiver.recv().await);
        received.extend((0..receiver.len().min(BACKLOG)).filter_map(|_| receiver.try_recv().ok()));
        received
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut channels = self.answers.channels();
        self.receiver = None;
        if channels.get(&self.channel).is_some_and(|sender| sender.receiver_count() == 0) {
            channels.remove(&self.channel);
            self.answers.changed.notify_one();
        }
    }
}
