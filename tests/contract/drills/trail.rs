use std::fs;

use custody_proto::{
    audit::v1::{Action, Event},
    common::v1::WorkloadRole,
    fleet::v1::{RecordEventsRequest, trail_intake_service_client::TrailIntakeServiceClient},
};
use custody_tests::*;
use custody_trail::{Checkpoint, Keys};

fn deletion(tenant_id: &str) -> Event {
    Event {
        id: run::new_id(),
        tenant_id: tenant_id.into(),
        occur_time: Some(std::time::SystemTime::now().into()),
        service: WorkloadRole::Journal.into(),
        action: Action::ConversationDelete.into(),
        ..Default::default()
    }
}

async fn deletions(fleet: &Fleet) -> Result<usize> {
    let stored = format!("SELECT count(*) FROM audit.events WHERE action = {}", Action::ConversationDelete as i32);
    Ok(fleet.select(&stored).await?[0].parse()?)
}

#[tokio::test]
async fn a_locked_tree_keeps_no_other_tenants_events_out_of_the_trail() -> Result<()> {
    let fleet = Fleet::own().await?;
    let mut tenants = [fleet.new_tenant().await?.id, fleet.new_tenant().await?.id, fleet.new_tenant().await?.id];
    tenants.sort();
    let trail = TrailIntakeServiceClient::new(fleet.config("journal").channel(&fleet.url(Service::Audit, 0)?)?);
    let deliver = async || {
        let events = tenants.iter().map(|tenant| deletion(tenant)).collect();
        anyhow::Ok(trail.clone().record_events(RecordEventsRequest { events }).await?.into_inner().recorded_count)
    };
    deliver().await?;
    let hold = fleet.hold_tree(&tenants[1]).await?;

    let release = async {
        eventually("the others' are in", async || Ok((deletions(&fleet).await? == 5).then_some(()))).await?;
        hold.commit().await
    };
    let (recorded, ()) = tokio::try_join!(deliver(), release)?;

    assert_eq!((recorded, deletions(&fleet).await?), (3, 6));
    Ok(())
}

#[tokio::test]
async fn thirty_two_writers_on_two_replicas_grow_one_tree_whose_key_can_be_changed() -> Result<()> {
    let fleet = Fleet::own().await?;
    fleet.start(Process::Service(Service::Audit, 1)).await?;
    let tenant = fleet.new_tenant().await?;
    let write = async |writer: usize| {
        for round in 0..10 {
            let request = RecordEventsRequest { events: (0..3).map(|_| deletion(&tenant.id)).collect() };
            // Some are delivered again, to the other replica.
            for replica in (writer..).take(1 + usize::from(round == 0)) {
                let channel = fleet.config("journal").channel(&fleet.url(Service::Audit, replica % 2)?)?;
                TrailIntakeServiceClient::new(channel).record_events(request.clone()).await?;
            }
        }
        anyhow::Ok(())
    };
    let note = async || anyhow::Ok(tenant.governance().get_checkpoint().await?.checkpoint);
    let verify =
        async |key: &str| fleet.run(&["audit", "verify", "--key", key, "--operator", "--tenant", &tenant.name]).await;
    let keys = async || {
        anyhow::Ok(Vec::from_iter(
            fleet.run(&["audit", "key"]).await?.iter().map(|one| one["key"].as_str().unwrap().to_owned()),
        ))
    };

    futures::future::try_join_all((0..32).map(write)).await?;

    eventually("all are signed", async || Ok(Checkpoint::parse(&note().await?).filter(|signed| signed.size > 960)))
        .await?;
    let old = keys().await?.remove(0);
    assert!(verify(&old).await?[0]["size"].as_u64() > Some(960));
    assert_eq!(deletions(&fleet).await?, 960);

    let first = fs::read_to_string(fleet.checkpoint_keys())?;
    let second = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?.serialize_pem();
    for (pem, old_signs) in [(first + &second, true), (second, false)] {
        fs::write(fleet.checkpoint_keys(), pem)?;
        let new = keys().await?.pop().unwrap();
        eventually("both replicas sign with the file's keys", async || {
            tenant.admin().chat(&[]).await?;
            let signs =
                [verify(&new).await.is_ok(), Keys::new(std::slice::from_ref(&old))?.open(&note().await?).is_ok()];
            Ok((signs == [true, old_signs]).then_some(()))
        })
        .await?;
    }
    Ok(())
}
