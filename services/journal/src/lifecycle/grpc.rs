use custody_proto::{
    fleet::v1::{self as fleet, parcel_service_server::ParcelService},
    journal::v1::{
        self as pb, OrderKind, order_service_server::OrderService, retention_service_server::RetentionService,
        target::Target,
    },
};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::{Authority, Workload},
    epoch,
    ids::{self, MemberId, TenantId},
    paging::Pager,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    change, export, hold, order, parcel, retention,
    review::{self, Plan},
};
use crate::{
    Journal,
    access::{Governor, govern},
    restore,
};

impl Journal {
    async fn governed<T>(&self, request: Request<T>, action: Action) -> Result<(Governor, T)> {
        let authority = Authority::of(&request)?;
        Ok((govern(self, &authority, action).await?, request.into_inner()))
    }
}

#[tonic::async_trait]
impl RetentionService for Journal {
    async fn get_retention_policy(
        &self,
        request: Request<pb::GetRetentionPolicyRequest>,
    ) -> Reply<pb::GetRetentionPolicyResponse> {
        let (mut governor, _) = self.governed(request, Action::RetentionRead).await?;
        Ok(Response::new(pb::GetRetentionPolicyResponse { policy: Some(retention::load(&mut governor.tx).await?) }))
    }

    async fn update_retention_policy(
        &self,
        request: Request<pb::UpdateRetentionPolicyRequest>,
    ) -> Reply<pb::UpdateRetentionPolicyResponse> {
        let (governor, request) = self.governed(request, Action::RetentionUpdate).await?;
        let attempt = Attempt::new("UpdateRetentionPolicy", &request.request_id, &request)?;
        let policy = request.policy.ok_or_else(|| Error::invalid("policy", "is required"))?;
        Ok(Response::new(pb::UpdateRetentionPolicyResponse {
            policy: Some(retention::update(governor, attempt, policy).await?),
        }))
    }

    async fn place_hold(&self, request: Request<pb::PlaceHoldRequest>) -> Reply<pb::PlaceHoldResponse> {
        let (governor, request) = self.governed(request, Action::HoldPlace).await?;
        let hold = hold::place(governor, &request.request_id, request.hold.unwrap_or_default()).await?;
        Ok(Response::new(pb::PlaceHoldResponse { hold: Some(hold) }))
    }

    async fn release_hold(&self, request: Request<pb::ReleaseHoldRequest>) -> Reply<pb::ReleaseHoldResponse> {
        let (governor, request) = self.governed(request, Action::HoldRelease).await?;
        let attempt = Attempt::new("ReleaseHold", &request.request_id, &request)?;
        hold::release(governor, attempt, ids::parse("hold_id", &request.hold_id)?).await?;
        Ok(Response::new(pb::ReleaseHoldResponse {}))
    }

    async fn list_holds(&self, request: Request<pb::ListHoldsRequest>) -> Reply<pb::ListHoldsResponse> {
        let (mut governor, request) = self.governed(request, Action::RetentionRead).await?;
        let pager = Pager::new(&self.limits, "holds", request.page_size, &request.page_token)?;
        let (holds, next_page_token) = hold::list(&mut governor.tx, &pager).await?;
        Ok(Response::new(pb::ListHoldsResponse { holds, next_page_token }))
    }
}

#[tonic::async_trait]
impl OrderService for Journal {
    async fn plan_erasure(&self, request: Request<pb::PlanErasureRequest>) -> Reply<pb::PlanErasureResponse> {
        let (governor, request) = self.governed(request, Action::OrderPlan).await?;
        let plan = Plan { kind: OrderKind::Erasure, target: request.target, reference: request.reference, budget: 0 };
        Ok(Response::new(pb::PlanErasureResponse {
            order: Some(review::plan(governor, &request.request_id, plan).await?),
        }))
    }

    async fn plan_clean_up(&self, request: Request<pb::PlanCleanUpRequest>) -> Reply<pb::PlanCleanUpResponse> {
        let (governor, request) = self.governed(request, Action::OrderPlan).await?;
        let budget = match request.max_count {
            0 => 10_000,
            most @ 1..=1_000_000 => most.into(),
            _ => return Err(Error::invalid("max_count", "must be from 1 to 1,000,000, or 0 for the default").into()),
        };
        let target = Some(pb::Target { target: Some(Target::Tenant(true)) });
        let plan = Plan { kind: OrderKind::CleanUp, target, reference: String::new(), budget };
        Ok(Response::new(pb::PlanCleanUpResponse {
            order: Some(review::plan(governor, &request.request_id, plan).await?),
        }))
    }

