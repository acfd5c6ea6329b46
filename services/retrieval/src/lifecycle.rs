//! Retrieval's part in orders. It removes the rows that a plain `DELETE` cannot, because the index and its counts must
//! change with them.

use std::collections::BTreeMap;

use ParcelKind::*;
use custody_runtime::{
    Result,
    input::ids::{MemberId, TenantId},
    lifecycle::{ParcelKind, Steward, Work},
    record::{
        ledger::{Act, Detail, Kind, unreadable},
        origins,
    },
    store::sql,
};
use uuid::Uuid;

use crate::{
    Retrieval, hot,
    index::{Marks, embedder::BEHIND, passages::Changes, switch, write},
    memory::{self, labels, remove, settings},
};

const MEMORIES_AT_ONCE: u32 = 1000;

#[tonic::async_trait]
impl Steward for Retrieval {
    async fn remove(&self, work: &Work) -> Result<bool> {
        if work.kind == ParcelKind::Unindexed {
            let mut tx = work.begin().await?;
            memory::queue_rebuild(&mut tx).await?;
            tx.commit().await?;
        }
        if let (ParcelKind::Passed, Some(owner)) = (work.kind, work.member) {
            let mut tx = work.begin().await?;
            origins::reassign(&mut tx, &work.ids, owner).await?;
            tx.commit().await?;
        }
        // Only erased entries leave the index here. The indexer handles a retraction, when it reaches that entry.
        if let (ParcelKind::Entries, Some(conversation)) = (work.kind, work.conversation) {
            unindex(work, conversation).await?;
        }
        Ok(self.remove_memories(work).await? || remove_labels(work).await?)
    }

    async fn forget(&self, work: &Work) -> Result<()> {
        match work.order {
            Some(_) => hot::forget_everywhere(&self.hot, &self.db, work.tenant).await,
            None => Ok(()),
        }
    }

    async fn redo(&self, work: &Work, act: &Act) -> Result<()> {
        let mut tx = work.begin().await?;
        match (act.kind, &act.detail) {
            (Kind::MemoryDeletion, _) => remove::again(&mut tx, act, &work.held).await?,
            (Kind::MemorySettings, Some(Detail::MemorySettings(later))) => {
                settings::catch_up(&mut tx, act.id, later).await?
            }
            (Kind::ProviderEnd, _) => switch::set_provider(&mut tx, None).await?,
            _ => return Err(unreadable()),
        }
        tx.commit().await
    }

    async fn must_wait(&self, work: &Work) -> Result<bool> {
        let db = &self.db;
        let tenant = work.tenant;
        Ok(work.kind == Reindexed && memory::REBUILDS.count(db, tenant).await? + BEHIND.count(db, tenant).await? > 0)
    }

    async fn readable(&self, tenant: TenantId, member: MemberId) -> Result<Vec<Uuid>> {
        self.feed.readable_sources(tenant, member).await
    }
}

impl Retrieval {
    async fn remove_memories(&self, work: &Work) -> Result<bool> {
        let scopes = by_scope(work, "memories").await?;
        for (scope, ids) in &scopes {
            if matches!(work.kind, Member | Conversations | Entries | Items | Derived | Retracted) {
                self.feed.follow_memories(work.tenant, work.order, ids).await?;
            }
            let mut tx = work.begin().await?;
            Marks::lock_memories(&mut tx, *scope).await?;
            let count = match work.kind {
                Memories | Released => remove::unless_held(&mut tx, *scope, ids, &work.held).await?,
                _ => remove::take_back(&mut tx, *scope, ids, &work.held).await?,
            };
            if work.order.is_none() {
                remove::note_withdrawal(&mut tx, *scope, count).await?;
            }
            work.tally(&mut tx, "memories", count).await?;
            tx.commit().await?;
        }
        Ok(!scopes.is_empty())
    }
}

async fn remove_labels(work: &Work) -> Result<bool> {
    let scopes = by_scope(work, "memory_labels").await?;
    for (scope, ids) in &scopes {
        let mut tx = work.begin().await?;
        Marks::lock_memories(&mut tx, *scope).await?;
        let count = labels::remove(&mut tx, *scope, ids, &work.held).await?;
        work.tally(&mut tx, "memory_labels", count).await?;
        tx.commit().await?;
    }
    Ok(!scopes.is_empty())
}

/// Returns the ids of the next rows to remove, grouped by scope.
async fn by_scope(work: &Work, relation: &str) -> Result<BTreeMap<Uuid, Vec<Uuid>>> {
    let mut scopes = BTreeMap::<Uuid, Vec<Uuid>>::new();
    for (scope, id) in work.own::<(Uuid, Uuid)>(relation, "scope_id, id", MEMORIES_AT_ONCE).await? {
        scopes.entry(scope).or_default().push(id);
    }
    Ok(scopes)
}

/// Removes erased entries' passages. It also raises the scope's count of erasures. An indexer that read those entries
/// before the erasure sees the count change, and reads them again.
async fn unindex(work: &Work, conversation: Uuid) -> Result<()> {
    let mut tx = work.begin().await?;
    let marks = Marks::lock(&mut tx, conversation).await?;
    sql::query!(
        "UPDATE retrieval.scopes SET erasures = erasures + 1 WHERE tenant_id = $1 AND id = $2",
        work.tenant,
        conversation
    )
    .execute(&mut *tx)
    .await?;
    let changes = Changes { retracted: work.sequences.clone(), last_sequence: marks.indexed, ..Default::default() };
    let removed = write::apply(&mut tx, conversation, &marks, &changes).await?.removed;
    work.tally(&mut tx, "passages", removed as usize).await?;
    tx.commit().await
}
