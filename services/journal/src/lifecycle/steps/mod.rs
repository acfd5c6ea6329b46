//! Splits orders into parcels, one bounded step in each transaction. A plan takes the same steps, but only counts.

mod conversations;
mod entries;
mod library;
mod plan;
mod stop_writes;
mod whole;

use std::time::Duration;

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1::{BackupRecord, Parcel, ParcelKind},
    journal::v1::{Fate, OrderKind, OrderState, RetentionPolicy, StoreCount},
};
use custody_runtime::{
    Result, Role,
    input::ids::{self, TenantId},
    record::ledger::{Act, Kind},
    store::{
        Tx, column, epoch,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};
use uuid::Uuid;

use self::plan::Step;
use super::{counts, order::Order, parcel, receipt, retention, target::Target};
use crate::{
    Journal,
    model::{self, holds, parcels, wake::Topic},
};

pub const ORDERS: Queue<Queued> = Queue::new("orders");
/// How often an order that a hold has paused checks whether the hold has been released.
const WHILE_HELD: Duration = Duration::from_secs(10);
/// How often an order that is waiting for its parcels checks whether they are done.
const WHILE_SENT: Duration = Duration::from_millis(200);
/// How many conversations or items one step takes.
const AT_ONCE: i64 = 100;

#[derive(prost::Message)]
pub struct Queued {
    #[prost(string, tag = "1")]
    order_id: String,
}

pub async fn queue(tx: &mut Tx, order: Uuid) -> Result<()> {
    ORDERS.push(tx, [Queued { order_id: order.to_string() }]).await
}

/// The last key that a step processed, or `None` once the step is finished.
type Progress = Result<Option<(Uuid, i64)>>;

/// The kinds of thing for which a step decides, one by one, whether each is removed or stays (its `Fate`).
#[derive(Clone, Copy, PartialEq)]
enum Store {
    Conversations,
    Items,
    Versions,
    Projects,
}

impl Store {
    /// Returns the store's name in plans and receipts.
    fn name(self) -> &'static str {
        match self {
            Self::Conversations => "conversations",
            Self::Items => "items",
            Self::Versions => "versions",
            Self::Projects => "projects",
        }
    }
}

/// Takes one step of an order that is locked.
struct Stepper {
    tx: Tx,
    order: Order,
    held: Vec<Uuid>,
    policy: RetentionPolicy,
    woken: Vec<Topic>,
}

/// The job that takes queued orders through their steps.
pub struct Driver(pub Journal);

impl QueueJob for Driver {
    type Item = Queued;

    const NAME: &'static str = "orders";
    const QUEUE: Queue<Queued> = ORDERS;

    async fn ready(&self) {
        epoch::known().await;
    }

    async fn work(&self, claimed: &Claimed<Queued>) -> Result<Next> {
        self.drive(claimed.tenant, ids::parse("order_id", &claimed.item.order_id)?, false).await
    }
}

impl Driver {
    /// Takes an order's next step, or finishes the order. `has_published` is true if the caller has just written every
    /// waiting act to the ledger.
    async fn drive(&self, tenant: TenantId, id: Uuid, has_published: bool) -> Result<Next> {
        let mut tx = self.0.db.begin(tenant).await?;
        let held = holds::held(&mut tx).await?;
        parcels::lock_orders(&mut tx).await?;
        let order = Order::lock(&mut tx, id).await?;
        if !matches!(order.state, OrderState::Planning | OrderState::Running) {
            return Ok(Next::Done);
        }
        if order.is_stopped_by(&tx, &held) {
            order.pause(&mut tx).await?;
            return tx.commit().await.map(|()| Next::After(WHILE_HELD));
        }
        let steps = Step::all(&order);
        let done = Step::done(&order)?;
        let is_last = done == steps.len();
        if is_last && order.parcels.iter().any(|count| *count > 0) {
            return Ok(Next::After(WHILE_SENT));
        }
        // An erasure must be in the ledger before it destroys anything, and its outcome must be there before its
        // receipt.
        let destroys = order.kind == OrderKind::Erasure && !order.is_counting();
        let is_first = (done, order.last) == Default::default();
        if destroys && (is_first || is_last) && !order.is_repeat() && !has_published {
            // Publishing needs transactions of its own, and the pool may have only this connection.
            drop(tx);
            self.0.ledger.publish_all().await?;
            return Box::pin(self.drive(tenant, id, true)).await;
        }
        let Some(step) = steps.get(done) else {
            let backups = if destroys { self.0.ledger.backups(&mut tx).await? } else { Vec::new() };
            return finish(tx, &order, &held, &backups).await;
        };
        // Wait until the journal's own parcels are done. From then on, no worker can add a summary of the text that
        // those parcels removed.
        if *step == Step::Summaries && !order.is_counting() && order.parcels[parcels::place(Role::Journal)] > 0 {
            return Ok(Next::After(WHILE_SENT));
        }
        // The steps check the holds themselves, so tell the `keep_wording` triggers not to keep a copy of what they
        // change.
        sql::query!("SELECT FROM set_config('custody.erasing', 'on', true)").execute(&mut *tx).await?;
        let held = order.replayed_held.clone().unwrap_or(held);
        let policy = model::retention::load(&mut tx).await?;
        let mut stepper = Stepper { tx, order, held, policy, woken: Vec::new() };
        let last = match step {
            Step::StopWrites => stepper.stop_writes().await,
            Step::Members => stepper.members().await,
            Step::Conversations => stepper.conversations().await,
            Step::Items => stepper.items().await,
            Step::Projects => stepper.projects().await,
            Step::Entries => stepper.entries().await,
            Step::Copies => stepper.copies().await,
            Step::Summaries => stepper.summaries().await,
            Step::Files => stepper.files().await,
            Step::Whole => stepper.whole().await,
        }?;
        let next = Step::name(steps.get(done + usize::from(last.is_none())));
        self.0.wake.announce(stepper.save(next, last).await?);
        Ok(Next::After(Duration::ZERO))
    }
}

