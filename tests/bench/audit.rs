//! The audit service's intake, tree included, beside pgbench.

use std::{cell::Cell, time::SystemTime};

use anyhow::{Result, ensure};
use custody_proto::{
    audit::v1::{self as pb, trail_service_client::TrailServiceClient},
    common::v1::WorkloadRole,
};
use custody_tests::{Fleet, Service};
use uuid::Uuid;

use crate::{
    load::{self, ROUNDS},
    report::{Targets, heading, median},
};

/// As the services' outboxes deliver them.
const BATCH: usize = 500;
const TENANTS: usize = 4;

pub async fn run() -> Result<()> {
    let (fleet, mut tenants, mut rounds) = (Fleet::own().await?, Vec::new(), Vec::new());
    for _ in 0..TENANTS {
        tenants.push((fleet.new_tenant().await?.id, [(); 64].map(|()| Uuid::new_v4().to_string())));
    }
    let trail = TrailServiceClient::new(fleet.config("journal").channel(&fleet.url(Service::Audit, 0)?)?);
    let sent = Cell::new(0);
    let deliver = async |sender: usize, _| {
        let (tenant, members) = &tenants[sender];
        let events = members.iter().cycle().take(BATCH).map(|member| event(tenant, member)).collect();
        trail.clone().record_events(pb::RecordEventsRequest { events }).await?;
        sent.update(|sent| sent + BATCH);
        Ok(())
    };
    for _ in 0..ROUNDS {
        rounds.push([load::pgbench(&fleet).await?, BATCH as f64 * load::rate(TENANTS, &deliver).await?]);
    }
    let leaves: usize = fleet.select("SELECT sum(size) FROM audit.trees").await?[0].parse()?;
    ensure!(leaves >= sent.get(), "the trees lack some of the events");

    let ([floor, ours], mut targets) =
        ([0, 1].map(|at| median(rounds.iter().map(|round| round[at]))), Targets::default());
    heading("Events a second", &["Custody", "pgbench", "ratio", "at least"]);
    targets.print_least("in batches of 500", &[ours, floor], ours / floor, 1.0);
    targets.print_peaks(&fleet, "Memory", 256.0)?;
    targets.check()
}

fn event(tenant: &str, member: &str) -> pb::Event {
    pb::Event {
        id: Uuid::now_v7().to_string(),
        tenant_id: tenant.into(),
        occur_time: Some(SystemTime::now().into()),
        service: WorkloadRole::Journal.into(),
        action: pb::Action::ConversationCreate.into(),
        outcome: pb::Outcome::Done.into(),
        actor_kind: pb::ActorKind::Member.into(),
        actor_id: member.into(),
        resource_kind: pb::ResourceKind::Conversation.into(),
        resource_id: Uuid::new_v4().to_string(),
        ..Default::default()
    }
}
