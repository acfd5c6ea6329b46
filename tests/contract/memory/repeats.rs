use custody_tests::{
    memory::*,
    run::{Kind, Read, Room, Write, allow},
    *,
};

#[tokio::test]
async fn a_writer_who_saves_the_same_memory_from_the_same_sources_gets_the_first_back() -> Result<()> {
    let project @ Project { tenant, memories, .. } = &Project::shared().await?;
    let chat = tenant.member("owner").chat(&["I like tea", "Really, tea"]).await?;
    let first = memories.save(note("Likes tea")).await?;

    let again = memories.save_memory(note("Likes tea")).await?;
    assert_eq!((again.already_saved, again.memory.unwrap().id), (true, first.id.clone()));
    let batch = memories.batch_save_memories(["Likes jam", "Likes tea", "Likes jam"].map(note).into()).await?;
    let ids = &batch.memory_ids;
    assert_eq!((batch.already_saved_count, &ids[1], &ids[2]), (2, &first.id, &ids[0]));

    let colleagues = project.joined_by("colleague").await?;
    for (writer, memory) in [
        (&memories.clone().allowing_duplicates(true), note("Likes tea")),
        (&colleagues, note("Likes tea")),
        (memories, from_entry("Likes tea", &chat, 1)),
        (memories, from_entry("Likes tea", &chat, 2)),
        (memories, Memory { tags: vec!["drinks".into()], ..note("Likes tea") }),
    ] {
        assert!(!writer.save_memory(memory).await?.already_saved);
    }
    assert!(memories.save_memory(from_entry("Likes tea", &chat, 2)).await?.already_saved);
    assert_eq!(memories.save(note("Likes tea")).await?.id, first.id);
    Ok(())
}

#[tokio::test]
async fn a_memory_that_has_changed_or_gone_is_not_given_back_and_racing_saves_make_one() -> Result<()> {
    let memories = Project::shared().await?.memories;
    let [changed, superseded, deleted] = memories.add(["one", "two", "three"]).await?;
    memories.update(Memory { text: "other words".into(), ..changed }, &["text"]).await?;
    memories.supersede(&superseded, note("newer words")).await?;
    memories.delete(&deleted.id).await?;
    assert_eq!(memories.batch_save_memories(["one", "two", "three"].map(note).into()).await?.already_saved_count, 0);

    let raced = futures::future::try_join_all((0..8).map(|_| memories.save_memory(note("raced")))).await?;
    assert_eq!(raced.iter().filter(|saved| !saved.already_saved).count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_worker_gets_only_a_workers_memory_back_and_none_that_its_room_may_not_read() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let claim = room.turn(&[allow(Kind::Memories, "", &[Read, Write])]).await?;
    owner.append(chat, [entry::message("I like tea")]).await?;
    let [members, workers] = [owner.own_memories(), claim.member().own_memories()];
    let is_repeat = async |writer: &Memories| {
        Result::<_>::Ok(writer.save_memory(from_entry("Likes tea", chat, 1)).await?.already_saved)
    };

    assert_eq!(
        [is_repeat(&members).await?, is_repeat(&workers).await?, is_repeat(&workers).await?],
        [false, false, true]
    );
    owner.share_conversation(chat, "guest", Role::Viewer).await?;
    assert_eq!([is_repeat(&workers).await?, is_repeat(&members).await?], [false, true]);
    Ok(())
}
