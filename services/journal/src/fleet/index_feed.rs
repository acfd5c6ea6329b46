//! The index feed: hands retrieval its indexing work, and the text that the work needs.

use std::{collections::BTreeSet, time::Duration};

use custody_proto::fleet::v1::{self as fleet, index_feed_service_server::IndexFeedService};
use custody_runtime::{
    Reply, Result,
    call::{caller::Workload, stream::Responses},
    input::{
        ids::{self, ConversationId, MemberId, TenantId},
        limits::{not_negative, require},
    },
    store::{
        Tx, epoch,
        requests::{Attempt, Done},
        sql,
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal, access,
    chat::entry,
    library,
    lifecycle::{
        rebuild::{self, Queued},
        restore::RESTORED,
    },
    model::{
        self, counters,
        index_work::{self, DOCUMENTS, WORK},
        project_event, redaction,
        wake::Topic,
    },
    project::log,
};

const LONG_POLL: Duration = Duration::from_secs(1);
/// How long to wait for work when retrieval has asked to skip busy tenants. The wait is short because retrieval will
/// soon be ready for those tenants' work again.
const SHORT_POLL: Duration = Duration::from_millis(100);
/// While appends crowd this replica, each pull gets this much work at most, after this pause. A conversation's work then
/// covers more entries when its turn comes. Work that has waited for the longest delay is handed out with no pause.
const WHILE_GIVING_WAY: i64 = 28;
const GIVING_WAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// Returns whether there is work, and none of it has waited for the longest delay.
fn may_wait(waited: impl Iterator<Item = Duration>) -> bool {
    waited.max().is_some_and(|longest| longest < LONGEST_DELAY)
}

#[tonic::async_trait]
impl IndexFeedService for Journal {
    type ReadDocumentSourceStream = Responses<fleet::ReadDocumentSourceResponse>;

    async fn pull_index_work(
        &self,
        request: Request<fleet::PullIndexWorkRequest>,
    ) -> Reply<fleet::PullIndexWorkResponse> {
        let most = match not_negative("max_count", request.get_ref().max_count)? {
            0 => 100,
            most => most.min(self.limits.page_items as i64),
        };
        let (queue, topic) =
            if request.get_ref().documents { (DOCUMENTS, Topic::DOCUMENTS) } else { (WORK, Topic::FEED) };
        // Hand out no work until a restore's erasures have been applied again, or erased text would be indexed.
        if tokio::time::timeout(LONG_POLL, epoch::settled()).await.is_err() {
            return Ok(Response::new(fleet::PullIndexWorkResponse::default()));
        }
        let busy = ids::parse_all("busy_tenant_ids", &request.get_ref().busy_tenant_ids)?;
        let poll = if busy.is_empty() { LONG_POLL } else { SHORT_POLL };
        let gives_way = self.appends.are_crowded();
        let most = if gives_way { most.min(WHILE_GIVING_WAY) } else { most };
        let mut listener = self.wake.listen([topic]);
        let mut claimed = queue.claim_except(&self.db, most, &busy).await?;
        if claimed.is_empty() {
            let woken = self.shutdown.run_until_cancelled(tokio::time::timeout(poll, listener.wait())).await;
            if let Some(Ok(())) = woken {
                claimed = queue.claim_except(&self.db, most, &busy).await?;
            }
        }
        if gives_way && may_wait(claimed.iter().map(|row| row.waited)) {
            tokio::time::sleep(GIVING_WAY).await;
        }
        let claimed = claimed.into_iter().map(|row| fleet::ClaimedIndexWork {
            id: row.id,
            tenant_id: row.tenant.to_string(),
            work: Some(row.item),
        });
        Ok(Response::new(fleet::PullIndexWorkResponse { claimed: claimed.collect() }))
    }

    async fn acknowledge_index_work(
        &self,
        request: Request<fleet::AcknowledgeIndexWorkRequest>,
    ) -> Reply<fleet::AcknowledgeIndexWorkResponse> {
        let request = request.into_inner();
        let added = not_negative("passages_added", request.passages_added)?;
        let removed = not_negative("passages_removed", request.passages_removed)?;
        let queue = if request.documents { DOCUMENTS } else { WORK };
        if !request.failed_ids.is_empty() {
            let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
            fail(tx, request.documents, &request.failed_ids).await?;
        }
        if !request.postponed_ids.is_empty() {
            queue.postpone(&self.db, &request.postponed_ids).await?;
        }
        if !request.ids.is_empty() {
            queue.acknowledge(&self.db, &request.ids).await?;
        }
        if !request.continuing_ids.is_empty() {
            queue.renew(&self.db, &request.continuing_ids).await?;
        }
        counters::PASSAGES_ADDED.add(added as u64);
        counters::PASSAGES_REMOVED.add(removed as u64);
        Ok(Response::new(fleet::AcknowledgeIndexWorkResponse {}))
    }

    async fn read_index_source(
        &self,
        request: Request<fleet::ReadIndexSourceRequest>,
    ) -> Reply<fleet::ReadIndexSourceResponse> {
        let request = request.into_inner();
        let tenant = TenantId::parse("tenant_id", &request.tenant_id)?;
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let after = not_negative("after_sequence", request.after_sequence)?;
        if request.only_given_up {
            let given_up = WORK.has_given_up_on(&self.db, tenant, id.0).await?;
            return Ok(Response::new(fleet::ReadIndexSourceResponse { given_up, ..Default::default() }));
        }
        let mut tx = self.db.begin(tenant).await?;
        let Some(Live { head, owner_id, project_id, project_time }) = live(&mut tx, id).await? else {
            return Ok(Response::new(fleet::ReadIndexSourceResponse { gone: true, ..Default::default() }));
        };
        Ok(Response::new(fleet::ReadIndexSourceResponse {
            entries: entry::for_index(&mut tx, &self.limits, id, head, after).await?,
            head,
            gone: false,
            redaction_revision: redaction::revision(&mut *tx, tenant).await?,
            owner_id: owner_id.to_string(),
            project_id: ids::text_or_empty(project_id),
            project_time: project_time.map(custody_proto::timestamp),
            given_up: false,
        }))
    }

    async fn read_project_roots(
        &self,
        request: Request<fleet::ReadProjectRootsRequest>,
    ) -> Reply<fleet::ReadProjectRootsResponse> {
        let request = request.into_inner();
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        let scope = ids::parse("project_id", &request.project_id)?;
        let roots = model::project::roots(&mut tx, scope).await?;
        let kept_kinds = model::redaction::kept_in(&mut tx, scope).await?;
        Ok(Response::new(fleet::ReadProjectRootsResponse { roots, kept_kinds }))
    }

    async fn read_session_events(
        &self,
        request: Request<fleet::ReadSessionEventsRequest>,
    ) -> Reply<fleet::ReadSessionEventsResponse> {
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.get_ref().tenant_id)?).await?;
        Ok(Response::new(log::of_session(&mut tx, &self.limits, request.get_ref()).await?))
    }

    async fn read_origins(&self, request: Request<fleet::ReadOriginsRequest>) -> Reply<fleet::ReadOriginsResponse> {
        let request = request.into_inner();
        let project = ids::parse("project_id", &request.project_id)?;
        let is_few = |count| count <= 10_000;
        require(is_few(request.event_sequences.len()), "event_sequences", "must be at most 10,000")?;
        require(is_few(request.entries.len()), "entries", "must be at most 10,000")?;
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        let (mut origins, is_whole) = project_event::origins(&mut tx, project, &request.event_sequences).await?;
        origins.extend(entry::read::origins(&mut tx, &request.entries).await?.iter());
        Ok(Response::new(fleet::ReadOriginsResponse { origins: origins.to_proto(), incomplete: !is_whole }))
    }

    async fn list_readable_sources(
        &self,
        request: Request<fleet::ListReadableSourcesRequest>,
    ) -> Reply<fleet::ListReadableSourcesResponse> {
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.get_ref().tenant_id)?).await?;
        let sources =
            access::readable::sources(tx, MemberId::parse("member_id", &request.get_ref().member_id)?).await?;
        Ok(Response::new(fleet::ListReadableSourcesResponse { source_ids: ids::texts(&sources) }))
    }

    async fn read_document_source(
        &self,
        request: Request<fleet::ReadDocumentSourceRequest>,
    ) -> Reply<Self::ReadDocumentSourceStream> {
        let request = request.into_inner();
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        Ok(library::index::source(self, tx, ids::parse("version_id", &request.version_id)?, request.without_data)
            .await?)
    }

    async fn report_document_index(
        &self,
        request: Request<fleet::ReportDocumentIndexRequest>,
    ) -> Reply<fleet::ReportDocumentIndexResponse> {
        let request = request.into_inner();
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        library::index::report(tx, ids::parse("version_id", &request.version_id)?, request.failure, request.unread)
            .await?;
        Ok(Response::new(fleet::ReportDocumentIndexResponse {}))
    }

    async fn get_index_backlog(
        &self,
        request: Request<fleet::GetIndexBacklogRequest>,
    ) -> Reply<fleet::GetIndexBacklogResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        let tenant = self.tenants.id(&name).await?;
        let work_count = RESTORED.count(&self.db, tenant).await?
            + WORK.count(&self.db, tenant).await?
            + DOCUMENTS.count(&self.db, tenant).await?;
        let work_count = work_count.max(rebuild::is_being_queued(&self.db, tenant).await?.into());
        let failed = [WORK.given_up(&self.db, tenant).await?, DOCUMENTS.given_up(&self.db, tenant).await?];
        let failed_count = scopes(failed.concat()).len() as i64;
        Ok(Response::new(fleet::GetIndexBacklogResponse { tenant_id: tenant.to_string(), work_count, failed_count }))
    }

    async fn queue_index_rebuild(
        &self,
        request: Request<fleet::QueueIndexRebuildRequest>,
    ) -> Reply<fleet::QueueIndexRebuildResponse> {
        let service = Workload::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let name = service.tenant("tenant", &request.tenant)?;
        let tx = self.tenants.begin(&name).await?;
        let tenant_id = tx.tenant().to_string();
        let work = async |tx: &mut Tx| {
            let mut queued = retry(tx).await?;
            if !request.only_failed {
                queued = rebuild::queue_everything(tx).await?;
            }
            Result::<Done>::Ok(queued.to_made().into())
        };
        let Queued { documents: document_count, conversations: conversation_count } =
            Queued::from_made(&attempt.once(tx, service.id, work).await?);
        self.tenants.forget(&name);
        self.wake.announce([Topic::FEED, Topic::DOCUMENTS]);

        Ok(Response::new(fleet::QueueIndexRebuildResponse { tenant_id, conversation_count, document_count }))
    }

    async fn queue_reindex(&self, request: Request<fleet::QueueReindexRequest>) -> Reply<fleet::QueueReindexResponse> {
        let request = request.into_inner();
        let rebuild = Some(ids::parse("rebuild_id", &request.rebuild_id)?);
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        for (queue, field, given) in
            [(WORK, "conversation_ids", request.conversation_ids), (DOCUMENTS, "version_ids", request.version_ids)]
        {
            let scopes = ids::parse_all(field, &given)?;
            queue.push(&mut tx, index_work::of_scopes(scopes, rebuild)).await?;
        }
        tx.commit().await?;
        self.wake.announce([Topic::FEED, Topic::DOCUMENTS]);
        Ok(Response::new(fleet::QueueReindexResponse {}))
    }
}

