//! Tasks: a schedule, and what each run is told and allowed. Every change is under the task's row lock.

mod control;
mod create;
mod grpc;
mod occurrence;
mod schedule;
mod scheduler;

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, TaskState},
    timestamp,
};
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids::{self, MemberId},
        text,
    },
    store::{Tx, sql},
};
use uuid::Uuid;

use self::schedule::Schedule;
use crate::model::{
    grant, span,
    task::{self, Row},
};

pub use scheduler::Scheduler;

impl Row {
    fn state(&self) -> TaskState {
        self.state.try_into().unwrap_or_default()
    }

    fn cron(&self) -> pb::Cron {
        pb::Cron {
            expression: self.cron.clone().unwrap_or_default(),
            time_zone: self.time_zone.clone().unwrap_or_default(),
        }
    }

    fn schedule(&self) -> Result<Schedule> {
        let pb::Cron { expression, time_zone } = self.cron();
        self.once_time.map_or_else(|| Ok(Schedule::cron(&expression, &time_zone)?.0), |time| Ok(Schedule::Once(time)))
    }

    /// Returns the task as a list shows it, without its instructions and its grant.
    fn listed(&self) -> pb::Task {
        let once = self.once_time.map(|time| pb::task::Schedule::OnceTime(timestamp(time)));
        pb::Task {
            id: self.id.to_string(),
            title: self.title.clone(),
            instructions: String::new(),
            schedule: once.or_else(|| Some(pb::task::Schedule::Cron(self.cron()))),
            conversation_id: ids::text_or_empty(self.conversation_id),
            grant: None,
            max_attempts: self.max_attempts,
            retry_delay: span::of_seconds(self.retry_seconds),
            state: self.state,
            next_time: self.next_time.map(timestamp),
            create_time: Some(timestamp(self.create_time)),
        }
    }
}

/// Loads a task with its instructions and its grant.
async fn describe(tx: &mut Tx, id: Uuid) -> Result<pb::Task> {
    let task = task::rows(tx, &[id]).await?.pop().ok_or_else(|| Error::internal("a task has vanished"))?;
    let instructions =
        sql::query_scalar!("SELECT instructions FROM journal.tasks WHERE tenant_id = $1 AND id = $2", tx.tenant(), id);
    let instructions = text::stored(instructions.fetch_one(&mut **tx).await?)?;
    Ok(pb::Task { instructions, grant: Some(grant::load(tx, task.grant_id).await?), ..task.listed() })
}

async fn list(tx: &mut Tx, member: MemberId, pager: &Pager) -> Result<Page<pb::Task>> {
    let ids = sql::query_scalar!(
        "SELECT id FROM journal.tasks WHERE tenant_id = $1 AND member_id = $2 AND delete_time IS NULL
           AND (create_time, id) < ($3, $4) ORDER BY create_time DESC, id DESC LIMIT $5",
        tx.tenant(),
        member,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let ids = ids.fetch_all(&mut **tx).await?;
    Ok(pager.page(
        task::rows(tx, &ids).await?.iter().map(|task| (Cursor::at_time(task.create_time, task.id), task.listed())),
    ))
}

/// Schedules the task for `next`. If there is no next time, sets its state to `otherwise`.
async fn move_on(tx: &mut Tx, task: &Row, next: Option<DateTime<Utc>>, otherwise: TaskState) -> Result<()> {
    sql::query!(
        "UPDATE journal.tasks SET next_time = $3, state = $4 WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        task.id,
        next,
        next.map_or(otherwise, |_| TaskState::Scheduled) as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
