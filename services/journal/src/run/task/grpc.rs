use custody_proto::journal::v1::{self as pb, task_service_server::TaskService};
use custody_runtime::{
    Reply, Result,
    call::{caller::Caller, paging::Pager},
    input::ids::TaskId,
    record::audit::{Action, Resource},
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    control::{self, Change},
    create::{self, NewTask},
    occurrence,
};
use crate::{
    Journal,
    access::{self, Tried, task::Deleted},
};

#[tonic::async_trait]
impl TaskService for Journal {
    async fn create_task(&self, request: Request<pb::CreateTaskRequest>) -> Reply<pb::CreateTaskResponse> {
        let caller = Caller::of(&request)?;
        let new = NewTask::parse(
            &self.limits,
            &self.redactors.current(&caller.tenant).await?.authored,
            request.into_inner(),
        )?;
        let permit = access::member::write(&self.tenants, &caller, Action::TaskCreate).await?;
        let resource = new.conversation.map_or(Resource::Tenant, Resource::Conversation);
        let created = create::create(permit, &caller.subject, &self.limits, new);
        let task = Tried::ByMember(&caller, Action::TaskCreate, resource).decide(&self.tenants, created).await?;
        Ok(Response::new(pb::CreateTaskResponse { task: Some(task) }))
    }

    async fn get_task(&self, request: Request<pb::GetTaskRequest>) -> Reply<pb::GetTaskResponse> {
        let caller = Caller::of(&request)?;
        let id = TaskId::parse("task_id", &request.get_ref().task_id)?;
        let mut permit = access::task::read(&self.tenants, &caller, id, Deleted::Hidden).await?;
        Ok(Response::new(pb::GetTaskResponse { task: Some(super::describe(permit.tx(), id.0).await?) }))
    }

    async fn list_tasks(&self, request: Request<pb::ListTasksRequest>) -> Reply<pb::ListTasksResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let mut permit = access::member::read(&self.tenants, &caller).await?;
        let query = format!("tasks {}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (tx, owner) = permit.parts();
        let (tasks, next_page_token) = super::list(tx, owner.member, &pager).await?;
        Ok(Response::new(pb::ListTasksResponse { tasks, next_page_token }))
    }

    async fn pause_task(&self, request: Request<pb::PauseTaskRequest>) -> Reply<pb::PauseTaskResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let task = change(self, &caller, &request.task_id, attempt, Change::Pause).await?;
        Ok(Response::new(pb::PauseTaskResponse { task: Some(task) }))
    }

    async fn resume_task(&self, request: Request<pb::ResumeTaskRequest>) -> Reply<pb::ResumeTaskResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let task = change(self, &caller, &request.task_id, attempt, Change::Resume).await?;
        Ok(Response::new(pb::ResumeTaskResponse { task: Some(task) }))
    }

    async fn cancel_task(&self, request: Request<pb::CancelTaskRequest>) -> Reply<pb::CancelTaskResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let task = change(self, &caller, &request.task_id, attempt, Change::Cancel).await?;
        Ok(Response::new(pb::CancelTaskResponse { task: Some(task) }))
    }

    async fn delete_task(&self, request: Request<pb::DeleteTaskRequest>) -> Reply<pb::DeleteTaskResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        change(self, &caller, &request.task_id, attempt, Change::Delete).await?;
        Ok(Response::new(pb::DeleteTaskResponse {}))
    }

    async fn run_task(&self, request: Request<pb::RunTaskRequest>) -> Reply<pb::RunTaskResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = TaskId::parse("task_id", &request.task_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::task::write(&self.tenants, &caller, id, Action::TaskRun, Deleted::Hidden).await?;
        Ok(Response::new(pb::RunTaskResponse { occurrence: Some(control::run_now(permit, attempt).await?) }))
    }

    async fn list_occurrences(
        &self,
        request: Request<pb::ListOccurrencesRequest>,
    ) -> Reply<pb::ListOccurrencesResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = TaskId::parse("task_id", &request.task_id)?;
        let mut permit = access::task::read(&self.tenants, &caller, id, Deleted::Found).await?;
        let pager = Pager::new(&self.limits, &request, &format!("occurrences {id}"))?;
        let (tx, own) = permit.parts();
        let (occurrences, next_page_token) = occurrence::list(tx, &own.task, &pager).await?;
        Ok(Response::new(pb::ListOccurrencesResponse { occurrences, next_page_token }))
    }
}

async fn change(journal: &Journal, caller: &Caller, id: &str, attempt: Attempt, change: Change) -> Result<pb::Task> {
    let deleted = if change == Change::Delete { Deleted::Found } else { Deleted::Hidden };
    let permit =
        access::task::write(&journal.tenants, caller, TaskId::parse("task_id", id)?, change.action(), deleted).await?;
    control::change(permit, attempt, change).await
}
