//! Starting a turn.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    input::{
        ids::RunId,
        limits::Limits,
        names::Subject,
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    record::audit::Actor,
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};

use super::life::{self, NewRun};
use crate::{
    access::{
        Permit, Room, Verdict, Write,
        conversation::{Contributor, Seat},
        resource,
    },
    model::grant::Grant,
};

pub struct NewTurn {
    attempt: Attempt,
    grant: Grant,
    instructions: Redacted<Authored>,
    private_context: Redacted<Authored>,
    max_attempts: i32,
}

impl NewTurn {
    pub fn parse(limits: &Limits, policy: &Boundary<Authored>, mut request: pb::StartTurnRequest) -> Result<Self> {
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
            attempt: Attempt::of(&request)?,
        })
    }
}

pub async fn start(permit: Permit<Seat<Contributor>, Write>, subject: &Subject, turn: NewTurn) -> Verdict<pb::Run> {
    let answer =
        async |tx: &mut Tx, _: &Seat<Contributor>, made: Made| Ok(super::describe(tx, RunId(made.first_id()?)).await?);
    permit.once_then(turn.attempt, async |tx, seat| begin(tx, seat, subject, &turn).await, answer).await
}

async fn begin(tx: &mut Tx, seat: &Seat<Contributor>, subject: &Subject, turn: &NewTurn) -> Verdict<Done> {
    let member = seat.member;
    let room = Room::of(seat);
    resource::may_grant(tx, subject, room, &turn.grant.uses).await?;
    let grant = turn.grant.store(tx, member).await?;
    let new = NewRun { member, room, task: None, grant, max_attempts: turn.max_attempts, retry_seconds: 0.0 };
    let id = life::begin(tx, new, Actor::Member(member)).await?.ok_or_else(|| {
        Error::new(Reason::RunActive, "the conversation has an active turn; wait for it, or have its member cancel it")
    })?;
    if !room.is_general() {
        sql::query!(
            "INSERT INTO journal.turn_inputs (run_id, member_id, instructions, private_context, rules_version)
             VALUES ($1, $2, $3, $4, $5)",
            id,
            member,
            turn.instructions.as_str().as_bytes(),
            turn.private_context.as_str().as_bytes(),
            turn.instructions.rules_version(),
        )
        .execute(&mut **tx)
        .await?;
    }
    Ok(Made::id(id).into())
}
