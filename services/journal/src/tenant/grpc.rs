use custody_proto::journal::v1::{self as pb, tenant_service_server::TenantService};
use custody_runtime::{
    Reply,
    call::{caller::Workload, paging::Pager},
    input::names::Subject,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::member::administrators;
use crate::Journal;

#[tonic::async_trait]
impl TenantService for Journal {
    async fn create_tenant(&self, request: Request<pb::CreateTenantRequest>) -> Reply<pb::CreateTenantResponse> {
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        let name = operator.tenant("name", &request.name)?;
        let administrator = Subject::parse("administrator_subject", &request.administrator_subject)?;
        let attempt = Attempt::of(&request)?;
        let tenant = super::create(&self.db, &operator, attempt, &name, &administrator).await?;
        Ok(Response::new(pb::CreateTenantResponse { tenant: Some(tenant) }))
    }

    async fn list_tenants(&self, request: Request<pb::ListTenantsRequest>) -> Reply<pb::ListTenantsResponse> {
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, "tenants")?;
        let (tenants, next_page_token) = super::list(&self.db, &operator, &pager).await?;
        Ok(Response::new(pb::ListTenantsResponse { tenants, next_page_token }))
    }

    async fn appoint_administrator(
        &self,
        request: Request<pb::AppointAdministratorRequest>,
    ) -> Reply<pb::AppointAdministratorResponse> {
        let operator = Workload::of(&request)?;
        let request = request.into_inner();
        let tenant = operator.tenant("tenant", &request.tenant)?;
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::of(&request)?;
        let member =
            administrators::appoint_once(self.tenants.begin(&tenant).await?, &operator, attempt, &subject).await?;
        Ok(Response::new(pb::AppointAdministratorResponse { member: Some(member) }))
    }
}
