//! Decides whether a caller may read, write or invoke one resource, which the code calls a `Use`. The room's profile
//! (Standard or General), the run's grant and the member's own access must all allow it.

use std::collections::HashSet;

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    call::caller::{Caller, Claimant, Principal},
    input::{
        ids::{ConversationId, MemberId, ProjectId},
        names::Subject,
    },
    record::audit::{Action, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{
    Bar, Denial, Permit, Read, Refusal, Tried, Verdict, audience,
    claim::{self, Delegate},
    conversation::{self, Contributor, Seat, Viewer},
    item, member, project,
    room::{Room, profile_allows},
};
use crate::model::{
    self,
    directory::Directory,
    resource::{Target, Use},
};

/// Evidence that a member, or a claim acting for that member, may read, write or invoke the resource that they asked
/// for.
pub struct Usable {
    pub member: MemberId,
    pub delegate: Option<Delegate>,
    /// The credential that a claim's grant names for the use, if the claim left the choice to the grant.
    pub granted_credential: Option<Uuid>,
    /// Whether a member could make the same use with a credential of theirs.
    pub allows_own_credential: bool,
    /// The member's participation in the conversation, if the resource is a conversation or a workspace.
    seat: Option<Seat<Viewer>>,
}

impl Usable {
    pub fn head(&self) -> i64 {
        self.seat.as_ref().map_or(0, |seat| seat.head)
    }
}

/// Allows the caller to read, write or invoke one resource, as `asked` says. `room` is the conversation in which a
/// member says that they are acting. `action` is what the trail records if a member is denied.
pub async fn check(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
    asked: &Use,
    action: Action,
) -> Result<Permit<Usable, Read>> {
    let decision = async {
        let Entered { mut tx, member, subject, room, delegate, in_room } = entering(tenants, principal, room).await?;
        let mut granted_credential = None;
        let seat = match &delegate {
            Some(delegate) if asked.chooses_credential => {
                granted_credential = only_credential(&mut tx, delegate, asked).await?;
                as_room(&mut tx, delegate, &Use { credential: granted_credential, ..asked.clone() }).await?
            }
            Some(delegate) => as_room(&mut tx, delegate, asked).await?,
            None => {
                same(profile_allows(&mut tx, room, asked).await?, &asked.target.digest)?;
                member_may(&mut tx, &subject, room, asked, in_room).await?
            }
        };
        let allows_own_credential = delegate.is_none() && !room.is_general();
        Ok(Permit::new(tx, member, Usable { member, delegate, granted_credential, allows_own_credential, seat }))
    };
    tried(principal, action, room).decide(tenants, decision).await
}

/// Returns the credential that a grant names for a use, unless it also allows that use with another or with none.
async fn only_credential(tx: &mut Tx, delegate: &Delegate, asked: &Use) -> Result<Option<Uuid>> {
    let named = sql::query_scalar!(
        "SELECT credential_id FROM journal.allowances
         WHERE tenant_id = $1 AND grant_id = $2 AND kind = $3 AND resource_id = $4 AND effect = $5 LIMIT 2",
        tx.tenant(),
        delegate.grant,
        asked.target.kind as i32,
        asked.target.id,
        asked.effect as i32,
    );
    Ok(if let [only] = named.fetch_all(&mut **tx).await?[..] { only } else { None })
}

/// A caller (an active member or a live claim) who has been allowed to act in a room, with the transaction of that
/// check.
pub(super) struct Entered {
    pub tx: Tx,
    pub member: MemberId,
    pub room: Room,
    pub delegate: Option<Delegate>,
    pub subject: Subject,
    in_room: Option<Seat<Viewer>>,
}

/// Begins a transaction and checks that the caller may act in the room. A denial is audited.
pub(super) async fn enter(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
    action: Action,
) -> Result<Entered> {
    tried(principal, action, room).decide(tenants, entering(tenants, principal, room)).await
}

fn tried(principal: &Principal, action: Action, room: Option<ConversationId>) -> Tried<'_> {
    Tried::by(principal, action, room.map_or(Resource::Tenant, Resource::Conversation))
}

