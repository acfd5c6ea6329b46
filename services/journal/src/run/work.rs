//! What a worker does to its own run: renewing the lease, reading the context and completing the run.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::journal::v1::{self as pb, ErrorClass, RunState};
use custody_runtime::{
    Result,
    input::{
        limits::Limits,
        redaction::{Derived, Redacted},
        text,
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};

use super::life::{self, End, TURN_PATIENCE};
use crate::{
    access::{Permit, Read, Write, claim::Delegate, resource},
    chat::entry::context::{self, Budget},
    model::run::{self, Row},
};

pub async fn renew(mut permit: Permit<Delegate, Write>, lease: Duration) -> Result<DateTime<Utc>> {
    let (tx, delegate) = permit.parts();
    let renewed = sql::query_scalar!(
        "UPDATE journal.runs SET wait_time = least(deadline_time, clock_timestamp() + make_interval(secs => $3))
         WHERE tenant_id = $1 AND id = $2 RETURNING wait_time",
        tx.tenant(),
        delegate.run,
        lease.as_secs_f64(),
    );
    let until = renewed.fetch_one(&mut **tx).await?;
    permit.commit().await?;
    Ok(until)
}

pub async fn read_context(
    mut permit: Permit<Delegate, Read>,
    limits: &Limits,
    budget: Budget,
    leaf: i64,
) -> Result<pb::ReadRunContextResponse> {
    let (tx, delegate) = permit.parts();
    let run = run::get(tx, delegate.run).await?;
    let mut response = pb::ReadRunContextResponse { run: Some(run.with_grant(tx).await?), ..Default::default() };
    let input = sql::query!(
        r#"SELECT instructions AS "instructions!", private_context AS "private_context!"
           FROM journal.turn_inputs WHERE tenant_id = $1 AND run_id = $2
           UNION ALL SELECT instructions, '' FROM journal.tasks WHERE tenant_id = $1 AND id = $3"#,
        tx.tenant(),
        run.id,
        run.task_id,
    );
    if let Some(input) = input.fetch_optional(&mut **tx).await? {
        response.instructions = text::stored(input.instructions)?;
        response.private_context = text::stored(input.private_context)?;
    }
    if let Some(room) = resource::read_own_room(permit).await? {
        response.history = Some(context::read(room, limits, budget, leaf).await?);
    }
    Ok(response)
}

pub struct Completion {
    pub class: ErrorClass,
    pub retry: bool,
    pub text: Redacted<Derived>,
}

pub async fn complete(permit: Permit<Delegate, Write>, attempt: Attempt, completion: Completion) -> Result<pb::Run> {
    let Completion { class, retry, text } = completion;
    let work = async |tx: &mut Tx, delegate: &Delegate| {
        let run = run::get(tx, delegate.run).await?;
        let Some(time) = retry_time(&run).filter(|_| retry) else {
            life::end(tx, &run, End::Completed { worker: delegate.worker, class, text: &text }).await?;
            return Ok(Done::default());
        };
        queue_again(tx, &run, class, time).await?;
        let event = Event::new(tx, Actor::Worker(delegate.worker), Action::RunComplete, Resource::Run(delegate.run));
        Ok(Done::with(event.related(run.grant_id)))
    };
    permit.once_then(attempt, work, async |tx, delegate, _| super::describe(tx, delegate.run).await).await
}

/// Returns when to retry a failed run, or `None` if it has no attempt left or its deadline would come first.
fn retry_time(run: &Row) -> Option<DateTime<Utc>> {
    let seconds = run.retry_seconds * 2_f64.powi(run.attempt_count - 1);
    let time = run.now.checked_add_signed(TimeDelta::try_milliseconds((seconds * 1000.0) as i64)?)?;
    (run.attempt_count < run.max_attempts && time < run.deadline_time).then_some(time)
}

async fn queue_again(tx: &mut Tx, run: &Row, class: ErrorClass, time: DateTime<Utc>) -> Result<()> {
    sql::query!(
        "UPDATE journal.runs SET state = $3, error_class = $4, claim_id = NULL, wait_time = $5
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        run.id,
        RunState::Queued as i32,
        class as i32,
        if run.task_id.is_some() { time } else { time + TURN_PATIENCE },
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
