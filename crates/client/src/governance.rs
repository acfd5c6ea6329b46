//! What an administrator or an operator does for one tenant: retention, holds, orders and the trail's proofs.

use std::time::Duration;

use custody_proto::{
    audit::v1::{self as audit, trail_service_client::TrailServiceClient},
    journal::v1::{
        self as pb, OrderState, change::Change, member_service_client::MemberServiceClient,
        order_service_client::OrderServiceClient, retention_service_client::RetentionServiceClient, target::Target,
    },
};

use crate::{
    Caller, Client, Items, Member, MemberChannel, Operator, Result,
    call::{call, list, request_id},
};

/// An administrator, or an operator acting for one tenant. A method named after an RPC has that RPC's behaviour and
/// errors.
#[derive(Clone, Debug)]
pub struct Governance {
    client: Client,
    caller: Caller,
}

impl Member {
    /// Returns a handle for governing the member's tenant. The member must be an administrator.
    pub fn governance(&self) -> Governance {
        Governance { client: self.client.clone(), caller: self.caller.clone() }
    }
}

impl Operator {
    /// Acts for the tenant of this name.
    pub fn governance(&self, tenant: &str) -> Result<Governance> {
        // The subject is a placeholder: the services ignore the member that an operator's call names.
        Ok(Governance { client: self.client.clone(), caller: Caller::new(tenant, "operator")? })
    }
}

fn target(target: Target) -> Option<pb::Target> {
    Some(pb::Target { target: Some(target) })
}

impl Governance {
    /// The journal's generated `RetentionService`.
    pub fn retention(&self) -> RetentionServiceClient<MemberChannel> {
        RetentionServiceClient::with_interceptor(self.client.journal.clone(), self.caller.clone())
    }

    /// The journal's generated `OrderService`.
    pub fn orders(&self) -> OrderServiceClient<MemberChannel> {
        OrderServiceClient::with_interceptor(self.client.journal.clone(), self.caller.clone())
    }

    /// The journal's generated `MemberService`.
    pub fn members(&self) -> MemberServiceClient<MemberChannel> {
        MemberServiceClient::with_interceptor(self.client.journal.clone(), self.caller.clone())
    }

    /// Audit's generated `TrailService`.
    pub fn trail(&self) -> TrailServiceClient<MemberChannel> {
        TrailServiceClient::with_interceptor(self.client.audit.clone(), self.caller.clone())
    }

    /// How long the tenant keeps things.
    pub async fn get_retention_policy(&self) -> Result<pb::RetentionPolicy> {
        Ok(call!(self.retention().get_retention_policy(pb::GetRetentionPolicyRequest {}))
            .await?
            .policy
            .unwrap_or_default())
    }

    /// Replaces the retention policy. `policy` must have the current revision.
    pub async fn update_retention_policy(&self, policy: pb::RetentionPolicy) -> Result<pb::RetentionPolicy> {
        let request = pb::UpdateRetentionPolicyRequest { request_id: request_id(), policy: Some(policy) };
        Ok(call!(self.retention().update_retention_policy(request)).await?.policy.unwrap_or_default())
    }

    /// Places a legal hold, which protects `what` from every kind of removal.
    pub async fn place_hold(&self, what: Target, reference: &str) -> Result<pb::Hold> {
        let hold = Some(pb::Hold { target: target(what), reference: reference.to_owned(), ..Default::default() });
        Ok(call!(self.retention().place_hold(pb::PlaceHoldRequest { request_id: request_id(), hold }))
            .await?
            .hold
            .unwrap_or_default())
    }

    /// Releases a hold. What was deleted or erased while it was held is then removed. The caller must be an operator.
    pub async fn release_hold(&self, id: &str) -> Result<()> {
        let request = pb::ReleaseHoldRequest { request_id: request_id(), hold_id: id.to_owned() };
        call!(self.retention().release_hold(request)).await.map(drop)
    }

    /// Lists the holds, latest first.
    pub fn list_holds(&self) -> Items<pb::Hold> {
        list!(self.retention().list_holds(pb::ListHoldsRequest::default()).holds)
    }

    /// Plans an erasure. It returns at once, and [`Governance::wait_for_order`] gives the counts.
    pub async fn plan_erasure(&self, what: Target, reference: &str) -> Result<pb::Order> {
        let request =
            pb::PlanErasureRequest { request_id: request_id(), target: target(what), reference: reference.to_owned() };
        Ok(call!(self.orders().plan_erasure(request)).await?.order.unwrap_or_default())
    }

    /// Plans a clean-up of what has outlived its retention period. It returns at once, and
    /// [`Governance::wait_for_order`] gives the counts.
    pub async fn plan_clean_up(&self, max_count: i32) -> Result<pb::Order> {
        let request = pb::PlanCleanUpRequest { request_id: request_id(), max_count };
        Ok(call!(self.orders().plan_clean_up(request)).await?.order.unwrap_or_default())
    }

