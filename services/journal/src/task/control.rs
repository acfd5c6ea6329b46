//! Pausing, resuming, running, cancelling and deleting a task.

use custody_proto::journal::v1::{self as pb, OccurrenceKind, TaskState};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    ids::TaskId,
    ledger::{Act, Kind},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{Row, move_on, occurrence};
use crate::{
    access::run::TaskPermit,
    run::life::{self, End},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Pause,
    Resume,
    Cancel,
    Delete,
}

impl Change {
    pub fn action(self) -> Action {
        match self {
            Self::Pause => Action::TaskPause,
            Self::Resume => Action::TaskResume,
            Self::Cancel => Action::TaskCancel,
            Self::Delete => Action::TaskDelete,
        }
    }

    fn act(self, task: Uuid) -> Option<Act> {
        let stop = |state: TaskState| Act::new(Kind::TaskStop, task).numbers([state as i64]);
        match self {
            Self::Pause => Some(stop(TaskState::Paused)),
            Self::Resume => None,
            Self::Cancel => Some(stop(TaskState::Cancelled)),
            Self::Delete => Some(Act::new(Kind::TaskDeletion, task)),
        }
    }
}

pub async fn change(TaskPermit { mut tx, task }: TaskPermit, attempt: Attempt, change: Change) -> Result<pb::Task> {
    if attempt.earlier(&mut tx, task.member_id).await?.is_none() {
        if apply(&mut tx, &task, change).await? {
            Act::record_all(&mut tx, Vec::from_iter(change.act(task.id))).await?;
            record(&mut tx, &task, change.action()).await?;
        }
        attempt.record(&mut tx, task.member_id, Made::default()).await?;
    }
    let task = super::describe(&mut tx, task.id).await?;
    tx.commit().await?;
    Ok(task)
}

/// Whether anything changed.
async fn apply(tx: &mut Tx, task: &Row, change: Change) -> Result<bool> {
    match (change, task.state()) {
        (Change::Delete, _) if task.deleted => return Ok(false),
        (Change::Pause, TaskState::Paused) | (Change::Resume, TaskState::Scheduled) => return Ok(false),
        (Change::Cancel, TaskState::Cancelled) => return Ok(false),
        (Change::Pause, TaskState::Scheduled) => move_on(tx, task, None, TaskState::Paused).await?,
        (Change::Resume, TaskState::Paused) => {
            move_on(tx, task, task.schedule()?.first(task.now), TaskState::Finished).await?;
        }
        (Change::Pause | Change::Resume, _) => return Err(ended()),
        (Change::Cancel | Change::Delete, _) => {
            sqlx::query!(
                "UPDATE journal.tasks SET state = $3, next_time = NULL, delete_time = CASE WHEN $4 THEN clock_timestamp() END
                 WHERE tenant_id = $1 AND id = $2",
                tx.tenant().0,
                task.id,
                TaskState::Cancelled as i32,
                change == Change::Delete,
            )
            .execute(&mut **tx)
            .await?;
            if let Some(run) = life::lock_open(tx, task.id).await? {
                life::end(tx, &run, End::Cancelled).await?;
            }
        }
    }
    Ok(true)
}

pub async fn run_now(TaskPermit { mut tx, task }: TaskPermit, attempt: Attempt) -> Result<pb::Occurrence> {
    if let Some(made) = attempt.earlier(&mut tx, task.member_id).await? {
        return occurrence::get(&mut tx, made.first_id()?).await;
    }
    if task.state() == TaskState::Cancelled {
        return Err(ended());
    }
    let run = occurrence::begin_run(&mut tx, &task, Actor::Member(task.member())).await?.ok_or_else(|| {
        Error::new(Reason::RunActive, "the task's last run has not ended; wait for it, or cancel that run")
    })?;
    let id = occurrence::add(&mut tx, &task, task.now, OccurrenceKind::Requested, Some(run)).await?;
    record(&mut tx, &task, Action::TaskRun).await?;
    attempt.record(&mut tx, task.member_id, Made::id(id)).await?;
    let made = occurrence::get(&mut tx, id).await?;
    tx.commit().await?;
    Ok(made)
}

async fn record(tx: &mut Tx, task: &Row, action: Action) -> Result<()> {
    Event::new(tx, Actor::Member(task.member()), action, Resource::Task(TaskId(task.id))).record(tx).await
}

fn ended() -> Error {
    Error::new(Reason::TaskEnded, "this task is finished or cancelled; create another")
}
