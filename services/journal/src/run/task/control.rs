//! Pausing, resuming, running, cancelling and deleting a task.

use custody_proto::journal::v1::{self as pb, OccurrenceKind, TaskState};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::TaskId,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{move_on, occurrence};
use crate::{
    access::{Permit, Write, task::OwnTask},
    model::task::Row,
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

pub async fn change(permit: Permit<OwnTask, Write>, attempt: Attempt, change: Change) -> Result<pb::Task> {
    let work = async |tx: &mut Tx, OwnTask { task }: &OwnTask| {
        if !apply(tx, task, change).await? {
            return Ok(Done::default());
        }
        Act::record_all(tx, Vec::from_iter(change.act(task.id))).await?;
        Ok(Done::with(event(tx, task, change.action())))
    };
    permit.once_then(attempt, work, async |tx, own, _| super::describe(tx, own.task.id).await).await
}

/// Applies a change to a task, and returns whether anything changed.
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
            sql::query!(
                "UPDATE journal.tasks SET state = $3, next_time = NULL, delete_time = CASE WHEN $4 THEN clock_timestamp() END
                 WHERE tenant_id = $1 AND id = $2",
                tx.tenant(),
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

pub async fn run_now(permit: Permit<OwnTask, Write>, attempt: Attempt) -> Result<pb::Occurrence> {
    let work = async |tx: &mut Tx, OwnTask { task }: &OwnTask| {
        if task.state() == TaskState::Cancelled {
            return Err(ended());
        }
        let run = occurrence::begin_run(tx, task, Actor::Member(task.member())).await?.ok_or_else(|| {
            Error::new(Reason::RunActive, "the task's last run has not ended; wait for it, or cancel that run")
        })?;
        let id = occurrence::add(tx, task, task.now, OccurrenceKind::Requested, Some(run)).await?;
        Ok(Done::with(event(tx, task, Action::TaskRun)).made(Made::id(id)))
    };
    permit.once_then(attempt, work, async |tx, _, made| occurrence::get(tx, made.first_id()?).await).await
}

fn event(tx: &Tx, task: &Row, action: Action) -> Event {
    Event::new(tx, Actor::Member(task.member()), action, Resource::Task(TaskId(task.id)))
}

fn ended() -> Error {
    Error::new(Reason::TaskEnded, "this task is finished or cancelled; create another")
}
