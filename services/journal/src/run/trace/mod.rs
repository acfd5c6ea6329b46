//! Traces: what a run did, as steps that hold no text. Following a step's reference needs the reader's own access.

mod grpc;
mod step;

use custody_proto::journal::v1::{self as pb, PayloadState, entry::Content, reference::Target as Pointer};
use custody_runtime::{
    Error, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Page, Pager},
    },
    input::{
        ids::{self, ConversationId},
        limits::{Limits, within},
    },
    store::{
        Tx,
        requests::{Done, Made},
        sql,
    },
};
use prost::Message;

use crate::{
    access::{
        self, Permit, Read,
        claim::Delegate,
        run::{Followed, VisibleRun},
    },
    chat::entry::read::{self, Span},
    model::{run, usage},
};

/// Appends steps to the run's trace. The result holds the number of the last step.
async fn record(tx: &mut Tx, delegate: &Delegate, limits: &Limits, steps: Vec<pb::Step>) -> Result<Done> {
    let run = run::get(tx, delegate.run).await?;
    let before = sql::query_scalar!(
        "SELECT max(number) FROM journal.steps WHERE tenant_id = $1 AND run_id = $2",
        tx.tenant(),
        run.id
    );
    let before = before.fetch_one(&mut **tx).await?.unwrap_or_default();
    within("steps", before as usize + steps.len(), "run_steps", limits.run_steps)?;
    let last = before + steps.len() as i32;
    usage::count_steps(tx, delegate.member, delegate.room.conversation, &steps).await?;
    let bodies = steps.into_iter().map(|step| pb::Step { attempt: run.attempt_count, ..step }.encode_to_vec());
    sql::query!(
        "INSERT INTO journal.steps (run_id, member_id, number, body)
         SELECT $1, $2, $3::integer + place, body FROM unnest($4::bytea[]) WITH ORDINALITY AS new (body, place)",
        run.id,
        run.member_id,
        before,
        &Vec::from_iter(bodies),
    )
    .execute(&mut **tx)
    .await?;
    Ok(Made::number(last.into()).into())
}

/// Returns the steps after the number `after`. A reader who is not the run's member or worker sees only the references
/// to entries of the run's own conversation.
async fn steps(permit: &mut Permit<VisibleRun, Read>, after: i64, most: i64) -> Result<Vec<pb::Step>> {
    let (tx, VisibleRun { run, own }) = permit.parts();
    let rows = sql::query!(
        "SELECT number, body FROM journal.steps WHERE tenant_id = $1 AND run_id = $2 AND number > $3::bigint
         ORDER BY number LIMIT $4",
        tx.tenant(),
        run.id,
        after,
        most,
    );
    let room = ids::text_or_empty(run.conversation_id);
    let steps = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let mut step = pb::Step::decode(&row.body[..]).map_err(|_| Error::internal("a stored step is unreadable"))?;
        for reference in step.references.iter_mut().filter(|_| !*own) {
            reference
                .target
                .take_if(|target| !matches!(target, Pointer::Entry(entry) if entry.conversation_id == room));
        }
        Ok(pb::Step { number: row.number, ..step })
    });
    steps.collect()
}

async fn list(mut permit: Permit<VisibleRun, Read>, pager: &Pager) -> Result<Page<pb::Step>> {
    let steps = steps(&mut permit, pager.after_number().unwrap_or_default(), pager.fetch()).await?;
    Ok(pager.page(steps.into_iter().map(|step| (Cursor::at_number(step.number.into()), step))))
}

async fn follow(
    mut permit: Permit<VisibleRun, Read>,
    caller: &Caller,
    limits: &Limits,
    (number, index): (i32, i32),
) -> Result<Result<pb::Entry, PayloadState>> {
    let step = steps(&mut permit, i64::from(number) - 1, 1).await?.pop().filter(|step| step.number == number);
    let step = step.ok_or_else(|| Error::invalid("step_number", "names no step of this run"))?;
    let reference = usize::try_from(index).ok().and_then(|index| step.references.into_iter().nth(index));
    let pointer =
        match reference.ok_or_else(|| Error::invalid("reference_index", "names no reference of this step"))?.target {
            Some(Pointer::Entry(pointer)) => pointer,
            Some(Pointer::Resource(_)) => return Ok(Err(PayloadState::PayloadUnavailable)),
            None => return Ok(Err(PayloadState::Redacted)),
        };
    let conversation = ConversationId::parse("conversation_id", &pointer.conversation_id)?;
    let mut permit = match access::run::follow(permit, caller, conversation).await? {
        Followed::Readable(permit) => permit,
        Followed::Gone => return Ok(Err(PayloadState::PayloadUnavailable)),
        Followed::Barred => return Ok(Err(PayloadState::Redacted)),
    };
    let span = Span::only(pointer.sequence);
    let found = read::page(&mut permit, limits, span).await?.pop().map(|found| found.entry);
    Ok(match found.filter(|entry| entry.id == pointer.entry_id && !entry.retracted) {
        None => Err(PayloadState::PayloadUnavailable),
        Some(entry) => match entry.content {
            Some(Content::ToolCall(pb::ToolCall { withheld: true, .. }))
            | Some(Content::ToolResult(pb::ToolResult { withheld: true, .. })) => Err(PayloadState::Redacted),
            _ => Ok(entry),
        },
    })
}
