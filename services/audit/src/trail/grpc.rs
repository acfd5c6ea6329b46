use custody_proto::{
    audit::v1::{self as pb, trail_service_server::TrailService},
    journal::v1::{CheckAccessRequest, Permission},
};
use custody_runtime::{
    Error, Reply, Result,
    caller::{Caller, Principal, Workload},
    ids::{MemberId, TenantId},
    paging::Pager,
    peer,
};
use tonic::{Request, Response};

use super::{
    Row,
    list::{Filter, list},
    record::record,
};
use crate::Audit;

#[tonic::async_trait]
impl TrailService for Audit {
    async fn record_events(&self, request: Request<pb::RecordEventsRequest>) -> Reply<pb::RecordEventsResponse> {
        let (sender, events) = (Workload::of(&request)?, request.into_inner().events);
        if events.iter().any(|event| event.service() != sender.role) {
            return Err(Error::invalid("events.service", "must be the service that delivers the event").into());
        }
        let rows = events.into_iter().map(Row::try_from).collect::<Result<_>>()?;
        Ok(Response::new(pb::RecordEventsResponse { recorded_count: record(&self.db, rows).await? as i32 }))
    }

    async fn list_events(&self, request: Request<pb::ListEventsRequest>) -> Reply<pb::ListEventsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let filter = Filter::of(&request)?;
        let (principal, permission) = (Some(Principal::Member(caller).forward()), Permission::ReadAuditTrail.into());
        let question = CheckAccessRequest { principal, permission, resource_id: String::new() };
        let allowed = peer::answer("journal", self.journal.clone().check_access(question).await)?;
        let reader = MemberId::parse("member_id", &allowed.member_id)?;
        let query = format!("events {reader} {filter:?}");
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let tx = self.db.begin(TenantId::parse("tenant_id", &allowed.tenant_id)?).await?;
        let (events, next_page_token) = list(tx, reader, &filter, &pager).await?;
        Ok(Response::new(pb::ListEventsResponse { events, next_page_token }))
    }
}
