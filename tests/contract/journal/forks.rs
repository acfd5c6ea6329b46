use custody_client::snapshot::{Parent, RestoreOptions, SaveOptions, Which};
use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{
    entry::*,
    library::Shelves,
    memory::{Project, State, from_entry},
    order::{Fate, count},
    run::{Kind, Room, resource},
    *,
};

async fn fork_at(member: &Member, chat: &str, branch_sequence: i64) -> custody_client::Result<String> {
    let request = pb::ForkConversationRequest { conversation_id: chat.into(), branch_sequence, ..Default::default() };
    Ok(member.fork_conversation(request).await?.id)
}

async fn fork(member: &Member, chat: &str) -> custody_client::Result<String> {
    fork_at(member, chat, 0).await
}

#[tokio::test]
async fn a_fork_copies_one_branch_with_its_authors_attachments_and_tool_pairs() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let picture = guest.document("picture.txt", "a heron").await?;
    owner.append(chat, [message("oops"), message("plover"), answer("first try")]).await?;
    guest
        .append(
            chat,
            [
                following(2, call("c", "xyloarguments")),
                result("c", "xylooutput"),
                attaching(resource(Kind::Document, &picture.id)),
            ],
        )
        .await?;
    owner
        .append(
            chat,
            [
                call("d", "{}"),
                result("d", "gone"),
                retraction(1),
                retraction(8),
                summary_at("so far", 2, 2, 10),
                message("last"),
            ],
        )
        .await?;

    let copy = fork(owner, chat).await?;

    let entries = owner.read(&copy).await?;
    let originals = owner.read(chat).await?;
    assert_eq!(sequences(&entries), [1, 2, 3, 4, 5]);
    assert_eq!(Vec::from_iter(entries.iter().map(text)), ["plover", "", "", "", "last"]);
    for (copy, original) in entries.iter().zip([1, 3, 4, 5, 11].map(|at| &originals[at])) {
        assert_eq!((&copy.author_id, copy.create_time), (&original.author_id, original.create_time));
    }
    assert!(
        matches!(&entries[2].content, Some(pb::entry::Content::ToolResult(result)) if result.call_sequence == 2 && result.withheld)
    );
    assert_eq!(guest.read(&copy).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.texts(&fork_at(owner, chat, 3).await?).await?, ["plover", "first try"]);

    // The owner's own fork stands alone.
    owner.delete_conversation(chat).await?;
    owner.share_conversation(&copy, "outsider", Role::Viewer).await?;
    let outsider = room.tenant.member("outsider");
    outsider.searchable(&copy).await?;
    assert_eq!(outsider.find("plover").await?, ["plover"]);
    outsider.get_item(&picture.id).await?;
    Ok(())
}

#[tokio::test]
async fn a_participants_fork_gives_nobody_access_that_the_owner_did_not_give() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    owner.say(chat, "plover").await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let friend = room.join("friend", Role::Viewer).await?;
    let copy = fork(&guest, chat).await?;
    let again = fork(&guest, &copy).await?;
    for id in [&copy, &again] {
        assert_eq!(&guest.get_conversation(id).await?.bound_conversation_id, chat);
        assert_eq!(guest.share_conversation(id, "outsider", Role::Viewer).await.reason(), Reason::ForkIsBound);
        guest.share_conversation(id, "friend", Role::Viewer).await?;
    }
    let friends = fork(&friend, &copy).await?;
    guest.say(&copy, "my own turn").await?;
    assert_eq!(owner.read(&copy).await.reason(), Reason::ConversationNotFound);

    owner.unshare_conversation(chat, "friend").await?;
    for id in [&copy, &again, &friends] {
        assert_eq!(friend.read(id).await.reason(), Reason::ConversationNotFound);
    }
    assert_eq!(guest.texts(&copy).await?, ["plover", "my own turn"]);

    guest.searchable(&copy).await?;
    assert!(!guest.find("plover").await?.is_empty());
    owner.delete_conversation(chat).await?;
    assert_eq!(guest.read(&again).await.reason(), Reason::ConversationNotFound);
    assert_eq!(guest.find("plover").await?, [""; 0]);
    // The source and its three forks are deleted. The friend lost the source and two forks.
    for (action, count) in [(Action::ConversationDelete, 4), (Action::ConversationUnshare, 3)] {
        let filter = ListEventsRequest { action: action.into(), ..Default::default() };
        assert_eq!(room.tenant.events(filter, count).await?.len(), count);
    }
    Ok(())
}

