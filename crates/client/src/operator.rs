//! The calls of whoever runs the installation.

use custody_proto::{
    journal::v1::{
        AppointAdministratorRequest, CreateTenantRequest, ListTenantsRequest, Member, Tenant,
        tenant_service_client::TenantServiceClient,
    },
    retrieval::v1::{
        EmbeddingProvider, GetIndexStatusRequest, GetIndexStatusResponse, RebuildIndexRequest, RebuildIndexResponse,
        SetEmbeddingProviderRequest, index_service_client::IndexServiceClient,
    },
};
use tonic::transport::Channel;

use crate::{
    Client, Items, Result,
    call::{call, list, request_id},
};

/// Whoever runs the installation. An operator cannot read content.
#[derive(Clone, Debug)]
pub struct Operator {
    pub(crate) client: Client,
}

impl Operator {
    /// The generated stub of the journal's `TenantService`.
    pub fn tenants(&self) -> TenantServiceClient<Channel> {
        TenantServiceClient::new(self.client.journal.clone())
    }

    /// The generated stub of retrieval's `IndexService`.
    pub fn index(&self) -> IndexServiceClient<Channel> {
        IndexServiceClient::new(self.client.retrieval.clone())
    }

    /// Creates a tenant whose first administrator has the subject `administrator`.
    pub async fn create_tenant(&self, name: &str, administrator: &str) -> Result<Tenant> {
        let request = CreateTenantRequest {
            request_id: request_id(),
            name: name.to_owned(),
            administrator_subject: administrator.to_owned(),
        };
        Ok(call!(self.tenants().create_tenant(request)).await?.tenant.unwrap_or_default())
    }

    /// Makes a member an administrator on the operator's authority, so that they can be the second person who approves
    /// other administrators' orders.
    pub async fn appoint_administrator(&self, tenant: &str, subject: &str) -> Result<Member> {
        let request = AppointAdministratorRequest {
            request_id: request_id(),
            tenant: tenant.to_owned(),
            subject: subject.to_owned(),
        };
        Ok(call!(self.tenants().appoint_administrator(request)).await?.member.unwrap_or_default())
    }

    /// The tenants that the operator may act for, by name.
    pub fn list_tenants(&self) -> Items<Tenant> {
        list!(self.tenants().list_tenants(ListTenantsRequest::default()).tenants)
    }

    /// How much of a tenant is indexed, and how much is pending.
    pub async fn get_index_status(&self, tenant: &str) -> Result<GetIndexStatusResponse> {
        call!(self.index().get_index_status(GetIndexStatusRequest { tenant: tenant.to_owned() })).await
    }

    /// Sets the outside provider that computes a tenant's vectors. `None` selects the fleet's own model.
    pub async fn set_embedding_provider(
        &self,
        tenant: &str,
        provider: Option<EmbeddingProvider>,
    ) -> Result<Option<EmbeddingProvider>> {
        let request = SetEmbeddingProviderRequest { request_id: request_id(), tenant: tenant.to_owned(), provider };
        Ok(call!(self.index().set_embedding_provider(request)).await?.provider)
    }

    /// Queues a rebuild of a tenant's index from the journal.
    pub async fn rebuild_index(&self, tenant: &str) -> Result<RebuildIndexResponse> {
        self.queue_index_work(tenant, false).await
    }

    /// Retries the indexing work that was given up for a tenant.
    pub async fn retry_index(&self, tenant: &str) -> Result<RebuildIndexResponse> {
        self.queue_index_work(tenant, true).await
    }

    async fn queue_index_work(&self, tenant: &str, only_failed: bool) -> Result<RebuildIndexResponse> {
        let request = RebuildIndexRequest { request_id: request_id(), tenant: tenant.to_owned(), only_failed };
        call!(self.index().rebuild_index(request)).await
    }
}
