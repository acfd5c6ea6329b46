//! Decides what is garbage, in one transaction under the workspace's lock. It reads no manifest:
//! snapshots and saves hold their chunks by number.

use custody_runtime::{
    Result,
    store::{Tx, sql},
};

use crate::{
    Snapshots,
    workspace::{Workspace, retention::Retention},
};

const CHUNKS_AT_ONCE: u64 = 200_000;

pub async fn sweep(service: &Snapshots, workspace: Workspace) -> Result<()> {
    let held = service.journal.held(workspace.tenant).await?;
    let mut tx = workspace.lock(&service.db).await?;
    let is_held = sql::query_scalar!(
        r#"SELECT sandbox_snapshot.is_held(w, $2) AS "held!" FROM sandbox_snapshot.workspaces w WHERE id = $1"#,
        workspace.id,
        &held,
    );
    // The workspace may have been erased.
    let Some(is_held) = is_held.fetch_optional(&mut *tx).await? else { return Ok(()) };
    let retention = Retention::of(&mut tx, workspace, &service.settings).await?;
    retention.apply(&mut tx, workspace).await?;
    sql::query!("DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1 AND expire_time <= now()", workspace.id)
        .execute(&mut *tx)
        .await?;
    // Under a hold, a snapshot that has ended keeps its row and its chunks. Releasing the hold schedules another sweep.
    let finished = is_held || remove_chunks(&mut tx, workspace).await? < CHUNKS_AT_ONCE;
    if finished && !is_held {
        // A save in progress may still pin (keep in use) a deleted snapshot's chunks. The snapshot's row then stays, so
        // that the sweep after that save still sees the deletion, and rewrites the packs at once.
        let on_request = sql::query_scalar!(
            r#"WITH gone AS (DELETE FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND (ended = 'expired'
                             OR ended = 'deleted' AND NOT EXISTS (SELECT FROM sandbox_snapshot.saves WHERE workspace_id = $1)))
               SELECT EXISTS (SELECT FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND ended = 'deleted') AS "any!""#,
            workspace.id
        );
        let on_request = on_request.fetch_one(&mut *tx).await?;
        review_packs(service, &mut tx, workspace, on_request).await?;
    }
    sql::query!(
        "UPDATE sandbox_snapshot.schedule SET due_time = least(
             CASE WHEN NOT $3 THEN now() END,
             use_time + $4::bigint * interval '1s',
             (SELECT min(due_time) FROM sandbox_snapshot.packs WHERE workspace_id = $2),
             (SELECT min(expire_time) FROM sandbox_snapshot.saves WHERE workspace_id = $2))
         WHERE tenant_id = $1 AND workspace_id = $2",
        workspace.tenant,
        workspace.id,
        finished,
        retention.idle_seconds,
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}

async fn remove_chunks(tx: &mut Tx, workspace: Workspace) -> Result<u64> {
    let remove = sql::query!(
        "DELETE FROM sandbox_snapshot.chunks WHERE ctid = ANY (ARRAY(
             SELECT ctid FROM sandbox_snapshot.chunks WHERE workspace_id = $1 AND NOT number <@ (
                 SELECT coalesce(range_agg(chunks), '{}') FROM (
                     SELECT chunks FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND ended IS NULL
                     UNION ALL SELECT chunks FROM sandbox_snapshot.pins WHERE workspace_id = $1) AS held)
             LIMIT $2))",
        workspace.id,
        CHUNKS_AT_ONCE as i64,
    );
    Ok(remove.execute(&mut **tx).await?.rows_affected())
}

/// Schedules the packs that hold garbage. An empty pack is removed, and any other is rewritten. That happens at once if
/// a quarter of it is garbage or the member has asked for a deletion, and otherwise within `rewrite_after`.
async fn review_packs(service: &Snapshots, tx: &mut Tx, workspace: Workspace, on_request: bool) -> Result<()> {
    sql::query!(
        "WITH used AS MATERIALIZED (
             SELECT id, sum(length) AS bytes, bool_or(damaged) AS damaged FROM (
                 SELECT pack_id AS id, length, damaged FROM sandbox_snapshot.chunks WHERE workspace_id = $1
                 UNION ALL SELECT id, 0, false FROM sandbox_snapshot.packs WHERE workspace_id = $1) AS parts
             GROUP BY id)
         UPDATE sandbox_snapshot.packs p
         SET state = CASE WHEN used.bytes = 0 THEN 'removing' ELSE 'ready' END,
             due_time = least(p.due_time, CASE
                 WHEN $2 OR (used.bytes * 4 <= p.size * 3 AND NOT used.damaged) THEN now()
                 ELSE now() + make_interval(secs => $3) END)
         FROM used WHERE p.workspace_id = $1 AND p.id = used.id AND p.state = 'ready' AND used.bytes < p.size",
        workspace.id,
        on_request,
        service.settings.rewrite_after.as_secs_f64(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
