//! Planning, approving and cancelling.

use custody_proto::journal::v1::{self as pb, OrderKind, OrderState};
use custody_runtime::{
    Error, Reason, Result,
    audit::Action,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{
    hold,
    order::{self, New, Order},
    target::{Target, check_reference},
};
use crate::access::Governor;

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

pub async fn approve(mut governor: Governor, attempt: Attempt, id: Uuid) -> Result<pb::Order> {
    let (is_operator, tx) = (governor.is_operator(), &mut governor.tx);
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
    if order.kind == OrderKind::Erasure && order.planner_id == Some(governor.id) && !is_operator {
        let remedy = "whoever planned an erasure cannot approve it; ask another administrator, or an operator";
        return Err(Error::new(Reason::SecondAdministratorRequired, remedy));
    }
    let target = order.target.id(tx);
    if hold::covers_any(tx, &held, &[target]).await? || order.is_stopped_by(tx, &held) {
        return Err(Error::new(Reason::OnHold, "a legal hold covers this; it must be released first"));
    }
    if is_last_administrator(tx, target).await? {
        return Err(Error::new(
            Reason::LastAdministrator,
            "the tenant would have no active administrator; make another member one first",
        ));
    }
    New { id, approver_id: Some(governor.id), ..New::running(order.kind, order.target.clone()) }.insert(tx).await?;
    conclude(governor, Some(attempt), Action::OrderApprove, &order.target, id).await
}

async fn is_last_administrator(tx: &mut Tx, id: Uuid) -> Result<bool> {
    let is_last = sqlx::query_scalar!(
        "SELECT bool_and(id = $2) FROM journal.members WHERE tenant_id = $1 AND administrator AND NOT suspended",
        tx.tenant().0,
        id,
    );
    Ok(is_last.fetch_one(&mut **tx).await? == Some(true))
}

pub async fn cancel(mut governor: Governor, id: Uuid) -> Result<pb::Order> {
    let tx = &mut governor.tx;
    let order = Order::lock(tx, id).await?;
    match order.state {
        OrderState::Cancelled => return order::describe(tx, id).await,
        OrderState::Planning | OrderState::Planned => {}
        _ => {
            return Err(Error::new(Reason::OrderNotPlanned, "this order has been approved, so it cannot be cancelled"));
        }
    }
    sqlx::query!(
        "WITH forgotten AS (DELETE FROM journal.previewed WHERE tenant_id = $1 AND order_id = $2)
         UPDATE journal.orders SET state = $3, end_time = clock_timestamp() WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        id,
        OrderState::Cancelled as i32,
    )
    .execute(&mut **tx)
    .await?;
    conclude(governor, None, Action::OrderCancel, &order.target, id).await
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
