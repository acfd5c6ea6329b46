//! Who may read or change an item of the Library. The database function `reach` decides who may read which version.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    call::caller::{Caller, Principal},
    input::ids::{ItemId, MemberId},
    record::audit::{Action, Actor, Resource},
    store::{Tx, requests::Attempt, sql},
};
use uuid::Uuid;

use super::{
    Bar, Denial, Parting, Permit, Read, Tried, Verdict, Write, audience,
    claim::{self, Delegate},
    member, resource, sources,
};
use crate::model::{
    self,
    directory::Directory,
    item::Seen,
    resource::{Target, Use},
};

/// A version of an item that the member may read.
pub struct ReadableItem {
    pub member: MemberId,
    pub item: Seen,
}

/// The latest version of an item that the member owns.
pub struct OwnItem {
    pub member: MemberId,
    pub item: Seen,
}

/// How a request names an item: by its id, or by a link's key.
#[derive(Clone, Copy)]
pub enum Selector {
    /// An item, and perhaps a version. With no version, it selects the latest that the caller may read.
    Item(ItemId, Option<i64>),
    Link(Uuid),
}

/// Returns the latest version that matches `target` and that the member may read.
pub async fn find(tx: &mut Tx, member: MemberId, target: &Target) -> Result<Option<Seen>> {
    let found = sqlx::query_as_unchecked!(
        Seen,
        "SELECT * FROM journal.seen($1)
         WHERE id = $2 AND $3 IN (RESOURCE_KIND_UNSPECIFIED(), kind) AND number = coalesce($4, number) AND digest = coalesce($5, digest)
         ORDER BY number DESC LIMIT 1",
        member,
        target.id,
        target.kind as i32,
        target.revision,
        target.digest,
    );
    Ok(found.fetch_optional(&mut **tx).await?)
}

/// Loads the item that a write has just made or changed, for the response. Fails if it has since been deleted.
pub async fn made(tx: &mut Tx, member: MemberId, id: ItemId, version: Option<i64>) -> Result<Seen> {
    let found = find(tx, member, &Target::item(id, version)).await?;
    found.filter(|item| !item.deleted).ok_or_else(|| Denial::NoSuchItem.error())
}

/// Checks that a member may read an item or, for a write, owns it.
pub(super) async fn by_member(tx: &mut Tx, member: MemberId, target: &Target, effect: Effect) -> Verdict<Seen> {
    let item = find(tx, member, target).await?.ok_or(Denial::NoSuchItem)?;
    match effect {
        Effect::Write if item.deleted => Err(Denial::NoSuchItem.into()),
        Effect::Write if !item.is_owned_by(member) => Err(Denial::NotTheOwner.into()),
        _ => Ok(item),
    }
}

