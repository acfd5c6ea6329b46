//! The audit service's intake, tree included, beside pgbench.

use std::{cell::Cell, time::SystemTime};

use anyhow::{Result, ensure};
use custody_proto::{
    audit::v1 as pb,
    common::v1::WorkloadRole,
    fleet::v1::{self as fleet, trail_intake_service_client::TrailIntakeServiceClient},
};
use custody_tests::{Fleet, Service};
use uuid::Uuid;

use crate::{
    load::{self, CALLERS, ROUNDS},
    report::{Targets, heading, median, row},
};

/// The size of the batches in which the services' outboxes deliver events.
const BATCH: usize = 500;
const SENDERS: usize = 4;
const TENANTS: usize = 100;

pub async fn run() -> Result<()> {
    let fleet = Fleet::own().await?;
    let mut tenants = Vec::new();
    let mut rounds = Vec::new();
    for _ in 0..TENANTS {
        tenants.push(fleet.new_tenant().await?.id);
    }
    let members = [(); 64].map(|()| Uuid::new_v4().to_string());
    let sent = Cell::new(0);
    let trail = TrailIntakeServiceClient::new(fleet.config("journal").channel(&fleet.url(Service::Audit, 0)?)?);
    let events = async |tenants_each: usize| {
        let deliver = async |sender: usize, _| {
            let tenants = tenants.iter().cycle().skip(sender).take(tenants_each).cycle();
            let events = tenants.zip(members.iter().cycle()).take(BATCH).map(|(tenant, member)| event(tenant, member));
            trail.clone().record_events(fleet::RecordEventsRequest { events: events.collect() }).await?;
            sent.update(|sent| sent + BATCH);
            Ok(())
        };
        anyhow::Ok(BATCH as f64 * load::rate(SENDERS, deliver).await?)
    };
    for _ in 0..ROUNDS {
        rounds.push([load::pgbench(&fleet, CALLERS).await?, events(1).await?, events(TENANTS).await?]);
    }
    let leaves: usize = fleet.select("SELECT sum(size) FROM audit.trees").await?[0].parse()?;
    ensure!(leaves >= sent.get(), "the trees lack some of the events");

    let [floor, whole, mixed] = [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at])));
    let mut targets = Targets::default();
    heading("Events a second, in batches of 500", &["Custody", "pgbench", "ratio", "at least"]);
    targets.print_least("each of one tenant", &[whole, floor], whole / floor, 1.0);
    row("each of 100 tenants", &[mixed, floor, mixed / floor]);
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
