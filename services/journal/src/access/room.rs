//! The conversation (room) in which a caller acts, and what that room's profile allows.
//!
//! The profile keeps private data and the public web apart. A run in a Standard room cannot use an approved web search,
//! and a run in a General room sees nothing private.

use custody_proto::journal::v1::{AssistantProfile, Effect, ResourceKind};
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    store::{Tx, sql},
};

use super::{Bar, Denial, Verdict, conversation::Seat};
use crate::model::resource::Use;

/// The conversation in which a caller acts, if there is one, and its profile (Standard or General).
#[derive(Clone, Copy)]
pub struct Room {
    pub conversation: Option<ConversationId>,
    pub profile: AssistantProfile,
}

impl Room {
    pub const NONE: Self = Self { conversation: None, profile: AssistantProfile::Standard };

    pub fn of<A>(seat: &Seat<A>) -> Self {
        Self { conversation: Some(seat.conversation), profile: seat.profile }
    }

    pub fn is_general(self) -> bool {
        self.profile == AssistantProfile::General
    }

    /// Returns whether the room's profile allows using the conversation `id`. A General room may use only itself.
    pub(super) fn reaches(self, id: ConversationId) -> bool {
        !self.is_general() || self.conversation == Some(id)
    }
}

/// Checks that the room's profile allows the use. For an approved public search, returns the digest that the approval
/// is tied to, if any.
pub(super) async fn profile_allows(tx: &mut Tx, room: Room, asked: &Use) -> Verdict<Option<Vec<u8>>> {
    let kind = asked.target.kind;
    let id = asked.target.id;
    let mut approval = None;
    if kind == ResourceKind::Operation {
        let found = sql::query_scalar!(
            "SELECT digest FROM journal.public_searches WHERE tenant_id = $1 AND operation_id = $2",
            tx.tenant(),
            id,
        );
        approval = found.fetch_optional(&mut **tx).await?;
    }
    Ok(profile_rule(room, approval, asked)?)
}

/// Decides whether the room's profile allows the use. `approval` is `Some` if the resource is an approved public
/// search, and then holds the approved digest, if any.
pub(super) fn profile_rule(
    room: Room,
    approval: Option<Option<Vec<u8>>>,
    asked: &Use,
) -> Result<Option<Vec<u8>>, Denial> {
    let kind = asked.target.kind;
    let id = asked.target.id;
    if !room.is_general() {
        return if approval.is_some() { Err(Denial::OperationWithheld) } else { Ok(None) };
    }
    let allowed = match kind {
        ResourceKind::Conversation => room.reaches(ConversationId(id)),
        ResourceKind::ModelBinding => true,
        ResourceKind::Operation => {
            approval.is_some() && asked.effect == Effect::Read && asked.credential.is_none() && !asked.entered
        }
        ResourceKind::Unspecified
        | ResourceKind::Workspace
        | ResourceKind::Document
        | ResourceKind::Artifact
        | ResourceKind::Agent
        | ResourceKind::Prompt
        | ResourceKind::Collection
        | ResourceKind::Memories
        | ResourceKind::Library => false,
    };
    if allowed { Ok(approval.flatten()) } else { Err(Denial::General(Bar::Use(kind))) }
}
