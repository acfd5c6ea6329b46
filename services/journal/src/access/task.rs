//! Who may see or change a task: only its member.

use custody_runtime::{
    Result,
    call::caller::Caller,
    input::ids::{MemberId, TaskId},
    record::audit::{Action, Resource},
    store::{Tx, sql},
};

use super::{Denial, Permit, Read, Tried, Verdict, Write, member};
use crate::model::{directory::Directory, task};

/// A task of the caller's own.
pub struct OwnTask {
    pub task: task::Row,
}

/// Whether a lookup finds a deleted task.
#[derive(Clone, Copy, PartialEq)]
pub enum Deleted {
    Hidden,
    /// A deleted task is found. This is for reading its history, and for a repeated request to delete it.
    Found,
}

pub async fn read(tenants: &Directory, caller: &Caller, id: TaskId, deleted: Deleted) -> Result<Permit<OwnTask, Read>> {
    let decision = async {
        let (tx, member) = member::begin_read(tenants, caller).await?;
        own(tx, member, id, deleted).await
    };
    Tried::ByMember(caller, Action::TaskRead, Resource::Task(id)).decide(tenants, decision).await
}

pub async fn write(
    tenants: &Directory,
    caller: &Caller,
    id: TaskId,
    action: Action,
    deleted: Deleted,
) -> Result<Permit<OwnTask, Write>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, action).await?;
        sql::query!(
            "SELECT FROM journal.tasks WHERE tenant_id = $1 AND id = $2 AND member_id = $3 FOR NO KEY UPDATE",
            tx.tenant(),
            id,
            member,
        )
        .execute(&mut *tx)
        .await?;
        own(tx, member, id, deleted).await
    };
    Tried::ByMember(caller, action, Resource::Task(id)).decide(tenants, decision).await
}

async fn own<Mode>(mut tx: Tx, member: MemberId, id: TaskId, deleted: Deleted) -> Verdict<Permit<OwnTask, Mode>> {
    let task = task::rows(&mut tx, &[id.into()]).await?.pop().filter(|task| task.member() == member);
    let task = task.filter(|task| !task.deleted || deleted == Deleted::Found).ok_or(Denial::NoSuchTask)?;
    Ok(Permit::new(tx, member, OwnTask { task }))
}
