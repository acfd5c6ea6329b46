use std::collections::BTreeSet;

use custody_proto::{
    fleet::v1::QueueIndexRebuildRequest,
    retrieval::v1::{self as pb, index_service_server::IndexService},
};
use custody_runtime::{
    Error, Reply,
    call::caller::Workload,
    input::ids::{self, TenantId},
    lifecycle,
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use tonic::{Request, Response};

use super::{BEHIND, REPACKS, switch};
use crate::{
    Retrieval,
    embedding::{Embedding, provider::Provider},
    memory,
};

#[tonic::async_trait]
impl IndexService for Retrieval {
    async fn get_index_status(&self, request: Request<pb::GetIndexStatusRequest>) -> Reply<pb::GetIndexStatusResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        self.hurry.notify_waiters();
        // Pending work moves from the journal's backlog to this service's scopes. The backlog is counted first, so that
        // work which moves between the two counts is not missed.
        let backlog = self.feed.backlog(name.as_str().to_owned()).await?;
        let tenant = TenantId::parse("tenant_id", &backlog.tenant_id)?;
        let rebuilds = memory::REBUILDS.count(&self.db, tenant).await? + REPACKS.count(&self.db, tenant).await?;
        let unembedded = Vec::from_iter(BEHIND.given_up(&self.db, tenant).await?.into_iter().map(|work| work.scope_id));
        let unbuilt = memory::REBUILDS.given_up(&self.db, tenant).await?.into_iter().map(|work| work.scope_id);
        let failed = BTreeSet::from_iter(unbuilt.chain(unembedded.clone()));
        let mut tx = self.db.begin(tenant).await?;
        let embedding = Embedding::of(&mut tx, self.models.queries.as_ref()).await?;
        let counts = sql::query!(
            r#"SELECT count(*) FILTER (WHERE kind = 'conversation') AS "conversations!",
                      count(*) FILTER (WHERE kind = 'document') AS "documents!",
                      (SELECT count(*) FROM retrieval.memories
                       WHERE tenant_id = $1 AND state = MEMORY_STATE_ACTIVE()) AS "memories!",
                      coalesce(sum(passage_count), 0)::bigint AS "passages!",
                      coalesce(sum(CASE WHEN id::text = ANY ($3) THEN 0
                                        WHEN model <> $2 THEN passage_count
                                        WHEN model = $2 AND embedded_sequence < indexed_sequence
                                        THEN (SELECT count(*) FROM retrieval.passages
                                              WHERE tenant_id = $1 AND scope_id = s.id AND sequence > s.embedded_sequence) END),
                               0)::bigint AS "unembedded!"
               FROM retrieval.scopes s WHERE tenant_id = $1 AND indexed_sequence > 0"#,
            tx.tenant(),
            embedding.as_ref().map(Embedding::model),
            &unembedded,
        );
        let counts = counts.fetch_one(&mut *tx).await.map_err(Error::from)?;
        Ok(Response::new(pb::GetIndexStatusResponse {
            conversation_count: counts.conversations,
            document_count: counts.documents,
            memory_count: counts.memories,
            passage_count: counts.passages,
            pending_change_count: backlog.work_count + rebuilds,
            pending_vector_count: counts.unembedded,
            failed_count: backlog.failed_count + failed.len() as i64,
            model: embedding.as_ref().map_or("", Embedding::model).to_owned(),
            provider: if let Some(Embedding::Outside(provider)) = embedding { Some(provider.settings) } else { None },
        }))
    }

    async fn set_embedding_provider(
        &self,
        request: Request<pb::SetEmbeddingProviderRequest>,
    ) -> Reply<pb::SetEmbeddingProviderResponse> {
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        let tenant = self.journal.tenant(&operator.tenant("tenant", &request.tenant)?).await?;
        let (provider, resource) = match request.provider.clone() {
            Some(given) => {
                let binding = ids::parse("provider.binding_id", &given.binding_id)?;
                (Some(Provider::try_out(self, tenant, given).await?), Resource::Binding(binding))
            }
            None => (None, Resource::Tenant),
        };
        let change = async |tx: &mut Tx| {
            lifecycle::refuse_if_tenant_erased(tx).await?;
            switch::change_provider(tx, provider.as_ref()).await?;
            Ok::<_, Error>(Done::with(Event::new(tx, Actor::Operator(&operator), Action::IndexSetProvider, resource)))
        };
        Attempt::of(&request)?.once(self.db.begin(tenant).await?, operator.id, change).await?;
        let provider = provider.map(|tried| tried.settings().clone());
        Ok(Response::new(pb::SetEmbeddingProviderResponse { provider }))
    }

    async fn rebuild_index(&self, request: Request<pb::RebuildIndexRequest>) -> Reply<pb::RebuildIndexResponse> {
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        operator.tenant("tenant", &request.tenant)?;
        let attempt = Attempt::of(&request)?;
        // To the journal, every such request comes from retrieval. So the operator's id is hashed in, to keep two
        // operators' request ids apart.
        let forwarded = Some(&request.request_id).filter(|id| !id.is_empty());
        let forwarded = forwarded.map(|id| ids::hashed(&[operator.id.as_bytes(), id.as_bytes()]));
        let request_id = ids::text_or_empty(forwarded);
        let only_failed = request.only_failed;
        let rebuild = QueueIndexRebuildRequest { request_id, tenant: request.tenant, only_failed };
        let queued = self.feed.queue_rebuild(rebuild).await?;
        let in_journal = queued.conversation_count + queued.document_count;

        let queue_own = async |tx: &mut Tx| {
            let own = BEHIND.retry(tx).await?.len() + memory::REBUILDS.retry(tx).await?.len();
            let retried = if only_failed { in_journal + own as i64 } else { 0 };
            if !only_failed {
                memory::queue_rebuild(tx).await?;
            }
            let event = Event::new(tx, Actor::Operator(&operator), Action::IndexRebuild, Resource::Tenant);
            Ok::<_, Error>(Done::with(event.count(in_journal.max(retried) as usize)).made(Made::number(retried)))
        };
        let tx = self.db.begin(TenantId::parse("tenant_id", &queued.tenant_id)?).await?;
        let retried_count = attempt.once(tx, operator.id, queue_own).await?.number;
        Ok(Response::new(pb::RebuildIndexResponse {
            conversation_count: queued.conversation_count,
            document_count: queued.document_count,
            retried_count,
        }))
    }
}
