//! A member's calls about projects.

use custody_proto::journal::v1::{
    self as pb, add_pointer_request::Target, project_service_client::ProjectServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// Projects.
impl Member {
    /// The journal's generated `ProjectService`.
    pub fn projects(&self) -> ProjectServiceClient<MemberChannel> {
        ProjectServiceClient::new(self.on(&self.client.journal))
    }

    /// Makes a project whose only member is the caller.
    pub async fn create_project(&self, name: &str) -> Result<pb::Project> {
        let request = pb::CreateProjectRequest { request_id: request_id(), name: name.to_owned() };
        Ok(call!(self.projects().create_project(request)).await?.project.unwrap_or_default())
    }

    /// One of the caller's projects.
    pub async fn get_project(&self, id: &str) -> Result<pb::Project> {
        let request = pb::GetProjectRequest { project_id: id.to_owned() };
        Ok(call!(self.projects().get_project(request)).await?.project.unwrap_or_default())
    }

    /// The caller's projects, latest first.
    pub fn list_projects(&self) -> Items<pb::Project> {
        let request = pb::ListProjectsRequest { page_size: PAGE_SIZE, ..Default::default() };
        list!(self.projects().list_projects(request).projects)
    }

    /// Renames a project. The caller must be the owner.
    pub async fn rename_project(&self, id: &str, name: &str) -> Result<pb::Project> {
        let request =
            pb::RenameProjectRequest { request_id: request_id(), project_id: id.to_owned(), name: name.to_owned() };
        Ok(call!(self.projects().rename_project(request)).await?.project.unwrap_or_default())
    }

    /// Sets the project's root folders. Redaction makes a path under one of them relative. The caller must be the
    /// owner.
    pub async fn set_project_roots(&self, id: &str, roots: Vec<String>) -> Result<pb::Project> {
        let request = pb::SetProjectRootsRequest { request_id: request_id(), project_id: id.to_owned(), roots };
        Ok(call!(self.projects().set_project_roots(request)).await?.project.unwrap_or_default())
    }

    /// Deletes a project with its pointers, and the access that it gave. The caller must be the owner.
    pub async fn delete_project(&self, id: &str) -> Result<()> {
        let request = pb::DeleteProjectRequest { request_id: request_id(), project_id: id.to_owned() };
        call!(self.projects().delete_project(request)).await.map(drop)
    }

    /// Adds a member to a project. The caller must be the owner.
    pub async fn add_project_member(&self, id: &str, subject: &str) -> Result<pb::ProjectMember> {
        let request = pb::AddProjectMemberRequest {
            request_id: request_id(),
            project_id: id.to_owned(),
            subject: subject.to_owned(),
        };
        Ok(call!(self.projects().add_project_member(request)).await?.member.unwrap_or_default())
    }

    /// Removes a member from a project, and returns whether they were in it. The caller must be the owner, or that
    /// member.
    pub async fn remove_project_member(&self, id: &str, subject: &str) -> Result<bool> {
        let request = pb::RemoveProjectMemberRequest {
            request_id: request_id(),
            project_id: id.to_owned(),
            subject: subject.to_owned(),
        };
        Ok(!call!(self.projects().remove_project_member(request)).await?.grant_id.is_empty())
    }

    /// Who is in a project.
    pub fn list_project_members(&self, id: &str) -> Items<pb::ProjectMember> {
        let request =
            pb::ListProjectMembersRequest { project_id: id.to_owned(), page_size: PAGE_SIZE, ..Default::default() };
        list!(self.projects().list_project_members(request).members)
    }

    /// Adds a pointer from the project to an item, or to one of the caller's own conversations. A pointer gives nobody
    /// access.
    pub async fn add_pointer(&self, id: &str, target: Target) -> Result<()> {
        let request =
            pb::AddPointerRequest { request_id: request_id(), project_id: id.to_owned(), target: Some(target) };
        call!(self.projects().add_pointer(request)).await.map(drop)
    }

    /// Removes a pointer. The project's owner may remove any, and other members only their own.
    pub async fn remove_pointer(&self, id: &str, resource_id: &str) -> Result<()> {
        let request = pb::RemovePointerRequest {
            request_id: request_id(),
            project_id: id.to_owned(),
            resource_id: resource_id.to_owned(),
        };
        call!(self.projects().remove_pointer(request)).await.map(drop)
    }

    /// The pointers to what the caller may read.
    pub fn list_pointers(&self, id: &str) -> Items<pb::Pointer> {
        let request = pb::ListPointersRequest { project_id: id.to_owned(), page_size: PAGE_SIZE, ..Default::default() };
        list!(self.projects().list_pointers(request).pointers)
    }
}
