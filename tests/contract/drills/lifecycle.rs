use custody_local_fleet::{LocalFleet, Options};
use custody_proto::{
    audit::v1::ListEventsRequest, retrieval::v1::SearchRequest, sandbox_snapshot::v1::GetWorkspaceRequest,
};
use custody_tests::*;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

async fn health_becomes(fleet: &Fleet, name: &str, expected: ServingStatus) -> Result<()> {
    for service in Service::ALL {
        let mut health = HealthClient::new(fleet.config("operator").channel(&fleet.url(service, 0)?)?);
        eventually(&format!("{service} is {expected:?}"), async || {
            let status = health.check(HealthCheckRequest { service: name.into() }).await?.into_inner().status();
            Ok((status == expected).then_some(()))
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn readiness_follows_the_database() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");

    fleet.stop(Process::Postgres).await?;
    health_becomes(&fleet, "", ServingStatus::NotServing).await?;
    health_becomes(&fleet, "liveness", ServingStatus::Serving).await?;
    assert_eq!(owner.members().get_self(pb::GetSelfRequest {}).await.reason(), Reason::StoreUnavailable);

    fleet.start(Process::Postgres).await?;
    health_becomes(&fleet, "", ServingStatus::Serving).await?;
    owner.searchable(&owner.chat(&["back again"]).await?).await?;
    assert_eq!(owner.find("back").await?, ["back again"]);
    Ok(())
}

#[tokio::test]
async fn sigterm_ends_watches_and_lets_calls_in_flight_finish() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let watch = pb::WatchEntriesRequest { conversation_id: chat.clone(), after_sequence: None, ..Default::default() };
    let mut watch = owner.entries().watch_entries(watch).await?.into_inner();
    watch.message().await?;
    let mut hold = fleet.hold_chat(&chat).await?;
    let in_flight = tokio::spawn({
        let mut entries = owner.entries();
        let request = entry::append(&chat, [entry::message("in flight")]);
        async move { entries.append_entries(request).await }
    });
    hold.blocks(1).await?;

    tokio::try_join!(fleet.stop(JOURNAL), async {
        assert_eq!(watch.message().await.reason(), Reason::ShuttingDown);
        hold.commit().await
    })?;

    assert_eq!(in_flight.await??.into_inner().head, 1);
    assert!(std::fs::read_to_string(fleet.log_path(JOURNAL))?.contains(r#""finished":true"#));
    Ok(())
}

#[tokio::test]
async fn when_the_journal_cannot_answer_the_others_refuse() -> Result<()> {
    let fleet = Fleet::own().await?;
    let admin = fleet.new_tenant().await?.admin();
    let chat = admin.chat(&["hello"]).await?;
    admin.searchable(&chat).await?;
    assert_eq!(admin.find("hello").await?, ["hello"]);

    fleet.kill(JOURNAL).await?;

    let search = SearchRequest { query: "hello".into(), ..Default::default() };
    assert_eq!(admin.searches().search(search).await.reason(), Reason::PeerUnavailable);
    assert_eq!(admin.trail().list_events(ListEventsRequest::default()).await.reason(), Reason::PeerUnavailable);
    let workspace = GetWorkspaceRequest { conversation_id: chat };
    assert_eq!(admin.snapshots().get_workspace(workspace).await.reason(), Reason::PeerUnavailable);
    Ok(())
}

#[tokio::test]
async fn data_is_kept_across_down_and_up_and_a_model_can_come_later() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&["My puppy needs a vet."]).await?;
    owner.searchable(&chat).await?;

    fleet.down().await?;
    assert!(fleet.status().iter().all(|status| status.pid.is_none()));
    LocalFleet::up(fleet.dir(), Options::new(program())).await?;

    owner.searchable(&chat).await?;
    assert_eq!(owner.texts(&chat).await?, ["My puppy needs a vet."]);
    assert_eq!(owner.search(SearchRequest { query: "sick dog".into(), ..Default::default() }).await?.hits.len(), 1);
    Ok(())
}

#[tokio::test]
async fn sandbox_snapshot_is_not_ready_before_its_bucket_has_answered() -> Result<()> {
    let fleet = Fleet::snapshots(true, STATUS).await?;
    let minio = Pid::from_raw(fleet.pid(Process::Minio).unwrap() as i32);
    let starts = || Result::<_>::Ok(fleet.log(SNAPSHOTS)?.matches(r#""serving""#).count());
    fleet.stop(SNAPSHOTS).await?;
    let before = starts()?;
    kill(minio, Signal::SIGSTOP)?;

    let (started, was_ready) = tokio::join!(fleet.start(SNAPSHOTS), async {
        eventually("it serves", async || Ok((starts()? > before).then_some(()))).await?;
        let was_ready = fleet.status_of(SNAPSHOTS)?.passes("/readyz").await;
        kill(minio, Signal::SIGCONT).map(|()| was_ready).map_err(anyhow::Error::from)
    });

    assert!(!was_ready?);
    started
}
