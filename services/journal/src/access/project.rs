//! What a member may do in a project.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    audit::{Action, Resource},
    caller::Caller,
    ids::{ConversationId, ItemId, MemberId, ProjectId},
    store::{Tx, requests::Attempt},
};

use super::{Denial, Manage, MemberPermit, Tried, Verdict, conversation, item};
use crate::{Journal, project::Row, resource::Target};

pub struct ProjectPermit {
    pub tx: Tx,
    pub member: MemberId,
    pub project: Row,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Member,
    Owner,
}

/// The project, if the member is in it.
pub async fn place(tx: &mut Tx, member: MemberId, id: ProjectId) -> Verdict<Row> {
    let found = sqlx::query_as!(
        Row,
        "SELECT p.id, p.name, p.owner_id, p.create_time, p.roots FROM journal.projects p
         JOIN journal.project_members m ON m.tenant_id = $1 AND m.project_id = p.id AND m.member_id = $3
         WHERE p.tenant_id = $1 AND p.id = $2",
        tx.tenant().0,
        id.0,
        member.0,
    );
    Ok(found.fetch_optional(&mut **tx).await?.ok_or(Denial::NoSuchProject)?)
}

/// As `place`, and the member stays in it until `tx` ends.
pub async fn locked_place(tx: &mut Tx, member: MemberId, id: ProjectId) -> Verdict<Row> {
    sqlx::query!("SELECT FROM journal.projects WHERE tenant_id = $1 AND id = $2 FOR UPDATE", tx.tenant().0, id.0)
        .execute(&mut **tx)
        .await?;
    place(tx, member, id).await
}

pub async fn read(journal: &Journal, caller: &Caller, id: ProjectId) -> Result<ProjectPermit> {
    let decision = async {
        let MemberPermit { mut tx, member, .. } = super::act(journal, caller).await?;
        let project = place(&mut tx, member, id).await?;
        Ok(ProjectPermit { tx, member, project })
    };
    Tried::ByMember(caller, Action::ProjectRead, Resource::Project(id)).decide(journal, decision).await
}

/// Decides under the locks. `action` is what a denial records.
pub async fn change(
    journal: &Journal,
    caller: &Caller,
    id: ProjectId,
    need: Need,
    action: Action,
) -> Result<ProjectPermit> {
    end(journal, caller, id, need, action, None).await?.ok_or_else(|| Error::internal("a repeat had no attempt"))
}

/// As `change`, for a write that may end the caller's own access. `None` if it has, and this is a repeat.
pub async fn end(
    journal: &Journal,
    caller: &Caller,
    id: ProjectId,
    need: Need,
    action: Action,
    attempt: Option<Attempt>,
) -> Result<Option<ProjectPermit>> {
    let decision = async {
        let MemberPermit { mut tx, member, .. } = super::act_on_self(journal, caller, action).await?;
        let project = match (locked_place(&mut tx, member, id).await, attempt) {
            (Err(_), Some(attempt)) if attempt.earlier(&mut tx, member.0).await?.is_some() => return Ok(None),
            (found, _) => found?,
        };
        if need == Need::Owner && project.owner_id != member.0 {
            return Err(Denial::NotTheOwner.into());
        }
        Ok(Some(ProjectPermit { tx, member, project }))
    };
    Tried::ByMember(caller, action, Resource::Project(id)).decide(journal, decision).await
}

#[derive(Clone, Copy)]
pub enum Pointee {
    Conversation(ConversationId),
    Item(ItemId),
}

/// With the kind of what is pointed to.
pub async fn point(
    journal: &Journal,
    caller: &Caller,
    id: ProjectId,
    pointee: Pointee,
) -> Result<(ProjectPermit, i32)> {
    let decision = async {
        let mut permit = change(journal, caller, id, Need::Member, Action::ProjectAddPointer).await?;
        let kind = match pointee {
            Pointee::Conversation(id) => conversation::seat::<Manage>(&mut permit.tx, &caller.subject, id)
                .await
                .map(|_| ResourceKind::Conversation as i32)?,
            Pointee::Item(id) => {
                item::by_member(&mut permit.tx, permit.member, &Target::item(id, None), Effect::Read).await?.kind
            }
        };
        Ok((permit, kind))
    };
    Tried::ByMember(caller, Action::ProjectAddPointer, Resource::Project(id)).decide(journal, decision).await
}
