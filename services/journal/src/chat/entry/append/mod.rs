//! Appends, committed in groups.
//!
//! There is no timer: an append that finds its queue idle commits at once, and those that arrive
//! meanwhile make the next group. A caller is answered only after the commit.

mod attached;
mod group;
mod place;
mod quick;
pub mod retraction;
mod store;
mod summary;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    Error, Result,
    background::detach,
    call::{caller::Principal, deadline},
    input::{
        ids::{ConversationId, TenantId},
        names::Subject,
    },
    record::audit::{Action, Resource},
    store::requests::Made,
};
use tokio::{sync::oneshot, time::Instant};

use super::prepare::Batch;
use crate::{
    Journal,
    access::{self, Refusal, Tried, claim::Delegate, conversation::Contributor, unlocked::Forecasts},
};

/// A plain append of more entries than this is not brief.
const BRIEF_ENTRIES: usize = 8;
const OTHER_QUEUES: u128 = 2;
const GROUP_APPENDS: usize = 128;
const GROUP_BYTES: usize = 4 * 1024 * 1024;
/// How long one stuck append, such as one waiting for a lock, can delay the rest of its group.
const GROUP_PATIENCE: Duration = Duration::from_secs(2);
/// A group of this many is a crowd, to which indexing gives way for a moment.
const CROWD: usize = 16;
const CROWD_LASTS: Duration = Duration::from_millis(250);

struct Append {
    subject: Subject,
    /// The claim, if a worker is appending.
    delegate: Option<Delegate>,
    conversation: ConversationId,
    batch: Batch,
}

/// The ids of the entries made, and the head after them.
type Outcome = Result<Made, Refusal>;

struct Waiting {
    append: Append,
    deadline: Instant,
    reply: oneshot::Sender<Outcome>,
}

/// One of a tenant's queues on this replica. Each has one group in progress at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Queue {
    /// For small, plain appends. There is only one, since most of their cost is the fixed cost of a group. They are kept
    /// apart from the rest, any one of which would slow its whole group.
    Brief,
    Other(u128),
}

impl Queue {
    fn of(append: &Append) -> Self {
        match quick::is_plain(append) && append.batch.entries.len() <= BRIEF_ENTRIES {
            true => Self::Brief,
            false => Self::other(append),
        }
    }

    fn other(append: &Append) -> Self {
        Self::Other(append.conversation.0.as_u128() % OTHER_QUEUES)
    }
}

type QueueKey = (TenantId, Queue);

#[derive(Default)]
pub struct AppendQueues {
    /// A queue is in the map exactly while a task is driving it.
    queues: Mutex<HashMap<QueueKey, VecDeque<Waiting>>>,
    last_crowd: Mutex<Option<Instant>>,
    forecasts: Forecasts,
}

pub async fn append(
    journal: &Journal,
    principal: &Principal,
    conversation: ConversationId,
    batch: Batch,
) -> Result<Made> {
    let (subject, delegate) = match principal {
        Principal::Member(caller) => (caller.subject.clone(), None),
        Principal::Claim(claimant) => {
            let (delegate, _) = access::resource::append(
                &journal.tenants,
                claimant,
                conversation,
                &batch.attachments,
                batch.retracts(),
            )
            .await?;
            (delegate.subject.clone(), Some(delegate))
        }
    };
    let append = Append { subject, delegate, conversation, batch };
    let queue = (journal.tenants.id(principal.tenant()).await?, Queue::of(&append));
    let (reply, outcome) = oneshot::channel();
    enqueue(journal, queue, Waiting { append, deadline: deadline::current(), reply });
    let outcome = async { outcome.await.map_err(|_| Error::internal("a group of appends was abandoned"))? };
    tried(principal, conversation).decide(&journal.tenants, outcome).await
}

/// Checks that the caller may append the batch, without writing it. Returns the conversation's head.
pub async fn validate(journal: &Journal, principal: &Principal, id: ConversationId, batch: &Batch) -> Result<i64> {
    let caller = match principal {
        Principal::Member(caller) => caller,
        Principal::Claim(claimant) => {
            return Ok(access::resource::append(&journal.tenants, claimant, id, &batch.attachments, batch.retracts())
                .await?
                .1);
        }
    };
    let mut permit =
        access::conversation::read::<Contributor>(&journal.tenants, caller, id, Action::ConversationAppend).await?;
    let decision = async move {
        let (tx, seat) = permit.parts();
        seat.may_add(batch.private_part())?;
        access::attach::all(tx, seat.member, None, id, &batch.attachments).await.map(|_| seat.head)
    };
    tried(principal, id).decide(&journal.tenants, decision).await
}

