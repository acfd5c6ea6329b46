//! A member's calls about turns, runs, traces and profiles.

use custody_proto::journal::v1::{
    self as pb, claim_service_client::ClaimServiceClient, list_runs_request::Scope,
    profile_service_client::ProfileServiceClient, run_service_client::RunServiceClient,
    trace_service_client::TraceServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id, request_id_or_new},
};

/// The generated stubs for runs. They name the caller and add nothing else.
impl Member {
    /// The journal's `RunService`.
    pub fn runs(&self) -> RunServiceClient<MemberChannel> {
        RunServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `ClaimService`.
    pub fn claims(&self) -> ClaimServiceClient<MemberChannel> {
        ClaimServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `TraceService`.
    pub fn traces(&self) -> TraceServiceClient<MemberChannel> {
        TraceServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `ProfileService`.
    pub fn profiles(&self) -> ProfileServiceClient<MemberChannel> {
        ProfileServiceClient::new(self.on(&self.client.journal))
    }
}

/// Runs, traces and profiles.
impl Member {
    /// Starts a turn, for a worker to claim by its id.
    pub async fn start_turn(&self, mut request: pb::StartTurnRequest) -> Result<pb::Run> {
        request.request_id = request_id_or_new(request.request_id);
        Ok(call!(self.runs().start_turn(request)).await?.run.unwrap_or_default())
    }

    /// One run.
    pub async fn get_run(&self, id: &str) -> Result<pb::Run> {
        Ok(call!(self.runs().get_run(pb::GetRunRequest { run_id: id.to_owned() })).await?.run.unwrap_or_default())
    }

    /// A conversation's turns, a task's runs, or else all the caller's own, latest first.
    pub fn list_runs(&self, scope: Option<Scope>) -> Items<pb::Run> {
        list!(self.runs().list_runs(pb::ListRunsRequest { scope, ..Default::default() }).runs)
    }

    /// Ends one of the caller's own runs.
    pub async fn cancel_run(&self, id: &str) -> Result<pb::Run> {
        let request = pb::CancelRunRequest { request_id: request_id(), run_id: id.to_owned() };
        Ok(call!(self.runs().cancel_run(request)).await?.run.unwrap_or_default())
    }

    /// A run's trace, in order.
    pub fn list_steps(&self, run_id: &str) -> Items<pb::Step> {
        list!(self.traces().list_steps(pb::ListStepsRequest { run_id: run_id.to_owned(), ..Default::default() }).steps)
    }

    /// What one of a step's references points to, if the caller may read it now.
    pub async fn follow_reference(
        &self,
        run_id: &str,
        step_number: i32,
        reference_index: i32,
    ) -> Result<pb::FollowReferenceResponse> {
        let request = pb::FollowReferenceRequest { run_id: run_id.to_owned(), step_number, reference_index };
        call!(self.traces().follow_reference(request)).await
    }

    /// Succeeds if the caller may use the resource in this way now.
    pub async fn check_resource(&self, asked: pb::Use) -> Result<()> {
        call!(self.profiles().check_resource(pb::CheckResourceRequest { r#use: Some(asked) })).await.map(drop)
    }

    /// Approves an operation as a public search, which makes it available in General rooms and withholds it from all
    /// others. For administrators.
    pub async fn approve_public_search(&self, operation_id: &str, digest: &[u8]) -> Result<()> {
        let search =
            pb::PublicSearch { operation_id: operation_id.to_owned(), digest: digest.to_vec(), approve_time: None };
        let request = pb::ApprovePublicSearchRequest { request_id: request_id(), public_search: Some(search) };
        call!(self.profiles().approve_public_search(request)).await.map(drop)
    }

    /// Withdraws a public search's approval, and returns whether there was one. For administrators.
    pub async fn withdraw_public_search(&self, operation_id: &str) -> Result<bool> {
        let request =
            pb::WithdrawPublicSearchRequest { request_id: request_id(), operation_id: operation_id.to_owned() };
        Ok(call!(self.profiles().withdraw_public_search(request)).await?.withdrawn)
    }

    /// The tenant's approved public searches.
    pub fn list_public_searches(&self) -> Items<pb::PublicSearch> {
        list!(self.profiles().list_public_searches(pb::ListPublicSearchesRequest::default()).public_searches)
    }
}
