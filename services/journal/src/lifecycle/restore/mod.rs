//! The ledger, and what makes a restored database safe to serve.
//!
//! Each act that a restore must not undo commits to an outbox with its change. `Watch` writes those to the ledger, in numbered
//! segments, outside any request. The database counts the segments that it has, so after a restore the rest are applied again,
//! in order. An act that is applied twice leaves the same result.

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
    ids::TenantId,
    ledger::{ACTS, Act},
    store::Db,
};

pub use self::{
    aftermath::{Aftermath, RESTORED},
    ledger::Ledger,
    mirror::Mirror,
    watch::Watch,
};

/// Takes another service's acts, each of which must be about that service's own data.
pub async fn take_acts(db: &Db, service: Role, acts: Vec<fleet::Act>) -> Result<()> {
    for act in &acts {
        TenantId::parse("acts.tenant_id", &act.tenant_id)?;
        if !Act::parse(act.clone()).is_ok_and(|act| act.service() == service) {
            return Err(Error::invalid("acts", "must be well formed, and of the caller's own kinds"));
        }
    }
    // Each names its tenant, which may be fenced.
    let mut tx = db.begin(TenantId::INSTALLATION).await?;
    ACTS.push(&mut tx, acts).await?;
    tx.commit().await
}
