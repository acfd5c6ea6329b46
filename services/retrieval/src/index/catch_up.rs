//! Brings one conversation's index up to its head, or distils the runs that have ended in a project.

use std::{collections::BTreeSet, sync::Arc};

use custody_proto::fleet::v1::AcknowledgeIndexWorkRequest as Done;
use custody_redact::Kind;
use custody_runtime::{
    Result,
    background::{FOR_EVER, compute, guarded, waiting},
    input::ids::{self, TenantId},
    store::Tx,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use uuid::Uuid;

use super::{Marks, passages, write};
use crate::{
    Retrieval,
    continuity::distill::Session,
    memory::{self, Capture},
};

pub struct CatchUp {
    pub retrieval: Retrieval,
    pub slots: PageSlots,
    pub tenant: TenantId,
    pub scope: Uuid,
}

/// The concurrency slots that a task needs to work on a page. A task takes one of its tenant's slots before it takes a
/// slot shared by all tenants, so another tenant's task does not queue behind all of this tenant's tasks.
pub struct PageSlots {
    pub tenants: Arc<Semaphore>,
    pub all: Arc<Semaphore>,
}

impl PageSlots {
    async fn acquire(&self) -> [Option<SemaphorePermit<'_>>; 2] {
        let _wait = waiting(FOR_EVER);
        [self.tenants.acquire().await.ok(), self.all.acquire().await.ok()]
    }
}

impl CatchUp {
    /// Does the work with these `ids`, and reports the outcome to the journal. If the report fails, the journal hands
    /// the work out again when the work's lease ends.
    pub async fn run(self, ids: Vec<i64>, rebuilds: BTreeSet<Uuid>, ended_runs: BTreeSet<(Uuid, Uuid)>) {
        let mut done = Done { ids, ..Default::default() };
        let outcome = guarded(self.work(rebuilds, ended_runs, &mut done)).await;
        _ = self.retrieval.feed.settle(self.tenant, done, outcome).await;
    }

    async fn work(&self, rebuilds: BTreeSet<Uuid>, ended_runs: BTreeSet<(Uuid, Uuid)>, done: &mut Done) -> Result<()> {
        for rebuild in rebuilds {
            let _slot = self.slots.acquire().await;
            done.passages_removed += write::start_over(&self.retrieval.db, self.tenant, self.scope, rebuild).await?;
        }
        for (member, id) in ended_runs {
            let _slot = self.slots.acquire().await;
            Session { tenant: self.tenant, project: self.scope, member, id }.distill_all(&self.retrieval).await?;
        }
        let mut goal = None;
        while !self.index_a_page(&mut goal, done).await? {}
        Ok(())
    }

    /// Indexes one page, and returns whether the index has reached `goal`. The goal is the conversation's head (its
    /// last sequence) as this task first saw it, since whatever is appended later queues its own work.
    async fn index_a_page(&self, goal: &mut Option<i64>, done: &mut Done) -> Result<bool> {
        let _slot = self.slots.acquire().await;
        let marks = Marks::read(&mut self.begin().await?, self.scope).await?;
        if marks.gone || goal.is_some_and(|goal| marks.indexed >= goal) {
            return Ok(true);
        }
        let page = self.retrieval.feed.source(self.tenant, self.scope, marks.indexed).await?;
        if page.gone {
            done.passages_removed += write::forget(&self.retrieval, self.tenant, self.scope).await?;
        }
        if page.entries.is_empty() {
            return Ok(true);
        }
        let goal = *goal.get_or_insert(page.head);
        let redactor = self.retrieval.redaction.at(self.tenant, page.redaction_revision).await?;
        let page = Arc::new(page);
        let source = page.clone();
        let mut boundary = redactor.authored.clone();
        if let Some(project) =
            ids::parse_optional("project_id", &page.project_id)?.filter(|_| boundary.policy().finds(Kind::Path))
        {
            boundary = self.retrieval.feed.within(self.tenant, project, &redactor).await?.authored;
        }
        let changes = compute(move || passages::changes(&source.entries, &boundary)).await?;
        let capture = Capture::prepare(&self.retrieval, self.tenant, self.scope, page, &redactor).await?;

        let mut tx = self.begin().await?;
        let locked = Marks::lock(&mut tx, self.scope).await?;
        if locked.gone || (locked.indexed, locked.erasures) != (marks.indexed, marks.erasures) {
            return Ok(locked.gone);
        }
        let counts = write::apply(&mut tx, self.scope, &locked, &changes).await?;
        memory::follow_page(&self.retrieval, &mut tx, self.scope, capture, &changes.retracted).await?;
        tx.commit().await?;
        done.passages_added += counts.added;
        done.passages_removed += counts.removed;
        self.retrieval.progress.notify_waiters();
        Ok(changes.last_sequence >= goal)
    }

    async fn begin(&self) -> Result<Tx> {
        self.retrieval.db.begin_by_index(self.tenant).await
    }
}
