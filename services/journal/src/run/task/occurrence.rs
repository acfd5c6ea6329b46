//! Occurrences: the record of what became of each due time.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, OccurrenceKind},
    timestamp,
};
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::ids::{self, ConversationId, RunId, TaskId},
    record::audit::Actor,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{
    access::Room,
    model::task::Row,
    run::life::{self, NewRun},
};

struct Stored {
    id: Uuid,
    task_id: Uuid,
    due_time: DateTime<Utc>,
    kind: i32,
    run_id: Option<Uuid>,
}

impl From<Stored> for pb::Occurrence {
    fn from(Stored { id, task_id, due_time, kind, run_id }: Stored) -> Self {
        let id = id.to_string();
        let task_id = task_id.to_string();
        let run_id = ids::text_or_empty(run_id);
        Self { id, task_id, due_time: Some(timestamp(due_time)), kind, run_id }
    }
}

/// Queues a run of the task. Returns `None` if the task's last run has not ended.
pub async fn begin_run(tx: &mut Tx, task: &Row, actor: Actor<'_>) -> Result<Option<RunId>> {
    let new = NewRun {
        member: task.member(),
        room: Room { conversation: task.conversation_id.map(ConversationId), ..Room::NONE },
        task: Some(TaskId(task.id)),
        grant: task.grant_id,
        max_attempts: task.max_attempts,
        retry_seconds: task.retry_seconds,
    };
    life::begin(tx, new, actor).await
}

pub async fn add(
    tx: &mut Tx,
    task: &Row,
    due: DateTime<Utc>,
    kind: OccurrenceKind,
    run: Option<RunId>,
) -> Result<Uuid> {
    let made = sql::query_scalar!(
        "INSERT INTO journal.occurrences (task_id, member_id, due_time, kind, run_id) VALUES ($1, $2, $3, $4, $5) RETURNING id",
        task.id,
        task.member_id,
        due,
        kind as i32,
        run,
    );
    Ok(made.fetch_one(&mut **tx).await?)
}

pub async fn add_missed(tx: &mut Tx, task: &Row, times: &[DateTime<Utc>]) -> Result<()> {
    if !times.is_empty() {
        sql::query!(
            "INSERT INTO journal.occurrences (task_id, member_id, kind, due_time) SELECT $1, $2, $3, unnest($4::timestamptz[])",
            task.id,
            task.member_id,
            OccurrenceKind::Missed as i32,
            times,
        )
        .execute(&mut **tx)
        .await?;
    }
    Ok(())
}

pub async fn get(tx: &mut Tx, id: Uuid) -> Result<pb::Occurrence> {
    let found = sql::query_as!(
        Stored,
        "SELECT id, task_id, due_time, kind, run_id FROM journal.occurrences WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        id,
    );
    Ok(found.fetch_one(&mut **tx).await?.into())
}

pub async fn list(tx: &mut Tx, task: &Row, pager: &Pager) -> Result<Page<pb::Occurrence>> {
    let rows = sql::query_as!(
        Stored,
        "SELECT id, task_id, due_time, kind, run_id FROM journal.occurrences
         WHERE tenant_id = $1 AND task_id = $2 AND (due_time, id) < ($3, $4) ORDER BY due_time DESC, id DESC LIMIT $5",
        tx.tenant(),
        task.id,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(pager.page_of(rows, |row| Cursor::at_time(row.due_time, row.id)))
}
