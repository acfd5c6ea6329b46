//! Approved operations as tools for a model. Only those are shown that the journal would let the caller use.

use std::{collections::HashMap, sync::Arc, time::Duration};

use custody_proto::{
    credential_broker::v1::{self as pb, tool_service_server::ToolService},
    journal::v1::Use,
};
use custody_runtime::{
    Reply, Result,
    background::compute,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{
        ids::{self, text_or_empty},
        limits::within,
    },
    store::sql,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout_at};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{Approved, Offered, Source, approval, catalog::Catalog, no_operation};
use crate::Broker;

/// How long a search waits for documents that are not in memory. A slower one goes on loading, and is there for a later
/// search.
const PATIENCE: Duration = Duration::from_secs(10);
const DOCUMENTS_AT_ONCE: usize = 4;

#[tonic::async_trait]
impl ToolService for Broker {
    async fn search_operations(
        &self,
        request: Request<pb::SearchOperationsRequest>,
    ) -> Reply<pb::SearchOperationsResponse> {
        Ok(Response::new(search(self, &Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn get_tool(&self, request: Request<pb::GetToolRequest>) -> Reply<pb::GetToolResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ids::parse("operation_id", &request.operation_id)?;
        let (offered, approved) = match ids::parse_optional("review_source_id", &request.review_source_id)? {
            Some(source) => for_review(self, &principal, source, id).await?,
            None => {
                for_use(self, &principal, ids::parse_optional("conversation_id", &request.conversation_id)?, id).await?
            }
        };
        let tool = compute(move || {
            let input_schema = offered.catalog.document.input_schema(&offered).to_string();
            Ok(pb::GetToolResponse {
                operation: Some(offered.to_proto(approved.as_deref())),
                description: offered.description.clone(),
                input_schema,
            })
        });
        Ok(Response::new(tool.await?))
    }
}

async fn for_review(
    broker: &Broker,
    principal: &Principal,
    source: Uuid,
    id: Uuid,
) -> Result<(Offered, Option<Vec<u8>>)> {
    let mut tx = broker.journal.to_read_sources(principal).await?.read().await?;
    let found = Source::get(&mut tx, source).await?;
    let mut approved = approval::digests(&mut tx, source).await?;
    drop(tx);
    Ok((found.catalog(broker).await?.offered(id).ok_or_else(no_operation)?, approved.remove(&id)))
}

async fn for_use(
    broker: &Broker,
    principal: &Principal,
    room: Option<Uuid>,
    id: Uuid,
) -> Result<(Offered, Option<Vec<u8>>)> {
    let tenant = broker.journal.to_read_own(principal).await?.tenant;
    let approved = Approved::find(&mut broker.db.begin(tenant).await?, id).await?;
    let offered = approved.ok_or_else(no_operation)?.operation(broker).await?;
    if !broker.usable(principal, room, vec![offered.to_use(None, None)]).await?.contains(&id) {
        return Err(no_operation());
    }
    Ok((offered.clone(), Some(offered.digest.into())))
}

async fn search(
    broker: &Broker,
    principal: &Principal,
    request: pb::SearchOperationsRequest,
) -> Result<pb::SearchOperationsResponse> {
    within("query", request.query.len(), "query_bytes", broker.limits.query_bytes)?;
    let only = ids::parse_optional("source_id", &request.source_id)?;
    let room = ids::parse_optional("conversation_id", &request.conversation_id)?;
    let permit = broker.journal.to_read_own(principal).await?;
    let query = format!("tools {} {} {} {}", permit.member, text_or_empty(only), text_or_empty(room), request.query);
    let pager = Pager::new(&broker.limits, &request, &query)?;

    let mut tx = permit.read().await?;
    let approved = sql::query!(
        "SELECT operation_id, schema_digest FROM credential_broker.approvals
         WHERE tenant_id = $1 AND ($2::uuid IS NULL OR source_id = $2)",
        permit.tenant,
        only,
    );
    let approved: HashMap<_, _> =
        approved.fetch_all(&mut **tx).await?.into_iter().map(|row| (row.operation_id, row.schema_digest)).collect();
    let sources = sql::query_as!(
        Source,
        "SELECT id, document_url, server_url, binding_id, document_digest, create_time, refresh_time
         FROM credential_broker.sources s WHERE tenant_id = $1 AND ($2::uuid IS NULL OR id = $2)
           AND EXISTS (SELECT FROM credential_broker.approvals WHERE tenant_id = $1 AND source_id = s.id)",
        permit.tenant,
        only,
    );
    let sources = sources.fetch_all(&mut **tx).await?;
    drop(tx);

    // Documents are searched a few at a time, so that a search keeps in memory only a few documents that the cache has
    // already evicted.
    let until = Instant::now() + PATIENCE;
    let shared = Arc::new((request.query, approved));
    let searches = stream::iter(sources).map(|source| {
        let shared = shared.clone();
        async move {
            let Ok(Ok(catalog)) = timeout_at(until, source.catalog(broker)).await else { return Ok(Err(source.id)) };
            compute(move || Ok(Ok(hits_in(&catalog, &shared.0, &shared.1)))).await
        }
    });
    let mut hits = Vec::new();
    let mut unreadable_source_ids = Vec::new();
    for found in searches.buffered(DOCUMENTS_AT_ONCE).try_collect::<Vec<_>>().await? {
        match found {
            Ok(found) => hits.extend(found),
            Err(source) => unreadable_source_ids.push(source.to_string()),
        }
    }
    hits.sort_by(|a, b| {
        b.score.total_cmp(&a.score).then_with(|| (&a.operation.name, a.id).cmp(&(&b.operation.name, b.id)))
    });
    let usable = broker.usable(principal, room, hits.iter().map(|hit| hit.asked.clone()).collect()).await?;
    let ranked = (1..)
        .zip(hits.into_iter().filter(|hit| usable.contains(&hit.id)))
        .skip_while(|(rank, _)| Some(*rank) <= pager.after_number());
    let (operations, next_page_token) = pager.page(ranked.map(|(rank, hit)| (Cursor::at_number(rank), hit.operation)));
    Ok(pb::SearchOperationsResponse { operations, next_page_token, unreadable_source_ids })
}

/// An operation that a search found. It holds no reference to its document, so the cache can free that.
struct Hit {
    id: Uuid,
    score: f32,
    operation: pb::Operation,
    asked: Use,
}

fn hits_in(catalog: &Arc<Catalog>, query: &str, approved: &HashMap<Uuid, Vec<u8>>) -> Vec<Hit> {
    let hits = catalog.document.search(query).into_iter().filter_map(|(hit, score)| {
        let hit =
            catalog.named(&hit.name).filter(|hit| approved.get(&hit.id).is_some_and(|digest| *digest == hit.digest))?;
        Some(Hit { id: hit.id, score, operation: hit.to_proto(Some(&hit.digest)), asked: hit.to_use(None, None) })
    });
    hits.collect()
}
