//! Carries out the check's erasures, as the operator.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use custody_client::{
    Governance,
    proto::journal::v1::{Order, OrderKind, OrderState, target::Target as Named},
};
use futures::TryStreamExt;

pub const REFERENCE: &str = "privacy-check";
const PATIENCE: Duration = Duration::from_secs(600);

/// Waits until the order is no longer being planned or carried out, and returns it.
pub async fn settled(operator: &Governance, id: &str) -> Result<Order> {
    let waited = tokio::time::timeout(PATIENCE, operator.wait_for_order(id)).await;
    Ok(waited.with_context(|| format!("the order {id} has not ended in ten minutes; try `custody doctor`"))??)
}

pub async fn erase(operator: &Governance, what: Named, reference: &str) -> Result<Order> {
    let id = operator.plan_erasure(what, reference).await?.id;
    settled(operator, &id).await?;
    operator.approve_order(&id).await?;
    let order = settled(operator, &id).await?;
    ensure!(order.state() == OrderState::Complete, "the erasure {id} did not complete");
    Ok(order)
}

/// Releases every hold, and waits for what that starts. Returns the tenant's latest erasure.
pub async fn release_holds(operator: &Governance) -> Result<Option<Order>> {
    for hold in operator.list_holds().try_collect::<Vec<_>>().await? {
        operator.release_hold(&hold.id).await?;
    }
    let mut latest = None;
    for kind in [OrderKind::Release, OrderKind::Erasure] {
        latest = match operator.list_orders(kind).try_next().await? {
            Some(order) => Some(settled(operator, &order.id).await?),
            None => None,
        };
    }
    Ok(latest)
}
