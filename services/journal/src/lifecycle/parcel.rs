//! Sends parcels to the services that their kind concerns, leases them for one batch at a time, and counts each result
//! once.

use std::time::Duration;

use custody_proto::{
    fleet::v1::{self as fleet, ParcelKind},
    journal::v1::{self as pb, StoreCount},
};
use custody_runtime::{
    CancellationToken, Result,
    Role::{self, Retrieval},
    input::ids::{self, TenantId},
    store::{Db, Tx, epoch, outbox::Claimed, sql},
};
use uuid::Uuid;

use super::{counts, hold, order::Order};
use crate::model::{
    holds,
    parcels::{self, PARCELS},
};

/// How long a pull waits for a parcel. It is short because the caller learns of a restore only from the response, and
/// of another replica's parcels only by pulling again.
const LONG_POLL: Duration = Duration::from_secs(1);
/// How long a pull waits for a new replica to compare itself with the ledger.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const WHILE_WAITING: Duration = Duration::from_secs(1);

/// Queues a parcel of an order, and counts it in `order.parcels`. The caller must have locked the order, and must save
/// it.
pub(super) async fn send(tx: &mut Tx, order: &mut Order, to: &[Role], parcel: fleet::Parcel) -> Result<()> {
    let order_id = order.id.to_string();
    let member_id = ids::text_or_empty(order.target.member());
    for service in to {
        order.parcels[parcels::place(*service)] += 1;
    }
    parcels::push(tx, to, fleet::Parcel { order_id, member_id, counting: order.is_counting(), ..parcel }).await
}

/// Queues the removal of the project events that cite `memories`, which retrieval is about to remove. If retrieval is
/// working for an order, that order cannot have finished yet, so the new parcel is added to those that it waits for.
pub async fn follow_memories(mut tx: Tx, order: Option<Uuid>, memories: &[Uuid]) -> Result<()> {
    let cited = sql::query_scalar!(
        "SELECT DISTINCT source_id FROM journal.origins WHERE tenant_id = $1 AND source_id = ANY ($2)",
        tx.tenant(),
        memories,
    );
    let cited = cited.fetch_all(&mut *tx).await?;
    if cited.is_empty() {
        return Ok(());
    }
    let to = parcels::concerned(ParcelKind::Derived);
    let parcel = fleet::Parcel { kind: ParcelKind::Derived.into(), ids: ids::texts(&cited), ..Default::default() };
    if let Some(id) = order {
        let mut order = Order::lock(&mut tx, id).await?;
        send(&mut tx, &mut order, to, parcel).await?;
        order.save_parcels(&mut tx).await?;
    } else {
        parcels::push(&mut tx, to, parcel).await?;
    }
    tx.commit().await
}

/// Leases the service's next parcel. If there is none it waits a little first, so that the caller can pull again at
/// once.
pub async fn pull(db: &Db, service: Role, shutdown: &CancellationToken) -> Result<fleet::PullParcelResponse> {
    // A new replica counts as restoring until it has read the ledger. Wait for that, since a service that is told of a
    // restore refuses its own callers.
    shutdown.run_until_cancelled(tokio::time::timeout(FIRST_LOOK, epoch::known())).await;
    let queue = &PARCELS[parcels::place(service)];
    let mut leased = None;
    while leased.is_none() && epoch::is_known() {
        let Some(claimed) = queue.claim(db, 1).await?.pop() else { break };
        match lease(db, &claimed).await {
            Err(error) if !error.is_outage() => queue.fail_alone(db, claimed.tenant, claimed.id).await?,
            outcome => leased = outcome?,
        }
    }
    if leased.is_none() && !epoch::is_restoring() {
        shutdown.run_until_cancelled(tokio::time::timeout(LONG_POLL, queue.wait(db))).await;
    }
    Ok(fleet::PullParcelResponse {
        epoch: epoch::number(),
        restoring: epoch::is_restoring(),
        ..leased.unwrap_or_default()
    })
}

/// Makes the response for a leased parcel. If a hold placed since the parcel was queued covers it, this pauses the
/// parcel's order and returns `None`. The parcel is offered again when its lease expires.
async fn lease(db: &Db, claimed: &Claimed<fleet::Parcel>) -> Result<Option<fleet::PullParcelResponse>> {
    let mut tx = db.begin(claimed.tenant).await?;
    let parcel = &claimed.item;
    let mut held = holds::held(&mut tx).await?;
    if let Some(id) = ids::parse_optional("order_id", &parcel.order_id)? {
        let order = Order::get(&mut tx, id).await?;
        let mut named = ids::parse_all("ids", &parcel.ids)?;
        named.extend(ids::parse_optional("conversation_id", &parcel.conversation_id)?);
        let destroys = !parcel.counting && parcel.kind() != ParcelKind::Evidence;
        let is_held = destroys && order.replayed_held.is_none() && holds::covers_any(&mut tx, &held, &named).await?;
        if is_held || order.is_stopped_by(&tx, &held) {
            order.pause(&mut tx).await?;
            return tx.commit().await.map(|()| None);
        }
        held = order.replayed_held.filter(|_| order.kind == pb::OrderKind::Erasure).unwrap_or(held);
    }
    Ok(Some(fleet::PullParcelResponse {
        parcel: Some(parcel.clone()),
        lease_id: claimed.id,
        tenant_id: claimed.tenant.to_string(),
        held_ids: ids::texts(&held),
        ..Default::default()
    }))
}

/// Records a service's report on a leased parcel: failed, partly done, or done with its counts.
pub async fn report(db: &Db, service: Role, report: fleet::ReportParcelRequest) -> Result<()> {
    let queue = &PARCELS[parcels::place(service)];
    let tenant = || TenantId::parse("tenant_id", &report.tenant_id);
    if report.failed {
        return queue.fail_alone(db, tenant()?, report.lease_id).await;
    }
    if !report.done {
        return queue
            .put_back(db, &[report.lease_id], if report.waiting { WHILE_WAITING } else { Duration::ZERO })
            .await;
    }
    let mut tx = db.begin(tenant()?).await?;
    let was_cut_short = report.counts.iter().any(|count| count.fate() == pb::Fate::Held);
    if was_cut_short {
        holds::keep_unchanged(&mut tx).await?;
    }
    // Compare the parcel's id too, since after a restore the same lease id can belong to another parcel.
    let taken = queue.take(&mut tx, report.lease_id).await?;
    let Some(parcel) = taken.filter(|parcel| parcel.id == report.parcel_id) else { return Ok(()) };
    if parcel.then_retrieval {
        PARCELS[parcels::place(Retrieval)]
            .push(&mut tx, [fleet::Parcel { then_retrieval: false, ..parcel.clone() }])
            .await?;
    }
    let Some(order) = ids::parse_optional("order_id", &parcel.order_id)? else { return tx.commit().await };
    sql::query!(
        "UPDATE journal.orders SET parcels[$3] = parcels[$3] - 1 WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        order,
        parcels::place(service) as i32 + 1,
    )
    .execute(&mut *tx)
    .await?;
    for count in report.counts {
        counts::add(&mut tx, order, parcel.counting, &StoreCount { service: service as i32, ..count }).await?;
    }
    if was_cut_short {
        hold::follow(&mut tx, Some(order)).await?;
    }
    tx.commit().await
}
