use custody_tests::{entry::*, *};
use futures::{StreamExt, TryStreamExt};

#[tokio::test]
async fn a_watch_resumes_from_a_sequence_and_then_follows() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["one", "two"]).await?;
    let resumed = owner.watch_entries(&chat, Some(1)).await?;
    let from_now = owner.watch_entries(&chat, None).await?;

    futures::future::try_join_all((0..20).map(|_| owner.say(&chat, "more"))).await?;

    assert_eq!(sequences(&resumed.take(21).try_collect::<Vec<_>>().await?), Vec::from_iter(2..=22));
    assert_eq!(sequences(&from_now.take(20).try_collect::<Vec<_>>().await?), Vec::from_iter(3..=22));
    assert_eq!(owner.watch_entries(&chat, Some(23)).await.refusal().metadata("field"), Some("after_sequence"));
    Ok(())
}

#[tokio::test]
async fn a_watch_sends_nothing_appended_after_the_watcher_lost_access() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    for ending in ["removal", "deletion", "suspension"] {
        let chat = owner.chat_with("guest", Role::Viewer, &[]).await?;
        let mut watch = guest.watch_entries(&chat, None).await?;
        owner.say(&chat, "in time").await?;
        assert_eq!(text(&watch.try_next().await?.unwrap()), "in time");

        match ending {
            "removal" => drop(owner.unshare_conversation(&chat, "guest").await?),
            "deletion" => owner.delete_conversation(&chat).await?,
            _ => tenant.set_suspended("guest", true).await?,
        }
        assert_eq!(owner.say(&chat, "too late").await.is_ok(), ending != "deletion");

        let expected = if ending == "suspension" { Reason::MemberSuspended } else { Reason::ConversationNotFound };
        assert_eq!(watch.try_next().await.reason(), expected, "{ending}");
    }
    Ok(())
}
