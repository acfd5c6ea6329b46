use custody_proto::journal::v1::{self as pb, Effect, Permission, ResourceKind, access_service_server::AccessService};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::{Principal, Workload},
    ids::{self, ConversationId, MemberId},
    paging::Pager,
    store::Tx,
};
use tonic::{Request, Response};

use super::{Denial, Manage, Tried, claim::Delegate, operations, readable, resource};
use crate::{Journal, resource::Use};

const MOST_REFERENCES: usize = 10_000;

#[tonic::async_trait]
impl AccessService for Journal {
    async fn check_access(&self, request: Request<pb::CheckAccessRequest>) -> Reply<pb::CheckAccessResponse> {
        let (service, mut request) = (Workload::of(&request)?, request.into_inner());
        let principal = Principal::forwarded(&service, request.principal.take())?;
        Ok(Response::new(check(self, &principal, request.permission(), &request.resource_id).await?))
    }

    async fn check_use(&self, request: Request<pb::CheckUseRequest>) -> Reply<pb::CheckUseResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let principal = Principal::forwarded(&service, request.principal)?;
        let (mut asked, room) = Use::parse(request.r#use)?;
        asked.entered = request.with_entered_credential;
        let permit = resource::check(self, &principal, room, &asked, Action::ResourceUse).await?;
        Ok(Response::new(pb::CheckUseResponse {
            tenant_id: permit.tx.tenant().to_string(),
            member_id: permit.member.to_string(),
            run_id: ids::text_or_empty(permit.delegate.as_ref().map(|delegate| delegate.run.0)),
            fence: permit.delegate.map(|delegate| delegate.fence),
        }))
    }

    async fn filter_usable_operations(
        &self,
        request: Request<pb::FilterUsableOperationsRequest>,
    ) -> Reply<pb::FilterUsableOperationsResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let principal = Principal::forwarded(&service, request.principal)?;
        if request.uses.len() > MOST_REFERENCES {
            return Err(Error::invalid("uses", format!("must be at most {MOST_REFERENCES}")).into());
        }
        let room = ids::parse_optional("conversation_id", &request.conversation_id)?.map(ConversationId);
        let mut asked = request.uses.into_iter().map(|one| Ok(Use::parse(Some(one))?.0)).collect::<Result<Vec<_>>>()?;
        asked.retain(|one| one.target.kind == ResourceKind::Operation);
        let usable = operations::usable(self, &principal, room, &asked).await?;
        Ok(Response::new(pb::FilterUsableOperationsResponse {
            operation_ids: usable.iter().map(ToString::to_string).collect(),
        }))
    }

    async fn resolve_tenant(&self, request: Request<pb::ResolveTenantRequest>) -> Reply<pb::ResolveTenantResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        Ok(Response::new(pb::ResolveTenantResponse { tenant_id: self.tenants.id(&name).await?.to_string() }))
    }

    async fn list_readable_scopes(
        &self,
        request: Request<pb::ListReadableScopesRequest>,
    ) -> Reply<pb::ListReadableScopesResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let mut reader = readable::reader(self, &Principal::forwarded(&service, request.principal)?).await?;
        let query = format!("scopes {}", reader.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (conversations, next_page_token) = reader.conversations(&pager).await?;
        Ok(Response::new(pb::ListReadableScopesResponse {
            tenant_id: reader.tx.tenant().to_string(),
            conversation_ids: conversations.into_iter().map(|conversation| conversation.id).collect(),
            next_page_token,
        }))
    }

    async fn filter_readable_entries(
        &self,
        request: Request<pb::FilterReadableEntriesRequest>,
    ) -> Reply<pb::FilterReadableEntriesResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let principal = Principal::forwarded(&service, request.principal)?;
        if request.entries.len() > MOST_REFERENCES {
            return Err(Error::invalid("entries", format!("must be at most {MOST_REFERENCES}")).into());
        }
        Ok(Response::new(readable::reader(self, &principal).await?.entries(&request.entries).await?))
    }
}

async fn check(
    journal: &Journal,
    principal: &Principal,
    permission: Permission,
    resource_id: &str,
) -> Result<pb::CheckAccessResponse> {
    use Permission::*;
    let id = || ConversationId::parse("resource_id", resource_id);
    let (kind, effect, action) = match (permission, principal) {
        (Unspecified, _) => return Err(Error::invalid("permission", "must be one that is known")),
        (ManageConversation | ManageWorkspace | ReadAuditTrail | ManageSources, Principal::Claim(claimant)) => {
            drop(super::claim::check(journal, claimant).await?);
            return Tried::ByClaim(claimant).decide(journal, async { Err(Denial::NotGranted.into()) }).await;
        }
        (Act, _) => {
            let entered = resource::enter(journal, principal, None, Action::MemberAct).await?;
            return Ok(by(entered.delegate, allowed(&entered.tx, entered.member, 0)));
        }
        (ReadAuditTrail | ManageSources, Principal::Member(caller)) => {
            let action = if permission == ReadAuditTrail { Action::TrailRead } else { Action::SourceManage };
            let permit = super::administer(journal, caller, action).await?;
            return Ok(allowed(&permit.tx, permit.member, 0));
        }
        (ManageConversation, Principal::Member(caller)) => {
            let permit = super::check::<Manage>(journal, caller, id()?, Action::ConversationManage).await?;
            return Ok(allowed(&permit.tx, permit.seat.member, permit.seat.head));
        }
        (ReadConversation, _) => (ResourceKind::Conversation, Effect::Read, Action::ConversationRead),
        (ContributeToConversation, _) => (ResourceKind::Conversation, Effect::Write, Action::ConversationAppend),
        (ReadWorkspace, _) => (ResourceKind::Workspace, Effect::Read, Action::WorkspaceUse),
        (SaveWorkspace | ManageWorkspace, _) => (ResourceKind::Workspace, Effect::Write, Action::WorkspaceUse),
    };
    let permit = resource::check(journal, principal, Some(id()?), &Use::of(kind, id()?, effect), action).await?;
    let response = allowed(&permit.tx, permit.member, permit.head());
    Ok(by(permit.delegate, response))
}

fn by(delegate: Option<Delegate>, response: pb::CheckAccessResponse) -> pb::CheckAccessResponse {
    let Some(Delegate { run, fence, .. }) = delegate else { return response };
    pb::CheckAccessResponse { run_id: run.to_string(), fence: Some(fence), ..response }
}

fn allowed(tx: &Tx, member: MemberId, head: i64) -> pb::CheckAccessResponse {
    pb::CheckAccessResponse {
        tenant_id: tx.tenant().to_string(),
        member_id: member.to_string(),
        head,
        ..Default::default()
    }
}
