//! What a member may do in their tenant, apart from any conversation.

use std::marker::PhantomData;

use custody_proto::journal::v1::OrderKind;
use custody_runtime::{
    Reason, Result,
    audit::{Action, Resource},
    caller::Caller,
    ids::{MemberId, TenantId},
    names::Subject,
    store::Tx,
};

use super::{Denial, Tried, turn_of};
use crate::Journal;

/// Anything that an active member may do.
pub struct Act;
pub struct Administer;
pub struct ViewUsage;

pub struct MemberPermit<A> {
    pub tx: Tx,
    pub member: MemberId,
    act: PhantomData<A>,
}

enum Locks<'a> {
    None,
    /// The caller is about to write.
    Own,
    /// The caller is about to change this member.
    On(&'a Subject),
}

/// For a read of the caller's own things.
pub async fn act(journal: &Journal, caller: &Caller) -> Result<MemberPermit<Act>> {
    decide(journal, caller, Locks::None, false, Action::MemberAct).await
}

/// For a write that needs no conversation yet. `action` is what a denial records.
pub async fn act_on_self(journal: &Journal, caller: &Caller, action: Action) -> Result<MemberPermit<Act>> {
    decide(journal, caller, Locks::Own, false, action).await
}

/// For an administrator's read.
pub async fn administer(journal: &Journal, caller: &Caller, action: Action) -> Result<MemberPermit<Administer>> {
    decide(journal, caller, Locks::None, true, action).await
}

/// For an administrator's change to the tenant's rules.
pub async fn administer_tenant(journal: &Journal, caller: &Caller, action: Action) -> Result<MemberPermit<Administer>> {
    decide(journal, caller, Locks::Own, true, action).await
}

/// A suspension can be for a stolen account, so a suspended member needs an order that somebody else has placed.
pub async fn export(journal: &Journal, caller: &Caller) -> Result<(TenantId, MemberId)> {
    let mut tx = journal.tenants.begin(&caller.tenant).await?;
    let owed = sqlx::query_scalar!(
        "SELECT m.id FROM journal.members m JOIN journal.orders o ON o.tenant_id = $1 AND o.member_id = m.id
         WHERE m.tenant_id = $1 AND m.subject = $2 AND NOT m.erasing AND o.kind = $3 AND o.end_time IS NULL AND o.planner_id <> m.id LIMIT 1",
        tx.tenant().0,
        caller.subject.as_str(),
        OrderKind::Export as i32,
    );
    if let Some(member) = owed.fetch_optional(&mut *tx).await? {
        return Ok((tx.tenant(), MemberId(member)));
    }
    drop(tx);
    match act(journal, caller).await {
        Err(error) if error.reason() == Reason::MemberSuspended => Err(error.adding("or order their export")),
        permit => permit.map(|permit| (permit.tx.tenant(), permit.member)),
    }
}

pub async fn view_usage(journal: &Journal, caller: &Caller) -> Result<MemberPermit<ViewUsage>> {
    let decision = async {
        let mut permit = decide(journal, caller, Locks::None, true, Action::UsageRead).await?;
        let is_viewer = crate::member::get(&mut permit.tx, permit.member).await?.usage_viewer;
        if is_viewer { Ok(permit) } else { Err(Denial::NotUsageViewer.into()) }
    };
    Tried::ByMember(caller, Action::UsageRead, Resource::Tenant).decide(journal, decision).await
}

/// For a change to `subject`. It waits for their writes, and for every other such change.
pub async fn administer_member(
    journal: &Journal,
    caller: &Caller,
    subject: &Subject,
) -> Result<MemberPermit<Administer>> {
    // Only an administrator gets as far as holding anyone up.
    drop(administer(journal, caller, Action::MemberUpdate).await?);
    decide(journal, caller, Locks::On(subject), true, Action::MemberUpdate).await
}

/// Waits for these members' writes and for every change to a member, and holds up later ones until `tx` ends.
pub async fn exclude(tx: &mut Tx, subjects: &[Subject]) -> Result<()> {
    let tenant = tx.tenant();
    for turn in [tenant.0].into_iter().chain(Vec::from_iter(subjects.iter().map(|subject| turn_of(tenant, subject)))) {
        tx.take_turn(turn).await?;
    }
    Ok(())
}

async fn decide<A>(
    journal: &Journal,
    caller: &Caller,
    locks: Locks<'_>,
    needs_administrator: bool,
    action: Action,
) -> Result<MemberPermit<A>> {
    let denial = loop {
        let mut tx = journal.tenants.begin(&caller.tenant).await?;
        let tenant = tx.tenant();
        match locks {
            Locks::None => {}
            Locks::Own => tx.share_turns([turn_of(tenant, &caller.subject)]).await?,
            Locks::On(subject) => exclude(&mut tx, std::slice::from_ref(subject)).await?,
        }
        let found = sqlx::query!(
            "SELECT id, administrator, suspended FROM journal.members WHERE tenant_id = $1 AND subject = $2",
            tenant.0,
            caller.subject.as_str(),
        );
        match found.fetch_optional(&mut *tx).await? {
            None => {
                // A first call makes the member, whatever becomes of the call.
                crate::member::ensure(&mut tx, &caller.subject).await?;
                tx.commit().await?;
            }
            Some(member) if member.suspended => break Denial::Suspended,
            Some(member) if needs_administrator && !member.administrator => break Denial::NotAdministrator,
            Some(member) => return Ok(MemberPermit { tx, member: MemberId(member.id), act: PhantomData }),
        }
    };
    Tried::ByMember(caller, action, Resource::Tenant).decide(journal, async { Err(denial.into()) }).await
}
