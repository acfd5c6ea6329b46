use custody_proto::journal::v1::{self as pb, redaction_service_server::RedactionService};
use custody_runtime::{
    Error, Reply,
    background::compute,
    call::{
        caller::{Caller, Workload},
        paging::Pager,
    },
    input::{ids::ProjectId, redaction::Redactor},
    record::audit::Action,
    store::{Tx, requests::Attempt},
};
use tonic::{Request, Response};

use super::{describe, kept, preview};
use crate::{
    Journal,
    access::{self, member::Administrator, project::OwnProject},
    model::redaction,
};

#[tonic::async_trait]
impl RedactionService for Journal {
    async fn get_redaction_policy(
        &self,
        request: Request<pb::GetRedactionPolicyRequest>,
    ) -> Reply<pb::GetRedactionPolicyResponse> {
        let mut permit =
            access::member::read_as_administrator(&self.tenants, &Caller::of(&request)?, Action::RedactionRead).await?;
        Ok(Response::new(pb::GetRedactionPolicyResponse { policy: Some(describe(permit.tx()).await?) }))
    }

    async fn update_redaction_policy(
        &self,
        request: Request<pb::UpdateRedactionPolicyRequest>,
    ) -> Reply<pb::UpdateRedactionPolicyResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let policy = request.policy.ok_or_else(|| Error::invalid("policy", "is required"))?;
        // Check the role before compiling, so that only an administrator can make the journal compile patterns.
        drop(access::member::read_as_administrator(&self.tenants, &caller, Action::RedactionUpdate).await?);
        let policy = compute(move || match Redactor::compile(&policy) {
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
        let permit = access::member::write_as_administrator(&self.tenants, &caller, Action::RedactionUpdate).await?;
        let work = async |tx: &mut Tx, by: &Administrator| super::update(tx, by, policy).await;
        let policy = permit.once_then(attempt, work, async |tx, _, _| describe(tx).await).await?;
        Ok(Response::new(pb::UpdateRedactionPolicyResponse { policy: Some(policy) }))
    }

    async fn preview_journal_redaction(
        &self,
        request: Request<pb::PreviewJournalRedactionRequest>,
    ) -> Reply<pb::PreviewJournalRedactionResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, "redaction preview by kind")?;
        let redactor = self.redactors.current(&caller.tenant).await?;
        let mut permit =
            access::member::read_as_administrator(&self.tenants, &caller, Action::RedactionPreview).await?;
        if access::governor::may_scan(permit.tx(), false).await? != redactor.revision() {
            return Err(redaction::stale().into());
        }
        Ok(Response::new(preview::page(permit, &self.db, &self.limits, redactor, &pager).await?))
    }

    async fn get_kept_kinds(&self, request: Request<pb::GetKeptKindsRequest>) -> Reply<pb::GetKeptKindsResponse> {
        let caller = Caller::of(&request)?;
        let kept = match ProjectId::parse_optional("project_id", &request.get_ref().project_id)? {
            Some(id) => kept::describe(access::project::read(&self.tenants, &caller, id).await?.tx(), id.0).await?,
            None => {
                let mut permit = access::member::read(&self.tenants, &caller).await?;
                let (tx, own) = permit.parts();
                kept::describe(tx, own.member.0).await?
            }
        };
        Ok(Response::new(pb::GetKeptKindsResponse { kept: Some(kept) }))
    }

    async fn set_kept_kinds(&self, request: Request<pb::SetKeptKindsRequest>) -> Reply<pb::SetKeptKindsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let (attempt, kinds) = (Attempt::of(&request)?, &request.kinds);
        let kept = match ProjectId::parse_optional("project_id", &request.project_id)? {
            Some(id) => {
                let permit = access::project::write_own(&self.tenants, &caller, id, Action::RedactionKeep).await?;
                let work = async |tx: &mut Tx, own: &OwnProject| kept::choose(tx, own.member, id.0, kinds).await;
                permit.once_then(attempt, work, async |tx, _, _| kept::describe(tx, id.0).await).await?
            }
            None => {
                let mut permit = access::member::write(&self.tenants, &caller, Action::RedactionKeep).await?;
                let member = permit.parts().1.member;
                let work = async |tx: &mut Tx, _: &_| kept::choose(tx, member, member.0, kinds).await;
                permit.once_then(attempt, work, async |tx, _, _| kept::describe(tx, member.0).await).await?
            }
        };
        Ok(Response::new(pb::SetKeptKindsResponse { kept: Some(kept) }))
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
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let tx = self.tenants.begin(&operator.tenant("tenant", &request.tenant)?).await?;
        let work = async |tx: &mut Tx| super::waive(tx, &operator, request.waived).await;
        let policy = attempt.once_then(tx, operator.id, work, async |tx, _| describe(tx).await).await?;
        Ok(Response::new(pb::SetSecretsWaiverResponse { policy: Some(policy) }))
    }
}
