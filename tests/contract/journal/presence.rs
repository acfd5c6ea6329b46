use custody_tests::{run::Room, *};

fn doing(typing: bool, run_reference: &str) -> pb::Presence {
    pb::Presence { here: true, typing, run_reference: run_reference.into(), ..Default::default() }
}

async fn seen(reader: &Member, chat: &str) -> Result<Option<Vec<(bool, bool, String)>>> {
    let present = reader.list_presence(chat).await?;
    Ok(present.map(|all| all.into_iter().map(|one| (one.here, one.typing, one.run_reference)).collect()))
}

/// Reads presence, and retries while it is unavailable, as it is for any call in which Valkey is slow.
async fn linked(member: &Member, chat: &str) -> Result<Vec<(bool, bool, String)>> {
    eventually("presence is available", async || seen(member, chat).await).await
}

async fn set(member: &Member, chat: &str, presence: pb::Presence) -> Result<()> {
    eventually("it is set", async || Ok(member.set_presence(chat, presence.clone()).await?.then_some(()))).await
}

#[tokio::test]
async fn presence_is_seen_by_participants_alone_and_ends_with_access() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::shared().await?;
    let viewer = room.join("viewer", Role::Viewer).await?;
    let writer = room.join("writer", Role::Contributor).await?;

    set(&writer, chat, doing(true, "run_7")).await?;

    assert_eq!(linked(&viewer, chat).await?, [(true, true, "run_7".into())]);
    assert_eq!(tenant.admin().list_presence(chat).await.reason(), Reason::ConversationNotFound);
    assert_eq!(viewer.set_presence(chat, doing(true, "")).await.reason(), Reason::ParticipantRoleTooLow);
    for reference in ["a draft of my reply", &fake_key(), &"x".repeat(129)] {
        assert_eq!(owner.set_presence(chat, doing(false, reference)).await.reason(), Reason::FieldInvalid);
    }
    set(&viewer, chat, doing(false, "")).await?;
    owner.unshare_conversation(chat, "writer").await?;
    assert_eq!(linked(owner, chat).await?, [(true, false, String::new())]);
    set(&viewer, chat, Default::default()).await?;
    assert_eq!(linked(owner, chat).await?, []);
    Ok(())
}

#[tokio::test]
async fn presence_expires_leaves_nothing_anywhere_and_degrades_without_valkey() -> Result<()> {
    let fleet =
        Fleet::overriding(Service::Journal, "service.presence = { here = '4s', typing = '1s', run = '4s' }").await?;
    let Room { owner, chat, tenant, .. } = &Room::new(&fleet).await?;
    let replica = fleet.second_journal().await?.member(&tenant.name, "owner")?;
    tokio::try_join!(linked(owner, chat), linked(&replica, chat))?;
    let keys = async || Result::<_>::Ok(String::from_utf8(fleet.valkey_cli().arg("--scan").output()?.stdout)?);

    eventually("another replica sees it", async || {
        owner.set_presence(chat, doing(true, "xylorun")).await?;
        let is_seen = seen(&replica, chat).await? == Some(vec![(true, true, "xylorun".into())]);
        Ok((is_seen && keys().await?.contains("custody:presence:")).then_some(()))
    })
    .await?;
    eventually("it has expired", async || Ok((seen(owner, chat).await? == Some(vec![])).then_some(()))).await?;
    assert_eq!((keys().await?.trim(), fleet.dump(&tenant.id).await?.holds("xylorun")), ("", false));

    fleet.kill(Process::Valkey).await?;
    assert_eq!((owner.set_presence(chat, doing(true, "")).await?, seen(owner, chat).await?), (false, None));
    owner.say(chat, "still durable").await?;
    library::Shelves::document(owner, "a.txt", "still indexed").await?;
    fleet.start(Process::Valkey).await?;
    linked(owner, chat).await.map(drop)
}
