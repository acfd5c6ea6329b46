use std::time::Duration;

use custody_proto::{
    journal::v1::{self as pb, ErrorClass, claim_service_server::ClaimService},
    timestamp,
};
use custody_runtime::{
    Error, Reply, Result, Role,
    call::caller::{Caller, Claimant, Workload},
    input::{ids::RunId, text},
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::work;
use crate::{
    Journal,
    access::{self, claim::Ending},
    chat::entry::context::Budget,
    model::span,
    run::{claim::Claiming, work::Completion},
};

const USUAL_LEASE: Duration = Duration::from_secs(60);

#[tonic::async_trait]
impl ClaimService for Journal {
    async fn claim_run(&self, request: Request<pb::ClaimRunRequest>) -> Reply<pb::ClaimRunResponse> {
        let workload = Workload::of(&request)?;
        let asked = request.get_ref();
        let id = RunId::parse("run_id", &asked.run_id)?;
        let attempt = Attempt::of(asked)?;
        let claiming = Claiming { worker: workload.id, lease: lease(self, asked.lease)?, attempt };
        let permit = if workload.role == Role::Gateway {
            let caller = Caller::of(&request)?;
            if !["", caller.tenant.as_str()].contains(&asked.tenant.as_str()) {
                return Err(Error::invalid("tenant", "must be empty, or as in `custody-tenant`").into());
            }
            access::run::write(&self.tenants, &caller, id, Action::RunClaim).await?
        } else {
            access::run::write_as_worker(&self.tenants, &workload, &asked.tenant, id).await?
        };
        Ok(Response::new(pb::ClaimRunResponse { claim: Some(claiming.this(permit).await?) }))
    }

    async fn claim_next_run(&self, request: Request<pb::ClaimNextRunRequest>) -> Reply<pb::ClaimNextRunResponse> {
        let workload = Workload::of(&request)?;
        let request = request.into_inner();
        let only = (!request.tenant.is_empty()).then(|| workload.tenant("tenant", &request.tenant)).transpose()?;
        let attempt = Attempt::of(&request)?;
        let claiming = Claiming { worker: workload.id, lease: lease(self, request.lease)?, attempt };
        Ok(Response::new(pb::ClaimNextRunResponse { claim: claiming.next(self, &workload, only).await? }))
    }

    async fn renew_claim(&self, request: Request<pb::RenewClaimRequest>) -> Reply<pb::RenewClaimResponse> {
        let claimant = Claimant::of(&request)?;
        let lease = lease(self, request.get_ref().lease)?;
        let until = work::renew(access::claim::write(&self.tenants, &claimant).await?, lease).await?;
        Ok(Response::new(pb::RenewClaimResponse { lease_expire_time: Some(timestamp(until)) }))
    }

    async fn read_run_context(&self, request: Request<pb::ReadRunContextRequest>) -> Reply<pb::ReadRunContextResponse> {
        let claimant = Claimant::of(&request)?;
        let request = request.into_inner();
        let budget = Budget::parse(&self.limits, request.max_entries, request.max_tokens)?;
        let permit = access::claim::read(&self.tenants, &claimant).await?;
        Ok(Response::new(work::read_context(permit, &self.limits, budget, request.branch_sequence).await?))
    }

    async fn complete_run(&self, request: Request<pb::CompleteRunRequest>) -> Reply<pb::CompleteRunResponse> {
        let claimant = Claimant::of(&request)?;
        let mut request = request.into_inner();
        let class = super::workers_error_class("error_class", request.error_class)?;
        if request.retry && class == ErrorClass::Unspecified {
            return Err(Error::invalid("retry", "is only for a failure; set error_class").into());
        }
        let most = self.limits.notification_bytes;
        let redactor = self.redactors.current(&claimant.tenant).await?;
        let text =
            text::body(&redactor.derived, "notification_text", &request.notification_text, "notification_bytes", most)?;
        request.notification_text = text.as_str().to_owned();
        let attempt = claimant.attempt("CompleteRun", &request.request_id, &request)?;
        let run = match access::claim::end(&self.tenants, &claimant, attempt).await? {
            Ending::Repeat(mut permit) => {
                let (tx, delegate) = permit.parts();
                super::describe(tx, delegate.run).await?
            }
            Ending::Allowed(permit) => {
                work::complete(permit, attempt, Completion { class, retry: request.retry, text }).await?
            }
        };
        Ok(Response::new(pb::CompleteRunResponse { run: Some(run) }))
    }
}

fn lease(journal: &Journal, given: Option<custody_proto::Duration>) -> Result<Duration> {
    span::limited("lease", given, USUAL_LEASE, "lease", journal.limits.lease)
}