#[tokio::test]
async fn a_participants_fork_publishes_nothing_to_a_project_without_the_sources_owner() -> Result<()> {
    let project @ Project { tenant, owner, .. } = &Project::shared().await?;
    let guests = project.joined_by("guest").await?;
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    guest.say(&chat, "we slip").await?;
    let copy = fork(&guest, &fork(&guest, &chat).await?).await?;
    guest.say(&copy, "my own turn").await?;

    assert_eq!(guests.save(from_entry("copied", &copy, 1)).await?.state(), State::Candidate);
    assert_eq!(guests.save(from_entry("own", &copy, 2)).await?.state(), State::Active);

    project.point_to(&chat).await?;
    let another = guest.project_memories(&guest.create_project("Another").await?.id);
    assert_eq!(another.save(from_entry("own", &copy, 2)).await.reason(), Reason::ConversationHasProject);
    Ok(())
}

#[tokio::test]
async fn a_retraction_reaches_every_copy_and_one_in_a_fork_leaves_the_source() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Contributor).await?;
    guest.say(chat, "plover").await?;
    owner.say(chat, "heron").await?;
    let copy = fork(owner, chat).await?;
    let again = fork(owner, &copy).await?;
    owner.searchable(&again).await?;

    guest.append(chat, [retraction(1)]).await?;
    owner.append(&copy, [retraction(2)]).await?;

    assert_eq!(owner.texts(chat).await?, ["", "heron", ""]);
    for id in [&copy, &again] {
        assert_eq!(owner.texts(id).await?, [""; 4]);
    }
    assert_eq!(owner.find("plover").await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn erasing_an_author_an_entry_or_the_source_reaches_its_forks() -> Result<()> {
    let room @ Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    room.join("guest", Role::Contributor).await?.say(chat, "xyloguest").await?;
    owner.append(chat, [message("xyloentry"), message("xylorest")]).await?;
    let between = fork(owner, chat).await?;
    let copy = fork(owner, &between).await?;
    owner.say(&copy, "only here").await?;
    owner.searchable(&copy).await?;

    let steps = [
        (order::subject("guest"), "xyloguest"),
        (order::entries(chat, &[2]), "xyloentry"),
        (order::conversation(chat), "xylorest"),
    ];
    for (target, canary) in steps {
        assert!(owner.texts(&copy).await?.contains(&canary.into()));
        let plan = tenant.plan(target).await?;
        assert_eq!(count(&plan.planned, "copies", Fate::LostToOthers), if canary == "xyloguest" { 0 } else { 2 });
        tenant.apply(&plan).await?;
        assert!(!fleet.dump(&tenant.id).await?.holds(canary), "{canary}");
    }
    assert_eq!(owner.texts(&copy).await?, ["", "", "", "only here"]);
    Ok(())
}

#[tokio::test]
async fn a_fork_can_take_the_members_own_workspace_along() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let folder = tempfile::tempdir()?;
    let [saved, restored] = ["saved", "restored"].map(|name| folder.path().join(name));
    std::fs::create_dir(&saved)?;
    std::fs::write(saved.join("notes.txt"), "plover")?;
    owner.workspace(chat).save(&saved, SaveOptions::new(Parent::None)).await?;

    let copy = fork(owner, chat).await?;
    owner.workspace(chat).copy_to(Which::Latest, &copy, Some(0)).await?;
    owner.workspace(chat).delete_all().await?;

    owner.workspace(&copy).restore(Which::Latest, &restored, RestoreOptions::default()).await?;
    assert_eq!(std::fs::read_to_string(restored.join("notes.txt"))?, "plover");
    let guests = fork(&guest, chat).await?;
    assert_eq!(
        guest.workspace(&copy).copy_to(Which::Latest, &guests, None).await.reason(),
        Reason::ConversationNotFound
    );
    Ok(())
}
