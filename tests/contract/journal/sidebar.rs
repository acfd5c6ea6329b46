use custody_tests::{library::Pointee, *};
use futures::TryStreamExt;

fn recent() -> pb::ListConversationsRequest {
    pb::ListConversationsRequest { order: pb::ConversationOrder::Activity.into(), page_size: 2, ..Default::default() }
}

async fn titles(member: &Member, request: pb::ListConversationsRequest) -> Result<Vec<String>> {
    Ok(member.find_conversations(request).map_ok(|chat| chat.title).try_collect().await?)
}

fn labels(key: &str, value: &str) -> std::collections::BTreeMap<String, String> {
    [(key.into(), value.into())].into()
}

async fn create(member: &Member, title: &str, external_id: &str) -> custody_client::Result<pb::Conversation> {
    let request =
        pb::CreateConversationRequest { title: title.into(), external_id: external_id.into(), ..Default::default() };
    member.get_or_create_conversation(request).await
}

#[tokio::test]
async fn each_participant_sees_the_latest_activity_first_under_their_own_marks() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let mut chats = Vec::new();
    for title in ["a", "b", "c", "d"] {
        chats.push(owner.create_conversation(title).await?.id);
    }
    for chat in &chats[..2] {
        owner.share_conversation(chat, "guest", Role::Viewer).await?;
    }
    for at in [2, 0, 0, 1, 0] {
        owner.say(&chats[at], "hello").await?;
    }
    assert_eq!(titles(&owner, recent()).await?, ["a", "b", "c", "d"]);
    assert_eq!(titles(&owner, Default::default()).await?, ["d", "c", "b", "a"]);

    let marked =
        |at: usize| pb::Conversation { id: chats[at].clone(), archived: true, pinned: true, ..Default::default() };
    owner.update_conversation(marked(1), &["archived"]).await?;
    owner.update_conversation(marked(2), &["pinned"]).await?;
    assert!(guest.update_conversation(marked(0), &["archived"]).await?.archived);
    assert_eq!(
        guest.update_conversation(marked(0), &["pinned", "metadata"]).await.reason(),
        Reason::ParticipantRoleTooLow
    );
    owner.delete_conversation(&chats[3]).await?;

    let only = |archived, pinned| pb::ListConversationsRequest { archived, pinned, ..recent() };
    assert_eq!(titles(&owner, recent()).await?, ["a", "b", "c"]);
    assert_eq!(titles(&owner, only(Some(false), None)).await?, ["a", "c"]);
    assert_eq!(titles(&owner, only(Some(false), Some(true))).await?, ["c"]);
    assert_eq!(titles(&owner, pb::ListConversationsRequest { order: 0, ..only(None, Some(false)) }).await?, ["b", "a"]);
    assert_eq!(titles(&guest, only(None, Some(false))).await?, ["a", "b"]);
    assert_eq!(titles(&guest, only(Some(true), None)).await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_list_is_filtered_by_metadata_project_and_title_words() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let project = owner.create_project("Birds").await?.id;
    for (title, team) in
        [("Été à PARIS", "red"), ("Launch plan (v2.*)", "red"), ("Plan Οδός", "blue"), ("発売の計画", "blue")]
    {
        let id = owner.create_conversation(title).await?.id;
        owner
            .update_conversation(
                pb::Conversation { id: id.clone(), metadata: labels("team", team), ..Default::default() },
                &["metadata"],
            )
            .await?;
        if team == "blue" {
            owner.add_pointer(&project, Pointee::ConversationId(id)).await?;
        }
    }
    let titled = |words: &str| pb::ListConversationsRequest { title_words: words.into(), ..recent() };

    assert_eq!(titles(&owner, titled("paris éT")).await?, ["Été à PARIS"]);
    assert_eq!(titles(&owner, titled("PLAN")).await?, ["Plan Οδός", "Launch plan (v2.*)"]);
    assert_eq!(titles(&owner, titled("ΟΔΌΣ")).await?, ["Plan Οδός"]);
    assert_eq!(titles(&owner, titled(".*)")).await?, ["Launch plan (v2.*)"]);
    assert_eq!(titles(&owner, titled("計画")).await?, ["発売の計画"]);
    assert_eq!(titles(&owner, titled("\0")).await?, [""; 0]);
    assert_eq!(
        titles(&owner, pb::ListConversationsRequest { metadata: labels("team", "red"), ..titled("plan") }).await?,
        ["Launch plan (v2.*)"]
    );
    let in_project = pb::ListConversationsRequest { project_id: project, page_size: 1, ..recent() };
    assert_eq!(titles(&owner, in_project).await?, ["発売の計画", "Plan Οδός"]);
    Ok(())
}

