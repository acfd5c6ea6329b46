//! Who may use private state: its member, or a claim that acts for them in the run's own conversation.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    call::caller::{Caller, Principal},
    input::ids::{ConversationId, MemberId},
    record::audit::{Action, Resource},
};
use uuid::Uuid;

use super::{
    Denial, Permit, Read, Tried, Verdict, Write,
    claim::{self, Delegate},
    conversation::Viewer,
    resource, sources, standing,
};
use crate::model::{self, directory::Directory, resource::Use};

/// A member who may use their own state in one conversation, or in none.
pub struct OwnState {
    pub member: MemberId,
    /// Nil for the state that is in no conversation.
    pub conversation: Uuid,
    /// The conversation's head, or 0.
    pub head: i64,
    pub claim: Option<Uuid>,
    /// The revision of the tenant's redaction policy, if the decision happened to read it.
    pub redaction_revision: Option<i32>,
}

/// Allows a listing of spaces.
pub async fn list(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
) -> Result<Permit<OwnState, Read>> {
    match principal {
        Principal::Member(caller) => by_member(tenants, caller, room, false).await,
        Principal::Claim(claimant) => {
            Tried::ByClaim(claimant).decide(tenants, by_claim(claim::read(tenants, claimant).await?, room)).await
        }
    }
}

/// Allows a read of one space. A claim takes on the space's sources first, since its worker can then repeat them.
pub async fn read(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
    space: &str,
) -> Result<Permit<OwnState, Read>> {
    let (mut tx, own) = list(tenants, principal, room).await?.open();
    if let Some(claim) = own.claim
        && sources::inherit(&mut tx, claim, own.member, own.conversation, space).await?
    {
        tx.commit().await?;
        tx = tenants.begin(principal.tenant()).await?;
    }
    Ok(Permit::new(tx, own.member, own))
}

/// Allows a write. In a conversation it holds that conversation's lock, so no entry is retracted or erased meanwhile.
pub async fn write(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
) -> Result<Permit<OwnState, Write>> {
    match principal {
        Principal::Member(caller) => by_member(tenants, caller, room, true).await,
        Principal::Claim(claimant) => {
            Tried::ByClaim(claimant).decide(tenants, by_claim(claim::write(tenants, claimant).await?, room)).await
        }
    }
}

/// A framework calls several times in each step, so this decides in one exchange, in a transaction that keeps its plans.
async fn by_member<Mode>(
    tenants: &Directory,
    caller: &Caller,
    room: Option<ConversationId>,
    locks: bool,
) -> Result<Permit<OwnState, Mode>> {
    let conversation = room.unwrap_or(ConversationId(Uuid::nil()));
    let decision = async {
        loop {
            let mut tx = tenants.begin_by_index(&caller.tenant).await?;
            let asked = (&caller.subject, conversation);
            let (standing, redaction_revision) = match locks {
                true => standing::lock_with_revision(&mut tx, asked)
                    .await
                    .map(|(standing, revision)| (standing, Some(revision)))?,
                false => (standing::read(&mut tx, asked).await?, None),
            };
            let (member, head) = match (room, standing.member) {
                (Some(_), _) => standing.seat::<Viewer>().map(|seat| (seat.member, seat.head))?,
                (None, Some(_)) if standing.suspended => return Err(Denial::Suspended.into()),
                (None, Some(member)) => (member, 0),
                (None, None) => {
                    // A member's first call creates the member.
                    model::member::ensure(&mut tx, &caller.subject).await?;
                    tx.commit().await?;
                    continue;
                }
            };
            return Ok(Permit::new(
                tx,
                member,
                OwnState { member, conversation: conversation.0, head, claim: None, redaction_revision },
            ));
        }
    };
    let tried = match room {
        Some(id) => Tried::ByMember(caller, Action::ConversationRead, Resource::Conversation(id)),
        None => Tried::ByMember(caller, Action::MemberAct, Resource::Tenant),
    };
    tried.decide(tenants, decision).await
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
        OwnState {
            member: delegate.member,
            conversation: room.0,
            head,
            claim: Some(delegate.claim),
            redaction_revision: None,
        },
    ))
}
