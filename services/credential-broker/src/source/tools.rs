//! Approved operations as tools for a model. Only those are shown that the journal would let the caller use.

use std::{collections::HashMap, time::Duration};

use custody_proto::credential_broker::v1::{self as pb, tool_service_server::ToolService};
use custody_runtime::{
    Reply, Result,
    background::compute,
    caller::Principal,
    ids::{self, text_or_empty},
    limits::within,
    paging::{Cursor, Pager},
};
use futures::future::join_all;
use tonic::{Request, Response};
use uuid::Uuid;

use super::{Approved, Offered, Source, approval, no_operation};
use crate::Broker;

/// For a document that is not in memory. One that takes longer is there for a later search.
const PATIENCE: Duration = Duration::from_secs(10);

#[tonic::async_trait]
impl ToolService for Broker {
    async fn search_operations(
        &self,
        request: Request<pb::SearchOperationsRequest>,
    ) -> Reply<pb::SearchOperationsResponse> {
        Ok(Response::new(search(self, &Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn get_tool(&self, request: Request<pb::GetToolRequest>) -> Reply<pb::GetToolResponse> {
        let (principal, request) = (Principal::of(&request)?, request.into_inner());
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
    let mut tx = broker.journal.administer(principal).await?.begin(&broker.db).await?;
    let (source, mut approved) = (Source::get(&mut tx, source).await?, approval::digests(&mut tx, source).await?);
    drop(tx);
    Ok((source.catalog(broker).await?.offered(id).ok_or_else(no_operation)?, approved.remove(&id)))
}

async fn for_use(
    broker: &Broker,
    principal: &Principal,
    room: Option<Uuid>,
    id: Uuid,
) -> Result<(Offered, Option<Vec<u8>>)> {
    let tenant = broker.journal.act(principal).await?.tenant;
    let approved = Approved::find(&mut broker.db.begin(tenant).await?, id).await?;
    let offered = approved.ok_or_else(no_operation)?.operation(broker).await?;
    if !broker.journal.usable(principal, room, vec![offered.to_use(None, None)]).await?.contains(&id) {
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
    let (only, room) = (
        ids::parse_optional("source_id", &request.source_id)?,
        ids::parse_optional("conversation_id", &request.conversation_id)?,
    );
    let permit = broker.journal.act(principal).await?;
    let query = format!("tools {} {} {} {}", permit.member, text_or_empty(only), text_or_empty(room), request.query);
    let pager = Pager::new(&broker.limits, &query, request.page_size, &request.page_token)?;

    let mut tx = broker.db.begin(permit.tenant).await?;
    let approved = sqlx::query!(
        "SELECT operation_id, schema_digest FROM credential_broker.approvals
         WHERE tenant_id = $1 AND ($2::uuid IS NULL OR source_id = $2)",
        permit.tenant.0,
        only,
    );
    let approved: HashMap<_, _> =
        approved.fetch_all(&mut *tx).await?.into_iter().map(|row| (row.operation_id, row.schema_digest)).collect();
    let sources = sqlx::query_as!(
        Source,
        "SELECT id, document_url, server_url, binding_id, document_digest, create_time, refresh_time
         FROM credential_broker.sources s WHERE tenant_id = $1 AND ($2::uuid IS NULL OR id = $2)
           AND EXISTS (SELECT FROM credential_broker.approvals WHERE tenant_id = $1 AND source_id = s.id)",
        permit.tenant.0,
        only,
    );
    let sources = sources.fetch_all(&mut *tx).await?;
    drop(tx);

    let loads = join_all(sources.iter().map(|source| tokio::time::timeout(PATIENCE, source.catalog(broker)))).await;
    let (mut catalogs, mut unreadable_source_ids) = (Vec::new(), Vec::new());
    for (source, load) in sources.iter().zip(loads) {
        match load {
            Ok(Ok(catalog)) => catalogs.push(catalog),
            _ => unreadable_source_ids.push(source.id.to_string()),
        }
    }
    let hits = compute(move || {
        let found = catalogs.iter().flat_map(|catalog| {
            catalog
                .document
                .search(&request.query)
                .into_iter()
                .filter_map(|(hit, score)| Some((catalog.named(&hit.name)?, score)))
        });
        let mut hits =
            Vec::from_iter(found.filter(|(hit, _)| approved.get(&hit.id).is_some_and(|digest| *digest == hit.digest)));
        hits.sort_by(|(a, a_score), (b, b_score)| {
            b_score.total_cmp(a_score).then_with(|| (&a.name, a.id).cmp(&(&b.name, b.id)))
        });
        Ok(Vec::from_iter(hits.into_iter().map(|(hit, _)| hit)))
    });
    let hits = hits.await?;
    let usable =
        broker.journal.usable(principal, room, hits.iter().map(|hit| hit.to_use(None, None)).collect()).await?;
    let ranked = (1..)
        .zip(hits.iter().filter(|hit| usable.contains(&hit.id)))
        .skip_while(|(rank, _)| Some(*rank) <= pager.after_number());
    let (operations, next_page_token) =
        pager.page(ranked.map(|(rank, hit)| (Cursor::at_number(rank), hit.to_proto(Some(&hit.digest)))));
    Ok(pb::SearchOperationsResponse { operations, next_page_token, unreadable_source_ids })
}
