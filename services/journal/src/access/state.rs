//! Who may use private state: its member, or a claim that acts for them in the run's own conversation.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    call::caller::Principal,
    input::ids::{ConversationId, MemberId},
    record::audit::Action,
    store::Tx,
};
use uuid::Uuid;

use super::{
    Denial, Permit, Read, Tried, Verdict, Write,
    claim::{self, Delegate},
    conversation::{self, Seat, Viewer},
    member, resource,
};
use crate::model::{directory::Directory, resource::Use};

/// A member who may use their own state in one conversation, or in none.
pub struct OwnState {
    pub member: MemberId,
    /// Nil for the state that is in no conversation.
    pub conversation: Uuid,
    /// The conversation's head, or 0.
    pub head: i64,
    pub claim: Option<Uuid>,
}

pub async fn read(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
) -> Result<Permit<OwnState, Read>> {
    Ok(match (principal, room) {
        (Principal::Member(caller), Some(id)) => {
            in_room(conversation::read(tenants, caller, id, Action::ConversationRead).await?)
        }
        (Principal::Member(caller), None) => in_no_room(member::begin_read(tenants, caller).await?),
        (Principal::Claim(claimant), _) => {
            Tried::ByClaim(claimant).decide(tenants, by_claim(claim::read(tenants, claimant).await?, room)).await?
        }
    })
}

/// Allows a write. In a conversation it holds that conversation's lock, so no entry is retracted or erased meanwhile.
pub async fn write(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
) -> Result<Permit<OwnState, Write>> {
    Ok(match (principal, room) {
        (Principal::Member(caller), Some(id)) => {
            in_room(conversation::write(tenants, caller, id, Action::ConversationRead).await?)
        }
        (Principal::Member(caller), None) => in_no_room(member::begin_write(tenants, caller, Action::MemberAct).await?),
        (Principal::Claim(claimant), _) => {
            Tried::ByClaim(claimant).decide(tenants, by_claim(claim::write(tenants, claimant).await?, room)).await?
        }
    })
}

fn in_room<Mode>(permit: Permit<Seat<Viewer>, Mode>) -> Permit<OwnState, Mode> {
    let (tx, seat) = permit.open();
    Permit::new(
        tx,
        seat.member,
        OwnState { member: seat.member, conversation: seat.conversation.0, head: seat.head, claim: None },
    )
}

fn in_no_room<Mode>((tx, member): (Tx, MemberId)) -> Permit<OwnState, Mode> {
    Permit::new(tx, member, OwnState { member, conversation: Uuid::nil(), head: 0, claim: None })
}

/// State can repeat any of its conversation, and what a worker puts there shapes later answers. So the grant must allow
/// both reading and writing that conversation.
async fn by_claim<Mode>(
    permit: Permit<Delegate, Mode>,
    named: Option<ConversationId>,
) -> Verdict<Permit<OwnState, Mode>> {
    let (mut tx, delegate) = permit.open();
    let room =
        delegate.room.conversation.filter(|room| named.is_none_or(|named| named == *room)).ok_or(Denial::NotGranted)?;
    let mut head = 0;
    for effect in [Effect::Read, Effect::Write] {
        let seat = resource::by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Conversation, room, effect)).await?;
        head = seat.map_or(head, |seat| seat.head);
    }
    Ok(Permit::new(
        tx,
        delegate.member,
        OwnState { member: delegate.member, conversation: room.0, head, claim: Some(delegate.claim) },
    ))
}
