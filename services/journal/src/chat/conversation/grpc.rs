use custody_proto::journal::v1::{
    self as pb, AssistantProfile, ParticipantRole, conversation_service_server::ConversationService,
};
use custody_runtime::{
    Error, Reply, Result,
    call::{caller::Caller, paging::Pager},
    input::{
        ids::{self, ConversationId},
        names::Subject,
        text,
    },
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{Created, share};
use crate::{
    Journal,
    access::{self, conversation::Viewer},
    model::wake::Topic,
};

#[tonic::async_trait]
impl ConversationService for Journal {
    async fn create_conversation(
        &self,
        request: Request<pb::CreateConversationRequest>,
    ) -> Reply<pb::CreateConversationResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let title =
            text::line(&self.limits, &self.redactors.current(&caller.tenant).await?.authored, "title", &request.title)?;
        request.title = title.as_str().to_owned();
        let profile = match AssistantProfile::try_from(request.profile) {
            Ok(AssistantProfile::Unspecified) => AssistantProfile::Standard,
            known => known.map_err(|_| Error::invalid("profile", "must be standard or General"))?,
        };
        request.set_profile(profile);
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::ConversationCreate).await?;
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
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let permit = access::member::read(&self.tenants, &caller).await?;
        let query = format!("conversations {}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (conversations, next_page_token) = access::readable::conversations(permit, &pager).await?;
        Ok(Response::new(pb::ListConversationsResponse { conversations, next_page_token }))
    }

    async fn rename_conversation(
        &self,
        request: Request<pb::RenameConversationRequest>,
    ) -> Reply<pb::RenameConversationResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let title =
            text::line(&self.limits, &self.redactors.current(&caller.tenant).await?.authored, "title", &request.title)?;
        request.title = title.as_str().to_owned();
        let attempt = Attempt::of(&request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::ConversationRename).await?;
        let conversation = super::rename(permit, attempt, &title).await?;
        Ok(Response::new(pb::RenameConversationResponse { conversation: Some(conversation) }))
    }

    async fn delete_conversation(
        &self,
        request: Request<pb::DeleteConversationRequest>,
    ) -> Reply<pb::DeleteConversationResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let attempt = Attempt::of(&request)?;
        access::conversation::delete(&self.tenants, &caller, id, attempt).await?.once(attempt, super::delete).await?;
        self.wake.announce([id.into(), Topic::FEED]);
        Ok(Response::new(pb::DeleteConversationResponse {}))
    }

    async fn share_conversation(
        &self,
        request: Request<pb::ShareConversationRequest>,
    ) -> Reply<pb::ShareConversationResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let role = match ParticipantRole::try_from(request.role) {
            Ok(ParticipantRole::Unspecified) => None,
            Ok(role @ (ParticipantRole::Viewer | ParticipantRole::Contributor)) => Some(role),
            _ => return Err(Error::invalid("role", "must be viewer or contributor").into()),
        };
        let attempt = Attempt::of(&request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::ConversationShare).await?;
        let participant = share::share(permit, attempt, &subject, role).await?;
        Ok(Response::new(pb::ShareConversationResponse { participant: Some(participant) }))
    }

    async fn unshare_conversation(
        &self,
        request: Request<pb::UnshareConversationRequest>,
    ) -> Reply<pb::UnshareConversationResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::ConversationUnshare).await?;
        let made = permit.once(attempt, async |tx, seat| share::unshare(tx, seat, &subject).await).await?;
        self.wake.announce([id.into()]);
        Ok(Response::new(pb::UnshareConversationResponse { grant_id: ids::text_or_empty(made.ids.first().copied()) }))
    }

    async fn leave_conversation(
        &self,
        request: Request<pb::LeaveConversationRequest>,
    ) -> Reply<pb::LeaveConversationResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let attempt = Attempt::of(&request)?;
        access::conversation::leave(&self.tenants, &caller, id, attempt).await?.once(attempt, share::leave).await?;
        self.wake.announce([id.into()]);
        Ok(Response::new(pb::LeaveConversationResponse {}))
    }

    async fn list_participants(
        &self,
        request: Request<pb::ListParticipantsRequest>,
    ) -> Reply<pb::ListParticipantsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let permit = access::conversation::read::<Viewer>(&self.tenants, &caller, id, Action::ConversationRead).await?;
        let query = format!("participants {id} {}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (participants, next_page_token) = share::participants(permit, &pager).await?;
        Ok(Response::new(pb::ListParticipantsResponse { participants, next_page_token }))
    }
}

async fn read(journal: &Journal, caller: &Caller, id: ConversationId) -> Result<pb::Conversation> {
    let mut permit =
        access::conversation::read::<Viewer>(&journal.tenants, caller, id, Action::ConversationRead).await?;
    let (tx, seat) = permit.parts();
    super::get(tx, seat).await
}
