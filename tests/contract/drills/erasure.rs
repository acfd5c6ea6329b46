use custody_tests::{order::*, *};

use crate::runtime::everything;

#[tokio::test]
async fn killing_any_service_in_the_middle_of_an_erasure_only_delays_it() -> Result<()> {
    let fleet = Fleet::own().await?;
    let Sandbox { tenant, .. } = &everything::fill(&fleet).await?;
    let other = fleet.new_tenant().await?;
    let planned = tenant.plan(subject("owner")).await?;
    let chat = other.admin().chat(&[]).await?;
    // A batch counts what it removed just before it commits.
    let mut stops = Vec::new();
    for service in Service::ALL {
        stops.push((service, fleet.hold(&format!("LOCK {}.tallies", service.schema())).await?));
    }

    tenant.governance().approve_order(&planned.id).await?;

    for (service, mut stop) in stops {
        stop.blocks(1).await?;
        other.admin().say(&chat, "others go on").await?;
        assert_eq!(tenant.governance().get_order(&planned.id).await?.state(), OrderState::Running, "{service}");
        fleet.kill(Process::Service(service, 0)).await?;
        stop.commit().await?;
        fleet.start(Process::Service(service, 0)).await?;
    }
    let order = tenant.settled(&planned).await?;
    assert_eq!(order.state(), OrderState::Complete);
    for store in ["entries", "memories", "items", "runs", "snapshots", "packs", "receipts", "members"] {
        let [planned, done] = [&order.planned, &order.done].map(|counts| count(counts, store, Fate::Removed));
        assert!(planned > 0 && done == planned, "{store}: {done} of {planned}");
    }
    assert!(!fleet.dump(&tenant.id).await?.holds("launch") && fleet.keys(&tenant.id).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_erasure_waits_for_a_service_that_is_away_and_for_a_hold_that_came_meanwhile() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    tenant.member("owner").own_memories().save(memory::note("quokka")).await?;
    let planned = tenant.plan(subject("owner")).await?;
    let governance = tenant.governance();
    let held = Target::Tenant(true);
    fleet.stop(RETRIEVAL).await?;

    governance.approve_order(&planned.id).await?;

    let waiting = eventually("only retrieval is awaited", async || {
        let order = governance.get_order(&planned.id).await?;
        Ok((order.awaited().eq([custody_proto::common::v1::WorkloadRole::Retrieval])
            && count(&order.done, "members", Fate::Removed) == 1)
            .then_some(order))
    });
    assert_eq!(waiting.await.map(|order| (order.state(), order.receipt))?, (OrderState::Running, String::new()));
    let hold = governance.place_hold(held, "").await?;
    fleet.start(RETRIEVAL).await?;
    assert!(tenant.settled(&planned).await?.paused && fleet.dump(&tenant.id).await?.holds("quokka"));
    governance.release_hold(&hold.id).await?;
    assert_eq!(tenant.settled(&planned).await?.state(), OrderState::Complete);
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn a_late_hold_on_its_owner_pauses_the_erasure_of_a_conversation() -> Result<()> {
    let fleet = Fleet::own().await?;
    let Sandbox { tenant, chat, .. } = &everything::fill(&fleet).await?;
    let planned = tenant.plan(conversation(chat)).await?;
    let governance = tenant.governance();
    let mut stop = fleet.hold("LOCK journal.erased").await?;
    governance.approve_order(&planned.id).await?;
    stop.blocks(1).await?;

    let hold = governance.place_hold(subject("owner"), "").await?;
    // The batch that had begun is lost, so the parcel is taken again.
    fleet.kill(JOURNAL).await?;
    stop.commit().await?;
    fleet.start(JOURNAL).await?;

    let is_stored = async || anyhow::Ok(fleet.tables_with(&tenant.id, chat).await?.contains(&"journal.entries".into()));
    assert!(tenant.settled(&planned).await?.paused && is_stored().await?);
    governance.release_hold(&hold.id).await?;
    assert!(tenant.settled(&planned).await?.state() == OrderState::Complete && !is_stored().await?);
    Ok(())
}
