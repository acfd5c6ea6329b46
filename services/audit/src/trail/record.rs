//! Takes events in.

use std::{collections::HashSet, time::Duration};

use custody_runtime::{
    Result,
    audit::{EVENTS, Event},
    background::Job,
    ids::TenantId,
    store::{Db, Tx, column},
};

use super::Row;
use crate::tree::Tree;

/// Returns how many were new. If it fails partway, the sender delivers all of them again.
pub async fn record(db: &Db, mut rows: Vec<Row>) -> Result<usize> {
    rows.sort_by_key(|row| (row.tenant_id, row.id));
    let mut new = 0;
    for of_tenant in Vec::from_iter(rows.chunk_by(|a, b| a.tenant_id == b.tenant_id)) {
        let mut tx = db.begin(TenantId(of_tenant[0].tenant_id)).await?;
        new += insert(&mut tx, of_tenant.to_vec()).await?;
        tx.commit().await?;
    }
    Ok(new)
}

/// An event of this service's.
pub async fn own(tx: &mut Tx, event: Event) -> Result<()> {
    insert(tx, vec![event.into_proto().try_into()?]).await.map(drop)
}

async fn insert(tx: &mut Tx, mut rows: Vec<Row>) -> Result<usize> {
    let tree = Tree::lock(tx).await?;
    let known = sqlx::query_scalar!(
        "SELECT e.id FROM unnest($2::uuid[]) AS wanted, LATERAL (SELECT id FROM audit.events WHERE tenant_id = $1 AND id = wanted LIMIT 1) e",
        tx.tenant().0,
        &column(&rows, |row| row.id),
    );
    let mut seen = HashSet::<_>::from_iter(known.fetch_all(&mut **tx).await?);
    rows.retain(|row| seen.insert(row.id));
    if rows.is_empty() {
        return Ok(0);
    }
    rows.iter_mut().zip(tree.size()..).for_each(|(row, position)| row.position = position);
    sqlx::query!(
        "INSERT INTO audit.events (id, occur_time, service, action, outcome, actor_kind, actor_id, resource_kind,
                                   resource_id, grant_id, count, remaining, position)
         SELECT * FROM unnest($1::uuid[], $2::timestamptz[], $3::integer[], $4::integer[], $5::integer[], $6::integer[],
                              $7::uuid[], $8::integer[], $9::uuid[], $10::uuid[], $11::bigint[], $12::bigint[],
                              $13::bigint[])",
        &column(&rows, |row| row.id),
        &column(&rows, |row| row.occur_time),
        &column(&rows, |row| row.service),
        &column(&rows, |row| row.action),
        &column(&rows, |row| row.outcome),
        &column(&rows, |row| row.actor_kind),
        &column(&rows, |row| row.actor_id) as _,
        &column(&rows, |row| row.resource_kind),
        &column(&rows, |row| row.resource_id) as _,
        &column(&rows, |row| row.grant_id) as _,
        &column(&rows, |row| row.count),
        &column(&rows, |row| row.remaining),
        &column(&rows, |row| row.position),
    )
    .execute(&mut **tx)
    .await?;
    let (count, leaves) = (rows.len(), Vec::from_iter(rows.into_iter().map(|row| custody_trail::leaf(&row.into()))));
    tree.grow(tx, leaves.into_iter()).await.map(|()| count)
}

/// Takes in the events that the runtime has left in this service's own outbox.
pub struct Intake(pub Db);

impl Job for Intake {
    const NAME: &'static str = "own events";

    async fn round(&mut self) -> Result<()> {
        let claimed = EVENTS.claim(&self.0, 500, Duration::from_secs(10)).await?;
        if claimed.is_empty() {
            tokio::time::sleep(Duration::from_secs(2)).await;
            return Ok(());
        }
        let ids = column(&claimed, |row| row.id);
        record(&self.0, claimed.into_iter().map(|row| row.item.try_into()).collect::<Result<_>>()?).await?;
        EVENTS.acknowledge(&self.0, &ids).await
    }
}