    /// Records that the member with this subject is owed an export.
    pub async fn order_export(&self, subject: &str, reference: &str) -> Result<pb::Order> {
        let request = pb::OrderExportRequest {
            request_id: request_id(),
            member_subject: subject.to_owned(),
            reference: reference.to_owned(),
        };
        Ok(call!(self.orders().order_export(request)).await?.order.unwrap_or_default())
    }

    /// Asks for a change that takes effect when a second person approves the order.
    pub async fn plan_change(&self, change: Change, reference: &str) -> Result<pb::Order> {
        let change = Some(pb::Change { change: Some(change) });
        let request = pb::PlanChangeRequest { request_id: request_id(), change, reference: reference.to_owned() };
        Ok(call!(self.orders().plan_change(request)).await?.order.unwrap_or_default())
    }

    /// Returns the change that an order asks for, if `plan_change` made the order.
    pub async fn get_change(&self, order_id: &str) -> Result<Option<Change>> {
        let found = call!(self.orders().get_order(pb::GetOrderRequest { order_id: order_id.to_owned() })).await?;
        Ok(found.change.and_then(|asked| asked.change))
    }

    /// Transfers the ownership of these conversations, projects and items from the subject `from` to the subject `to`.
    /// With no ids, it transfers all of `from`'s that `to` can read. Returns the ids that were transferred.
    pub async fn pass_ownership(&self, from: &str, to: &str, ids: &[String]) -> Result<Vec<String>> {
        let mut passed = Vec::new();
        loop {
            let from_subject = from.to_owned();
            let to_subject = to.to_owned();
            let request =
                pb::PassOwnershipRequest { request_id: request_id(), from_subject, to_subject, ids: ids.to_vec() };
            let more = call!(self.members().pass_ownership(request)).await?.passed_ids;
            let is_last = more.is_empty() || !ids.is_empty();
            passed.extend(more);
            if is_last {
                return Ok(passed);
            }
        }
    }

    /// Starts a planned order, which cannot be undone.
    pub async fn approve_order(&self, id: &str) -> Result<pb::Order> {
        let request = pb::ApproveOrderRequest { request_id: request_id(), order_id: id.to_owned() };
        Ok(call!(self.orders().approve_order(request)).await?.order.unwrap_or_default())
    }

    /// Drops an order that has not been approved.
    pub async fn cancel_order(&self, id: &str) -> Result<pb::Order> {
        Ok(call!(self.orders().cancel_order(pb::CancelOrderRequest { order_id: id.to_owned() }))
            .await?
            .order
            .unwrap_or_default())
    }

    /// Returns an order, with its counts.
    pub async fn get_order(&self, id: &str) -> Result<pb::Order> {
        Ok(call!(self.orders().get_order(pb::GetOrderRequest { order_id: id.to_owned() }))
            .await?
            .order
            .unwrap_or_default())
    }

    /// Lists the orders of one kind, latest first.
    pub fn list_orders(&self, kind: pb::OrderKind) -> Items<pb::Order> {
        list!(self.orders().list_orders(pb::ListOrdersRequest { kind: kind.into(), ..Default::default() }).orders)
    }

    /// Waits, with no deadline, until the order is planned, complete, cancelled, or paused by a hold. An export waits for its
    /// member, so it is returned at once.
    pub async fn wait_for_order(&self, id: &str) -> Result<pb::Order> {
        loop {
            let order = self.get_order(id).await?;
            if order.paused
                || order.kind() == pb::OrderKind::Export
                || !matches!(order.state(), OrderState::Planning | OrderState::Running)
            {
                return Ok(order);
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// The events that match the request, latest first.
    pub fn list_events(&self, request: audit::ListEventsRequest) -> Items<audit::Event> {
        list!(self.trail().list_events(request).events)
    }

    /// One page of the trail, in the tree's order.
    pub async fn export_events(&self, request: audit::ExportEventsRequest) -> Result<audit::ExportEventsResponse> {
        call!(self.trail().export_events(request)).await
    }

    /// The latest checkpoint, and the keys that sign now.
    pub async fn get_checkpoint(&self) -> Result<audit::GetCheckpointResponse> {
        call!(self.trail().get_checkpoint(audit::GetCheckpointRequest {})).await
    }

    /// Returns an event, and its inclusion proof in the tree of that size.
    pub async fn get_inclusion_proof(
        &self,
        event_id: &str,
        tree_size: i64,
    ) -> Result<audit::GetInclusionProofResponse> {
        call!(
            self.trail()
                .get_inclusion_proof(audit::GetInclusionProofRequest { event_id: event_id.to_owned(), tree_size })
        )
        .await
    }

    /// Returns the hashes that prove that the tree of `new_size` extends the tree of `old_size`.
    pub async fn get_consistency_proof(&self, old_size: i64, new_size: i64) -> Result<Vec<Vec<u8>>> {
        Ok(call!(self.trail().get_consistency_proof(audit::GetConsistencyProofRequest { old_size, new_size }))
            .await?
            .hashes)
    }
}
