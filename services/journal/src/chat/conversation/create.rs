//! Creating a conversation, and finding one by the id that its creator gave it.

use custody_proto::journal::v1::{AssistantProfile, ParticipantRole};
use custody_runtime::{
    Result,
    input::{
        ids::{self, ConversationId, MemberId},
        limits::Limits,
        metadata::{self, Metadata},
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Done, Made},
        sql,
    },
};

/// The `number` that a request records if the conversation was there already.
pub const EXISTED: i64 = 1;

/// What an owner says about a conversation.
pub struct Labels {
    pub title: Redacted<Authored>,
    /// A JSON object.
    pub metadata: Redacted<Authored>,
}

impl Labels {
    /// Checks and redacts a request's fields. It redacts them in the request too, so that its digest is not of a secret.
    pub fn parse(
        limits: &Limits,
        boundary: &Boundary<Authored>,
        title: &mut String,
        pairs: &mut Metadata,
    ) -> Result<Self> {
        metadata::check("metadata", pairs)?;
        let labels = Self {
            title: text::line(limits, boundary, "title", title)?,
            metadata: boundary.redact(&metadata::to_json(pairs)),
        };
        *title = labels.title.as_str().to_owned();
        *pairs = metadata::from_json(labels.metadata.as_str())?;
        Ok(labels)
    }
}

pub struct New<'a> {
    pub owner: MemberId,
    pub labels: &'a Labels,
    pub external_id: &'a str,
    pub profile: AssistantProfile,
    pub bound: Option<ConversationId>,
    /// Set for a fork. All the forks that descend from one conversation have the same.
    pub family: Option<uuid::Uuid>,
}

pub async fn get_or_create(tx: &mut Tx, new: New<'_>) -> Result<Done> {
    if let Some(id) = lock_external_id(tx, new.owner, new.external_id).await? {
        return Ok(Made { number: EXISTED, ..Made::id(id) }.into());
    }
    let (id, event) = insert(tx, new).await?;
    Ok(Done::with(event).made(Made::id(id)))
}

/// Returns the member's conversation that has this external id.
pub async fn find(tx: &mut Tx, member: MemberId, external_id: &str) -> Result<Option<ConversationId>> {
    let found = sql::query_scalar!(
        "SELECT conversation_id FROM journal.grants
         WHERE tenant_id = $1 AND member_id = $2 AND external_id = $3 AND external_id <> ''
           AND coalesce(activity_time, busy_time) IS NOT NULL",
        tx.tenant(),
        member,
        external_id.as_bytes(),
    );
    Ok(found.fetch_optional(&mut **tx).await?.map(ConversationId))
}

/// Finds the conversation that has this external id, and keeps anyone else from making one until `tx` ends.
pub async fn lock_external_id(tx: &mut Tx, member: MemberId, external_id: &str) -> Result<Option<ConversationId>> {
    if external_id.is_empty() {
        return Ok(None);
    }
    tx.lock(ids::hashed(&[b"external id", member.0.as_bytes(), external_id.as_bytes()])).await?;
    find(tx, member, external_id).await
}

/// Inserts a conversation with its owner, and returns its id and its audit event.
pub async fn insert(
    tx: &mut Tx,
    New { owner, labels, external_id, profile, bound, family }: New<'_>,
) -> Result<(ConversationId, Event)> {
    let made = sql::query_scalar!(
        "WITH made AS (INSERT INTO journal.conversations (owner_id, title, metadata, rules_version, profile, bound_id, family)
                       VALUES ($1, $2, $3::text::jsonb, $4, $5, $6, $9) RETURNING id)
         INSERT INTO journal.grants (conversation_id, member_id, role, external_id) SELECT id, $1, $7, $8 FROM made
         RETURNING conversation_id",
        owner,
        labels.title.as_str(),
        labels.metadata.as_str(),
        labels.title.rules_version(),
        profile as i32,
        bound,
        ParticipantRole::Owner as i32,
        external_id.as_bytes(),
        family,
    );
    let id = ConversationId(made.fetch_one(&mut **tx).await?);
    Ok((id, Event::new(tx, Actor::Member(owner), Action::ConversationCreate, Resource::Conversation(id))))
}