/// Checks that a claim may read or write an item. The grant is checked before the member's own access, so that a worker
/// learns nothing about which items its member has.
pub(super) async fn by_claim(tx: &mut Tx, delegate: &Delegate, target: &Target, effect: Effect) -> Verdict<Seen> {
    if delegate.room.is_general() {
        let kind = if target.kind == ResourceKind::Unspecified { ResourceKind::Library } else { target.kind };
        return Err(Denial::General(Bar::Use(kind)).into());
    }
    let allowed = sql::query!(
        "SELECT version, digest, title FROM journal.granted($2) WHERE item_id = $3 AND $4 IN (RESOURCE_KIND_UNSPECIFIED(), coalesce(kind, $4)) AND NOT $6
         UNION ALL SELECT revision, digest, NULL FROM journal.allowances
                   WHERE tenant_id = $1 AND grant_id = $2 AND resource_id = $3 AND $4 IN (RESOURCE_KIND_UNSPECIFIED(), kind) AND journal.is_item(kind)
                     AND effect = EFFECT_WRITE() AND $6
         UNION ALL SELECT NULL, NULL, NULL FROM journal.items WHERE tenant_id = $1 AND id = $3 AND run_id = $5",
        tx.tenant(),
        delegate.grant,
        target.id,
        target.kind as i32,
        delegate.run,
        effect == Effect::Write,
    );
    let allowed = allowed.fetch_all(&mut **tx).await?;
    if allowed.is_empty() {
        return Err(Denial::NotGranted.into());
    }
    // A run that reaches the item only through attachments sees what any participant sees: the attached versions, under
    // the titles that they were attached with.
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

/// Returns the item if both the claim and its whole audience may read it.
pub(super) async fn read_by_claim(tx: &mut Tx, delegate: &Delegate, target: &Target) -> Verdict<Seen> {
    let item = by_claim(tx, delegate, target, Effect::Read).await?;
    audience::item(tx, delegate, &item).await.map(|()| item)
}

pub async fn read(
    tenants: &Directory,
    principal: &Principal,
    selector: Selector,
) -> Result<Permit<ReadableItem, Read>> {
    let decision = async {
        let resource::Entered { mut tx, member, delegate, .. } = resource::entering(tenants, principal, None).await?;
        let item = match (selector, delegate) {
            (Selector::Item(id, version), None) => {
                by_member(&mut tx, member, &Target::item(id, version), Effect::Read).await?
            }
            (Selector::Item(id, version), Some(delegate)) => {
                let item = read_by_claim(&mut tx, &delegate, &Target::item(id, version)).await?;
                if sources::note(&mut tx, delegate.claim, &[item.version_id]).await? {
                    tx.commit().await?;
                    tx = tenants.begin(principal.tenant()).await?;
                }
                item
            }
            (Selector::Link(key), None) => linked(&mut tx, key).await?.ok_or(Denial::NoSuchLink)?,
            (Selector::Link(_), Some(_)) => return Err(Denial::NotGranted.into()),
        };
        Ok(Permit::new(tx, member, ReadableItem { member, item }))
    };
    // The event leaves out a link's key, which would let anyone who reads the trail open the artifact.
    let resource = if let Selector::Item(id, _) = selector { Resource::Item(id) } else { Resource::Tenant };
    Tried::by(principal, Action::ItemRead, resource).decide(tenants, decision).await
}

async fn linked(tx: &mut Tx, key: Uuid) -> Result<Option<Seen>> {
    let found = sql::query!(
        "SELECT item_id, version, title FROM journal.links WHERE tenant_id = $1 AND key = $2",
        tx.tenant(),
        key
    );
    let Some(link) = found.fetch_optional(&mut **tx).await? else { return Ok(None) };
    Ok(Seen::for_no_member(tx, link.item_id, link.version).await?.map(|seen| Seen { title: link.title, ..seen }))
}

/// Allows the owner to change or share an item.
pub async fn write(tenants: &Directory, caller: &Caller, id: ItemId, action: Action) -> Result<Permit<OwnItem, Write>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, action).await?;
        lock(&mut tx, member, id).await?;
        own(tx, member, id).await
    };
    Tried::ByMember(caller, action, Resource::Item(id)).decide(tenants, decision).await
}

/// Allows the owner to read an item's shares and links.
pub async fn read_own(tenants: &Directory, caller: &Caller, id: ItemId) -> Result<Permit<OwnItem, Read>> {
    Ok(write(tenants, caller, id, Action::ItemRead).await?.into_read())
}

/// Allows the owner to delete an item.
pub async fn delete(tenants: &Directory, caller: &Caller, id: ItemId, attempt: Attempt) -> Result<Parting<OwnItem>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, Action::ItemDelete).await?;
        lock(&mut tx, member, id).await?;
        match attempt.earlier(&mut tx, member).await? {
            Some(made) => Ok(Parting::Repeat(made)),
            None => own(tx, member, id).await.map(Parting::allowed),
        }
    };
    Tried::ByMember(caller, Action::ItemDelete, Resource::Item(id)).decide(tenants, decision).await
}

/// Checks that the member owns the item. The caller must have locked the item in `tx`.
async fn own(mut tx: Tx, member: MemberId, id: ItemId) -> Verdict<Permit<OwnItem, Write>> {
    let item = by_member(&mut tx, member, &Target::item(id, None), Effect::Write).await?;
    Ok(Permit::new(tx, member, OwnItem { member, item }))
}

