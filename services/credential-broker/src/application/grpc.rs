use custody_proto::credential_broker::v1::{self as pb, application_service_server::ApplicationService};
use custody_runtime::{
    Reply, Result, Role,
    call::{
        caller::{Principal, Workload},
        paging::{Cursor, Pager},
    },
};
use tonic::{Request, Response};

use super::{
    Application,
    manage::{self, Manager},
};
use crate::Broker;

impl Broker {
    /// Authorizes a change. `tenant` is the request's field, which only an operator sets.
    async fn manager<T: Sync>(&self, request: &Request<T>, tenant: &str) -> Result<Manager> {
        let workload = Workload::of(request)?;
        if workload.role != Role::Operator {
            return Ok(Manager::Administrator(self.journal.to_write_sources(&Principal::member(request)?).await?));
        }
        let tenant = self.tenant_id(&workload.tenant("tenant", tenant)?).await?;
        Ok(Manager::Operator(workload, tenant))
    }
}

#[tonic::async_trait]
impl ApplicationService for Broker {
    async fn register_application(
        &self,
        request: Request<pb::RegisterApplicationRequest>,
    ) -> Reply<pb::RegisterApplicationResponse> {
        let manager = self.manager(&request, &request.get_ref().tenant).await?;
        let application = manage::register(self, &manager, request.into_inner()).await?;
        Ok(Response::new(pb::RegisterApplicationResponse { application: Some(application.into()) }))
    }

    async fn list_applications(
        &self,
        request: Request<pb::ListApplicationsRequest>,
    ) -> Reply<pb::ListApplicationsResponse> {
        let workload = Workload::of(&request)?;
        let asked = request.get_ref();
        let tenant = match workload.role {
            Role::Operator => self.tenant_id(&workload.tenant("tenant", &asked.tenant)?).await?,
            _ => self.journal.to_read_sources(&Principal::member(&request)?).await?.tenant,
        };
        let pager = Pager::new(&self.limits, asked, &format!("applications {tenant}"))?;
        let before = (pager.before_time()?, pager.after_id());
        let mut rows = Application::select(&mut self.db.begin(tenant).await?, None).await?;
        rows.retain(|row| (row.create_time, row.id) < before);
        let (applications, next_page_token) = pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id));
        Ok(Response::new(pb::ListApplicationsResponse { applications, next_page_token }))
    }

    async fn rotate_application_secret(
        &self,
        request: Request<pb::RotateApplicationSecretRequest>,
    ) -> Reply<pb::RotateApplicationSecretResponse> {
        let manager = self.manager(&request, &request.get_ref().tenant).await?;
        let application = manage::rotate(self, &manager, request.into_inner()).await?;
        Ok(Response::new(pb::RotateApplicationSecretResponse { application: Some(application.into()) }))
    }

    async fn delete_application(
        &self,
        request: Request<pb::DeleteApplicationRequest>,
    ) -> Reply<pb::DeleteApplicationResponse> {
        let manager = self.manager(&request, &request.get_ref().tenant).await?;
        manage::delete(self, &manager, request.into_inner()).await?;
        Ok(Response::new(pb::DeleteApplicationResponse {}))
    }
}
