//! Conversations. Deleting one ends everyone's access and rewrites nothing.

pub mod bound;
mod create;
mod fork;
mod grpc;
mod list;
pub mod settle;
mod share;
mod update;

use chrono::{DateTime, Utc};
use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{Tx, requests::Done, sql},
};
use uuid::Uuid;

use crate::{
    access::{
        Denial,
        conversation::{Owner, Seat},
    },
    model::{conversation::Row, index_work},
};

async fn get<A>(tx: &mut Tx, seat: &Seat<A>) -> Result<pb::Conversation> {
    let row = sqlx::query_as_unchecked!(
        Row,
        "SELECT * FROM journal.seen_conversations($1) WHERE id = $2",
        seat.member,
        seat.conversation
    );
    // A read takes no lock, so access can have ended since it was decided.
    row.fetch_optional(&mut **tx).await?.ok_or_else(|| Denial::NotParticipant.error())?.try_into()
}

async fn delete(tx: &mut Tx, seat: &Seat<Owner>) -> Result<Done> {
    mark_deleted(tx, &[seat.conversation.0], None).await?;
    Act::new(Kind::ConversationDeletion, seat.conversation).record(tx).await?;
    Ok(Done::with(owners_event(tx, seat, Action::ConversationDelete)))
}

/// Marks conversations as deleted at `time`, or else now, with the forks that are bound to them. It skips any that is
/// already deleted or does not exist.
pub async fn mark_deleted(tx: &mut Tx, ids: &[Uuid], time: Option<DateTime<Utc>>) -> Result<()> {
    end(tx, ids, time).await?;
    bound::confine(tx, ids).await
}

/// Marks conversations that an order is about to destroy as deleted. The indexer is not told, since it would remove
/// what the order's receipt must count.
pub async fn mark_doomed(tx: &mut Tx, ids: &[Uuid]) -> Result<()> {
    mark(tx, ids, None).await?;
    bound::confine(tx, ids).await
}

async fn end(tx: &mut Tx, ids: &[Uuid], time: Option<DateTime<Utc>>) -> Result<()> {
    let marked = mark(tx, ids, time).await?;
    index_work::WORK.push(tx, marked.into_iter().map(|id| index_work::change(ConversationId(id)))).await
}

/// Marks conversations as deleted, takes them off their participants' lists, and frees their external ids. Returns those
/// that were not deleted before.
async fn mark(tx: &mut Tx, ids: &[Uuid], time: Option<DateTime<Utc>>) -> Result<Vec<Uuid>> {
    let marked = sql::query_scalar!(
        "WITH marked AS (UPDATE journal.conversations SET delete_time = coalesce($3, clock_timestamp())
                         WHERE tenant_id = $1 AND id = ANY ($2) AND delete_time IS NULL RETURNING id),
              unlisted AS (UPDATE journal.grants SET activity_time = NULL, busy_time = NULL
                           WHERE tenant_id = $1 AND conversation_id IN (TABLE marked))
         TABLE marked",
        tx.tenant(),
        ids,
        time,
    );
    Ok(marked.fetch_all(&mut **tx).await?)
}

fn owners_event(tx: &Tx, seat: &Seat<Owner>, action: Action) -> Event {
    Event::new(tx, Actor::Member(seat.member), action, Resource::Conversation(seat.conversation))
}
