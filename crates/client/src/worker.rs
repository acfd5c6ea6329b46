//! A worker, and the claims through which it acts.

use std::time::Duration;

use custody_proto::journal::v1::{self as pb, ErrorClass, claim_service_client::ClaimServiceClient};
use tonic::transport::Channel;

use crate::{
    Caller, Client, Member, Result,
    call::{call, request_id, request_id_or_new},
};

/// A worker, which claims runs. It cannot name a member.
#[derive(Clone, Debug)]
pub struct Worker {
    pub(crate) client: Client,
}

impl Worker {
    /// The journal's generated `ClaimService`, for the calls that need no claim.
    pub fn claims(&self) -> ClaimServiceClient<Channel> {
        ClaimServiceClient::new(self.client.journal.clone())
    }

    /// Claims a turn, or any other run, by its id.
    pub async fn claim_run(&self, tenant: &str, run_id: &str, lease: Duration) -> Result<Claim> {
        let request = pb::ClaimRunRequest { tenant: tenant.to_owned(), ..claim_request(run_id, lease) };
        Claim::new(&self.client, call!(self.claims().claim_run(request)).await?.claim.unwrap_or_default())
    }

    /// Claims the longest-waiting run of a task, if there is one. It looks in `tenant`, or else in every tenant that
    /// the worker may act for.
    pub async fn claim_next_run(&self, tenant: Option<&str>, lease: Duration) -> Result<Option<Claim>> {
        let tenant = tenant.unwrap_or_default().to_owned();
        let request = pb::ClaimNextRunRequest { request_id: request_id(), tenant, lease: span(lease) };
        let claimed = call!(self.claims().claim_next_run(request)).await?.claim;
        claimed.map(|claim| Claim::new(&self.client, claim)).transpose()
    }
}

impl Member {
    /// Claims one of the member's own runs, for a gateway that does a worker's job.
    pub async fn claim_run(&self, run_id: &str, lease: Duration) -> Result<Claim> {
        let claimed = call!(self.claims().claim_run(claim_request(run_id, lease))).await?;
        Claim::new(&self.client, claimed.claim.unwrap_or_default())
    }
}

fn claim_request(run_id: &str, lease: Duration) -> pb::ClaimRunRequest {
    pb::ClaimRunRequest {
        request_id: request_id(),
        tenant: String::new(),
        run_id: run_id.to_owned(),
        lease: span(lease),
    }
}

/// Converts a lease's length. One too long to encode is clamped, and the journal then refuses it as too long.
fn span(length: Duration) -> Option<custody_proto::Duration> {
    length.min(Duration::from_secs(u32::MAX.into())).try_into().ok()
}

/// A worker's lease on one run. Once a call fails with `CLAIM_LOST`, stop working on the run.
#[derive(Clone, Debug)]
pub struct Claim {
    member: Member,
    granted: pb::Claim,
}

impl Claim {
    pub(crate) fn new(client: &Client, granted: pb::Claim) -> Result<Self> {
        let caller = Caller::claim(&granted.tenant, granted.token.as_ref().map_or("", |token| &token.value))?;
        Ok(Self { member: Member { client: client.clone(), caller }, granted })
    }

    /// Returns the claim as the journal gave it, with the token and the run. One from [`Client::claim`] has only the
    /// tenant and the token.
    pub fn granted(&self) -> &pb::Claim {
        &self.granted
    }

    /// Returns a handle for the member's entries, search, workspaces and outside calls, as far as the run's grant
    /// allows. Every call presents this claim, so an RPC that admits no worker is refused.
    pub fn member(&self) -> &Member {
        &self.member
    }

    /// Renews the lease, and returns when it will expire.
    pub async fn renew(&self, lease: Duration) -> Result<custody_proto::Timestamp> {
        let member = &self.member;
        let request = pb::RenewClaimRequest { lease: span(lease) };
        Ok(call!(member.claims().renew_claim(request)).await?.lease_expire_time.unwrap_or_default())
    }

    /// Does `work`, and renews the lease whenever a third of it has passed. If a renewal fails, `work` is dropped.
    /// Complete the run after this returns.
    pub async fn while_renewing<T>(&self, lease: Duration, work: impl Future<Output = T>) -> Result<T> {
        let renew = async {
            loop {
                tokio::time::sleep(lease / 3).await;
                self.renew(lease).await?;
            }
        };
        tokio::select! {
            done = work => Ok(done),
            lost = renew => lost,
        }
    }

    /// The run, its instructions, and the end of its conversation.
    pub async fn read_context(&self, request: pb::ReadRunContextRequest) -> Result<pb::ReadRunContextResponse> {
        let member = &self.member;
        call!(member.claims().read_run_context(request)).await
    }

    /// Adds steps to the run's trace, and returns the number of the last.
    pub async fn record_steps(&self, steps: Vec<pb::Step>) -> Result<i32> {
        let member = &self.member;
        let request = pb::RecordStepsRequest { request_id: request_id(), steps };
        Ok(call!(member.traces().record_steps(request)).await?.last_number)
    }

    /// Ends the claim. The default request says that the run succeeded.
    pub async fn complete(&self, mut request: pb::CompleteRunRequest) -> Result<pb::Run> {
        request.request_id = request_id_or_new(request.request_id);
        let member = &self.member;
        Ok(call!(member.claims().complete_run(request)).await?.run.unwrap_or_default())
    }

    /// Ends the claim with a failure. With `retry`, the run is queued again if it has an attempt left.
    pub async fn fail(&self, class: ErrorClass, retry: bool) -> Result<pb::Run> {
        self.complete(pb::CompleteRunRequest { error_class: class.into(), retry, ..Default::default() }).await
    }
}
