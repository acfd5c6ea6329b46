//! Stores delivered events.

use std::{collections::HashSet, time::Duration};

use custody_proto::audit::v1 as pb;
use custody_runtime::{
    Result,
    background::Job,
    call::deadline,
    input::ids::TenantId,
    record::audit::{self, EVENTS, Event},
    store::{Db, Tx, column, outbox::Claimed, sql},
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::Row;
use crate::tree::Tree;

/// How many tenants' events share one transaction. Their trees are locked in the order of their ids, so no two
/// deliveries deadlock.
const TENANTS_TOGETHER: usize = 16;
const AT_ONCE: usize = 2;
/// The timeout of a shared transaction, after which each tenant gets its own. It bounds how long one locked tree can
/// block the other tenants of its group.
const GROUP_PATIENCE: Duration = Duration::from_secs(1);

/// Stores the events, and returns how many were new. If it fails partway, the sender delivers all of them again.
pub async fn record(db: &Db, mut rows: Vec<Row>) -> Result<usize> {
    rows.sort_by_key(|row| (row.tenant_id, row.id));
    rows.dedup_by_key(|row| (row.tenant_id, row.id));
    let tenants = Vec::from_iter(rows.chunk_by(|a, b| a.tenant_id == b.tenant_id));
    sum(tenants.chunks(TENANTS_TOGETHER).map(|group| record_group(db, group)).collect()).await
}

async fn record_group(db: &Db, tenants: &[&[Row]]) -> Result<usize> {
    if tenants.len() > 1
        && let Ok((tx, new)) = deadline::until(Instant::now() + GROUP_PATIENCE, stage(db, tenants)).await
    {
        return tx.commit().await.map(|()| new);
    }
    sum(tenants.iter().map(|rows| record_alone(db, rows)).collect()).await
}

async fn record_alone(db: &Db, rows: &[Row]) -> Result<usize> {
    let (tx, new) = stage(db, &[rows]).await?;
    tx.commit().await.map(|()| new)
}

async fn sum(counts: Vec<impl Future<Output = Result<usize>>>) -> Result<usize> {
    Ok(stream::iter(counts).buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().sum())
}

async fn stage(db: &Db, tenants: &[&[Row]]) -> Result<(Tx, usize)> {
    let mut tx = db.begin_by_index(TenantId(tenants[0][0].tenant_id)).await?;
    let mut new = 0;
    for rows in tenants {
        if tx.tenant().0 != rows[0].tenant_id {
            tx.enter(TenantId(rows[0].tenant_id)).await?;
        }
        new += insert(&mut tx, rows).await?;
    }
    Ok((tx, new))
}

/// Stores one of the audit service's own events directly, as part of `tx`.
pub async fn own(tx: &mut Tx, event: Event) -> Result<()> {
    insert(tx, &[event.into_proto().try_into()?]).await.map(drop)
}

/// Inserts the rows that are new at the tree's next positions, in order, and returns their count. The ids of `rows`
/// must be distinct.
async fn insert(tx: &mut Tx, rows: &[Row]) -> Result<usize> {
    let tree = Tree::lock(tx).await?;
    let new = sql::query_scalar!(
        "INSERT INTO audit.events (id, occur_time, service, action, outcome, actor_kind, actor_id, resource_kind,
                                   resource_id, related_id, count, remaining, position)
         SELECT e.id, occur_time, service, action, outcome, actor_kind, actor_id, resource_kind, resource_id, related_id,
                count, remaining, $14::bigint + row_number() OVER (ORDER BY number) - 1
         FROM unnest($1::uuid[], $2::timestamptz[], $3::integer[], $4::integer[], $5::integer[], $6::integer[],
                     $7::uuid[], $8::integer[], $9::uuid[], $10::uuid[], $11::bigint[], $12::bigint[])
              WITH ORDINALITY AS e (id, occur_time, service, action, outcome, actor_kind, actor_id, resource_kind,
                                    resource_id, related_id, count, remaining, number)
         WHERE (SELECT true FROM audit.events known WHERE tenant_id = $13 AND known.id = e.id) IS NULL
         RETURNING id",
        &column(rows, |row| row.id),
        &column(rows, |row| row.occur_time),
        &column(rows, |row| row.service),
        &column(rows, |row| row.action),
        &column(rows, |row| row.outcome),
        &column(rows, |row| row.actor_kind),
        &column(rows, |row| row.actor_id) as _,
        &column(rows, |row| row.resource_kind),
        &column(rows, |row| row.resource_id) as _,
        &column(rows, |row| row.related_id) as _,
        &column(rows, |row| row.count),
        &column(rows, |row| row.remaining),
        tx.tenant(),
        tree.size(),
    );
    let new = HashSet::<_>::from_iter(new.fetch_all(&mut **tx).await?);
    if !new.is_empty() {
        let placed = rows.iter().filter(|row| new.contains(&row.id)).zip(tree.size()..);
        let leaves =
            Vec::from_iter(placed.map(|(row, position)| custody_trail::leaf(&Row { position, ..*row }.into())));
        tree.grow(tx, leaves.into_iter()).await?;
    }
    Ok(new.len())
}

/// The job that stores the events that the runtime has queued in this service's own outbox.
pub struct Intake(pub Db);

impl Job for Intake {
    const NAME: &'static str = "own events";

    async fn round(&mut self) -> Result<()> {
        let db = &self.0;
        let take_in = |claimed: &[Claimed<pb::Event>]| {
            let rows: Result<_> = claimed.iter().map(|row| row.item.clone().try_into()).collect();
            async move { record(db, rows?).await.map(drop) }
        };
        EVENTS.deliver(db, &audit::next_batch(db).await?, take_in).await
    }
}
