//! The installation's epoch, a number that each restore increases, and whether the ledger is still being applied after
//! a restore.

use std::sync::{
    LazyLock,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use tokio::sync::watch;

use crate::{
    Error, Reason, Result, background,
    store::{Db, sql},
};

static NUMBER: AtomicI64 = AtomicI64::new(0);
static STATE: LazyLock<watch::Sender<State>> = LazyLock::new(|| watch::Sender::new(State::Settled));

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The journal has yet to compare its database with the ledger, or to apply the missing acts about its own data.
    Unknown,
    Restoring,
    Settled,
}

pub fn number() -> i64 {
    NUMBER.load(Relaxed)
}

pub fn is_restoring() -> bool {
    *STATE.borrow() != State::Settled
}

pub fn set_restoring(restoring: bool) {
    STATE.send_replace(if restoring { State::Restoring } else { State::Settled });
}

/// Marks the restore state as unknown, which counts as restoring until the next `set_restoring`.
pub fn set_unknown() {
    STATE.send_replace(State::Unknown);
}

/// Returns whether the restore state is known. Until it is, the holds may be a backup's stale ones, so nothing may be
/// removed.
pub fn is_known() -> bool {
    *STATE.borrow() != State::Unknown
}

pub async fn known() {
    let _wait = background::waiting(background::FOR_EVER);
    _ = STATE.subscribe().wait_for(|state| *state != State::Unknown).await;
}

/// Returns once the fleet is not restoring.
pub async fn settled() {
    let _wait = background::waiting(background::FOR_EVER);
    _ = STATE.subscribe().wait_for(|state| *state == State::Settled).await;
}

pub fn refuse_if_restoring() -> Result<()> {
    if !is_restoring() {
        return Ok(());
    }
    let cause = "the database was restored, and the fleet is applying the ledger to it; call again shortly";
    Err(Error::new(Reason::Restoring, cause).retry_after(std::time::Duration::from_secs(1)))
}

/// Raises the stored epoch to `heard` if that is later, and updates this process's copy of it.
pub async fn note(db: &Db, heard: i64) -> Result<()> {
    if heard > number() {
        let stored = sql::query_scalar!("UPDATE installation SET epoch = greatest(epoch, $1) RETURNING epoch", heard);
        NUMBER.fetch_max(stored.fetch_one(db.without_tenant()).await?, Relaxed);
    }
    Ok(())
}
