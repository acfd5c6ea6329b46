use std::{pin::pin, time::Duration};

use custody_tests::{entry::*, *};
use futures::{StreamExt, stream::FuturesUnordered};

#[tokio::test]
async fn calls_and_watches_past_their_limits_are_shed_with_a_retry_delay() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "[limits]\nin_flight = 6\nwatches = 1").await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let watch = async || {
        owner
            .entries()
            .watch_entries(pb::WatchEntriesRequest {
                conversation_id: chat.clone(),
                after_sequence: None,
                ..Default::default()
            })
            .await
    };

    let only = watch().await?;
    assert_eq!(watch().await.reason(), Reason::Overloaded);
    drop(only);
    eventually("a closed watch frees its place", async || Ok(watch().await.ok())).await?;

    let hold = fleet.hold_chat(&chat).await?;
    let say = async |_| owner.entries().append_entries(append(&chat, [message("x")])).await;
    let mut calls: FuturesUnordered<_> = (0..12).map(say).collect();
    for _ in 0..6 {
        let shed = calls.next().await.unwrap().refusal();
        assert_eq!((shed.reason(), shed.retry_delay().is_some()), (Some(Reason::Overloaded), true));
    }
    hold.commit().await?;
    let admitted = flood::successes(calls).await;
    assert!(admitted > 0);
    assert_eq!(owner.read(&chat).await?.len(), admitted);
    Ok(())
}

#[tokio::test]
async fn a_tenant_over_its_rate_does_not_slow_another() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.tenant_rate = 3").await?;
    let busy = fleet.new_tenant().await?.admin();
    let quiet = fleet.new_tenant().await?.admin();

    let calls =
        futures::future::join_all((0..100).map(async |_| busy.members().get_self(pb::GetSelfRequest {}).await)).await;

    assert!(calls.iter().flatten().count() >= 3);
    let refusal = calls.into_iter().collect::<Result<Vec<_>, _>>().refusal();
    assert_eq!((refusal.reason(), refusal.retry_delay().is_some()), (Some(Reason::RateLimited), true));
    quiet.members().get_self(pb::GetSelfRequest {}).await?;
    Ok(())
}

