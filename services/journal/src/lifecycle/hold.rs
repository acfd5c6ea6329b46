//! Legal holds.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, Fate, OrderKind, OrderState},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    audit::Action,
    ids,
    ledger::{Act, Detail, Kind},
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use prost::Message;
use uuid::Uuid;

use super::{
    order::{New, Order},
    target::{Target, check_reference},
};
use crate::access::Governor;

const MOST: i64 = 1000;

struct Row {
    id: Uuid,
    target: Vec<u8>,
    reference: String,
    create_time: DateTime<Utc>,
}

impl Row {
    fn into_proto(self) -> Result<pb::Hold> {
        let (target, create_time) = (Some(Target::decode(&self.target)?.to_proto()), Some(timestamp(self.create_time)));
        Ok(pb::Hold { id: self.id.to_string(), target, reference: self.reference, create_time })
    }
}

fn turn(tx: &Tx) -> Uuid {
    ids::hashed(&[b"holds", tx.tenant().0.as_bytes()])
}

/// No hold is placed or released until `tx` ends. Call it before locking an order.
pub async fn freeze(tx: &mut Tx) -> Result<()> {
    tx.share_turns([turn(tx)]).await
}

/// For a transaction that places or releases one. Call it before locking an order.
pub async fn take_turn(tx: &mut Tx) -> Result<()> {
    tx.take_turn(turn(tx)).await
}

/// They are frozen.
pub async fn held(tx: &mut Tx) -> Result<Vec<Uuid>> {
    freeze(tx).await?;
    let held = sqlx::query_scalar!(
        r#"SELECT unnest(held_id || detached_ids) AS "id!" FROM journal.holds WHERE tenant_id = $1"#,
        tx.tenant().0
    );
    Ok(held.fetch_all(&mut **tx).await?)
}

