use std::time::{Duration, Instant};

use custody_client::{Client, Config};
use custody_tests::*;
use futures::future::try_join_all;
use tokio::net::TcpStream;

#[tokio::test]
async fn a_rolling_restart_under_load_loses_no_write_and_fails_no_call() -> Result<()> {
    let balancers = try_join_all(Service::ALL.map(|_| Balancer::start())).await?;
    let urls: [_; 5] = std::array::from_fn(|index| balancers[index].url.clone());
    let [journal, _, _, audit, _] = &urls;
    let settings = format!("{STATUS}\ndrain_delay = '1s'\npeers = {{ journal = '{journal}', audit = '{audit}' }}");
    let fleet = Fleet::with(|options| override_all(options, &settings)).await?;
    let services = || Service::ALL.into_iter().zip(&balancers);
    for (service, balancer) in services() {
        balancer.add(&fleet, service, 0).await?;
    }
    let Config { ca, certificate, key, .. } = fleet.config("gateway");
    let gateway = Config::new(urls.clone(), ca, certificate, key);
    let mut traffic = Traffic::start(&fleet, &gateway, api::Api::start(&fleet).await?).await?;

    // One service after another, and then all at once, as a `helm upgrade` does it.
    for (service, balancer) in services() {
        traffic.goes_on().await?;
        balancer.add(&fleet, service, 1).await?;
        fleet.stop(Process::Service(service, 0)).await?;
    }
    traffic.goes_on().await?;
    for (service, balancer) in services() {
        balancer.add(&fleet, service, 0).await?;
    }
    try_join_all(Service::ALL.map(|service| fleet.stop(Process::Service(service, 1)))).await?;

    traffic.finish().await?;
    for process in Service::ALL.into_iter().flat_map(|service| [0, 1].map(|replica| Process::Service(service, replica)))
    {
        assert!(fleet.log(process)?.contains(r#""finished":true"#), "{process} cut a call short");
    }
    Ok(())
}

#[tokio::test]
async fn a_maximum_connection_age_spreads_calls_to_a_new_replica() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, &format!("{STATUS}\nmax_connection_age = '1s'")).await?;
    let balancer = Balancer::start().await?;
    let mut config = fleet.config("gateway");
    balancer.add(&fleet, Service::Journal, 0).await?;
    config.journal_url = balancer.url.clone();
    let member = Client::connect(&config)?.member("local", "admin")?;
    let chat = member.chat(&[]).await?;
    let watch = pb::WatchEntriesRequest { conversation_id: chat.clone(), after_sequence: None, ..Default::default() };
    let mut watch = member.entries().watch_entries(watch).await?.into_inner();

    balancer.add(&fleet, Service::Journal, 1).await?;

    let second = fleet.status_of(Process::Service(Service::Journal, 1))?;
    eventually("the new replica gets a call", async || {
        member.get_self().await?;
        second.sum("rpc_server_call_duration_seconds_count", &["GetSelf"]).await
    })
    .await?;
    // A stream goes on where it began.
    member.say(&chat, "still watched").await?;
    while watch.message().await?.unwrap().entries.is_empty() {}
    Ok(())
}

#[tokio::test]
async fn peers_whose_connections_keep_being_retired_fail_no_call() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "max_connection_age = '1s'").await?;
    let admin = fleet.new_tenant().await?.admin();
    let end = Instant::now() + Duration::from_secs(5);

    // The stub does not try again, and each search asks the journal.
    let caller = async |_| {
        while Instant::now() < end {
            let request = custody_proto::retrieval::v1::SearchRequest { query: "any".into(), ..Default::default() };
            admin.searches().search(request).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..16).map(caller)).await.map(drop)
}

#[tokio::test]
async fn shutdown_ends_by_its_deadline_despite_a_silent_connection_an_open_watch_and_a_stuck_call() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "drain = '1s'").await?;
    let owner = fleet.new_tenant().await?.admin();
    let chat = owner.chat(&[]).await?;
    let _silent = TcpStream::connect(fleet.url(Service::Journal, 0)?.replace("https://", "")).await?;
    let watch = pb::WatchEntriesRequest { conversation_id: chat.clone(), after_sequence: None, ..Default::default() };
    let _unread = owner.entries().watch_entries(watch).await?;
    let mut hold = fleet.hold_chat(&chat).await?;
    let mut entries = owner.entries();
    let stuck =
        tokio::spawn(async move { entries.append_entries(entry::append(&chat, [entry::message("stuck")])).await });
    hold.blocks(1).await?;

    fleet.stop(JOURNAL).await?;

    // A process that had to be killed would not have logged this.
    assert!(fleet.log(JOURNAL)?.contains(r#""finished":false"#));
    assert_eq!(stuck.await?.refusal().reason(), None);
    Ok(())
}
