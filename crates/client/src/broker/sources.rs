//! OpenAPI documents and MCP servers, and their operations as tools.

use custody_proto::credential_broker::v1::{
    self as pb, Operation, Source, source_service_client::SourceServiceClient, tool_service_client::ToolServiceClient,
};

use custody_proto::journal::v1::Effect;

use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id},
};

/// Sources. Only administrators may make these calls.
impl Member {
    /// The generated stub of the broker's `SourceService`.
    pub fn sources(&self) -> SourceServiceClient<MemberChannel> {
        SourceServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// Registers an OpenAPI document or an MCP server. None of its operations is approved yet.
    pub async fn register_source(&self, source: Source) -> Result<Source> {
        let request = pb::RegisterSourceRequest { request_id: request_id(), source: Some(source) };
        Ok(call!(self.sources().register_source(request)).await?.source.unwrap_or_default())
    }

    /// The tenant's sources, latest first.
    pub fn list_sources(&self) -> Items<Source> {
        list!(self.sources().list_sources(pb::ListSourcesRequest::default()).sources)
    }

    /// Fetches the document, or lists the tools, again.
    pub async fn refresh_source(&self, id: &str) -> Result<Source> {
        Ok(call!(self.sources().refresh_source(pb::RefreshSourceRequest { source_id: id.to_owned() }))
            .await?
            .source
            .unwrap_or_default())
    }

    /// Deletes a source, so that its operations can no longer be found or called. Receipts and credentials stay.
    pub async fn delete_source(&self, id: &str) -> Result<()> {
        let request = pb::DeleteSourceRequest { request_id: request_id(), source_id: id.to_owned() };
        call!(self.sources().delete_source(request)).await.map(drop)
    }

    /// Lists every operation of a source, sorted by name, including those that are omitted.
    pub fn list_operations(&self, source_id: &str) -> Items<Operation> {
        let request =
            pb::ListOperationsRequest { source_id: source_id.to_owned(), page_size: 1000, ..Default::default() };
        list!(self.sources().list_operations(request).operations)
    }

    /// Approves these operations at the schema digests that they were listed with, all or none.
    pub async fn approve_operations(&self, source_id: &str, operations: &[Operation]) -> Result<()> {
        self.approve_operations_as(source_id, operations, Effect::Unspecified).await
    }

    /// Approves operations as [`Member::approve_operations`] does, and makes each a read or a write.
    pub async fn approve_operations_as(&self, source_id: &str, operations: &[Operation], effect: Effect) -> Result<()> {
        let approval = |one: &Operation| pb::Approval {
            operation_id: one.id.clone(),
            schema_digest: one.schema_digest.clone(),
            effect: effect.into(),
        };
        let source_id = source_id.to_owned();
        let approvals = operations.iter().map(approval).collect();
        let request = pb::ApproveOperationsRequest { request_id: request_id(), source_id, approvals };
        call!(self.sources().approve_operations(request)).await.map(drop)
    }

    /// Withdraws the approvals of these operations, and returns how many were withdrawn.
    pub async fn withdraw_operations(&self, source_id: &str, operation_ids: Vec<String>) -> Result<i32> {
        let request =
            pb::WithdrawOperationsRequest { request_id: request_id(), source_id: source_id.to_owned(), operation_ids };
        Ok(call!(self.sources().withdraw_operations(request)).await?.withdrawn_count)
    }
}

/// Tools.
impl Member {
    /// The generated stub of the broker's `ToolService`.
    pub fn tools(&self) -> ToolServiceClient<MemberChannel> {
        ToolServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// One page of the approved operations that the caller could use, best first.
    pub async fn search_operations(
        &self,
        request: pb::SearchOperationsRequest,
    ) -> Result<pb::SearchOperationsResponse> {
        call!(self.tools().search_operations(request)).await
    }

    /// One page of the operations that [`Member::search_operations`] finds, each ready to hand to a model.
    pub async fn list_tools(&self, request: pb::ListToolsRequest) -> Result<pb::ListToolsResponse> {
        call!(self.tools().list_tools(request)).await
    }

    /// An operation with the schema of its arguments.
    pub async fn get_tool(&self, request: pb::GetToolRequest) -> Result<pb::GetToolResponse> {
        call!(self.tools().get_tool(request)).await
    }
}
