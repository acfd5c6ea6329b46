//! Notices a restore, and makes it safe: every later erasure is ordered again, and a new epoch begins.

use std::{collections::BTreeSet, time::Duration};

use custody_proto::journal::v1::{OrderKind, TaskState};
use custody_runtime::{
    Result,
    background::{Job, rest},
    epoch,
    ids::{self, TenantId},
    store::Tx,
};
use tokio::sync::watch;

use super::{
    ledger::{Entry, Mark},
    order::New,
    target::Target,
};
use crate::{Journal, feed, run};

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const WHILE_RESTORING: Duration = Duration::from_millis(200);
/// The mark of a backup that has no index.
const UNINDEXED: i64 = -1;

pub struct Watch {
    pub journal: Journal,
    /// The journal is not ready until it has compared itself with the ledger.
    pub has_looked: watch::Sender<bool>,
}

impl Job for Watch {
    const NAME: &'static str = "ledger";

    async fn round(&mut self) -> Result<()> {
        let Journal { db, ledger, .. } = &self.journal;
        // In this order, since the database's mark rises first.
        let copy = ledger.mark().await?;
        let own = sqlx::query!(
            r#"SELECT epoch, mark, replays, mark_time < now() - interval '1 minute' AS "is_due!" FROM journal.installation"#
        );
        let own = own.fetch_one(db.without_tenant()).await?;
        if own.mark < copy.mark {
            epoch::set_restoring(true);
            self.has_looked.send_replace(false);
            return self.recover(&copy).await;
        }
        epoch::note(db, own.epoch).await?;
        if own.is_due {
            ledger.advance().await?;
        }
        epoch::set_restoring(own.replays > 0);
        self.has_looked.send_if_modified(|has| !std::mem::replace(has, true));
        rest(if own.replays > 0 { WHILE_RESTORING } else { BETWEEN_LOOKS }).await
    }
}

impl Watch {
    /// The mark rises last, so a replica that is stopped partway leaves it to be done again. All of it can be.
    async fn recover(&self, copy: &Mark) -> Result<()> {
        let Journal { db, ledger, .. } = &self.journal;
        tracing::warn!("the database is behind the ledger, so it has been restored");
        let own = sqlx::query!("SELECT epoch, mark FROM journal.installation").fetch_one(db.without_tenant()).await?;
        if own.mark >= copy.mark {
            return Ok(());
        }
        let tenants = sqlx::query_scalar!("SELECT id FROM journal.tenants").fetch_all(db.without_tenant()).await?;
        let (tenants, epoch) = (BTreeSet::from_iter(tenants.into_iter().map(TenantId)), own.epoch.max(copy.epoch) + 1);
        for key in ledger.keys().await? {
            let entry: Entry = ledger.read(&key).await?;
            let tenant = TenantId::parse("tenant_id", &entry.tenant_id)?;
            if tenants.contains(&tenant) {
                let mut tx = db.begin(tenant).await?;
                replay(&mut tx, erasure(entry)?).await?;
                tx.commit().await?;
            }
        }
        for tenant in tenants {
            let mut tx = db.begin(tenant).await?;
            let id = ids::hashed(&[b"restore", &epoch.to_le_bytes()]);
            let budget = (own.mark == UNINDEXED).into();
            let order =
                New { id, budget, replayed_held: Some(Vec::new()), ..New::running(OrderKind::Restore, Target::Tenant) };
            if replay(&mut tx, order).await? {
                halt_runs(&mut tx).await?;
                if own.mark == UNINDEXED {
                    feed::queue_everything(&mut tx).await?;
                }
            }
            tx.commit().await?;
        }
        sqlx::query!(
            "UPDATE journal.installation SET epoch = greatest(epoch, $1), mark = greatest(mark, $2), mark_time = 'epoch'",
            epoch,
            copy.mark,
        )
        .execute(db.without_tenant())
        .await?;
        Ok(())
    }
}

fn erasure(entry: Entry) -> Result<New> {
    Ok(New {
        id: ids::parse("order_id", &entry.order_id)?,
        planner_id: ids::parse_optional("planner_id", &entry.planner_id)?,
        approver_id: ids::parse_optional("approver_id", &entry.approver_id)?,
        reference: entry.reference,
        replayed_held: Some(ids::parse_all("held_ids", &entry.held_ids)?),
        ..New::running(OrderKind::Erasure, Target::read(entry.target.and_then(|target| target.target))?)
    })
}

/// Returns whether the order was not there yet. One that the backup caught running is waited for too.
async fn replay(tx: &mut Tx, order: New) -> Result<bool> {
    let (id, held) = (order.id, order.replayed_held.clone());
    let is_new = order.insert(tx).await?;
    sqlx::query!(
        "WITH caught AS (UPDATE journal.orders SET replayed_held = $3, paused = false
                         WHERE tenant_id = $1 AND id = $2 AND state = 3 AND replayed_held IS NULL RETURNING 1)
         UPDATE journal.installation SET replays = replays + 1 WHERE $4 OR EXISTS (SELECT FROM caught)",
        tx.tenant().0,
        id,
        held.as_deref(),
        is_new,
    )
    .execute(&mut **tx)
    .await?;
    Ok(is_new)
}

/// Whatever was open, or has fallen due since the backup, may have run already, and its receipts are lost.
async fn halt_runs(tx: &mut Tx) -> Result<()> {
    let tenant = tx.tenant().0;
    sqlx::query!(
        "UPDATE journal.tasks SET state = $2, next_time = NULL WHERE tenant_id = $1 AND state = $3
           AND (next_time <= now() OR id IN (SELECT task_id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL))",
        tenant,
        TaskState::Paused as i32,
        TaskState::Scheduled as i32,
    )
    .execute(&mut **tx)
    .await?;
    let lanes =
        sqlx::query_scalar!("SELECT lane_id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL", tenant);
    for lane in lanes.fetch_all(&mut **tx).await? {
        if let Some(open) = run::life::lock_open(tx, lane).await? {
            run::life::end(tx, &open, run::life::End::Expired(custody_proto::journal::v1::ErrorClass::Restored))
                .await?;
        }
    }
    Ok(())
}
