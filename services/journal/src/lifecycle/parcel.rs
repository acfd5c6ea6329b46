//! Parcels: sent to the services that a subject concerns, leased a batch at a time, and counted once.

use std::time::Duration;

use custody_proto::journal::v1::{self as pb, ParcelSubject as Subject, StoreCount};
use custody_runtime::{
    Result,
    Role::{self, Audit, CredentialBroker, Journal, Retrieval, SandboxSnapshot},
    epoch,
    ids::{self, TenantId},
    store::{Db, Tx, outbox::Queue},
};
use uuid::Uuid;

use super::{counts, hold, order::Order};

pub const SERVICES: [Role; 5] = [Journal, Retrieval, SandboxSnapshot, Audit, CredentialBroker];
pub const PARCELS: [Queue<pb::Parcel>; 5] = [
    Queue::new("parcels.journal"),
    Queue::new("parcels.retrieval"),
    Queue::new("parcels.sandbox_snapshot"),
    Queue::new("parcels.audit"),
    Queue::new("parcels.credential_broker"),
];
/// A batch that is done twice does no harm, so the lease is short and a crash costs little.
const LEASE: Duration = Duration::from_secs(10);

fn place(service: Role) -> usize {
    SERVICES.iter().position(|one| *one == service).unwrap_or_default()
}

pub fn concerned(subject: Subject) -> &'static [Role] {
    use Subject::*;
    match subject {
        Tenant | Member | Evidence | Restored | Unspecified => &SERVICES,
        Conversations | ExpiredConversations => &[Journal, Retrieval, SandboxSnapshot],
        Entries | Versions | Projects | ProjectLogs => &[Journal, Retrieval],
        Items | Occurrences | Runs | Traces | Notifications | Exports | DeletedTasks => &[Journal],
        Memories | Unindexed => &[Retrieval],
        Snapshots => &[SandboxSnapshot],
        Released => &[Journal, Retrieval, SandboxSnapshot],
        Receipts => &[CredentialBroker],
        Events => &[Audit],
    }
}

/// The order is locked, and its caller saves `order.parcels`.
pub async fn send(tx: &mut Tx, order: &mut Order, to: &[Role], parcel: pb::Parcel) -> Result<()> {
    let (order_id, member_id) = (order.id.to_string(), ids::text_or_empty(order.target.member()));
    let parcel =
        pb::Parcel { id: Uuid::new_v4().to_string(), order_id, member_id, counting: order.is_counting(), ..parcel };
    for service in to {
        PARCELS[place(*service)].push(tx, [parcel.clone()]).await?;
        order.parcels[place(*service)] += 1;
    }
    Ok(())
}

/// One that a later hold covers stays leased, and so comes up again.
pub async fn pull(db: &Db, service: Role) -> Result<pb::PullParcelResponse> {
    let mut response =
        pb::PullParcelResponse { epoch: epoch::number(), restoring: epoch::is_restoring(), ..Default::default() };
    while let Some(claimed) = PARCELS[place(service)].claim(db, 1, LEASE).await?.pop() {
        let (mut tx, parcel) = (db.begin(claimed.tenant).await?, claimed.item);
        let (held, order) =
            (hold::held(&mut tx).await?, Order::get(&mut tx, ids::parse("order_id", &parcel.order_id)?).await?);
        let mut named = ids::parse_all("ids", &parcel.ids)?;
        named.extend(ids::parse_optional("conversation_id", &parcel.conversation_id)?);
        let destroys = !parcel.counting && parcel.subject() != Subject::Evidence;
        let is_held = destroys && order.replayed_held.is_none() && hold::covers_any(&mut tx, &held, &named).await?;
        if is_held || order.is_stopped_by(&tx, &held) {
            order.pause(&mut tx).await?;
            tx.commit().await?;
            continue;
        }
        response.held_ids = ids::texts(&order.replayed_held.unwrap_or(held));
        (response.parcel, response.lease_id, response.tenant_id) =
            (Some(parcel), claimed.id, claimed.tenant.to_string());
        break;
    }
    Ok(response)
}

pub async fn report(db: &Db, service: Role, report: pb::ReportParcelRequest) -> Result<()> {
    let queue = &PARCELS[place(service)];
    if !report.done {
        return queue.release(db, &[report.lease_id]).await;
    }
    let mut tx = db.begin(TenantId::parse("tenant_id", &report.tenant_id)?).await?;
    let was_cut_short = report.counts.iter().any(|count| count.fate() == pb::Fate::Held);
    if was_cut_short {
        hold::freeze(&mut tx).await?;
    }
    // After a restore, a lease's id can be another parcel's.
    let taken = queue.take(&mut tx, report.lease_id).await?;
    let Some(parcel) = taken.filter(|parcel| parcel.id == report.parcel_id) else { return Ok(()) };
    let order = ids::parse("order_id", &parcel.order_id)?;
    sqlx::query!(
        "UPDATE journal.orders SET parcels[$3] = parcels[$3] - 1 WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        order,
        place(service) as i32 + 1,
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
