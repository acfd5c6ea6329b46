use custody_tests::{entry::*, pb::entry::Content, *};
use futures::TryStreamExt;

fn list(chat: &str) -> pb::ListEntriesRequest {
    pb::ListEntriesRequest { conversation_id: chat.into(), page_size: 3, ..Default::default() }
}

#[tokio::test]
async fn entries_page_forwards_and_backwards_within_a_range() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["x"; 9]).await?;
    let cases = [
        (0, 0, false, vec![1, 2, 3, 4, 5, 6, 7, 8, 9]),
        (0, 0, true, vec![9, 8, 7, 6, 5, 4, 3, 2, 1]),
        (2, 7, false, vec![3, 4, 5, 6]),
        (2, 7, true, vec![6, 5, 4, 3]),
        (9, 0, false, vec![]),
        (i64::MAX, 1, true, vec![]),
    ];
    for (after_sequence, before_sequence, backwards, expected) in cases {
        let request = pb::ListEntriesRequest { after_sequence, before_sequence, backwards, ..list(&chat) };
        assert_eq!(sequences(&owner.list_entries(request).try_collect::<Vec<_>>().await?), expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_page_token_works_only_for_its_own_query() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["x"; 5]).await?;
    let other = owner.chat(&["y"; 5]).await?;
    let page_token = owner.entries().list_entries(list(&chat)).await?.into_inner().next_page_token;
    let next = pb::ListEntriesRequest { page_token, ..list(&chat) };

    let page = owner.entries().list_entries(next.clone()).await?.into_inner();
    assert_eq!((sequences(&page.entries), page.next_page_token.as_str()), (vec![4, 5], ""));
    for request in [
        pb::ListEntriesRequest { conversation_id: other, ..next.clone() },
        pb::ListEntriesRequest { backwards: true, ..next.clone() },
        pb::ListEntriesRequest { page_token: "made up".into(), ..next },
    ] {
        assert_eq!(owner.entries().list_entries(request).await.reason(), Reason::PageTokenInvalid);
    }
    Ok(())
}

#[tokio::test]
async fn a_hundred_entries_of_200_kib_page_through_a_default_client() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let payloads: Vec<_> = (0..100).map(|index| format!("{index:03} ").repeat(50 * 1024)).collect();
    for batch in payloads.chunks(10) {
        owner.append(&chat, Vec::from_iter(batch.iter().map(|payload| call("c", payload)))).await?;
    }

    assert!(owner.texts(&chat).await? == payloads);
    let watched = futures::StreamExt::take(owner.watch_entries(&chat, Some(0)).await?, 100);
    assert_eq!(sequences(&watched.try_collect::<Vec<_>>().await?), Vec::from_iter(1..=100));
    let context = owner.read_context(pb::ReadContextRequest { conversation_id: chat, ..Default::default() }).await?;
    assert_eq!((sequences(&context.entries), context.truncated), (Vec::from_iter(86..=100), true));
    Ok(())
}

#[tokio::test]
async fn tool_payloads_are_read_only_by_the_member_whose_turn_made_them() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let counted = pb::Entry { token_count: Some(900), ..result("c", "payroll figures") };
    guest.append(&chat, [call("c", "payroll query"), counted, message("done")]).await?;
    owner.searchable(&chat).await?;
    assert_eq!(guest.texts(&chat).await?, ["payroll query", "payroll figures", "done"]);

    let listed = owner.read(&chat).await?;
    let (Some(Content::ToolCall(seen_call)), Some(Content::ToolResult(seen_result))) =
        (&listed[0].content, &listed[1].content)
    else {
        panic!("the entries keep their kinds");
    };
    assert_eq!(listed.iter().map(text).collect::<Vec<_>>(), ["", "", "done"]);
    assert_eq!((seen_call.name.as_str(), seen_call.withheld), ("lookup", true));
    assert_eq!(
        (seen_result.status(), seen_result.withheld, listed[1].token_count),
        (pb::ToolStatus::Succeeded, true, None)
    );
    let context =
        owner.read_context(pb::ReadContextRequest { conversation_id: chat.clone(), ..Default::default() }).await?;
    assert_eq!(context.entries, listed);
    assert_eq!(owner.watch_entries(&chat, Some(0)).await?.try_next().await?.as_ref(), listed.first());
    assert!(owner.find("payroll").await?.is_empty());
    assert_eq!(owner.append(&chat, [result("c", "forged")]).await.reason(), Reason::EarlierEntryMissing);
    Ok(())
}

#[tokio::test]
async fn a_retraction_hides_an_entry_without_editing_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &["owner's"]).await?;
    guest.append(&chat, [message("a slip"), message("an insult")]).await?;
    let rows =
        format!("SELECT e FROM journal.entries e WHERE conversation_id = '{chat}' AND sequence <= 3 ORDER BY sequence");
    let before = fleet.select(&rows).await?;

    assert_eq!(guest.append(&chat, [retraction(1)]).await.reason(), Reason::NotTheAuthor);
    guest.append(&chat, [retraction(2)]).await?;
    owner.append(&chat, [retraction(3)]).await?;
    assert_eq!(owner.append(&chat, [retraction(4)]).await.reason(), Reason::EarlierEntryMissing);

    let entries = guest.read(&chat).await?;
    assert_eq!(entries.iter().map(|entry| entry.retracted).collect::<Vec<_>>(), [false, true, true, false, false]);
    assert_eq!((&entries[1].content, &entries[2].content), (&None, &None));
    assert_eq!(fleet.select(&rows).await?, before);
    Ok(())
}
