//! The work that the journal leaves for retrieval.

mod grpc;
pub mod rebuilding;

use std::collections::BTreeSet;

use custody_proto::{fleet::v1 as fleet, journal::v1 as pb};
use custody_runtime::{
    Result,
    ids::{self, ConversationId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

use crate::{library, log};

pub const WORK: Queue<fleet::IndexWork> = Queue::of_index("retrieval");
pub const DOCUMENTS: Queue<fleet::IndexWork> = Queue::of_index("documents");

/// The work that a change to a conversation leaves.
pub fn change(conversation: ConversationId) -> fleet::IndexWork {
    fleet::IndexWork { scope_id: conversation.to_string(), ..Default::default() }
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
    let of_run = |work| fleet::IndexWork { member_id: member.to_string(), run_id: run.to_string(), ..work };
    WORK.push(tx, Vec::from_iter(work.into_iter().map(of_run))).await
}

pub async fn note_versions(tx: &mut Tx, versions: Vec<Uuid>) -> Result<()> {
    DOCUMENTS.push(tx, work(versions, None)).await
}

fn work(scopes: impl IntoIterator<Item = Uuid>, rebuild: Option<Uuid>) -> Vec<fleet::IndexWork> {
    scopes
        .into_iter()
        .map(|id| fleet::IndexWork {
            scope_id: id.to_string(),
            rebuild_id: ids::text_or_empty(rebuild),
            ..Default::default()
        })
        .collect()
}

/// A document whose work is given up shows that to its readers.
async fn fail(mut tx: Tx, documents: bool, rows: &[i64]) -> Result<()> {
    if documents {
        let versions = scopes(DOCUMENTS.fail(&mut tx, rows).await?);
        library::index::note_given_up(&mut tx, &versions).await?;
    } else {
        WORK.fail(&mut tx, rows).await?;
    }
    tx.commit().await
}

/// Puts back the work that was given up. Returns how many documents it names, and how many conversations.
async fn retry(tx: &mut Tx) -> Result<[i64; 2]> {
    let versions = scopes(DOCUMENTS.retry(tx).await?);
    library::index::note_retry(tx, &versions).await?;
    Ok([versions, scopes(WORK.retry(tx).await?)].map(|scopes| scopes.len() as i64))
}

/// Each once.
fn scopes(work: Vec<fleet::IndexWork>) -> Vec<Uuid> {
    Vec::from_iter(work.iter().filter_map(|work| work.scope_id.parse().ok()).collect::<BTreeSet<_>>())
}

pub async fn queue_everything(tx: &mut Tx) -> Result<()> {
    let rebuild = Uuid::now_v7();
    queue_rebuild(tx, rebuild, true).await?;
    queue_rebuild(tx, rebuild, false).await?;
    rebuilding::begin(tx).await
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