async fn finish(mut tx: Tx, order: &Order, held: &[Uuid], backups: &[BackupRecord]) -> Result<Next> {
    if order.is_counting() {
        let planned = OrderState::Planned as i32;
        sql::query!(
            "UPDATE journal.orders SET state = $3 WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            order.id,
            planned
        )
        .execute(&mut *tx)
        .await?;
    } else {
        order.record(&mut tx, order.replayed_held.as_deref().unwrap_or(held), false).await?;
        receipt::issue(&mut tx, order, backups).await?;
    }
    tx.commit().await.map(|()| Next::Done)
}

impl Stepper {
    fn tenant(&self) -> Uuid {
        self.tx.tenant().0
    }

    async fn send(&mut self, kind: ParcelKind, ids: &[Uuid]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.send_parcel(Parcel { kind: kind.into(), ids: ids::texts(ids), ..Default::default() }).await
    }

    async fn send_parcel(&mut self, parcel: Parcel) -> Result<()> {
        parcel::send(&mut self.tx, &mut self.order, parcels::concerned(parcel.kind()), parcel).await
    }

    async fn count(&mut self, store: &str, fate: Fate, count: usize, ids: &[Uuid]) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let service = Role::Journal as i32;
        let store = store.to_owned();
        let fate = fate as i32;
        let count = StoreCount { service, store, fate, count: count as i64, ids: ids::texts(ids) };
        counts::add(&mut self.tx, self.order.id, self.order.is_counting(), &count).await
    }

    /// Counts things that other members will lose. It does so only for the plan of an erasure.
    async fn count_loss(&mut self, store: &str, count: usize, ids: &[Uuid]) -> Result<()> {
        if self.order.is_counting() && self.order.kind == OrderKind::Erasure {
            self.count(store, Fate::LostToOthers, count, ids).await?;
        }
        Ok(())
    }

    /// In a replayed order, marks as removed whatever the order destroyed the first time, regardless of the restored
    /// state. Tombstones show what that was.
    async fn keep_to_resolution(&mut self, fates: &mut [(Uuid, Fate)]) -> Result<()> {
        if self.order.replayed_held.is_none() {
            return Ok(());
        }
        let buried = sql::query_scalar!(
            "SELECT id FROM journal.erased WHERE tenant_id = $1 AND order_id = $2 AND id = ANY ($3)",
            self.tenant(),
            self.order.id,
            &column(fates, |(id, _)| *id),
        );
        let buried = buried.fetch_all(&mut *self.tx).await?;
        fates.iter_mut().filter(|(id, _)| buried.contains(id)).for_each(|(_, fate)| *fate = Fate::Removed);
        Ok(())
    }

    /// Counts the things that stay, and returns the ids to remove. When a clean-up is being planned, it also postpones
    /// whatever exceeds the order's limit, and lists the rest in the table `previewed`, from which the approved order
    /// works.
    async fn settle(&mut self, store: Store, mut fates: Vec<(Uuid, Fate)>) -> Result<Vec<Uuid>> {
        if self.order.kind == OrderKind::CleanUp && self.order.is_counting() {
            for (_, fate) in fates.iter_mut().filter(|(_, fate)| *fate == Fate::Removed) {
                if !self.order.parameter.count_removal() {
                    *fate = Fate::Postponed;
                }
            }
            let previewed = fates.iter().filter(|(_, fate)| *fate != Fate::Postponed).map(|(id, _)| *id);
            sql::query!(
                "INSERT INTO journal.previewed (order_id, is_item, id) SELECT $1, $2, unnest($3::uuid[])",
                self.order.id,
                store == Store::Items,
                &Vec::from_iter(previewed),
            )
            .execute(&mut *self.tx)
            .await?;
        }
        let with = |wanted| Vec::from_iter(fates.iter().filter(|(_, fate)| *fate == wanted).map(|(id, _)| *id));
        if self.order.kind == OrderKind::CleanUp && !self.order.is_counting() {
            sql::query!(
                "WITH chats AS (UPDATE journal.conversations SET overdue = true
                                WHERE tenant_id = $1 AND id = ANY ($2) AND delete_time IS NOT NULL AND NOT overdue)
                 UPDATE journal.items SET overdue = true WHERE tenant_id = $1 AND id = ANY ($2) AND delete_time IS NOT NULL AND NOT overdue",
                self.tenant(),
                &with(Fate::Held),
            )
            .execute(&mut *self.tx)
            .await?;
        }
        for fate in [Fate::Held, Fate::Revived, Fate::Postponed, Fate::HandedOver, Fate::KeptForOthers] {
            self.count(store.name(), fate, with(fate).len(), &with(fate)).await?;
        }
        Ok(with(Fate::Removed))
    }

    /// Records in the restore ledger what a member's erasure or a clean-up has decided to remove, so that a restore
    /// does not decide again from the backup's older participants and members.
    async fn record_doomed(&mut self, kind: ParcelKind, ids: &[Uuid]) -> Result<()> {
        if self.order.is_counting() || self.order.is_repeat() || ids.is_empty() {
            return Ok(());
        }
        let deletion = match kind {
            ParcelKind::ExpiredConversations => Kind::ConversationDeletion,
            ParcelKind::ExpiredItems => Kind::ItemDeletion,
            _ if self.order.target.member().is_none() => return Ok(()),
            _ => {
                let act = Act::new(Kind::Destruction, self.order.id).ids(ids.iter().copied());
                return act.numbers([kind as i64]).record(&mut self.tx).await;
            }
        };
        Act::record_all(&mut self.tx, ids.iter().map(|id| Act::new(deletion, *id)).collect()).await
    }

    /// Records these ids in the restore ledger where that is needed, and sends the parcel that removes them.
    async fn destroy(&mut self, kind: ParcelKind, ids: &[Uuid]) -> Result<()> {
        self.record_doomed(kind, ids).await?;
        self.send(kind, ids).await
    }

    /// Returns the next batch of ids that an approved clean-up's plan found.
    async fn previewed(&mut self, is_item: bool) -> Result<Vec<Uuid>> {
        let ids = sql::query_scalar!(
            "SELECT id FROM journal.previewed WHERE tenant_id = $1 AND order_id = $2 AND is_item = $3 AND id > $4 ORDER BY id LIMIT $5",
            self.tenant(),
            self.order.id,
            is_item,
            self.order.last.0,
            AT_ONCE,
        );
        Ok(ids.fetch_all(&mut *self.tx).await?)
    }

    /// Returns the cut-off times that the SQL function `has_expired` takes. They count back from when the order was
    /// planned.
    fn cutoffs(&self, window: Option<custody_proto::Duration>) -> Vec<Option<DateTime<Utc>>> {
        [window, self.policy.deleted, self.policy.maximum]
            .map(|window| retention::cutoff(window, self.order.create_time))
            .into()
    }

    async fn save(mut self, next_step: &str, last: Option<(Uuid, i64)>) -> Result<Vec<Topic>> {
        let (last_id, last_number) = last.unwrap_or_default();
        sql::query!(
            "UPDATE journal.orders SET step = $3, last_id = $4, last_number = $5, budget = $6, parcels = $7 WHERE tenant_id = $1 AND id = $2",
            self.tenant(),
            self.order.id,
            next_step,
            last_id,
            last_number,
            self.order.parameter.0,
            &self.order.parcels,
        )
        .execute(&mut *self.tx)
        .await?;
        self.tx.commit().await.map(|()| self.woken)
    }
}
