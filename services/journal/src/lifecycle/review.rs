//! Planning, approving and cancelling.

use custody_proto::journal::v1::{self as pb, OrderKind, OrderState, change::Change};
use custody_runtime::{
    Error, Reason, Result,
    audit::Action,
    ledger::{Act, Kind},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{
    change, hold,
    order::{self, New, Order},
    target::{Target, check_reference},
};
use crate::{access::Governor, member::administrators};

pub struct Plan {
    pub kind: OrderKind,
    pub target: Option<pb::Target>,
    pub reference: String,
    pub budget: i64,
}

pub async fn plan(
    mut governor: Governor,
    request_id: &str,
    Plan { kind, target, reference, budget }: Plan,
) -> Result<pb::Order> {
    check_reference(&reference)?;
    let target = Target::find(&mut governor.tx, target).await?;
    // A digest of the request itself would outlast the subject in it.
    let asked = pb::Order {
        target: Some(target.to_proto()),
        reference: reference.clone(),
        event_id: budget.to_string(),
        ..Default::default()
    };
    let attempt = Attempt::new(kind.as_str_name(), request_id, &asked)?;
    if let Some(made) = attempt.earlier(&mut governor.tx, governor.id).await? {
        return order::describe(&mut governor.tx, made.first_id()?).await;
    }
    let state = if kind == OrderKind::Export { OrderState::Planned } else { OrderState::Planning };
    let new = New { state, reference, planner_id: Some(governor.id), budget, ..New::running(kind, target.clone()) };
    let id = new.id;
    new.insert(&mut governor.tx).await?;
    conclude(governor, Some(attempt), Action::OrderPlan, &target, id).await
}

pub async fn plan_change(mut governor: Governor, mut request: pb::PlanChangeRequest) -> Result<pb::Order> {
    check_reference(&request.reference)?;
    if let Some(pb::Change { change: Some(Change::Passing(asked)) }) = &mut request.change {
        super::passing::name_by_ids(&mut governor.tx, asked).await?;
    }
    let attempt = Attempt::new("PlanChange", &request.request_id, &request)?;
    if let Some(made) = attempt.earlier(&mut governor.tx, governor.id).await? {
        return order::describe(&mut governor.tx, made.first_id()?).await;
    }
    let mut asked =
        request.change.and_then(|given| given.change).ok_or_else(|| Error::invalid("change", "is required"))?;
    let kind = change::check(&mut governor, &mut asked).await?;
    let (state, planner_id, change) =
        (OrderState::Planned, Some(governor.id), Some(pb::Change { change: Some(asked) }));
    let new = New { state, reference: request.reference, planner_id, change, ..New::running(kind, Target::Tenant) };
    let id = new.id;
    new.insert(&mut governor.tx).await?;
    conclude(governor, Some(attempt), Action::OrderPlan, &Target::Tenant, id).await
}

pub async fn approve(mut governor: Governor, attempt: Attempt, id: Uuid) -> Result<pb::Order> {
    let tx = &mut governor.tx;
    let asked = change::load(tx, id).await?;
    if let Some(Change::ReleaseHoldId(_)) = asked {
        hold::take_turn(tx).await?;
    }
    let (held, order) = (hold::held(tx).await?, Order::lock(tx, id).await?);
    if attempt.earlier(tx, governor.id).await?.is_some() {
        return order::describe(tx, id).await;
    }
    if order.state != OrderState::Planned || order.kind == OrderKind::Export {
        return Err(Error::new(
            Reason::OrderNotPlanned,
            "this order is not waiting for approval; get it, to see its state",
        ));
    }
    // A clean-up only follows the windows, which two people have set.
    if order.kind != OrderKind::CleanUp {
        change::require_second_person(&mut governor, &order).await?;
    }
    let mut approved = New { id, approver_id: Some(governor.id), ..New::running(order.kind, order.target.clone()) };
    if let Some(asked) = asked {
        change::make(&mut governor, asked).await?;
        approved.state = OrderState::Complete;
    } else {
        let tx = &mut governor.tx;
        let target = order.target.id(tx);
        if hold::covers_any(tx, &held, &[target]).await? || order.is_stopped_by(tx, &held) {
            return Err(Error::new(Reason::OnHold, "a legal hold covers this; it must be released first"));
        }
    }
    approved.insert(&mut governor.tx).await?;
    if order.target.member().is_some() {
        administrators::require_one(&mut governor.tx).await?;
    }
    conclude(governor, Some(attempt), Action::OrderApprove, &order.target, id).await
}

pub async fn cancel(mut governor: Governor, id: Uuid) -> Result<pb::Order> {
    let tx = &mut governor.tx;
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
    conclude(governor, None, Action::OrderCancel, &order.target, id).await
}

/// It does nothing to one that has ended, or that has been approved and is no export.
pub(super) async fn mark_cancelled(tx: &mut Tx, id: Uuid) -> Result<()> {
    sqlx::query!(
        "WITH cancelled AS (UPDATE journal.orders SET state = $3, end_time = clock_timestamp()
                            WHERE tenant_id = $1 AND id = $2 AND end_time IS NULL AND (approve_time IS NULL OR kind = $4) RETURNING id)
         DELETE FROM journal.previewed WHERE tenant_id = $1 AND order_id IN (TABLE cancelled)",
        tx.tenant().0,
        id,
        OrderState::Cancelled as i32,
        OrderKind::Export as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn conclude(
    mut governor: Governor,
    attempt: Option<Attempt>,
    action: Action,
    target: &Target,
    id: Uuid,
) -> Result<pb::Order> {
    governor.event(action, target.resource()).related(id).record(&mut governor.tx).await?;
    if let Some(attempt) = attempt {
        attempt.record(&mut governor.tx, governor.id, Made::id(id)).await?;
    }
    let order = order::describe(&mut governor.tx, id).await?;
    governor.tx.commit().await.map(|()| order)
}
