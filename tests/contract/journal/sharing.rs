use custody_tests::{entry::*, *};
use futures::TryStreamExt;

async fn listed(member: &Member) -> Result<Vec<String>> {
    Ok(member.list_conversations().map_ok(|conversation| conversation.id).try_collect().await?)
}

#[tokio::test]
async fn a_share_gives_the_history_and_a_role_bounds_what_follows() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Unspecified, &["from before the share"]).await?;

    assert_eq!(guest.texts(&chat).await?, ["from before the share"]);
    assert_eq!(guest.say(&chat, "as a viewer").await.reason(), Reason::ParticipantRoleTooLow);
    owner.share_conversation(&chat, "guest", Role::Contributor).await?;
    assert_eq!(owner.share_conversation(&chat, "guest", Role::Unspecified).await?.role(), Role::Contributor);
    guest.say(&chat, "as a contributor").await?;
    for reason in [
        guest.rename_conversation(&chat, "Mine").await.reason(),
        guest.share_conversation(&chat, "another", Role::Viewer).await.reason(),
        guest.unshare_conversation(&chat, "owner").await.reason(),
        guest.delete_conversation(&chat).await.reason(),
    ] {
        assert_eq!(reason, Reason::ParticipantRoleTooLow);
    }

    assert_eq!(owner.texts(&chat).await?, ["from before the share", "as a contributor"]);
    assert_eq!(guest.get_conversation(&chat).await?.title, "A chat");
    let mut participants: Vec<_> =
        guest.list_participants(&chat).map_ok(|one| (one.role(), one.subject)).try_collect().await?;
    participants.sort();
    assert_eq!(participants, [(Role::Contributor, "guest".into()), (Role::Owner, "owner".into())]);
    Ok(())
}

#[tokio::test]
async fn removal_leaving_and_deletion_end_access_at_once_and_rewrite_nothing() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let missing = guest.read(&uuid::Uuid::new_v4().to_string()).await.refusal();
    for ending in ["removal", "leaving", "deletion"] {
        let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
        guest.say(&chat, "the launch moved to March").await?;
        guest.searchable(&chat).await?;
        assert_eq!((listed(&guest).await?, guest.find("launch").await?.len()), (vec![chat.clone()], 1));
        let rows = format!("SELECT e FROM journal.entries e WHERE conversation_id = '{chat}'");
        let before = fleet.select(&rows).await?;

        match ending {
            "removal" => drop(owner.unshare_conversation(&chat, "guest").await?),
            "leaving" => guest.leave_conversation(&chat).await?,
            _ => owner.delete_conversation(&chat).await?,
        }

        let hidden = guest.read(&chat).await.refusal();
        assert_eq!((hidden.reason(), hidden.to_string()), (missing.reason(), missing.to_string()), "{ending}");
        assert_eq!(guest.say(&chat, "more").await.reason(), Reason::ConversationNotFound);
        assert!(listed(&guest).await?.is_empty() && guest.find("launch").await?.is_empty());
        assert_eq!(owner.read(&chat).await.is_ok(), ending != "deletion");
        assert_eq!(fleet.select(&rows).await?, before);
    }
    Ok(())
}

#[tokio::test]
async fn a_write_that_waited_behind_a_revocation_is_refused() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let mut hold = fleet.hold_chat(&chat).await?;

    let revocation = tokio::spawn({
        let owner = owner.clone();
        let chat = chat.clone();
        async move { owner.unshare_conversation(&chat, "guest").await }
    });
    hold.blocks(1).await?;
    let (write, released) = tokio::join!(guest.append(&chat, [message("too late")]), async {
        hold.blocks(2).await?;
        hold.commit().await
    });

    released?;
    assert!(revocation.await??.is_some());
    assert_eq!(write.reason(), Reason::ConversationNotFound);
    assert!(owner.read(&chat).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_owner_stays_the_owner() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;

    assert_eq!(owner.leave_conversation(&chat).await.reason(), Reason::OwnerIsFixed);
    assert_eq!(owner.unshare_conversation(&chat, "owner").await.reason(), Reason::OwnerIsFixed);
    assert_eq!(owner.share_conversation(&chat, "owner", Role::Viewer).await.reason(), Reason::OwnerIsFixed);
    assert_eq!(owner.share_conversation(&chat, "guest", Role::Owner).await.reason(), Reason::FieldInvalid);
    assert_eq!(owner.get_conversation(&chat).await?.caller_role(), Role::Owner);
    Ok(())
}

#[tokio::test]
async fn a_repeated_request_changes_nothing_a_second_time() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let mut calls = owner.conversations();
    let request_id = || "one id for every RPC".to_owned();
    let create =
        pb::CreateConversationRequest { request_id: request_id(), title: "First".into(), ..Default::default() };
    let chat = calls.create_conversation(create.clone()).await?.into_inner().conversation.unwrap().id;
    let id = || chat.clone();
    let subject = || "guest".to_owned();
    let rename =
        pb::RenameConversationRequest { request_id: request_id(), conversation_id: id(), title: "Second".into() };
    let share =
        pb::ShareConversationRequest { request_id: request_id(), conversation_id: id(), subject: subject(), role: 0 };
    let unshare =
        pb::UnshareConversationRequest { request_id: request_id(), conversation_id: id(), subject: subject() };
    let leave = pb::LeaveConversationRequest { request_id: request_id(), conversation_id: id() };
    let delete = pb::DeleteConversationRequest { request_id: request_id(), conversation_id: id() };

    calls.create_conversation(create.clone()).await?;
    assert_eq!(listed(&owner).await?, [id()]);

    calls.rename_conversation(rename.clone()).await?;
    owner.rename_conversation(&chat, "Third").await?;
    calls.rename_conversation(rename).await?;
    assert_eq!(owner.get_conversation(&chat).await?.title, "Third");

    let shared = calls.share_conversation(share.clone()).await?.into_inner();
    let unshared = calls.unshare_conversation(unshare.clone()).await?.into_inner();
    assert_eq!(calls.share_conversation(share).await?.into_inner(), shared);
    assert!(listed(&guest).await?.is_empty());

    owner.share_conversation(&chat, "guest", Role::Viewer).await?;
    assert_eq!(calls.unshare_conversation(unshare).await?.into_inner(), unshared);
    for _ in 0..2 {
        guest.conversations().leave_conversation(leave.clone()).await?;
    }
    for _ in 0..2 {
        calls.delete_conversation(delete.clone()).await?;
    }
    assert_eq!(calls.create_conversation(create).await.reason(), Reason::ConversationNotFound);
    Ok(())
}

#[tokio::test]
async fn conversations_and_participants_come_in_pages() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let mut chats = Vec::new();
    for _ in 0..101 {
        chats.insert(0, owner.chat(&[]).await?);
    }
    for guest in 0..100 {
        owner.share_conversation(&chats[0], &format!("guest {guest}"), Role::Viewer).await?;
    }

    assert_eq!(listed(&owner).await?, chats);
    let subjects: std::collections::HashSet<_> =
        owner.list_participants(&chats[0]).map_ok(|one| one.subject).try_collect().await?;
    assert_eq!(subjects.len(), 101);
    Ok(())
}
