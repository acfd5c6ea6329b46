//! Decides appends ahead of their locks. Such a decision is only a forecast: the write takes the locks, and does nothing
//! unless the facts that the decision rests on still hold.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    input::ids::{ConversationId, TenantId},
    store::{Db, column},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    conversation::{Contributor, Seat},
    member,
    standing::{self, Asked, Standing},
};

/// For this long after an append, the next one by the same member is taken to follow it directly.
const BURST: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 10_000;

/// Contributors' seats, with the other arguments of the SQL function `still_stand`, to which the write must pass them.
pub struct Unlocked {
    pub tenant: TenantId,
    pub locks: Vec<i64>,
    pub subjects: Vec<String>,
    pub seats: Vec<Seat<Contributor>>,
    /// The revision of the tenant's redaction policy.
    pub revision: i32,
    keys: Vec<Uuid>,
}

/// The standing that each conversation's last append left, which saves the next of a burst from reading it.
#[derive(Default)]
pub struct Forecasts(Mutex<HashMap<ConversationId, Last>>);

struct Last {
    /// A hash of the tenant and the author.
    key: Uuid,
    standing: Standing,
    revision: i32,
    time: Instant,
}

impl Forecasts {
    /// Returns `None` unless every author seems to be a contributor.
    pub async fn contributors(&self, db: &Db, tenant: TenantId, asked: &[Asked<'_>]) -> Option<Unlocked> {
        let keys = Vec::from_iter(asked.iter().map(|(subject, _)| member::lock_key(tenant, subject)));
        let (standings, revision) = match self.recall(asked, &keys) {
            Some(recalled) => recalled,
            None => standing::read_unlocked(db, tenant, asked).await.ok()?,
        };
        let seats = standings.iter().map(|standing| standing.seat().ok()).collect::<Option<_>>()?;
        let subjects = column(asked, |(subject, _)| subject.as_str().to_owned());
        Some(Unlocked { tenant, locks: standing::locks(tenant, asked), subjects, seats, revision, keys })
    }

    fn recall(&self, asked: &[Asked<'_>], keys: &[Uuid]) -> Option<(Vec<Standing>, i32)> {
        let all = self.lock();
        let last = |((_, id), key): (&Asked<'_>, &Uuid)| {
            all.get(id).filter(|last| last.key == *key && last.time.elapsed() < BURST)
        };
        let lasts = asked.iter().zip(keys).map(last).collect::<Option<Vec<_>>>()?;
        Some((lasts.iter().map(|last| last.standing).collect(), lasts.iter().map(|last| last.revision).max()?))
    }

    /// Notes appends that have been committed. `head_of` gives a conversation's new head.
    pub fn remember(&self, made: &Unlocked, head_of: impl Fn(ConversationId) -> Option<i64>) {
        let mut all = self.lock();
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        for (seat, &key) in made.seats.iter().zip(&made.keys) {
            let Seat { member, conversation, role, profile, head, .. } = *seat;
            let place = Some((role, profile, head_of(conversation).unwrap_or(head)));
            let standing = Standing { conversation, member: Some(member), suspended: false, place };
            all.insert(conversation, Last { key, standing, revision: made.revision, time: Instant::now() });
        }
    }

    pub fn forget(&self, conversations: impl Iterator<Item = ConversationId>) {
        let mut all = self.lock();
        conversations.for_each(|id| _ = all.remove(&id));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<ConversationId, Last>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