/// Allows the owner to change a collection, if they may read each item that is to be added.
pub async fn collect(
    tenants: &Directory,
    caller: &Caller,
    id: ItemId,
    added: &[Uuid],
) -> Result<Permit<OwnItem, Write>> {
    let decision = async {
        let mut permit = write(tenants, caller, id, Action::ItemUpdate).await?;
        let (tx, own) = permit.parts();
        for id in added {
            by_member(tx, own.member, &Target::item(ItemId(*id), None), Effect::Read).await?;
        }
        Ok(permit)
    };
    Tried::ByMember(caller, Action::ItemUpdate, Resource::Item(id)).decide(tenants, decision).await
}

/// Evidence that the member may end one of this item's shares.
pub struct Unsharing {
    pub member: MemberId,
    pub item: ItemId,
}

/// Allows the owner to end a share of an item.
pub async fn unshare(tenants: &Directory, caller: &Caller, id: ItemId) -> Result<Permit<Unsharing, Write>> {
    let (tx, OwnItem { member, .. }) = write(tenants, caller, id, Action::ItemUnshare).await?.open();
    Ok(Permit::new(tx, member, Unsharing { member, item: id }))
}

/// Allows a document's owner, or any administrator, to take it out of the corpus.
pub async fn curate(tenants: &Directory, caller: &Caller, id: ItemId) -> Result<Permit<Unsharing, Write>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, Action::CorpusRemove).await?;
        let item = find(&mut tx, member, &Target::item(id, None)).await?;
        if !item.is_some_and(|item| item.is_owned_by(member)) {
            administers(&mut tx, member).await?;
        }
        Ok(Permit::new(tx, member, Unsharing { member, item: id }))
    };
    Tried::ByMember(caller, Action::CorpusRemove, Resource::Item(id)).decide(tenants, decision).await
}

/// Checks that the member is an administrator of the tenant.
pub async fn administers(tx: &mut Tx, member: MemberId) -> Verdict<()> {
    if model::member::get(tx, member).await?.administrator { Ok(()) } else { Err(Denial::NotAdministrator.into()) }
}

/// Locks the item, but only if `owner` owns it, so that no other member can make the real owner's writes wait.
async fn lock(tx: &mut Tx, owner: MemberId, id: ItemId) -> Result<()> {
    sql::query!(
        "SELECT FROM journal.items WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR NO KEY UPDATE",
        tx.tenant(),
        id,
        owner
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// The right to make an item or, if `item` is set, a new version of that one.
pub struct NewVersion {
    pub member: MemberId,
    pub delegate: Option<Delegate>,
    pub item: Option<Seen>,
}

impl NewVersion {
    pub fn actor(&self) -> Actor<'static> {
        self.delegate.as_ref().map_or(Actor::Member(self.member), |delegate| Actor::Worker(delegate.worker))
    }
}

/// Allows a member or a claim to make an item, or with an `id` to give it a new title or version.
pub async fn write_version(
    tenants: &Directory,
    principal: &Principal,
    kind: ResourceKind,
    id: Option<ItemId>,
) -> Result<Permit<NewVersion, Write>> {
    let (action, resource) =
        id.map_or((Action::ItemCreate, Resource::Tenant), |id| (Action::ItemUpdate, Resource::Item(id)));
    let decision = async {
        let (mut tx, member, delegate) = match principal {
            Principal::Member(caller) => {
                let (tx, member) = member::begin_write(tenants, caller, action).await?;
                (tx, member, None)
            }
            Principal::Claim(claimant) => {
                let (tx, delegate) = claim::write(tenants, claimant).await?.open();
                (tx, delegate.member, Some(delegate))
            }
        };
        let Some(id) = id else {
            if let Some(delegate) = &delegate {
                resource::by_claim(&mut tx, delegate, &Use::of_library(Effect::Write)).await?;
                (kind == ResourceKind::Artifact).then_some(()).ok_or(Denial::NotGranted)?;
            }
            return Ok(Permit::new(tx, member, NewVersion { member, delegate, item: None }));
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
        Ok(Permit::new(tx, member, NewVersion { member, delegate, item: Some(item) }))
    };
    Tried::by(principal, action, resource).decide(tenants, decision).await
}
