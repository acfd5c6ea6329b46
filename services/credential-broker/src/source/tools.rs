//! Approved operations as tools for a model. Only those are shown that the journal would let the caller use.

use std::collections::{HashMap, hash_map::Entry};

use custody_proto::credential_broker::v1::{self as pb, tool_service_server::ToolService};
use custody_runtime::{
    Reply, Result,
    background::compute,
    call::{caller::Principal, paging::Cursor},
    input::ids,
};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{
    Approved, Offered, Source, approval, no_operation,
    search::{Found, search},
};
use crate::Broker;

#[tonic::async_trait]
impl ToolService for Broker {
    async fn search_operations(
        &self,
        request: Request<pb::SearchOperationsRequest>,
    ) -> Reply<pb::SearchOperationsResponse> {
        let Found { pager, hits, unreadable_source_ids } =
            search(self, &Principal::of(&request)?, request.into_inner()).await?;
        let (operations, next_page_token) =
            pager.page(hits.into_iter().map(|(rank, hit)| (Cursor::at_number(rank), hit.operation)));
        Ok(Response::new(pb::SearchOperationsResponse { operations, next_page_token, unreadable_source_ids }))
    }

    async fn list_tools(&self, request: Request<pb::ListToolsRequest>) -> Reply<pb::ListToolsResponse> {
        Ok(Response::new(list(self, &Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn get_tool(&self, request: Request<pb::GetToolRequest>) -> Reply<pb::GetToolResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ids::parse("operation_id", &request.operation_id)?;
        let (offered, operation) = match ids::parse_optional("review_source_id", &request.review_source_id)? {
            Some(source) => for_review(self, &principal, source, id).await?,
            None => {
                for_use(self, &principal, ids::parse_optional("conversation_id", &request.conversation_id)?, id).await?
            }
        };
        let tool = compute(move || {
            let input_schema = offered.catalog.document.input_schema(&offered).to_string();
            Ok(pb::GetToolResponse {
                operation: Some(operation),
                description: offered.description.clone(),
                input_schema,
            })
        });
        Ok(Response::new(tool.await?))
    }
}

async fn list(broker: &Broker, principal: &Principal, request: pb::ListToolsRequest) -> Result<pb::ListToolsResponse> {
    let pb::ListToolsRequest { query, source_id, conversation_id, page_size, page_token } = request;
    let request = pb::SearchOperationsRequest { query, source_id, conversation_id, page_size, page_token };
    let Found { pager, mut hits, unreadable_source_ids } = search(broker, principal, request).await?;
    hits.truncate(pager.fetch() as usize);
    let mut catalogs = HashMap::new();
    for (_, hit) in &hits {
        if let Entry::Vacant(entry) = catalogs.entry(hit.source.id) {
            entry.insert(hit.source.catalog(broker).await?);
        }
    }
    compute(move || {
        let tools = hits.into_iter().filter_map(|(rank, hit)| {
            // The document may have been fetched again since the search.
            let offered =
                catalogs[&hit.source.id].offered(hit.id).filter(|it| hit.operation.schema_digest == it.digest)?;
            let tool = pb::Tool {
                name: hit.tool_name,
                description: describe(&offered),
                input_schema: offered.catalog.document.input_schema(&offered).to_string(),
                operation: Some(hit.operation),
            };
            Some((Cursor::at_number(rank), tool))
        });
        let (tools, next_page_token) = pager.page(tools);
        Ok(pb::ListToolsResponse { tools, next_page_token, unreadable_source_ids })
    })
    .await
}

fn describe(offered: &Offered) -> String {
    match (offered.summary.as_str(), offered.description.as_str()) {
        ("", "") => offered.name.clone(),
        (summary, "") => summary.to_owned(),
        (summary, description) if description.starts_with(summary.trim_end_matches('…')) => description.to_owned(),
        (summary, description) => format!("{summary}\n\n{description}"),
    }
}

async fn for_review(
    broker: &Broker,
    principal: &Principal,
    source: Uuid,
    id: Uuid,
) -> Result<(Offered, pb::Operation)> {
    let mut tx = broker.journal.to_read_sources(principal).await?.read().await?;
    let found = Source::get(&mut tx, source).await?;
    let approvals = approval::of_source(&mut tx, source).await?;
    drop(tx);
    let offered = found.catalog(broker).await?.offered(id).ok_or_else(no_operation)?;
    Ok((offered.clone(), offered.for_review(approvals.get(&id))))
}

async fn for_use(
    broker: &Broker,
    principal: &Principal,
    room: Option<Uuid>,
    id: Uuid,
) -> Result<(Offered, pb::Operation)> {
    let tenant = broker.journal.to_read_own(principal).await?.tenant;
    let approved = Approved::find(&broker.db, tenant, id).await?;
    let offered = approved.ok_or_else(no_operation)?.operation(broker).await?;
    if !broker.usable(principal, room, vec![offered.to_use(None, None)]).await?.contains(&id) {
        return Err(no_operation());
    }
    Ok((offered.clone(), offered.to_proto()))
}
