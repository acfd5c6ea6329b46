//! The work that the journal leaves for retrieval.

mod grpc;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    ids::{self, ConversationId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

use crate::log;

pub const WORK: Queue<pb::IndexWork> = Queue::new("retrieval");
pub const DOCUMENTS: Queue<pb::IndexWork> = Queue::new("documents");

/// The work that a change to a conversation leaves.
pub fn change(conversation: ConversationId) -> pb::IndexWork {
    pb::IndexWork { scope_id: conversation.to_string(), ..Default::default() }
}

pub async fn note_deleted_project(tx: &mut Tx, project: Uuid) -> Result<()> {
    WORK.push(tx, work([project], None)).await
}

/// What a run has logged is distilled when it ends.
pub async fn note_ended_run(tx: &mut Tx, run: Uuid, member: Uuid) -> Result<()> {
    let work = work(log::projects_of_run(tx, run, member).await?, None);
    if work.is_empty() {
        return Ok(());
    }
    let of_run = |work| pb::IndexWork { member_id: member.to_string(), run_id: run.to_string(), ..work };
    WORK.push(tx, Vec::from_iter(work.into_iter().map(of_run))).await
}

pub async fn note_versions(tx: &mut Tx, versions: Vec<Uuid>) -> Result<()> {
    DOCUMENTS.push(tx, work(versions, None)).await
}

fn work(scopes: impl IntoIterator<Item = Uuid>, rebuild: Option<Uuid>) -> Vec<pb::IndexWork> {
    scopes
        .into_iter()
        .map(|id| pb::IndexWork {
            scope_id: id.to_string(),
            rebuild_id: ids::text_or_empty(rebuild),
            ..Default::default()
        })
        .collect()
}

pub async fn queue_everything(tx: &mut Tx) -> Result<()> {
    let rebuild = Uuid::now_v7();
    queue_rebuild(tx, rebuild, true).await?;
    queue_rebuild(tx, rebuild, false).await.map(drop)
}

/// What is deleted or superseded is queued too, so that nothing of it stays, but is not counted.
async fn queue_rebuild(tx: &mut Tx, rebuild: Uuid, documents: bool) -> Result<i64> {
    let (queue, mut after, mut live) = (if documents { DOCUMENTS } else { WORK }, Uuid::nil(), 0);
    loop {
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", delete_time IS NULL AS "live!" FROM journal.conversations
               WHERE tenant_id = $1 AND id > $2 AND NOT $3
               UNION ALL SELECT v.id, i.delete_time IS NULL AND v.index_state <> $4
               FROM journal.versions v JOIN journal.items i ON i.tenant_id = $1 AND i.id = v.item_id
               WHERE v.tenant_id = $1 AND v.id > $2 AND v.index_state > 0 AND $3
               ORDER BY 1 LIMIT 5000"#,
            tx.tenant().0,
            after,
            documents,
            pb::IndexState::Superseded as i32,
        )
        .fetch_all(&mut **tx)
        .await?;
        let Some(last) = rows.last() else { return Ok(live) };
        after = last.id;
        live += rows.iter().filter(|row| row.live).count() as i64;
        queue.push(tx, work(rows.iter().map(|row| row.id), Some(rebuild))).await?;
    }
}
