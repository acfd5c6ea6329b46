//! The end of an order: its receipt, and the event that anchors it in the trail.

use custody_proto::{
    Timestamp, date_time,
    journal::v1::{self as pb, Fate, OrderKind, OrderState, StoreCount, target::Target as Named},
};
use custody_runtime::{
    Result, Role,
    audit::{Action, Actor, Event, Resource},
    ids,
    store::Tx,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    counts,
    order::{self, Order},
    target::Target,
};

/// The order is locked, and every service has answered.
pub async fn issue(tx: &mut Tx, order: &Order) -> Result<()> {
    if order.kind == OrderKind::Erasure {
        note_copies(tx, order).await?;
    }
    let now = chrono::Utc::now();
    let shown = pb::Order { end_time: Some(custody_proto::timestamp(now)), ..order::describe(tx, order.id).await? };
    let receipt = document(tx, &shown).to_string();
    let anchor = Uuid::from_slice(&Sha256::digest(&receipt)[..16]).unwrap_or_default();
    let sum = |fates: &[Fate]| {
        shown.done.iter().filter(|one| fates.contains(&one.fate())).map(|one| one.count as usize).sum()
    };
    let event = Event::new(tx, Actor::Service, Action::OrderComplete, Resource::Order(order.id)).related(anchor);
    let event = event.count(sum(&[Fate::Removed])).remaining(sum(&[Fate::Held, Fate::Revived, Fate::Postponed]));
    sqlx::query!(
        "WITH forgotten AS (DELETE FROM journal.previewed WHERE tenant_id = $1 AND order_id = $2),
              replayed AS (UPDATE journal.installation SET replays = replays - 1 WHERE $7)
         UPDATE journal.orders SET state = $3, end_time = $4, receipt = $5, event_id = $6, paused = false WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        order.id,
        OrderState::Complete as i32,
        now,
        receipt,
        ids::parse("event_id", event.id())?,
        order.replayed_held.is_some(),
    )
    .execute(&mut **tx)
    .await?;
    event.record(tx).await
}

/// Any member's export can hold a part of what is erased, unless that is one member's own. One that was begun counts.
async fn note_copies(tx: &mut Tx, order: &Order) -> Result<()> {
    let exports = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM journal.orders
           WHERE tenant_id = $1 AND kind = $2 AND (state = $3 OR approve_time IS NOT NULL) AND member_id = coalesce($4, member_id)"#,
        tx.tenant().0,
        OrderKind::Export as i32,
        OrderState::Complete as i32,
        order.target.member(),
    );
    let exports = exports.fetch_one(&mut **tx).await?;
    let copies = [("backups", Fate::InBackups, 0)].into_iter().chain((exports > 0).then_some((
        "exports",
        Fate::Exported,
        exports,
    )));
    for (store, fate, count) in copies {
        let count = StoreCount {
            service: Role::Journal as i32,
            store: store.into(),
            fate: fate as i32,
            count,
            ids: Vec::new(),
        };
        counts::add(tx, order.id, false, &count).await?;
    }
    Ok(())
}

fn document(tx: &Tx, order: &pb::Order) -> Value {
    let time = |time: Option<Timestamp>| {
        time.and_then(date_time).map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true))
    };
    let count = |one: &StoreCount| {
        let (service, fate) = (one.service().word(), one.fate().word());
        json!({ "service": service, "store": one.store, "fate": fate, "count": one.count, "ids": one.ids })
    };
    let target = match order.target.clone().unwrap_or_else(|| Target::Tenant.to_proto()).target {
        Some(Named::MemberId(id)) => json!({ "member_id": id }),
        Some(Named::ConversationId(id)) => json!({ "conversation_id": id }),
        Some(Named::ItemId(id)) => json!({ "item_id": id }),
        Some(Named::Entries(chosen)) => {
            json!({ "conversation_id": chosen.conversation_id, "entry_ids": chosen.entry_ids })
        }
        _ => json!({ "tenant": true }),
    };
    json!({
        "format": 1,
        "id": order.id,
        "tenant_id": tx.tenant().to_string(),
        "kind": order.kind().word(),
        "target": target,
        "reference": order.reference,
        "planner_id": order.planner_id,
        "approver_id": order.approver_id,
        "approve_time": time(order.approve_time),
        "end_time": time(order.end_time),
        "counts": Vec::from_iter(order.done.iter().map(count)),
    })
}
