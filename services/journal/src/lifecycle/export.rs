//! Export orders. One is complete when each of the five services has sent its whole part. The order's column `parcels`
//! shows which have not.

use custody_proto::{
    fleet::v1::NoteExportResponse,
    journal::v1::{OrderKind, OrderState},
};
use custody_runtime::{
    Result, Role,
    input::ids::{self, MemberId},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{order::New, target::Target};
use crate::model::parcels;

/// Records a service's progress with a member's export.
///
/// If `sent` is empty, `service` is beginning its part: this returns the member's open export orders, and creates one
/// if there is none. Otherwise `service` has finished the part that it began under the orders in `sent`.
pub async fn note(mut tx: Tx, member: MemberId, service: Role, sent: &[Uuid]) -> Result<NoteExportResponse> {
    tx.lock(ids::hashed(&[b"export", member.0.as_bytes()])).await?;
    let open = sql::query_scalar!(
        "UPDATE journal.orders SET state = $4, approve_time = coalesce(approve_time, clock_timestamp()),
                parcels[$6] = CASE WHEN id = ANY ($7) THEN 0 ELSE parcels[$6] END
         WHERE tenant_id = $1 AND member_id = $2 AND kind = $3 AND state IN ($4, $5) AND (id = ANY ($7) OR $7 = '{}') RETURNING id",
        tx.tenant(),
        member,
        OrderKind::Export as i32,
        OrderState::Running as i32,
        OrderState::Planned as i32,
        parcels::place(service) as i32 + 1,
        sent,
    );
    let mut open = open.fetch_all(&mut *tx).await?;
    if open.is_empty() && sent.is_empty() {
        let own = New { planner_id: Some(member.0), ..New::running(OrderKind::Export, Target::Member(member.0)) };
        open.push(own.id);
        own.insert(&mut tx).await?;
    }
    sql::query!(
        "UPDATE journal.orders SET state = $3, end_time = clock_timestamp() WHERE tenant_id = $1 AND id = ANY ($2) AND 0 = ALL (parcels)",
        tx.tenant(),
        &open,
        OrderState::Complete as i32,
    )
    .execute(&mut *tx)
    .await?;
    let overdue = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM journal.conversations c WHERE tenant_id = $1 AND overdue AND (
               $2 = ANY (author_ids) OR EXISTS (SELECT FROM journal.grants WHERE tenant_id = $1 AND conversation_id = c.id AND member_id = $2))
           UNION ALL SELECT id FROM journal.items i WHERE tenant_id = $1 AND overdue AND (
               owner_id = $2 OR EXISTS (SELECT FROM journal.versions WHERE tenant_id = $1 AND item_id = i.id AND former_owner_id = $2))"#,
        tx.tenant(),
        member,
    );
    let overdue_ids = if sent.is_empty() { ids::texts(&overdue.fetch_all(&mut *tx).await?) } else { Vec::new() };
    tx.commit().await.map(|()| NoteExportResponse { order_ids: ids::texts(&open), overdue_ids })
}