    async fn order_export(&self, request: Request<pb::OrderExportRequest>) -> Reply<pb::OrderExportResponse> {
        let (governor, request) = self.governed(request, Action::OrderPlan).await?;
        let target = Some(pb::Target { target: Some(Target::MemberSubject(request.member_subject)) });
        let plan = Plan { kind: OrderKind::Export, target, reference: request.reference, budget: 0 };
        Ok(Response::new(pb::OrderExportResponse {
            order: Some(review::plan(governor, &request.request_id, plan).await?),
        }))
    }

    async fn plan_change(&self, request: Request<pb::PlanChangeRequest>) -> Reply<pb::PlanChangeResponse> {
        let (governor, request) = self.governed(request, Action::OrderPlan).await?;
        Ok(Response::new(pb::PlanChangeResponse { order: Some(review::plan_change(governor, request).await?) }))
    }

    async fn approve_order(&self, request: Request<pb::ApproveOrderRequest>) -> Reply<pb::ApproveOrderResponse> {
        let (governor, request) = self.governed(request, Action::OrderApprove).await?;
        let attempt = Attempt::new("ApproveOrder", &request.request_id, &request)?;
        let order = review::approve(governor, attempt, ids::parse("order_id", &request.order_id)?).await?;
        Ok(Response::new(pb::ApproveOrderResponse { order: Some(order) }))
    }

    async fn cancel_order(&self, request: Request<pb::CancelOrderRequest>) -> Reply<pb::CancelOrderResponse> {
        let (governor, request) = self.governed(request, Action::OrderCancel).await?;
        let order = review::cancel(governor, ids::parse("order_id", &request.order_id)?).await?;
        Ok(Response::new(pb::CancelOrderResponse { order: Some(order) }))
    }

    async fn get_order(&self, request: Request<pb::GetOrderRequest>) -> Reply<pb::GetOrderResponse> {
        let (mut governor, request) = self.governed(request, Action::RetentionRead).await?;
        let id = ids::parse("order_id", &request.order_id)?;
        let order = Some(order::describe(&mut governor.tx, id).await?);
        let change = change::describe(&mut governor.tx, id).await?;
        Ok(Response::new(pb::GetOrderResponse { order, change }))
    }

    async fn list_orders(&self, request: Request<pb::ListOrdersRequest>) -> Reply<pb::ListOrdersResponse> {
        let (mut governor, request) = self.governed(request, Action::RetentionRead).await?;
        let pager =
            Pager::new(&self.limits, &format!("orders {}", request.kind), request.page_size, &request.page_token)?;
        let (orders, next_page_token) = order::list(&mut governor.tx, request.kind, &pager).await?;
        Ok(Response::new(pb::ListOrdersResponse { orders, next_page_token }))
    }
}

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
        let (order, memories) =
            (ids::parse_optional("order_id", &request.order_id)?, ids::parse_all("memory_ids", &request.memory_ids)?);
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        parcel::follow_memories(tx, order, &memories).await?;
        Ok(Response::new(fleet::FollowMemoriesResponse {}))
    }

    async fn record_acts(&self, request: Request<fleet::RecordActsRequest>) -> Reply<fleet::RecordActsResponse> {
        restore::take_acts(&self.db, Workload::of(&request)?.role, request.into_inner().acts).await?;
        Ok(Response::new(fleet::RecordActsResponse {}))
    }

    async fn note_export(&self, request: Request<fleet::NoteExportRequest>) -> Reply<fleet::NoteExportResponse> {
        let (service, request) = (Workload::of(&request)?.role, request.into_inner());
        let (member, sent) =
            (MemberId::parse("member_id", &request.member_id)?, ids::parse_all("order_ids", &request.order_ids)?);
        let tx = self.db.begin(TenantId::parse("tenant_id", &request.tenant_id)?).await?;
        Ok(Response::new(export::note(tx, member, service, &sent).await?))
    }

    async fn list_held(&self, request: Request<fleet::ListHeldRequest>) -> Reply<fleet::ListHeldResponse> {
        if !epoch::is_known() {
            epoch::refuse_if_restoring()?;
        }
        let mut tx = self.db.begin(TenantId::parse("tenant_id", &request.get_ref().tenant_id)?).await?;
        Ok(Response::new(fleet::ListHeldResponse { held_ids: ids::texts(&hold::held(&mut tx).await?) }))
    }
}
