use custody_tests::{entry::*, *};
use futures::future::join_all;

#[tokio::test]
async fn a_batch_is_appended_whole_or_not_at_all() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["one"]).await?;

    let refusal = owner.append(&chat, [message("lost"), result("no-such-call", "")]).await.refusal();
    assert_eq!(refusal.reason(), Some(Reason::EarlierEntryMissing));
    assert_eq!(refusal.metadata("field"), Some("entries[1].tool_result.call_id"));
    let appended = owner.append(&chat, [message("two"), message("three")]).await?;

    let entries = owner.read(&chat).await?;
    assert_eq!(entries.iter().map(text).collect::<Vec<_>>(), ["one", "two", "three"]);
    assert_eq!((sequences(&entries), appended.head), (vec![1, 2, 3], 3));
    assert_eq!(appended.entries[1], pb::AppendedEntry { id: entries[2].id.clone(), sequence: 3 });
    Ok(())
}

#[tokio::test]
async fn of_writers_that_expect_the_same_head_one_wins() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let request = pb::AppendEntriesRequest { expected_head: Some(0), ..append(&chat, [message("first")]) };

    let outcomes = join_all((0..10).map(|_| owner.append_entries(request.clone()))).await;

    let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.len(), 9);
    assert!(
        refusals.iter().all(|error| error.reason() == Some(Reason::HeadMoved) && error.metadata("head") == Some("1"))
    );
    assert_eq!(owner.texts(&chat).await?, ["first"]);
    Ok(())
}

#[tokio::test]
async fn a_repeat_is_authorized_again_and_returns_what_the_first_call_made() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let request = |text| pb::AppendEntriesRequest { request_id: "same".into(), ..append(&chat, [message(text)]) };

    let first = guest.append_entries(request("guest's")).await?;
    owner.append_entries(request("owner's")).await?;

    assert_eq!(guest.append_entries(request("guest's")).await?, first);
    assert_eq!(guest.append_entries(request("changed")).await.reason(), Reason::RequestIdReused);
    owner.unshare_conversation(&chat, "guest").await?;
    assert_eq!(guest.append_entries(request("guest's")).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.texts(&chat).await?, ["guest's", "owner's"]);
    Ok(())
}

#[tokio::test]
async fn an_import_key_skips_only_the_same_members_entry() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let keyed = |key: &str| pb::Entry { import_key: key.into(), ..message(key) };

    owner.append(&chat, [keyed("a"), keyed("a")]).await?;
    let again = owner.append(&chat, [keyed("a"), keyed("b")]).await?;
    guest.append(&chat, [keyed("a")]).await?;

    assert_eq!((again.entries.len(), again.entries[0].sequence), (1, 2));
    assert_eq!(owner.texts(&chat).await?, ["a", "b", "a"]);
    Ok(())
}

#[tokio::test]
async fn validation_appends_nothing() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["one"]).await?;
    let validate =
        |entry| owner.append_entries(pb::AppendEntriesRequest { validate_only: true, ..append(&chat, [entry]) });

    assert_eq!(validate(message("two")).await?.head, 1);
    assert_eq!(validate(pb::Entry::default()).await.reason(), Reason::FieldInvalid);
    assert_eq!(owner.texts(&chat).await?, ["one"]);
    Ok(())
}

#[tokio::test]
async fn concurrent_appends_share_a_commit_and_a_refused_one_fails_alone() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let stranger = tenant.member("stranger");
    let chat = owner.chat(&[]).await?;

    let appends = (0..90).map(|index| match index % 3 {
        0 => owner.append(&chat, [message("good"), message("too")]),
        1 => owner.append(&chat, [message("bad"), summary("of what is not there", 1, 1000)]),
        _ => stranger.append(&chat, [message("bad"), message("too")]),
    });
    let reasons: Vec<_> =
        join_all(appends).await.into_iter().map(|outcome| outcome.err().map(|error| error.reason())).collect();

    let expected = [None, Some(Some(Reason::EarlierEntryMissing)), Some(Some(Reason::ConversationNotFound))];
    assert_eq!(reasons, expected.repeat(30));
    assert_eq!(owner.texts(&chat).await?, ["good", "too"].repeat(30));
    let commits = format!("SELECT DISTINCT xmin::text FROM journal.entries WHERE conversation_id = '{chat}'");
    assert!(fleet.select(&commits).await?.len() < 30);
    Ok(())
}

#[tokio::test]
async fn every_kind_of_entry_comes_back_as_it_was_sent() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let chart = library::Shelves::artifact(&owner, "chart", "").await?;
    let digest = library::version(&chart).digest;
    let answer = of(pb::entry::Content::Message(pb::Message {
        parts: Vec::new(),
        attachments: vec![pb::Resource { revision: 1, digest, ..run::resource(run::Kind::Artifact, &chart.id) }],
        role: pb::MessageRole::Assistant.into(),
        speaker: "Planner".into(),
        text: "It moved to March.".into(),
        citations: vec![pb::Citation {
            title: "Plan".into(),
            uri: "https://example.com/plan".into(),
            quote: "March".into(),
        }],
        resources: vec![pb::LinkedResource {
            title: "Chart".into(),
            uri: "urn:chart".into(),
            media_type: "image/png".into(),
        }],
        answer: Some(pb::Answer {
            agent: "planner".into(),
            model: "large-1".into(),
            effort: "high".into(),
            input_tokens: 120,
            output_tokens: 7,
            visible_thinking: "The plan says March.".into(),
        }),
    }));
    let occur_time = Some(custody_proto::Timestamp { seconds: 1_700_000_000, nanos: 123_456_789 });
    let answer = pb::Entry { occur_time, token_count: Some(7), ..answer };
    let mut sent = vec![call("c", r#"{"q": "launch"}"#), result("c", "March"), answer, summary("When?", 1, 3)];

    let forged = pb::Entry { author_id: "someone else".into(), sequence: 9, retracted: true, ..sent[0].clone() };
    owner.append(&chat, [&[forged], &sent[1..]].concat()).await?;

    let read = owner.read(&chat).await?;
    let author = owner.get_self().await?.id;
    if let Some(pb::entry::Content::ToolResult(result)) = &mut sent[1].content {
        result.call_sequence = 1;
    }
    assert_eq!(read.len(), sent.len());
    for ((read, sent), sequence) in read.into_iter().zip(sent).zip(1..) {
        let id = read.id.clone();
        let create_time = Some(read.create_time.unwrap());
        assert_eq!(read, pb::Entry { id, sequence, author_id: author.clone(), create_time, ..sent });
    }
    Ok(())
}
