//! Runs: turns and tasks' runs alike. The lease and the fence are in PostgreSQL, on its clock.
//!
//! A run is queued, claimed up to `max_attempts` times, and ends once. Every change is under its row's lock.

mod claim;
mod expire;
mod grpc;
pub mod life;
mod turn;
mod work;

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Result,
    ids::{self, ConversationId, MemberId, RunId},
    paging::{Cursor, Pager},
    store::Tx,
};
pub use expire::Expiry;
use uuid::Uuid;

use crate::grant;

pub struct Row {
    pub id: Uuid,
    pub member_id: Uuid,
    pub conversation_id: Option<Uuid>,
    pub task_id: Option<Uuid>,
    pub grant_id: Uuid,
    pub attempt_count: i32,
    profile: i32,
    state: i32,
    error_class: i32,
    max_attempts: i32,
    retry_seconds: f64,
    pub claim_id: Option<Uuid>,
    wait_time: DateTime<Utc>,
    deadline_time: DateTime<Utc>,
    expire_time: DateTime<Utc>,
    create_time: DateTime<Utc>,
    end_time: Option<DateTime<Utc>>,
    /// When the row was read.
    now: DateTime<Utc>,
}

impl Row {
    pub fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }

    pub fn conversation(&self) -> Option<ConversationId> {
        self.conversation_id.map(ConversationId)
    }

    fn without_grant(&self) -> pb::Run {
        pb::Run {
            id: self.id.to_string(),
            member_id: self.member_id.to_string(),
            conversation_id: ids::text_or_empty(self.conversation_id),
            task_id: ids::text_or_empty(self.task_id),
            profile: self.profile,
            state: self.state,
            error_class: self.error_class,
            attempt_count: self.attempt_count,
            max_attempts: self.max_attempts,
            grant: None,
            create_time: Some(timestamp(self.create_time)),
            deadline_time: Some(timestamp(self.deadline_time)),
            end_time: self.end_time.map(timestamp),
        }
    }

    async fn with_grant(&self, tx: &mut Tx) -> Result<pb::Run> {
        Ok(pb::Run { grant: Some(grant::load(tx, self.grant_id).await?), ..self.without_grant() })
    }
}

/// Latest first.
async fn rows(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Row>> {
    let rows = sqlx::query_as!(
        Row,
        r#"SELECT id, member_id, conversation_id, task_id, grant_id, attempt_count, profile, state, error_class,
                  max_attempts, retry_seconds, claim_id, wait_time, deadline_time, expire_time, create_time, end_time,
                  clock_timestamp() AS "now!"
           FROM unnest($2::uuid[]) AS wanted (run_id),
                LATERAL (SELECT * FROM journal.runs WHERE tenant_id = $1 AND id = wanted.run_id LIMIT 1) r
           ORDER BY create_time DESC, id DESC"#,
        tx.tenant().0,
        ids,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}

pub async fn find(tx: &mut Tx, id: RunId) -> Result<Option<Row>> {
    Ok(rows(tx, &[id.0]).await?.pop())
}

/// For a run that the transaction has already found or made.
pub async fn get(tx: &mut Tx, id: RunId) -> Result<Row> {
    find(tx, id).await?.ok_or_else(|| Error::internal("a run has vanished"))
}

pub async fn lock(tx: &mut Tx, id: RunId) -> Result<Option<Row>> {
    sqlx::query!("SELECT FROM journal.runs WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE", tx.tenant().0, id.0)
        .execute(&mut **tx)
        .await?;
    find(tx, id).await
}

/// As it is now, for its member or its worker.
async fn describe(tx: &mut Tx, id: RunId) -> Result<pb::Run> {
    get(tx, id).await?.with_grant(tx).await
}

/// The runs of one lane, or else those of `member`.
async fn list(tx: &mut Tx, member: MemberId, lane: Option<Uuid>, pager: &Pager) -> Result<(Vec<pb::Run>, String)> {
    let ids = sqlx::query_scalar!(
        r#"(SELECT id AS "id!" FROM journal.runs WHERE tenant_id = $1 AND lane_id = $3 AND (create_time, id) < ($4, $5)
            ORDER BY create_time DESC, id DESC LIMIT $6)
           UNION ALL
           (SELECT id FROM journal.runs WHERE tenant_id = $1 AND member_id = $2 AND $3 IS NULL AND (create_time, id) < ($4, $5)
            ORDER BY create_time DESC, id DESC LIMIT $6)"#,
        tx.tenant().0,
        member.0,
        lane,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let ids = ids.fetch_all(&mut **tx).await?;
    Ok(pager
        .page(rows(tx, &ids).await?.iter().map(|run| (Cursor::at_time(run.create_time, run.id), run.without_grant()))))
}

/// A class that a worker may report, or unspecified.
pub fn workers_error_class(field: &str, number: i32) -> Result<pb::ErrorClass> {
    let class = pb::ErrorClass::try_from(number).ok().filter(|class| *class < pb::ErrorClass::LeaseLapsed);
    class.ok_or_else(|| Error::invalid(field, "must be a known class below 100"))
}
