//! A gateway acting for one person: the stubs, and the calls about members, search and the trail.

use custody_proto::{
    CLAIM_METADATA, MEMBER_METADATA, TENANT_METADATA,
    audit::v1::{Event, ListEventsRequest, trail_service_client::TrailServiceClient},
    journal::v1::{
        self as pb, conversation_service_client::ConversationServiceClient, entry_service_client::EntryServiceClient,
        member_service_client::MemberServiceClient,
    },
    retrieval::v1::{
        SearchRequest, SearchResponse, WaitUntilSearchableRequest, WaitUntilSearchableResponse,
        search_service_client::SearchServiceClient,
    },
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

use crate::{
    Client, Error, Items, Result,
    call::{call, list, request_id, request_id_or_new},
};

const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// A channel on which every request names the same tenant and member.
pub type MemberChannel = InterceptedService<Channel, Caller>;

/// Names a tenant, and a member or a claim, in each request's metadata.
#[derive(Clone, Debug)]
pub struct Caller {
    tenant: AsciiMetadataValue,
    key: &'static str,
    value: AsciiMetadataValue,
}

impl Caller {
    pub(crate) fn new(tenant: &str, subject: &str) -> Result<Self> {
        Ok(Self {
            tenant: encode("tenant's name", tenant)?,
            key: MEMBER_METADATA,
            value: encode("member's subject", subject)?,
        })
    }

    pub(crate) fn claim(tenant: &str, token: &str) -> Result<Self> {
        let mut value = encode("claim's token", token)?;
        // A sensitive value prints as a placeholder, and stays out of HTTP/2's header compression table.
        value.set_sensitive(true);
        Ok(Self { tenant: encode("tenant's name", tenant)?, key: CLAIM_METADATA, value })
    }
}

fn encode(what: &str, text: &str) -> Result<AsciiMetadataValue> {
    let value = utf8_percent_encode(text, ENCODED).to_string().parse().ok().filter(|_| !text.is_empty());
    value.ok_or_else(|| Error::unusable(format!("the {what} must not be empty")))
}

impl Interceptor for Caller {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(TENANT_METADATA, self.tenant.clone());
        request.metadata_mut().insert(self.key, self.value.clone());
        Ok(request)
    }
}

/// A gateway acting for one person. It is cheap to make and to clone.
///
/// A method named after an RPC has that RPC's behaviour and errors. One that takes a whole request generates a
/// `request_id` if that is empty.
#[derive(Clone, Debug)]
pub struct Member {
    pub(crate) client: Client,
    pub(crate) caller: Caller,
}

/// The generated stubs. They name the caller and add nothing else.
impl Member {
    /// The journal's `MemberService`.
    pub fn members(&self) -> MemberServiceClient<MemberChannel> {
        MemberServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `ConversationService`.
    pub fn conversations(&self) -> ConversationServiceClient<MemberChannel> {
        ConversationServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `EntryService`.
    pub fn entries(&self) -> EntryServiceClient<MemberChannel> {
        EntryServiceClient::new(self.on(&self.client.journal))
    }

    /// Retrieval's `SearchService`.
    pub fn searches(&self) -> SearchServiceClient<MemberChannel> {
        SearchServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Audit's `TrailService`.
    pub fn trail(&self) -> TrailServiceClient<MemberChannel> {
        TrailServiceClient::new(self.on(&self.client.audit))
    }

    pub(crate) fn on(&self, channel: &Channel) -> MemberChannel {
        InterceptedService::new(channel.clone(), self.caller.clone())
    }
}

/// Members, search and the trail.
impl Member {
    /// The caller's own record.
    pub async fn get_self(&self) -> Result<pb::Member> {
        Ok(call!(self.members().get_self(pb::GetSelfRequest {})).await?.member.unwrap_or_default())
    }

    /// Sets the name by which other members know the caller.
    pub async fn set_display_name(&self, name: &str) -> Result<pb::Member> {
        let request = pb::UpdateSelfRequest { request_id: request_id(), display_name: Some(name.to_owned()) };
        Ok(call!(self.members().update_self(request)).await?.member.unwrap_or_default())
    }

    /// The member with this subject. For administrators.
    pub async fn get_member(&self, subject: &str) -> Result<pb::Member> {
        let request = pb::GetMemberRequest { key: Some(pb::get_member_request::Key::Subject(subject.to_owned())) };
        Ok(call!(self.members().get_member(request)).await?.member.unwrap_or_default())
    }

    /// The tenant's members. For administrators.
    pub fn list_members(&self) -> Items<pb::Member> {
        list!(self.members().list_members(pb::ListMembersRequest::default()).members)
    }

    /// Suspends, reinstates, promotes or demotes a member. For administrators.
    pub async fn update_member(&self, mut request: pb::UpdateMemberRequest) -> Result<pb::Member> {
        request.request_id = request_id_or_new(request.request_id);
        Ok(call!(self.members().update_member(request)).await?.member.unwrap_or_default())
    }

    /// Searches what the caller may read now, and returns the best passages.
    pub async fn search(&self, request: SearchRequest) -> Result<SearchResponse> {
        call!(self.searches().search(request)).await
    }

    /// Waits, for as long as the client's timeout, until search reflects a conversation up to a sequence.
    pub async fn wait_until_searchable(
        &self,
        request: WaitUntilSearchableRequest,
    ) -> Result<WaitUntilSearchableResponse> {
        call!(self.searches().wait_until_searchable(request)).await
    }

    /// The trail's events that match the request, latest first. For administrators.
    pub fn list_events(&self, request: ListEventsRequest) -> Items<Event> {
        list!(self.trail().list_events(request).events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(subject: &str) -> String {
        let request = Caller::new("local", subject).unwrap().call(Request::new(())).unwrap();
        request.metadata().get(MEMBER_METADATA).unwrap().to_str().unwrap().to_owned()
    }

    #[test]
    fn only_percent_and_what_is_not_visible_ascii_is_encoded() {
        assert_eq!(sent("oidc|a+b@example.com/~1"), "oidc|a+b@example.com/~1");
        assert_eq!(sent(" 5%é\n\x7f"), "%205%25%C3%A9%0A%7F");
    }

    #[test]
    fn a_token_is_not_printed() {
        assert!(!format!("{:?}", Caller::claim("local", "hidden").unwrap()).contains("hidden"));
    }

    #[test]
    fn an_empty_name_is_refused() {
        assert_eq!(Caller::new("local", "").unwrap_err().to_string(), "the member's subject must not be empty");
    }
}
