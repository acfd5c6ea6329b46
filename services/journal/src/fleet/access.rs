//! Answers the other services' questions about what their callers may do.

use custody_proto::{
    fleet::v1::{self as fleet, Permission, access_service_server::AccessService},
    journal::v1::{Effect, ResourceKind},
};
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::{Principal, Workload},
        stream::Responses,
    },
    input::ids::{self, ConversationId, MemberId, ProjectId, TenantId},
    record::audit::Action,
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{self, Denial, Tried, claim::Delegate, conversation::Owner, search::Narrowing},
    library,
    model::resource::Use,
    project::{agent_rule, log},
};

const MOST_REFERENCES: usize = 10_000;

#[tonic::async_trait]
impl AccessService for Journal {
    type OpenMountsStream = Responses<fleet::OpenMountsResponse>;

    async fn check_access(&self, request: Request<fleet::CheckAccessRequest>) -> Reply<fleet::CheckAccessResponse> {
        let service = Workload::of(&request)?;
        let mut request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal.take())?;
        Ok(Response::new(check(self, &principal, request.permission(), &request.resource_id).await?))
    }

    async fn check_use(&self, request: Request<fleet::CheckUseRequest>) -> Reply<fleet::CheckUseResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal)?;
        let (mut asked, room) = Use::parse(request.r#use)?;
        (asked.entered, asked.chooses_credential) = (request.with_entered_credential, request.chooses_credential);
        let permit = access::resource::check(&self.tenants, &principal, room, &asked, Action::ResourceUse).await?;
        Ok(Response::new(fleet::CheckUseResponse {
            tenant_id: permit.tenant().to_string(),
            member_id: permit.member.to_string(),
            run_id: ids::text_or_empty(permit.delegate.as_ref().map(|delegate| delegate.run.0)),
            granted_credential_id: ids::text_or_empty(permit.granted_credential),
            allows_own_credential: permit.allows_own_credential,
            fence: permit.into_inner().delegate.map(|delegate| delegate.fence),
        }))
    }

    async fn filter_usable_operations(
        &self,
        request: Request<fleet::FilterUsableOperationsRequest>,
    ) -> Reply<fleet::FilterUsableOperationsResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal)?;
        let uses = references("uses", request.uses)?;
        let room = ConversationId::parse_optional("conversation_id", &request.conversation_id)?;
        let mut asked = uses.into_iter().map(|one| Ok(Use::parse(Some(one))?.0)).collect::<Result<Vec<_>>>()?;
        asked.retain(|one| one.target.kind == ResourceKind::Operation);
        let usable = access::operations::usable(&self.tenants, &principal, room, &asked).await?;
        Ok(Response::new(fleet::FilterUsableOperationsResponse {
            operation_ids: usable.iter().map(ToString::to_string).collect(),
        }))
    }

    async fn check_memory_access(
        &self,
        request: Request<fleet::CheckMemoryAccessRequest>,
    ) -> Reply<fleet::CheckMemoryAccessResponse> {
        let service = Workload::of(&request)?;
        let mut request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal.take())?;
        request.entries = references("entries", request.entries)?;
        request.conversation_ids = references("conversation_ids", request.conversation_ids)?;
        let index_rebuilding = self.tenants.is_rebuilding(principal.tenant()).await?;
        let checked = access::memory::check(&self.tenants, &principal, &request).await?;
        Ok(Response::new(fleet::CheckMemoryAccessResponse { index_rebuilding, ..checked }))
    }

    async fn read_brief_source(
        &self,
        request: Request<fleet::ReadBriefSourceRequest>,
    ) -> Reply<fleet::ReadBriefSourceResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal)?;
        let project = ProjectId::parse("project_id", &request.project_id)?;
        let room = ConversationId::parse_optional("conversation_id", &request.conversation_id)?;
        let mut reader = access::log::read(&self.tenants, &principal, Some(project), room).await?;
        let state = Some(log::state::derive(reader.tx(), project.0).await?);
        Ok(Response::new(fleet::ReadBriefSourceResponse {
            state,
            rules: agent_rule::resolve(&mut reader).await?.rules,
        }))
    }

    async fn resolve_tenant(
        &self,
        request: Request<fleet::ResolveTenantRequest>,
    ) -> Reply<fleet::ResolveTenantResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        Ok(Response::new(fleet::ResolveTenantResponse { tenant_id: self.tenants.id(&name).await?.to_string() }))
    }

    async fn list_readable_scopes(
        &self,
        request: Request<fleet::ListReadableScopesRequest>,
    ) -> Reply<fleet::ListReadableScopesResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal)?;
        let narrowing = Narrowing::parse(request.narrowing.unwrap_or_default())?;
        let after = ids::parse_optional("page_token", &request.page_token)?.unwrap_or_default();
        let index_rebuilding = self.tenants.is_rebuilding(principal.tenant()).await?;
        let mut permit = access::search::read(&self.tenants, &principal, &narrowing).await?;
        let (tx, searcher) = permit.parts();
        let scopes = searcher.scopes(tx, &narrowing, after).await?;
        Ok(Response::new(fleet::ListReadableScopesResponse { index_rebuilding, ..scopes }))
    }

    async fn filter_readable(
        &self,
        request: Request<fleet::FilterReadableRequest>,
    ) -> Reply<fleet::FilterReadableResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&service, request.principal)?;
        let entries = references("entries", request.entries)?;
        let versions = version_ids(request.version_ids)?;
        let narrowing = Narrowing::as_room(ConversationId::parse_optional("room_id", &request.room_id)?);
        let mut permit = access::search::read(&self.tenants, &principal, &narrowing).await?;
        let (tx, searcher) = permit.parts();
        tx.plan_by_index().await?;
        let (entry_ids, titles) = searcher.entries(tx, &entries).await?;
        let documents = searcher.versions(tx, &versions).await?.into_iter();
        let documents = documents.map(|seen| (seen.version_id.to_string(), seen.into_proto())).collect();
        let sources = ids::parse_all("source_ids", &references("source_ids", request.source_ids)?)?;
        let source_ids = ids::texts(&searcher.sources(tx, &sources).await?);
        Ok(Response::new(fleet::FilterReadableResponse { entry_ids, titles, documents, source_ids }))
    }

    async fn record_hits(&self, request: Request<fleet::RecordHitsRequest>) -> Reply<fleet::RecordHitsResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let claimant = Principal::forwarded(&service, request.principal)?.into_claim()?;
        access::mount::record_hits(
            access::claim::read(&self.tenants, &claimant).await?,
            &version_ids(request.version_ids)?,
        )
        .await?;
        Ok(Response::new(fleet::RecordHitsResponse {}))
    }

    async fn open_mounts(&self, request: Request<fleet::OpenMountsRequest>) -> Reply<Self::OpenMountsStream> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let claimant = Principal::forwarded(&service, request.principal)?.into_claim()?;
        let room = ConversationId::parse("conversation_id", &request.conversation_id)?;
        Ok(library::mount::open(self, claimant, room, request.files).await?)
    }
}

