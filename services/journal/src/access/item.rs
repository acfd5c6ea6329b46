//! Who may read or change an item of the Library. The rule itself is the database's function `reach`.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Resource},
    caller::{Caller, Principal},
    ids::{ItemId, MemberId},
    store::{Tx, requests::Attempt},
};
use uuid::Uuid;

use super::{
    Bar, Denial, MemberPermit, Tried, Verdict, audience,
    claim::{self, ClaimPermit, Delegate},
    resource, sources,
};
use crate::{
    Journal,
    library::Seen,
    member,
    resource::{Target, Use},
};

pub struct ItemPermit {
    pub tx: Tx,
    pub member: MemberId,
    pub item: Seen,
}

#[derive(Clone, Copy)]
pub enum Selector {
    /// With no version, the latest that the caller may read.
    Item(ItemId, Option<i64>),
    Link(Uuid),
}

/// The latest version that fits `target`, of those that the member may read.
pub async fn find(tx: &mut Tx, member: MemberId, target: &Target) -> Result<Option<Seen>> {
    let found = sqlx::query_as_unchecked!(
        Seen,
        "SELECT * FROM journal.seen($1)
         WHERE id = $2 AND $3 IN (0, kind) AND number = coalesce($4, number) AND digest = coalesce($5, digest)
         ORDER BY number DESC LIMIT 1",
        member.0,
        target.id,
        target.kind as i32,
        target.revision,
        target.digest,
    );
    Ok(found.fetch_optional(&mut **tx).await?)
}

/// What a write has made, for its response.
pub async fn made(tx: &mut Tx, member: MemberId, id: ItemId, version: Option<i64>) -> Result<Seen> {
    let found = find(tx, member, &Target::item(id, version)).await?;
    found.filter(|item| !item.deleted).ok_or_else(|| Denial::NoSuchItem.error())
}

pub(super) async fn by_member(tx: &mut Tx, member: MemberId, target: &Target, effect: Effect) -> Verdict<Seen> {
    let item = find(tx, member, target).await?.ok_or(Denial::NoSuchItem)?;
    match effect {
        Effect::Write if item.deleted => Err(Denial::NoSuchItem.into()),
        Effect::Write if !item.is_owned_by(member) => Err(Denial::NotTheOwner.into()),
        _ => Ok(item),
    }
}

/// The grant is asked first, so that a worker learns nothing of what its member has.
pub(super) async fn by_claim(tx: &mut Tx, delegate: &Delegate, target: &Target, effect: Effect) -> Verdict<Seen> {
    if delegate.room.is_general() {
        let kind = if target.kind == ResourceKind::Unspecified { ResourceKind::Library } else { target.kind };
        return Err(Denial::General(Bar::Use(kind)).into());
    }
    let allowed = sqlx::query!(
        "SELECT version, digest, title FROM journal.granted($2) WHERE item_id = $3 AND $4 IN (0, coalesce(kind, $4)) AND NOT $6
         UNION ALL SELECT revision, digest, NULL FROM journal.allowances
                   WHERE tenant_id = $1 AND grant_id = $2 AND resource_id = $3 AND $4 IN (0, kind) AND kind >= 5 AND effect = 2 AND $6
         UNION ALL SELECT NULL, NULL, NULL FROM journal.items WHERE tenant_id = $1 AND id = $3 AND run_id = $5",
        tx.tenant().0,
        delegate.grant,
        target.id,
        target.kind as i32,
        delegate.run.0,
        effect == Effect::Write,
    );
    let allowed = allowed.fetch_all(&mut **tx).await?;
    if allowed.is_empty() {
        return Err(Denial::NotGranted.into());
    }
    // By attachments alone, a run has what any participant has: those versions, and those titles.
    let only_attached = allowed.iter().all(|one| one.title.is_some());
    let latest =
        allowed.iter().filter_map(|one| one.version).max().filter(|_| only_attached && target.digest.is_none());
    let item =
        by_member(tx, delegate.member, &Target { revision: target.revision.or(latest), ..target.clone() }, effect)
            .await?;
    let fitting = allowed.into_iter().filter(|one| {
        one.version.is_none_or(|number| number == item.number)
            && one.digest.as_ref().is_none_or(|digest| *digest == item.digest)
    });
    let title = fitting.map(|one| one.title).max().ok_or(Denial::OtherRevision)?;
    Ok(match title.filter(|_| only_attached && !item.in_corpus) {
        Some(title) => Seen { title, ..item },
        None => item,
    })
}

