use custody_tests::{entry::*, run::Room, *};
use futures::TryStreamExt;

async fn context(reader: &Member, chat: &str, branch_sequence: i64) -> custody_client::Result<Vec<i64>> {
    let request = pb::ReadContextRequest { conversation_id: chat.into(), branch_sequence, ..Default::default() };
    Ok(sequences(&reader.read_context(request).await?.entries))
}

#[tokio::test]
async fn an_edit_and_a_regenerated_answer_are_branches_of_one_gapless_journal() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    owner.append(chat, [message("q1"), answer("a1"), message("q2"), answer("a2")]).await?;
    owner.append(chat, [following(3, answer("a2 again")), message("q3")]).await?;
    assert_eq!(context(owner, chat, 0).await?, [1, 2, 3, 5, 6]);
    owner.append(chat, [following(0, message("q1 edited")), following(7, answer("a1 for it"))]).await?;

    assert_eq!(context(owner, chat, 0).await?, [7, 8]);
    assert_eq!(context(owner, chat, 4).await?, [1, 2, 3, 4]);
    assert_eq!(context(owner, chat, 6).await?, [1, 2, 3, 5, 6]);
    let parents = Vec::from_iter(owner.read(chat).await?.iter().map(|entry| entry.parent_sequence));
    assert_eq!(parents, [None, None, None, None, Some(3), None, Some(0), None]);
    let history = room
        .turn(&[])
        .await?
        .read_context(pb::ReadRunContextRequest { branch_sequence: 5, ..Default::default() })
        .await?
        .history;
    assert_eq!(sequences(&history.unwrap_or_default().entries), [1, 2, 3, 5]);

    assert_eq!(context(owner, chat, 9).await.reason(), Reason::FieldInvalid);
    assert_eq!(owner.append(chat, [following(9, message("no"))]).await.reason(), Reason::EarlierEntryMissing);
    Ok(())
}

#[tokio::test]
async fn a_branch_outlasts_its_retracted_first_entry_and_has_no_result_without_its_call() -> Result<()> {
    let Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    owner
        .append(chat, [message("q"), call("c", "{}"), following(1, answer("a")), result("c", "late"), message("next")])
        .await?;
    assert_eq!(context(owner, chat, 0).await?, [1, 3, 5]);

    owner.append(chat, [retraction(3)]).await?;
    assert_eq!(context(owner, chat, 0).await?, [1, 5]);
    Ok(())
}

#[tokio::test]
async fn the_pages_of_a_branch_do_not_change_when_another_branch_starts() -> Result<()> {
    let Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    for backwards in [false, true] {
        let head = owner.get_conversation(chat).await?.head;
        owner
            .append(
                chat,
                [
                    following(0, message("a")),
                    message("b"),
                    following(head + 1, message("c")),
                    message("d"),
                    message("e"),
                ],
            )
            .await?;
        let request = pb::ListEntriesRequest {
            conversation_id: chat.clone(),
            branch_sequence: Some(0),
            backwards,
            page_size: 1,
            ..Default::default()
        };
        let mut pages = owner.list_entries(request);
        let mut entries = Vec::from_iter(pages.try_next().await?);

        owner.append(chat, [following(0, message("afresh"))]).await?;

        entries.extend(pages.try_collect::<Vec<_>>().await?);
        assert_eq!(String::from_iter(entries.iter().map(text)), if backwards { "edca" } else { "acde" });
    }
    Ok(())
}
