//! What each tenant needs after a restore or a move, and nobody waits for: its order, the events in its trail, and its search index.

use std::time::Duration;

use custody_proto::fleet::v1::{ParcelSubject, RestoreNotice, RestoreOutcome};
use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    background::Job,
    epoch, ids,
    store::outbox::{Claimed, Next, Queue},
};

use crate::{
    Journal, feed,
    lifecycle::{parcel, replay},
    wake::Topic,
};

pub const RESTORED: Queue<RestoreNotice> = Queue::new("restored");
const WHILE_REPLAYING: Duration = Duration::from_millis(200);

pub struct Aftermath(pub Journal);

impl Job for Aftermath {
    const NAME: &'static str = "restored tenants";

    async fn round(&mut self) -> Result<()> {
        epoch::settled().await;
        let Some(claimed) = RESTORED.next(&self.0.db).await? else { return Ok(()) };
        RESTORED.attempt(&self.0.db, &claimed, self.follow(&claimed)).await
    }
}

impl Aftermath {
    async fn follow(&self, claimed: &Claimed<RestoreNotice>) -> Result<Next> {
        let mut tx = self.0.db.begin(claimed.tenant).await?;
        // The index must not be rebuilt by an embedding provider that the ledger has yet to end.
        let state = sqlx::query_scalar!("SELECT state FROM journal.tenants WHERE id = $1", claimed.tenant.0);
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
            parcel::push_bare(&mut tx, ParcelSubject::Arrived).await?;
        }
        if notice.unindexed {
            parcel::push_bare(&mut tx, ParcelSubject::Unindexed).await?;
            feed::queue_everything(&mut tx).await?;
        }
        tx.commit().await?;
        self.0.wake.announce([Topic::FEED, Topic::DOCUMENTS]);
        Ok(Next::Done)
    }
}