/// Begins a transaction and checks that the caller may act in the room. The caller must audit a denial.
pub(super) async fn entering(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
) -> Verdict<Entered> {
    Ok(match (principal, room) {
        (Principal::Claim(claimant), _) => {
            let mut tx = tenants.begin(&claimant.tenant).await?;
            let delegate = claim::verify(&mut tx, claimant).await?;
            Entered {
                tx,
                member: delegate.member,
                room: delegate.room,
                subject: delegate.subject.clone(),
                delegate: Some(delegate),
                in_room: None,
            }
        }
        (Principal::Member(Caller { tenant, subject }), Some(id)) => {
            let mut tx = tenants.begin(tenant).await?;
            let seat = conversation::seat::<Viewer>(&mut tx, subject, id).await?;
            Entered {
                tx,
                member: seat.member,
                room: Room::of(&seat),
                subject: subject.clone(),
                delegate: None,
                in_room: Some(seat),
            }
        }
        (Principal::Member(caller), None) => {
            let (tx, member) = member::begin_read(tenants, caller).await?;
            Entered { tx, member, room: Room::NONE, subject: caller.subject.clone(), delegate: None, in_room: None }
        }
    })
}

/// Allows a member or a claim to read a conversation.
pub async fn read(
    tenants: &Directory,
    principal: &Principal,
    id: ConversationId,
) -> Result<Permit<Seat<Viewer>, Read>> {
    let asked = Use::of(ResourceKind::Conversation, id, Effect::Read);
    let (tx, usable) = check(tenants, principal, Some(id), &asked, Action::ConversationRead).await?.open();
    let seat = usable.seat.ok_or_else(|| Error::internal("a conversation's use has no seat"))?;
    Ok(Permit::new(tx, seat.member, seat))
}

/// Allows a member or a claim to show the conversation's watchers an answer, if they could append it.
pub async fn speak(tenants: &Directory, principal: &Principal, id: ConversationId) -> Result<Permit<Usable, Read>> {
    let asked = Use::of(ResourceKind::Conversation, id, Effect::Write);
    check(tenants, principal, Some(id), &asked, Action::ConversationAppend).await
}

/// Checks that a claim may append, and returns the claim and the conversation's head. This does not lock the run: the
/// append's own transaction does that, with `claim::still_live`.
pub async fn append(
    tenants: &Directory,
    claimant: &Claimant,
    id: ConversationId,
    attachments: &HashSet<Target>,
    retracts: bool,
) -> Result<(Delegate, i64)> {
    let decision = async {
        let mut tx = tenants.begin(&claimant.tenant).await?;
        let delegate = claim::verify(&mut tx, claimant).await?;
        let seat = by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Conversation, id, Effect::Write)).await?;
        if retracts {
            return Err(Denial::NotGranted.into());
        }
        super::attach::all(&mut tx, delegate.member, Some(&delegate), id, attachments).await?;
        Ok((delegate, seat.map_or(0, |seat| seat.head)))
    };
    Tried::ByClaim(claimant).decide(tenants, decision).await
}

/// Checks a claim's access to a resource whose content goes to the worker. For a read, everyone whom the run's answer
/// can reach must be able to read the resource too.
async fn as_room(tx: &mut Tx, delegate: &Delegate, asked: &Use) -> Verdict<Option<Seat<Viewer>>> {
    if asked.effect == Effect::Read && asked.target.is_item() {
        return item::read_by_claim(tx, delegate, &asked.target).await.map(|_| None);
    }
    let mut seat = by_claim(tx, delegate, asked).await?;
    if let Some(seat) = seat.as_mut().filter(|_| asked.effect == Effect::Read) {
        seat.reads_own = audience::conversation(tx, delegate, asked.target.kind, asked.target.id).await?;
    }
    Ok(seat)
}

