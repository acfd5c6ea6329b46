//! Starting a turn.

use custody_proto::journal::v1 as pb;
use custody_redact::{Policy, Redacted};
use custody_runtime::{
    Error, Reason, Result,
    audit::Actor,
    ids::RunId,
    limits::Limits,
    names::Subject,
    store::requests::{Attempt, Made},
    text,
};

use super::life::{self, NewRun};
use crate::{
    access::{Contribute, Permit, Room, Verdict, resource},
    grant::Grant,
};

pub struct NewTurn {
    attempt: Attempt,
    grant: Grant,
    instructions: Redacted,
    private_context: Redacted,
    max_attempts: i32,
}

impl NewTurn {
    pub fn parse(limits: &Limits, policy: &Policy, mut request: pb::StartTurnRequest) -> Result<Self> {
        let redact = |field, text: &mut String| {
            let redacted = text::body(policy, field, text, "instruction_bytes", limits.instruction_bytes)?;
            *text = redacted.as_str().to_owned();
            Result::<_>::Ok(redacted)
        };
        let grant = request.grant.as_ref().ok_or_else(|| Error::invalid("grant", "is required"))?;
        Ok(Self {
            grant: Grant::parse(limits, "grant", grant)?,
            instructions: redact("instructions", &mut request.instructions)?,
            private_context: redact("private_context", &mut request.private_context)?,
            max_attempts: life::max_attempts("max_attempts", request.max_attempts)?,
            attempt: Attempt::new("StartTurn", &request.request_id, &request)?,
        })
    }
}

pub async fn start(Permit { mut tx, seat }: Permit<Contribute>, subject: &Subject, turn: NewTurn) -> Verdict<pb::Run> {
    let (member, room) = (seat.member, Room::of(&seat));
    if let Some(made) = turn.attempt.earlier(&mut tx, member.0).await? {
        return Ok(super::describe(&mut tx, RunId(made.first_id()?)).await?);
    }
    resource::may_grant(&mut tx, subject, room, &turn.grant.uses).await?;
    let grant = turn.grant.store(&mut tx, member).await?;
    let new = NewRun { member, room, task: None, grant, max_attempts: turn.max_attempts, retry_seconds: 0.0 };
    let id = life::begin(&mut tx, new, Actor::Member(member)).await?.ok_or_else(|| {
        Error::new(Reason::RunActive, "the conversation has an active turn; wait for it, or have its member cancel it")
    })?;
    if !room.is_general() {
        sqlx::query!(
            "INSERT INTO journal.turn_inputs (run_id, member_id, instructions, private_context, rules_version)
             VALUES ($1, $2, $3, $4, $5)",
            id.0,
            member.0,
            turn.instructions.as_str().as_bytes(),
            turn.private_context.as_str().as_bytes(),
            turn.instructions.rules_version(),
        )
        .execute(&mut *tx)
        .await?;
    }
    turn.attempt.record(&mut tx, member.0, Made::id(id.0)).await?;
    let run = super::describe(&mut tx, id).await?;
    tx.commit().await?;
    Ok(run)
}
