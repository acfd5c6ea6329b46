//! What retrieval asks the journal. No answer is kept past the request that needed it.

use custody_proto::journal::v1::{
    self as pb, access_service_client::AccessServiceClient, index_feed_service_client::IndexFeedServiceClient,
};
use custody_runtime::{
    Error, Result,
    caller::Principal,
    ids::{self, ConversationId, TenantId},
    peer::{self, Peer, answer, relayed},
};
use tonic::Streaming;
use uuid::Uuid;

const NAME: &str = "journal";

#[derive(Clone)]
pub struct Journal {
    access: AccessServiceClient<Peer>,
    feed: IndexFeedServiceClient<Peer>,
}

/// The scopes that one member could read a moment ago. Only the journal's answer makes one.
pub struct Readable {
    tenant: TenantId,
    scopes: Vec<Uuid>,
}

impl Readable {
    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub fn scopes(&self) -> &[Uuid] {
        &self.scopes
    }
}

impl Journal {
    /// The journal's own limits bound its responses.
    pub fn new(peer: Peer) -> Self {
        Self {
            access: AccessServiceClient::new(peer.clone()).max_decoding_message_size(usize::MAX),
            feed: IndexFeedServiceClient::new(peer).max_decoding_message_size(usize::MAX),
        }
    }

    /// The conversation, and its head.
    pub async fn one_readable(&self, caller: &Principal, id: ConversationId) -> Result<(Readable, i64)> {
        let request = pb::CheckAccessRequest {
            principal: Some(caller.forward()),
            permission: pb::Permission::ReadConversation.into(),
            resource_id: id.to_string(),
        };
        let allowed = answer(NAME, self.access.clone().check_access(request).await)?;
        Ok((Readable { tenant: TenantId::parse("tenant_id", &allowed.tenant_id)?, scopes: vec![id.0] }, allowed.head))
    }

    pub async fn readable(&self, caller: &Principal, narrowing: &pb::Narrowing) -> Result<Readable> {
        let (mut scopes, mut page_token) = (Vec::new(), String::new());
        loop {
            let (principal, narrowing) = (Some(caller.forward()), Some(narrowing.clone()));
            let request = pb::ListReadableScopesRequest { principal, narrowing, page_token };
            let page = relayed(NAME, self.access.clone().list_readable_scopes(request).await)?;
            for id in &page.scope_ids {
                scopes.push(ids::parse("scope_ids", id)?);
            }
            if page.next_page_token.is_empty() {
                return Ok(Readable { tenant: TenantId::parse("tenant_id", &page.tenant_id)?, scopes });
            }
            page_token = page.next_page_token;
        }
    }

    pub async fn filter(
        &self,
        caller: &Principal,
        room_id: &str,
        entries: Vec<pb::EntryReference>,
        version_ids: Vec<String>,
    ) -> Result<pb::FilterReadableResponse> {
        let (principal, room_id) = (Some(caller.forward()), room_id.to_owned());
        answer(
            NAME,
            self.access
                .clone()
                .filter_readable(pb::FilterReadableRequest { principal, room_id, entries, version_ids })
                .await,
        )
    }

    pub async fn record_hits(&self, claim: &Principal, version_ids: Vec<String>) -> Result<()> {
        let request = pb::RecordHitsRequest { principal: Some(claim.forward()), version_ids };
        answer(NAME, self.access.clone().record_hits(request).await).map(drop)
    }

    pub async fn pull(&self, documents: bool, max_count: i32) -> Result<Vec<pb::ClaimedIndexWork>> {
        Ok(answer(NAME, self.feed.clone().pull_index_work(pb::PullIndexWorkRequest { max_count, documents }).await)?
            .claimed)
    }

    /// The document, unless it is gone, and then its bytes.
    pub async fn document(
        &self,
        tenant: TenantId,
        version: Uuid,
        without_data: bool,
    ) -> Result<(Option<pb::Item>, Streaming<pb::ReadDocumentSourceResponse>)> {
        let request = pb::ReadDocumentSourceRequest {
            tenant_id: tenant.to_string(),
            version_id: version.to_string(),
            without_data,
        };
        let mut pieces = answer(NAME, self.feed.clone().read_document_source(request).await)?;
        let first = peer::next(NAME, &mut pieces).await?;
        Ok((first.ok_or_else(|| Error::internal("a document's source was empty"))?.item, pieces))
    }

    pub async fn report(&self, tenant: TenantId, version: Uuid, failure: pb::IndexFailure) -> Result<()> {
        let (tenant_id, version_id, failure) = (tenant.to_string(), version.to_string(), failure.into());
        answer(
            NAME,
            self.feed
                .clone()
                .report_document_index(pb::ReportDocumentIndexRequest { tenant_id, version_id, failure })
                .await,
        )
        .map(drop)
    }

    pub async fn acknowledge(&self, done: pb::AcknowledgeIndexWorkRequest) -> Result<()> {
        answer(NAME, self.feed.clone().acknowledge_index_work(done).await).map(drop)
    }

    pub async fn source(
        &self,
        tenant: TenantId,
        scope: Uuid,
        after_sequence: i64,
    ) -> Result<pb::ReadIndexSourceResponse> {
        let (tenant_id, conversation_id) = (tenant.to_string(), scope.to_string());
        let request = pb::ReadIndexSourceRequest { tenant_id, conversation_id, after_sequence };
        answer(NAME, self.feed.clone().read_index_source(request).await)
    }

    pub async fn backlog(&self, tenant: String) -> Result<pb::GetIndexBacklogResponse> {
        answer(NAME, self.feed.clone().get_index_backlog(pb::GetIndexBacklogRequest { tenant }).await)
    }

    pub async fn queue_rebuild(&self, request_id: String, tenant: String) -> Result<pb::QueueIndexRebuildResponse> {
        answer(NAME, self.feed.clone().queue_index_rebuild(pb::QueueIndexRebuildRequest { request_id, tenant }).await)
    }
}
