//! Gives the other services a tenant's redaction policy.

use custody_proto::fleet::v1::{self as fleet, redaction_policy_service_server::RedactionPolicyService};
use custody_runtime::{Reply, input::ids::TenantId};
use tonic::{Request, Response};

use crate::{Journal, model::redaction};

#[tonic::async_trait]
impl RedactionPolicyService for Journal {
    async fn load_redaction_policy(
        &self,
        request: Request<fleet::LoadRedactionPolicyRequest>,
    ) -> Reply<fleet::LoadRedactionPolicyResponse> {
        let request = request.into_inner();
        let tenant = TenantId::parse("tenant_id", &request.tenant_id)?;
        let policy = if request.known_revision == Some(redaction::revision(self.db.without_tenant(), tenant).await?) {
            None
        } else {
            Some(redaction::load(&mut self.db.begin(tenant).await?).await?)
        };
        Ok(Response::new(fleet::LoadRedactionPolicyResponse { policy }))
    }
}
