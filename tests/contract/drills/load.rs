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
            .watch_entries(pb::WatchEntriesRequest { conversation_id: chat.clone(), after_sequence: None })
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
    let admitted = calls.filter(|outcome| std::future::ready(outcome.is_ok())).count().await;
    assert!(admitted > 0);
    assert_eq!(owner.read(&chat).await?.len(), admitted);
    Ok(())
}

#[tokio::test]
async fn a_tenant_over_its_rate_does_not_slow_another() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.tenant_rate = 3").await?;
    let (busy, quiet) = (fleet.new_tenant().await?.admin(), fleet.new_tenant().await?.admin());

    let calls =
        futures::future::join_all((0..100).map(async |_| busy.members().get_self(pb::GetSelfRequest {}).await)).await;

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
        let (busy, quiet) = (fleet.new_tenant().await?.admin(), fleet.new_tenant().await?.admin());
        let (flooded, calm) = (busy.chat(&[]).await?, quiet.chat(&[]).await?);
        let (hold, text) = (fleet.hold_chat(&flooded).await?, "x".repeat(bytes));
        let say = async |member: &Member, chat| member.entries().append_entries(append(chat, [message(&text)])).await;
        let mut calls: FuturesUnordered<_> = (0..callers).map(|_| say(&busy, &flooded)).collect();
        for _ in 0..callers - most {
            let shed = calls.next().await.unwrap().refusal();
            assert_eq!(shed.code(), tonic::Code::ResourceExhausted);
            assert!(shed.to_string().split([' ', ';', ',']).any(|word| word == format!("limits.{limit}")), "{shed}");
        }

        say(&quiet, &calm).await?;

        hold.commit().await?;
        let admitted = calls.filter(|outcome| std::future::ready(outcome.is_ok())).count().await;
        // The other services' long polls count as calls.
        assert!(admitted == most || bytes == 1 && admitted > 0, "{limit}: {admitted}");
        say(&busy, &flooded).await?;
    }
    Ok(())
}
