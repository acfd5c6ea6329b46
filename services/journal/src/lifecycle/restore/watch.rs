//! The job that writes the database's new acts to the ledger, and notices when the database has been restored.

use std::time::Duration;

use custody_runtime::{
    Error, Reason, Result, Role,
    background::{Job, rest},
    input::ids::TenantId,
    record::ledger::ACTS,
    store::{epoch, sql},
};
use tokio::{sync::watch, time::timeout};

use super::{
    Ledger,
    examine::REMEDY,
    ledger::{Own, Standing},
    mirror::Conflict,
    recover,
};
use crate::model::parcels::{self, PARCELS};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const WHILE_RESTORING: Duration = Duration::from_millis(100);
/// The least time between segments that are not full. It limits how many objects a busy fleet writes.
const BETWEEN_SEGMENTS: Duration = Duration::from_millis(250);
/// How long the first check waits for the mirror, so that an unreachable one does not keep the journal from starting.
const MIRROR_PATIENCE: Duration = Duration::from_secs(2);

/// The job that writes acts to the ledger, and starts the recovery when it finds a restore.
pub struct Watch {
    ledger: Ledger,
    /// The journal is not ready until it has compared itself with the ledger.
    has_looked: watch::Sender<bool>,
}

impl Job for Watch {
    const NAME: &'static str = "ledger";

    async fn round(&mut self) -> Result<()> {
        let ledger = &self.ledger;
        let db = &self.ledger.db;
        let (own, standing) = ledger.compare().await?;
        if !epoch::is_known() && matches!(timeout(MIRROR_PATIENCE, ledger.is_behind_its_mirror()).await, Ok(Ok(true))) {
            return Err(self.refuse(Conflict::Ahead.cause(), Conflict::Ahead.remedy()));
        }
        let keys = match standing {
            Standing::Level(keys) => keys,
            Standing::Restored(keys, head) => {
                epoch::set_unknown();
                self.set_ready(true);
                return recover::fleet(ledger, keys, &head, own.epoch).await;
            }
            Standing::Unusable(cause) => return Err(self.refuse(cause, REMEDY)),
        };
        epoch::note(db, own.epoch).await?;
        let is_restoring = own.replays > 0 && self.is_replaying().await?;
        epoch::set_restoring(is_restoring);
        self.set_ready(true);
        if own.has_acts {
            ledger.publish(keys, &own).await?;
        } else if own.is_due {
            ledger.advance(keys, own.mark).await?;
        }
        if own.has_notices {
            return recover::tenant(ledger).await;
        }
        if is_restoring { rest(WHILE_RESTORING).await } else { self.pause(&own).await }
    }
}

impl Watch {
    pub fn new(ledger: Ledger, has_looked: watch::Sender<bool>) -> Self {
        Self { ledger, has_looked }
    }

    fn set_ready(&self, ready: bool) {
        self.has_looked.send_if_modified(|was| std::mem::replace(was, ready) != ready);
    }

    /// Stops serving, and marks the replica as not ready, so that a rollout which names the wrong store stops at its
    /// first replica.
    fn refuse(&self, cause: &'static str, remedy: &str) -> Error {
        epoch::set_unknown();
        self.set_ready(false);
        tracing::error!(cause, remedy, "the journal serves nobody without its ledger");
        Error::new(Reason::Restoring, cause)
    }

    async fn pause(&self, own: &Own) -> Result<()> {
        let db = &self.ledger.db;
        if !own.has_acts {
            _ = timeout(BETWEEN_LOOKS, ACTS.wait(db)).await;
        } else if !self.ledger.has_a_full_segment().await? {
            rest(BETWEEN_SEGMENTS).await?;
        }
        Ok(())
    }

    /// Returns whether the restore is still going on: a tenant's replayed orders are running, or the broker has yet to
    /// handle the calls that were in flight at the backup, whose outcomes are now unknown.
    async fn is_replaying(&self) -> Result<bool> {
        let left = sql::query_scalar!(
            "UPDATE journal.installation SET replays = (
                 mark < 0 OR EXISTS (SELECT FROM journal.tenants WHERE state = 'replaying')
                          OR EXISTS (SELECT FROM outbox WHERE consumer = $1 AND tenant_id = $2))::integer
             WHERE replays > 0 RETURNING replays",
            PARCELS[parcels::place(Role::CredentialBroker)].consumer,
            TenantId::INSTALLATION,
        );
        Ok(left.fetch_optional(self.ledger.db.without_tenant()).await? > Some(0))
    }
}
