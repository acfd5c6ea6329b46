//! Wake-ups: hints that something changed, for watches and for the index feed.
//!
//! A hint carries only an id, and may be lost. Whoever is woken reads PostgreSQL, and whoever is
//! not woken reads it anyway after a while.

pub mod answers;
mod link;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use custody_proto::journal::v1::PartialAnswer;
use custody_runtime::{
    Context, Reloading,
    input::ids::{self, ConversationId, MemberId},
    observe::metrics,
};
use prost::Message;
use redis::{FromRedisValue, Pipeline, aio::MultiplexedConnection};
use tokio::sync::{Notify, mpsc};
use uuid::Uuid;

const POLL_WITHOUT_VALKEY: Duration = Duration::from_secs(1);
const UNSENT_HINTS: usize = 4096;
const PATIENCE: Duration = Duration::from_millis(500);

/// What a wake-up is about: a conversation or its presence, a member, or a queue of indexing work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Topic(Uuid);

impl Topic {
    /// Announces that there is indexing work for retrieval.
    pub const FEED: Self = Self(Uuid::nil());
    pub const DOCUMENTS: Self = Self(Uuid::max());

    pub fn presence(id: ConversationId) -> Self {
        Self(ids::hashed(&[b"presence", id.0.as_bytes()]))
    }
}

impl From<ConversationId> for Topic {
    fn from(id: ConversationId) -> Self {
        Self(id.0)
    }
}

impl From<MemberId> for Topic {
    fn from(id: MemberId) -> Self {
        Self(id.0)
    }
}

type Bells = HashMap<Topic, HashMap<u64, Arc<Notify>>>;

/// Delivers wake-ups to this replica's listeners, and passes them on to the other replicas.
pub struct Wake {
    /// A random id that starts each message to Valkey, so that a replica can ignore its own.
    replica: Uuid,
    pub answers: Arc<answers::Answers>,
    bells: Mutex<Bells>,
    next_listener: AtomicU64,
    to_other_replicas: mpsc::Sender<Topic>,
    /// Set while wake-ups pass through Valkey.
    link: Mutex<Option<MultiplexedConnection>>,
    poll_with_valkey: Duration,
}

pub struct Listener {
    wake: Arc<Wake>,
    number: u64,
    topics: Vec<Topic>,
    bell: Arc<Notify>,
}

impl Wake {
    pub fn start(context: &Context, poll_with_valkey: Duration, valkey: Option<Reloading<redis::Client>>) -> Arc<Self> {
        let (to_other_replicas, unsent) = mpsc::channel(UNSENT_HINTS);
        let wake = Arc::new(Self {
            replica: Uuid::new_v4(),
            answers: Arc::default(),
            bells: Mutex::default(),
            next_listener: AtomicU64::new(0),
            to_other_replicas,
            link: Mutex::default(),
            poll_with_valkey,
        });
        if let Some(client) = valkey {
            context.spawn(link::Link::new(client, wake.clone(), unsent));
            let wake = wake.clone();
            metrics::flag("custody.valkey.linked", move || wake.is_linked());
        }
        wake
    }

    /// Wakes the listeners of these topics on every replica. Call it after the commit. It never blocks.
    pub fn announce(&self, topics: impl IntoIterator<Item = Topic>) {
        for topic in topics {
            self.ring(topic);
            _ = self.to_other_replicas.try_send(topic);
        }
    }

    /// Gives an answer's text so far to the watches of a channel, on every replica.
    pub async fn publish(&self, channel: &str, answer: PartialAnswer) {
        let message = [&self.replica.as_bytes()[..], &answer.encode_to_vec()].concat();
        self.answers.deliver(channel, answer);
        self.ask::<()>(Pipeline::new().publish(channel, message).ignore()).await;
    }

    /// Sends commands to Valkey. Returns `None` if it is not connected, fails, or does not answer within `PATIENCE`.
    pub async fn ask<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        let answer = tokio::time::timeout(PATIENCE, commands.query_async(&mut self.valkey()?)).await.ok()?;
        answer.inspect_err(|error| tracing::warn!(cause = error.category(), "Valkey did not take a call")).ok()
    }

    pub fn listen(self: &Arc<Self>, topics: impl Into<Vec<Topic>>) -> Listener {
        let number = self.next_listener.fetch_add(1, Relaxed);
        let topics = topics.into();
        let bell = Arc::new(Notify::new());
        let mut bells = self.bells();
        for topic in &topics {
            bells.entry(*topic).or_default().insert(number, bell.clone());
        }
        Listener { wake: self.clone(), number, topics, bell }
    }

    fn ring(&self, topic: Topic) {
        self.bells().get(&topic).into_iter().flat_map(HashMap::values).for_each(|bell| bell.notify_one());
    }

    pub fn is_linked(&self) -> bool {
        self.valkey().is_some()
    }

    /// Returns the connection to Valkey, if the link is up. It may have broken a moment ago.
    pub fn valkey(&self) -> Option<MultiplexedConnection> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Records that the link is up or down. A change wakes every listener, since hints may have been lost around it.
    fn set_link(&self, link: Option<MultiplexedConnection>) {
        let linked = link.is_some();
        let before = std::mem::replace(&mut *self.link.lock().unwrap_or_else(PoisonError::into_inner), link);
        if before.is_some() != linked {
            self.bells().values().flat_map(HashMap::values).for_each(|bell| bell.notify_one());
        }
    }

    fn bells(&self) -> MutexGuard<'_, Bells> {
        self.bells.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener {
    /// Waits for a hint, or until it is time to poll. Returns at once if a hint has come since the last call returned.
    pub async fn wait(&mut self) {
        let poll = if self.wake.is_linked() { self.wake.poll_with_valkey } else { POLL_WITHOUT_VALKEY };
        // The jitter keeps watches that opened together from polling together.
        _ = tokio::time::timeout(poll.mul_f64(rand::random_range(0.5..1.0)), self.bell.notified()).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut bells = self.wake.bells();
        for topic in &self.topics {
            if let Some(listeners) = bells.get_mut(topic) {
                listeners.remove(&self.number);
                if listeners.is_empty() {
                    bells.remove(topic);
                }
            }
        }
    }
}
