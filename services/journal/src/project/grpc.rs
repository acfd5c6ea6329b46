use custody_proto::journal::v1::{self as pb, add_pointer_request::Target, project_service_server::ProjectService};
use custody_runtime::{
    Error, Reply, Result,
    call::{caller::Caller, paging::Pager},
    input::{
        ids::{self, ConversationId, ItemId, ProjectId},
        limits::Limits,
        names::Subject,
        redaction::{Boundary, Derived, Redacted},
        text,
    },
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{members, pointers, roots};
use crate::{
    Journal,
    access::{self, project::Pointee},
};

#[tonic::async_trait]
impl ProjectService for Journal {
    async fn create_project(&self, request: Request<pb::CreateProjectRequest>) -> Reply<pb::CreateProjectResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let name = name(&self.limits, &self.redactors.current(&caller.tenant).await?.derived, &mut request.name)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::ProjectCreate).await?;
        let made = permit.once(attempt, async |tx, member| super::create(tx, member, &name).await).await?;
        let permit = access::project::read(&self.tenants, &caller, ProjectId(made.first_id()?)).await?;
        Ok(Response::new(pb::CreateProjectResponse { project: Some(permit.into_inner().project.into()) }))
    }

    async fn get_project(&self, request: Request<pb::GetProjectRequest>) -> Reply<pb::GetProjectResponse> {
        let permit =
            access::project::read(&self.tenants, &Caller::of(&request)?, parse(&request.get_ref().project_id)?).await?;
        Ok(Response::new(pb::GetProjectResponse { project: Some(permit.into_inner().project.into()) }))
    }

    async fn list_projects(&self, request: Request<pb::ListProjectsRequest>) -> Reply<pb::ListProjectsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let permit = access::member::read(&self.tenants, &caller).await?;
        let pager = Pager::new(&self.limits, &request, &format!("projects {}", permit.member))?;
        let (projects, next_page_token) = super::list(permit, &pager).await?;
        Ok(Response::new(pb::ListProjectsResponse { projects, next_page_token }))
    }

    async fn rename_project(&self, request: Request<pb::RenameProjectRequest>) -> Reply<pb::RenameProjectResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let id = parse(&request.project_id)?;
        let name = name(&self.limits, &self.redactors.current(&caller.tenant).await?.derived, &mut request.name)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::project::write_own(&self.tenants, &caller, id, Action::ProjectRename).await?;
        let project =
            permit.once_then(attempt, async |tx, own| super::rename(tx, own, &name).await, super::describe).await?;
        Ok(Response::new(pb::RenameProjectResponse { project: Some(project) }))
    }

    async fn set_project_roots(
        &self,
        request: Request<pb::SetProjectRootsRequest>,
    ) -> Reply<pb::SetProjectRootsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        roots::check(&request.roots)?;
        let id = parse(&request.project_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::project::write_own(&self.tenants, &caller, id, Action::ProjectSetRoots).await?;
        let project = permit
            .once_then(attempt, async |tx, own| roots::set(tx, own, &request.roots).await, super::describe)
            .await?;
        Ok(Response::new(pb::SetProjectRootsResponse { project: Some(project) }))
    }

    async fn delete_project(&self, request: Request<pb::DeleteProjectRequest>) -> Reply<pb::DeleteProjectResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = parse(&request.project_id)?;
        let attempt = Attempt::of(&request)?;
        access::project::delete(&self.tenants, &caller, id, attempt).await?.once(attempt, super::delete).await?;
        Ok(Response::new(pb::DeleteProjectResponse {}))
    }

    async fn add_project_member(
        &self,
        request: Request<pb::AddProjectMemberRequest>,
    ) -> Reply<pb::AddProjectMemberResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = parse(&request.project_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::project::write_own(&self.tenants, &caller, id, Action::ProjectAddMember).await?;
        Ok(Response::new(pb::AddProjectMemberResponse { member: Some(members::add(permit, attempt, &subject).await?) }))
    }

    async fn remove_project_member(
        &self,
        request: Request<pb::RemoveProjectMemberRequest>,
    ) -> Reply<pb::RemoveProjectMemberResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = parse(&request.project_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::of(&request)?;
        let decided = access::project::remove_member(&self.tenants, &caller, id, subject, attempt).await?;
        let ended = decided.once(attempt, members::remove).await?.ids.first().copied();
        Ok(Response::new(pb::RemoveProjectMemberResponse { grant_id: ids::text_or_empty(ended) }))
    }

    async fn list_project_members(
        &self,
        request: Request<pb::ListProjectMembersRequest>,
    ) -> Reply<pb::ListProjectMembersResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = parse(&request.project_id)?;
        let pager = Pager::new(&self.limits, &request, &format!("project members {id}"))?;
        let (members, next_page_token) =
            members::list(access::project::read(&self.tenants, &caller, id).await?, &pager).await?;
        Ok(Response::new(pb::ListProjectMembersResponse { members, next_page_token }))
    }

    async fn add_pointer(&self, request: Request<pb::AddPointerRequest>) -> Reply<pb::AddPointerResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let pointee = match &request.target {
            Some(Target::ConversationId(id)) => Pointee::Conversation(ConversationId::parse("conversation_id", id)?),
            Some(Target::ItemId(id)) => Pointee::Item(ItemId::parse("item_id", id)?),
            None => return Err(Error::invalid("target", "must be a conversation_id or an item_id").into()),
        };

        let attempt = Attempt::of(&request)?;
        let permit = access::project::point(&self.tenants, &caller, parse(&request.project_id)?, pointee).await?;
        permit.once(attempt, pointers::add).await?;
        Ok(Response::new(pb::AddPointerResponse {}))
    }

    async fn remove_pointer(&self, request: Request<pb::RemovePointerRequest>) -> Reply<pb::RemovePointerResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = parse(&request.project_id)?;
        let target = ids::parse("resource_id", &request.resource_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::project::write(&self.tenants, &caller, id, Action::ProjectRemovePointer).await?;
        permit.once(attempt, async |tx, place| pointers::remove(tx, place, target).await).await?;
        Ok(Response::new(pb::RemovePointerResponse {}))
    }

    async fn list_pointers(&self, request: Request<pb::ListPointersRequest>) -> Reply<pb::ListPointersResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let permit = access::project::read(&self.tenants, &caller, parse(&request.project_id)?).await?;
        let query = format!("pointers {} {}", permit.project.id, permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (pointers, next_page_token) = pointers::list(permit, &pager).await?;
        Ok(Response::new(pb::ListPointersResponse { pointers, next_page_token }))
    }
}

fn parse(id: &str) -> Result<ProjectId> {
    ProjectId::parse("project_id", id)
}

/// Checks and redacts a project's name, and writes it back so that the request holds what will be stored.
fn name(limits: &Limits, policy: &Boundary<Derived>, given: &mut String) -> Result<Redacted<Derived>> {
    let name = text::name(limits, policy, "name", given)?;
    name.as_str().clone_into(given);
    Ok(name)
}
