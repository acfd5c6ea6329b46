//! A tenant's OAuth applications.

use custody_proto::credential_broker::v1::{
    self as pb, Application, SecretText, application_service_client::ApplicationServiceClient,
};
use tonic::{body::Body, client::GrpcService, transport::Channel};

use crate::{
    Client, Items, Member, MemberChannel, Operator, Result,
    call::{call, list, request_id},
};

/// Manages one tenant's OAuth applications, as an administrator or as the operator.
#[derive(Clone)]
pub struct Applications<C> {
    client: Client,
    channel: C,
    tenant: String,
}

impl Member {
    /// The tenant's OAuth applications. Only an administrator may use them.
    pub fn applications(&self) -> Applications<MemberChannel> {
        let channel = self.on(&self.client.credential_broker);
        Applications { client: self.client.clone(), channel, tenant: String::new() }
    }
}

impl Operator {
    /// A tenant's OAuth applications.
    pub fn applications(&self, tenant: &str) -> Applications<Channel> {
        let channel = self.client.credential_broker.clone();
        Applications { client: self.client.clone(), channel, tenant: tenant.to_owned() }
    }
}

impl<C> Applications<C>
where
    C: GrpcService<Body, Future: Send, ResponseBody: Send + 'static> + Clone + Send + Sync + 'static,
    C::ResponseBody: tonic::codegen::Body<Data = tonic::codegen::Bytes, Error: Into<tonic::codegen::StdError> + Send>,
{
    /// The generated stub of the broker's `ApplicationService`.
    pub fn stub(&self) -> ApplicationServiceClient<C> {
        ApplicationServiceClient::new(self.channel.clone())
    }

    /// Stores an application that was created at an issuer. A public client has no secret.
    pub async fn register(&self, application: Application, client_secret: Option<SecretText>) -> Result<Application> {
        let request = pb::RegisterApplicationRequest {
            request_id: request_id(),
            tenant: self.tenant.clone(),
            application: Some(application),
            client_secret,
        };
        Ok(call!(self.stub().register_application(request)).await?.application.unwrap_or_default())
    }

    /// Lists the applications, latest first.
    pub fn list(&self) -> Items<Application> {
        let request = pb::ListApplicationsRequest { tenant: self.tenant.clone(), ..Default::default() };
        list!(self.stub().list_applications(request).applications)
    }

    /// Gives an application a new client secret. Its members stay connected.
    pub async fn rotate_secret(&self, id: &str, client_secret: SecretText) -> Result<Application> {
        let request = pb::RotateApplicationSecretRequest {
            request_id: request_id(),
            tenant: self.tenant.clone(),
            application_id: id.to_owned(),
            client_secret: Some(client_secret),
        };
        Ok(call!(self.stub().rotate_application_secret(request)).await?.application.unwrap_or_default())
    }

    /// Deletes an application, so that its connections stop working.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let request = pb::DeleteApplicationRequest {
            request_id: request_id(),
            tenant: self.tenant.clone(),
            application_id: id.to_owned(),
        };
        call!(self.stub().delete_application(request)).await.map(drop)
    }
}
