//! Appoints administrators, records who appointed each, and makes sure that a tenant always has one.

use custody_proto::journal::v1::{self as pb, OrderKind, OrderState};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Workload,
    input::{
        ids::{self, MemberId},
        names::Subject,
    },
    observe::diagnostics::{Check, ok, warning},
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Db, Tx,
        requests::{Attempt, Made},
        sql,
    },
};

use crate::{access, model::member};

/// Fails if the change that `tx` has made leaves the tenant with no active administrator. One whose erasure has been
/// approved does not count.
pub async fn require_one(tx: &mut Tx) -> Result<()> {
    // The lock makes the second of two concurrent changes see the first.
    tx.lock(ids::hashed(&[b"administrators", tx.tenant().0.as_bytes()])).await?;
    let one_is_left = sql::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM journal.members m WHERE tenant_id = $1 AND administrator AND NOT suspended AND NOT EXISTS (
               SELECT FROM journal.orders WHERE tenant_id = $1 AND member_id = m.id AND kind = $2 AND state = $3)) AS "left!""#,
        tx.tenant(),
        OrderKind::Erasure as i32,
        OrderState::Running as i32,
    );
    if one_is_left.fetch_one(&mut **tx).await? {
        return Ok(());
    }
    let remedy = "the tenant would have no active administrator; make another member one first";
    Err(Error::new(Reason::LastAdministrator, remedy))
}

/// Records who promoted a member, and that administrator's own appointers. Appointers from an earlier promotion are
/// kept, so that a second promotion cannot hide them.
pub(super) async fn note_promotion(tx: &mut Tx, promoted: MemberId, by: MemberId) -> Result<()> {
    sql::query!(
        "UPDATE journal.members SET appoint_time = clock_timestamp(), appointer_ids = ARRAY(
             SELECT unnest(appointer_ids) UNION (SELECT unnest(journal.line_of(m)) FROM journal.members m WHERE tenant_id = $1 AND id = $3))
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        promoted,
        by,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Records the member's current roles in the restore ledger. Gained roles are recorded too, so that a restore which
/// demotes one administrator also promotes the one who took over.
pub(super) async fn record_standing(tx: &mut Tx, id: MemberId) -> Result<()> {
    let now = sql::query!(
        r#"SELECT administrator, suspended, usage_viewer, appoint_time, coalesce(appointer_ids, ARRAY[tenant_id]) AS "appointers!"
           FROM journal.members WHERE tenant_id = $1 AND id = $2"#,
        tx.tenant(),
        id,
    );
    let now = now.fetch_one(&mut **tx).await?;
    let appointed = now.appoint_time.map_or(0, |time| time.timestamp_micros());
    let numbers = [now.administrator.into(), now.suspended.into(), now.usage_viewer.into(), appointed];
    Act::new(Kind::MemberStanding, id).ids(now.appointers).numbers(numbers).record(tx).await
}

/// Makes a member an administrator on an operator's behalf, and reinstates them if they are suspended.
pub async fn appoint(tx: &mut Tx, operator: &Workload, subject: &Subject) -> Result<MemberId> {
    let id = member::ensure(tx, subject).await?;
    let was_suspended = member::get(tx, id).await?.suspended;
    let appointed = sql::query!(
        "UPDATE journal.members SET administrator = true, suspended = false, appointer_ids = '{}',
                appoint_time = CASE WHEN administrator AND appointer_ids = '{}' THEN appoint_time ELSE clock_timestamp() END
         WHERE tenant_id = $1 AND id = $2 AND NOT erasing",
        tx.tenant(),
        id,
    );
    if appointed.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(super::being_erased());
    }
    record_standing(tx, id).await?;
    for action in [Action::MemberPromote].into_iter().chain(was_suspended.then_some(Action::MemberReinstate)) {
        Event::new(tx, Actor::Operator(operator), action, Resource::Member(id)).record(tx).await?;
    }
    Ok(id)
}

/// Appoints an administrator in a tenant that is in use. It locks the member, and acts once for each request id.
pub async fn appoint_once(mut tx: Tx, operator: &Workload, attempt: Attempt, subject: &Subject) -> Result<pb::Member> {
    access::member::exclude(&mut tx, std::slice::from_ref(subject)).await?;
    let work = async |tx: &mut Tx| Ok(Made::id(appoint(tx, operator, subject).await?).into());
    attempt.once_then(tx, operator.id, work, async |tx, made| member::get(tx, MemberId(made.first_id()?)).await).await
}

pub const CHECK: &str = "administrators";

/// Checks that every tenant has an active administrator.
pub async fn examine(db: &Db) -> anyhow::Result<Check> {
    let names =
        sql::query_scalar!(r#"SELECT name AS "name!" FROM journal.tenants_without_administrator() AS name LIMIT 20"#);
    let names = names.fetch_all(db.without_tenant()).await?;
    Ok(match names.is_empty() {
        true => ok(CHECK, "every tenant has one"),
        false => warning(
            CHECK,
            format!("these tenants have none who is active: {}", names.join(", ")),
            "run `custody member appoint SUBJECT --tenant NAME`",
        ),
    })
}
