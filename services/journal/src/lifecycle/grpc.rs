use custody_proto::journal::v1::{
    self as pb, OrderKind, order_service_server::OrderService, retention_service_server::RetentionService,
    target::Target,
};
use custody_runtime::{
    Error, Reply, Result,
    call::{caller::Authority, paging::Pager},
    input::ids,
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    change, hold, order, retention,
    review::{self, Plan},
};
use crate::{
    Journal,
    access::{self, Permit, Write, governor::Governor},
    model,
};

impl Journal {
    async fn governed<T>(&self, request: Request<T>, action: Action) -> Result<(Permit<Governor, Write>, T)> {
        let authority = Authority::of(&request)?;
        Ok((access::governor::write(&self.tenants, &authority, action).await?, request.into_inner()))
    }
}

#[tonic::async_trait]
impl RetentionService for Journal {
    async fn get_retention_policy(
        &self,
        request: Request<pb::GetRetentionPolicyRequest>,
    ) -> Reply<pb::GetRetentionPolicyResponse> {
        let mut permit = access::governor::read(&self.tenants, &Authority::of(&request)?).await?;
        Ok(Response::new(pb::GetRetentionPolicyResponse { policy: Some(model::retention::load(permit.tx()).await?) }))
    }

    async fn update_retention_policy(
        &self,
        request: Request<pb::UpdateRetentionPolicyRequest>,
    ) -> Reply<pb::UpdateRetentionPolicyResponse> {
        let (permit, request) = self.governed(request, Action::RetentionUpdate).await?;
        let attempt = Attempt::of(&request)?;
        let policy = request.policy.ok_or_else(|| Error::invalid("policy", "is required"))?;
        Ok(Response::new(pb::UpdateRetentionPolicyResponse {
            policy: Some(retention::update(permit, attempt, policy).await?),
        }))
    }

    async fn place_hold(&self, request: Request<pb::PlaceHoldRequest>) -> Reply<pb::PlaceHoldResponse> {
        let (permit, request) = self.governed(request, Action::HoldPlace).await?;
        let hold = hold::place(permit, &request.request_id, request.hold.unwrap_or_default()).await?;
        Ok(Response::new(pb::PlaceHoldResponse { hold: Some(hold) }))
    }

    async fn release_hold(&self, request: Request<pb::ReleaseHoldRequest>) -> Reply<pb::ReleaseHoldResponse> {
        let (permit, request) = self.governed(request, Action::HoldRelease).await?;
        let attempt = Attempt::of(&request)?;
        hold::release(permit, attempt, ids::parse("hold_id", &request.hold_id)?).await?;
        Ok(Response::new(pb::ReleaseHoldResponse {}))
    }

    async fn list_holds(&self, request: Request<pb::ListHoldsRequest>) -> Reply<pb::ListHoldsResponse> {
        let mut permit = access::governor::read(&self.tenants, &Authority::of(&request)?).await?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, "holds")?;
        let (holds, next_page_token) = hold::list(permit.tx(), &pager).await?;
        Ok(Response::new(pb::ListHoldsResponse { holds, next_page_token }))
    }
}

#[tonic::async_trait]
impl OrderService for Journal {
    async fn plan_erasure(&self, request: Request<pb::PlanErasureRequest>) -> Reply<pb::PlanErasureResponse> {
        let (permit, request) = self.governed(request, Action::OrderPlan).await?;
        let plan =
            Plan { kind: OrderKind::Erasure, target: request.target, reference: request.reference, max_count: 0 };
        Ok(Response::new(pb::PlanErasureResponse {
            order: Some(review::plan(permit, &request.request_id, plan).await?),
        }))
    }

    async fn plan_clean_up(&self, request: Request<pb::PlanCleanUpRequest>) -> Reply<pb::PlanCleanUpResponse> {
        let (permit, request) = self.governed(request, Action::OrderPlan).await?;
        let max_count = match request.max_count {
            0 => 10_000,
            most @ 1..=1_000_000 => most.into(),
            _ => return Err(Error::invalid("max_count", "must be from 1 to 1,000,000, or 0 for the default").into()),
        };
        let target = Some(pb::Target { target: Some(Target::Tenant(true)) });
        let plan = Plan { kind: OrderKind::CleanUp, target, reference: String::new(), max_count };
        Ok(Response::new(pb::PlanCleanUpResponse {
            order: Some(review::plan(permit, &request.request_id, plan).await?),
        }))
    }

    async fn order_export(&self, request: Request<pb::OrderExportRequest>) -> Reply<pb::OrderExportResponse> {
        let (permit, request) = self.governed(request, Action::OrderPlan).await?;
        let target = Some(pb::Target { target: Some(Target::MemberSubject(request.member_subject)) });
        let plan = Plan { kind: OrderKind::Export, target, reference: request.reference, max_count: 0 };
        Ok(Response::new(pb::OrderExportResponse {
            order: Some(review::plan(permit, &request.request_id, plan).await?),
        }))
    }

    async fn plan_change(&self, request: Request<pb::PlanChangeRequest>) -> Reply<pb::PlanChangeResponse> {
        let (permit, request) = self.governed(request, Action::OrderPlan).await?;
        Ok(Response::new(pb::PlanChangeResponse { order: Some(review::plan_change(permit, request).await?) }))
    }

    async fn approve_order(&self, request: Request<pb::ApproveOrderRequest>) -> Reply<pb::ApproveOrderResponse> {
        let (permit, request) = self.governed(request, Action::OrderApprove).await?;
        let attempt = Attempt::of(&request)?;
        let order = review::approve(permit, attempt, ids::parse("order_id", &request.order_id)?).await?;
        Ok(Response::new(pb::ApproveOrderResponse { order: Some(order) }))
    }

    async fn cancel_order(&self, request: Request<pb::CancelOrderRequest>) -> Reply<pb::CancelOrderResponse> {
        let (permit, request) = self.governed(request, Action::OrderCancel).await?;
        let order = review::cancel(permit, ids::parse("order_id", &request.order_id)?).await?;
        Ok(Response::new(pb::CancelOrderResponse { order: Some(order) }))
    }

    async fn get_order(&self, request: Request<pb::GetOrderRequest>) -> Reply<pb::GetOrderResponse> {
        let mut permit = access::governor::read(&self.tenants, &Authority::of(&request)?).await?;
        let request = request.into_inner();
        let id = ids::parse("order_id", &request.order_id)?;
        let order = Some(order::describe(permit.tx(), id).await?);
        let change = change::describe(permit.tx(), id).await?;
        Ok(Response::new(pb::GetOrderResponse { order, change }))
    }

    async fn list_orders(&self, request: Request<pb::ListOrdersRequest>) -> Reply<pb::ListOrdersResponse> {
        let mut permit = access::governor::read(&self.tenants, &Authority::of(&request)?).await?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, &format!("orders {}", request.kind))?;
        let (orders, next_page_token) = order::list(permit.tx(), request.kind, &pager).await?;
        Ok(Response::new(pb::ListOrdersResponse { orders, next_page_token }))
    }
}
