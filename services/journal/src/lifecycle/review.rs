//! Planning, approving and cancelling orders.

use custody_proto::journal::v1::{self as pb, OrderKind, OrderState, change::Change};
use custody_runtime::{
    Error, Reason, Result,
    record::{
        audit::Action,
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{
    change,
    order::{self, New, Order, Parameter},
    target::{Target, check_reference},
};
use crate::{
    access::{Permit, Write, governor::Governor},
    model::holds,
    tenant::{member::administrators, passing},
};

pub struct Plan {
    pub kind: OrderKind,
    pub target: Option<pb::Target>,
    pub reference: String,
    /// The most that a clean-up may remove. It is 0 for other kinds.
    pub max_count: i64,
}

/// The content of a request to plan an order, whose digest is stored to recognize a repeat. It names a member by id,
/// since a digest that covered the member's subject would remain after their erasure. Stored digests depend on these
/// tags and types, so they must not change.
#[derive(prost::Message)]
struct PlanContent {
    #[prost(message, tag = "4")]
    target: Option<pb::Target>,
    #[prost(string, tag = "5")]
    reference: String,
    #[prost(string, tag = "16")]
    max_count: String,
}

pub async fn plan(mut permit: Permit<Governor, Write>, request_id: &str, plan: Plan) -> Result<pb::Order> {
    let Plan { kind, target, reference, max_count } = plan;
    check_reference(&reference)?;
    let target = Target::find(permit.tx(), target).await?;
    let content =
        PlanContent { target: Some(target.to_proto()), reference: reference.clone(), max_count: max_count.to_string() };
    let attempt = Attempt::new(kind.as_str_name(), request_id, &content)?;
    let state = if kind == OrderKind::Export { OrderState::Planned } else { OrderState::Planning };
    let new = New { state, reference, parameter: Parameter::most_removed(max_count), ..New::running(kind, target) };
    permit.once_then(attempt, async |tx, governor| insert_plan(tx, governor, new).await, describe).await
}

pub async fn plan_change(mut permit: Permit<Governor, Write>, mut request: pb::PlanChangeRequest) -> Result<pb::Order> {
    check_reference(&request.reference)?;
    if let Some(pb::Change { change: Some(Change::Passing(asked)) }) = &mut request.change {
        passing::name_by_ids(permit.tx(), asked).await?;
    }
    let attempt = Attempt::of(&request)?;
    let work = async |tx: &mut Tx, governor: &Governor| {
        let asked = request.change.and_then(|given| given.change);
        let mut asked = asked.ok_or_else(|| Error::invalid("change", "is required"))?;
        let kind = change::check(tx, governor, &mut asked).await?;
        let change = Some(pb::Change { change: Some(asked) });
        let new = New {
            state: OrderState::Planned,
            reference: request.reference,
            change,
            ..New::running(kind, Target::Tenant)
        };
        insert_plan(tx, governor, new).await
    };
    permit.once_then(attempt, work, describe).await
}

async fn insert_plan(tx: &mut Tx, governor: &Governor, new: New) -> Result<Done> {
    let event = governor.event(tx, Action::OrderPlan, new.target.resource()).related(new.id);
    let made = Made::id(new.id);
    New { planner_id: Some(governor.id), ..new }.insert(tx).await?;
    Ok(Done::with(event).made(made))
}

async fn describe(tx: &mut Tx, _: &Governor, made: Made) -> Result<pb::Order> {
    order::describe(tx, made.first_id()?).await
}

pub async fn approve(mut permit: Permit<Governor, Write>, attempt: Attempt, id: Uuid) -> Result<pb::Order> {
    let tx = permit.tx();
    let asked = change::load(tx, id).await?;
    if let Some(Change::ReleaseHoldId(_)) = asked {
        holds::lock_to_change(tx).await?;
    }
    let held = holds::held(tx).await?;
    let order = Order::lock(tx, id).await?;
    let work = async |tx: &mut Tx, governor: &Governor| start(tx, governor, &order, asked, &held).await;
    permit.once_then(attempt, work, describe).await
}

/// Starts an order that is locked, or makes the change that it asks for.
async fn start(tx: &mut Tx, governor: &Governor, order: &Order, asked: Option<Change>, held: &[Uuid]) -> Result<Done> {
    let id = order.id;
    if order.state != OrderState::Planned || order.kind == OrderKind::Export {
        return Err(Error::new(
            Reason::OrderNotPlanned,
            "this order is not waiting for approval; get it, to see its state",
        ));
    }
    // A clean-up needs no second person, since it only applies the retention windows, which two people have set.
    if order.kind != OrderKind::CleanUp {
        change::require_second_person(tx, governor, order).await?;
    }
    let mut approved = New { id, approver_id: Some(governor.id), ..New::running(order.kind, order.target.clone()) };
    let mut done = Done::default();
    if let Some(asked) = asked {
        done = change::make(tx, governor, asked).await?;
        approved.state = OrderState::Complete;
    } else {
        let target = order.target.id(tx);
        if holds::covers_any(tx, held, &[target]).await? || order.is_stopped_by(tx, held) {
            return Err(Error::new(Reason::OnHold, "a legal hold covers this; it must be released first"));
        }
    }
    approved.insert(tx).await?;
    if order.target.member().is_some() {
        administrators::require_one(tx).await?;
    }
    Ok(done.and(governor.event(tx, Action::OrderApprove, order.target.resource()).related(id)).made(Made::id(id)))
}

pub async fn cancel(mut permit: Permit<Governor, Write>, id: Uuid) -> Result<pb::Order> {
    let (tx, governor) = permit.parts();
    let order = Order::lock(tx, id).await?;
    match order.state {
        OrderState::Cancelled => return order::describe(tx, id).await,
        OrderState::Planning | OrderState::Planned => {}
        OrderState::Running if order.kind == OrderKind::Export => {}
        _ => {
            return Err(Error::new(Reason::OrderNotPlanned, "this order has been approved, so it cannot be cancelled"));
        }
    }
    mark_cancelled(tx, id).await?;
    Act::new(Kind::OrderCancellation, id).record(tx).await?;
    governor.event(tx, Action::OrderCancel, order.target.resource()).related(id).record(tx).await?;
    let order = order::describe(tx, id).await?;
    permit.commit().await.map(|()| order)
}

/// Cancels an order. Does nothing if it has ended, or if it has been approved and is not an export.
pub(super) async fn mark_cancelled(tx: &mut Tx, id: Uuid) -> Result<()> {
    sql::query!(
        "WITH cancelled AS (UPDATE journal.orders SET state = $3, end_time = clock_timestamp()
                            WHERE tenant_id = $1 AND id = $2 AND end_time IS NULL AND (approve_time IS NULL OR kind = $4) RETURNING id)
         DELETE FROM journal.previewed WHERE tenant_id = $1 AND order_id IN (TABLE cancelled)",
        tx.tenant(),
        id,
        OrderState::Cancelled as i32,
        OrderKind::Export as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
