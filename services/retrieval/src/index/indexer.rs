//! Pulls indexing work from the journal's queue, and runs at most one task at a time for each conversation that has
//! work.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use custody_proto::fleet::v1::{AcknowledgeIndexWorkRequest as Done, ClaimedIndexWork, PullIndexWorkRequest};
use custody_runtime::{
    Result,
    background::{self, Job},
    input::ids::{self, TenantId},
};
use tokio::{
    sync::Semaphore,
    task::{self, JoinError, JoinSet},
};
use uuid::Uuid;

use super::catch_up::{CatchUp, PageSlots};
use crate::Retrieval;

/// How many pages are indexed at once. A task holds a slot for one page at a time, so a long conversation does not hold
/// up a short one. One tenant never has all the slots.
const PAGES_AT_ONCE: usize = 4;
const TENANT_PAGES_AT_ONCE: usize = 3;
/// Once this many of a tenant's conversations have a task, the rest of its work stays in the journal.
const TENANT_TASKS: usize = 32;
const MOST_TASKS: usize = 1024;
/// A task stays this long after its work, unless somebody waits for the index. So a conversation that is being written is
/// indexed a few times a second, and not once for each entry.
const GATHERING: Duration = Duration::from_millis(250);
/// Appends share the work that has yet to be pulled, so there is a pause after a pull that leaves none behind.
const BETWEEN_PULLS: Duration = Duration::from_millis(50);
const PULLED_AT_ONCE: i32 = 200;

type Scope = (TenantId, Uuid);

pub struct Indexer {
    retrieval: Retrieval,
    slots: Arc<Semaphore>,
    tenants_slots: HashMap<TenantId, Arc<Semaphore>>,
    tasks: JoinSet<()>,
    scopes: HashMap<Scope, InHand>,
}

#[derive(Default)]
struct InHand {
    running: Option<task::Id>,
    /// The work that the next task will do and acknowledge.
    waiting: BTreeSet<i64>,
    rebuilds: BTreeSet<Uuid>,
    /// The project's ended runs that are to be distilled, as pairs of member id and run id.
    ended_runs: BTreeSet<(Uuid, Uuid)>,
}

impl Job for Indexer {
    const NAME: &'static str = "indexer";

    async fn round(&mut self) -> Result<()> {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.note_end(ended);
        }
        let feed = self.retrieval.feed.clone();
        let request =
            PullIndexWorkRequest { max_count: PULLED_AT_ONCE, documents: false, busy_tenant_ids: self.busy_tenants() };
        let request_is_for_all = request.busy_tenant_ids.is_empty();
        let mut pull = pin!(feed.pull(request));
        let claimed = loop {
            // Waiting for a task to end does not count as being stuck, since each task's progress is watched
            // separately.
            let _wait = (self.tasks.len() >= MOST_TASKS).then(|| background::waiting(background::FOR_EVER));
            tokio::select! {
                claimed = &mut pull, if self.tasks.len() < MOST_TASKS => break claimed?,
                Some(ended) = self.tasks.join_next_with_id() => self.note_end(ended),
            }
        };
        let is_little = (1..PULLED_AT_ONCE).contains(&(claimed.len() as i32)) && request_is_for_all;
        let unreadable = Vec::from_iter(claimed.into_iter().filter_map(|one| Some((self.take(&one).err()?, one))));
        self.start_tasks();
        for (error, claimed) in unreadable {
            let done = Done { ids: vec![claimed.id], ..Default::default() };
            feed.settle(TenantId::parse("tenant_id", &claimed.tenant_id)?, done, Err(error)).await?;
        }
        if is_little {
            _ = tokio::time::timeout(BETWEEN_PULLS, self.retrieval.hurry.notified()).await;
        }
        Ok(())
    }
}

impl Indexer {
    pub fn new(retrieval: Retrieval) -> Self {
        Self {
            retrieval,
            slots: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
            tenants_slots: HashMap::new(),
            tasks: JoinSet::new(),
            scopes: HashMap::new(),
        }
    }

    fn busy_tenants(&mut self) -> Vec<String> {
        // Each task holds one reference to its tenant's semaphore, and this map holds one more.
        self.tenants_slots.retain(|_, slots| Arc::strong_count(slots) > 1);
        let busy = self.tenants_slots.iter().filter(|(_, slots)| Arc::strong_count(slots) > TENANT_TASKS);
        busy.map(|(tenant, _)| tenant.to_string()).collect()
    }

    fn take(&mut self, claimed: &ClaimedIndexWork) -> Result<()> {
        let work = claimed.work.clone().unwrap_or_default();
        let rebuild = ids::parse_optional("rebuild_id", &work.rebuild_id)?;
        let ended_run =
            ids::parse_optional("member_id", &work.member_id)?.zip(ids::parse_optional("run_id", &work.run_id)?);
        let tenant = TenantId::parse("tenant_id", &claimed.tenant_id)?;
        let scope = self.scopes.entry((tenant, ids::parse("scope_id", &work.scope_id)?)).or_default();
        scope.waiting.insert(claimed.id);
        scope.rebuilds.extend(rebuild);
        scope.ended_runs.extend(ended_run);
        Ok(())
    }

    fn note_end(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let ended = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.scopes.retain(|_, scope| {
            scope.running.take_if(|task| *task == ended);
            scope.running.is_some() || !scope.waiting.is_empty()
        });
        self.start_tasks();
    }

    fn start_tasks(&mut self) {
        for (&(tenant, scope), in_hand) in self.scopes.iter_mut().filter(|(_, in_hand)| in_hand.running.is_none()) {
            let InHand { waiting, rebuilds, ended_runs, .. } = std::mem::take(in_hand);
            let own = self.tenants_slots.entry(tenant).or_insert_with(|| Semaphore::new(TENANT_PAGES_AT_ONCE).into());
            let slots = PageSlots { tenants: own.clone(), all: self.slots.clone() };
            let catch_up = CatchUp { retrieval: self.retrieval.clone(), slots, tenant, scope };
            let hurry = self.retrieval.hurry.clone();
            let task = self.tasks.spawn(background::apart(async move {
                catch_up.run(Vec::from_iter(waiting), rebuilds, ended_runs).await;
                _ = tokio::time::timeout(GATHERING, hurry.notified()).await;
            }));
            in_hand.running = Some(task.id());
        }
    }
}
