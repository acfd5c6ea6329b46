//! What a member may do in one conversation.

use std::marker::PhantomData;

use custody_proto::journal::v1::{AssistantProfile, ParticipantRole};
use custody_runtime::{
    Result,
    audit::{Action, Resource},
    caller::Caller,
    ids::{ConversationId, MemberId},
    names::Subject,
    store::{Tx, requests::Attempt},
};

use super::{
    Bar, Denial, Tried, Verdict,
    standing::{self, Asked, Standing},
};
use crate::{Journal, lifecycle::retention};

pub trait Need {
    const LEAST: ParticipantRole;
}

pub struct Read;
pub struct Leave;
pub struct Contribute;
pub struct Manage;

impl Need for Read {
    const LEAST: ParticipantRole = ParticipantRole::Viewer;
}
impl Need for Leave {
    const LEAST: ParticipantRole = ParticipantRole::Viewer;
}
impl Need for Contribute {
    const LEAST: ParticipantRole = ParticipantRole::Contributor;
}
impl Need for Manage {
    const LEAST: ParticipantRole = ParticipantRole::Owner;
}

/// An active member's place in a conversation, which allows them `A`.
pub struct Seat<A> {
    pub member: MemberId,
    pub conversation: ConversationId,
    pub role: ParticipantRole,
    pub profile: AssistantProfile,
    /// The head at the instant of the decision. A reader must stop here.
    pub head: i64,
    need: PhantomData<A>,
}

impl<A> Seat<A> {
    pub(super) fn suffices_for<B: Need>(&self) -> Result<(), Denial> {
        let needed = if B::LEAST == ParticipantRole::Owner { "the owner" } else { "a contributor or the owner" };
        if self.role < B::LEAST { Err(Denial::RoleTooLow { needed }) } else { Ok(()) }
    }
}

impl Seat<Contribute> {
    pub fn may_add(&self, private_part: Option<Bar>) -> Result<(), Denial> {
        let barred = private_part.filter(|_| self.profile == AssistantProfile::General);
        barred.map_or(Ok(()), |bar| Err(Denial::General(bar)))
    }

    pub fn may_retract(&self, author: MemberId) -> Result<(), Denial> {
        if author == self.member || self.role == ParticipantRole::Owner { Ok(()) } else { Err(Denial::NotTheAuthor) }
    }
}

pub struct Permit<A> {
    pub tx: Tx,
    pub seat: Seat<A>,
}

/// Decides with no lock, which is enough for a read. `action` is what a denial records.
pub async fn check<A: Need>(
    journal: &Journal,
    caller: &Caller,
    id: ConversationId,
    action: Action,
) -> Result<Permit<A>> {
    let mut tx = journal.tenants.begin(&caller.tenant).await?;
    let standing = standing::read(&mut tx, (&caller.subject, id)).await?;
    settle(journal, caller, tx, standing, action).await
}

/// For an open watch. Its end is not audited: the event would show who had access, and was present.
pub async fn recheck(journal: &Journal, caller: &Caller, id: ConversationId) -> Result<Permit<Read>> {
    let mut tx = journal.tenants.begin(&caller.tenant).await?;
    let seat = standing::read(&mut tx, (&caller.subject, id)).await?.seat().map_err(Denial::error)?;
    Ok(Permit { tx, seat })
}

/// Decides under the locks, for a write.
pub async fn change<A: Need>(
    journal: &Journal,
    caller: &Caller,
    id: ConversationId,
    action: Action,
) -> Result<Permit<A>> {
    let (tx, standing) = locked_standing(journal, caller, id).await?;
    settle(journal, caller, tx, standing, action).await
}

/// As `change`, for a write that ends the caller's own access. `None` if it is a repeat.
pub async fn end<A: Need>(
    journal: &Journal,
    caller: &Caller,
    id: ConversationId,
    action: Action,
    attempt: Attempt,
) -> Result<Option<Permit<A>>> {
    let (mut tx, standing) = locked_standing(journal, caller, id).await?;
    if let (Some(member), false) = (standing.member, standing.suspended)
        && attempt.earlier(&mut tx, member.0).await?.is_some()
    {
        return Ok(None);
    }
    let mut permit = settle(journal, caller, tx, standing, action).await?;
    if action == Action::ConversationDelete && retention::load(&mut permit.tx).await?.forbids_conversation_deletion {
        drop(permit);
        let tried = Tried::ByMember(caller, action, Resource::Conversation(id));
        return tried.decide(journal, async { Err(Denial::DeletionForbidden.into()) }).await;
    }
    Ok(Some(permit))
}

/// Decides many appends under the locks, in the order asked. The revision of the tenant's redaction policy comes with them.
pub async fn contributors(tx: &mut Tx, asked: &[Asked<'_>]) -> Result<(Vec<Result<Seat<Contribute>, Denial>>, i32)> {
    let (standings, revision) = standing::lock_all(tx, asked).await?;
    Ok((standings.iter().map(Standing::seat).collect(), revision))
}

async fn settle<A: Need>(
    journal: &Journal,
    caller: &Caller,
    tx: Tx,
    standing: Standing,
    action: Action,
) -> Result<Permit<A>> {
    let tried = Tried::ByMember(caller, action, Resource::Conversation(standing.conversation));
    tried.decide(journal, async move { Ok(Permit { seat: standing.seat()?, tx }) }).await
}

/// One step of a larger decision.
pub(super) async fn seat<A: Need>(tx: &mut Tx, subject: &Subject, id: ConversationId) -> Verdict<Seat<A>> {
    Ok(standing::read(tx, (subject, id)).await?.seat()?)
}

/// As `seat`, under the locks.
pub(super) async fn locked_seat<A: Need>(tx: &mut Tx, subject: &Subject, id: ConversationId) -> Verdict<Seat<A>> {
    Ok(standing::lock(tx, (subject, id)).await?.seat()?)
}

impl Standing {
    fn seat<A: Need>(&self) -> Result<Seat<A>, Denial> {
        if self.suspended {
            return Err(Denial::Suspended);
        }
        let (member, (role, profile, head)) = self.member.zip(self.place).ok_or(Denial::NotParticipant)?;
        let seat = Seat { member, conversation: self.conversation, role, profile, head, need: PhantomData };
        seat.suffices_for::<A>().map(|()| seat)
    }
}

async fn locked_standing(journal: &Journal, caller: &Caller, id: ConversationId) -> Result<(Tx, Standing)> {
    let mut tx = journal.tenants.begin(&caller.tenant).await?;
    let standing = standing::lock(&mut tx, (&caller.subject, id)).await?;
    Ok((tx, standing))
}
