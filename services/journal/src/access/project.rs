//! What a member may do in a project.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    call::caller::Caller,
    input::{
        ids::{ConversationId, ItemId, MemberId, ProjectId},
        names::Subject,
    },
    record::audit::{Action, Resource},
    store::{Tx, requests::Attempt, sql},
};
use uuid::Uuid;

use super::{
    Denial, Parting, Permit, Read, Tried, Verdict, Write,
    conversation::{self, Owner},
    item, member,
};
use crate::model::{directory::Directory, project::Row, resource::Target};

/// A project that the member is in.
pub struct InProject {
    pub member: MemberId,
    pub project: Row,
}

/// A project that the member owns.
pub struct OwnProject {
    pub member: MemberId,
    pub project: Row,
}

/// Returns the project if the member is in it, and a denial otherwise.
pub async fn place(tx: &mut Tx, member: MemberId, id: ProjectId) -> Verdict<Row> {
    let found = sql::query_as!(
        Row,
        "SELECT p.id, p.name, p.owner_id, p.create_time, p.roots, p.kept_kinds FROM journal.projects p
         JOIN journal.project_members m ON m.tenant_id = $1 AND m.project_id = p.id AND m.member_id = $3
         WHERE p.tenant_id = $1 AND p.id = $2",
        tx.tenant(),
        id,
        member,
    );
    Ok(found.fetch_optional(&mut **tx).await?.ok_or(Denial::NoSuchProject)?)
}

/// Locks the project's row and returns it, if the member is in the project. They cannot be removed until `tx` ends.
pub async fn locked_place(tx: &mut Tx, member: MemberId, id: ProjectId) -> Verdict<Row> {
    sql::query!("SELECT FROM journal.projects WHERE tenant_id = $1 AND id = $2 FOR UPDATE", tx.tenant(), id)
        .execute(&mut **tx)
        .await?;
    place(tx, member, id).await
}

pub async fn read(tenants: &Directory, caller: &Caller, id: ProjectId) -> Result<Permit<InProject, Read>> {
    let decision = async {
        let (mut tx, member) = member::begin_read(tenants, caller).await?;
        let project = place(&mut tx, member, id).await?;
        Ok(Permit::new(tx, member, InProject { member, project }))
    };
    Tried::ByMember(caller, Action::ProjectRead, Resource::Project(id)).decide(tenants, decision).await
}

/// Allows a write that any member of the project may make.
pub async fn write(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    action: Action,
) -> Result<Permit<InProject, Write>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, action).await?;
        let project = locked_place(&mut tx, member, id).await?;
        Ok(Permit::new(tx, member, InProject { member, project }))
    };
    Tried::ByMember(caller, action, Resource::Project(id)).decide(tenants, decision).await
}

/// Allows a write that only the project's owner may make.
pub async fn write_own(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    action: Action,
) -> Result<Permit<OwnProject, Write>> {
    let decision = async {
        let (tx, place) = write(tenants, caller, id, action).await?.open();
        Ok(Permit::new(tx, place.member, own(place)?))
    };
    Tried::ByMember(caller, action, Resource::Project(id)).decide(tenants, decision).await
}

/// Allows the owner to delete a project.
pub async fn delete(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    attempt: Attempt,
) -> Result<Parting<OwnProject>> {
    part(tenants, caller, id, Action::ProjectDelete, attempt, own).await
}

/// A project from which the member may remove `subject`.
pub struct Removal {
    pub member: MemberId,
    pub project: Row,
    pub subject: Subject,
}

/// Allows the owner to remove any member, and any member to remove themselves.
pub async fn remove_member(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    subject: Subject,
    attempt: Attempt,
) -> Result<Parting<Removal>> {
    let rule = |InProject { member, project }| {
        let is_allowed = subject.as_str() == caller.subject.as_str() || project.owner_id == member.0;
        is_allowed.then_some(Removal { member, project, subject }).ok_or(Denial::NotTheOwner)
    };
    part(tenants, caller, id, Action::ProjectRemoveMember, attempt, rule).await
}

fn own(InProject { member, project }: InProject) -> Result<OwnProject, Denial> {
    (project.owner_id == member.0).then_some(OwnProject { member, project }).ok_or(Denial::NotTheOwner)
}

/// Decides a write that can take the caller out of the project. It checks that the caller is in the project, and then
/// calls `rule` for any further check.
async fn part<On>(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    action: Action,
    attempt: Attempt,
    rule: impl FnOnce(InProject) -> Result<On, Denial>,
) -> Result<Parting<On>> {
    let decision = async {
        let (mut tx, member) = member::begin_write(tenants, caller, action).await?;
        match locked_place(&mut tx, member, id).await {
            Ok(project) => Ok(Parting::allowed(Permit::new(tx, member, rule(InProject { member, project })?))),
            Err(refusal) => attempt.earlier(&mut tx, member).await?.map(Parting::Repeat).ok_or(refusal),
        }
    };
    Tried::ByMember(caller, action, Resource::Project(id)).decide(tenants, decision).await
}

/// What a project's pointer points to.
#[derive(Clone, Copy)]
pub enum Pointee {
    Conversation(ConversationId),
    Item(ItemId),
}

/// A project that the member is in, and a conversation or an item that they may add a pointer to.
pub struct NewPointer {
    pub member: MemberId,
    pub project: ProjectId,
    pub kind: ResourceKind,
    pub target: Uuid,
}

/// Allows a pointer to a conversation that the caller owns, or to an item that they may read.
pub async fn point(
    tenants: &Directory,
    caller: &Caller,
    id: ProjectId,
    pointee: Pointee,
) -> Result<Permit<NewPointer, Write>> {
    let decision = async {
        let (mut tx, InProject { member, .. }) = write(tenants, caller, id, Action::ProjectAddPointer).await?.open();
        let (kind, target) = match pointee {
            Pointee::Conversation(id) => {
                conversation::seat::<Owner>(&mut tx, &caller.subject, id).await?;
                (ResourceKind::Conversation, id.into())
            }
            Pointee::Item(id) => {
                (item::by_member(&mut tx, member, &Target::item(id, None), Effect::Read).await?.kind(), id.into())
            }
        };
        Ok(Permit::new(tx, member, NewPointer { member, project: id, kind, target }))
    };
    Tried::ByMember(caller, Action::ProjectAddPointer, Resource::Project(id)).decide(tenants, decision).await
}
