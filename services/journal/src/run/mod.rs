//! Runs, both conversations' turns and tasks' runs. Leases and fences are kept in PostgreSQL, and use its clock.
//!
//! A run is queued, claimed up to `max_attempts` times, and ends once. Every change is made under its row's lock.

mod claim;
mod claims_grpc;
mod expire;
mod grpc;
pub mod life;
mod notification;
pub mod task;
mod trace;
mod turn;
mod work;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Page, Pager},
    input::ids::{MemberId, RunId},
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::model::run;

pub use expire::Expiry;

/// Loads a run with its grant, for its member or its worker.
async fn describe(tx: &mut Tx, id: RunId) -> Result<pb::Run> {
    run::get(tx, id).await?.with_grant(tx).await
}

/// Lists the runs of one lane or, with no lane, those of `member`.
async fn list(tx: &mut Tx, member: MemberId, lane: Option<Uuid>, pager: &Pager) -> Result<Page<pb::Run>> {
    let ids = sql::query_scalar!(
        r#"(SELECT id AS "id!" FROM journal.runs WHERE tenant_id = $1 AND lane_id = $3 AND (create_time, id) < ($4, $5)
            ORDER BY create_time DESC, id DESC LIMIT $6)
           UNION ALL
           (SELECT id FROM journal.runs WHERE tenant_id = $1 AND member_id = $2 AND $3 IS NULL AND (create_time, id) < ($4, $5)
            ORDER BY create_time DESC, id DESC LIMIT $6)"#,
        tx.tenant(),
        member,
        lane,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let ids = ids.fetch_all(&mut **tx).await?;
    Ok(pager.page(
        run::rows(tx, &ids).await?.iter().map(|run| (Cursor::at_time(run.create_time, run.id), run.without_grant())),
    ))
}

/// Error classes from this number up are for the journal's own findings, such as a lapsed lease.
const FIRST_JOURNAL_ERROR_CLASS: i32 = 100;

/// Parses an error class that a worker may report. It may be unspecified.
pub fn workers_error_class(field: &str, number: i32) -> Result<pb::ErrorClass> {
    let class = pb::ErrorClass::try_from(number).ok().filter(|class| (*class as i32) < FIRST_JOURNAL_ERROR_CLASS);
    class.ok_or_else(|| Error::invalid(field, "must be a known class below 100"))
}
