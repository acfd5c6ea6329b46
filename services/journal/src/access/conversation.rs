//! What a member may do in one conversation.

use std::marker::PhantomData;

use custody_proto::journal::v1::{AssistantProfile, ParticipantRole};
use custody_runtime::{
    Result,
    call::caller::Caller,
    input::{
        ids::{ConversationId, MemberId},
        names::Subject,
    },
    record::audit::{Action, Resource},
    store::{Tx, requests::Attempt},
};

use super::{
    Bar, Denial, Parting, Permit, Read, Tried, Verdict, Write,
    standing::{self, Asked, Standing},
};
use crate::model::{directory::Directory, retention};

/// The least role in a conversation that an operation needs.
pub trait Need {
    const LEAST: ParticipantRole;
}

pub enum Viewer {}
pub enum Contributor {}
pub enum Owner {}

impl Need for Viewer {
    const LEAST: ParticipantRole = ParticipantRole::Viewer;
}
impl Need for Contributor {
    const LEAST: ParticipantRole = ParticipantRole::Contributor;
}
impl Need for Owner {
    const LEAST: ParticipantRole = ParticipantRole::Owner;
}

/// The participation of a member who is not suspended, in a conversation where they have at least the role `A`.
pub struct Seat<A> {
    pub member: MemberId,
    pub conversation: ConversationId,
    pub role: ParticipantRole,
    pub profile: AssistantProfile,
    /// The conversation's head (the sequence of its last entry) when access was decided. A reader must not read past
    /// it.
    pub head: i64,
    /// False for a worker whose answer others can read, who then gets only what every participant does.
    pub(super) reads_own: bool,
    need: PhantomData<A>,
}

impl<A> Seat<A> {
    /// Returns the member whose tool payloads and private parts may be read.
    pub fn reader(&self) -> Option<MemberId> {
        self.reads_own.then_some(self.member)
    }

    pub(super) fn suffices_for<B: Need>(&self) -> Result<(), Denial> {
        let needed = if B::LEAST == ParticipantRole::Owner { "the owner" } else { "a contributor or the owner" };
        if self.role < B::LEAST { Err(Denial::RoleTooLow { needed }) } else { Ok(()) }
    }
}

impl Seat<Contributor> {
    pub fn may_add(&self, private_part: Option<Bar>) -> Result<(), Denial> {
        let barred = private_part.filter(|_| self.profile == AssistantProfile::General);
        barred.map_or(Ok(()), |bar| Err(Denial::General(bar)))
    }

    pub fn may_retract(&self, author: MemberId) -> Result<(), Denial> {
        if author == self.member || self.role == ParticipantRole::Owner { Ok(()) } else { Err(Denial::NotTheAuthor) }
    }
}

/// Allows a read by a participant who has at least the role `A`.
pub async fn read<A: Need>(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
    action: Action,
) -> Result<Permit<Seat<A>, Read>> {
    let mut tx = tenants.begin(&caller.tenant).await?;
    let standing = standing::read(&mut tx, (&caller.subject, id)).await?;
    settle(tenants, caller, tx, standing, action).await
}

/// Checks access again for a watch that is already open. A denial is not audited, since the event would show who had
/// access and was present.
pub async fn read_again(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
) -> Result<Permit<Seat<Viewer>, Read>> {
    let mut tx = tenants.begin(&caller.tenant).await?;
    let seat = standing::read(&mut tx, (&caller.subject, id)).await?.seat().map_err(Denial::error)?;
    Ok(Permit::new(tx, seat.member, seat))
}

/// Allows a write by a participant who has at least the role `A`.
pub async fn write<A: Need>(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
    action: Action,
) -> Result<Permit<Seat<A>, Write>> {
    let (tx, standing) = locked_standing(tenants, caller, id).await?;
    settle(tenants, caller, tx, standing, action).await
}

/// Allows the caller to leave the conversation.
pub async fn leave(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
    attempt: Attempt,
) -> Result<Parting<Seat<Viewer>>> {
    part(tenants, caller, id, Action::ConversationLeave, attempt).await
}

/// Allows the owner to delete the conversation, unless the tenant's retention policy forbids that.
pub async fn delete(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
    attempt: Attempt,
) -> Result<Parting<Seat<Owner>>> {
    let action = Action::ConversationDelete;
    let mut decided = part(tenants, caller, id, action, attempt).await?;
    if let Parting::Allowed(permit) = &mut decided
        && retention::load(permit.tx()).await?.forbids_conversation_deletion
    {
        drop(decided);
        return Tried::ByMember(caller, action, Resource::Conversation(id))
            .deny(tenants, Denial::DeletionForbidden)
            .await;
    }
    Ok(decided)
}

async fn part<A: Need>(
    tenants: &Directory,
    caller: &Caller,
    id: ConversationId,
    action: Action,
    attempt: Attempt,
) -> Result<Parting<Seat<A>>> {
    let (mut tx, standing) = locked_standing(tenants, caller, id).await?;
    if let Some(member) = standing.member.filter(|_| !standing.suspended)
        && let Some(made) = attempt.earlier(&mut tx, member).await?
    {
        return Ok(Parting::Repeat(made));
    }
    settle(tenants, caller, tx, standing, action).await.map(Parting::allowed)
}

/// Takes the locks for many appends, and decides for each whether its author is a contributor. Returns one decision for
/// each of `asked`, and the revision of the tenant's redaction policy.
pub async fn contributors(tx: &mut Tx, asked: &[Asked<'_>]) -> Result<(Vec<Result<Seat<Contributor>, Denial>>, i32)> {
    let (standings, revision) = standing::lock_all(tx, asked).await?;
    Ok((standings.iter().map(Standing::seat).collect(), revision))
}

async fn settle<A: Need, Mode>(
    tenants: &Directory,
    caller: &Caller,
    tx: Tx,
    standing: Standing,
    action: Action,
) -> Result<Permit<Seat<A>, Mode>> {
    let tried = Tried::ByMember(caller, action, Resource::Conversation(standing.conversation));
    let decision = async move {
        let seat = standing.seat()?;
        Ok(Permit::new(tx, seat.member, seat))
    };
    tried.decide(tenants, decision).await
}

/// Checks that the member has at least the role `A`, as one step of a larger decision. It takes no lock and audits
/// nothing.
pub(super) async fn seat<A: Need>(tx: &mut Tx, subject: &Subject, id: ConversationId) -> Verdict<Seat<A>> {
    Ok(standing::read(tx, (subject, id)).await?.seat()?)
}

/// Locks the member and the conversation, and then checks that the member has at least the role `A`.
pub(super) async fn locked_seat<A: Need>(tx: &mut Tx, subject: &Subject, id: ConversationId) -> Verdict<Seat<A>> {
    Ok(standing::lock(tx, (subject, id)).await?.seat()?)
}

impl Standing {
    pub(super) fn seat<A: Need>(&self) -> Result<Seat<A>, Denial> {
        if self.suspended {
            return Err(Denial::Suspended);
        }
        let (member, (role, profile, head)) = self.member.zip(self.place).ok_or(Denial::NotParticipant)?;
        let seat =
            Seat { member, conversation: self.conversation, role, profile, head, reads_own: true, need: PhantomData };
        seat.suffices_for::<A>().map(|()| seat)
    }
}

async fn locked_standing(tenants: &Directory, caller: &Caller, id: ConversationId) -> Result<(Tx, Standing)> {
    let mut tx = tenants.begin(&caller.tenant).await?;
    let standing = standing::lock(&mut tx, (&caller.subject, id)).await?;
    Ok((tx, standing))
}
