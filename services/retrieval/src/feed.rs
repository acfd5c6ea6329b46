//! The index feed: what retrieval reads from the journal on no member's behalf, and what it reports back.

use custody_proto::{
    fleet::v1::{
        self as fleet, index_feed_service_client::IndexFeedServiceClient, parcel_service_client::ParcelServiceClient,
    },
    journal::v1 as pb,
};
use custody_runtime::{
    Error, Result,
    input::ids::{self, MemberId, TenantId},
    input::redaction::{Redactor, rooted},
    peers::{
        journal::NAME,
        peer::{self, Peer, answer},
    },
    record::origins::Origins,
};
use tonic::Streaming;
use uuid::Uuid;

#[derive(Clone)]
pub struct IndexFeed {
    client: IndexFeedServiceClient<Peer>,
    peer: Peer,
}

impl IndexFeed {
    /// The client accepts a response of any size, since the journal's own limits bound them.
    pub fn new(peer: Peer) -> Self {
        Self { client: IndexFeedServiceClient::new(peer.clone()).max_decoding_message_size(usize::MAX), peer }
    }

    /// Returns the origins of these events and entries, and whether all the events still exist.
    pub async fn origins(
        &self,
        tenant: TenantId,
        project: Uuid,
        event_sequences: Vec<i64>,
        entries: Vec<pb::EntryReference>,
    ) -> Result<(Origins, bool)> {
        let tenant_id = tenant.to_string();
        let project_id = project.to_string();
        let request = fleet::ReadOriginsRequest { tenant_id, project_id, event_sequences, entries };
        let read = answer(NAME, self.client.clone().read_origins(request).await)?;
        Ok((Origins::parse(&read.origins)?, !read.incomplete))
    }

    pub async fn readable_sources(&self, tenant: TenantId, member: MemberId) -> Result<Vec<Uuid>> {
        let request =
            fleet::ListReadableSourcesRequest { tenant_id: tenant.to_string(), member_id: member.to_string() };
        ids::parse_all(
            "source_ids",
            &answer(NAME, self.client.clone().list_readable_sources(request).await)?.source_ids,
        )
    }

    /// Asks the journal to start removing whatever cites these memories. Call it before the memories are erased or
    /// withdrawn.
    pub async fn follow_memories(&self, tenant: TenantId, order: Option<Uuid>, memories: &[Uuid]) -> Result<()> {
        let tenant_id = tenant.to_string();
        let order_id = ids::text_or_empty(order);
        let memory_ids = ids::texts(memories);
        let request = fleet::FollowMemoriesRequest { tenant_id, order_id, memory_ids };
        answer(NAME, ParcelServiceClient::new(self.peer.clone()).follow_memories(request).await).map(drop)
    }

    pub async fn session_events(
        &self,
        request: fleet::ReadSessionEventsRequest,
    ) -> Result<fleet::ReadSessionEventsResponse> {
        answer(NAME, self.client.clone().read_session_events(request).await)
    }

    /// Returns the tenant's policy as it holds in a project, or in the memories of the member with this id.
    pub async fn within(&self, tenant: TenantId, scope: Uuid, redactor: &Redactor) -> Result<Redactor> {
        let request = fleet::ReadProjectRootsRequest { tenant_id: tenant.to_string(), project_id: scope.to_string() };
        let found = answer(NAME, self.client.clone().read_project_roots(request).await)?;
        Ok(rooted(redactor, &found.roots)?.keeping(&found.kept_kinds))
    }

    pub async fn pull(&self, request: fleet::PullIndexWorkRequest) -> Result<Vec<fleet::ClaimedIndexWork>> {
        Ok(answer(NAME, self.client.clone().pull_index_work(request).await)?.claimed)
    }

    /// Returns a document's item, or `None` if it is gone, and the stream of its bytes.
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
        let mut pieces = answer(NAME, self.client.clone().read_document_source(request).await)?;
        let first = peer::next(NAME, &mut pieces).await?;
        Ok((first.ok_or_else(|| Error::internal("a document's source was empty"))?.item, pieces))
    }

    /// Reports why a version could not be indexed, or else what of it was not read.
    pub async fn report(
        &self,
        tenant: TenantId,
        version: Uuid,
        outcome: Result<pb::Unread, pb::IndexFailure>,
    ) -> Result<()> {
        let request = fleet::ReportDocumentIndexRequest {
            tenant_id: tenant.to_string(),
            version_id: version.to_string(),
            failure: outcome.err().unwrap_or_default().into(),
            unread: outcome.ok().filter(|unread| *unread != pb::Unread::default()),
        };
        answer(NAME, self.client.clone().report_document_index(request).await).map(drop)
    }

    pub async fn acknowledge(&self, done: fleet::AcknowledgeIndexWorkRequest) -> Result<()> {
        answer(NAME, self.client.clone().acknowledge_index_work(done).await).map(drop)
    }

    /// Reports to the journal the outcome of the work in `done.ids`. A failed `outcome` is reported but not returned as
    /// an error, so the caller goes on to other work.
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
        let tenant_id = tenant.to_string();
        let conversation_id = conversation.to_string();
        let request =
            fleet::ReadIndexSourceRequest { tenant_id, conversation_id, only_given_up: true, after_sequence: i64::MAX };
        Ok(answer(NAME, self.client.clone().read_index_source(request).await)?.given_up)
    }

    pub async fn source(
        &self,
        tenant: TenantId,
        scope: Uuid,
        after_sequence: i64,
    ) -> Result<fleet::ReadIndexSourceResponse> {
        let tenant_id = tenant.to_string();
        let conversation_id = scope.to_string();
        let request =
            fleet::ReadIndexSourceRequest { tenant_id, conversation_id, after_sequence, only_given_up: false };
        answer(NAME, self.client.clone().read_index_source(request).await)
    }

    pub async fn backlog(&self, tenant: String) -> Result<fleet::GetIndexBacklogResponse> {
        answer(NAME, self.client.clone().get_index_backlog(fleet::GetIndexBacklogRequest { tenant }).await)
    }

    pub async fn queue_reindex(&self, request: fleet::QueueReindexRequest) -> Result<()> {
        answer(NAME, self.client.clone().queue_reindex(request).await).map(drop)
    }

    pub async fn queue_rebuild(
        &self,
        request: fleet::QueueIndexRebuildRequest,
    ) -> Result<fleet::QueueIndexRebuildResponse> {
        answer(NAME, self.client.clone().queue_index_rebuild(request).await)
    }
}