/// Checks a claim's access to a resource against the room's profile, the grant and the member's own access. For a
/// conversation or a workspace it returns the member's seat. If the grant states a revision, the seat's `head` is
/// capped at it, so that the claim cannot read later entries.
pub(super) async fn by_claim(tx: &mut Tx, delegate: &Delegate, asked: &Use) -> Verdict<Option<Seat<Viewer>>> {
    if asked.target.is_item() {
        return item::by_claim(tx, delegate, &asked.target, asked.effect).await.map(|_| None);
    }
    let approved_digest = profile_allows(tx, delegate.room, asked).await?;
    let found = sql::query!(
        "SELECT revision, digest FROM journal.allowances
         WHERE tenant_id = $1 AND grant_id = $2 AND kind = $3 AND resource_id = $4 AND effect = $5
           AND credential_id IS NOT DISTINCT FROM $6",
        tx.tenant(),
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

/// Refuses a grant that names a use which the member could not make now. Each use is checked again when it is made.
pub async fn may_grant(tx: &mut Tx, subject: &Subject, room: Room, uses: &[Use]) -> Verdict<()> {
    for granted in uses {
        profile_allows(tx, room, granted).await?;
        member_may(tx, subject, room, granted, None).await?;
    }
    Ok(())
}

/// Returns the room for a task's runs. The member must be a contributor there, and it must not be a General room.
pub async fn task_room(tx: &mut Tx, subject: &Subject, id: Option<ConversationId>) -> Verdict<Room> {
    let Some(id) = id else { return Ok(Room::NONE) };
    let room = Room::of(&conversation::seat::<Contributor>(tx, subject, id).await?);
    if room.is_general() { Err(Denial::General(Bar::Task).into()) } else { Ok(room) }
}

/// Checks the member's own access to a resource, if it is one that the journal holds. `known` is a seat that this
/// decision has already read, and saves a query.
async fn member_may(
    tx: &mut Tx,
    subject: &Subject,
    room: Room,
    asked: &Use,
    known: Option<Seat<Viewer>>,
) -> Verdict<Option<Seat<Viewer>>> {
    let kind = asked.target.kind;
    let id = ConversationId(asked.target.id);
    if asked.target.is_item() {
        let member = model::member::ensure(tx, subject).await?;
        item::by_member(tx, member, &asked.target, asked.effect).await?;
    }
    if kind == ResourceKind::Memories && !id.0.is_nil() {
        let member = model::member::ensure(tx, subject).await?;
        project::place(tx, member, ProjectId(id.0)).await?;
    }
    if !matches!(kind, ResourceKind::Conversation | ResourceKind::Workspace) {
        return Ok(None);
    }
    let seat = match known {
        Some(seat) if seat.conversation == id => seat,
        _ => conversation::seat::<Viewer>(tx, subject, id).await?,
    };
    let is_general = Room::of(&seat).is_general();
    if kind == ResourceKind::Workspace && is_general {
        return Err(Denial::General(Bar::Use(kind)).into());
    }
    if kind == ResourceKind::Conversation && asked.effect == Effect::Write {
        seat.suffices_for::<Contributor>()?;
        // Text in a General room can reach the public web through a search, so nothing may write there from elsewhere.
        if is_general && room.conversation != Some(id) {
            return Err(Denial::General(Bar::WriteFromOutside).into());
        }
    }
    Ok(Some(seat))
}

/// Checks that a revision or a digest, if one is stated, is the current one.
pub(super) fn same<T: PartialEq>(stated: Option<T>, current: &Option<T>) -> Result<(), Denial> {
    if stated.is_none() || stated == *current { Ok(()) } else { Err(Denial::OtherRevision) }
}

/// Checks only that the caller is an active member or a live claim, for a call that names no resource.
pub async fn act(tenants: &Directory, principal: &Principal) -> Result<Permit<Usable, Read>> {
    let Entered { tx, member, delegate, .. } = enter(tenants, principal, None, Action::MemberAct).await?;
    Ok(Permit::new(
        tx,
        member,
        Usable { member, delegate, granted_credential: None, allows_own_credential: false, seat: None },
    ))
}

/// Allows a claim to read its run's own conversation. Returns `None`, and audits nothing, if the run has no
/// conversation or the grant does not allow reading it.
pub async fn read_own_room(permit: Permit<Delegate, Read>) -> Result<Option<Permit<Seat<Viewer>, Read>>> {
    let (mut tx, delegate) = permit.open();
    let Some(room) = delegate.room.conversation else { return Ok(None) };
    let verdict = by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Conversation, room, Effect::Read)).await;
    Ok(Refusal::split(verdict)?.ok().flatten().map(|seat| Permit::new(tx, seat.member, seat)))
}
