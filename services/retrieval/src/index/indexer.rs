//! Pulls the journal's outbox, and gives each conversation named there one task at a time.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
};

use custody_runtime::{
    Result,
    background::Job,
    ids::{self, TenantId},
};
use tokio::{
    sync::Semaphore,
    task::{self, JoinError, JoinSet},
};
use uuid::Uuid;

use super::catch_up::CatchUp;
use crate::Retrieval;

/// Tasks take turns a page at a time, so a long conversation does not hold up a short one.
const PAGES_AT_ONCE: usize = 3;
/// With this many conversations in hand, the rest of the work stays in the journal.
const MOST_TASKS: usize = 32;

type Scope = (TenantId, Uuid);

pub struct Indexer {
    retrieval: Retrieval,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
    scopes: HashMap<Scope, InHand>,
}

#[derive(Default)]
struct InHand {
    running: Option<task::Id>,
    /// The work that the next task will do and acknowledge.
    waiting: BTreeSet<i64>,
    rebuilds: BTreeSet<Uuid>,
    /// For a project: the runs to distil, each after its member.
    ended_runs: BTreeSet<(Uuid, Uuid)>,
}

impl Job for Indexer {
    const NAME: &'static str = "indexer";

    async fn round(&mut self) -> Result<()> {
        let journal = self.retrieval.journal.clone();
        let mut pull = pin!(journal.pull(false, 200));
        let claimed = loop {
            tokio::select! {
                claimed = &mut pull, if self.tasks.len() < MOST_TASKS => break claimed?,
                Some(ended) = self.tasks.join_next_with_id() => self.note_end(ended),
            }
        };
        for claimed in claimed {
            let work = claimed.work.unwrap_or_default();
            let rebuild = ids::parse_optional("rebuild_id", &work.rebuild_id)?;
            let tenant = TenantId::parse("tenant_id", &claimed.tenant_id)?;
            let scope = self.scopes.entry((tenant, ids::parse("scope_id", &work.scope_id)?)).or_default();
            scope.waiting.insert(claimed.id);
            scope.rebuilds.extend(rebuild);
            let member = ids::parse_optional("member_id", &work.member_id)?;
            scope.ended_runs.extend(member.zip(ids::parse_optional("run_id", &work.run_id)?));
        }
        self.start_tasks();
        Ok(())
    }
}

impl Indexer {
    pub fn new(retrieval: Retrieval) -> Self {
        Self {
            retrieval,
            turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
            tasks: JoinSet::new(),
            scopes: HashMap::new(),
        }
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
            let catch_up = CatchUp { retrieval: self.retrieval.clone(), turns: self.turns.clone(), tenant, scope };
            let task = self.tasks.spawn(async move {
                if let Err(error) = catch_up.run(Vec::from_iter(waiting), rebuilds, ended_runs).await {
                    tracing::warn!(%scope, reason = error.reason().wire_name(), "indexing failed and will be tried again");
                }
            });
            in_hand.running = Some(task.id());
        }
    }
}
