//! An order's row.

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, OrderKind, OrderState},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::ids,
    record::ledger::{Act, Detail, Kind},
    store::{Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use super::{counts, steps, target::Target};
use crate::model::{holds, parcels::SERVICES};

/// A number whose meaning depends on the kind of order, stored in the column `budget`. Each meaning has its own
/// methods.
#[derive(Clone, Copy, Default)]
pub struct Parameter(pub i64);

impl Parameter {
    /// Marks the erasure of a tenant that has moved to another fleet.
    pub const MOVED: Self = Self(1);

    pub fn has_moved(self) -> bool {
        self.0 > 0
    }

    /// The most conversations and items that a clean-up may remove.
    pub fn most_removed(count: i64) -> Self {
        Self(count)
    }

    /// Counts one more thing against a clean-up's limit, and returns whether it is within the limit.
    pub fn count_removal(&mut self) -> bool {
        self.0 -= 1;
        self.0 >= 0
    }

    /// For an erasure of chosen entries: the last sequence that their conversation had when they were blanked.
    pub fn blanked_at(head: i64) -> Self {
        Self(head)
    }

    pub fn blanked_head(self) -> i64 {
        self.0
    }
}

pub struct Order {
    pub id: Uuid,
    pub kind: OrderKind,
    pub state: OrderState,
    pub target: Target,
    pub reference: String,
    pub planner_id: Option<Uuid>,
    pub approver_id: Option<Uuid>,
    /// The name of the next step.
    pub step: String,
    /// The last key that the current step has processed.
    pub last: (Uuid, i64),
    pub parameter: Parameter,
    pub parcels: Vec<i64>,
    pub replayed_held: Option<Vec<Uuid>>,
    pub create_time: DateTime<Utc>,
    /// The order as `ListOrders` shows it.
    pub shown: pb::Order,
}

impl Order {
    pub async fn lock(tx: &mut Tx, id: Uuid) -> Result<Self> {
        sql::query!("SELECT FROM journal.orders WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE", tx.tenant(), id)
            .execute(&mut **tx)
            .await?;
        Self::get(tx, id).await
    }

    pub async fn get(tx: &mut Tx, id: Uuid) -> Result<Self> {
        let missing = || Error::new(Reason::OrderNotFound, "the tenant has no such order; check the id");
        Self::all(tx, &[id]).await?.pop().ok_or_else(missing)
    }

    /// Loads these orders, newest first.
    async fn all(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Self>> {
        let rows = sql::query!(
            "SELECT id, kind, state, target, reference, planner_id, approver_id, step, last_id, last_number, budget, parcels, paused,
                    replayed_held, receipt, event_id, create_time, approve_time, end_time, backups_expire_time
             FROM journal.orders WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY create_time DESC, id DESC",
            tx.tenant(),
            ids,
        );
        let orders = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
            let target = Target::decode(&row.target)?;
            let awaited = SERVICES.iter().zip(&row.parcels).filter(|(_, count)| **count > 0);
            let shown = pb::Order {
                id: row.id.to_string(),
                kind: row.kind,
                state: row.state,
                target: Some(target.to_proto()),
                reference: row.reference.clone(),
                planner_id: ids::text_or_empty(row.planner_id),
                approver_id: ids::text_or_empty(row.approver_id),
                create_time: Some(timestamp(row.create_time)),
                approve_time: row.approve_time.map(timestamp),
                end_time: row.end_time.map(timestamp),
                awaited: awaited.map(|(service, _)| *service as i32).collect(),
                backups_expire_time: row.backups_expire_time.map(timestamp),
                paused: row.paused,
                receipt: row.receipt,
                event_id: ids::text_or_empty(row.event_id),
                ..Default::default()
            };
            Ok(Self {
                id: row.id,
                kind: shown.kind(),
                state: shown.state(),
                target,
                reference: row.reference,
                planner_id: row.planner_id,
                approver_id: row.approver_id,
                step: row.step,
                last: (row.last_id, row.last_number),
                parameter: Parameter(row.budget),
                parcels: row.parcels,
                replayed_held: row.replayed_held,
                create_time: row.create_time,
                shown,
            })
        });
        orders.collect()
    }

    pub fn is_counting(&self) -> bool {
        self.state == OrderState::Planning
    }

    /// Returns whether a hold stops the whole order, and not only part of what it would remove.
    pub fn is_stopped_by(&self, tx: &Tx, held: &[Uuid]) -> bool {
        match (self.kind, &self.target) {
            _ if self.is_counting() || self.replayed_held.is_some() => false,
            (OrderKind::Erasure, Target::Tenant) => !held.is_empty(),
            (OrderKind::Erasure | OrderKind::CleanUp, target) => {
                held.iter().any(|id| *id == tx.tenant().0 || Some(*id) == target.member())
            }
            _ => false,
        }
    }

    /// Returns whether the order is being replayed after a restore, and the restore ledger already records how it
    /// ended.
    pub fn is_repeat(&self) -> bool {
        self.replayed_held.is_some() && self.shown.end_time.is_some()
    }

    /// Records an erasure in the restore ledger: once when it is approved, and again when it ends. `held` is the ids
    /// under a hold.
    pub async fn record(&self, tx: &mut Tx, held: &[Uuid], running: bool) -> Result<()> {
        if self.kind != OrderKind::Erasure || self.is_repeat() {
            return Ok(());
        }
        let erasure = fleet::RecordedErasure {
            tenant_id: tx.tenant().to_string(),
            order_id: self.id.to_string(),
            target: Some(self.target.to_proto()),
            planner_id: ids::text_or_empty(self.planner_id),
            approver_id: ids::text_or_empty(self.approver_id),
            held_ids: ids::texts(held),
            reference: self.reference.clone(),
            running,
        };
        Act::new(Kind::Erasure, self.id).numbers([self.parameter.0]).detail(Detail::Erasure(erasure)).record(tx).await
    }

    /// Saves the counts of outstanding parcels, which `parcel::send` raises in memory.
    pub async fn save_parcels(&self, tx: &mut Tx) -> Result<()> {
        let tenant = tx.tenant().0;
        sql::query!(
            "UPDATE journal.orders SET parcels = $3 WHERE tenant_id = $1 AND id = $2",
            tenant,
            self.id,
            &self.parcels
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }

    pub async fn pause(&self, tx: &mut Tx) -> Result<()> {
        sql::query!(
            "UPDATE journal.orders SET paused = true WHERE tenant_id = $1 AND id = $2 AND NOT paused",
            tx.tenant(),
            self.id
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }
}

pub async fn describe(tx: &mut Tx, id: Uuid) -> Result<pb::Order> {
    let shown = Order::get(tx, id).await?.shown;
    let [planned, done] = counts::load(tx, id).await?;
    Ok(pb::Order { planned, done, ..shown })
}

pub async fn list(tx: &mut Tx, kind: i32, pager: &Pager) -> Result<Page<pb::Order>> {
    let ids = sql::query_scalar!(
        "SELECT id FROM journal.orders WHERE tenant_id = $1 AND $2 IN (ORDER_KIND_UNSPECIFIED(), kind) AND (create_time, id) < ($3, $4)
         ORDER BY create_time DESC, id DESC LIMIT $5",
        tx.tenant(),
        kind,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let ids = ids.fetch_all(&mut **tx).await?;
    let orders = Order::all(tx, &ids).await?.into_iter();
    Ok(pager.page(orders.map(|order| (Cursor::at_time(order.create_time, order.id), order.shown))))
}

/// An order that is about to be inserted.
pub struct New {
    pub id: Uuid,
    pub kind: OrderKind,
    pub state: OrderState,
    pub target: Target,
    pub reference: String,
    pub planner_id: Option<Uuid>,
    pub approver_id: Option<Uuid>,
    pub parameter: Parameter,
    pub replayed_held: Option<Vec<Uuid>>,
    pub change: Option<pb::Change>,
}

impl New {
    pub fn running(kind: OrderKind, target: Target) -> Self {
        let (reference, planner_id, approver_id, parameter, replayed_held, change) = Default::default();
        let id = Uuid::now_v7();
        let state = OrderState::Running;
        Self { id, kind, state, target, reference, planner_id, approver_id, parameter, replayed_held, change }
    }

    /// Inserts the order, or updates one with the same id that was never approved. Returns false, and changes nothing,
    /// if that one has been approved.
    pub async fn insert(self, tx: &mut Tx) -> Result<bool> {
        // An export has no steps, and waits for each service from the start.
        let is_export = self.kind == OrderKind::Export;
        let made = sql::query!(
            "INSERT INTO journal.orders AS o (id, kind, state, target, member_id, reference, planner_id, approver_id, budget,
                                              replayed_held, change, parcels, approve_time, end_time, planner_line)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
                     CASE WHEN $3 IN (ORDER_STATE_RUNNING(), ORDER_STATE_COMPLETE()) THEN clock_timestamp() END,
                     CASE WHEN $3 = ORDER_STATE_COMPLETE() THEN clock_timestamp() END,
                     coalesce((SELECT journal.line_of(p) FROM journal.members p WHERE id = $7), '{}'))
             ON CONFLICT (tenant_id, id) DO UPDATE
             SET state = $3, approver_id = $8, replayed_held = $10, approve_time = excluded.approve_time, end_time = excluded.end_time,
                 step = DEFAULT, last_id = DEFAULT, last_number = DEFAULT
             WHERE o.approve_time IS NULL",
            self.id,
            self.kind as i32,
            self.state as i32,
            self.target.to_proto().encode_to_vec(),
            self.target.member(),
            self.reference,
            self.planner_id,
            self.approver_id,
            self.parameter.0,
            self.replayed_held.as_deref(),
            self.change.map(|change| change.encode_to_vec()),
            &[i64::from(is_export); SERVICES.len()][..],
        );
        let is_made = made.execute(&mut **tx).await?.rows_affected() > 0;
        if is_made && !is_export && matches!(self.state, OrderState::Planning | OrderState::Running) {
            steps::queue(tx, self.id).await?;
        }
        if is_made && (self.kind, self.state, &self.replayed_held) == (OrderKind::Erasure, OrderState::Running, &None) {
            let held = holds::held(tx).await?;
            Order::get(tx, self.id).await?.record(tx, &held, true).await?;
        }
        Ok(is_made)
    }
}
