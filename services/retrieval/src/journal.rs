//! What retrieval asks the journal. No answer is kept past the request that needed it.

use custody_proto::{
    fleet::v1::{
        self as fleet, access_service_client::AccessServiceClient, index_feed_service_client::IndexFeedServiceClient,
        parcel_service_client::ParcelServiceClient,
    },
    journal::v1 as pb,
};
use custody_runtime::{
    Error, Result,
    caller::Principal,
    ids::{self, ConversationId, MemberId, TenantId},
    names::TenantName,
    origins::Origins,
    peer::{self, Peer, answer, relayed},
};
use tonic::Streaming;
use uuid::Uuid;

use crate::memory::Permit;

const NAME: &str = "journal";

#[derive(Clone)]
pub struct Journal {
    access: AccessServiceClient<Peer>,
    feed: IndexFeedServiceClient<Peer>,
    peer: Peer,
}

/// The scopes that one member could read a moment ago. Only the journal's answer makes one.
pub struct Readable {
    pub tenant: TenantId,
    pub redaction_revision: i32,
    pub index_rebuilding: bool,
    pub memories: Option<Uuid>,
    /// Conversations, and versions of documents.
    others: Vec<Uuid>,
}

impl Readable {
    pub fn of_memories(permit: &Permit) -> Self {
        let memories = Some(permit.scope).filter(|_| !permit.answer.closed_to_room);
        Self {
            tenant: permit.tenant,
            redaction_revision: permit.answer.redaction_revision,
            index_rebuilding: permit.answer.index_rebuilding,
            memories,
            others: Vec::new(),
        }
    }

    pub fn all_scopes(&self) -> Vec<Uuid> {
        self.others.iter().copied().chain(self.memories).collect()
    }

    pub fn is_only_memories(&self) -> bool {
        self.others.is_empty()
    }
}

impl Journal {
    /// The journal's own limits bound its responses.
    pub fn new(peer: Peer) -> Self {
        Self {
            access: AccessServiceClient::new(peer.clone()).max_decoding_message_size(usize::MAX),
            feed: IndexFeedServiceClient::new(peer.clone()).max_decoding_message_size(usize::MAX),
            peer,
        }
    }

    /// With the revision of the policy that the administrator may try on stored text, or apply.
    pub async fn may_scan(&self, caller: &Principal, apply: bool) -> Result<(TenantId, MemberId, i32)> {
        let permission = if apply { fleet::Permission::ApplyRedaction } else { fleet::Permission::ManageRedaction };
        let allowed = peer::check_access(&self.peer, caller, permission, None).await?;
        let (tenant, member) =
            (TenantId::parse("tenant_id", &allowed.tenant_id)?, MemberId::parse("member_id", &allowed.member_id)?);
        Ok((tenant, member, allowed.redaction_revision))
    }

    /// Where these came from, and whether all the events are still there.
    pub async fn origins(
        &self,
        tenant: TenantId,
        project: Uuid,
        event_sequences: Vec<i64>,
        entries: Vec<pb::EntryReference>,
    ) -> Result<(Origins, bool)> {
        let (tenant_id, project_id) = (tenant.to_string(), project.to_string());
        let request = fleet::ReadOriginsRequest { tenant_id, project_id, event_sequences, entries };
        let read = answer(NAME, self.feed.clone().read_origins(request).await)?;
        Ok((Origins::parse(&read.origins)?, !read.incomplete))
    }

    pub async fn readable_sources(&self, tenant: TenantId, member: MemberId) -> Result<Vec<Uuid>> {
        let request =
            fleet::ListReadableSourcesRequest { tenant_id: tenant.to_string(), member_id: member.to_string() };
        ids::parse_all("source_ids", &answer(NAME, self.feed.clone().list_readable_sources(request).await)?.source_ids)
    }

    /// Before these are erased or withdrawn.
    pub async fn follow_memories(&self, tenant: TenantId, order: Option<Uuid>, memories: &[Uuid]) -> Result<()> {
        let (tenant_id, order_id, memory_ids) = (tenant.to_string(), ids::text_or_empty(order), ids::texts(memories));
        let request = fleet::FollowMemoriesRequest { tenant_id, order_id, memory_ids };
        answer(NAME, ParcelServiceClient::new(self.peer.clone()).follow_memories(request).await).map(drop)
    }

    pub async fn tenant(&self, name: &TenantName) -> Result<TenantId> {
        peer::tenant_id(self.peer.clone(), name).await
    }

    pub async fn check_memories(
        &self,
        request: fleet::CheckMemoryAccessRequest,
    ) -> Result<fleet::CheckMemoryAccessResponse> {
        relayed(NAME, self.access.clone().check_memory_access(request).await)
    }

    pub async fn brief_source(
        &self,
        caller: &Principal,
        project_id: &str,
        room_id: &str,
    ) -> Result<fleet::ReadBriefSourceResponse> {
        let (principal, project_id, conversation_id) =
            (Some(caller.forward()), project_id.to_owned(), room_id.to_owned());
        relayed(
            NAME,
            self.access
                .clone()
                .read_brief_source(fleet::ReadBriefSourceRequest { principal, project_id, conversation_id })
                .await,
        )
    }

    pub async fn session_events(
        &self,
        request: fleet::ReadSessionEventsRequest,
    ) -> Result<fleet::ReadSessionEventsResponse> {
        answer(NAME, self.feed.clone().read_session_events(request).await)
    }