/// Fails unless the claim may read it, and so may everyone in the run's room.
pub(super) async fn read_by_claim(tx: &mut Tx, delegate: &Delegate, target: &Target) -> Verdict<Seen> {
    let item = by_claim(tx, delegate, target, Effect::Read).await?;
    audience::item(tx, delegate, &item).await.map(|()| item)
}

pub async fn read(journal: &Journal, principal: &Principal, selector: Selector) -> Result<ItemPermit> {
    let decision = async {
        let resource::Entered { mut tx, member, delegate, .. } = resource::entering(journal, principal, None).await?;
        let item = match (selector, delegate) {
            (Selector::Item(id, version), None) => {
                by_member(&mut tx, member, &Target::item(id, version), Effect::Read).await?
            }
            (Selector::Item(id, version), Some(delegate)) => {
                let item = read_by_claim(&mut tx, &delegate, &Target::item(id, version)).await?;
                if sources::note(&mut tx, delegate.claim, &[item.version_id]).await? {
                    let tenant = tx.tenant();
                    tx.commit().await?;
                    tx = journal.db.begin(tenant).await?;
                }
                item
            }
            (Selector::Link(key), None) => linked(&mut tx, key).await?.ok_or(Denial::NoSuchLink)?,
            (Selector::Link(_), Some(_)) => return Err(Denial::NotGranted.into()),
        };
        Ok(ItemPermit { tx, member, item })
    };
    // A key in the trail would open the artifact to whoever reads the trail.
    let resource = if let Selector::Item(id, _) = selector { Resource::Item(id) } else { Resource::Tenant };
    Tried::by(principal, Action::ItemRead, resource).decide(journal, decision).await
}

async fn linked(tx: &mut Tx, key: Uuid) -> Result<Option<Seen>> {
    let found = sqlx::query!(
        "SELECT item_id, version, title FROM journal.links WHERE tenant_id = $1 AND key = $2",
        tx.tenant().0,
        key
    );
    let Some(link) = found.fetch_optional(&mut **tx).await? else { return Ok(None) };
    Ok(Seen::for_no_member(tx, link.item_id, link.version).await?.map(|seen| Seen { title: link.title, ..seen }))
}

/// For the owner, with the item locked. `action` is what a denial records.
pub async fn change(journal: &Journal, caller: &Caller, id: ItemId, action: Action) -> Result<ItemPermit> {
    end(journal, caller, id, action, None).await?.ok_or_else(|| Error::internal("a repeat had no attempt"))
}

/// As `change`, for a write that ends the caller's own access. `None` if it is a repeat.
pub async fn end(
    journal: &Journal,
    caller: &Caller,
    id: ItemId,
    action: Action,
    attempt: Option<Attempt>,
) -> Result<Option<ItemPermit>> {
    let decision = async {
        let MemberPermit { mut tx, member, .. } = super::act_on_self(journal, caller, action).await?;
        lock(&mut tx, member, id).await?;
        if let Some(attempt) = attempt
            && attempt.earlier(&mut tx, member.0).await?.is_some()
        {
            return Ok(None);
        }
        let item = by_member(&mut tx, member, &Target::item(id, None), Effect::Write).await?;
        Ok(Some(ItemPermit { tx, member, item }))
    };
    Tried::ByMember(caller, action, Resource::Item(id)).decide(journal, decision).await
}

