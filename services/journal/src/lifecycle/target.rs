//! What an order or a hold is about.

use custody_proto::{
    fleet::v1::ParcelKind,
    journal::v1::{self as pb, target::Target as Given},
};
use custody_redact::Policy;
use custody_runtime::{
    Error, Reason, Result,
    input::{
        ids::{self, ConversationId, ItemId, MemberId},
        names::Subject,
    },
    record::audit::Resource,
    store::{Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use crate::model::member;

const MOST_ENTRIES: usize = 1000;
const REFERENCE_BYTES: usize = 128;

#[derive(Clone, PartialEq)]
pub enum Target {
    Tenant,
    Member(Uuid),
    Conversation(Uuid),
    /// A conversation, and its entries' sequences and ids.
    Entries(Uuid, Vec<i64>, Vec<Uuid>),
    Item(Uuid),
}

impl Target {
    /// Resolves a request's target and checks that it exists. One that is deleted or cleaned up is found too.
    pub async fn find(tx: &mut Tx, given: Option<pb::Target>) -> Result<Self> {
        let target = match given.and_then(|given| given.target) {
            Some(Given::MemberSubject(subject)) => {
                let found = member::find(tx, &Subject::parse("target.member_subject", &subject)?).await?;
                Self::Member(found.map(|member| member.0).unwrap_or_default())
            }
            Some(Given::Entries(chosen)) => return entries(tx, chosen).await,
            other => Self::read(other)?,
        };
        let exists = sql::query_scalar!(
            r#"SELECT ARRAY[EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $2),
                            EXISTS (SELECT FROM journal.conversations WHERE tenant_id = $1 AND id = $2),
                            EXISTS (SELECT FROM journal.items WHERE tenant_id = $1 AND id = $2)] AS "exists!""#,
            tx.tenant(),
            target.id(tx),
        );
        let (reason, noun, clean_up) = match (&target, &exists.fetch_one(&mut **tx).await?[..]) {
            (Self::Member(_), [false, _, _]) => (Reason::MemberNotFound, "member", None),
            (Self::Conversation(_), [_, false, _]) => {
                (Reason::ConversationNotFound, "conversation", Some(ParcelKind::ExpiredConversations))
            }
            (Self::Item(_), [_, _, false]) => (Reason::ItemNotFound, "item", Some(ParcelKind::ExpiredItems)),
            _ => return Ok(target),
        };
        if may_have_left_traces(tx, target.id(tx), clean_up).await? {
            return Ok(target);
        }
        Err(Error::new(reason, format!("the tenant has no such {noun}; it may have been erased already")))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::read(pb::Target::decode(bytes).map_err(|_| Error::internal("a target is unreadable"))?.target)
    }

    pub fn read(given: Option<Given>) -> Result<Self> {
        Ok(match given {
            Some(Given::Tenant(true)) => Self::Tenant,
            Some(Given::MemberId(id)) => Self::Member(ids::parse("target.member_id", &id)?),
            Some(Given::ConversationId(id)) => Self::Conversation(ids::parse("target.conversation_id", &id)?),
            Some(Given::ItemId(id)) => Self::Item(ids::parse("target.item_id", &id)?),
            Some(Given::Entries(pb::ChosenEntries { conversation_id, sequences, entry_ids })) => Self::Entries(
                ids::parse("conversation_id", &conversation_id)?,
                sequences,
                ids::parse_all("entry_ids", &entry_ids)?,
            ),
            _ => return Err(Error::invalid("target", "is required")),
        })
    }

    pub fn to_proto(&self) -> pb::Target {
        let target = match self {
            Self::Tenant => Given::Tenant(true),
            Self::Member(id) => Given::MemberId(id.to_string()),
            Self::Conversation(id) => Given::ConversationId(id.to_string()),
            Self::Item(id) => Given::ItemId(id.to_string()),
            Self::Entries(id, sequences, entries) => Given::Entries(pb::ChosenEntries {
                conversation_id: id.to_string(),
                sequences: sequences.clone(),
                entry_ids: ids::texts(entries),
            }),
        };
        pb::Target { target: Some(target) }
    }

    /// Returns the target's id. For entries, that is their conversation's id.
    pub fn id(&self, tx: &Tx) -> Uuid {
        match self {
            Self::Tenant => tx.tenant().0,
            Self::Member(id) | Self::Conversation(id) | Self::Entries(id, ..) | Self::Item(id) => *id,
        }
    }

    pub fn member(&self) -> Option<Uuid> {
        if let Self::Member(id) = self { Some(*id) } else { None }
    }

    pub fn resource(&self) -> Resource {
        match *self {
            Self::Tenant => Resource::Tenant,
            Self::Member(id) => Resource::Member(MemberId(id)),
            Self::Conversation(id) | Self::Entries(id, ..) => Resource::Conversation(ConversationId(id)),
            Self::Item(id) => Resource::Item(ItemId(id)),
        }
    }
}

async fn entries(tx: &mut Tx, mut chosen: pb::ChosenEntries) -> Result<Target> {
    let conversation = ids::parse("target.entries.conversation_id", &chosen.conversation_id)?;
    chosen.sequences.sort_unstable();
    chosen.sequences.dedup();
    if !(1..=MOST_ENTRIES).contains(&chosen.sequences.len()) {
        return Err(Error::invalid("target.entries.sequences", "must be from 1 to 1,000"));
    }
    let found = sql::query_scalar!(
        "SELECT id FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3) ORDER BY sequence",
        tx.tenant(),
        conversation,
        &chosen.sequences,
    );
    let found = found.fetch_all(&mut **tx).await?;
    let is_cleaned_up =
        found.is_empty() && may_have_left_traces(tx, conversation, Some(ParcelKind::ExpiredConversations)).await?;
    if found.len() < chosen.sequences.len() && !is_cleaned_up {
        return Err(Error::new(
            Reason::ConversationNotFound,
            "the tenant has no conversation with all of those entries",
        ));
    }
    Ok(Target::Entries(conversation, chosen.sequences, found))
}

/// Returns whether something that is gone may still have rows that were derived from it. That is so if a clean-up
/// removed it, since a clean-up leaves derived rows that were published. It is also so if its tombstone has no parcel
/// kind: such a tombstone is from an older release, whose erasures missed some derived rows.
async fn may_have_left_traces(tx: &mut Tx, id: Uuid, clean_up: Option<ParcelKind>) -> Result<bool> {
    let found = sql::query!(
        "SELECT id FROM journal.erased WHERE tenant_id = $1 AND id = $2 AND coalesce(subject = $3, true)",
        tx.tenant(),
        id,
        clean_up.map(ParcelKind::word).unwrap_or_default(),
    );
    Ok(found.fetch_optional(&mut **tx).await?.is_some())
}

/// Checks the free-form reference of an order or a hold. It is kept for good, so it must hold nothing personal.
pub fn check_reference(reference: &str) -> Result<()> {
    if reference.len() > REFERENCE_BYTES || !reference.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid("reference", "must be at most 128 visible ASCII characters, with no space"));
    }
    if !Policy::all_kinds().redact(reference).findings().is_empty() {
        return Err(Error::invalid("reference", "is kept for good, so it must hold nothing personal or secret"));
    }
    Ok(())
}
