//! Conversations. Deleting one ends everyone's access and rewrites nothing.

mod grpc;
mod share;

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, AssistantProfile, ParticipantRole},
    timestamp,
};
use custody_redact::Redacted;
use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    ids::{self, ConversationId},
    ledger::{self, Kind},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use crate::{
    access::{Act, Manage, MemberPermit, Permit, Seat},
    feed,
    wake::{Topic, Wake},
};

pub struct Row {
    pub id: Uuid,
    pub title: String,
    pub owner_id: Uuid,
    pub profile: i32,
    pub head: i64,
    pub create_time: DateTime<Utc>,
    pub update_time: DateTime<Utc>,
    pub project_id: Option<Uuid>,
}

impl Row {
    pub fn seen_as(self, caller_role: i32) -> pb::Conversation {
        pb::Conversation {
            id: self.id.to_string(),
            title: self.title,
            owner_id: self.owner_id.to_string(),
            caller_role,
            project_id: ids::text_or_empty(self.project_id),
            profile: self.profile,
            head: self.head,
            create_time: Some(timestamp(self.create_time)),
            update_time: Some(timestamp(self.update_time)),
        }
    }
}

enum Created {
    Now(pb::Conversation),
    /// By an earlier call with this request id. It may have been deleted since.
    Earlier(ConversationId),
}

async fn create(
    permit: MemberPermit<Act>,
    attempt: Attempt,
    title: &Redacted,
    profile: AssistantProfile,
) -> Result<Created> {
    let (mut tx, owner) = (permit.tx, permit.member);
    if let Some(made) = attempt.earlier(&mut tx, owner.0).await? {
        return Ok(Created::Earlier(ConversationId(made.first_id()?)));
    }
    let role = i32::from(ParticipantRole::Owner);
    let row = sqlx::query_as!(
        Row,
        "WITH made AS (INSERT INTO journal.conversations (owner_id, title, rules_version, profile)
                       VALUES ($1, $2, $3, $5) RETURNING *),
              granted AS (INSERT INTO journal.grants (conversation_id, member_id, role) SELECT id, $1, $4 FROM made)
         SELECT id, title, owner_id, profile, head, create_time, update_time, NULL::uuid AS project_id FROM made",
        owner.0,
        title.as_str(),
        title.rules_version(),
        role,
        profile as i32,
    )
    .fetch_one(&mut *tx)
    .await?;
    let resource = Resource::Conversation(ConversationId(row.id));
    Event::new(&tx, Actor::Member(owner), Action::ConversationCreate, resource).record(&mut tx).await?;
    attempt.record(&mut tx, owner.0, Made::id(row.id)).await?;
    tx.commit().await?;
    Ok(Created::Now(row.seen_as(role)))
}

async fn get<A>(tx: &mut Tx, seat: &Seat<A>) -> Result<pb::Conversation> {
    let row = sqlx::query_as!(
        Row,
        "SELECT id, title, owner_id, profile, head, create_time, update_time, journal.project_of(id, $3) AS project_id
         FROM journal.conversations WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        seat.conversation.0,
        seat.member.0,
    );
    Ok(row.fetch_one(&mut **tx).await?.seen_as(seat.role.into()))
}

async fn rename(
    Permit { mut tx, seat }: Permit<Manage>,
    attempt: Attempt,
    title: &Redacted,
) -> Result<pb::Conversation> {
    if attempt.earlier(&mut tx, seat.member.0).await?.is_none() {
        sqlx::query!(
            "UPDATE journal.conversations SET title = $3, rules_version = $4, update_time = clock_timestamp()
             WHERE tenant_id = $1 AND id = $2",
            tx.tenant().0,
            seat.conversation.0,
            title.as_str(),
            title.rules_version(),
        )
        .execute(&mut *tx)
        .await?;
        owners_event(&tx, &seat, Action::ConversationRename).record(&mut tx).await?;
        attempt.record(&mut tx, seat.member.0, Made::default()).await?;
    }
    let conversation = get(&mut tx, &seat).await?;
    tx.commit().await?;
    Ok(conversation)
}

async fn delete(Permit { mut tx, seat }: Permit<Manage>, wake: &Wake, attempt: Attempt) -> Result<()> {
    mark_deleted(&mut tx, seat.conversation, None).await?;
    ledger::Act::new(Kind::ConversationDeletion, seat.conversation.0).record(&mut tx).await?;
    owners_event(&tx, &seat, Action::ConversationDelete).record(&mut tx).await?;
    attempt.record(&mut tx, seat.member.0, Made::default()).await?;
    tx.commit().await?;
    wake.announce([seat.conversation.into(), Topic::FEED]);
    Ok(())
}

/// As of `time`, or now. It does nothing to one that is deleted or missing.
pub async fn mark_deleted(tx: &mut Tx, id: ConversationId, time: Option<DateTime<Utc>>) -> Result<()> {
    let marked = sqlx::query!(
        "UPDATE journal.conversations SET delete_time = coalesce($3, clock_timestamp())
         WHERE tenant_id = $1 AND id = $2 AND delete_time IS NULL",
        tx.tenant().0,
        id.0,
        time,
    );
    if marked.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(());
    }
    feed::WORK.push(tx, [feed::change(id)]).await
}

fn owners_event(tx: &Tx, seat: &Seat<Manage>, action: Action) -> Event {
    Event::new(tx, Actor::Member(seat.member), action, Resource::Conversation(seat.conversation))
}