/// As `change`, for a collection that is to hold `added`.
pub async fn collect(journal: &Journal, caller: &Caller, id: ItemId, added: &[Uuid]) -> Result<ItemPermit> {
    let decision = async {
        let mut permit = change(journal, caller, id, Action::ItemUpdate).await?;
        for id in added {
            by_member(&mut permit.tx, permit.member, &Target::item(ItemId(*id), None), Effect::Read).await?;
        }
        Ok(permit)
    };
    Tried::ByMember(caller, Action::ItemUpdate, Resource::Item(id)).decide(journal, decision).await
}

/// To take a document out of the corpus: for its owner, and for any administrator.
pub async fn curate(journal: &Journal, caller: &Caller, id: ItemId, action: Action) -> Result<(Tx, MemberId)> {
    let decision = async {
        let MemberPermit { mut tx, member, .. } = super::act_on_self(journal, caller, action).await?;
        let item = find(&mut tx, member, &Target::item(id, None)).await?;
        if !item.is_some_and(|item| item.is_owned_by(member)) {
            administers(&mut tx, member).await?;
        }
        Ok((tx, member))
    };
    Tried::ByMember(caller, action, Resource::Item(id)).decide(journal, decision).await
}

pub async fn administers(tx: &mut Tx, member: MemberId) -> Verdict<()> {
    if member::get(tx, member).await?.administrator { Ok(()) } else { Err(Denial::NotAdministrator.into()) }
}

/// Only an owner gets as far as holding anyone up.
async fn lock(tx: &mut Tx, owner: MemberId, id: ItemId) -> Result<()> {
    sqlx::query!(
        "SELECT FROM journal.items WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR NO KEY UPDATE",
        tx.tenant().0,
        id.0,
        owner.0
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// To make an item, or a new version of `item`.
pub struct WritePermit {
    pub tx: Tx,
    pub member: MemberId,
    pub delegate: Option<Delegate>,
    pub item: Option<Seen>,
}

impl WritePermit {
    pub fn actor(&self) -> Actor<'static> {
        self.delegate.as_ref().map_or(Actor::Member(self.member), |delegate| Actor::Worker(delegate.worker))
    }
}

/// Decides under the locks.
pub async fn write(
    journal: &Journal,
    principal: &Principal,
    kind: ResourceKind,
    id: Option<ItemId>,
) -> Result<WritePermit> {
    let (action, resource) =
        id.map_or((Action::ItemCreate, Resource::Tenant), |id| (Action::ItemUpdate, Resource::Item(id)));
    let decision = async {
        let (mut tx, member, delegate) = match principal {
            Principal::Member(caller) => {
                let MemberPermit { tx, member, .. } = super::act_on_self(journal, caller, action).await?;
                (tx, member, None)
            }
            Principal::Claim(claimant) => {
                let ClaimPermit { tx, delegate } = claim::change(journal, claimant).await?;
                (tx, delegate.member, Some(delegate))
            }
        };
        let Some(id) = id else {
            if let Some(delegate) = &delegate {
                resource::by_claim(&mut tx, delegate, &Use::of_library(Effect::Write)).await?;
                (kind == ResourceKind::Artifact).then_some(()).ok_or(Denial::NotGranted)?;
            }
            return Ok(WritePermit { tx, member, delegate, item: None });
        };
        lock(&mut tx, member, id).await?;
        let target = Target { kind, ..Target::item(id, None) };
        let item = match &delegate {
            Some(delegate) => by_claim(&mut tx, delegate, &target, Effect::Write).await?,
            None => by_member(&mut tx, member, &target, Effect::Write).await?,
        };
        if item.in_corpus {
            administers(&mut tx, member).await?;
        }
        Ok(WritePermit { tx, member, delegate, item: Some(item) })
    };
    Tried::by(principal, action, resource).decide(journal, decision).await
}
