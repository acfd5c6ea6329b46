//! What a claim does to its own run.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::journal::v1::{self as pb, Effect, ErrorClass, ResourceKind, RunState};
use custody_redact::Redacted;
use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    limits::Limits,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
    text,
};

use super::{
    Row,
    life::{self, End, TURN_PATIENCE},
};
use crate::{
    access::{Permit, Refusal, claim::ClaimPermit, resource},
    entry::context::{self, Budget},
    resource::Use,
};

pub async fn renew(ClaimPermit { mut tx, delegate }: ClaimPermit, lease: Duration) -> Result<DateTime<Utc>> {
    let renewed = sqlx::query_scalar!(
        "UPDATE journal.runs SET wait_time = least(deadline_time, clock_timestamp() + make_interval(secs => $3))
         WHERE tenant_id = $1 AND id = $2 RETURNING wait_time",
        tx.tenant().0,
        delegate.run.0,
        lease.as_secs_f64(),
    );
    let until = renewed.fetch_one(&mut *tx).await?;
    tx.commit().await?;
    Ok(until)
}

pub async fn read_context(
    ClaimPermit { mut tx, delegate }: ClaimPermit,
    limits: &Limits,
    budget: Budget,
) -> Result<pb::ReadRunContextResponse> {
    let run = super::get(&mut tx, delegate.run).await?;
    let mut response = pb::ReadRunContextResponse { run: Some(run.with_grant(&mut tx).await?), ..Default::default() };
    let input = sqlx::query!(
        r#"SELECT instructions AS "instructions!", private_context AS "private_context!"
           FROM journal.turn_inputs WHERE tenant_id = $1 AND run_id = $2
           UNION ALL SELECT instructions, '' FROM journal.tasks WHERE tenant_id = $1 AND id = $3"#,
        tx.tenant().0,
        run.id,
        run.task_id,
    );
    if let Some(input) = input.fetch_optional(&mut *tx).await? {
        response.instructions = text::stored(input.instructions)?;
        response.private_context = text::stored(input.private_context)?;
    }
    let Some(room) = run.conversation() else { return Ok(response) };
    match resource::by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Conversation, room, Effect::Read)).await {
        Ok(Some(seat)) => response.history = Some(context::read(Permit { tx, seat }, limits, budget).await?),
        Ok(None) | Err(Refusal::Denied(_)) => {}
        Err(Refusal::Failed(error)) => return Err(error),
    }
    Ok(response)
}

pub struct Completion {
    pub attempt: Attempt,
    pub class: ErrorClass,
    pub retry: bool,
    pub text: Redacted,
}

pub async fn complete(ClaimPermit { mut tx, delegate }: ClaimPermit, completion: Completion) -> Result<pb::Run> {
    let (Completion { attempt, class, retry, text }, worker) = (completion, delegate.worker);
    let run = super::get(&mut tx, delegate.run).await?;
    match retry_time(&run).filter(|_| retry) {
        Some(time) => {
            queue_again(&mut tx, &run, class, time).await?;
            let event = Event::new(&tx, Actor::Worker(worker), Action::RunComplete, Resource::Run(delegate.run));
            event.related(run.grant_id).record(&mut tx).await?;
        }
        None => life::end(&mut tx, &run, End::Completed { worker, class, text: &text }).await?,
    }
    attempt.record(&mut tx, delegate.member.0, Made::default()).await?;
    let run = super::describe(&mut tx, delegate.run).await?;
    tx.commit().await?;
    Ok(run)
}

/// `None` if it has no attempt left, or its deadline would come first.
fn retry_time(run: &Row) -> Option<DateTime<Utc>> {
    let seconds = run.retry_seconds * 2_f64.powi(run.attempt_count - 1);
    let time = run.now.checked_add_signed(TimeDelta::try_milliseconds((seconds * 1000.0) as i64)?)?;
    (run.attempt_count < run.max_attempts && time < run.deadline_time).then_some(time)
}

async fn queue_again(tx: &mut Tx, run: &Row, class: ErrorClass, time: DateTime<Utc>) -> Result<()> {
    sqlx::query!(
        "UPDATE journal.runs SET state = $3, error_class = $4, claim_id = NULL, wait_time = $5
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        run.id,
        RunState::Queued as i32,
        class as i32,
        if run.task_id.is_some() { time } else { time + TURN_PATIENCE },
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
