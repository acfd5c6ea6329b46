use custody_proto::journal::v1::{self as pb, Permission, access_service_server::AccessService};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::{Caller, Workload},
    ids::ConversationId,
    paging::Pager,
};
use tonic::{Request, Response};

use super::{Contribute, Manage, Read, conversation::Need, readable};
use crate::Journal;

const MOST_REFERENCES: usize = 10_000;

#[tonic::async_trait]
impl AccessService for Journal {
    async fn check_access(&self, request: Request<pb::CheckAccessRequest>) -> Reply<pb::CheckAccessResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let (caller, id) = (&Caller::forwarded(&service, request.principal.as_ref())?, &request.resource_id);
        Ok(Response::new(match request.permission() {
            Permission::ReadConversation => check::<Read>(self, caller, id, Action::ConversationRead).await?,
            Permission::ContributeToConversation => {
                check::<Contribute>(self, caller, id, Action::ConversationAppend).await?
            }
            Permission::ManageConversation => check::<Manage>(self, caller, id, Action::ConversationManage).await?,
            Permission::UseWorkspace => check::<Read>(self, caller, id, Action::WorkspaceUse).await?,
            Permission::ReadAuditTrail => {
                let permit = super::administer(self, caller, Action::TrailRead).await?;
                let (tenant_id, member_id) = (permit.tx.tenant().to_string(), permit.member.to_string());
                pb::CheckAccessResponse { tenant_id, member_id, head: 0 }
            }
            Permission::Unspecified => return Err(Error::invalid("permission", "must be one that is known").into()),
        }))
    }

    async fn list_readable_scopes(
        &self,
        request: Request<pb::ListReadableScopesRequest>,
    ) -> Reply<pb::ListReadableScopesResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let caller = Caller::forwarded(&service, request.principal.as_ref())?;
        let mut permit = super::act(self, &caller).await?;
        let query = format!("scopes {}", permit.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (conversations, next_page_token) = readable::conversations(&mut permit, &pager).await?;
        Ok(Response::new(pb::ListReadableScopesResponse {
            tenant_id: permit.tx.tenant().to_string(),
            conversation_ids: conversations.into_iter().map(|conversation| conversation.id).collect(),
            next_page_token,
        }))
    }

    async fn filter_readable_entries(
        &self,
        request: Request<pb::FilterReadableEntriesRequest>,
    ) -> Reply<pb::FilterReadableEntriesResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let caller = Caller::forwarded(&service, request.principal.as_ref())?;
        if request.entries.len() > MOST_REFERENCES {
            return Err(Error::invalid("entries", format!("must be at most {MOST_REFERENCES}")).into());
        }
        let mut permit = super::act(self, &caller).await?;
        Ok(Response::new(readable::entries(&mut permit, &request.entries).await?))
    }
}

async fn check<A: Need>(
    journal: &Journal,
    caller: &Caller,
    id: &str,
    action: Action,
) -> Result<pb::CheckAccessResponse> {
    let permit = super::check::<A>(journal, caller, ConversationId::parse("resource_id", id)?, action).await?;
    let (tenant_id, member_id) = (permit.tx.tenant().to_string(), permit.seat.member.to_string());
    Ok(pb::CheckAccessResponse { tenant_id, member_id, head: permit.seat.head })
}
