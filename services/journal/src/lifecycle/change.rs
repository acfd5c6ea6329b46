//! The check for a second person's approval, and the changes besides erasure that need it.

use custody_proto::journal::v1::{self as pb, OrderKind, change::Change};
use custody_runtime::{
    Error, Reason, Result,
    input::ids,
    store::{Tx, requests::Done, sql},
};
use prost::Message;
use uuid::Uuid;

use super::{hold, order::Order, retention};
use crate::{
    access::governor::Governor,
    model::redaction,
    tenant::{self, passing},
};

/// Fails unless the approver is an operator, or an administrator who is independent of the order's planner.
///
/// One person could own two administrators' accounts if either account promoted the other, or if the same administrator
/// promoted both. So the approver's and the planner's chains of appointers (who promoted them, who promoted that
/// administrator, and so on) must have nobody in common.
pub(super) async fn require_second_person(tx: &mut Tx, governor: &Governor, order: &Order) -> Result<()> {
    if governor.is_operator() {
        return Ok(());
    }
    let second = sql::query!(
        r#"SELECT journal.line_of(m) && (coalesce(o.planner_line, ARRAY[$1, o.planner_id]) || (
                      SELECT journal.line_of(p) FROM journal.members p WHERE tenant_id = $1 AND id = o.planner_id)) AS "is_related!",
                  coalesce(m.appoint_time >= o.create_time, false) AS "is_new!"
           FROM journal.members m, journal.orders o WHERE m.tenant_id = $1 AND m.id = $2 AND o.tenant_id = $1 AND o.id = $3"#,
        tx.tenant(),
        governor.id,
        order.id,
    );
    let second = second.fetch_one(&mut **tx).await?;
    let remedy = match () {
        () if order.planner_id == Some(governor.id) => {
            "whoever planned this cannot approve it; ask an operator, or an administrator whom an operator appointed"
        }
        () if second.is_related => {
            "the planner's role and the approver's go back to the same administrator, so they could be one person; ask an \
             operator to approve, or to appoint one of them with `custody member appoint`"
        }
        () if second.is_new => "the approver became an administrator after this was planned; plan it again",
        () => return Ok(()),
    };
    Err(Error::new(Reason::SecondAdministratorRequired, remedy))
}

/// Fails unless the change could be made now. Returns the kind of order that asks for it.
pub(super) async fn check(tx: &mut Tx, governor: &Governor, change: &mut Change) -> Result<OrderKind> {
    match change {
        Change::RetentionPolicy(policy) => {
            retention::check(tx, governor, policy).await.map(|_| OrderKind::RetentionChange)
        }
        Change::ReleaseHoldId(id) => {
            hold::get(tx, ids::parse("change.release_hold_id", id)?).await?;
            Ok(OrderKind::HoldRelease)
        }
        Change::PatternScan(scan) => require_current(tx, scan).await.map(|()| OrderKind::PatternScan),
        Change::Passing(asked) => passing::check(tx, asked).await.map(|_| OrderKind::Passing),
    }
}

/// Makes an approved change. It is checked again first, since things may have changed since it was planned.
pub(super) async fn make(tx: &mut Tx, governor: &Governor, change: Change) -> Result<Done> {
    match change {
        Change::RetentionPolicy(mut policy) => {
            retention::check(tx, governor, &mut policy).await?;
            retention::save(tx, governor, policy).await
        }
        Change::ReleaseHoldId(id) => hold::lift(tx, governor, ids::parse("change.release_hold_id", &id)?).await,
        Change::PatternScan(scan) => {
            require_current(tx, &scan).await?;
            tenant::redaction::allow_scan(tx, scan).await.map(|()| Done::default())
        }
        Change::Passing(asked) => passing::make(tx, governor, &asked).await,
    }
}

async fn require_current(tx: &mut Tx, scan: &pb::PatternScan) -> Result<()> {
    let tenant = tx.tenant();
    if redaction::revision(&mut **tx, tenant).await? == scan.revision { Ok(()) } else { Err(redaction::stale()) }
}

/// Returns the change that an order asks for, with its members named by subject, as `GetOrder` shows it.
pub(super) async fn describe(tx: &mut Tx, order: Uuid) -> Result<Option<pb::Change>> {
    let mut change = load(tx, order).await?;
    if let Some(Change::Passing(asked)) = &mut change {
        passing::name_by_subjects(tx, asked).await?;
    }
    Ok(change.map(|change| pb::Change { change: Some(change) }))
}

/// Loads the change that an order asks for. Returns `None` for any other kind of order.
pub(super) async fn load(tx: &mut Tx, order: Uuid) -> Result<Option<Change>> {
    let stored =
        sql::query_scalar!("SELECT change FROM journal.orders WHERE tenant_id = $1 AND id = $2", tx.tenant(), order);
    let stored = stored.fetch_optional(&mut **tx).await?.flatten().unwrap_or_default();
    Ok(pb::Change::decode(&stored[..]).map_err(|_| Error::internal("an order's change is unreadable"))?.change)
}
