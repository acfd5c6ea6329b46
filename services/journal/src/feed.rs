//! The work that the journal leaves for retrieval, and the text that the work needs.

use std::time::Duration;

use custody_proto::journal::v1::{self as pb, index_feed_service_server::IndexFeedService};
use custody_runtime::{
    Reply, Result,
    caller::Workload,
    ids::{ConversationId, TenantId},
    limits::not_negative,
    store::{
        Tx,
        outbox::Queue,
        requests::{Attempt, Made},
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{Journal, entry, wake::Topic};

pub const WORK: Queue<pb::IndexWork> = Queue::new("retrieval");
/// Work that is done twice does no harm, so the lease is short and a crash costs little.
const LEASE: Duration = Duration::from_secs(10);
const LONG_POLL: Duration = Duration::from_secs(1);

pub async fn note_changes(tx: &mut Tx, conversations: &[ConversationId]) -> Result<()> {
    let work: Vec<_> = conversations
        .iter()
        .map(|id| pb::IndexWork { conversation_id: id.to_string(), rebuild_id: String::new() })
        .collect();
    WORK.push(tx, work).await
}

#[tonic::async_trait]
impl IndexFeedService for Journal {
    async fn pull_index_work(&self, request: Request<pb::PullIndexWorkRequest>) -> Reply<pb::PullIndexWorkResponse> {
        let most = match not_negative("max_count", request.get_ref().max_count)? {
            0 => 100,
            most => most.min(self.limits.page_items as i64),
        };
        let mut listener = self.wake.listen([Topic::FEED]);
        let mut claimed = WORK.claim(&self.db, most, LEASE).await?;
        if claimed.is_empty() {
            let woken = self.shutdown.run_until_cancelled(tokio::time::timeout(LONG_POLL, listener.wait())).await;
            if let Some(Ok(())) = woken {
                claimed = WORK.claim(&self.db, most, LEASE).await?;
            }
        }
        let claimed = claimed.into_iter().map(|row| pb::ClaimedIndexWork {
            id: row.id,
            tenant_id: row.tenant.to_string(),
            work: Some(row.item),
        });
        Ok(Response::new(pb::PullIndexWorkResponse { claimed: claimed.collect() }))
    }

    async fn acknowledge_index_work(
        &self,
        request: Request<pb::AcknowledgeIndexWorkRequest>,
    ) -> Reply<pb::AcknowledgeIndexWorkResponse> {
        let request = request.into_inner();
        let added = not_negative("passages_added", request.passages_added)?;
        let removed = not_negative("passages_removed", request.passages_removed)?;
        WORK.acknowledge(&self.db, &request.ids).await?;
        crate::counters::PASSAGES_ADDED.add(added as u64);
        crate::counters::PASSAGES_REMOVED.add(removed as u64);
        Ok(Response::new(pb::AcknowledgeIndexWorkResponse {}))
    }

    async fn read_index_source(
        &self,
        request: Request<pb::ReadIndexSourceRequest>,
    ) -> Reply<pb::ReadIndexSourceResponse> {
        let request = request.into_inner();
        let tenant = TenantId::parse("tenant_id", &request.tenant_id)?;
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let after = not_negative("after_sequence", request.after_sequence)?;
        let mut tx = self.db.begin(tenant).await?;
        let Some(head) = live_head(&mut tx, id).await? else {
            return Ok(Response::new(pb::ReadIndexSourceResponse { gone: true, ..Default::default() }));
        };
        let entries = entry::for_index(&mut tx, &self.limits, id, head, after).await?;
        Ok(Response::new(pb::ReadIndexSourceResponse { entries, head, gone: false }))
    }

    async fn get_index_backlog(
        &self,
        request: Request<pb::GetIndexBacklogRequest>,
    ) -> Reply<pb::GetIndexBacklogResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        let tenant = self.tenants.id(&name).await?;
        let work_count = WORK.count(&self.db, tenant).await?;
        Ok(Response::new(pb::GetIndexBacklogResponse { tenant_id: tenant.to_string(), work_count }))
    }

    async fn queue_index_rebuild(
        &self,
        request: Request<pb::QueueIndexRebuildRequest>,
    ) -> Reply<pb::QueueIndexRebuildResponse> {
        let (service, request) = (Workload::of(&request)?, request.into_inner());
        let attempt = Attempt::new("QueueIndexRebuild", &request.request_id, &request)?;
        let mut tx = self.tenants.begin(&service.tenant("tenant", &request.tenant)?).await?;
        let tenant_id = tx.tenant().to_string();
        let conversation_count = match attempt.earlier(&mut tx, service.id).await? {
            Some(made) => made.number,
            None => {
                let number = queue_rebuild(&mut tx).await?;
                attempt.record(&mut tx, service.id, Made { ids: Vec::new(), number }).await?;
                number
            }
        };
        tx.commit().await?;
        self.wake.announce([Topic::FEED]);
        Ok(Response::new(pb::QueueIndexRebuildResponse { tenant_id, conversation_count }))
    }
}

async fn live_head(tx: &mut Tx, id: ConversationId) -> Result<Option<i64>> {
    let head = sqlx::query_scalar!(
        "SELECT head FROM journal.conversations WHERE tenant_id = $1 AND id = $2 AND delete_time IS NULL",
        tx.tenant().0,
        id.0
    );
    Ok(head.fetch_optional(&mut **tx).await?)
}

/// Deleted conversations are queued too, so that nothing of them stays, but are not counted.
async fn queue_rebuild(tx: &mut Tx) -> Result<i64> {
    let (rebuild_id, mut after, mut live) = (Uuid::now_v7().to_string(), Uuid::nil(), 0);
    loop {
        let rows = sqlx::query!(
            "SELECT id, delete_time FROM journal.conversations WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT 5000",
            tx.tenant().0,
            after
        )
        .fetch_all(&mut **tx)
        .await?;
        let Some(last) = rows.last() else { return Ok(live) };
        after = last.id;
        live += rows.iter().filter(|row| row.delete_time.is_none()).count() as i64;
        let work: Vec<_> = rows
            .iter()
            .map(|row| pb::IndexWork { conversation_id: row.id.to_string(), rebuild_id: rebuild_id.clone() })
            .collect();
        WORK.push(tx, work).await?;
    }
}
