//! Hands the other services their parcels, and receives their reports and their acts for the restore ledger.

use custody_proto::fleet::v1::{self as fleet, parcel_service_server::ParcelService};
use custody_runtime::{
    Reply,
    call::caller::Workload,
    input::ids::{self, MemberId, TenantId},
    store::epoch,
};
use tonic::{Request, Response};

use crate::{
    Journal,
    lifecycle::{export, parcel, restore},
    model::holds,
};

#[tonic::async_trait]
impl ParcelService for Journal {
    async fn pull_parcel(&self, request: Request<fleet::PullParcelRequest>) -> Reply<fleet::PullParcelResponse> {
        Ok(Response::new(parcel::pull(&self.db, Workload::of(&request)?.role, &self.shutdown).await?))
    }

    async fn report_parcel(&self, request: Request<fleet::ReportParcelRequest>) -> Reply<fleet::ReportParcelResponse> {
        parcel::report(&self.db, Workload::of(&request)?.role, request.into_inner()).await?;
        Ok(Response::new(fleet::ReportParcelResponse {}))
    }

    async fn follow_memories(
        &self,
        request: Request<fleet::FollowMemoriesRequest>,
    ) -> Reply<fleet::FollowMemoriesResponse> {
        let request = request.into_inner();
        let order = ids::parse_optional("order_id", &request.order_id)?;
        let memories = ids::parse_all("memory_ids", &request.memory_ids)?;
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        parcel::follow_memories(tx, order, &memories).await?;
        Ok(Response::new(fleet::FollowMemoriesResponse {}))
    }

    async fn record_acts(&self, request: Request<fleet::RecordActsRequest>) -> Reply<fleet::RecordActsResponse> {
        restore::take_acts(&self.db, Workload::of(&request)?.role, request.into_inner().acts).await?;
        Ok(Response::new(fleet::RecordActsResponse {}))
    }

    async fn note_export(&self, request: Request<fleet::NoteExportRequest>) -> Reply<fleet::NoteExportResponse> {
        let service = Workload::of(&request)?.role;
        let request = request.into_inner();
        let member = MemberId::parse("member_id", &request.member_id)?;
        let sent = ids::parse_all("order_ids", &request.order_ids)?;
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        Ok(Response::new(export::note(tx, member, service, &sent).await?))
    }

    async fn list_held(&self, request: Request<fleet::ListHeldRequest>) -> Reply<fleet::ListHeldResponse> {
        if !epoch::is_known() {
            epoch::refuse_if_restoring()?;
        }
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.get_ref().tenant_id)?).await?;
        Ok(Response::new(fleet::ListHeldResponse { held_ids: ids::texts(&holds::held(&mut tx).await?) }))
    }
}
