//! Finds the approved operations that a caller could use, by keyword.

use std::{collections::HashMap, sync::Arc, time::Duration};

use custody_proto::{credential_broker::v1 as pb, journal::v1::Use};
use custody_runtime::{
    Result,
    background::compute,
    call::{caller::Principal, paging::Pager},
    input::{
        ids::{self, text_or_empty},
        limits::within,
    },
    store::sql,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::{
    Source,
    approval::{self, Approval},
    catalog::Catalog,
    naming::tool_names,
};
use crate::Broker;

/// How long a search waits for documents that are not in memory. A slower one goes on loading, and is there for a later
/// search.
const PATIENCE: Duration = Duration::from_secs(10);
const DOCUMENTS_AT_ONCE: usize = 4;

pub struct Found {
    pub pager: Pager,
    /// The hits from the page's start on, each with its rank.
    pub hits: Vec<(i64, Hit)>,
    pub unreadable_source_ids: Vec<String>,
}

pub async fn search(broker: &Broker, principal: &Principal, request: pb::SearchOperationsRequest) -> Result<Found> {
    within("query", request.query.len(), "query_bytes", broker.limits.query_bytes)?;
    let only = ids::parse_optional("source_id", &request.source_id)?;
    let room = ids::parse_optional("conversation_id", &request.conversation_id)?;
    let permit = broker.journal.to_read_own(principal).await?;
    let query = format!("tools {} {} {} {}", permit.member, text_or_empty(only), text_or_empty(room), request.query);
    let pager = Pager::new(&broker.limits, &request, &query)?;

    let mut tx = permit.read().await?;
    let approved = approval::of_source(&mut tx, only).await?;
    let sources = sql::query_as!(
        Source,
        "SELECT tenant_id, id, is_mcp, document_url, server_url, binding_id, document_digest, create_time, refresh_time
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
            compute(move || Ok(Ok(hits_in(source.into(), &catalog, &shared.0, &shared.1)))).await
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
    let names = tool_names(&Vec::from_iter(hits.iter().map(|hit| (hit.id, hit.operation.name.as_str()))));
    hits.iter_mut().zip(names).for_each(|(hit, name)| hit.tool_name = name);
    let usable = broker.usable(principal, room, hits.iter().map(|hit| hit.asked.clone()).collect()).await?;
    let ranked = (1..)
        .zip(hits.into_iter().filter(|hit| usable.contains(&hit.id)))
        .skip_while(|(rank, _)| Some(*rank) <= pager.after_number());
    Ok(Found { hits: ranked.collect(), pager, unreadable_source_ids })
}

/// An operation that a search found. It holds no reference to its document, so the cache can free that.
pub struct Hit {
    pub id: Uuid,
    pub source: Arc<Source>,
    pub operation: pb::Operation,
    pub tool_name: String,
    score: f32,
    asked: Use,
}

fn hits_in(source: Arc<Source>, catalog: &Arc<Catalog>, query: &str, approved: &HashMap<Uuid, Approval>) -> Vec<Hit> {
    let hits = catalog.document.search(query).into_iter().filter_map(|(hit, score)| {
        let hit = catalog.named(&hit.name)?;
        let approval = approved.get(&hit.id)?;
        let hit = hit.under(approval)?;
        let (operation, asked) = (hit.to_proto(), hit.to_use(None, None));
        Some(Hit { id: hit.id, source: source.clone(), operation, tool_name: String::new(), score, asked })
    });
    hits.collect()
}
