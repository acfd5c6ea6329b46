use custody_tests::{entry::*, *};
use futures::{TryStreamExt, future::try_join_all};

#[tokio::test]
async fn twenty_writers_on_two_replicas_each_sending_twice_leave_twenty_entries() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let replicas = [tenant.member("owner"), fleet.second_journal().await?.member(&tenant.name, "owner")?];
    let chat = replicas[0].chat(&[]).await?;

    let sendings = (0..40).map(|index| {
        let writer = format!("writer {}", index / 2);
        let request = pb::AppendEntriesRequest { request_id: writer.clone(), ..append(&chat, [message(&writer)]) };
        // Half of the writers send both copies to one replica, and half send one to each.
        replicas[if index < 20 { index / 2 % 2 } else { index % 2 }].append_entries(request)
    });
    let responses = try_join_all(sendings).await?;

    let entries = replicas[1].read(&chat).await?;
    assert_eq!(sequences(&entries), Vec::from_iter(1..=20));
    for (writer, pair) in responses.chunks(2).enumerate() {
        assert_eq!(pair[0], pair[1]);
        assert_eq!(text(&entries[pair[0].head as usize - 1]), format!("writer {writer}"));
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_follows_another_replica_with_valkey_and_without() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "service.watch_poll = '1h'").await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = fleet.second_journal().await?.member(&tenant.name, "guest")?;
    let chat = owner.chat_with("guest", Role::Viewer, &[]).await?;
    let log = fleet.log_path(Process::Service(Service::Journal, 1));
    let links = async |count| {
        let linked =
            async || Ok((std::fs::read_to_string(&log)?.matches("pass through Valkey").count() >= count).then_some(()));
        eventually("the replica is linked", linked).await
    };
    links(1).await?;
    let mut watch = guest.watch_entries(&chat, None).await?;

    // With polling put off, only Valkey can bring these.
    for _ in 0..5 {
        owner.say(&chat, "with Valkey").await?;
        let woken = eventually("the watch is woken", async || Ok(watch.try_next().await?)).await?;
        assert_eq!(text(&woken), "with Valkey");
    }
    fleet.kill(Process::Valkey).await?;
    owner.say(&chat, "without").await?;
    assert_eq!(text(&watch.try_next().await?.unwrap()), "without");
    fleet.start(Process::Valkey).await?;
    links(2).await?;

    owner.unshare_conversation(&chat, "guest").await?;
    owner.say(&chat, "too late").await?;
    assert_eq!(watch.try_next().await.reason(), Reason::ConversationNotFound);
    Ok(())
}
