//! A watch's side of partial answers. It turns each whole text into what its client does not have yet.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use custody_proto::journal::v1::PartialAnswer;
use tokio::time::{Instant, timeout};

use super::HEARTBEAT;
use crate::model::wake::answers::Subscription;

/// An answer counts as ended once nothing has come from its writer for this long.
const SILENCE: Duration = HEARTBEAT.saturating_mul(5);

pub struct Follower {
    subscription: Subscription,
    open: BTreeMap<String, Open>,
}

struct Open {
    latest: Arc<PartialAnswer>,
    heard: Instant,
    /// What the client has, or `None` if it has not been told of this answer.
    sent: Option<Arc<PartialAnswer>>,
}

impl Follower {
    pub fn new(subscription: Subscription) -> Self {
        Self { subscription, open: BTreeMap::new() }
    }

    /// Waits until there is something to send. It is safe to cancel.
    pub async fn wait(&mut self) {
        while !self.open.values().any(Open::has_news) {
            let patience = if self.open.is_empty() { Duration::MAX } else { HEARTBEAT };
            for latest in timeout(patience, self.subscription.receive()).await.unwrap_or_default() {
                let sent = self.open.remove(&latest.id).and_then(|open| open.sent);
                self.open.insert(latest.id.clone(), Open { latest, heard: Instant::now(), sent });
            }
        }
    }

    /// Returns what the client does not have yet, and counts it as sent. It stops once it has `bytes` of text.
    pub fn take(&mut self, bytes: usize) -> Vec<PartialAnswer> {
        let mut pieces = Vec::<PartialAnswer>::new();
        for open in self.open.values_mut().filter(|open| open.has_news()) {
            pieces.push(open.take());
            if pieces.iter().map(|piece| piece.text.len()).sum::<usize>() >= bytes {
                break;
            }
        }
        pieces.iter().filter(|piece| piece.ended).for_each(|piece| _ = self.open.remove(&piece.id));
        pieces
    }
}

impl Open {
    fn has_ended(&self) -> bool {
        self.latest.ended || self.heard.elapsed() > SILENCE
    }

    fn has_news(&self) -> bool {
        self.has_ended() || self.sent.as_ref().is_none_or(|sent| sent.text != self.latest.text)
    }

    fn take(&mut self) -> PartialAnswer {
        let sent = self.sent.replace(self.latest.clone());
        let whole = &self.latest.text;
        let added = whole.strip_prefix(sent.as_ref().map_or("", |sent| &sent.text));
        let PartialAnswer { id, author_id, run_id, external_id, .. } = &*self.latest;
        PartialAnswer {
            id: id.clone(),
            author_id: author_id.clone(),
            run_id: run_id.clone(),
            external_id: external_id.clone(),
            text: added.unwrap_or(whole).to_owned(),
            restarts: added.is_none(),
            ended: self.has_ended(),
        }
    }
}
