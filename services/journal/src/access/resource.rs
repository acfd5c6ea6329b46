//! One use of one resource. The profile, the grant and the member's own access must all allow it.

use custody_proto::journal::v1::{AssistantProfile, Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    audit::{Action, Resource},
    caller::{Caller, Claimant, Principal},
    ids::{ConversationId, MemberId},
    names::Subject,
    store::Tx,
};

use super::{
    Bar, Contribute, Denial, Permit, Read, Seat, Tried, Verdict,
    claim::{self, Delegate},
    conversation,
};
use crate::{Journal, entry::Batch, resource::Use};

/// Where a use takes place.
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

    /// Whether the profile lets it use this conversation.
    pub(super) fn reaches(self, id: ConversationId) -> bool {
        !self.is_general() || self.conversation == Some(id)
    }
}

pub struct UsePermit {
    pub tx: Tx,
    pub member: MemberId,
    pub delegate: Option<Delegate>,
    /// If the resource is a conversation or a workspace.
    seat: Option<Seat<Read>>,
}

impl UsePermit {
    pub fn head(&self) -> i64 {
        self.seat.as_ref().map_or(0, |seat| seat.head)
    }
}

/// `room` is where a member says that the use takes place. `action` is what a member's denial records.
pub async fn check(
    journal: &Journal,
    principal: &Principal,
    room: Option<ConversationId>,
    asked: &Use,
    action: Action,
) -> Result<UsePermit> {
    let tried = Tried::by(principal, action, room.map_or(Resource::Tenant, Resource::Conversation));
    let decision = async {
        match principal {
            Principal::Member(caller) => by_member(journal, caller, room, asked).await,
            Principal::Claim(claimant) => {
                let mut tx = journal.tenants.begin(&claimant.tenant).await?;
                let delegate = claim::verify(&mut tx, claimant).await?;
                let seat = by_claim(&mut tx, &delegate, asked).await?;
                Ok(UsePermit { tx, member: delegate.member, delegate: Some(delegate), seat })
            }
        }
    };
    tried.decide(journal, decision).await
}

/// A read of a conversation, by a member or a claim.
pub async fn read(journal: &Journal, principal: &Principal, id: ConversationId) -> Result<Permit<Read>> {
    let asked = Use::of(ResourceKind::Conversation, id, Effect::Read);
    let UsePermit { tx, seat, .. } = check(journal, principal, Some(id), &asked, Action::ConversationRead).await?;
    Ok(Permit { tx, seat: seat.ok_or_else(|| Error::internal("a conversation's use has no seat"))? })
}

/// A claim's append, apart from the locks, which `claim::still_live` sees to. Also returns the head.
pub async fn append(
    journal: &Journal,
    claimant: &Claimant,
    id: ConversationId,
    batch: &Batch,
) -> Result<(Delegate, i64)> {
    let decision = async {
        let mut tx = journal.tenants.begin(&claimant.tenant).await?;
        let delegate = claim::verify(&mut tx, claimant).await?;
        let seat = by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Conversation, id, Effect::Write)).await?;
        if batch.retracts() {
            return Err(Denial::NotGranted.into());
        }
        for target in batch.attachments.iter().cloned() {
            by_claim(&mut tx, &delegate, &Use { target, effect: Effect::Read, credential: None }).await?;
        }
        Ok((delegate, seat.map_or(0, |seat| seat.head)))
    };
    Tried::ByClaim(claimant).decide(journal, decision).await
}

async fn by_member(
    journal: &Journal,
    caller: &Caller,
    room: Option<ConversationId>,
    asked: &Use,
) -> Verdict<UsePermit> {
    let (mut tx, member, in_room) = match room {
        Some(id) => {
            let mut tx = journal.tenants.begin(&caller.tenant).await?;
            let seat = conversation::seat::<Read>(&mut tx, &caller.subject, id).await?;
            (tx, seat.member, Some(seat))
        }
        None => {
            let permit = super::act(journal, caller).await?;
            (permit.tx, permit.member, None)
        }
    };
    let room = in_room.as_ref().map_or(Room::NONE, Room::of);
    same(profile_allows(&mut tx, room, asked).await?, &asked.target.digest)?;
    let seat = member_may(&mut tx, &caller.subject, room, asked, in_room).await?;
    Ok(UsePermit { tx, member, delegate: None, seat })
}

