//! A worker reads as its room, by every call.

use custody_tests::{
    library::Shelves,
    memory::{Memory, Notes, State, Type, Verdict, note},
    run::{Kind, Read, Room, Write, allow},
    work::all,
    *,
};

#[tokio::test]
async fn with_a_guest_in_the_room_no_call_returns_a_projects_or_the_members_memories() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let project = owner.create_project("Launch").await?.id;
    let claim = room
        .turn(&[allow(Kind::Memories, &project, &[Read, Write]), allow(Kind::Memories, "", &[Read, Write])])
        .await?;
    let work = claim.member().work_on(&project).in_conversation(chat);
    work.cache(work::file("a.rs", "a quokka")).await?;
    let scopes =
        [(owner.project_memories(&project), work.memories()), (owner.own_memories(), claim.member().own_memories())];
    let mut saved = Vec::new();
    for (members, workers) in &scopes {
        saved.push(members.clone().allowing_duplicates(true).add(["a quokka", "a quokka"]).await?);
        assert_eq!(workers.all(State::Active).await?.len(), 2);
    }

    room.join("guest", Role::Viewer).await?;

    assert_eq!(work.fetch(work::by_path("a.rs")).await.reason(), Reason::RoomOutsideProject);
    for ((_, workers), [one, other]) in scopes.iter().zip(saved) {
        let reads = [
            workers.all(State::Active).await.reason(),
            workers.get(&one.id).await.reason(),
            all(workers.links(None)).await.reason(),
            all(workers.duplicates(None)).await.reason(),
        ];
        assert_eq!(reads, [Reason::RoomOutsideProject; 4]);
        let updated = workers.update(Memory { importance: Some(0.9), ..one }, &["importance"]).await?;
        let merged = workers.merge(&[updated.clone(), other], "").await?;
        assert_eq!([updated.text, merged.text], ["", ""]);
        assert_eq!(workers.save(note("a wombat")).await?.text, "a wombat");
    }
    Ok(())
}

#[tokio::test]
async fn a_grant_gives_a_file_or_a_chat_only_if_the_room_may_read_it_or_the_member_discloses_it() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let document = owner.document("pay.txt", "a quokka").await?;
    let private = owner.chat(&["a numbat"]).await?;
    let prompt = owner.create_item(Kind::Prompt, "Tone", "be brief").await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let granted = [allow(Kind::Document, &document.id, &[Read]), allow(Kind::Conversation, &private, &[Read])];
    let library = allow(Kind::Library, "", &[Write]);
    let claim = room.turn(&[&granted[..], &[allow(Kind::Prompt, &prompt.id, &[Read]), library]].concat()).await?;
    let worker = claim.member();

    let refused = [
        worker.content(&document.id).await.reason(),
        worker.get_item(&document.id).await.reason(),
        worker.read(&private).await.reason(),
        worker.attach(chat, &document).await.reason(),
    ];
    assert_eq!(refused, [Reason::RoomLacksAccess; 4]);
    worker.get_item(&prompt.id).await?;
    let made = worker.artifact("Chart", "a chart").await?;
    worker.attach(chat, &made).await?;
    assert_eq!(guest.content(&made.id).await?, "a chart");
    claim.complete(Default::default()).await?;

    let claim = room.turn(&granted.map(|one| pb::Allowance { disclose: true, ..one })).await?;
    assert_eq!(claim.member().content(&document.id).await?, "a quokka");
    assert_eq!(claim.member().texts(&private).await?, ["a numbat"]);
    assert_eq!(claim.member().attach(chat, &document).await.reason(), Reason::RoomLacksAccess);
    assert_eq!(guest.content(&document.id).await.reason(), Reason::ItemNotFound);

    owner.share_item(&document.id, library::member("guest")).await?;
    claim.member().attach(chat, &document).await?;
    Ok(())
}

#[tokio::test]
async fn a_lesson_that_a_worker_saves_or_rewrites_waits_for_its_member() -> Result<()> {
    let room @ Room { owner, .. } = &Room::shared().await?;
    let project = owner.create_project("Launch").await?.id;
    let claim = room
        .turn(&[allow(Kind::Memories, &project, &[Read, Write]), allow(Kind::Memories, "", &[Read, Write])])
        .await?;
    let lesson = |text| Memory { r#type: Type::Lesson.into(), ..note(text) };
    for (members, workers) in [
        (owner.project_memories(&project), claim.member().project_memories(&project)),
        (owner.own_memories(), claim.member().own_memories()),
    ] {
        let old = members.save(lesson("test first")).await?;
        let plain = workers.save(note("plain")).await?;

        let waiting = [
            workers.save(lesson("saved")).await?,
            workers.update(Memory { text: "rewritten".into(), ..old.clone() }, &["text"]).await?,
            workers.update(Memory { r#type: Type::Lesson.into(), ..plain.clone() }, &["type"]).await?,
            workers.supersede(&old, note("superseded")).await?,
            workers.merge(&[old.clone(), plain], "merged").await?,
        ];

        assert!(waiting.iter().all(|memory| memory.state() == State::Candidate));
        assert_eq!(Notes::texts(&members, State::Active).await?, ["test first", "plain"]);
        assert!(!owner.work_on(&project).brief("", 0).await?.text.contains("saved"));
        let ids = Vec::from_iter(waiting.map(|memory| memory.id));
        assert_eq!(workers.review(ids.clone(), Verdict::Approve).await.reason(), Reason::RoleNotAdmitted);
        members.review(ids[2..].to_vec(), Verdict::Reject).await?;
        assert_eq!(members.review(ids[1..2].to_vec(), Verdict::Approve).await?, 1);
        assert_eq!(Notes::texts(&members, State::Active).await?, ["plain", "rewritten"]);
        assert_eq!(members.get(&old.id).await?.successor_id, ids[1]);
        assert_eq!(members.find("first rewritten").await?, ["rewritten"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_worker_gets_its_members_tool_payloads_from_another_chat_only_if_nobody_else_listens_or_they_are_disclosed()
-> Result<()> {
    let room @ Room { owner, .. } = &Room::shared().await?;
    let other = owner.chat_with("guest", Role::Viewer, &[]).await?;
    let part = pb::Part { author_only: true, content: Some(pb::part::Content::Text("xylopart".into())) };
    let aside = pb::Message { role: pb::MessageRole::User.into(), parts: vec![part], ..Default::default() };
    owner.append(&other, [entry::call("c", "xylocall"), entry::of(pb::entry::Content::Message(aside))]).await?;
    let seen = async |disclose| -> Result<usize> {
        let claim = room.turn(&[pb::Allowance { disclose, ..allow(Kind::Conversation, &other, &[Read]) }]).await?;
        let entries = claim.member().read(&other).await?;
        claim.complete(Default::default()).await?;
        Ok(format!("{entries:?}").matches("xylo").count())
    };

    assert_eq!(seen(false).await?, 2);
    room.join("guest", Role::Viewer).await?;
    assert_eq!([seen(false).await?, seen(true).await?], [0, 2]);
    Ok(())
}
