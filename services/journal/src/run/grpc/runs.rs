use custody_proto::journal::v1::{self as pb, list_runs_request::Scope, run_service_server::RunService};
use custody_runtime::{
    Reply,
    audit::{Action, Resource},
    caller::{Caller, Principal},
    ids::{ConversationId, RunId, TaskId},
    paging::Pager,
    store::requests::{Attempt, Made},
};
use tonic::{Request, Response};

use crate::{
    Journal,
    access::{
        self, Read, Tried,
        run::{Deleted, RunPermit},
    },
    run::{
        self,
        life::{self, End},
        turn::{self, NewTurn},
    },
};

#[tonic::async_trait]
impl RunService for Journal {
    async fn start_turn(&self, request: Request<pb::StartTurnRequest>) -> Reply<pb::StartTurnResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let new = NewTurn::parse(&self.limits, &self.rules(&caller.tenant).await?.authored, request)?;
        let permit = access::change(self, &caller, id, Action::RunStart).await?;
        let tried = Tried::ByMember(&caller, Action::RunStart, Resource::Conversation(id));
        let run = tried.decide(self, turn::start(permit, &caller.subject, new)).await?;
        Ok(Response::new(pb::StartTurnResponse { run: Some(run) }))
    }

    async fn get_run(&self, request: Request<pb::GetRunRequest>) -> Reply<pb::GetRunResponse> {
        let (caller, id) = (Caller::of(&request)?, RunId::parse("run_id", &request.get_ref().run_id)?);
        let RunPermit { mut tx, run, own } = access::run::see(self, &Principal::Member(caller), id).await?;
        let run = if own { run.with_grant(&mut tx).await? } else { run.without_grant() };
        Ok(Response::new(pb::GetRunResponse { run: Some(run) }))
    }

    async fn list_runs(&self, request: Request<pb::ListRunsRequest>) -> Reply<pb::ListRunsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (mut tx, member, lane) = match &request.scope {
            Some(Scope::ConversationId(id)) => {
                let id = ConversationId::parse("conversation_id", id)?;
                let permit = access::check::<Read>(self, &caller, id, Action::RunRead).await?;
                (permit.tx, permit.seat.member, Some(id.0))
            }
            Some(Scope::TaskId(id)) => {
                let id = TaskId::parse("task_id", id)?;
                let permit = access::run::task(self, &caller, id, Action::TaskRead, Deleted::Found).await?;
                (permit.tx, permit.task.member(), Some(id.0))
            }
            None => {
                let permit = access::act(self, &caller).await?;
                (permit.tx, permit.member, None)
            }
        };
        let query = format!("runs {member} {}", lane.unwrap_or_default());
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (runs, next_page_token) = run::list(&mut tx, member, lane, &pager).await?;
        Ok(Response::new(pb::ListRunsResponse { runs, next_page_token }))
    }

    async fn cancel_run(&self, request: Request<pb::CancelRunRequest>) -> Reply<pb::CancelRunResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = RunId::parse("run_id", &request.run_id)?;
        let attempt = Attempt::new("CancelRun", &request.request_id, &request)?;
        let RunPermit { mut tx, run, .. } = access::run::change(self, &caller, id, Action::RunCancel).await?;
        if attempt.earlier(&mut tx, run.member_id).await?.is_none() && run.end_time.is_none() {
            life::end(&mut tx, &run, End::Cancelled).await?;
            attempt.record(&mut tx, run.member_id, Made::default()).await?;
        }
        let run = run::describe(&mut tx, id).await?;
        tx.commit().await?;
        Ok(Response::new(pb::CancelRunResponse { run: Some(run) }))
    }
}