/// Whether any of these conversations, items and versions is held.
pub async fn covers_any(tx: &mut Tx, held: &[Uuid], ids: &[Uuid]) -> Result<bool> {
    if held.is_empty() {
        return Ok(false);
    }
    let covered = sqlx::query_scalar!(r#"SELECT journal.is_covered($1, $2) AS "covered!""#, ids, held);
    Ok(covered.fetch_one(&mut **tx).await?)
}

fn not_found() -> Error {
    Error::new(Reason::HoldNotFound, "the tenant has no such hold; it may have been released")
}

pub async fn place(mut governor: Governor, request_id: &str, hold: pb::Hold) -> Result<pb::Hold> {
    check_reference(&hold.reference)?;
    let (tenant, tx) = (governor.tx.tenant(), &mut governor.tx);
    take_turn(tx).await?;
    let target = Target::find(tx, hold.target.clone()).await?;
    if matches!(target, Target::Entries(..)) {
        return Err(Error::invalid("hold.target", "must not be entries; hold their conversation"));
    }
    let attempt = Attempt::new("PlaceHold", request_id, &pb::Hold { target: Some(target.to_proto()), ..hold.clone() })?;
    if let Some(made) = attempt.earlier(tx, governor.id).await? {
        let row = sqlx::query_as!(
            Row,
            "SELECT id, target, reference, create_time FROM journal.holds WHERE tenant_id = $1 AND id = $2",
            tenant.0,
            made.first_id()?,
        );
        return row.fetch_optional(&mut **tx).await?.ok_or_else(not_found)?.into_proto();
    }
    let count = sqlx::query_scalar!(r#"SELECT count(*) AS "count!" FROM journal.holds WHERE tenant_id = $1"#, tenant.0);
    if count.fetch_one(&mut **tx).await? >= MOST {
        return Err(custody_runtime::limits::full(
            "the tenant has 1,000 holds; release some, or hold the whole tenant",
            MOST,
        ));
    }
    let row = sqlx::query_as!(
        Row,
        "INSERT INTO journal.holds (target, held_id, reference) VALUES ($1, $2, $3) RETURNING id, target, reference, create_time",
        target.to_proto().encode_to_vec(),
        target.id(tx),
        hold.reference,
    );
    let row = row.fetch_one(&mut **tx).await?;
    attempt.record(tx, governor.id, Made::id(row.id)).await?;
    let (id, hold) = (row.id, row.into_proto()?);
    Act::new(Kind::Hold, id).detail(Detail::Hold(hold.clone())).record(tx).await?;
    governor.event(Action::HoldPlace, target.resource()).related(id).record(&mut governor.tx).await?;
    governor.tx.commit().await.map(|()| hold)
}

pub async fn require(tx: &mut Tx, id: Uuid) -> Result<()> {
    let found = sqlx::query!("SELECT id FROM journal.holds WHERE tenant_id = $1 AND id = $2", tx.tenant().0, id);
    found.fetch_optional(&mut **tx).await?.map(drop).ok_or_else(not_found)
}

/// By an operator alone.
pub async fn release(mut governor: Governor, attempt: Attempt, id: Uuid) -> Result<()> {
    take_turn(&mut governor.tx).await?;
    if attempt.earlier(&mut governor.tx, governor.id).await?.is_some() {
        return Ok(());
    }
    if !governor.is_operator() {
        require(&mut governor.tx, id).await?;
        return Err(super::needs_second_person("releasing a hold"));
    }
    lift(&mut governor, id).await?;
    attempt.record(&mut governor.tx, governor.id, Made::default()).await?;
    governor.tx.commit().await
}

/// The transaction has the holds' turn.
pub async fn lift(governor: &mut Governor, id: Uuid) -> Result<()> {
    let tx = &mut governor.tx;
    let target = remove(tx, id, Some(governor.id)).await?.ok_or_else(not_found)?;
    Act::new(Kind::HoldRelease, id).record(tx).await?;
    follow(tx, None).await?;
    governor.event(Action::HoldRelease, target.resource()).related(id).record(&mut governor.tx).await
}

/// Returns what it held, unless there is no such hold.
pub(super) async fn remove(tx: &mut Tx, id: Uuid, planner_id: Option<Uuid>) -> Result<Option<Target>> {
    let target = sqlx::query_scalar!(
        "WITH resumed AS (UPDATE journal.orders SET paused = false WHERE tenant_id = $1 AND paused)
         DELETE FROM journal.holds WHERE tenant_id = $1 AND id = $2 RETURNING target",
        tx.tenant().0,
        id,
    );
    let Some(target) = target.fetch_optional(&mut **tx).await? else { return Ok(None) };
    New { planner_id, ..New::running(OrderKind::Release, Target::Tenant) }.insert(tx).await?;
    Target::decode(&target).map(Some)
}

/// Each erasure that a hold cut short gets a successor, which takes what is now free. `late` is an order that has only
/// now learnt of that, from a batch that may have begun before a release.
pub async fn follow(tx: &mut Tx, late: Option<Uuid>) -> Result<()> {
    let cut_short = sqlx::query_scalar!(
        "UPDATE journal.orders o SET followed = true WHERE tenant_id = $1 AND kind = $2 AND NOT followed
           AND state IN ($3, $4)
           AND EXISTS (SELECT FROM journal.order_counts WHERE tenant_id = $1 AND order_id = o.id AND NOT planned AND fate = $5)
           AND ($6::uuid IS NULL OR id = $6 AND EXISTS (
                    SELECT FROM journal.orders r WHERE tenant_id = $1 AND kind = $7 AND r.approve_time > o.approve_time))
         RETURNING id",
        tx.tenant().0,
        OrderKind::Erasure as i32,
        OrderState::Running as i32,
        OrderState::Complete as i32,
        Fate::Held as i32,
        late,
        OrderKind::Release as i32,
    );
    for earlier in cut_short.fetch_all(&mut **tx).await? {
        let Order { target, reference, planner_id, approver_id, budget, .. } = Order::lock(tx, earlier).await?;
        New { reference, planner_id, approver_id, budget, ..New::running(OrderKind::Erasure, target) }
            .insert(tx)
            .await?;
    }
    Ok(())
}

pub async fn list(tx: &mut Tx, pager: &Pager) -> Result<(Vec<pb::Hold>, String)> {
    let rows = sqlx::query_as!(
        Row,
        "SELECT id, target, reference, create_time FROM journal.holds WHERE tenant_id = $1 AND (create_time, id) < ($2, $3)
         ORDER BY create_time DESC, id DESC LIMIT $4",
        tx.tenant().0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    let rows = rows.map(|row| Ok((Cursor::at_time(row.create_time, row.id), row.into_proto()?)));
    Ok(pager.page(rows.collect::<Result<Vec<_>>>()?))
}
