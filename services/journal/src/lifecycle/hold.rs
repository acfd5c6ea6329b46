//! Legal holds.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, Fate, OrderKind, OrderState},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    record::{
        audit::Action,
        ledger::{Act, Detail, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use prost::Message;
use uuid::Uuid;

use super::{
    order::{New, Order},
    target::{Target, check_reference},
};
use crate::{
    access::{
        Permit, Write,
        governor::{Governor, needs_second_person},
    },
    model::holds,
};

const MOST: i64 = 1000;

struct Row {
    id: Uuid,
    target: Vec<u8>,
    reference: String,
    create_time: DateTime<Utc>,
}

impl Row {
    fn into_proto(self) -> Result<pb::Hold> {
        let target = Some(Target::decode(&self.target)?.to_proto());
        let create_time = Some(timestamp(self.create_time));
        Ok(pb::Hold { id: self.id.to_string(), target, reference: self.reference, create_time })
    }
}

fn not_found() -> Error {
    Error::new(Reason::HoldNotFound, "the tenant has no such hold; it may have been released")
}

pub async fn place(mut permit: Permit<Governor, Write>, request_id: &str, hold: pb::Hold) -> Result<pb::Hold> {
    check_reference(&hold.reference)?;
    holds::lock_to_change(permit.tx()).await?;
    let target = Target::find(permit.tx(), hold.target.clone()).await?;
    if matches!(target, Target::Entries(..)) {
        return Err(Error::invalid("hold.target", "must not be entries; hold their conversation"));
    }
    let attempt = Attempt::new("PlaceHold", request_id, &pb::Hold { target: Some(target.to_proto()), ..hold.clone() })?;
    let work = async |tx: &mut Tx, governor: &Governor| insert(tx, governor, &target, &hold.reference).await;
    permit.once_then(attempt, work, async |tx, _, made| get(tx, made.first_id()?).await).await
}

async fn insert(tx: &mut Tx, governor: &Governor, target: &Target, reference: &str) -> Result<Done> {
    let count =
        sql::query_scalar!(r#"SELECT count(*) AS "count!" FROM journal.holds WHERE tenant_id = $1"#, tx.tenant());
    if count.fetch_one(&mut **tx).await? >= MOST {
        let remedy = "the tenant has 1,000 holds; release some, or hold the whole tenant";
        return Err(custody_runtime::input::limits::full(remedy, MOST));
    }
    let row = sql::query_as!(
        Row,
        "INSERT INTO journal.holds (target, held_id, reference) VALUES ($1, $2, $3) RETURNING id, target, reference, create_time",
        target.to_proto().encode_to_vec(),
        target.id(tx),
        reference,
    );
    let row = row.fetch_one(&mut **tx).await?;
    let id = row.id;
    Act::new(Kind::Hold, id).detail(Detail::Hold(row.into_proto()?)).record(tx).await?;
    Ok(Done::with(governor.event(tx, Action::HoldPlace, target.resource()).related(id)).made(Made::id(id)))
}

pub async fn get(tx: &mut Tx, id: Uuid) -> Result<pb::Hold> {
    let row = sql::query_as!(
        Row,
        "SELECT id, target, reference, create_time FROM journal.holds WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        id,
    );
    row.fetch_optional(&mut **tx).await?.ok_or_else(not_found)?.into_proto()
}

/// Releases a hold for an operator. An administrator cannot do that alone, and needs an order that a second person
/// approves.
pub async fn release(mut permit: Permit<Governor, Write>, attempt: Attempt, id: Uuid) -> Result<()> {
    holds::lock_to_change(permit.tx()).await?;
    let work = async |tx: &mut Tx, governor: &Governor| {
        if !governor.is_operator() {
            get(tx, id).await?;
            return Err(needs_second_person("releasing a hold"));
        }
        lift(tx, governor, id).await
    };
    permit.once(attempt, work).await.map(drop)
}

/// Releases a hold. The transaction must have called `holds::lock_to_change`.
pub async fn lift(tx: &mut Tx, governor: &Governor, id: Uuid) -> Result<Done> {
    let target = remove(tx, id, Some(governor.id)).await?.ok_or_else(not_found)?;
    Act::new(Kind::HoldRelease, id).record(tx).await?;
    follow(tx, None).await?;
    Ok(Done::with(governor.event(tx, Action::HoldRelease, target.resource()).related(id)))
}

/// Deletes a hold, resumes paused orders, and starts an order to remove what only the hold kept. Returns the hold's
/// target, or `None` if there is no such hold.
pub(super) async fn remove(tx: &mut Tx, id: Uuid, planner_id: Option<Uuid>) -> Result<Option<Target>> {
    let target = sql::query_scalar!(
        "WITH resumed AS (UPDATE journal.orders SET paused = false WHERE tenant_id = $1 AND paused)
         DELETE FROM journal.holds WHERE tenant_id = $1 AND id = $2 RETURNING target",
        tx.tenant(),
        id,
    );
    let Some(target) = target.fetch_optional(&mut **tx).await? else { return Ok(None) };
    New { planner_id, ..New::running(OrderKind::Release, Target::Tenant) }.insert(tx).await?;
    Target::decode(&target).map(Some)
}

/// Starts a follow-up order for each erasure that had to leave data under a hold, to remove what is no longer held.
///
/// If `late` names an order, only that order is considered, and only if a hold was released after its approval. This is
/// for an order that has only now been told of held data, by a batch that may have begun before the release.
pub async fn follow(tx: &mut Tx, late: Option<Uuid>) -> Result<()> {
    let cut_short = sql::query_scalar!(
        "UPDATE journal.orders o SET followed = true WHERE tenant_id = $1 AND kind = $2 AND NOT followed
           AND state IN ($3, $4)
           AND EXISTS (SELECT FROM journal.order_counts WHERE tenant_id = $1 AND order_id = o.id AND NOT planned AND fate = $5)
           AND ($6::uuid IS NULL OR id = $6 AND EXISTS (
                    SELECT FROM journal.orders r WHERE tenant_id = $1 AND kind = $7 AND r.approve_time > o.approve_time))
         RETURNING id",
        tx.tenant(),
        OrderKind::Erasure as i32,
        OrderState::Running as i32,
        OrderState::Complete as i32,
        Fate::Held as i32,
        late,
        OrderKind::Release as i32,
    );
    for earlier in cut_short.fetch_all(&mut **tx).await? {
        let Order { target, reference, planner_id, approver_id, parameter, .. } = Order::lock(tx, earlier).await?;
        New { reference, planner_id, approver_id, parameter, ..New::running(OrderKind::Erasure, target) }
            .insert(tx)
            .await?;
    }
    Ok(())
}

pub async fn list(tx: &mut Tx, pager: &Pager) -> Result<Page<pb::Hold>> {
    let rows = sql::query_as!(
        Row,
        "SELECT id, target, reference, create_time FROM journal.holds WHERE tenant_id = $1 AND (create_time, id) < ($2, $3)
         ORDER BY create_time DESC, id DESC LIMIT $4",
        tx.tenant(),
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    let rows = rows.map(|row| Ok((Cursor::at_time(row.create_time, row.id), row.into_proto()?)));
    Ok(pager.page(rows.collect::<Result<Vec<_>>>()?))
}
