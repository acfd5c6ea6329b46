//! The background job for rows that fall due at a stored time: scheduled tasks, runs and state that expire, and the order of chats.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::{Job, Setbacks, rest},
    input::ids::TenantId,
    store::{Db, Tx},
};
use uuid::Uuid;

/// One kind of thing that falls due.
pub trait Due: Send + Sync + 'static {
    const NAME: &'static str;
    /// How long to sleep after a poll that finds nothing.
    const PAUSE: Duration;

    /// Returns the tenants that have due rows, ignoring the rows in `paused`.
    fn tenants(db: &Db, paused: &[Uuid]) -> impl Future<Output = Result<Vec<Uuid>>> + Send;

    /// Returns a batch of the tenant's due rows, skipping those in `paused` and those that are locked.
    fn find(tx: &mut Tx, paused: &[Uuid]) -> impl Future<Output = Result<Vec<Uuid>>> + Send;

    /// Processes those of `ids` that are still due and that no other replica has locked.
    fn serve(tx: &mut Tx, ids: &[Uuid]) -> impl Future<Output = Result<()>> + Send;
}

/// The job that processes one batch for each tenant in every round. A row that fails is paused, so it delays no other.
pub struct Clock<D> {
    db: Db,
    setbacks: Setbacks,
    _kind: D,
}

impl<D: Due> Clock<D> {
    pub fn new(db: Db, kind: D) -> Self {
        Self { db, setbacks: Setbacks::default(), _kind: kind }
    }

    /// Processes one batch of a tenant's due rows, and returns whether there were any.
    async fn serve(&mut self, tenant: TenantId) -> Result<bool> {
        let db = &self.db;
        let mut tx = db.begin(tenant).await?;
        let due = D::find(&mut tx, &self.setbacks.paused()).await?;
        // Commit to release the locks now. A dropped transaction rolls back later, and until then the rows would be
        // skipped as locked.
        tx.commit().await?;
        let serve = |ids| async move {
            let mut tx = db.begin(tenant).await?;
            D::serve(&mut tx, ids).await?;
            tx.commit().await
        };
        self.setbacks.attempt(&due, serve).await?;
        Ok(!due.is_empty())
    }
}

impl<D: Due> Job for Clock<D> {
    const NAME: &'static str = D::NAME;

    async fn round(&mut self) -> Result<()> {
        custody_runtime::store::epoch::settled().await;
        self.setbacks.forget_old();
        let mut has_found = false;
        let mut outcome = Ok(());
        for tenant in D::tenants(&self.db, &self.setbacks.paused()).await? {
            match self.serve(TenantId(tenant)).await {
                Err(error) if error.is_fenced() => {}
                served => outcome = outcome.and(served.map(|found| has_found |= found)),
            }
        }
        if has_found { Ok(()) } else { rest(D::PAUSE).await.and(outcome) }
    }
}
