use custody_proto::credential_broker::v1::{self as pb, connection_service_server::ConnectionService};
use custody_runtime::{Reply, call::caller::Principal};
use tonic::{Request, Response};

use super::{finish::finish, start::start};
use crate::Broker;

#[tonic::async_trait]
impl ConnectionService for Broker {
    async fn start_connection(
        &self,
        request: Request<pb::StartConnectionRequest>,
    ) -> Reply<pb::StartConnectionResponse> {
        Ok(Response::new(start(self, &Principal::member(&request)?, request.into_inner()).await?))
    }

    async fn finish_connection(
        &self,
        request: Request<pb::FinishConnectionRequest>,
    ) -> Reply<pb::FinishConnectionResponse> {
        let credential = finish(self, &Principal::member(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::FinishConnectionResponse { credential: Some(credential.into()) }))
    }
}
