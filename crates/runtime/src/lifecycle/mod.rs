//! Each service's part in erasures, clean-ups and exports.
//!
//! The journal splits an order into units of work called parcels. A service leases a parcel, does one batch of it by
//! the erasure rules in its schema, and reports back. So every batch sees the current holds, and no tenant's order
//! blocks another's.

mod coordinator;
mod export;
mod rows;
mod work;

use std::{sync::Arc, time::Duration};

use custody_proto::fleet::v1::{PullParcelResponse, ReportParcelRequest};
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    background::{Job, guarded, rest},
    input::ids::{MemberId, TenantId},
    record::ledger::{self, Act},
    store::{Db, Tx, epoch, sql},
};

pub use coordinator::{Coordinator, Remote, held};
pub use export::Archive;
pub(crate) use export::Exporter;
pub use work::{ParcelKind, Work};

/// The pause after a pull that found no parcel. It is short because the pull itself waits for work, except during a
/// restore.
const BETWEEN_PULLS: Duration = Duration::from_millis(100);

/// A service's own code for the lifecycle work that its erasure rules and export rules cannot express.
#[tonic::async_trait]
pub trait Steward: Send + Sync + 'static {
    /// Removes one batch, and returns whether it did anything. The erasure rules are applied once this returns `false`.
    async fn remove(&self, work: &Work) -> Result<bool>;

    /// Returns once no replica has in memory what the parcel has removed. It is called after the last batch.
    async fn forget(&self, _: &Work) -> Result<()> {
        Ok(())
    }

    /// Replays one of the service's acts after a restore. It must be idempotent, since the act may be applied already.
    async fn redo(&self, _: &Work, _: &Act) -> Result<()> {
        Err(ledger::unreadable())
    }

    /// Returns whether the parcel must wait for other work in this service to finish.
    async fn must_wait(&self, _: &Work) -> Result<bool> {
        Ok(false)
    }

    /// Counts, for an order's plan, what would be removed from the stores that no erasure rule covers.
    async fn count(&self, _: &Work) -> Result<Vec<(&'static str, i64)>> {
        Ok(Vec::new())
    }

    /// Returns the conversations, items, versions and projects that the member may read, for use by the export rules.
    async fn readable(&self, _: TenantId, _: MemberId) -> Result<Vec<Uuid>> {
        Ok(Vec::new())
    }

    /// Writes a member's files to their export. Database rows are exported separately, by the export rules.
    ///
    /// `overdue` lists the deleted conversations and items that a clean-up would have removed but for a legal hold.
    /// Their files must be left out.
    async fn export(&self, _: TenantId, _: MemberId, _overdue: &[Uuid], _: &mut Archive) -> Result<()> {
        Ok(())
    }
}

/// Returns whether any of `ids` is erased or being erased. If none is, an erasure of any of them waits for `tx` to end.
pub async fn is_erased(tx: &mut Tx, ids: &[Uuid]) -> Result<bool> {
    Ok(sql::query_scalar!(r#"SELECT is_erased($1) AS "erased!""#, ids).fetch_one(&mut **tx).await?)
}

/// Fails if any of `ids` is erased or being erased. It catches an erasure that began after the write was authorized.
pub async fn refuse_if_erased(tx: &mut Tx, ids: &[Uuid]) -> Result<()> {
    if is_erased(tx, ids).await? {
        return Err(Error::new(Reason::MemberSuspended, "the member or the conversation is being erased"));
    }
    Ok(())
}

/// Refuses an operator's write if the tenant has a tombstone. Other writes get this check from their permit, but an
/// operator's write has no permit.
pub async fn refuse_if_tenant_erased(tx: &mut Tx) -> Result<()> {
    if is_erased(tx, &[]).await? {
        return Err(Error::new(Reason::TenantNotFound, "the tenant has been erased"));
    }
    Ok(())
}

pub(crate) struct Worker {
    pub db: Db,
    pub coordinator: Arc<dyn Coordinator>,
    pub steward: Arc<dyn Steward>,
}

impl Job for Worker {
    const NAME: &'static str = "parcels";

    async fn round(&mut self) -> Result<()> {
        let pulled = self.coordinator.pull().await?;
        epoch::note(&self.db, pulled.epoch).await?;
        let Some(parcel) = &pulled.parcel else { return rest(BETWEEN_PULLS).await };
        let lease_id = pulled.lease_id;
        let tenant_id = pulled.tenant_id.clone();
        let parcel_id = parcel.id.clone();
        let report = ReportParcelRequest { lease_id, tenant_id, parcel_id, ..Default::default() };
        match guarded(self.advance(pulled, report.clone())).await {
            Err(error) => {
                let parcel = &report.parcel_id;
                let reason = error.reason().wire_name();
                tracing::warn!(parcel, reason, "a parcel failed, and will be tried again");
                // An outage is not reported as a failure. The parcel is retried when its lease expires.
                if error.is_outage() {
                    Ok(())
                } else {
                    self.coordinator.report(ReportParcelRequest { failed: true, ..report }).await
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
            return self.coordinator.report(ReportParcelRequest { waiting: true, ..report }).await;
        }
        let counts = work.advance(&*self.steward).await?;
        let done = counts.is_some();
        self.coordinator.report(ReportParcelRequest { done, counts: counts.unwrap_or_default(), ..report }).await?;
        if done { work.forget().await } else { Ok(()) }
    }
}