#[tokio::test]
async fn an_external_id_names_one_conversation_of_one_member_until_it_is_deleted() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let id = "kim@example.com/thread\0 1";
    let get = async |member: &Member| {
        let request = pb::GetConversationRequest { external_id: id.into(), ..Default::default() };
        member
            .conversations()
            .get_conversation(request)
            .await
            .map(|got| got.into_inner().conversation.unwrap_or_default())
    };
    assert_eq!(get(&owner).await.reason(), Reason::ConversationNotFound);

    let made = futures::future::try_join_all((0..8).map(|_| create(&owner, "first", id))).await?;
    let chat = &made[0];
    assert!(made.iter().all(|one| one == chat && one.external_id == id));
    assert_eq!((&create(&owner, "second", id).await?, &get(&owner).await?), (chat, chat));

    owner.share_conversation(&chat.id, "guest", Role::Viewer).await?;
    assert_eq!(guest.get_conversation(&chat.id).await?.external_id, "");
    assert_ne!(create(&guest, "theirs", id).await?.id, chat.id);
    let fork =
        pb::ForkConversationRequest { conversation_id: chat.id.clone(), external_id: id.into(), ..Default::default() };
    assert_eq!(owner.fork_conversation(fork).await.reason(), Reason::ExternalIdTaken);
    assert_eq!(create(&owner, "", &fake_key()).await.reason(), Reason::FieldInvalid);

    owner.delete_conversation(&chat.id).await?;
    assert_eq!(create(&owner, "third", id).await?.title, "third");
    Ok(())
}

#[tokio::test]
async fn an_erased_owners_metadata_does_not_pass_on_with_the_room() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let request = pb::CreateConversationRequest {
        metadata: labels("topic", "xylotopic"),
        external_id: "xyloid".into(),
        ..Default::default()
    };
    let chat = owner.get_or_create_conversation(request).await?.id;
    owner.share_conversation(&chat, "guest", Role::Contributor).await?;
    assert_eq!(tenant.member("guest").get_conversation(&chat).await?.metadata, labels("topic", "xylotopic"));

    tenant.erase(order::subject("owner")).await?;

    assert!(tenant.member("guest").get_conversation(&chat).await?.metadata.is_empty());
    assert!(!fleet.dump(&tenant.id).await?.holds("xylo"));
    Ok(())
}

#[tokio::test]
async fn the_order_is_the_same_before_and_after_the_job_has_stored_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let mut chats = Vec::new();
    for title in ["a", "b", "c", "d", "e"] {
        chats.push(create(&owner, title, title).await?.id);
    }
    for at in [0, 3, 1, 0] {
        owner.say(&chats[at], "hello").await?;
    }
    owner.rename_conversation(&chats[3], "D").await?;
    assert_eq!(titles(&owner, recent()).await?, ["a", "b", "D", "e", "c"]);

    let busy = format!("tenant_id = '{}' AND busy_time IS NOT NULL", tenant.id);
    fleet.sql(&format!("UPDATE journal.grants SET busy_time = now() - interval '1 minute' WHERE {busy}")).await?;
    let left = format!("SELECT id::text FROM journal.grants WHERE {busy}");
    eventually("no row is busy", async || Ok(fleet.select(&left).await?.is_empty().then_some(()))).await?;
    assert_eq!(titles(&owner, recent()).await?, ["a", "b", "D", "e", "c"]);

    owner.say(&chats[3], "again").await?;
    assert_eq!(titles(&owner, recent()).await?, ["D", "a", "b", "e", "c"]);
    assert_eq!(create(&owner, "", "d").await?.id, chats[3]);
    Ok(())
}
