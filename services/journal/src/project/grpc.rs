use custody_proto::journal::v1::{self as pb, add_pointer_request::Target, project_service_server::ProjectService};
use custody_redact::{Policy, Redacted};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::Caller,
    ids::{self, ConversationId, ItemId, ProjectId},
    limits::Limits,
    names::Subject,
    paging::Pager,
    store::requests::Attempt,
    text,
};
use tonic::{Request, Response};

use super::{members, pointers, roots};
use crate::{
    Journal,
    access::{
        self,
        project::{self, Need, Pointee},
    },
};

#[tonic::async_trait]
impl ProjectService for Journal {
    async fn create_project(&self, request: Request<pb::CreateProjectRequest>) -> Reply<pb::CreateProjectResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        let name = name(&self.limits, &self.rules(&caller.tenant).await?.derived, &mut request.name)?;
        let attempt = Attempt::new("CreateProject", &request.request_id, &request)?;
        let id =
            super::create(access::act_on_self(self, &caller, Action::ProjectCreate).await?, attempt, &name).await?;
        Ok(Response::new(pb::CreateProjectResponse {
            project: Some(project::read(self, &caller, id).await?.project.into()),
        }))
    }

    async fn get_project(&self, request: Request<pb::GetProjectRequest>) -> Reply<pb::GetProjectResponse> {
        let permit = project::read(self, &Caller::of(&request)?, parse(&request.get_ref().project_id)?).await?;
        Ok(Response::new(pb::GetProjectResponse { project: Some(permit.project.into()) }))
    }

    async fn list_projects(&self, request: Request<pb::ListProjectsRequest>) -> Reply<pb::ListProjectsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let permit = access::act(self, &caller).await?;
        let pager =
            Pager::new(&self.limits, &format!("projects {}", permit.member), request.page_size, &request.page_token)?;
        let (projects, next_page_token) = super::list(permit, &pager).await?;
        Ok(Response::new(pb::ListProjectsResponse { projects, next_page_token }))
    }

    async fn rename_project(&self, request: Request<pb::RenameProjectRequest>) -> Reply<pb::RenameProjectResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        let (id, name) = (
            parse(&request.project_id)?,
            name(&self.limits, &self.rules(&caller.tenant).await?.derived, &mut request.name)?,
        );
        let attempt = Attempt::new("RenameProject", &request.request_id, &request)?;
        let permit = project::change(self, &caller, id, Need::Owner, Action::ProjectRename).await?;
        Ok(Response::new(pb::RenameProjectResponse {
            project: Some(super::rename(permit, attempt, name).await?.into()),
        }))
    }

    async fn set_project_roots(
        &self,
        request: Request<pb::SetProjectRootsRequest>,
    ) -> Reply<pb::SetProjectRootsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        roots::check(&request.roots)?;
        let (id, attempt) =
            (parse(&request.project_id)?, Attempt::new("SetProjectRoots", &request.request_id, &request)?);
        let permit = project::change(self, &caller, id, Need::Owner, Action::ProjectSetRoots).await?;
        let project = roots::set(permit, attempt, request.roots).await?;
        Ok(Response::new(pb::SetProjectRootsResponse { project: Some(project.into()) }))
    }

    async fn delete_project(&self, request: Request<pb::DeleteProjectRequest>) -> Reply<pb::DeleteProjectResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, attempt) =
            (parse(&request.project_id)?, Attempt::new("DeleteProject", &request.request_id, &request)?);
        if let Some(permit) = project::end(self, &caller, id, Need::Owner, Action::ProjectDelete, Some(attempt)).await?
        {
            super::delete(permit, attempt).await?;
        }
        Ok(Response::new(pb::DeleteProjectResponse {}))
    }

    async fn add_project_member(
        &self,
        request: Request<pb::AddProjectMemberRequest>,
    ) -> Reply<pb::AddProjectMemberResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, subject) = (parse(&request.project_id)?, Subject::parse("subject", &request.subject)?);
        let attempt = Attempt::new("AddProjectMember", &request.request_id, &request)?;
        let permit = project::change(self, &caller, id, Need::Owner, Action::ProjectAddMember).await?;
        Ok(Response::new(pb::AddProjectMemberResponse { member: Some(members::add(permit, attempt, &subject).await?) }))
    }

    async fn remove_project_member(
        &self,
        request: Request<pb::RemoveProjectMemberRequest>,
    ) -> Reply<pb::RemoveProjectMemberResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, subject) = (parse(&request.project_id)?, Subject::parse("subject", &request.subject)?);
        let attempt = Attempt::new("RemoveProjectMember", &request.request_id, &request)?;
        let need = if subject.as_str() == caller.subject.as_str() { Need::Member } else { Need::Owner };
        let ended = match project::end(self, &caller, id, need, Action::ProjectRemoveMember, Some(attempt)).await? {
            Some(permit) => members::remove(permit, attempt, &subject).await?,
            None => {
                let mut permit = access::act(self, &caller).await?;
                attempt.earlier(&mut permit.tx, permit.member.0).await?.and_then(|made| made.ids.first().copied())
            }
        };
        Ok(Response::new(pb::RemoveProjectMemberResponse { grant_id: ids::text_or_empty(ended) }))
    }

    async fn list_project_members(
        &self,
        request: Request<pb::ListProjectMembersRequest>,
    ) -> Reply<pb::ListProjectMembersResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = parse(&request.project_id)?;
        let pager = Pager::new(&self.limits, &format!("project members {id}"), request.page_size, &request.page_token)?;
        let (members, next_page_token) = members::list(project::read(self, &caller, id).await?, &pager).await?;
        Ok(Response::new(pb::ListProjectMembersResponse { members, next_page_token }))
    }

    async fn add_pointer(&self, request: Request<pb::AddPointerRequest>) -> Reply<pb::AddPointerResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let pointee = match &request.target {
            Some(Target::ConversationId(id)) => Pointee::Conversation(ConversationId::parse("conversation_id", id)?),
            Some(Target::ItemId(id)) => Pointee::Item(ItemId::parse("item_id", id)?),
            None => return Err(Error::invalid("target", "must be a conversation_id or an item_id").into()),
        };
        let (Pointee::Conversation(ConversationId(target)) | Pointee::Item(ItemId(target))) = pointee;
        let attempt = Attempt::new("AddPointer", &request.request_id, &request)?;
        let (permit, kind) = project::point(self, &caller, parse(&request.project_id)?, pointee).await?;
        pointers::add(permit, attempt, kind, target).await?;
        Ok(Response::new(pb::AddPointerResponse {}))
    }

    async fn remove_pointer(&self, request: Request<pb::RemovePointerRequest>) -> Reply<pb::RemovePointerResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, target) = (parse(&request.project_id)?, ids::parse("resource_id", &request.resource_id)?);
        let attempt = Attempt::new("RemovePointer", &request.request_id, &request)?;
        pointers::remove(
            project::change(self, &caller, id, Need::Member, Action::ProjectRemovePointer).await?,
            attempt,
            target,
        )
        .await?;
        Ok(Response::new(pb::RemovePointerResponse {}))
    }

    async fn list_pointers(&self, request: Request<pb::ListPointersRequest>) -> Reply<pb::ListPointersResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let permit = project::read(self, &caller, parse(&request.project_id)?).await?;
        let query = format!("pointers {} {}", permit.project.id, permit.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (pointers, next_page_token) = pointers::list(permit, &pager).await?;
        Ok(Response::new(pb::ListPointersResponse { pointers, next_page_token }))
    }
}

fn parse(id: &str) -> Result<ProjectId> {
    ProjectId::parse("project_id", id)
}

/// Leaves the request as it will be stored.
fn name(limits: &Limits, policy: &Policy, given: &mut String) -> Result<Redacted> {
    let name = text::name(limits, policy, "name", given)?;
    name.as_str().clone_into(given);
    Ok(name)
}
