//! The restore ledger, and what makes a restored database safe to serve.
//!
//! An act records a change that a restore must not undo, and commits to an outbox with that change. `Watch` writes acts
//! to the ledger in numbered segments, outside any request. The database counts the segments that it has, so after a
//! restore the later ones are replayed in sequence. Applying an act twice leaves the same result.

mod aftermath;
mod apply;
mod examine;
mod ledger;
mod mirror;
mod recover;
mod watch;

use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Error, Result, Role,
    input::ids::TenantId,
    record::ledger::{ACTS, Act},
    store::Db,
};

pub use self::{
    aftermath::{Aftermath, RESTORED},
    ledger::Ledger,
    mirror::Mirror,
    watch::Watch,
};

/// Queues another service's acts for the ledger. Each must be about that service's own data.
pub async fn take_acts(db: &Db, service: Role, acts: Vec<fleet::Act>) -> Result<()> {
    for act in &acts {
        TenantId::parse("acts.tenant_id", &act.tenant_id)?;
        if !Act::parse(act.clone()).is_ok_and(|act| act.service() == service) {
            return Err(Error::invalid("acts", "must be well formed, and of the caller's own kinds"));
        }
    }
    // The acts are queued under no tenant, since theirs may be fenced. Each act names its own.
    let mut tx = db.begin(TenantId::INSTALLATION).await?;
    ACTS.push(&mut tx, acts).await?;
    tx.commit().await
}
