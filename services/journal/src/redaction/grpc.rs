use custody_proto::{
    fleet::v1::{self as fleet, redaction_policy_service_server::RedactionPolicyService},
    journal::v1::{self as pb, redaction_service_server::RedactionService},
};
use custody_runtime::{
    Error, Reply,
    audit::Action,
    background::compute,
    caller::{Caller, Workload},
    ids::TenantId,
    paging::Pager,
    redaction::Rules,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{describe, preview};
use crate::{Journal, access};

#[tonic::async_trait]
impl RedactionService for Journal {
    async fn get_redaction_policy(
        &self,
        request: Request<pb::GetRedactionPolicyRequest>,
    ) -> Reply<pb::GetRedactionPolicyResponse> {
        let mut permit = access::administer(self, &Caller::of(&request)?, Action::RedactionRead).await?;
        Ok(Response::new(pb::GetRedactionPolicyResponse { policy: Some(describe(&mut permit.tx).await?) }))
    }

    async fn update_redaction_policy(
        &self,
        request: Request<pb::UpdateRedactionPolicyRequest>,
    ) -> Reply<pb::UpdateRedactionPolicyResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let attempt = Attempt::new("UpdateRedactionPolicy", &request.request_id, &request)?;
        let policy = request.policy.ok_or_else(|| Error::invalid("policy", "is required"))?;
        // Only an administrator gets to have patterns compiled.
        drop(access::administer(self, &caller, Action::RedactionUpdate).await?);
        let policy = compute(move || match Rules::compile(&policy) {
            Ok(_) if policy.allowed_values.iter().any(|value| !custody_redact::redact(value).findings().is_empty()) => {
                Err(Error::invalid(
                    "policy.allowed_values",
                    "must hold no credential; only an operator can waive that rule",
                ))
            }
            Ok(_) => Ok(policy),
            Err(error) => Err(Error::invalid("policy", format!("is refused: {error}"))),
        });
        let policy = policy.await?;
        let permit = access::administer_tenant(self, &caller, Action::RedactionUpdate).await?;
        Ok(Response::new(pb::UpdateRedactionPolicyResponse {
            policy: Some(super::update(permit, attempt, policy).await?),
        }))
    }

    async fn preview_journal_redaction(
        &self,
        request: Request<pb::PreviewJournalRedactionRequest>,
    ) -> Reply<pb::PreviewJournalRedactionResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let pager = Pager::new(&self.limits, "redaction preview", request.page_size, &request.page_token)?;
        let rules = self.rules(&caller.tenant).await?;
        let mut permit = access::administer(self, &caller, Action::RedactionPreview).await?;
        if super::may_scan(&mut permit.tx, false).await? != rules.revision() {
            return Err(super::stale().into());
        }
        Ok(Response::new(preview::page(permit, &self.limits, rules, &pager).await?))
    }

    async fn inspect_redaction_policy(
        &self,
        request: Request<pb::InspectRedactionPolicyRequest>,
    ) -> Reply<pb::InspectRedactionPolicyResponse> {
        let tenant = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        let policy = describe(&mut self.tenants.begin(&tenant).await?).await?;
        Ok(Response::new(pb::InspectRedactionPolicyResponse { policy: Some(policy) }))
    }

    async fn set_secrets_waiver(
        &self,
        request: Request<pb::SetSecretsWaiverRequest>,
    ) -> Reply<pb::SetSecretsWaiverResponse> {
        let (operator, request) = (Workload::of(&request)?, request.into_inner());
        let attempt = Attempt::new("SetSecretsWaiver", &request.request_id, &request)?;
        let tx = self.tenants.begin(&operator.tenant("tenant", &request.tenant)?).await?;
        let policy = super::waive(tx, &operator, attempt, request.waived).await?;
        Ok(Response::new(pb::SetSecretsWaiverResponse { policy: Some(policy) }))
    }
}

#[tonic::async_trait]
impl RedactionPolicyService for Journal {
    async fn load_redaction_policy(
        &self,
        request: Request<fleet::LoadRedactionPolicyRequest>,
    ) -> Reply<fleet::LoadRedactionPolicyResponse> {
        let request = request.into_inner();
        let tenant = TenantId::parse("tenant_id", &request.tenant_id)?;
        let policy = if request.known_revision == Some(super::revision(self.db.without_tenant(), tenant).await?) {
            None
        } else {
            Some(super::load(&mut self.db.begin(tenant).await?).await?)
        };
        Ok(Response::new(fleet::LoadRedactionPolicyResponse { policy }))
    }
}
