//! How a run begins and ends.

use std::time::Duration;

use custody_proto::journal::v1::{ErrorClass, RunState};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{MemberId, RunId, TaskId},
        redaction::{Derived, Redacted},
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::notification;
use crate::{
    access::{Room, claim::may_run},
    model::run::{self, Row},
    project::log,
};

/// How long a turn that nobody has claimed keeps others from starting.
pub const TURN_PATIENCE: Duration = Duration::from_secs(60);

pub struct NewRun {
    pub member: MemberId,
    pub room: Room,
    pub task: Option<TaskId>,
    pub grant: Uuid,
    pub max_attempts: i32,
    pub retry_seconds: f64,
}

pub fn max_attempts(field: &str, given: i32) -> Result<i32> {
    match given {
        0 => Ok(3),
        1..=20 => Ok(given),
        _ => Err(Error::invalid(field, "must be from 1 to 20, or 0 for the default")),
    }
}

/// Queues a new run. Returns `None` if its lane already has a run that may still go on. The caller must hold the lock
/// of the task or the conversation.
pub async fn begin(tx: &mut Tx, new: NewRun, actor: Actor<'_>) -> Result<Option<RunId>> {
    let task = new.task.map(|id| id.0);
    let conversation = new.room.conversation.map(|id| id.0);
    if let Some(open) = lock_open(tx, task.or(conversation).unwrap_or_default()).await? {
        let gives_way_at = if task.is_some() { open.expire_time } else { open.expire_time.min(open.wait_time) };
        if open.now < gives_way_at && may_run(tx, open.member(), open.conversation()).await? {
            return Ok(None);
        }
        expire(tx, &open).await?;
    }
    let made = sql::query_scalar!(
        "INSERT INTO journal.runs (member_id, conversation_id, task_id, profile, grant_id, state, max_attempts,
                                   retry_seconds, wait_time, deadline_time)
         SELECT $2, $3, $4, $5, id, $7, $8, $9, clock_timestamp() + make_interval(secs => $10),
                clock_timestamp() + make_interval(secs => lifetime_seconds)
         FROM journal.run_grants WHERE tenant_id = $1 AND id = $6 RETURNING id",
        tx.tenant(),
        new.member,
        conversation,
        task,
        new.room.profile as i32,
        new.grant,
        RunState::Queued as i32,
        new.max_attempts,
        new.retry_seconds,
        if task.is_some() { 0.0 } else { TURN_PATIENCE.as_secs_f64() },
    );
    let id = RunId(made.fetch_one(&mut **tx).await?);
    Event::new(tx, actor, Action::RunStart, Resource::Run(id)).related(new.grant).record(tx).await?;
    Ok(Some(id))
}

/// Locks the open runs of several lanes, sorted by id. Appends lock runs by id too, so the two cannot deadlock.
pub async fn lock_all_open(tx: &mut Tx, lanes: &[Uuid]) -> Result<()> {
    sql::query!(
        "SELECT FROM journal.runs WHERE tenant_id = $1 AND lane_id = ANY ($2) AND end_time IS NULL ORDER BY id FOR NO KEY UPDATE",
        tx.tenant(),
        lanes,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Locks and returns the lane's run that has not ended, if there is one.
pub async fn lock_open(tx: &mut Tx, lane: Uuid) -> Result<Option<Row>> {
    let open = sql::query_scalar!(
        "SELECT id FROM journal.runs WHERE tenant_id = $1 AND lane_id = $2 AND end_time IS NULL FOR NO KEY UPDATE",
        tx.tenant(),
        lane,
    );
    let Some(id) = open.fetch_optional(&mut **tx).await? else { return Ok(None) };
    run::find(tx, RunId(id)).await
}

pub enum End<'a> {
    /// A worker finished the run. It succeeded if `class` is unspecified.
    Completed {
        worker: Uuid,
        class: ErrorClass,
        text: &'a Redacted<Derived>,
    },
    Cancelled,
    /// The journal found that the run cannot go on.
    Expired(ErrorClass),
}

/// Ends a run that has passed its deadline or used up its leases, or whose member could no longer start it.
pub async fn expire(tx: &mut Tx, run: &Row) -> Result<()> {
    let class = match may_run(tx, run.member(), run.conversation()).await? {
        false => ErrorClass::AccessLost,
        true if run.deadline_time <= run.now => ErrorClass::DeadlinePassed,
        true => ErrorClass::LeaseLapsed,
    };
    end(tx, run, End::Expired(class)).await
}

/// Ends a run, which must be open and locked.
pub async fn end(tx: &mut Tx, run: &Row, how: End<'_>) -> Result<()> {
    let (class, actor, action, text) = match how {
        End::Completed { worker, class, text } => (class, Actor::Worker(worker), Action::RunComplete, Some(text)),
        End::Cancelled => (ErrorClass::Unspecified, Actor::Member(run.member()), Action::RunCancel, None),
        End::Expired(class) => (class, Actor::Service, Action::RunExpire, None),
    };
    let state = match how {
        End::Cancelled => RunState::Cancelled,
        _ if class == ErrorClass::Unspecified => RunState::Succeeded,
        _ => RunState::Failed,
    };
    sql::query!(
        "WITH forgotten AS (DELETE FROM journal.turn_inputs WHERE tenant_id = $1 AND run_id = $2)
         UPDATE journal.runs SET state = $3, error_class = $4, claim_id = NULL, end_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        run.id,
        state as i32,
        class as i32,
    )
    .execute(&mut **tx)
    .await?;
    log::queue_distilling(tx, run.id, run.member_id).await?;
    if run.task_id.is_some() && state != RunState::Cancelled {
        notification::add(tx, run, state, class, text).await?;
    }
    Event::new(tx, actor, action, Resource::Run(RunId(run.id))).related(run.grant_id).record(tx).await
}
