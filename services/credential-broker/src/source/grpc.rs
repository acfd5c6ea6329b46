use custody_proto::credential_broker::v1::{self as pb, source_service_server::SourceService};
use custody_runtime::{Reply, call::caller::Principal, input::ids, store::requests::Attempt};
use tonic::{Request, Response};

use super::{approval, register};
use crate::Broker;

#[tonic::async_trait]
impl SourceService for Broker {
    async fn register_source(&self, request: Request<pb::RegisterSourceRequest>) -> Reply<pb::RegisterSourceResponse> {
        let source = register::register(self, &Principal::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::RegisterSourceResponse { source: Some(source.into()) }))
    }

    async fn list_sources(&self, request: Request<pb::ListSourcesRequest>) -> Reply<pb::ListSourcesResponse> {
        let permit = self.journal.to_read_sources(&Principal::of(&request)?).await?;
        Ok(Response::new(register::list(self, &permit, request.into_inner()).await?))
    }

    async fn refresh_source(&self, request: Request<pb::RefreshSourceRequest>) -> Reply<pb::RefreshSourceResponse> {
        let id = ids::parse("source_id", &request.get_ref().source_id)?;
        let source = register::refresh(self, &Principal::of(&request)?, id).await?;
        Ok(Response::new(pb::RefreshSourceResponse { source: Some(source.into()) }))
    }

    async fn delete_source(&self, request: Request<pb::DeleteSourceRequest>) -> Reply<pb::DeleteSourceResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ids::parse("source_id", &request.source_id)?;
        let attempt = Attempt::of(&request)?;
        register::delete(&self.journal.to_write_sources(&principal).await?, id, attempt).await?;
        Ok(Response::new(pb::DeleteSourceResponse {}))
    }

    async fn list_operations(&self, request: Request<pb::ListOperationsRequest>) -> Reply<pb::ListOperationsResponse> {
        let permit = self.journal.to_read_sources(&Principal::of(&request)?).await?;
        Ok(Response::new(approval::list(self, &permit, request.into_inner()).await?))
    }

    async fn approve_operations(
        &self,
        request: Request<pb::ApproveOperationsRequest>,
    ) -> Reply<pb::ApproveOperationsResponse> {
        approval::approve(self, &Principal::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::ApproveOperationsResponse {}))
    }

    async fn withdraw_operations(
        &self,
        request: Request<pb::WithdrawOperationsRequest>,
    ) -> Reply<pb::WithdrawOperationsResponse> {
        let permit = self.journal.to_write_sources(&Principal::of(&request)?).await?;
        let withdrawn_count = approval::withdraw(&permit, request.into_inner()).await?;
        Ok(Response::new(pb::WithdrawOperationsResponse { withdrawn_count }))
    }
}
