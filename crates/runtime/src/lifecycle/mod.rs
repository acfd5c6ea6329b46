//! Each service's part in orders and exports.
//!
//! The journal cuts an order into parcels. A service takes one, does one batch of it by the rules in its schema, and
//! reports. So every batch starts from the holds as they are then, and no tenant's order keeps another's waiting.

mod export;
mod feed;
mod rows;
mod work;

use std::{sync::Arc, time::Duration};

use custody_proto::fleet::v1::{PullParcelResponse, ReportParcelRequest};
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    background::{Job, guarded, rest},
    epoch,
    ids::{MemberId, TenantId},
    ledger::{self, Act},
    store::{Db, Tx},
};

pub use export::Archive;
pub(crate) use export::Exporter;
pub use feed::{Feed, Remote, held};
pub use work::{Subject, Work};

/// A pull waits for work by itself, except during a restore.
const BETWEEN_PULLS: Duration = Duration::from_millis(100);

/// What a service does that its rules cannot.
#[tonic::async_trait]
pub trait Steward: Send + Sync + 'static {
    /// One batch, which returns whether it did anything. The rules are applied once it has nothing more to do.
    async fn remove(&self, work: &Work) -> Result<bool>;

    /// After a restore: does one of the service's acts again. It may have been done already.
    async fn redo(&self, _: &Work, _: &Act) -> Result<()> {
        Err(ledger::unreadable())
    }

    /// Whether the parcel must wait for other work of the service's.
    async fn must_wait(&self, _: &Work) -> Result<bool> {
        Ok(false)
    }

    /// For a plan: the stores that no rule counts.
    async fn count(&self, _: &Work) -> Result<Vec<(&'static str, i64)>> {
        Ok(Vec::new())
    }

    /// For the rules of a member's export: the conversations, items, versions and projects that they may read.
    async fn readable(&self, _: TenantId, _: MemberId) -> Result<Vec<Uuid>> {
        Ok(Vec::new())
    }

    /// The files of a member's export, beside their rows. Those of the `overdue` conversations and items are left out.
    async fn export(&self, _: TenantId, _: MemberId, _overdue: &[Uuid], _: &mut Archive) -> Result<()> {
        Ok(())
    }
}

/// If none is, an erasure of any of `ids` waits for `tx` to end.
pub async fn is_erased(tx: &mut Tx, ids: &[Uuid]) -> Result<bool> {
    Ok(sqlx::query_scalar!(r#"SELECT is_erased($1) AS "erased!""#, ids).fetch_one(&mut **tx).await?)
}

/// For a write that was allowed a moment ago.
pub async fn refuse_if_erased(tx: &mut Tx, ids: &[Uuid]) -> Result<()> {
    if is_erased(tx, ids).await? {
        return Err(Error::new(Reason::MemberSuspended, "the member or the conversation is being erased"));
    }
    Ok(())
}

pub(crate) struct Worker {
    pub db: Db,
    pub feed: Arc<dyn Feed>,
    pub steward: Arc<dyn Steward>,
}

impl Job for Worker {
    const NAME: &'static str = "parcels";

    async fn round(&mut self) -> Result<()> {
        let pulled = self.feed.pull().await?;
        epoch::note(&self.db, pulled.epoch).await?;
        let Some(parcel) = &pulled.parcel else { return rest(BETWEEN_PULLS).await };
        let (lease_id, tenant_id, parcel_id) = (pulled.lease_id, pulled.tenant_id.clone(), parcel.id.clone());
        let report = ReportParcelRequest { lease_id, tenant_id, parcel_id, ..Default::default() };
        match guarded(self.advance(pulled, report.clone())).await {
            Err(error) => {
                let (parcel, reason) = (&report.parcel_id, error.reason().wire_name());
                tracing::warn!(parcel, reason, "a parcel failed, and will be tried again");
                // After an outage it comes back when its lease is over.
                if error.is_outage() {
                    Ok(())
                } else {
                    self.feed.report(ReportParcelRequest { failed: true, ..report }).await
                }
            }
            done => done,
        }
    }
}

impl Worker {
    async fn advance(&self, pulled: PullParcelResponse, report: ReportParcelRequest) -> Result<()> {
        let Some(work) = Work::open(&self.db, pulled).await? else { return Ok(()) };
        if self.steward.must_wait(&work).await? {
            return self.feed.report(ReportParcelRequest { waiting: true, ..report }).await;
        }
        let counts = work.advance(&*self.steward).await?;
        let done = counts.is_some();
        self.feed.report(ReportParcelRequest { done, counts: counts.unwrap_or_default(), ..report }).await?;
        if done { work.forget().await } else { Ok(()) }
    }
}