#[tokio::test]
async fn a_flood_of_ten_times_the_calls_or_the_bytes_is_shed_and_leaves_another_tenant_served() -> Result<()> {
    // A tenant gets three quarters of each limit.
    for (limit, value, bytes, callers, most) in
        [("in_flight", 20, 1, 200, 15), ("in_flight_bytes", 400_000, 99_000, 40, 3)]
    {
        let fleet = Fleet::overriding(Service::Journal, &format!("limits.{limit} = {value}")).await?;
        let busy = fleet.new_tenant().await?.admin();
        let quiet = fleet.new_tenant().await?.admin();
        let flooded = busy.chat(&[]).await?;
        let calm = quiet.chat(&[]).await?;
        let hold = fleet.hold_chat(&flooded).await?;
        let text = "x".repeat(bytes);
        let say = async |member: &Member, chat| member.entries().append_entries(append(chat, [message(&text)])).await;
        let mut calls: FuturesUnordered<_> = (0..callers).map(|_| say(&busy, &flooded)).collect();
        for _ in 0..callers - most {
            let shed = calls.next().await.unwrap().refusal();
            assert_eq!(shed.code(), tonic::Code::ResourceExhausted);
            assert!(shed.to_string().split([' ', ';', ',']).any(|word| word == format!("limits.{limit}")), "{shed}");
        }

        if bytes > 1 {
            let header = Some(library::header(run::Kind::Artifact, "a"));
            let data = text.clone().into();
            let upload = futures::stream::iter([pb::UploadItemRequest { header, data, last: true }]);
            assert_eq!(busy.library().upload_item(upload).await.reason(), Reason::Overloaded);
        }
        say(&quiet, &calm).await?;

        hold.commit().await?;
        let admitted = flood::successes(calls).await;
        // The other services' long polls count as calls.
        assert!(admitted == most || bytes == 1 && admitted > 0, "{limit}: {admitted}");
        say(&busy, &flooded).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_flood_of_another_service_takes_only_its_tenants_share_of_the_journal() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.in_flight = 32").await?;
    let busy = fleet.new_tenant().await?.admin();
    let quiet = fleet.new_tenant().await?.admin();
    let flooded = busy.chat(&[]).await?;
    let calm = quiet.chat(&[]).await?;
    for service in flood::BEHIND_THE_JOURNAL {
        let hold = fleet.hold("LOCK TABLE journal.members").await?;
        let mut calls: FuturesUnordered<_> = (0..48).map(|_| flood::read(service, &busy, &flooded)).collect();
        for _ in 0..24 {
            assert_eq!(calls.next().await.unwrap().reason(), Reason::Overloaded, "{service}");
        }

        let mut other = pin!(flood::read(service, &quiet, &calm));
        let early = tokio::time::timeout(Duration::from_millis(500), &mut other).await;
        assert!(early.is_err(), "{service} did not wait for the journal: {early:?}");
        hold.commit().await?;

        other.await?;
        calls.count().await;
    }
    Ok(())
}

#[tokio::test]
async fn a_flood_of_claims_leaves_an_operator_served() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.in_flight = 32").await?;
    let tenant = fleet.new_tenant().await?;
    let worker = fleet.client("worker")?.worker();
    let claim = async |_| {
        let request_id = run::new_id();
        let run_id = run::new_id();
        worker
            .claims()
            .claim_run(pb::ClaimRunRequest { request_id, tenant: tenant.name.clone(), run_id, lease: None })
            .await
    };
    let hold = fleet.hold("LOCK TABLE journal.runs").await?;
    let mut calls: FuturesUnordered<_> = (0..48).map(claim).collect();
    for _ in 0..24 {
        assert_eq!(calls.next().await.unwrap().reason(), Reason::Overloaded);
    }

    tenant.operator.tenants().list_tenants(pb::ListTenantsRequest::default()).await?;

    hold.commit().await
}

#[tokio::test]
async fn one_tenants_watches_and_unread_responses_leave_another_served() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "[limits]\nwatches = 20\nunread_bytes = 8_000_000").await?;
    let busy = fleet.new_tenant().await?.admin();
    let quiet = fleet.new_tenant().await?.admin();
    let text = "x".repeat(1_000_000);
    let long = busy.chat(&[]).await?;
    let short = quiet.chat(&[]).await?;
    busy.append(&long, vec![message(&text); 6]).await?;
    quiet.say(&short, &text).await?;
    let watch = async |member: &Member, chat: &str| {
        member
            .entries()
            .watch_entries(pb::WatchEntriesRequest {
                conversation_id: chat.into(),
                after_sequence: Some(0),
                ..Default::default()
            })
            .await
    };
    let page = async |member: &Member, chat: &str| {
        member
            .entries()
            .list_entries(pb::ListEntriesRequest { conversation_id: chat.into(), ..Default::default() })
            .await
    };

    let empty = busy.chat(&[]).await?;
    let waiting = futures::future::try_join_all((0..15).map(|_| watch(&busy, &empty))).await?;
    assert_eq!(watch(&busy, &empty).await.reason(), Reason::Overloaded);
    watch(&quiet, &short).await?;
    drop(waiting);

    let mut idlers = Vec::new();
    while idlers.len() < 8 {
        idlers.push(eventually("a watch opens", async || Ok(watch(&busy, &long).await.ok())).await?);
    }
    let shed =
        eventually("unread responses fill the tenant's share", async || Ok(page(&busy, &long).await.err())).await?;
    assert!(shed.code() == tonic::Code::ResourceExhausted && shed.message().contains("limits.unread_bytes"), "{shed}");
    assert!(fleet.log(JOURNAL)?.contains("a response was refused"));
    assert_eq!(page(&quiet, &short).await?.get_ref().entries.len(), 1);
    busy.say(&long, "small answers still come").await?;
    drop(idlers);
    eventually("closed watches free their bytes", async || Ok(page(&busy, &long).await.ok())).await.map(drop)
}
