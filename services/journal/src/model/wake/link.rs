//! Carries wake-ups and partial answers between replicas. A message is the sender's id, and then either topics of 16
//! bytes each or, on a conversation's own channel, one answer.

use std::{collections::HashSet, convert::Infallible, io, sync::Arc, time::Duration};

use custody_proto::journal::v1::PartialAnswer;
use custody_runtime::{
    Error, Reason, Reloading, Result,
    background::{Job, waiting},
    observe::diagnostics::Check,
};
use futures::StreamExt;
use prost::Message;
use redis::{AsyncTypedCommands, Client, Msg, RedisResult, aio::PubSubSink};
use tokio::{sync::mpsc, time::timeout};
use uuid::Uuid;

use super::{Topic, UNSENT_HINTS, Wake};
use crate::model::valkey;

const CHANNEL: &str = "custody:wake";
/// A replica publishes at least this often and receives its own messages, so silence means that the link is broken.
const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(5);

/// The job that sends this replica's wake-ups through Valkey, and receives the others'.
pub struct Link {
    client: Reloading<Client>,
    wake: Arc<Wake>,
    unsent: mpsc::Receiver<Topic>,
}

impl Link {
    pub fn new(client: Reloading<Client>, wake: Arc<Wake>, unsent: mpsc::Receiver<Topic>) -> Self {
        Self { client, wake, unsent }
    }

    async fn carry(&mut self) -> RedisResult<Infallible> {
        let client = self.client.current();
        let connecting = waiting(SILENCE);
        let connect = async {
            let mut incoming = client.get_async_pubsub().await?;
            incoming.subscribe(CHANNEL).await?;
            let mut outgoing = valkey::connect(&client).await?;
            if let Some(Check { finding, remedy, .. }) = valkey::examine_mode(&mut outgoing).await {
                tracing::warn!(finding, remedy, "Valkey is not as the journal needs it");
            }
            RedisResult::Ok((incoming.split(), outgoing))
        };
        let ((subscriptions, mut incoming), mut outgoing) =
            timeout(SILENCE, connect).await.map_err(io::Error::from)??;
        drop(connecting);
        self.wake.set_link(Some(outgoing.clone()));
        tracing::info!("wake-ups pass through Valkey");

        let hear = async {
            while let Ok(Some(message)) = timeout(SILENCE, incoming.next()).await {
                take(&self.wake, &message);
            }
            Err(io::Error::from(io::ErrorKind::ConnectionAborted).into())
        };
        let send = async {
            loop {
                let _wait = waiting(HEARTBEAT + SILENCE);
                let mut topics = Vec::new();
                _ = timeout(HEARTBEAT, self.unsent.recv_many(&mut topics, UNSENT_HINTS)).await;
                let distinct: HashSet<_> = topics.into_iter().map(|topic| topic.0).collect();
                let message: Vec<u8> =
                    [self.wake.replica].into_iter().chain(distinct).flat_map(Uuid::into_bytes).collect();
                // Publishing needs its own timeout: other replicas' messages can keep arriving while this connection
                // hangs.
                timeout(SILENCE, outgoing.publish(CHANNEL, message)).await.map_err(io::Error::from)??;
            }
        };
        tokio::select! {
            broken = hear => broken,
            broken = send => broken,
            broken = follow_watches(&self.wake, subscriptions) => broken,
        }
    }
}

/// Passes another replica's message to this one's listeners.
fn take(wake: &Wake, message: &Msg) {
    let Some((sender, body)) = message.get_payload_bytes().split_first_chunk() else { return };
    match message.get_channel_name() {
        _ if sender == wake.replica.as_bytes() => {}
        CHANNEL => body.as_chunks().0.iter().for_each(|id| wake.ring(Topic(Uuid::from_bytes(*id)))),
        channel => PartialAnswer::decode(body).into_iter().for_each(|answer| wake.answers.deliver(channel, answer)),
    }
}

/// Keeps this replica subscribed to the answers of just those conversations that are watched here.
async fn follow_watches(wake: &Wake, mut subscriptions: PubSubSink) -> RedisResult<Infallible> {
    let mut subscribed = HashSet::new();
    loop {
        let wanted = wake.answers.wanted();
        for channel in wanted.difference(&subscribed) {
            subscriptions.subscribe(channel).await?;
        }
        for channel in subscribed.difference(&wanted) {
            subscriptions.unsubscribe(channel).await?;
        }
        subscribed = wanted;
        wake.answers.changed.notified().await;
    }
}

impl Job for Link {
    const NAME: &'static str = "wake-ups";

    async fn round(&mut self) -> Result<()> {
        let Err(error) = self.carry().await;
        self.wake.set_link(None);
        tracing::warn!(cause = error.category(), "Valkey is unavailable, so watches poll");
        Err(Error::new(Reason::StoreUnavailable, "Valkey is unavailable"))
    }
}
