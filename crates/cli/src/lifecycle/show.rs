//! Shows orders and their targets, as text and as JSON.

use anyhow::Result;
use custody_client::proto::journal::v1::{self as pb, Fate, Order, OrderState, StoreCount, target::Target as Named};
use serde_json::{Value, json};

use crate::output::{self, Output, id_or_null, time};

pub const COLUMNS: &[&str] = &["id", "state", "target", "target_id", "reference", "create_time"];

pub fn target(target: &Option<pb::Target>) -> (&'static str, Option<&str>) {
    match target.as_ref().and_then(|target| target.target.as_ref()) {
        Some(Named::MemberId(id) | Named::MemberSubject(id)) => ("member", Some(id)),
        Some(Named::ConversationId(id)) => ("chat", Some(id)),
        Some(Named::Entries(chosen)) => ("entries", Some(&chosen.conversation_id)),
        Some(Named::ItemId(id)) => ("item", Some(id)),
        Some(Named::Tenant(_)) | None => ("tenant", None),
    }
}

fn count(one: &StoreCount) -> Value {
    json!({ "service": one.service().name(), "store": one.store, "fate": one.fate().word(), "count": one.count, "ids": one.ids })
}

pub fn record(order: &Order) -> Value {
    let (kind, id) = target(&order.target);
    json!({
        "id": order.id,
        "kind": order.kind().word(),
        "state": order.state().word(),
        "target": kind,
        "target_id": id,
        "reference": id_or_null(&order.reference),
        "planner_id": id_or_null(&order.planner_id),
        "create_time": time(order.create_time),
        "end_time": time(order.end_time),
        "paused": order.paused,
        "awaited": Vec::from_iter(order.awaited().map(|role| role.name())),
        "planned": Vec::from_iter(order.planned.iter().map(count)),
        "done": Vec::from_iter(order.done.iter().map(count)),
        "backups_expire_time": time(order.backups_expire_time),
        "event_id": id_or_null(&order.event_id),
        "receipt": id_or_null(&order.receipt),
    })
}

/// Formats an order as its counts, followed by its state.
pub fn text(order: &Order) -> String {
    let counts = if order.approve_time.is_some() { &order.done } else { &order.planned };
    let mut lines =
        vec![output::table(&["service", "store", "fate", "count"], &Vec::from_iter(counts.iter().map(count)))];
    for one in counts.iter().filter(|one| !one.ids.is_empty()) {
        lines.push(format!("\n{}, {}: {}", one.store, one.fate().word(), one.ids.join(" ")));
    }
    if counts.iter().any(|one| one.fate() == Fate::LostToOthers) {
        let remedy = match target(&order.target).0 {
            "member" => " `custody member pass-on` saves the items among it.",
            _ => "",
        };
        lines.push(format!("\nOther members will lose what is `lost_to_others`.{remedy}"));
    }
    if counts.iter().any(|one| one.fate() == Fate::InBackups && one.count > 0) {
        lines.push(match time(order.backups_expire_time) {
            Some(time) => format!("\nThe last of those backups expires at {}.", output::to_the_second(&time)),
            None => "\nAt least one of those backups has no expiry.".to_owned(),
        });
    }
    let awaited = Vec::from_iter(order.awaited().map(|role| role.name()));
    lines.push(match order.state() {
        _ if order.paused => "\nA hold has paused it.".to_owned(),
        OrderState::Planned if order.kind() == pb::OrderKind::Export => "\nIt waits for the member.".to_owned(),
        OrderState::Planned => "\nThis is a plan, and nothing has been removed.".to_owned(),
        OrderState::Complete => "\nIt is complete: every service has answered.".to_owned(),
        OrderState::Cancelled => "\nIt is cancelled.".to_owned(),
        _ if awaited.is_empty() => "\nIt is under way.".to_owned(),
        _ => format!("\nIt waits for {}.", awaited.join(", ")),
    });
    lines.join("\n")
}

pub fn print(order: &Order, output: Output) -> Result<()> {
    output.result(&record(order), &text(order))
}