/// A conversation's seat ends at the revision that the grant states.
pub async fn by_claim(tx: &mut Tx, delegate: &Delegate, asked: &Use) -> Verdict<Option<Seat<Read>>> {
    let approved_digest = profile_allows(tx, delegate.room, asked).await?;
    let found = sqlx::query!(
        "SELECT revision, digest FROM journal.allowances
         WHERE tenant_id = $1 AND grant_id = $2 AND kind = $3 AND resource_id = $4 AND effect = $5
           AND credential_id IS NOT DISTINCT FROM $6",
        tx.tenant().0,
        delegate.grant,
        asked.target.kind as i32,
        asked.target.id,
        asked.effect as i32,
        asked.credential,
    );
    let granted = found.fetch_optional(&mut **tx).await?.ok_or(Denial::NotGranted)?;
    let mut seat = member_may(tx, &delegate.subject, delegate.room, asked, None).await?;
    match &mut seat {
        Some(seat) => seat.head = seat.head.min(granted.revision.unwrap_or(i64::MAX)),
        None => same(granted.revision, &asked.target.revision)?,
    }
    same(granted.digest, &asked.target.digest)?;
    same(approved_digest, &asked.target.digest)?;
    Ok(seat)
}

/// Refuses a grant of what could not be used even now. Each use is still decided when it comes.
pub async fn may_grant(tx: &mut Tx, subject: &Subject, room: Room, uses: &[Use]) -> Verdict<()> {
    for granted in uses {
        profile_allows(tx, room, granted).await?;
        member_may(tx, subject, room, granted, None).await?;
    }
    Ok(())
}

/// The room of a task's runs.
pub async fn task_room(tx: &mut Tx, subject: &Subject, id: Option<ConversationId>) -> Verdict<Room> {
    let Some(id) = id else { return Ok(Room::NONE) };
    let room = Room::of(&conversation::seat::<Contribute>(tx, subject, id).await?);
    if room.is_general() { Err(Denial::General(Bar::Task).into()) } else { Ok(room) }
}

/// Returns the digest that an approval ties the resource to.
async fn profile_allows(tx: &mut Tx, room: Room, asked: &Use) -> Verdict<Option<Vec<u8>>> {
    let (kind, id, mut approval) = (asked.target.kind, asked.target.id, None);
    if kind == ResourceKind::Operation {
        let found = sqlx::query_scalar!(
            "SELECT digest FROM journal.public_searches WHERE tenant_id = $1 AND operation_id = $2",
            tx.tenant().0,
            id,
        );
        approval = found.fetch_optional(&mut **tx).await?;
    }
    if !room.is_general() {
        return if approval.is_some() { Err(Denial::OperationWithheld.into()) } else { Ok(None) };
    }
    let allowed = match kind {
        ResourceKind::Conversation => room.reaches(ConversationId(id)),
        ResourceKind::ModelBinding => true,
        ResourceKind::Operation => approval.is_some() && asked.effect == Effect::Read && asked.credential.is_none(),
        ResourceKind::Unspecified
        | ResourceKind::Workspace
        | ResourceKind::Document
        | ResourceKind::Artifact
        | ResourceKind::Agent => false,
    };
    if allowed { Ok(approval.flatten()) } else { Err(Denial::General(Bar::Use(kind)).into()) }
}

/// Decides about the resources that the journal holds. `known` is a seat that this decision has already read.
async fn member_may(
    tx: &mut Tx,
    subject: &Subject,
    room: Room,
    asked: &Use,
    known: Option<Seat<Read>>,
) -> Verdict<Option<Seat<Read>>> {
    let (kind, id) = (asked.target.kind, ConversationId(asked.target.id));
    if !matches!(kind, ResourceKind::Conversation | ResourceKind::Workspace) {
        return Ok(None);
    }
    let seat = match known {
        Some(seat) if seat.conversation == id => seat,
        _ => conversation::seat::<Read>(tx, subject, id).await?,
    };
    let is_general = Room::of(&seat).is_general();
    if kind == ResourceKind::Workspace && is_general {
        return Err(Denial::General(Bar::Use(kind)).into());
    }
    if kind == ResourceKind::Conversation && asked.effect == Effect::Write {
        seat.suffices_for::<Contribute>()?;
        // What is written there can go on to the public web.
        if is_general && room.conversation != Some(id) {
            return Err(Denial::General(Bar::WriteFromOutside).into());
        }
    }
    Ok(Some(seat))
}

fn same<T: PartialEq>(stated: Option<T>, current: &Option<T>) -> Result<(), Denial> {
    if stated.is_none() || stated == *current { Ok(()) } else { Err(Denial::OtherRevision) }
}
