//! Retrieval's part in orders: what must leave the index together with its counts.

use std::collections::BTreeMap;

use custody_runtime::{
    Result,
    lifecycle::{Steward, Subject, Work},
};
use uuid::Uuid;

use crate::{
    Retrieval,
    index::{Marks, passages::Changes, write},
    memory::{self, remove},
};

const MEMORIES_AT_ONCE: u32 = 1000;

#[tonic::async_trait]
impl Steward for Retrieval {
    async fn remove(&self, work: &Work) -> Result<bool> {
        if work.subject == Subject::Unindexed {
            let mut tx = work.begin().await?;
            memory::queue_rebuild(&mut tx).await?;
            tx.commit().await?;
        }
        if let Some(conversation) = work.conversation {
            unindex(work, conversation).await?;
        }
        let mut scopes = BTreeMap::<Uuid, Vec<Uuid>>::new();
        for (scope, id) in work.own::<(Uuid, Uuid)>("memories", "scope_id, id", MEMORIES_AT_ONCE).await? {
            scopes.entry(scope).or_default().push(id);
        }
        for (scope, ids) in &scopes {
            let mut tx = work.begin().await?;
            Marks::lock_memories(&mut tx, *scope).await?;
            let count = match work.subject {
                Subject::Memories | Subject::Released => remove::unless_held(&mut tx, *scope, ids, &work.held).await?,
                _ => remove::erase(&mut tx, *scope, ids.clone(), &work.held).await?,
            };
            work.tally(&mut tx, "memories", count).await?;
            tx.commit().await?;
        }
        Ok(!scopes.is_empty())
    }
}

/// An indexer that read the entries before they were erased finds the count of erasures changed, and reads again.
async fn unindex(work: &Work, conversation: Uuid) -> Result<()> {
    let mut tx = work.begin().await?;
    let marks = Marks::lock(&mut tx, conversation).await?;
    sqlx::query!(
        "UPDATE retrieval.scopes SET erasures = erasures + 1 WHERE tenant_id = $1 AND id = $2",
        work.tenant.0,
        conversation
    )
    .execute(&mut *tx)
    .await?;
    let changes = Changes { retracted: work.sequences.clone(), last_sequence: marks.indexed, ..Default::default() };
    let removed = write::apply(&mut tx, conversation, &marks, &changes).await?.removed;
    work.tally(&mut tx, "passages", removed as usize).await?;
    tx.commit().await
}
