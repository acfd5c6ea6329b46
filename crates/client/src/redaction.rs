//! A tenant's redaction policy, and applying it to data that is already stored.

use custody_proto::{
    journal::v1::{self as pb, redaction_service_client::RedactionServiceClient},
    retrieval::v1::{RescanRequest, RescanResponse, rescan_service_client::RescanServiceClient},
};
use tonic::transport::Channel;

use crate::{
    Items, Member, MemberChannel, Operator, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// Redaction. These are for administrators, except for the two about kept kinds.
impl Member {
    /// The journal's generated `RedactionService`.
    pub fn redaction(&self) -> RedactionServiceClient<MemberChannel> {
        RedactionServiceClient::new(self.on(&self.client.journal))
    }

    /// Retrieval's generated `RescanService`.
    pub fn rescans(&self) -> RescanServiceClient<MemberChannel> {
        RescanServiceClient::new(self.on(&self.client.retrieval))
    }

    /// The tenant's policy.
    pub async fn get_redaction_policy(&self) -> Result<pb::RedactionPolicy> {
        let request = pb::GetRedactionPolicyRequest {};
        Ok(call!(self.redaction().get_redaction_policy(request)).await?.policy.unwrap_or_default())
    }

    /// Replaces the redaction policy. `policy` must have the current revision.
    pub async fn update_redaction_policy(&self, policy: pb::RedactionPolicy) -> Result<pb::RedactionPolicy> {
        let request = pb::UpdateRedactionPolicyRequest { request_id: request_id(), policy: Some(policy) };
        Ok(call!(self.redaction().update_redaction_policy(request)).await?.policy.unwrap_or_default())
    }

    /// The personal kinds that are kept in a project, or with `None` in the member's own memories.
    pub async fn get_kept_kinds(&self, project_id: Option<&str>) -> Result<pb::KeptKinds> {
        let request = pb::GetKeptKindsRequest { project_id: project_id.unwrap_or_default().to_owned() };
        Ok(call!(self.redaction().get_kept_kinds(request)).await?.kept.unwrap_or_default())
    }

    /// Chooses the personal kinds to keep in a project that the member owns, or with `None` in their own memories.
    pub async fn set_kept_kinds(&self, project_id: Option<&str>, kinds: Vec<String>) -> Result<pb::KeptKinds> {
        let project_id = project_id.unwrap_or_default().to_owned();
        let request = pb::SetKeptKindsRequest { request_id: request_id(), project_id, kinds };
        Ok(call!(self.redaction().set_kept_kinds(request)).await?.kept.unwrap_or_default())
    }

    /// Lists the journal's records in which the current redaction policy finds something.
    pub fn preview_journal_redaction(&self) -> Items<pb::FlaggedRecord> {
        let request = pb::PreviewJournalRedactionRequest { page_size: PAGE_SIZE, ..Default::default() };
        list!(self.redaction().preview_journal_redaction(request).records)
    }

    /// Rescans one page of the memories and the index under the current redaction policy.
    pub async fn rescan(&self, request: RescanRequest) -> Result<RescanResponse> {
        call!(self.rescans().rescan(request)).await
    }
}

/// Redaction.
impl Operator {
    /// The generated stub of the journal's `RedactionService`.
    pub fn redaction(&self) -> RedactionServiceClient<Channel> {
        RedactionServiceClient::new(self.client.journal.clone())
    }

    /// A tenant's policy.
    pub async fn inspect_redaction_policy(&self, tenant: &str) -> Result<pb::RedactionPolicy> {
        let request = pb::InspectRedactionPolicyRequest { tenant: tenant.to_owned() };
        Ok(call!(self.redaction().inspect_redaction_policy(request)).await?.policy.unwrap_or_default())
    }

    /// Sets whether a tenant may store the secrets that are pasted into its text, instead of having them redacted.
    pub async fn set_secrets_waiver(&self, tenant: &str, waived: bool) -> Result<pb::RedactionPolicy> {
        let request = pb::SetSecretsWaiverRequest { request_id: request_id(), tenant: tenant.to_owned(), waived };
        Ok(call!(self.redaction().set_secrets_waiver(request)).await?.policy.unwrap_or_default())
    }
}
