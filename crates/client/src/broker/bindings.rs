//! A tenant's connections to providers.

use custody_proto::credential_broker::v1::{self as pb, Binding, binding_service_client::BindingServiceClient};
use futures::TryStreamExt;
use tonic::transport::Channel;

use super::Reply;
use crate::{
    Items, Member, MemberChannel, Operator, Result,
    call::{call, list, request_id},
};

/// Bindings.
impl Member {
    /// The generated stub of the broker's `BindingService`.
    pub fn bindings(&self) -> BindingServiceClient<MemberChannel> {
        BindingServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// Lists the tenant's bindings, sorted by name.
    pub fn list_bindings(&self) -> Items<Binding> {
        list!(self.bindings().list_bindings(pb::ListBindingsRequest::default()).bindings)
    }

    /// Sends a request with a binding's secret, and waits for the head of its reply. The client's timeout covers only
    /// the time until it is sent.
    pub async fn call_binding(&self, request: pb::CallBindingRequest) -> Result<Reply> {
        let mut responses = call!(self.bindings().call_binding(request)).await?;
        let head = responses.message().await?.and_then(|first| first.reply).unwrap_or_default();
        Ok(Reply::new(head, responses.map_ok(|response| response.reply)))
    }
}

/// Bindings.
impl Operator {
    /// The generated stub of the broker's `BindingService`.
    pub fn bindings(&self) -> BindingServiceClient<Channel> {
        BindingServiceClient::new(self.client.credential_broker.clone())
    }

    /// Creates a binding, or wholly replaces the one with the same name.
    pub async fn put_binding(&self, tenant: &str, binding: Binding, secret: Option<pb::Secret>) -> Result<Binding> {
        let request = pb::PutBindingRequest {
            request_id: request_id(),
            tenant: tenant.to_owned(),
            binding: Some(binding),
            secret,
        };
        Ok(call!(self.bindings().put_binding(request)).await?.binding.unwrap_or_default())
    }

    /// Lists a tenant's bindings, sorted by name.
    pub fn list_bindings(&self, tenant: &str) -> Items<Binding> {
        let request = pb::ListBindingsRequest { tenant: tenant.to_owned(), ..Default::default() };
        list!(self.bindings().list_bindings(request).bindings)
    }

    /// Deletes a binding, and destroys its secret.
    pub async fn delete_binding(&self, tenant: &str, name: &str) -> Result<()> {
        let request =
            pb::DeleteBindingRequest { request_id: request_id(), tenant: tenant.to_owned(), name: name.to_owned() };
        call!(self.bindings().delete_binding(request)).await.map(drop)
    }
}
