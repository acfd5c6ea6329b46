//! What the lifecycle needs of the journal.

use custody_proto::fleet::v1::{self as fleet, parcel_service_client::ParcelServiceClient};
use uuid::Uuid;

use crate::{
    Result,
    call::caller::{Caller, Principal},
    input::ids::{self, MemberId, TenantId},
    peers::peer::{Peer, answer, check_access},
    store::epoch,
};

/// The journal's part in orders: handing out parcels, taking their reports and tracking exports. The journal implements
/// this directly, and the other services implement it by calling the journal.
#[tonic::async_trait]
pub trait Coordinator: Send + Sync + 'static {
    async fn pull(&self) -> Result<fleet::PullParcelResponse>;

    async fn report(&self, report: fleet::ReportParcelRequest) -> Result<()>;

    /// Fails unless the caller may take their export.
    async fn identify(&self, caller: &Caller) -> Result<(TenantId, MemberId)>;

    /// Tells the journal that this service's part of a member's export is beginning or has been sent.
    ///
    /// Call it first with no `orders`, and it returns the member's open export orders. Call it again with those orders
    /// once the whole part has been sent.
    async fn note_export(
        &self,
        tenant: TenantId,
        member: MemberId,
        orders: &[Uuid],
    ) -> Result<fleet::NoteExportResponse>;
}

pub struct Remote(pub Peer);

#[tonic::async_trait]
impl Coordinator for Remote {
    async fn pull(&self) -> Result<fleet::PullParcelResponse> {
        let pulled = ParcelServiceClient::new(self.0.clone()).pull_parcel(fleet::PullParcelRequest {}).await;
        answer("journal", pulled).inspect(|pulled| epoch::set_restoring(pulled.restoring))
    }

    async fn report(&self, report: fleet::ReportParcelRequest) -> Result<()> {
        answer("journal", ParcelServiceClient::new(self.0.clone()).report_parcel(report).await).map(drop)
    }

    async fn identify(&self, caller: &Caller) -> Result<(TenantId, MemberId)> {
        let allowed =
            check_access(&self.0, &Principal::Member(caller.clone()), fleet::Permission::Export, None).await?;
        Ok((TenantId::parse("tenant_id", &allowed.tenant_id)?, MemberId::parse("member_id", &allowed.member_id)?))
    }

    async fn note_export(
        &self,
        tenant: TenantId,
        member: MemberId,
        orders: &[Uuid],
    ) -> Result<fleet::NoteExportResponse> {
        let tenant_id = tenant.to_string();
        let member_id = member.to_string();
        let order_ids = ids::texts(orders);
        let request = fleet::NoteExportRequest { tenant_id, member_id, order_ids };
        answer("journal", ParcelServiceClient::new(self.0.clone()).note_export(request).await)
    }
}

/// The members, conversations and items that are held, and the tenant if it is.
pub async fn held(journal: &Peer, tenant: TenantId) -> Result<Vec<Uuid>> {
    let request = fleet::ListHeldRequest { tenant_id: tenant.to_string() };
    let listed = answer("journal", ParcelServiceClient::new(journal.clone()).list_held(request).await)?;
    ids::parse_all("held_ids", &listed.held_ids)
}
