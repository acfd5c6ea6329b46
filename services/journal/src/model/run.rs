//! A run's row.

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Result,
    input::ids::{self, ConversationId, MemberId, RunId},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::grant;

pub struct Row {
    pub id: Uuid,
    pub member_id: Uuid,
    pub conversation_id: Option<Uuid>,
    pub task_id: Option<Uuid>,
    pub grant_id: Uuid,
    pub attempt_count: i32,
    pub profile: i32,
    pub state: i32,
    pub error_class: i32,
    pub max_attempts: i32,
    pub retry_seconds: f64,
    pub claim_id: Option<Uuid>,
    pub wait_time: DateTime<Utc>,
    pub deadline_time: DateTime<Utc>,
    pub expire_time: DateTime<Utc>,
    pub create_time: DateTime<Utc>,
    pub end_time: Option<DateTime<Utc>>,
    /// The database's time when the row was read.
    pub now: DateTime<Utc>,
}

impl Row {
    pub fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }

    pub fn conversation(&self) -> Option<ConversationId> {
        self.conversation_id.map(ConversationId)
    }

    pub fn without_grant(&self) -> pb::Run {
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

    pub async fn with_grant(&self, tx: &mut Tx) -> Result<pb::Run> {
        Ok(pb::Run { grant: Some(grant::load(tx, self.grant_id).await?), ..self.without_grant() })
    }
}

/// Loads these runs, newest first.
pub async fn rows(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Row>> {
    let rows = sql::query_as!(
        Row,
        r#"SELECT id, member_id, conversation_id, task_id, grant_id, attempt_count, profile, state, error_class,
                  max_attempts, retry_seconds, claim_id, wait_time, deadline_time, expire_time, create_time, end_time,
                  clock_timestamp() AS "now!"
           FROM unnest($2::uuid[]) AS wanted (run_id),
                LATERAL (SELECT * FROM journal.runs WHERE tenant_id = $1 AND id = wanted.run_id LIMIT 1) r
           ORDER BY create_time DESC, id DESC"#,
        tx.tenant(),
        ids,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}

pub async fn find(tx: &mut Tx, id: RunId) -> Result<Option<Row>> {
    Ok(rows(tx, &[id.0]).await?.pop())
}

/// Loads a run that the transaction has already found or created. A missing one is an internal error.
pub async fn get(tx: &mut Tx, id: RunId) -> Result<Row> {
    find(tx, id).await?.ok_or_else(|| Error::internal("a run has vanished"))
}

pub async fn lock(tx: &mut Tx, id: RunId) -> Result<Option<Row>> {
    sql::query!("SELECT FROM journal.runs WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE", tx.tenant(), id)
        .execute(&mut **tx)
        .await?;
    find(tx, id).await
}
