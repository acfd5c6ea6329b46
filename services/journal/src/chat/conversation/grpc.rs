use custody_proto::journal::v1::{
    self as pb, AssistantProfile, ParticipantRole, conversation_service_server::ConversationService,
};
use custody_runtime::{
    Error, Reply, Result,
    call::{caller::Caller, paging::Pager},
    input::{
        ids::{self, ConversationId},
        limits::require,
        names::Subject,
        text,
    },
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    create::{self, Labels, New},
    fork, list, share,
    update::Changes,
};
use crate::{
    Journal,
    access::{self, Denial, conversation::Viewer},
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
        let redactor = self.redactors.current(&caller.tenant).await?;
        let labels = Labels::parse(&self.limits, &redactor.authored, &mut request.title, &mut request.metadata)?;
        text::own_id("external_id", &request.external_id)?;
        let profile = match AssistantProfile::try_from(request.profile) {
            Ok(AssistantProfile::Unspecified) => AssistantProfile::Standard,
            known => known.map_err(|_| Error::invalid("profile", "must be standard or General"))?,
        };
        request.set_profile(profile);
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::ConversationCreate).await?;
        let new = New {
            owner: permit.member,
            labels: &labels,
            external_id: &request.external_id,
            profile,
            bound: None,
            family: None,
        };
        let made = permit.once(attempt, async |tx, _| create::get_or_create(tx, new).await).await?;
        let conversation = read(self, &caller, ConversationId(made.first_id()?)).await?;
        Ok(Response::new(pb::CreateConversationResponse {
            conversation: Some(conversation),
            existed: made.number == create::EXISTED,
        }))
    }

    async fn fork_conversation(
        &self,
        request: Request<pb::ForkConversationRequest>,
    ) -> Reply<pb::ForkConversationResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let redactor = self.redactors.current(&caller.tenant).await?;
        let labels = Labels::parse(&self.limits, &redactor.authored, &mut request.title, &mut request.metadata)?;
        text::own_id("external_id", &request.external_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::ConversationFork).await?;
        let pb::ForkConversationRequest { branch_sequence, external_id, .. } = request;
        let made = permit
            .once(attempt, async |tx, seat| {
                fork::fork(tx, seat, &self.limits, branch_sequence, &labels, &external_id).await
            })
            .await?;
        self.wake.announce([Topic::FEED]);
        let conversation = read(self, &caller, ConversationId(made.first_id()?)).await?;
        Ok(Response::new(pb::ForkConversationResponse { conversation: Some(conversation) }))
    }

    async fn get_conversation(
        &self,
        request: Request<pb::GetConversationRequest>,
    ) -> Reply<pb::GetConversationResponse> {
        let caller = Caller::of(&request)?;
        let pb::GetConversationRequest { conversation_id, external_id } = request.into_inner();
        let id = if external_id.is_empty() {
            ConversationId::parse("conversation_id", &conversation_id)?
        } else {
            require(conversation_id.is_empty(), "external_id", "cannot be combined with conversation_id")?;
            let mut permit = access::member::read(&self.tenants, &caller).await?;
            let (tx, own) = permit.parts();
            // Finding none is no denial, since only the caller's own ids are looked at.
            create::find(tx, own.member, &external_id).await?.ok_or_else(|| Denial::NotParticipant.error())?
        };
        Ok(Response::new(pb::GetConversationResponse { conversation: Some(read(self, &caller, id).await?) }))
    }

    async fn list_conversations(
        &self,
        request: Request<pb::ListConversationsRequest>,
    ) -> Reply<pb::ListConversationsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let query = list::Query::parse(&self.limits, &request)?;
        let permit = access::member::read(&self.tenants, &caller).await?;
        let pager = Pager::new(&self.limits, &request, &format!("conversations {} {query:?}", permit.member))?;
        let (conversations, next_page_token) = list::page(permit, &query, &pager).await?;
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
        let conversation =
            update(self, &caller, id, attempt, Changes { title: Some(&title), ..Default::default() }).await?;
        Ok(Response::new(pb::RenameConversationResponse { conversation: Some(conversation) }))
    }

    async fn update_conversation(
        &self,
        request: Request<pb::UpdateConversationRequest>,
    ) -> Reply<pb::UpdateConversationResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let given = request.conversation.as_mut().ok_or_else(|| Error::invalid("conversation", "is required"))?;
        let id = ConversationId::parse("conversation.id", &given.id)?;
        let redactor = self.redactors.current(&caller.tenant).await?;
        let labels = Labels::parse(&self.limits, &redactor.authored, &mut given.title, &mut given.metadata)?;
        let changes = Changes::parse(request.update_mask.as_ref(), given, &labels)?;
        let conversation = update(self, &caller, id, Attempt::of(&request)?, changes).await?;
        Ok(Response::new(pb::UpdateConversationResponse { conversation: Some(conversation) }))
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

async fn update(
    journal: &Journal,
    caller: &Caller,
    id: ConversationId,
    attempt: Attempt,
    changes: Changes<'_>,
) -> Result<pb::Conversation> {
    if changes.needs_owner() {
        let permit = access::conversation::write(&journal.tenants, caller, id, Action::ConversationRename).await?;
        permit
            .once_then(
                attempt,
                async |tx, seat| changes.by_owner(tx, seat).await,
                async |tx, seat, _| super::get(tx, seat).await,
            )
            .await
    } else {
        let permit =
            access::conversation::write::<Viewer>(&journal.tenants, caller, id, Action::ConversationRead).await?;
        permit
            .once_then(
                attempt,
                async |tx, seat| changes.marks(tx, seat).await,
                async |tx, seat, _| super::get(tx, seat).await,
            )
            .await
    }
}

async fn read(journal: &Journal, caller: &Caller, id: ConversationId) -> Result<pb::Conversation> {
    let mut permit =
        access::conversation::read::<Viewer>(&journal.tenants, caller, id, Action::ConversationRead).await?;
    let (tx, seat) = permit.parts();
    super::get(tx, seat).await
}
