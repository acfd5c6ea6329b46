//! A hold, a planned order and a signed event, and a case for each RPC about them.

use custody_proto::audit::v1 as audit;
use custody_tests::*;
use futures::TryStreamExt;

use super::cases::{Ask, Case, Expect::*, case};

#[derive(Clone, Default)]
pub struct Docket {
    hold: String,
    order: String,
    first_event: String,
    revision: i64,
}

impl Docket {
    pub async fn fill(tenant: &Tenant, chat: &str) -> Result<Self> {
        let governance = tenant.governance();
        // No other tenant has a member of this name.
        tenant.set_suspended(chat, true).await?;
        let order = tenant.plan(order::conversation(&tenant.admin().chat(&[]).await?)).await?.id;
        let first_event = eventually("a checkpoint covers the chat", async || {
            let events = governance.export_events(Default::default()).await?.events;
            Ok(events.iter().any(|event| event.resource_id == chat).then(|| events[0].id.clone()))
        });
        let first_event = first_event.await?;
        let hold = governance.place_hold(order::conversation(chat), "").await?.id;
        Ok(Self { hold, order, first_event, revision: governance.get_retention_policy().await?.revision })
    }

    pub async fn state(tenant: &Tenant) -> Result<String> {
        let governance = tenant.governance();
        let holds: Vec<_> = governance.list_holds().try_collect().await?;
        let orders: Vec<_> = governance.list_orders(Default::default()).try_collect().await?;
        Ok(format!("{:?}", (holds, orders, governance.get_retention_policy().await?)))
    }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
    const GOVERNORS: &[&str] = &["gateway", "operator"];
    let Docket { hold, order, first_event, revision } = ask.docket.clone();
let request_id = String::new;
let order_id = || order.clone();
    let administrators = |other_tenant| [other_tenant, Refused(Reason::AdministratorRequired)];
let no_chat = || administrators(Refused(Reason::ConversationNotFound));
let no_order = || administrators(Refused(Reason::OrderNotFound));
    let target = || Some(pb::Target { target: Some(order::conversation(&ask.chat)) });
    vec![
        case("GetRetentionPolicy", GOVERNORS, pb::GetRetentionPolicyRequest {}, administrators(Harmless)),
        case("UpdateRetentionPolicy", GOVERNORS, pb::UpdateRetentionPolicyRequest { request_id: request_id(), policy: Some(pb::RetentionPolicy { revision, ..Default::default() }) }, administrators(Harmless)),
        case("PlaceHold", GOVERNORS, pb::PlaceHoldRequest { request_id: request_id(), hold: Some(pb::Hold { target: target(), ..Default::default() }) }, no_chat()),
        case("ReleaseHold", GOVERNORS, pb::ReleaseHoldRequest { request_id: request_id(), hold_id: hold.clone() }, administrators(Refused(Reason::HoldNotFound))),
        case("ListHolds", GOVERNORS, pb::ListHoldsRequest::default(), administrators(Lacks(hold.clone()))),

        case("PlanErasure", GOVERNORS, pb::PlanErasureRequest { target: target(), ..Default::default() }, no_chat()),
        case("PlanCleanUp", GOVERNORS, pb::PlanCleanUpRequest::default(), administrators(Harmless)),
        case("OrderExport", GOVERNORS, pb::OrderExportRequest { member_subject: ask.chat.clone(), ..Default::default() }, administrators(Refused(Reason::MemberNotFound))),
        case("PlanChange", GOVERNORS, pb::PlanChangeRequest { change: Some(pb::Change { change: Some(pb::change::Change::ReleaseHoldId(hold.clone())) }), ..Default::default() }, administrators(Refused(Reason::HoldNotFound))),
        case("PassOwnership", GOVERNORS, pb::PassOwnershipRequest { from_subject: ask.chat.clone(), to_subject: "admin".into(), ..Default::default() }, administrators(Refused(Reason::MemberNotFound))),
        case("ApproveOrder", GOVERNORS, pb::ApproveOrderRequest { request_id: request_id(), order_id: order_id() }, no_order()),
        case("CancelOrder", GOVERNORS, pb::CancelOrderRequest { order_id: order_id() }, no_order()),
        case("GetOrder", GOVERNORS, pb::GetOrderRequest { order_id: order_id() }, no_order()),
        case("ListOrders", GOVERNORS, pb::ListOrdersRequest::default(), administrators(Lacks(order_id()))),

        case("ListEvents", GOVERNORS, audit::ListEventsRequest { resource_id: ask.chat.clone(), ..Default::default() }, administrators(Lacks(ask.chat.clone()))),
        case("ExportEvents", GOVERNORS, audit::ExportEventsRequest::default(), administrators(Lacks(ask.chat.clone()))),
        case("GetCheckpoint", GOVERNORS, audit::GetCheckpointRequest {}, administrators(Lacks(ask.tenant_id.clone()))),
        case("GetInclusionProof", GOVERNORS, audit::GetInclusionProofRequest { event_id: first_event, tree_size: 1 }, administrators(Refused(Reason::EventNotFound))),
        case("GetConsistencyProof", GOVERNORS, audit::GetConsistencyProofRequest { old_size: 1, new_size: 1 }, administrators(Harmless)),
    ]
}