fn tried(principal: &Principal, id: ConversationId) -> Tried<'_> {
    Tried::by(principal, Action::ConversationAppend, Resource::Conversation(id))
}

impl AppendQueues {
    fn lock(&self) -> MutexGuard<'_, HashMap<QueueKey, VecDeque<Waiting>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_crowd(&self) {
        *self.last_crowd.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// Whether appends have just been arriving much faster than they commit.
    pub fn are_crowded(&self) -> bool {
        self.last_crowd.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|time| time.elapsed() < CROWD_LASTS)
    }

    /// Adds an append to a queue. Returns whether the queue was idle, in which case the caller must start a task to
    /// drive it.
    fn join(&self, queue: QueueKey, waiting: Waiting) -> bool {
        let mut queues = self.lock();
        let idle = !queues.contains_key(&queue);
        queues.entry(queue).or_default().push_back(waiting);
        idle
    }

    /// Takes the next group from a queue. If nobody is waiting, marks the queue idle and returns `None`.
    fn next_group(&self, queue: QueueKey) -> Option<Vec<Waiting>> {
        let mut queues = self.lock();
        let waiting = queues.get_mut(&queue)?;
        let mut group = Vec::new();
        let mut bytes = 0;
        while group.len() < GROUP_APPENDS
            && bytes < GROUP_BYTES
            && let Some(next) = waiting.pop_front()
        {
            if !next.reply.is_closed() {
                bytes += next.append.batch.entries.iter().map(|entry| entry.body().len()).sum::<usize>();
                group.push(next);
            }
        }
        if group.is_empty() {
            queues.remove(&queue);
            return None;
        }
        Some(group)
    }
}

fn enqueue(journal: &Journal, queue: QueueKey, waiting: Waiting) {
    if journal.appends.join(queue, waiting) {
        detach(drive(journal.clone(), queue));
    }
}

async fn drive(journal: Journal, queue: QueueKey) {
    let journal = Arc::new(journal);
    while let Some(group) = journal.appends.next_group(queue) {
        // Each group runs in its own task, so that a panic fails one group and not the whole queue.
        _ = detach(run(journal.clone(), queue, group)).await;
    }
}

async fn run(journal: Arc<Journal>, (tenant, queue): QueueKey, group: Vec<Waiting>) {
    let latest = group.iter().map(|waiting| waiting.deadline).max().unwrap_or_else(Instant::now);
    let appends: Vec<_> = group.iter().map(|waiting| &waiting.append).collect();
    let patience = latest.min(Instant::now() + GROUP_PATIENCE);
    if appends.len() >= CROWD {
        journal.appends.note_crowd();
    }
    let committed = quick::commit(&journal, tenant, &appends, [patience, latest]).await;
    if !matches!(committed, Some(Ok(_))) {
        journal.appends.forecasts.forget(appends.iter().map(|append| append.conversation));
    }
    let outcomes = match committed {
        Some(outcomes) => outcomes,
        // A transaction may wait for a lock, and no other brief append should wait with it.
        None if queue == Queue::Brief => {
            return group.into_iter().for_each(|one| enqueue(&journal, (tenant, Queue::other(&one.append)), one));
        }
        None => match deadline::until(patience, group::stage(&journal.db, tenant, &appends)).await {
            Ok(staged) => deadline::until(latest, staged.commit(&journal.wake)).await,
            // Nothing was committed, and one append may have caused the failure, so retry each on its own.
            Err(_) => {
                return group.into_iter().for_each(|waiting| _ = detach(run_alone(journal.clone(), tenant, waiting)));
            }
        },
    };
    // A commit that reports a failure may still have happened, so it is never retried here.
    let outcomes = outcomes.unwrap_or_else(|error| vec![Err(Refusal::Failed(error)); group.len()]);
    for (waiting, outcome) in group.into_iter().zip(outcomes) {
        _ = waiting.reply.send(outcome);
    }
}

async fn run_alone(journal: Arc<Journal>, tenant: TenantId, Waiting { append, deadline, mut reply }: Waiting) {
    let work = async {
        let staged = group::stage(&journal.db, tenant, &[&append]).await?;
        staged.commit(&journal.wake).await?.pop().ok_or_else(|| Error::internal("an append had no outcome"))
    };
    let outcome = tokio::select! {
        biased;
        () = reply.closed() => return,
        outcome = deadline::until(deadline, work) => outcome,
    };
    _ = reply.send(outcome.unwrap_or_else(|error| Err(Refusal::Failed(error))));
}
