//! Who may see or change a run, and read what its trace points to.

use custody_runtime::{
    Error, Reason, Result,
    call::caller::{Caller, Principal, Workload},
    input::ids::{ConversationId, RunId},
    record::audit::{Action, Resource},
    store::sql,
};

use super::{
    Denial, Permit, Read, Refusal, Tried, Write, claim,
    conversation::{self, Seat, Viewer},
    member,
};
use crate::model::{directory::Directory, run};

/// A run that the caller may see.
pub struct VisibleRun {
    pub run: run::Row,
    /// Whether the caller is the run's member or its worker, and not just another participant.
    pub own: bool,
}

/// A run that the caller may claim or cancel. Its row is locked.
pub struct LockedRun {
    pub run: run::Row,
}

/// Allows a read of a run. A claim sees only its own. A member sees their own, and the turns in conversations that they
/// may read.
pub async fn read(tenants: &Directory, principal: &Principal, id: RunId) -> Result<Permit<VisibleRun, Read>> {
    let decision = async {
        let caller = match principal {
            Principal::Member(caller) => caller,
            Principal::Claim(claimant) => {
                let (mut tx, delegate) = claim::read(tenants, claimant).await?.open();
                let run = run::find(&mut tx, id).await?.filter(|_| delegate.run == id).ok_or(Denial::NoSuchRun)?;
                return Ok(Permit::new(tx, delegate.member, VisibleRun { run, own: true }));
            }
        };
        let (mut tx, member) = member::begin_read(tenants, caller).await?;
        let run = run::find(&mut tx, id).await?.ok_or(Denial::NoSuchRun)?;
        let own = run.member() == member;
        if !own {
            let room = run.conversation().filter(|_| run.task_id.is_none()).ok_or(Denial::NoSuchRun)?;
            conversation::seat::<Viewer>(&mut tx, &caller.subject, room).await.map_err(|refusal| match refusal {
                Refusal::Denied(_) => Denial::NoSuchRun.into(),
                failed => failed,
            })?;
        }
        Ok(Permit::new(tx, member, VisibleRun { run, own }))
    };
    Tried::by(principal, Action::RunRead, Resource::Run(id)).decide(tenants, decision).await
}

/// Allows a member to claim or cancel their own run.
pub async fn write(
    tenants: &Directory,
    caller: &Caller,
    id: RunId,
    action: Action,
) -> Result<Permit<LockedRun, Write>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, action).await?;
        run::find(&mut tx, id).await?.filter(|run| run.member() == member).ok_or(Denial::NoSuchRun)?;
        let run = run::lock(&mut tx, id).await?.ok_or(Denial::NoSuchRun)?;
        Ok(Permit::new(tx, member, LockedRun { run }))
    };
    Tried::ByMember(caller, action, Resource::Run(id)).decide(tenants, decision).await
}

/// Allows a worker to claim any run of a tenant that it may act for.
pub async fn write_as_worker(
    tenants: &Directory,
    worker: &Workload,
    tenant: &str,
    id: RunId,
) -> Result<Permit<LockedRun, Write>> {
    let mut tx = tenants.begin(&worker.tenant("tenant", tenant)?).await?;
    let missing = || Error::new(Reason::RunNotFound, "the tenant has no such run; check the id");
    let run = run::lock(&mut tx, id).await?.ok_or_else(missing)?;
    Ok(Permit::new(tx, worker.id, LockedRun { run }))
}

/// The result of following a trace's reference into a conversation.
pub enum Followed {
    Readable(Box<Permit<Seat<Viewer>, Read>>),
    /// The conversation was deleted while the reader was a participant.
    Gone,
    Barred,
}

/// Checks whether the caller may read a conversation that a trace refers to. `Barred` is an ordinary result, and is not
/// audited as a denial.
pub async fn follow(permit: Permit<VisibleRun, Read>, caller: &Caller, id: ConversationId) -> Result<Followed> {
    let (mut tx, _) = permit.open();
    match conversation::seat::<Viewer>(&mut tx, &caller.subject, id).await {
        Ok(seat) => return Ok(Followed::Readable(Box::new(Permit::new(tx, seat.member, seat)))),
        Err(Refusal::Failed(error)) => return Err(error),
        Err(Refusal::Denied(_)) => {}
    }
    let took_part = sql::query_scalar!(
        "SELECT g.member_id FROM journal.grants g JOIN journal.members m ON m.tenant_id = $1 AND m.id = g.member_id
         WHERE g.tenant_id = $1 AND g.conversation_id = $2 AND m.subject = $3",
        tx.tenant(),
        id,
        caller.subject.as_str(),
    );
    Ok(took_part.fetch_optional(&mut *tx).await?.map_or(Followed::Barred, |_| Followed::Gone))
}
