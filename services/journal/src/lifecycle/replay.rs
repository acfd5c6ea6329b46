//! Replays holds, erasures and changes of owner after a restore.
//!
//! A replayed erasure obeys the holds that were in place when it first ran, which the order's column `replayed_held`
//! lists. The tenant is not served until every order with a value in that column is complete.

use custody_proto::{
    date_time,
    fleet::v1::{self as fleet, ParcelKind},
    journal::v1::{self as pb, OrderKind, OrderState, ParticipantRole},
};
use custody_runtime::{
    Result, Role,
    input::ids,
    record::ledger::{Act, Detail, Kind, unreadable},
    store::{Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use super::{
    hold,
    order::{New, Order, Parameter},
    parcel, review,
    target::Target,
};
use crate::{chat::conversation, model, tenant::passing::Passing};

/// Closes the tenant until the restore's own order, and every erasure that is applied again, is complete.
pub async fn await_orders(tx: &mut Tx, restore: Uuid) -> Result<()> {
    let order =
        New { id: restore, replayed_held: Some(Vec::new()), ..New::running(OrderKind::Restore, Target::Tenant) };
    if order.insert(tx).await? {
        sql::query!("UPDATE journal.tenants SET state = 'replaying' WHERE id = $1 AND state = 'open'", tx.tenant())
            .execute(&mut **tx)
            .await?;
    }
    Ok(())
}

/// Creates the restore's order in a tenant that had nothing to wait for, so that every restored tenant gets a receipt.
pub async fn note(tx: &mut Tx, restore: Uuid) -> Result<()> {
    New { id: restore, ..New::running(OrderKind::Restore, Target::Tenant) }.insert(tx).await.map(drop)
}

/// Opens the tenant again if no replayed order is still running. Call it in the transaction that completes an order,
/// which holds the lock from `parcels::lock_orders`.
pub(super) async fn open_if_done(tx: &mut Tx) -> Result<()> {
    sql::query!(
        "UPDATE journal.tenants SET state = 'open' WHERE id = $1 AND state = 'replaying'
           AND NOT EXISTS (SELECT FROM journal.orders WHERE tenant_id = $1 AND state = $2 AND replayed_held IS NOT NULL)",
        tx.tenant(),
        OrderState::Running as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Sends another service its acts to replay, as a parcel of the restore's order.
pub async fn send(tx: &mut Tx, restore: Uuid, service: Role, acts: Vec<fleet::Act>) -> Result<()> {
    await_orders(tx, restore).await?;
    let mut order = Order::lock(tx, restore).await?;
    let parcel = fleet::Parcel { kind: ParcelKind::Acts.into(), acts, ..Default::default() };
    parcel::send(tx, &mut order, &[service], parcel).await?;
    order.save_parcels(tx).await
}

/// Replays an act about an order, a hold, retention, ownership or a move.
pub async fn redo(tx: &mut Tx, restore: Uuid, act: &Act) -> Result<()> {
    match (act.kind, &act.detail) {
        (Kind::Erasure, Some(Detail::Erasure(erasure))) => erase(tx, restore, act, erasure).await,
        (Kind::Destruction, _) => bury(tx, act).await,
        (Kind::Hold, Some(Detail::Hold(hold))) => place_hold(tx, act.id, hold).await,
        (Kind::HoldRelease, _) => hold::remove(tx, act.id, None).await.map(drop),
        (Kind::RetentionPolicy, Some(Detail::RetentionPolicy(policy))) => model::retention::store(tx, policy).await,
        (Kind::RoomPassing, _) => pass_room(tx, act).await,
        (Kind::ProjectPassing, _) => pass_project(tx, act).await,
        (Kind::ItemPassing, _) => pass_item(tx, act).await,
        (Kind::OrderCancellation, _) => review::mark_cancelled(tx, act.id).await,
        (Kind::Move, _) => move_out(tx, act.id).await,
        (Kind::Restore, _) => vacate(tx).await,
        _ => Err(unreadable()),
    }
}

/// Replays an erasure. The tenant is not served until it is complete, even if it is an erasure that the backup already
/// shows as running. If the ledger shows that the erasure completed, the order's `end_time` is set.
async fn erase(tx: &mut Tx, restore: Uuid, act: &Act, erasure: &fleet::RecordedErasure) -> Result<()> {
    let target = Target::read(erasure.target.clone().and_then(|target| target.target))?;
    let member = target.member();
    let held = ids::parse_all("held_ids", &erasure.held_ids)?;
    let order = New {
        id: act.id,
        planner_id: ids::parse_optional("planner_id", &erasure.planner_id)?,
        approver_id: ids::parse_optional("approver_id", &erasure.approver_id)?,
        reference: erasure.reference.clone(),
        parameter: Parameter(act.numbers.first().copied().unwrap_or_default()),
        replayed_held: Some(held.clone()),
        ..New::running(OrderKind::Erasure, target)
    };
    order.insert(tx).await?;
    // The member is suspended and marked as erasing now, so that no concurrent erasure passes anything to them.
    let is_running = sql::query!(
        "WITH caught AS (UPDATE journal.orders SET replayed_held = $4, paused = false, end_time = coalesce($5, end_time)
                         WHERE tenant_id = $1 AND id = $2 AND state = $3 RETURNING id),
              fenced AS (UPDATE journal.members SET suspended = true, erasing = true
                         WHERE tenant_id = $1 AND id = $6 AND EXISTS (TABLE caught))
         SELECT id FROM caught",
        tx.tenant(),
        act.id,
        OrderState::Running as i32,
        &held,
        Some(act.time).filter(|_| !erasure.running),
        member,
    );
    if is_running.fetch_optional(&mut **tx).await?.is_some() { await_orders(tx, restore).await } else { Ok(()) }
}

/// Replays the ledger's record of which conversations, items and projects a member's erasure destroyed. Each gets a
/// tombstone and is made that member's, whoever owned it in the backup, so that the replayed erasure removes it.
async fn bury(tx: &mut Tx, act: &Act) -> Result<()> {
    let kind = ParcelKind::try_from(act.first_numbers::<1>()?[0] as i32).map_err(|_| unreadable())?;
    sql::query!(
        "WITH erasure AS (SELECT member_id FROM journal.orders WHERE tenant_id = $1 AND id = $2 AND state = $3),
              chats AS (UPDATE journal.conversations SET owner_id = member_id FROM erasure WHERE tenant_id = $1 AND id = ANY ($4)),
              items AS (UPDATE journal.items SET owner_id = member_id, delete_time = coalesce(delete_time, $6)
                        FROM erasure WHERE tenant_id = $1 AND id = ANY ($4)),
              projects AS (UPDATE journal.projects SET owner_id = member_id FROM erasure WHERE tenant_id = $1 AND id = ANY ($4))
         INSERT INTO journal.erased (id, order_id, subject) SELECT unnest($4::uuid[]), $2, $5 FROM erasure ON CONFLICT DO NOTHING",
        tx.tenant(),
        act.id,
        OrderState::Running as i32,
        &act.ids,
        kind.word(),
        act.time,
    )
    .execute(&mut **tx)
    .await?;
    conversation::mark_deleted(tx, &act.ids, Some(act.time)).await
}

/// Replays the placing of a hold. A replayed erasure that was still running when the hold was placed goes back to
/// obeying the current holds, since this hold may stop it.
async fn place_hold(tx: &mut Tx, id: Uuid, hold: &pb::Hold) -> Result<()> {
    let target = Target::read(hold.target.clone().and_then(|target| target.target))?;
    sql::query!(
        "WITH overtaken AS (UPDATE journal.orders SET replayed_held = NULL
                            WHERE tenant_id = current_tenant() AND kind = $6 AND state = $7 AND end_time IS NULL)
         INSERT INTO journal.holds (id, target, held_id, reference, create_time) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        id,
        target.to_proto().encode_to_vec(),
        target.id(tx),
        hold.reference,
        hold.create_time.and_then(date_time),
        OrderKind::Erasure as i32,
        OrderState::Running as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Refuses the tenant from now on, and erases this fleet's copy of its data. The ledger records the move, but not this
/// erasure.
pub async fn move_out(tx: &mut Tx, id: Uuid) -> Result<()> {
    let reference = "moved".to_owned();
    let replayed_held = Some(Vec::new());
    New {
        id,
        reference,
        parameter: Parameter::MOVED,
        replayed_held,
        ..New::running(OrderKind::Erasure, Target::Tenant)
    }
    .insert(tx)
    .await?;
    sql::query!(
        "WITH marked AS (UPDATE journal.orders SET end_time = coalesce(end_time, now()) WHERE tenant_id = $1 AND id = $2)
         UPDATE journal.tenants SET state = 'moved' WHERE id = $1",
        tx.tenant(),
        id,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Marks a tenant as `vacated`: its data is not here, and an operator must restore it. This is for a tenant that moved
/// to another fleet and came back, both after the backup was made. The backup's copy of its data is erased all the
/// same, because that copy missed every removal made in the other fleet.
async fn vacate(tx: &mut Tx) -> Result<()> {
    sql::query!("UPDATE journal.tenants SET state = 'vacated' WHERE id = $1 AND state = 'moved'", tx.tenant())
        .execute(&mut **tx)
        .await?;
    Ok(())
}

/// Replays a conversation's change of owner, if the backup has the new owner and the former owner still owns it.
async fn pass_room(tx: &mut Tx, act: &Act) -> Result<()> {
    let [from, to, grant] = act.first_ids()?;
    let [by_erasure] = act.first_numbers()?;
    sql::query!(
        "WITH passed AS (UPDATE journal.conversations SET owner_id = $4, title = CASE WHEN $6 THEN '' ELSE title END,
                                                          metadata = CASE WHEN $6 THEN '{}' ELSE metadata END
                         WHERE tenant_id = $1 AND id = $2 AND owner_id = $3
                           AND EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $4) RETURNING id),
              gone AS (DELETE FROM journal.grants WHERE tenant_id = $1 AND conversation_id IN (TABLE passed) AND member_id = $3 AND $6),
              former AS (UPDATE journal.grants SET role = $8
                         WHERE tenant_id = $1 AND conversation_id IN (TABLE passed) AND member_id = $3 AND NOT $6)
         INSERT INTO journal.grants (conversation_id, member_id, id, role) SELECT id, $4, $5, $7 FROM passed
         ON CONFLICT (tenant_id, conversation_id, member_id) DO UPDATE SET role = $7",
        tx.tenant(),
        act.id,
        from,
        to,
        grant,
        by_erasure > 0,
        ParticipantRole::Owner as i32,
        ParticipantRole::Contributor as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn pass_project(tx: &mut Tx, act: &Act) -> Result<()> {
    let [from, to, place] = act.first_ids()?;
    let [by_erasure] = act.first_numbers()?;
    sql::query!(
        "WITH passed AS (
             UPDATE journal.projects SET owner_id = $4, name = CASE WHEN $6 THEN 'Untitled' ELSE name END,
                    roots = CASE WHEN $6 THEN '{}' ELSE roots END,
                    joiner_ids = CASE WHEN $4 <> ALL (joiner_ids) THEN joiner_ids || $4::uuid ELSE joiner_ids END
             WHERE tenant_id = $1 AND id = $2 AND owner_id = $3
               AND EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $4) RETURNING id)
         INSERT INTO journal.project_members (project_id, member_id, id) SELECT id, $4, $5 FROM passed ON CONFLICT DO NOTHING",
        tx.tenant(),
        act.id,
        from,
        to,
        place,
        by_erasure > 0,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Replays an item's change of owner. Unlike the original change, it leaves the former owner no share: the share would
/// get a new id, so a later act that ended the original share would miss it. Does nothing if the new owner could read
/// none of the backup's versions.
async fn pass_item(tx: &mut Tx, act: &Act) -> Result<()> {
    let tenant = tx.tenant().0;
    let [from, to] = act.first_ids()?;
    let [first] = act.first_numbers()?;
    let shared = sql::query!(
        "INSERT INTO journal.shares (item_id, owner_id, member_id, first_version)
         SELECT id, $3, $4, $5 FROM journal.items WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 AND delete_time IS NULL
           AND EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $4)
           AND EXISTS (SELECT FROM journal.versions WHERE tenant_id = $1 AND item_id = $2 AND number >= $5)
         ON CONFLICT (tenant_id, item_id, member_id, project_id) DO UPDATE SET first_version = $5",
        tenant,
        act.id,
        from,
        to,
        first,
    );
    if shared.execute(&mut **tx).await?.rows_affected() > 0 {
        Passing { from, to, named: vec![act.id] }.items(tx, 1).await?;
        sql::query!(
            "DELETE FROM journal.shares WHERE tenant_id = $1 AND item_id = $2 AND member_id = $3",
            tenant,
            act.id,
            from
        )
        .execute(&mut **tx)
        .await?;
    }
    Ok(())
}
