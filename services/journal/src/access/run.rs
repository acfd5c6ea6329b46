//! Who sees a run or a task, and what its trace points to.

use custody_runtime::{
    Result,
    audit::{Action, Resource},
    caller::{Caller, Principal},
    ids::{ConversationId, RunId, TaskId},
    store::Tx,
};

use super::{Denial, Permit, Read, Refusal, Tried, claim, conversation};
use crate::{Journal, run, task};

pub struct RunPermit {
    pub tx: Tx,
    pub run: run::Row,
    /// The reader is the run's member, or its worker.
    pub own: bool,
}

/// A claim sees only its own run.
pub async fn see(journal: &Journal, principal: &Principal, id: RunId) -> Result<RunPermit> {
    let decision = async {
        let caller = match principal {
            Principal::Member(caller) => caller,
            Principal::Claim(claimant) => {
                let claim::ClaimPermit { mut tx, delegate } = claim::check(journal, claimant).await?;
                let run = run::find(&mut tx, id).await?.filter(|_| delegate.run == id).ok_or(Denial::NoSuchRun)?;
                return Ok(RunPermit { tx, run, own: true });
            }
        };
        let super::MemberPermit { mut tx, member, .. } = super::act(journal, caller).await?;
        let run = run::find(&mut tx, id).await?.ok_or(Denial::NoSuchRun)?;
        let own = run.member() == member;
        if !own {
            let room = run.conversation().filter(|_| run.task_id.is_none()).ok_or(Denial::NoSuchRun)?;
            conversation::seat::<Read>(&mut tx, &caller.subject, room).await.map_err(|refusal| match refusal {
                Refusal::Denied(_) => Denial::NoSuchRun.into(),
                failed => failed,
            })?;
        }
        Ok(RunPermit { tx, run, own })
    };
    Tried::by(principal, Action::RunRead, Resource::Run(id)).decide(journal, decision).await
}

/// The caller's own run, locked.
pub async fn change(journal: &Journal, caller: &Caller, id: RunId, action: Action) -> Result<RunPermit> {
    let decision = async {
        let super::MemberPermit { mut tx, member, .. } = super::act_on_self(journal, caller, action).await?;
        run::find(&mut tx, id).await?.filter(|run| run.member() == member).ok_or(Denial::NoSuchRun)?;
        let run = run::lock(&mut tx, id).await?.ok_or(Denial::NoSuchRun)?;
        Ok(RunPermit { tx, run, own: true })
    };
    Tried::ByMember(caller, action, Resource::Run(id)).decide(journal, decision).await
}

pub struct TaskPermit {
    pub tx: Tx,
    pub task: task::Row,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deleted {
    Hidden,
    /// For its history, and for a repeat of its deletion.
    Found,
}

/// The caller's own task. It is locked for any action but a read.
pub async fn task(
    journal: &Journal,
    caller: &Caller,
    id: TaskId,
    action: Action,
    deleted: Deleted,
) -> Result<TaskPermit> {
    let decision = async {
        let super::MemberPermit { mut tx, member, .. } = match action {
            Action::TaskRead => super::act(journal, caller).await?,
            _ => {
                let mut permit = super::act_on_self(journal, caller, action).await?;
                sqlx::query!(
                    "SELECT FROM journal.tasks WHERE tenant_id = $1 AND id = $2 AND member_id = $3 FOR NO KEY UPDATE",
                    permit.tx.tenant().0,
                    id.0,
                    permit.member.0,
                )
                .execute(&mut *permit.tx)
                .await?;
                permit
            }
        };
        let task = task::rows(&mut tx, &[id.0]).await?.pop().filter(|task| task.member_id == member.0);
        let task = task.filter(|task| !task.deleted || deleted == Deleted::Found).ok_or(Denial::NoSuchTask)?;
        Ok(TaskPermit { tx, task })
    };
    Tried::ByMember(caller, action, Resource::Task(id)).decide(journal, decision).await
}

pub enum Followed {
    Readable(Box<Permit<Read>>),
    /// The reader took part in it until it was deleted.
    Gone,
    Barred,
}

/// Follows a trace's reference into a conversation. Being barred is an answer, and no denial.
pub async fn follow(mut tx: Tx, caller: &Caller, id: ConversationId) -> Result<Followed> {
    match conversation::seat::<Read>(&mut tx, &caller.subject, id).await {
        Ok(seat) => return Ok(Followed::Readable(Box::new(Permit { tx, seat }))),
        Err(Refusal::Failed(error)) => return Err(error),
        Err(Refusal::Denied(_)) => {}
    }
    let took_part = sqlx::query_scalar!(
        "SELECT g.member_id FROM journal.grants g JOIN journal.members m ON m.tenant_id = $1 AND m.id = g.member_id
         WHERE g.tenant_id = $1 AND g.conversation_id = $2 AND m.subject = $3",
        tx.tenant().0,
        id.0,
        caller.subject.as_str(),
    );
    Ok(took_part.fetch_optional(&mut *tx).await?.map_or(Followed::Barred, |_| Followed::Gone))
}
