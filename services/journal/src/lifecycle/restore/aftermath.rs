//! Background work for each tenant after a restore or a move: its order, the events in its trail, and its search index.
//! The tenant is served without waiting for this.

use std::time::Duration;

use custody_proto::fleet::v1::{ParcelKind, RestoreNotice, RestoreOutcome};
use custody_runtime::{
    Result,
    input::ids,
    record::audit::{Action, Actor, Event, Resource},
    store::{
        epoch,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};

use crate::{
    Journal,
    lifecycle::{rebuild, replay},
    model::{parcels, wake::Topic},
};

/// One row for each tenant that has been restored or moved, until its order, its audit events and the rebuild of its
/// index have been started.
pub const RESTORED: Queue<RestoreNotice> = Queue::new("restored");
const WHILE_REPLAYING: Duration = Duration::from_millis(200);

/// The job that does a tenant's background work after a restore or a move.
pub struct Aftermath(pub Journal);

impl QueueJob for Aftermath {
    type Item = RestoreNotice;

    const NAME: &'static str = "restored tenants";
    const QUEUE: Queue<RestoreNotice> = RESTORED;

    async fn ready(&self) {
        epoch::settled().await;
    }

    async fn work(&self, claimed: &Claimed<RestoreNotice>) -> Result<Next> {
        let mut tx = self.0.db.begin(claimed.tenant).await?;
        // Wait for the replay, so that the index is not rebuilt with an embedding provider that a replayed act will
        // remove.
        let state = sql::query_scalar!("SELECT state FROM journal.tenants WHERE id = $1", claimed.tenant);
        if state.fetch_one(&mut *tx).await? == "replaying" {
            return Ok(Next::After(WHILE_REPLAYING));
        }
        let Some(notice) = RESTORED.take(&mut tx, claimed.id).await? else { return Ok(Next::Done) };
        let event = |action| Event::new(&tx, Actor::Service, action, Resource::Tenant);
        let mut events = vec![event(match notice.outcome() {
            RestoreOutcome::MovedIn => Action::TenantMoveIn,
            RestoreOutcome::MovedOut => Action::TenantMoveOut,
            RestoreOutcome::Restored | RestoreOutcome::Unspecified => Action::TenantRestore,
        })];
        events.extend(notice.held_discarded.then(|| event(Action::TenantDiscardHeld)));
        events.extend(notice.ledger_lost.then(|| event(Action::TenantAcceptLedgerLoss)));
        events.extend(
            notice.undo_time.map(|time| event(Action::TenantUndoDeletions).count(time.seconds.max(0) as usize)),
        );
        Event::record_all(&mut tx, events).await?;
        replay::note(&mut tx, ids::parse("order_id", &notice.order_id)?).await?;
        if notice.with_trail {
            parcels::push_bare(&mut tx, ParcelKind::Arrived).await?;
        }
        if notice.unindexed {
            parcels::push_bare(&mut tx, ParcelKind::Unindexed).await?;
            rebuild::queue_everything(&mut tx).await?;
        }
        tx.commit().await?;
        self.0.wake.announce([Topic::FEED, Topic::DOCUMENTS]);
        Ok(Next::Done)
    }
}
