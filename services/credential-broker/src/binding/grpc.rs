use custody_proto::credential_broker::v1::{self as pb, binding_service_server::BindingService};
use custody_runtime::{
    Reply, Role,
    call::{
        caller::{Principal, Workload},
        paging::{Cursor, Pager},
        stream::Responses,
    },
};
use tonic::{Request, Response};

use super::{Binding, call, put};
use crate::{Broker, replica::Route};

#[tonic::async_trait]
impl BindingService for Broker {
    type CallBindingStream = Responses<pb::CallBindingResponse>;

    async fn put_binding(&self, request: Request<pb::PutBindingRequest>) -> Reply<pb::PutBindingResponse> {
        let binding = put::put(self, &*Workload::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::PutBindingResponse { binding: Some(binding.into()) }))
    }

    async fn list_bindings(&self, request: Request<pb::ListBindingsRequest>) -> Reply<pb::ListBindingsResponse> {
        let workload = Workload::of(&request)?;
        let asked = request.get_ref();
        let tenant = match workload.role {
            Role::Operator => self.tenant_id(&workload.tenant("tenant", &asked.tenant)?).await?,
            _ => self.journal.to_read_own(&Principal::member(&request)?).await?.tenant,
        };
        let pager = Pager::new(&self.limits, asked, &format!("bindings {tenant}"))?;
        let rows = Binding::select(&mut self.db.begin(tenant).await?, None, pager.after_key(), pager.fetch()).await?;
        let (bindings, next_page_token) = pager.page_of(rows, |row| Cursor::at_key(&row.name));
        Ok(Response::new(pb::ListBindingsResponse { bindings, next_page_token }))
    }

    async fn delete_binding(&self, request: Request<pb::DeleteBindingRequest>) -> Reply<pb::DeleteBindingResponse> {
        put::delete(self, &*Workload::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::DeleteBindingResponse {}))
    }

    async fn call_binding(&self, request: Request<pb::CallBindingRequest>) -> Reply<Self::CallBindingStream> {
        let principal =
            (Workload::of(&request)?.role != Role::Retrieval).then(|| Principal::of(&request)).transpose()?;
        Ok(Response::new(call(self, Route::Direct, principal, request.into_inner()).await?))
    }
}