fn references<T>(field: &str, asked: Vec<T>) -> Result<Vec<T>> {
    if asked.len() > MOST_REFERENCES {
        Err(Error::invalid(field, format!("must be at most {MOST_REFERENCES}")))
    } else {
        Ok(asked)
    }
}

fn version_ids(asked: Vec<String>) -> Result<Vec<Uuid>> {
    references("version_ids", asked)?.iter().map(|id| ids::parse("version_ids", id)).collect()
}

async fn check(
    journal: &Journal,
    principal: &Principal,
    permission: Permission,
    resource_id: &str,
) -> Result<fleet::CheckAccessResponse> {
    use Permission::*;
    let id = || ConversationId::parse("resource_id", resource_id);
    let (kind, effect, action) = match (permission, principal) {
        (Unspecified, _) => return Err(Error::invalid("permission", "must be one that is known")),
        (
            ManageConversation | ManageWorkspace | ReadAuditTrail | ManageSources | ManageRedaction | ApplyRedaction
            | Export,
            Principal::Claim(claimant),
        ) => {
            drop(access::claim::read(&journal.tenants, claimant).await?);
            return Tried::ByClaim(claimant).deny(&journal.tenants, Denial::NotGranted).await;
        }
        (Act, _) => {
            let permit = access::resource::act(&journal.tenants, principal).await?;
            let response = allowed(permit.tenant(), permit.member, 0);
            return Ok(by(permit.into_inner().delegate, response));
        }
        (Export, Principal::Member(caller)) => {
            let (tenant, member) = access::member::export(&journal.tenants, caller).await?;
            let tenant_id = tenant.to_string();
            let member_id = member.to_string();
            return Ok(fleet::CheckAccessResponse { tenant_id, member_id, ..Default::default() });
        }
        (ManageRedaction | ApplyRedaction, Principal::Member(caller)) => {
            let mut permit =
                access::member::read_as_administrator(&journal.tenants, caller, Action::RedactionPreview).await?;
            let redaction_revision = access::governor::may_scan(permit.tx(), permission == ApplyRedaction).await?;
            return Ok(fleet::CheckAccessResponse { redaction_revision, ..allowed(permit.tenant(), permit.member, 0) });
        }
        (ReadAuditTrail | ManageSources, Principal::Member(caller)) => {
            let action = if permission == ReadAuditTrail { Action::TrailRead } else { Action::SourceManage };
            let permit = access::member::read_as_administrator(&journal.tenants, caller, action).await?;
            return Ok(allowed(permit.tenant(), permit.member, 0));
        }
        (ManageConversation, Principal::Member(caller)) => {
            let permit =
                access::conversation::read::<Owner>(&journal.tenants, caller, id()?, Action::ConversationManage)
                    .await?;
            return Ok(allowed(permit.tenant(), permit.member, permit.head));
        }
        (ReadConversation, _) => (ResourceKind::Conversation, Effect::Read, Action::ConversationRead),
        (ContributeToConversation, _) => (ResourceKind::Conversation, Effect::Write, Action::ConversationAppend),
        (ReadWorkspace, _) => (ResourceKind::Workspace, Effect::Read, Action::WorkspaceUse),
        (SaveWorkspace | ManageWorkspace, _) => (ResourceKind::Workspace, Effect::Write, Action::WorkspaceUse),
    };
    let permit =
        access::resource::check(&journal.tenants, principal, Some(id()?), &Use::of(kind, id()?, effect), action)
            .await?;
    let response = allowed(permit.tenant(), permit.member, permit.head());
    Ok(by(permit.into_inner().delegate, response))
}

fn by(delegate: Option<Delegate>, response: fleet::CheckAccessResponse) -> fleet::CheckAccessResponse {
    let Some(Delegate { run, fence, .. }) = delegate else { return response };
    fleet::CheckAccessResponse { run_id: run.to_string(), fence: Some(fence), ..response }
}

fn allowed(tenant: TenantId, member: MemberId, head: i64) -> fleet::CheckAccessResponse {
    fleet::CheckAccessResponse {
        tenant_id: tenant.to_string(),
        member_id: member.to_string(),
        head,
        ..Default::default()
    }
}
