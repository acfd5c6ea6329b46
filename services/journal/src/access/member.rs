//! What a member may do in their tenant, apart from any conversation.

use custody_proto::journal::v1::OrderKind;
use custody_runtime::{
    Reason, Result,
    call::caller::Caller,
    input::{
        ids::{self, MemberId, TenantId},
        names::Subject,
    },
    record::audit::{Action, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Denial, Permit, Read, Tried, Write};
use crate::model::{self, directory::Directory};

/// A member who is not suspended, acting on their own things.
pub struct Member {
    pub member: MemberId,
}

/// A member who is an administrator of the tenant.
pub struct Administrator {
    pub member: MemberId,
}

/// An administrator who may also see usage.
pub struct UsageViewer {
    pub member: MemberId,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Member,
    Administrator,
}

enum Locks<'a> {
    None,
    /// The caller is about to write.
    Own,
    /// The caller is about to change this member.
    On(&'a Subject),
}

/// Allows a read of the caller's own things.
pub async fn read(tenants: &Directory, caller: &Caller) -> Result<Permit<Member, Read>> {
    let (tx, member) = begin_read(tenants, caller).await?;
    Ok(Permit::new(tx, member, Member { member }))
}

/// Allows a write to the caller's own things, or the making of a new one.
pub async fn write(tenants: &Directory, caller: &Caller, action: Action) -> Result<Permit<Member, Write>> {
    let (tx, member) = begin_write(tenants, caller, action).await?;
    Ok(Permit::new(tx, member, Member { member }))
}

pub async fn read_as_administrator(
    tenants: &Directory,
    caller: &Caller,
    action: Action,
) -> Result<Permit<Administrator, Read>> {
    let (tx, member) = decide(tenants, caller, Locks::None, Need::Administrator, action).await?;
    Ok(Permit::new(tx, member, Administrator { member }))
}

pub async fn write_as_administrator(
    tenants: &Directory,
    caller: &Caller,
    action: Action,
) -> Result<Permit<Administrator, Write>> {
    let (tx, member) = decide(tenants, caller, Locks::Own, Need::Administrator, action).await?;
    Ok(Permit::new(tx, member, Administrator { member }))
}

/// Begins a decision about a read, by checking that the caller is not suspended.
pub(super) async fn begin_read(tenants: &Directory, caller: &Caller) -> Result<(Tx, MemberId)> {
    decide(tenants, caller, Locks::None, Need::Member, Action::MemberAct).await
}

/// Begins a decision about a write. The caller is not suspended, and cannot be until the transaction ends.
pub(super) async fn begin_write(tenants: &Directory, caller: &Caller, action: Action) -> Result<(Tx, MemberId)> {
    decide(tenants, caller, Locks::Own, Need::Member, action).await
}

/// Allows a member to download their export.
///
/// A member may be suspended because their account was stolen, so a suspended member needs an export order that
/// somebody else has placed.
pub async fn export(tenants: &Directory, caller: &Caller) -> Result<(TenantId, MemberId)> {
    let mut tx = tenants.begin(&caller.tenant).await?;
    let owed = sql::query_scalar!(
        "SELECT m.id FROM journal.members m JOIN journal.orders o ON o.tenant_id = $1 AND o.member_id = m.id
         WHERE m.tenant_id = $1 AND m.subject = $2 AND NOT m.erasing AND o.kind = $3 AND o.end_time IS NULL AND o.planner_id <> m.id LIMIT 1",
        tx.tenant(),
        caller.subject.as_str(),
        OrderKind::Export as i32,
    );
    if let Some(member) = owed.fetch_optional(&mut *tx).await? {
        return Ok((tx.tenant(), MemberId(member)));
    }
    drop(tx);
    match begin_read(tenants, caller).await {
        Err(error) if error.reason() == Reason::MemberSuspended => Err(error.adding("or order their export")),
        begun => begun.map(|(tx, member)| (tx.tenant(), member)),
    }
}

pub async fn view_usage(tenants: &Directory, caller: &Caller) -> Result<Permit<UsageViewer, Read>> {
    let decision = async {
        let (mut tx, member) = decide(tenants, caller, Locks::None, Need::Administrator, Action::UsageRead).await?;
        if !model::member::get(&mut tx, member).await?.usage_viewer {
            return Err(Denial::NotUsageViewer.into());
        }
        Ok(Permit::new(tx, member, UsageViewer { member }))
    };
    Tried::ByMember(caller, Action::UsageRead, Resource::Tenant).decide(tenants, decision).await
}

/// An administrator who may change one member.
pub struct MemberChange {
    pub administrator: MemberId,
    pub subject: Subject,
}

/// Allows a change to the member `subject`. It waits for that member's writes, and for every other such change.
pub async fn write_member(
    tenants: &Directory,
    caller: &Caller,
    subject: Subject,
) -> Result<Permit<MemberChange, Write>> {
    // The role is checked once before the locks, so that someone who lacks it cannot make other members wait.
    drop(read_as_administrator(tenants, caller, Action::MemberUpdate).await?);
    let (tx, administrator) =
        decide(tenants, caller, Locks::On(&subject), Need::Administrator, Action::MemberUpdate).await?;
    Ok(Permit::new(tx, administrator, MemberChange { administrator, subject }))
}

/// Returns the key of a member's advisory lock. The member's writes take it shared, and a change to the member takes it
/// exclusively.
pub(super) fn lock_key(tenant: TenantId, subject: &Subject) -> Uuid {
    ids::hashed(&[b"member", tenant.0.as_bytes(), subject.as_str().as_bytes()])
}

/// Locks these members exclusively until `tx` ends. It waits for their writes and for any change to any member, and
/// blocks later ones.
pub async fn exclude(tx: &mut Tx, subjects: &[Subject]) -> Result<()> {
    let tenant = tx.tenant();
    for key in [tenant.0].into_iter().chain(Vec::from_iter(subjects.iter().map(|subject| lock_key(tenant, subject)))) {
        tx.lock(key).await?;
    }
    Ok(())
}

async fn decide(
    tenants: &Directory,
    caller: &Caller,
    locks: Locks<'_>,
    need: Need,
    action: Action,
) -> Result<(Tx, MemberId)> {
    let denial = loop {
        let mut tx = tenants.begin(&caller.tenant).await?;
        let tenant = tx.tenant();
        match locks {
            Locks::None => {}
            Locks::Own => tx.lock_shared([lock_key(tenant, &caller.subject)]).await?,
            Locks::On(subject) => exclude(&mut tx, std::slice::from_ref(subject)).await?,
        }
        let found = sql::query!(
            "SELECT id, administrator, suspended FROM journal.members WHERE tenant_id = $1 AND subject = $2",
            tenant,
            caller.subject.as_str(),
        );
        match found.fetch_optional(&mut *tx).await? {
            None => {
                // A member's first call creates the member, even if the call then fails.
                model::member::ensure(&mut tx, &caller.subject).await?;
                tx.commit().await?;
            }
            Some(member) if member.suspended => break Denial::Suspended,
            Some(member) if need == Need::Administrator && !member.administrator => break Denial::NotAdministrator,
            Some(member) => return Ok((tx, MemberId(member.id))),
        }
    };
    Tried::ByMember(caller, action, Resource::Tenant).deny(tenants, denial).await
}
