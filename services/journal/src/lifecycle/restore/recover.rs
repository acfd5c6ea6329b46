//! Makes a restored database safe to serve. The whole fleet is recovered from the ledger. A single tenant is recovered
//! from notices: instructions that the restore or the move left in the database along with the tenant's rows.
//!
//! Every transaction here locks the row of `journal.installation` and saves its progress. So replicas do the work one
//! step at a time, and if one replica stops partway, another does the rest.

use chrono::{DateTime, Utc};
use custody_objects::ledger::{self, INDEXED, Keys, NOTICES, UNINDEXED};
use custody_proto::{
    date_time,
    fleet::v1::{self as fleet, ParcelKind, RestoreOutcome},
    journal::v1::{ErrorClass, TaskState},
};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::{self, TenantId},
    record::ledger::{ACTS, Act, Kind, unreadable},
    store::{Tx, sql},
};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;

use super::{
    Ledger, RESTORED,
    apply::Replay,
    ledger::{AT_ONCE, read},
};
use crate::{lifecycle::replay, model::parcels, run::life};

pub(super) const GAP: &str = "the ledger lacks one of its segments";

/// Replays the ledger over a restored database. `epoch` is the database's epoch when it was found to be behind.
pub(super) async fn fleet(ledger: &Ledger, keys: Keys, head: &fleet::LedgerHead, epoch: i64) -> Result<()> {
    tracing::warn!("the database is behind the ledger, so it has been restored");
    let Some((replay, position)) = begin(ledger, head, epoch).await? else { return Ok(()) };
    let erasures = stream::iter(ledger.objects.list(&ledger::first_erasures()).await?).map(|key| async move {
        let bytes = ledger.objects.get(&key).await?.unwrap_or_default();
        Ok::<_, Error>(ledger::first_erasure(&bytes).map_err(|_| unreadable())?.encode_to_vec())
    });
    let mut erasures = erasures.buffered(AT_ONCE).try_chunks(100);
    while let Some(acts) = erasures.try_next().await.map_err(|failed| failed.1)? {
        let Some(mut tx) = lock(ledger).await? else { return Ok(()) };
        replay.apply(&mut tx, &acts).await?;
        tx.commit().await?;
    }

    let segment = |at| async move {
        Ok::<_, Error>((at, read::<fleet::LedgerSegment>(&ledger.objects, &keys.segment(at)).await?))
    };
    let mut segments = stream::iter(position + 1..).map(segment).buffered(AT_ONCE);
    // The head is written after a segment, so there can be more segments than it says.
    while let Some((at, segment)) = segments.try_next().await? {
        let Some(segment) = segment else {
            if at > head.position {
                break;
            }
            tracing::error!(cause = GAP, segment = at, remedy = super::examine::REMEDY, "the restore cannot go on");
            return Err(Error::new(Reason::Restoring, GAP));
        };
        let Some(mut tx) = lock(ledger).await? else { return Ok(()) };
        let moved = sql::query!("UPDATE journal.installation SET position = $1 WHERE position = $1 - 1::bigint", at);
        if moved.execute(&mut *tx).await?.rows_affected() > 0 {
            forget_waiting(&mut tx, &segment.acts).await?;
            replay.apply(&mut tx, &segment.acts).await?;
        }
        tx.commit().await?;
    }
    drop(segments);

    let tenants = sql::query_scalar!(r#"SELECT id AS "id!" FROM journal.tenants_with_open_work() AS id"#);
    for tenant in tenants.fetch_all(ledger.db.without_tenant()).await? {
        let Some(mut tx) = lock(ledger).await? else { return Ok(()) };
        tx.enter_fenced(TenantId(tenant)).await?;
        halt_runs(&mut tx).await?;
        tx.commit().await?;
    }
    while let Some(mut tx) = lock(ledger).await? {
        let notice = take_notice(&mut tx, true).await?;
        if let Some(notice) = &notice {
            forget_waiting(&mut tx, &notice.acts).await?;
            replay.apply_notice(&mut tx, notice).await?;
        }
        let more = sql::query!("SELECT id FROM outbox WHERE consumer = $1 AND tenant_id = nobody() LIMIT 1", NOTICES);
        if more.fetch_optional(&mut *tx).await?.is_none() {
            finish(
                &mut tx,
                head,
                fleet::RestoreNotice { order_id: replay.order.to_string(), ..notice.unwrap_or_default() },
            )
            .await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

/// Marks the database as restored. Returns the replay's settings and the last segment that the database has, or `None`
/// if another replica has finished the restore.
async fn begin(ledger: &Ledger, head: &fleet::LedgerHead, epoch: i64) -> Result<Option<(Replay, i64)>> {
    // Clear `sealed`, the acts that the backup had chosen for its next segment. The ledger's segment with that number
    // may or may not hold those acts.
    let own = sql::query!(
        "UPDATE journal.installation SET mark = CASE mark WHEN $1 THEN mark ELSE $2 END, sealed = '{}', replays = 1
         WHERE epoch = $3
         RETURNING epoch, position, (SELECT item FROM outbox WHERE consumer = $4 AND tenant_id = nobody() ORDER BY id DESC LIMIT 1) AS notice",
        UNINDEXED,
        INDEXED,
        epoch,
        NOTICES,
    );
    let Some(own) = own.fetch_optional(ledger.db.without_tenant()).await? else { return Ok(None) };
    let notice = fleet::RestoreNotice::decode(own.notice.as_deref().unwrap_or_default()).map_err(|_| unreadable())?;
    let order = ids::hashed(&[b"restore", &(own.epoch.max(head.epoch) + 1).to_le_bytes()]);
    Ok(Some((Replay { order, undo_time: notice.undo_time.and_then(date_time) }, own.position)))
}

/// Begins a transaction that has locked the installation's row. Returns `None` once the restore is finished.
async fn lock(ledger: &Ledger) -> Result<Option<Tx>> {
    let mut tx = ledger.db.begin(TenantId::INSTALLATION).await?;
    let mark = sql::query_scalar!("SELECT mark FROM journal.installation FOR UPDATE").fetch_one(&mut *tx).await?;
    Ok((mark < 0).then_some(tx))
}

/// Finishes the restore and begins the new epoch. Each tenant's remaining work is queued for `Aftermath` in one
/// statement.
async fn finish(tx: &mut Tx, head: &fleet::LedgerHead, notice: fleet::RestoreNotice) -> Result<()> {
    tx.enter(TenantId::INSTALLATION).await?;
    parcels::push_bare(tx, ParcelKind::Restored).await?;
    // After a restore by other tools, nothing says when the backup was made. The counter `mark` is raised each minute,
    // so the data is at most a minute newer than `mark_time`, when it was last raised.
    let own = sql::query!(
        r#"SELECT mark, mark_time + interval '1 minute' AS "latest!", EXISTS (SELECT FROM journal.tenants) AS "has_tenants!"
           FROM journal.installation"#
    );
    let own = own.fetch_one(&mut **tx).await?;
    // A new database has not gone back in time, although it is behind the ledger that it found.
    if own.has_tenants {
        record(tx, notice.data_time.and_then(date_time).unwrap_or(own.latest)).await?;
    }
    let unindexed = own.mark == UNINDEXED;
    let outcome = RestoreOutcome::Restored.into();
    sql::query!(
        "WITH marked AS (UPDATE journal.tenants SET rebuilding = true WHERE $5 AND NOT has_left(state)),
              queued AS (INSERT INTO outbox (tenant_id, consumer, item) SELECT id, $3, $4 FROM journal.tenants WHERE NOT has_left(state))
         UPDATE journal.installation SET epoch = greatest(epoch, $1) + 1, mark = $2, mark_time = 'epoch'",
        head.epoch,
        head.mark,
        RESTORED.consumer,
        fleet::RestoreNotice { acts: Vec::new(), unindexed, outcome, ..notice }.encode_to_vec(),
        unindexed,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Applies the oldest notice about a single tenant. The tenant stays fenced until its last notice is applied.
pub(super) async fn tenant(ledger: &Ledger) -> Result<()> {
    let mut tx = ledger.db.begin(TenantId::INSTALLATION).await?;
    tx.lock(ids::hashed(&[NOTICES.as_bytes()])).await?;
    let Some(notice) = take_notice(&mut tx, false).await? else { return Ok(()) };
    let tenant = TenantId::parse("tenant_id", &notice.tenant_id)?;
    let order = ids::parse("order_id", &notice.order_id)?;
    Replay { order, undo_time: notice.undo_time.and_then(date_time) }.apply_notice(&mut tx, &notice).await?;
    tx.enter_fenced(tenant).await?;
    match notice.outcome() {
        RestoreOutcome::Unspecified => return tx.commit().await,
        RestoreOutcome::MovedOut => {
            replay::move_out(&mut tx, order).await?;
            Act::new(Kind::Move, order).record(&mut tx).await?;
        }
        RestoreOutcome::Restored | RestoreOutcome::MovedIn => {
            if notice.outcome() == RestoreOutcome::Restored {
                halt_runs(&mut tx).await?;
            }
            replay::await_orders(&mut tx, order).await?;
            record(&mut tx, notice.data_time.and_then(date_time).unwrap_or_else(Utc::now)).await?;
            sql::query!(
                "UPDATE journal.tenants SET state = 'replaying', rebuilding = rebuilding OR $2 WHERE id = $1",
                tenant,
                notice.unindexed
            )
            .execute(&mut *tx)
            .await?;
        }
    }
    RESTORED.push(&mut tx, [fleet::RestoreNotice { acts: Vec::new(), ..notice }]).await?;
    tx.commit().await
}

/// Records the restore itself in the ledger, so that a later restore knows that the data went back to this time.
async fn record(tx: &mut Tx, data_time: DateTime<Utc>) -> Result<()> {
    Act::new(Kind::Restore, tx.tenant()).numbers([data_time.timestamp_micros()]).record(tx).await
}

/// Removes and returns the oldest restore notice: one about the whole fleet if `of_fleet` is true, and otherwise one
/// about a single tenant.
async fn take_notice(tx: &mut Tx, of_fleet: bool) -> Result<Option<fleet::RestoreNotice>> {
    let item = sql::query_scalar!(
        "DELETE FROM outbox WHERE id = (SELECT min(id) FROM outbox WHERE consumer = $1 AND (tenant_id = nobody()) = $2) RETURNING item",
        NOTICES,
        of_fleet,
    );
    let decode = |item: Vec<u8>| fleet::RestoreNotice::decode(&item[..]).map_err(|_| unreadable());
    item.fetch_optional(&mut **tx).await?.map(decode).transpose()
}

impl Replay {
    async fn apply_notice(&self, tx: &mut Tx, notice: &fleet::RestoreNotice) -> Result<()> {
        self.apply(tx, &notice.acts).await?;
        if !notice.unrecorded {
            return Ok(());
        }
        tx.enter(TenantId::INSTALLATION).await?;
        let acts: Result<Vec<_>, _> = notice.acts.iter().map(|act| fleet::Act::decode(&act[..])).collect();
        ACTS.push(tx, acts.map_err(|_| unreadable())?).await
    }
}

/// Removes these acts from the outbox, where they may still have been waiting when the backup was made. If they were
/// written to the ledger again, they would come after later acts that undid them.
async fn forget_waiting(tx: &mut Tx, acts: &[Vec<u8>]) -> Result<()> {
    sql::query!("DELETE FROM outbox WHERE consumer = $1 AND item = ANY ($2)", ACTS.consumer, acts)
        .execute(&mut **tx)
        .await?;
    Ok(())
}

/// Ends the tenant's open runs, and pauses each task that has an open run or is due. That work may already have been
/// done between the backup and the restore.
async fn halt_runs(tx: &mut Tx) -> Result<()> {
    let tenant = tx.tenant().0;
    sql::query!(
        "UPDATE journal.tasks SET state = $2, next_time = NULL WHERE tenant_id = $1 AND state = $3
           AND (next_time <= now() OR id IN (SELECT task_id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL))",
        tenant,
        TaskState::Paused as i32,
        TaskState::Scheduled as i32,
    )
    .execute(&mut **tx)
    .await?;
    let lanes =
        sql::query_scalar!("SELECT lane_id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL", tenant);
    for lane in lanes.fetch_all(&mut **tx).await? {
        if let Some(open) = life::lock_open(tx, lane).await? {
            life::end(tx, &open, life::End::Expired(ErrorClass::Restored)).await?;
        }
    }
    Ok(())
}
