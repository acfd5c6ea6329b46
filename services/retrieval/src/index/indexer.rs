//! Pulls the journal's outbox, and brings each conversation named there up to its head.

use std::collections::HashMap;

use custody_proto::journal::v1::AcknowledgeIndexWorkRequest as Done;
use custody_runtime::{
    Result,
    background::{Job, compute},
    ids::{self, TenantId},
};
use uuid::Uuid;

use super::{Marks, passages, write};
use crate::Retrieval;

pub struct Indexer(pub Retrieval);

#[derive(Default)]
struct Work {
    ids: Vec<i64>,
    rebuild: bool,
}

impl Job for Indexer {
    const NAME: &'static str = "indexer";

    async fn round(&mut self) -> Result<()> {
        let mut by_scope: HashMap<_, Work> = HashMap::new();
        for claimed in self.0.journal.pull().await? {
            let named = claimed.work.unwrap_or_default();
            let scope = (
                TenantId::parse("tenant_id", &claimed.tenant_id)?,
                ids::parse("conversation_id", &named.conversation_id)?,
            );
            let work = by_scope.entry(scope).or_default();
            work.ids.push(claimed.id);
            work.rebuild |= named.rebuild;
        }
        // Work that fails comes back when its lease ends, and holds up no other.
        let (mut done, mut outcome) = (Done::default(), Ok(()));
        for ((tenant, scope), work) in by_scope {
            match self.catch_up(tenant, scope, work.rebuild, &mut done).await {
                Ok(()) => done.ids.extend(work.ids),
                Err(error) => outcome = Err(error),
            }
        }
        if !done.ids.is_empty() {
            self.0.journal.acknowledge(done).await?;
        }
        outcome
    }
}

impl Indexer {
    async fn catch_up(&self, tenant: TenantId, scope: Uuid, rebuild: bool, done: &mut Done) -> Result<()> {
        let Retrieval { db, journal, progress, .. } = &self.0;
        if rebuild {
            done.passages_removed += write::clear(db.begin(tenant).await?, scope, false).await?;
        }
        // Whatever is appended past the first head seen has work of its own in the outbox.
        let mut goal = None;
        loop {
            let marks = Marks::read(&mut db.begin(tenant).await?, scope).await?;
            if marks.gone || goal.is_some_and(|goal| marks.indexed >= goal) {
                return Ok(());
            }
            let page = journal.source(tenant, scope, marks.indexed).await?;
            if page.gone {
                done.passages_removed += write::clear(db.begin(tenant).await?, scope, true).await?;
                progress.notify_waiters();
            }
            if page.entries.is_empty() {
                return Ok(());
            }
            let goal = *goal.get_or_insert(page.head);
            let changes = compute(|| passages::changes(page.entries)).await?;
            if let Some(counts) = write::apply(db.begin(tenant).await?, scope, marks.indexed, &changes).await? {
                done.passages_added += counts.added;
                done.passages_removed += counts.removed;
                progress.notify_waiters();
                if changes.last_sequence >= goal {
                    return Ok(());
                }
            }
        }
    }
}
