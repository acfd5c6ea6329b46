use custody_proto::{
    credential_broker::v1::{self as pb, credential_service_server::CredentialService},
    timestamp,
};
use custody_runtime::{Reply, call::caller::Principal, input::ids};
use tonic::{Request, Response};

use super::{forget::forget, list, once, remember, replace::replace};
use crate::Broker;

#[tonic::async_trait]
impl CredentialService for Broker {
    async fn submit_credential(
        &self,
        request: Request<pb::SubmitCredentialRequest>,
    ) -> Reply<pb::SubmitCredentialResponse> {
        let expiry = once::submit(self, &Principal::member(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::SubmitCredentialResponse { expire_time: Some(timestamp(expiry)) }))
    }

    async fn remember_credential(
        &self,
        request: Request<pb::RememberCredentialRequest>,
    ) -> Reply<pb::RememberCredentialResponse> {
        let credential = remember::remember(self, &Principal::member(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::RememberCredentialResponse { credential: Some(credential.into()) }))
    }

    async fn list_credentials(
        &self,
        request: Request<pb::ListCredentialsRequest>,
    ) -> Reply<pb::ListCredentialsResponse> {
        let permit = self.journal.to_read_own(&Principal::member(&request)?).await?;
        Ok(Response::new(list(self, &permit, request.into_inner()).await?))
    }

    async fn replace_credential(
        &self,
        request: Request<pb::ReplaceCredentialRequest>,
    ) -> Reply<pb::ReplaceCredentialResponse> {
        let credential = replace(self, &Principal::member(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::ReplaceCredentialResponse { credential: Some(credential.into()) }))
    }

    async fn bind_credential(&self, request: Request<pb::BindCredentialRequest>) -> Reply<pb::BindCredentialResponse> {
        let credential = remember::bind(self, &Principal::member(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::BindCredentialResponse { credential: Some(credential.into()) }))
    }

    async fn forget_credential(
        &self,
        request: Request<pb::ForgetCredentialRequest>,
    ) -> Reply<pb::ForgetCredentialResponse> {
        let id = ids::parse("credential_id", &request.get_ref().credential_id)?;
        let permit = self.journal.to_write_own(&Principal::member(&request)?).await?;
        Ok(Response::new(forget(self, &permit, id).await?))
    }
}
