//! Conversations. Deleting one ends everyone's access and rewrites nothing.

mod grpc;
mod share;

use chrono::{DateTime, Utc};
use custody_proto::journal::v1::{self as pb, AssistantProfile, ParticipantRole};
use custody_runtime::{
    Result,
    input::{
        ids::ConversationId,
        redaction::{Authored, Redacted},
    },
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

use crate::{
    access::{
        Permit, Write,
        conversation::{Owner, Seat},
        member::Member,
    },
    model::{conversation::Row, index_work},
};

enum Created {
    Now(pb::Conversation),
    /// An earlier call with this request id made it. It may have been deleted since.
    Earlier(ConversationId),
}

async fn create(
    permit: Permit<Member, Write>,
    attempt: Attempt,
    title: &Redacted<Authored>,
    profile: AssistantProfile,
) -> Result<Created> {
    let mut created = None;
    let work = async |tx: &mut Tx, &Member { member: owner }: &Member| {
        let role = i32::from(ParticipantRole::Owner);
        let row = sql::query_as!(
            Row,
            "WITH made AS (INSERT INTO journal.conversations (owner_id, title, rules_version, profile)
                       VALUES ($1, $2, $3, $5) RETURNING *),
              granted AS (INSERT INTO journal.grants (conversation_id, member_id, role) SELECT id, $1, $4 FROM made)
         SELECT id, title, owner_id, profile, head, create_time, update_time, NULL::uuid AS project_id FROM made",
            owner,
            title.as_str(),
            title.rules_version(),
            role,
            profile as i32,
        );
        let row = row.fetch_one(&mut **tx).await?;
        let id = row.id;
        created = Some(row.seen_as(role));
        let event = Event::new(
            tx,
            Actor::Member(owner),
            Action::ConversationCreate,
            Resource::Conversation(ConversationId(id)),
        );
        Ok(Done::with(event).made(Made::id(id)))
    };
    let id = ConversationId(permit.once(attempt, work).await?.first_id()?);
    Ok(created.map_or(Created::Earlier(id), Created::Now))
}

async fn get<A>(tx: &mut Tx, seat: &Seat<A>) -> Result<pb::Conversation> {
    let row = sql::query_as!(
        Row,
        "SELECT id, title, owner_id, profile, head, create_time, update_time, journal.project_of(id, $3) AS project_id
         FROM journal.conversations WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        seat.conversation,
        seat.member,
    );
    Ok(row.fetch_one(&mut **tx).await?.seen_as(seat.role.into()))
}

async fn rename(
    permit: Permit<Seat<Owner>, Write>,
    attempt: Attempt,
    title: &Redacted<Authored>,
) -> Result<pb::Conversation> {
    let work = async |tx: &mut Tx, seat: &Seat<Owner>| {
        sql::query!(
            "UPDATE journal.conversations SET title = $3, rules_version = $4, update_time = clock_timestamp()
             WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            seat.conversation,
            title.as_str(),
            title.rules_version(),
        )
        .execute(&mut **tx)
        .await?;
        Ok(Done::with(owners_event(tx, seat, Action::ConversationRename)))
    };
    permit.once_then(attempt, work, async |tx, seat, _| get(tx, seat).await).await
}

async fn delete(tx: &mut Tx, seat: &Seat<Owner>) -> Result<Done> {
    mark_deleted(tx, seat.conversation, None).await?;
    Act::new(Kind::ConversationDeletion, seat.conversation).record(tx).await?;
    Ok(Done::with(owners_event(tx, seat, Action::ConversationDelete)))
}

/// Marks a conversation as deleted at `time`, or else now. Does nothing if it is already deleted or does not exist.
pub async fn mark_deleted(tx: &mut Tx, id: ConversationId, time: Option<DateTime<Utc>>) -> Result<()> {
    let marked = sql::query!(
        "UPDATE journal.conversations SET delete_time = coalesce($3, clock_timestamp())
         WHERE tenant_id = $1 AND id = $2 AND delete_time IS NULL",
        tx.tenant(),
        id,
        time,
    );
    if marked.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(());
    }
    index_work::WORK.push(tx, [index_work::change(id)]).await
}

fn owners_event(tx: &Tx, seat: &Seat<Owner>, action: Action) -> Event {
    Event::new(tx, Actor::Member(seat.member), action, Resource::Conversation(seat.conversation))
}