struct Live {
    head: i64,
    owner_id: Uuid,
    project_id: Option<Uuid>,
    project_time: Option<chrono::DateTime<chrono::Utc>>,
}

/// Loads a conversation for the index, or returns `None` if it is gone. The id of a project or a member reads as an
/// empty conversation, so that stray work cannot make retrieval remove their memories.
async fn live(tx: &mut Tx, id: ConversationId) -> Result<Option<Live>> {
    let found = sql::query_as!(
        Live,
        r#"SELECT head AS "head!", owner_id AS "owner_id!", p.project_id, p.create_time AS project_time
           FROM journal.conversations c LEFT JOIN journal.pointers p ON p.tenant_id = $1 AND p.resource_id = $2 AND p.kind = RESOURCE_KIND_CONVERSATION()
           WHERE c.tenant_id = $1 AND id = $2 AND delete_time IS NULL
           UNION ALL SELECT 0, owner_id, NULL, NULL FROM journal.projects WHERE tenant_id = $1 AND id = $2
           UNION ALL SELECT 0, id, NULL, NULL FROM journal.members WHERE tenant_id = $1 AND id = $2 LIMIT 1"#,
        tx.tenant(),
        id
    );
    Ok(found.fetch_optional(&mut **tx).await?)
}

/// Counts a failure against these rows of an indexing queue. If the queue then gives up on a document, the document is
/// marked as failed, which its readers can see.
async fn fail(mut tx: Tx, documents: bool, rows: &[i64]) -> Result<()> {
    if documents {
        let versions = scopes(DOCUMENTS.fail(&mut tx, rows).await?);
        library::index::note_given_up(&mut tx, &versions).await?;
    } else {
        WORK.fail(&mut tx, rows).await?;
    }
    tx.commit().await
}

/// Queues again the work that was given up. Returns how many documents and conversations it covers.
async fn retry(tx: &mut Tx) -> Result<Queued> {
    let versions = scopes(DOCUMENTS.retry(tx).await?);
    library::index::note_retry(tx, &versions).await?;
    Ok(Queued { documents: versions.len() as i64, conversations: scopes(WORK.retry(tx).await?).len() as i64 })
}

/// Returns the distinct ids that this work is about.
fn scopes(work: Vec<fleet::IndexWork>) -> Vec<Uuid> {
    Vec::from_iter(work.iter().filter_map(|work| work.scope_id.parse().ok()).collect::<BTreeSet<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_gives_way_until_any_of_it_has_waited_fifteen_seconds() {
        let may = |seconds: &[u64]| may_wait(seconds.iter().copied().map(Duration::from_secs));
        assert_eq!([may(&[]), may(&[0, 14]), may(&[0, 15, 1])], [false, true, false]);
    }
}
