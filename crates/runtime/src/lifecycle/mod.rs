//! Each service's part in orders and exports.
//!
//! The journal cuts an order into parcels. A service takes one, does one batch of it by the rules in its schema, and
//! reports. So every batch starts from the holds as they are then, and no tenant's order keeps another's waiting.

mod export;
mod feed;
mod rows;
mod work;

use std::{sync::Arc, time::Duration};

use custody_proto::journal::v1::ReportParcelRequest;
pub use export::Archive;
pub(crate) use export::Exporter;
pub use feed::{Feed, Remote, held};
use uuid::Uuid;
pub use work::{Subject, Work};

use crate::{
    Error, Reason, Result,
    background::Job,
    epoch,
    ids::{MemberId, TenantId},
    store::{Db, Tx},
};

const POLL: Duration = Duration::from_secs(1);

/// What a service does that its rules cannot.
#[tonic::async_trait]
pub trait Steward: Send + Sync + 'static {
    /// One batch, which returns whether it did anything. The rules are applied once it has nothing more to do.
    async fn remove(&self, work: &Work) -> Result<bool>;

    /// For a plan: the stores that no rule counts.
    async fn count(&self, _: &Work) -> Result<Vec<(&'static str, i64)>> {
        Ok(Vec::new())
    }

    /// The files of a member's export, beside their rows.
    async fn export(&self, _: TenantId, _: MemberId, _: &mut Archive) -> Result<()> {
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
        let lease_id = pulled.lease_id;
        let Some(work) = Work::open(&self.db, pulled).await? else {
            tokio::time::sleep(POLL).await;
            return Ok(());
        };
        let counts = work.advance(&*self.steward).await?;
        let (tenant_id, parcel_id, done) = (work.tenant.to_string(), work.id.to_string(), counts.is_some());
        let counts = counts.unwrap_or_default();
        self.feed.report(ReportParcelRequest { lease_id, tenant_id, parcel_id, done, counts }).await?;
        if done { work.forget().await } else { Ok(()) }
    }
}
