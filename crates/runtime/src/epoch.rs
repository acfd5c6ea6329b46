//! The installation's epoch, which each restore advances, and whether one is still being made safe.

use std::sync::{
    LazyLock,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use tokio::sync::watch;

use crate::{Error, Reason, Result, background, store::Db};

static NUMBER: AtomicI64 = AtomicI64::new(0);
/// `None` until the journal has compared itself with the ledger, and applied its own share of what it lacked.
static RESTORING: LazyLock<watch::Sender<Option<bool>>> = LazyLock::new(|| watch::Sender::new(Some(false)));

pub fn number() -> i64 {
    NUMBER.load(Relaxed)
}

pub fn is_restoring() -> bool {
    RESTORING.borrow().unwrap_or(true)
}

pub fn set_restoring(restoring: bool) {
    RESTORING.send_replace(Some(restoring));
}

/// It counts as restoring until the next `set_restoring`.
pub fn set_unknown() {
    RESTORING.send_replace(None);
}

/// Until then the holds may be those of a backup, so nothing may be removed.
pub fn is_known() -> bool {
    RESTORING.borrow().is_some()
}

pub async fn known() {
    let _wait = background::waiting(background::FOR_EVER);
    _ = RESTORING.subscribe().wait_for(Option::is_some).await;
}

/// Returns once the fleet is not restoring.
pub async fn settled() {
    let _wait = background::waiting(background::FOR_EVER);
    _ = RESTORING.subscribe().wait_for(|restoring| *restoring == Some(false)).await;
}

pub fn refuse_if_restoring() -> Result<()> {
    if !is_restoring() {
        return Ok(());
    }
    let cause = "the database was restored, and the fleet is applying the ledger to it; call again shortly";
    Err(Error::new(Reason::Restoring, cause).retry_after(std::time::Duration::from_secs(1)))
}

/// Takes the later of `heard` and the stored epoch.
pub async fn note(db: &Db, heard: i64) -> Result<()> {
    if heard > number() {
        let stored = sqlx::query_scalar!("UPDATE installation SET epoch = greatest(epoch, $1) RETURNING epoch", heard);
        NUMBER.fetch_max(stored.fetch_one(db.without_tenant()).await?, Relaxed);
    }
    Ok(())
}
