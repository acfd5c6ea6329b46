use custody_tests::{entry::*, *};

async fn window(member: &Member, chat: &str, max_entries: i32, max_tokens: i64) -> Result<(Vec<i64>, i64, bool)> {
    let context = member
        .read_context(pb::ReadContextRequest {
            conversation_id: chat.into(),
            max_entries,
            max_tokens,
            ..Default::default()
        })
        .await?;
    Ok((sequences(&context.entries), context.token_count, context.truncated))
}

#[tokio::test]
async fn a_window_never_parts_a_call_from_its_result() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["question"]).await?;
    let turn =
        [call("a", ""), call("b", ""), result("a", ""), message("meanwhile"), result("b", ""), message("answer")];
    owner.append(&chat, turn).await?;

    for (most, first) in [(1, 7), (2, 7), (3, 7), (4, 7), (5, 7), (6, 2), (7, 1), (0, 1)] {
        let (entries, _, truncated) = window(&owner, &chat, most, 0).await?;
        assert_eq!((entries, truncated), (Vec::from_iter(first..=7), first > 1), "at most {most}");
    }
    Ok(())
}

#[tokio::test]
async fn a_budget_goes_by_the_callers_counts_or_else_by_the_documented_estimate() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    owner
        .append(&chat, [pb::Entry { token_count: Some(100), ..message("x") }, message("123456789"), message("会議")])
        .await?;

    assert_eq!(window(&owner, &chat, 0, 113).await?, (vec![1, 2, 3], 100 + (4 + 3) + (4 + 2), false));
    assert_eq!(window(&owner, &chat, 0, 112).await?, (vec![2, 3], 13, true));
    assert_eq!(window(&owner, &chat, 0, 5).await?, (vec![], 0, true));
    Ok(())
}

#[tokio::test]
async fn retracting_either_half_of_a_tool_use_leaves_both_out() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["kept", "retracted"]).await?;
    owner.append(&chat, [call("a", ""), result("a", ""), call("b", ""), result("b", ""), call("pending", "")]).await?;
    owner.append(&chat, [retraction(2), retraction(3), retraction(6)]).await?;

    assert_eq!(window(&owner, &chat, 2, 0).await?.0, [1, 7]);
    Ok(())
}

#[tokio::test]
async fn a_window_reaches_back_across_many_reads() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&["before"]).await?;
    owner
        .append(&chat, [vec![call("slow", "")], vec![summary("", 1, 1); 300], vec![result("slow", "")]].concat())
        .await?;

    assert_eq!(window(&owner, &chat, 302, 0).await?.0, Vec::from_iter(2..=303));
    assert_eq!(window(&owner, &chat, 301, 0).await?, (vec![], 0, true));
    Ok(())
}
