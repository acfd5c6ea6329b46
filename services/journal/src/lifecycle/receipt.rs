//! The end of an order: its receipt, and the audit event that puts a hash of the receipt in the trail.

use custody_objects::ledger::may_hold;
use custody_proto::{
    Timestamp, date_time,
    fleet::v1 as fleet,
    journal::v1::{self as pb, Fate, OrderKind, OrderState, StoreCount, target::Target as Named},
};
use custody_runtime::{
    Result, Role,
    input::ids,
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    counts,
    order::{self, Order},
    replay,
    target::Target,
};

/// Completes an order and issues its receipt. The order must be locked, and every service must have reported. `backups`
/// are the registered backups.
pub async fn issue(tx: &mut Tx, order: &Order, backups: &[fleet::BackupRecord]) -> Result<()> {
    if order.kind == OrderKind::Erasure {
        note_exports(tx, order).await?;
        note_backups(tx, order, backups).await?;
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
    sql::query!(
        "WITH forgotten AS (DELETE FROM journal.previewed WHERE tenant_id = $1 AND order_id = $2)
         UPDATE journal.orders SET state = $3, end_time = $4, receipt = $5, event_id = $6, paused = false WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        order.id,
        OrderState::Complete as i32,
        now,
        receipt,
        ids::parse("event_id", event.id())?,
    )
    .execute(&mut **tx)
    .await?;
    if order.replayed_held.is_some() {
        replay::open_if_done(tx).await?;
    }
    event.record(tx).await
}

/// Counts the exports that may hold erased data, including unfinished ones. For a member's erasure it counts only that
/// member's exports, and otherwise everyone's.
async fn note_exports(tx: &mut Tx, order: &Order) -> Result<()> {
    let exports = sql::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM journal.orders
           WHERE tenant_id = $1 AND kind = $2 AND (state = $3 OR approve_time IS NOT NULL) AND member_id = coalesce($4, member_id)"#,
        tx.tenant(),
        OrderKind::Export as i32,
        OrderState::Complete as i32,
        order.target.member(),
    );
    let exports = exports.fetch_one(&mut **tx).await?;
    if exports == 0 { Ok(()) } else { note_copies(tx, order, "exports", Fate::Exported, exports, Vec::new()).await }
}

/// Counts the backups that may hold erased data, and records when the last expires. A backup is registered before it
/// reads anything, so one that is not in `backups` has none of the data.
async fn note_backups(tx: &mut Tx, order: &Order, backups: &[fleet::BackupRecord]) -> Result<()> {
    let tenant = tx.tenant().0;
    let made = sql::query_scalar!("SELECT create_time FROM journal.tenants WHERE id = $1", tenant);
    let times = [made.fetch_one(&mut **tx).await?, chrono::Utc::now()].map(custody_proto::timestamp);
    let holding = Vec::from_iter(backups.iter().filter(|backup| may_hold(backup, tenant, times)));
    let ends: Option<Vec<_>> = holding.iter().map(|backup| date_time(backup.expire_time?)).collect();
    sql::query!(
        "UPDATE journal.orders SET backups_expire_time = $3 WHERE tenant_id = $1 AND id = $2",
        tenant,
        order.id,
        ends.into_iter().flatten().max(),
    )
    .execute(&mut **tx)
    .await?;
    let ids = Vec::from_iter(holding.iter().map(|backup| backup.id.clone()));
    note_copies(tx, order, "backups", Fate::InBackups, ids.len() as i64, ids).await
}

async fn note_copies(tx: &mut Tx, order: &Order, store: &str, fate: Fate, count: i64, ids: Vec<String>) -> Result<()> {
    let count = StoreCount { service: Role::Journal as i32, store: store.into(), fate: fate as i32, count, ids };
    counts::add(tx, order.id, false, &count).await
}

fn document(tx: &Tx, order: &pb::Order) -> Value {
    let time = |time: Option<Timestamp>| {
        time.and_then(date_time).map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true))
    };
    let count = |one: &StoreCount| {
        let service = one.service().word();
        let fate = one.fate().word();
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
        "backups_expire_time": time(order.backups_expire_time),
        "counts": Vec::from_iter(order.done.iter().map(count)),
    })
}
