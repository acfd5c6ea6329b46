use custody_proto::journal::v1::{
    self as pb, AssistantProfile, ParticipantRole, conversation_service_server::ConversationService,
};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::Caller,
    ids::{self, ConversationId},
    names::Subject,
    paging::Pager,
    store::requests::Attempt,
    text,
};
use tonic::{Request, Response};

use super::{Created, share};
use crate::{
    Journal,
    access::{self, Read},
};

#[tonic::async_trait]
impl ConversationService for Journal {
    async fn create_conversation(
        &self,
        request: Request<pb::CreateConversationRequest>,
    ) -> Reply<pb::CreateConversationResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        let title = text::line(&self.limits, &self.rules(&caller.tenant).await?.authored, "title", &request.title)?;
        request.title = title.as_str().to_owned();
        let profile = match AssistantProfile::try_from(request.profile) {
            Ok(AssistantProfile::Unspecified) => AssistantProfile::Standard,
            known => known.map_err(|_| Error::invalid("profile", "must be standard or General"))?,
        };
        request.set_profile(profile);
        let attempt = Attempt::new("CreateConversation", &request.request_id, &request)?;
        let permit = access::act_on_self(self, &caller, Action::ConversationCreate).await?;
        let conversation = match super::create(permit, attempt, &title, profile).await? {
            Created::Now(conversation) => conversation,
            Created::Earlier(id) => read(self, &caller, id).await?,
        };
        Ok(Response::new(pb::CreateConversationResponse { conversation: Some(conversation) }))
    }

    async fn get_conversation(
        &self,
        request: Request<pb::GetConversationRequest>,
    ) -> Reply<pb::GetConversationResponse> {
        let id = ConversationId::parse("conversation_id", &request.get_ref().conversation_id)?;
        let conversation = read(self, &Caller::of(&request)?, id).await?;
        Ok(Response::new(pb::GetConversationResponse { conversation: Some(conversation) }))
    }

    async fn list_conversations(
        &self,
        request: Request<pb::ListConversationsRequest>,
    ) -> Reply<pb::ListConversationsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let permit = access::act(self, &caller).await?;
        let query = format!("conversations {}", permit.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (conversations, next_page_token) = access::readable::conversations(permit, &pager).await?;
        Ok(Response::new(pb::ListConversationsResponse { conversations, next_page_token }))
    }

    async fn rename_conversation(
        &self,
        request: Request<pb::RenameConversationRequest>,
    ) -> Reply<pb::RenameConversationResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let title = text::line(&self.limits, &self.rules(&caller.tenant).await?.authored, "title", &request.title)?;
        request.title = title.as_str().to_owned();
        let attempt = Attempt::new("RenameConversation", &request.request_id, &request)?;
        let permit = access::change(self, &caller, id, Action::ConversationRename).await?;
        let conversation = super::rename(permit, attempt, &title).await?;
        Ok(Response::new(pb::RenameConversationResponse { conversation: Some(conversation) }))
    }

    async fn delete_conversation(
        &self,
        request: Request<pb::DeleteConversationRequest>,
    ) -> Reply<pb::DeleteConversationResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let attempt = Attempt::new("DeleteConversation", &request.request_id, &request)?;
        if let Some(permit) = access::end(self, &caller, id, Action::ConversationDelete, attempt).await? {
            super::delete(permit, &self.wake, attempt).await?;
        }
        Ok(Response::new(pb::DeleteConversationResponse {}))
    }

    async fn share_conversation(
        &self,
        request: Request<pb::ShareConversationRequest>,
    ) -> Reply<pb::ShareConversationResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let role = match ParticipantRole::try_from(request.role) {
            Ok(ParticipantRole::Unspecified) => None,
            Ok(role @ (ParticipantRole::Viewer | ParticipantRole::Contributor)) => Some(role),
            _ => return Err(Error::invalid("role", "must be viewer or contributor").into()),
        };
        let attempt = Attempt::new("ShareConversation", &request.request_id, &request)?;
        let permit = access::change(self, &caller, id, Action::ConversationShare).await?;
        let participant = share::share(permit, attempt, &subject, role).await?;
        Ok(Response::new(pb::ShareConversationResponse { participant: Some(participant) }))
    }

    async fn unshare_conversation(
        &self,
        request: Request<pb::UnshareConversationRequest>,
    ) -> Reply<pb::UnshareConversationResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::new("UnshareConversation", &request.request_id, &request)?;
        let permit = access::change(self, &caller, id, Action::ConversationUnshare).await?;
        let grant = share::unshare(permit, &self.wake, attempt, &subject).await?;
        Ok(Response::new(pb::UnshareConversationResponse { grant_id: ids::text_or_empty(grant) }))
    }

    async fn leave_conversation(
        &self,
        request: Request<pb::LeaveConversationRequest>,
    ) -> Reply<pb::LeaveConversationResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let attempt = Attempt::new("LeaveConversation", &request.request_id, &request)?;
        if let Some(permit) = access::end(self, &caller, id, Action::ConversationLeave, attempt).await? {
            share::leave(permit, &self.wake, attempt).await?;
        }
        Ok(Response::new(pb::LeaveConversationResponse {}))
    }

    async fn list_participants(
        &self,
        request: Request<pb::ListParticipantsRequest>,
    ) -> Reply<pb::ListParticipantsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let permit = access::check::<Read>(self, &caller, id, Action::ConversationRead).await?;
        let query = format!("participants {id} {}", permit.seat.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (participants, next_page_token) = share::participants(permit, &pager).await?;
        Ok(Response::new(pb::ListParticipantsResponse { participants, next_page_token }))
    }
}

async fn read(journal: &Journal, caller: &Caller, id: ConversationId) -> Result<pb::Conversation> {
    let mut permit = access::check::<Read>(journal, caller, id, Action::ConversationRead).await?;
    super::get(&mut permit.tx, &permit.seat).await
}
