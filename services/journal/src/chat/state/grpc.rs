use custody_proto::journal::v1::{self as pb, state_service_server::StateService};
use custody_runtime::{
    Reply,
    call::{caller::Principal, paging::Pager},
    input::{ids::ConversationId, limits::within},
    store::requests::Attempt,
};
use prost::Message;
use tonic::{Request, Response};

use super::{prepare, read, remove, space::Named, write};
use crate::{Journal, access, model::redaction::redacting};

#[tonic::async_trait]
impl StateService for Journal {
    async fn write_state(&self, request: Request<pb::WriteStateRequest>) -> Reply<pb::WriteStateResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let tenant = principal.tenant();
        // A member's decision also reads the policy's revision, which saves asking for it first.
        let mut redactor = match principal {
            Principal::Member(_) => self.redactors.last(tenant).await?,
            Principal::Claim(_) => self.redactors.current(tenant).await?,
        };
        loop {
            let (limits, request, revision) = (self.limits.clone(), request.clone(), redactor.revision());
            let prepared =
                redacting(request.encoded_len(), move || prepare::write(&limits, &redactor.authored, request)).await?;
            let permit = access::state::write(&self.tenants, &principal, prepared.space.room).await?;
            if permit.redaction_revision.is_none_or(|current| current == revision) {
                return Ok(Response::new(write::write(permit, &prepared).await?));
            }
            drop(permit);
            redactor = self.redactors.current(tenant).await?;
        }
    }

    async fn read_state(&self, request: Request<pb::ReadStateRequest>) -> Reply<pb::ReadStateResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let Named { room, name } = Named::parse(request.space.as_ref())?;
        within("keys", request.keys.len(), "batch_entries", self.limits.batch_entries)?;
        let permit = access::state::read(&self.tenants, &principal, room, &name).await?;
        let pb::ReadStateRequest { keys, key_prefix, after_key, before_key, backwards, .. } = &request;
        let filters = (&name, keys, key_prefix, after_key, before_key, backwards);
        let pager = Pager::new(
            &self.limits,
            &request,
            &format!("state {} {} {filters:?}", permit.member, permit.conversation),
        )?;
        Ok(Response::new(read::records(permit, &self.limits, &name, &request, &pager).await?))
    }

    async fn list_state_spaces(
        &self,
        request: Request<pb::ListStateSpacesRequest>,
    ) -> Reply<pb::ListStateSpacesResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let room = ConversationId::parse_optional("conversation_id", &request.conversation_id)?;
        let permit = access::state::list(&self.tenants, &principal, room).await?;
        let query = format!("state spaces {} {} {}", permit.member, permit.conversation, request.name_prefix);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (spaces, next_page_token) = read::spaces(permit, &request.name_prefix, &pager).await?;
        Ok(Response::new(pb::ListStateSpacesResponse { spaces, next_page_token }))
    }

    async fn delete_state_space(
        &self,
        request: Request<pb::DeleteStateSpaceRequest>,
    ) -> Reply<pb::DeleteStateSpaceResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let Named { room, name } = Named::parse(request.space.as_ref())?;
        let attempt = Attempt::of(&request)?;
        let permit = access::state::write(&self.tenants, &principal, room).await?;
        permit.once(attempt, async |tx, own| remove::own_space(tx, own, &name).await).await?;
        Ok(Response::new(pb::DeleteStateSpaceResponse {}))
    }
}
