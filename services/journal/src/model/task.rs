//! A task's row.

use chrono::{DateTime, Utc};
use custody_runtime::{
    Result,
    input::ids::MemberId,
    store::{Tx, sql},
};
use uuid::Uuid;

pub struct Row {
    pub member_id: Uuid,
    pub deleted: bool,
    pub id: Uuid,
    pub title: String,
    pub once_time: Option<DateTime<Utc>>,
    pub cron: Option<String>,
    pub time_zone: Option<String>,
    pub conversation_id: Option<Uuid>,
    pub grant_id: Uuid,
    pub max_attempts: i32,
    pub retry_seconds: f64,
    pub state: i32,
    pub next_time: Option<DateTime<Utc>>,
    pub create_time: DateTime<Utc>,
    /// The database's time when the row was read.
    pub now: DateTime<Utc>,
}

impl Row {
    pub fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }
}

/// Loads these tasks, newest first.
pub async fn rows(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Row>> {
    let rows = sql::query_as!(
        Row,
        r#"SELECT member_id, delete_time IS NOT NULL AS "deleted!", id, title, once_time, cron, time_zone, conversation_id,
                  grant_id, max_attempts, retry_seconds, state, next_time, create_time, clock_timestamp() AS "now!"
           FROM journal.tasks WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY create_time DESC, id DESC"#,
        tx.tenant(),
        ids,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}
