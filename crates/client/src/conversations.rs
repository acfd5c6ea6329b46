//! A member's calls about conversations and who takes part in them.

use custody_proto::{
    FieldMask,
    journal::v1::{self as pb, Conversation, Participant, ParticipantRole},
};

use crate::{
    Items, Member, Result,
    call::{call, list, request_id, request_id_or_new},
};

/// Conversations.
impl Member {
    /// Creates a conversation that only the caller, its owner, can see.
    pub async fn create_conversation(&self, title: &str) -> Result<Conversation> {
        self.create_conversation_with_profile(title, pb::AssistantProfile::Standard).await
    }

    /// Creates a conversation with this assistant profile, which can never be changed. Only the caller can see it.
    pub async fn create_conversation_with_profile(
        &self,
        title: &str,
        profile: pb::AssistantProfile,
    ) -> Result<Conversation> {
        let request =
            pb::CreateConversationRequest { title: title.to_owned(), profile: profile.into(), ..Default::default() };
        self.get_or_create_conversation(request).await
    }

    /// Returns the caller's conversation that has the request's `external_id`, or else creates one.
    pub async fn get_or_create_conversation(&self, mut request: pb::CreateConversationRequest) -> Result<Conversation> {
        request.request_id = request_id_or_new(request.request_id);
        Ok(call!(self.conversations().create_conversation(request)).await?.conversation.unwrap_or_default())
    }

    /// Copies one branch into a new conversation that the caller owns. [`Workspace::copy_to`] takes their files along.
    ///
    /// [`Workspace::copy_to`]: crate::snapshot::Workspace::copy_to
    pub async fn fork_conversation(&self, mut request: pb::ForkConversationRequest) -> Result<Conversation> {
        request.request_id = request_id_or_new(request.request_id);
        Ok(call!(self.conversations().fork_conversation(request)).await?.conversation.unwrap_or_default())
    }

    /// One conversation, as the caller sees it.
    pub async fn get_conversation(&self, id: &str) -> Result<Conversation> {
        let request = pb::GetConversationRequest { conversation_id: id.to_owned(), ..Default::default() };
        Ok(call!(self.conversations().get_conversation(request)).await?.conversation.unwrap_or_default())
    }

    /// The caller's conversations, starting with the one they created or were given last.
    pub fn list_conversations(&self) -> Items<Conversation> {
        self.find_conversations(pb::ListConversationsRequest::default())
    }

    /// The caller's conversations that match the request's filters, in its order.
    pub fn find_conversations(&self, request: pb::ListConversationsRequest) -> Items<Conversation> {
        list!(self.conversations().list_conversations(request).conversations)
    }

    /// Gives the conversation `changed.id` these `fields` of `changed`: any of `title`, `metadata`, `archived` and `pinned`.
    pub async fn update_conversation(&self, changed: Conversation, fields: &[&str]) -> Result<Conversation> {
        let update_mask = Some(FieldMask { paths: fields.iter().map(|field| field.to_string()).collect() });
        let request =
            pb::UpdateConversationRequest { request_id: request_id(), conversation: Some(changed), update_mask };
        Ok(call!(self.conversations().update_conversation(request)).await?.conversation.unwrap_or_default())
    }

    /// Changes the title. The caller must be the owner.
    pub async fn rename_conversation(&self, id: &str, title: &str) -> Result<Conversation> {
        let request = pb::RenameConversationRequest {
            request_id: request_id(),
            conversation_id: id.to_owned(),
            title: title.to_owned(),
        };
        Ok(call!(self.conversations().rename_conversation(request)).await?.conversation.unwrap_or_default())
    }

    /// Deletes a conversation, which ends everyone's access at once. The caller must be the owner.
    pub async fn delete_conversation(&self, id: &str) -> Result<()> {
        let request = pb::DeleteConversationRequest { request_id: request_id(), conversation_id: id.to_owned() };
        call!(self.conversations().delete_conversation(request)).await.map(drop)
    }

    /// Makes `subject` a participant, who can read the history and all that follows, or changes their role. The caller
    /// must be the owner.
    pub async fn share_conversation(&self, id: &str, subject: &str, role: ParticipantRole) -> Result<Participant> {
        let request = pb::ShareConversationRequest {
            request_id: request_id(),
            conversation_id: id.to_owned(),
            subject: subject.to_owned(),
            role: role.into(),
        };
        Ok(call!(self.conversations().share_conversation(request)).await?.participant.unwrap_or_default())
    }

    /// Removes `subject` as a participant, and returns the id of the participation that ended, if they had one. The
    /// caller must be the owner.
    pub async fn unshare_conversation(&self, id: &str, subject: &str) -> Result<Option<String>> {
        let request = pb::UnshareConversationRequest {
            request_id: request_id(),
            conversation_id: id.to_owned(),
            subject: subject.to_owned(),
        };
        let ended = call!(self.conversations().unshare_conversation(request)).await?;
        Ok(Some(ended.grant_id).filter(|grant| !grant.is_empty()))
    }

    /// Ends the caller's own access.
    pub async fn leave_conversation(&self, id: &str) -> Result<()> {
        let request = pb::LeaveConversationRequest { request_id: request_id(), conversation_id: id.to_owned() };
        call!(self.conversations().leave_conversation(request)).await.map(drop)
    }

    /// Lists the current participants.
    pub fn list_participants(&self, id: &str) -> Items<Participant> {
        let request = pb::ListParticipantsRequest { conversation_id: id.to_owned(), ..Default::default() };
        list!(self.conversations().list_participants(request).participants)
    }
}
