use std::collections::BTreeSet;

use custody_proto::{
    fleet::v1::QueueIndexRebuildRequest,
    retrieval::v1::{self as pb, index_service_server::IndexService},
};
use custody_runtime::{
    Error, Reply,
    audit::{Action, Actor, Event, Resource},
    caller::Workload,
    ids::{self, TenantId},
    store::requests::{Attempt, Made},
};
use tonic::{Request, Response};

use super::{BEHIND, switch};
use crate::{
    Retrieval,
    embedding::{Embedding, provider::Provider},
    memory,
};

#[tonic::async_trait]
impl IndexService for Retrieval {
    async fn get_index_status(&self, request: Request<pb::GetIndexStatusRequest>) -> Reply<pb::GetIndexStatusResponse> {
        let name = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        // Work moves from the backlog to the scopes, so counting in that order misses none.
        let backlog = self.journal.backlog(name.as_str().to_owned()).await?;
        let tenant = TenantId::parse("tenant_id", &backlog.tenant_id)?;
        let rebuilds = memory::REBUILDS.count(&self.db, tenant).await?;
        let unembedded = Vec::from_iter(BEHIND.given_up(&self.db, tenant).await?.into_iter().map(|work| work.scope_id));
        let unbuilt = memory::REBUILDS.given_up(&self.db, tenant).await?.into_iter().map(|work| work.scope_id);
        let failed = BTreeSet::from_iter(unbuilt.chain(unembedded.clone()));
        let mut tx = self.db.begin(tenant).await?;
        let embedding = Embedding::of(&mut tx, self.models.queries.as_ref()).await?;
        let counts = sqlx::query!(
            r#"SELECT count(*) FILTER (WHERE kind = 'conversation') AS "conversations!",
                      count(*) FILTER (WHERE kind = 'document') AS "documents!",
                      (SELECT count(*) FROM retrieval.memories WHERE tenant_id = $1 AND state = 1) AS "memories!",
                      coalesce(sum(passage_count), 0)::bigint AS "passages!",
                      coalesce(sum(CASE WHEN id::text = ANY ($3) THEN 0
                                        WHEN model <> $2 THEN passage_count
                                        WHEN model = $2 AND embedded_sequence < indexed_sequence
                                        THEN (SELECT count(*) FROM retrieval.passages
                                              WHERE tenant_id = $1 AND scope_id = s.id AND sequence > s.embedded_sequence) END),
                               0)::bigint AS "unembedded!"
               FROM retrieval.scopes s WHERE tenant_id = $1 AND indexed_sequence > 0"#,
            tx.tenant().0,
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
        let (operator, request) = (Workload::of(&request)?, request.into_inner());
        let tenant = self.journal.tenant(&operator.tenant("tenant", &request.tenant)?).await?;
        let (provider, resource) = match request.provider.clone() {
            Some(given) => {
                let binding = ids::parse("provider.binding_id", &given.binding_id)?;
                (Some(Provider::try_out(self, tenant, given).await?), Resource::Binding(binding))
            }
            None => (None, Resource::Tenant),
        };
        let (attempt, mut tx) =
            (Attempt::new("SetEmbeddingProvider", &request.request_id, &request)?, self.db.begin(tenant).await?);
        if attempt.earlier(&mut tx, operator.id).await?.is_none() {
            switch::change_provider(&mut tx, provider.as_ref()).await?;
            Event::new(&tx, Actor::Operator(&operator), Action::IndexSetProvider, resource).record(&mut tx).await?;
            attempt.record(&mut tx, operator.id, Made::default()).await?;
            tx.commit().await?;
        }
        Ok(Response::new(pb::SetEmbeddingProviderResponse { provider }))
    }

    async fn rebuild_index(&self, request: Request<pb::RebuildIndexRequest>) -> Reply<pb::RebuildIndexResponse> {
        let (operator, request) = (Workload::of(&request)?, request.into_inner());
        operator.tenant("tenant", &request.tenant)?;
        let attempt = Attempt::new("RebuildIndex", &request.request_id, &request)?;
        // The journal sees one caller, so two operators' ids must not meet there.
        let forwarded = Some(&request.request_id).filter(|id| !id.is_empty());
        let forwarded = forwarded.map(|id| ids::hashed(&[operator.id.as_bytes(), id.as_bytes()]));
        let (request_id, only_failed) = (ids::text_or_empty(forwarded), request.only_failed);
        let order = QueueIndexRebuildRequest { request_id, tenant: request.tenant, only_failed };
        let queued = self.journal.queue_rebuild(order).await?;
        let in_journal = queued.conversation_count + queued.document_count;

        let mut tx = self.db.begin(TenantId::parse("tenant_id", &queued.tenant_id)?).await?;
        let retried_count = match attempt.earlier(&mut tx, operator.id).await? {
            Some(made) => made.number,
            None => {
                let own = BEHIND.retry(&mut tx).await?.len() + memory::REBUILDS.retry(&mut tx).await?.len();
                let number = if only_failed { in_journal + own as i64 } else { 0 };
                if !only_failed {
                    memory::queue_rebuild(&mut tx).await?;
                }
                let event = Event::new(&tx, Actor::Operator(&operator), Action::IndexRebuild, Resource::Tenant);
                event.count(in_journal.max(number) as usize).record(&mut tx).await?;
                attempt.record(&mut tx, operator.id, Made { ids: Vec::new(), number }).await?;
                number
            }
        };
        tx.commit().await?;
        Ok(Response::new(pb::RebuildIndexResponse {
            conversation_count: queued.conversation_count,
            document_count: queued.document_count,
            retried_count,
        }))
    }
}
