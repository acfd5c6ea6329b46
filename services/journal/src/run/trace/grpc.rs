use custody_proto::journal::v1::{self as pb, PayloadState, trace_service_server::TraceService};
use custody_runtime::{
    Error, Reply,
    call::{
        caller::{Caller, Claimant, Principal},
        paging::Pager,
    },
    input::{ids::RunId, limits::within},
};
use tonic::{Request, Response};

use super::step;
use crate::{Journal, access};

#[tonic::async_trait]
impl TraceService for Journal {
    async fn record_steps(&self, request: Request<pb::RecordStepsRequest>) -> Reply<pb::RecordStepsResponse> {
        let claimant = Claimant::of(&request)?;
        let mut request = request.into_inner();
        if request.steps.is_empty() {
            return Err(Error::invalid("steps", "must hold at least one step").into());
        }
        within("steps", request.steps.len(), "batch_entries", self.limits.batch_entries)?;
        request.steps.iter_mut().enumerate().try_for_each(|(index, one)| step::check(index, one))?;
        let attempt = claimant.attempt("RecordSteps", &request.request_id, &request)?;
        let permit = access::claim::write(&self.tenants, &claimant).await?;
        let made = permit
            .once(attempt, async |tx, delegate| super::record(tx, delegate, &self.limits, request.steps).await)
            .await?;
        Ok(Response::new(pb::RecordStepsResponse { last_number: made.number as i32 }))
    }

    async fn list_steps(&self, request: Request<pb::ListStepsRequest>) -> Reply<pb::ListStepsResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = RunId::parse("run_id", &request.run_id)?;
        let pager = Pager::new(&self.limits, &request, &format!("steps {id}"))?;
        let (steps, next_page_token) =
            super::list(access::run::read(&self.tenants, &principal, id).await?, &pager).await?;
        Ok(Response::new(pb::ListStepsResponse { steps, next_page_token }))
    }

    async fn follow_reference(
        &self,
        request: Request<pb::FollowReferenceRequest>,
    ) -> Reply<pb::FollowReferenceResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = RunId::parse("run_id", &request.run_id)?;
        let permit = access::run::read(&self.tenants, &Principal::Member(caller.clone()), id).await?;
        let found =
            super::follow(permit, &caller, &self.limits, (request.step_number, request.reference_index)).await?;
        let state = found.as_ref().map_or_else(|state| *state, |_| PayloadState::Available);
        Ok(Response::new(pb::FollowReferenceResponse { state: state.into(), entry: found.ok() }))
    }
}