    pub async fn roots(&self, tenant: TenantId, project: Uuid) -> Result<Vec<String>> {
        let request = fleet::ReadProjectRootsRequest { tenant_id: tenant.to_string(), project_id: project.to_string() };
        Ok(answer(NAME, self.feed.clone().read_project_roots(request).await)?.roots)
    }

    /// Of a conversation that the caller may read.
    pub async fn head(&self, caller: &Principal, id: ConversationId) -> Result<(TenantId, i64)> {
        let allowed = peer::check_access(&self.peer, caller, fleet::Permission::ReadConversation, Some(id.0)).await?;
        Ok((TenantId::parse("tenant_id", &allowed.tenant_id)?, allowed.head))
    }

    pub async fn readable(&self, caller: &Principal, narrowing: &fleet::Narrowing) -> Result<Readable> {
        let (mut others, mut page_token) = (Vec::new(), String::new());
        loop {
            let request = fleet::ListReadableScopesRequest {
                principal: Some(caller.forward()),
                narrowing: Some(narrowing.clone()),
                page_token,
            };
            let page = relayed(NAME, self.access.clone().list_readable_scopes(request).await)?;
            for id in &page.scope_ids {
                others.push(ids::parse("scope_ids", id)?);
            }
            if page.next_page_token.is_empty() {
                let memories = ids::parse_optional("project_id", &narrowing.project_id)?.filter(|_| page.with_memories);
                let tenant = TenantId::parse("tenant_id", &page.tenant_id)?;
                let fleet::ListReadableScopesResponse { redaction_revision, index_rebuilding, .. } = page;
                return Ok(Readable { tenant, redaction_revision, index_rebuilding, memories, others });
            }
            page_token = page.next_page_token;
        }
    }

    /// `asked` lacks only the principal and the room.
    pub async fn filter(
        &self,
        caller: &Principal,
        room_id: &str,
        asked: fleet::FilterReadableRequest,
    ) -> Result<fleet::FilterReadableResponse> {
        let request =
            fleet::FilterReadableRequest { principal: Some(caller.forward()), room_id: room_id.to_owned(), ..asked };
        answer(NAME, self.access.clone().filter_readable(request).await)
    }

    pub async fn record_hits(&self, claim: &Principal, version_ids: Vec<String>) -> Result<()> {
        let request = fleet::RecordHitsRequest { principal: Some(claim.forward()), version_ids };
        answer(NAME, self.access.clone().record_hits(request).await).map(drop)
    }

    pub async fn pull(&self, request: fleet::PullIndexWorkRequest) -> Result<Vec<fleet::ClaimedIndexWork>> {
        Ok(answer(NAME, self.feed.clone().pull_index_work(request).await)?.claimed)
    }

    /// The document, unless it is gone, and then its bytes.
    pub async fn document(
        &self,
        tenant: TenantId,
        version: Uuid,
        without_data: bool,
    ) -> Result<(Option<pb::Item>, Streaming<fleet::ReadDocumentSourceResponse>)> {
        let request = fleet::ReadDocumentSourceRequest {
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
                .report_document_index(fleet::ReportDocumentIndexRequest { tenant_id, version_id, failure })
                .await,
        )
        .map(drop)
    }

    pub async fn acknowledge(&self, done: fleet::AcknowledgeIndexWorkRequest) -> Result<()> {
        answer(NAME, self.feed.clone().acknowledge_index_work(done).await).map(drop)
    }

    /// Says how the work in `done.ids` went. A failure is the work's own, so the caller goes on to other work.
    pub async fn settle(
        &self,
        tenant: TenantId,
        mut done: fleet::AcknowledgeIndexWorkRequest,
        outcome: Result<()>,
    ) -> Result<()> {
        if let Err(error) = outcome {
            tracing::warn!(%tenant, row = done.ids.first(), reason = error.reason().wire_name(), "indexing failed");
            let unfinished = if error.is_outage() { &mut done.postponed_ids } else { &mut done.failed_ids };
            std::mem::swap(unfinished, &mut done.ids);
            done.tenant_id = tenant.to_string();
        }
        self.acknowledge(done).await
    }

    pub async fn has_given_up_on(&self, tenant: TenantId, conversation: Uuid) -> Result<bool> {
        let (tenant_id, conversation_id) = (tenant.to_string(), conversation.to_string());
        let request =
            fleet::ReadIndexSourceRequest { tenant_id, conversation_id, only_given_up: true, after_sequence: i64::MAX };
        Ok(answer(NAME, self.feed.clone().read_index_source(request).await)?.given_up)
    }

    pub async fn source(
        &self,
        tenant: TenantId,
        scope: Uuid,
        after_sequence: i64,
    ) -> Result<fleet::ReadIndexSourceResponse> {
        let (tenant_id, conversation_id) = (tenant.to_string(), scope.to_string());
        let request =
            fleet::ReadIndexSourceRequest { tenant_id, conversation_id, after_sequence, only_given_up: false };
        answer(NAME, self.feed.clone().read_index_source(request).await)
    }

    pub async fn backlog(&self, tenant: String) -> Result<fleet::GetIndexBacklogResponse> {
        answer(NAME, self.feed.clone().get_index_backlog(fleet::GetIndexBacklogRequest { tenant }).await)
    }

    pub async fn queue_reindex(&self, request: fleet::QueueReindexRequest) -> Result<()> {
        answer(NAME, self.feed.clone().queue_reindex(request).await).map(drop)
    }

    pub async fn queue_rebuild(
        &self,
        request: fleet::QueueIndexRebuildRequest,
    ) -> Result<fleet::QueueIndexRebuildResponse> {
        answer(NAME, self.feed.clone().queue_index_rebuild(request).await)
    }
}
