//! Who is in a conversation now.

use custody_proto::journal::v1::{self as pb, presence_service_client::PresenceServiceClient};

use crate::{
    Member, MemberChannel, Result,
    call::{PAGE_SIZE, call},
};

/// Presence.
impl Member {
    /// The journal's generated `PresenceService`.
    pub fn presence(&self) -> PresenceServiceClient<MemberChannel> {
        PresenceServiceClient::new(self.on(&self.client.journal))
    }

    /// Replaces the caller's presence, and returns whether the fleet could store it.
    pub async fn set_presence(&self, conversation_id: &str, presence: pb::Presence) -> Result<bool> {
        let request = pb::SetPresenceRequest { conversation_id: conversation_id.to_owned(), presence: Some(presence) };
        Ok(call!(self.presence().set_presence(request)).await?.available)
    }

    /// Returns the presence of each participant who has any, or `None` if the fleet's Valkey is absent or unavailable.
    pub async fn list_presence(&self, conversation_id: &str) -> Result<Option<Vec<pb::Presence>>> {
        let mut all = Vec::new();
        let mut page_token = String::new();
        loop {
            let request = pb::ListPresenceRequest {
                conversation_id: conversation_id.to_owned(),
                page_size: PAGE_SIZE,
                page_token,
            };
            let page = call!(self.presence().list_presence(request)).await?;
            all.extend(page.presences);
            if page.next_page_token.is_empty() {
                return Ok(page.available.then_some(all));
            }
            page_token = page.next_page_token;
        }
    }
}
