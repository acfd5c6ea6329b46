use custody_proto::journal::v1::{self as pb, list_runs_request::Scope, run_service_server::RunService};
use custody_runtime::{
    Reply,
    call::{
        caller::{Caller, Principal},
        paging::Pager,
    },
    input::ids::{ConversationId, MemberId, RunId, TaskId},
    record::audit::{Action, Resource},
    store::{
        Tx,
        requests::{Attempt, Done},
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{life, turn};
use crate::{
    Journal,
    access::{
        self, Tried,
        conversation::Viewer,
        run::{LockedRun, VisibleRun},
        task::{Deleted, OwnTask},
    },
    run::{life::End, turn::NewTurn},
};

#[tonic::async_trait]
impl RunService for Journal {
    async fn start_turn(&self, request: Request<pb::StartTurnRequest>) -> Reply<pb::StartTurnResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let new = NewTurn::parse(&self.limits, &self.redactors.current(&caller.tenant).await?.authored, request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::RunStart).await?;
        let tried = Tried::ByMember(&caller, Action::RunStart, Resource::Conversation(id));
        let run = tried.decide(&self.tenants, turn::start(permit, &caller.subject, new)).await?;
        Ok(Response::new(pb::StartTurnResponse { run: Some(run) }))
    }

    async fn get_run(&self, request: Request<pb::GetRunRequest>) -> Reply<pb::GetRunResponse> {
        let caller = Caller::of(&request)?;
        let id = RunId::parse("run_id", &request.get_ref().run_id)?;
        let mut permit = access::run::read(&self.tenants, &Principal::Member(caller), id).await?;
        let (tx, VisibleRun { run, own }) = permit.parts();
        let run = if *own { run.with_grant(tx).await? } else { run.without_grant() };
        Ok(Response::new(pb::GetRunResponse { run: Some(run) }))
    }

    async fn list_runs(&self, request: Request<pb::ListRunsRequest>) -> Reply<pb::ListRunsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let list = async |tx: &mut Tx, member: MemberId, lane: Option<Uuid>| {
            let pager = Pager::new(&self.limits, &request, &format!("runs {member} {}", lane.unwrap_or_default()))?;
            super::list(tx, member, lane, &pager).await
        };
        let (runs, next_page_token) = match &request.scope {
            Some(Scope::ConversationId(id)) => {
                let id = ConversationId::parse("conversation_id", id)?;
                let mut permit =
                    access::conversation::read::<Viewer>(&self.tenants, &caller, id, Action::RunRead).await?;
                let (tx, seat) = permit.parts();
                list(tx, seat.member, Some(id.into())).await?
            }
            Some(Scope::TaskId(id)) => {
                let id = TaskId::parse("task_id", id)?;
                let mut permit = access::task::read(&self.tenants, &caller, id, Deleted::Found).await?;
                let (tx, OwnTask { task }) = permit.parts();
                list(tx, task.member(), Some(id.into())).await?
            }
            None => {
                let mut permit = access::member::read(&self.tenants, &caller).await?;
                let (tx, reader) = permit.parts();
                list(tx, reader.member, None).await?
            }
        };
        Ok(Response::new(pb::ListRunsResponse { runs, next_page_token }))
    }

    async fn cancel_run(&self, request: Request<pb::CancelRunRequest>) -> Reply<pb::CancelRunResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = RunId::parse("run_id", &request.run_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::run::write(&self.tenants, &caller, id, Action::RunCancel).await?;
        let work = async |tx: &mut Tx, LockedRun { run }: &LockedRun| {
            if run.end_time.is_none() {
                life::end(tx, run, End::Cancelled).await?;
            }
            Ok(Done::default())
        };
        let run = permit.once_then(attempt, work, async |tx, _, _| super::describe(tx, id).await).await?;
        Ok(Response::new(pb::CancelRunResponse { run: Some(run) }))
    }
}
