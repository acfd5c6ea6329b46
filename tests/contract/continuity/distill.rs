use custody_tests::{memory::*, work::*, *};

#[tokio::test]
async fn a_session_is_distilled_once_into_a_short_memory_that_names_its_events() -> Result<()> {
    let project @ Project { memories, .. } = &Project::shared().await?;
    let session = run::new_id();
    let work = project.work().in_session(&session);
    let colleague = project.work_of("colleague").await?.in_session(&session);
    let events = vec![
        event(Kind::Goal, "not an activity"),
        failed("cargo test", "pool timed out"),
        about(Kind::FileChange, "src/pool.rs"),
        about(Kind::Command, "cargo test"),
        failed("make deploy", &"no key ".repeat(1000)),
        event(Kind::Decision, "keep one pool"),
    ];
    work.log(events).await?;
    work.log(Vec::from_iter((0..50).map(|number| about(Kind::ToolUse, &format!("tool{number}"))))).await?;
    project.work().log(vec![about(Kind::Command, "in no session")]).await?;
    colleague.log(vec![about(Kind::Command, "another member's")]).await?;

    let (one, other) = tokio::try_join!(work.distill(), work.distill())?;

    let [id] = &[one, other].concat()[..] else { panic!("one memory") };
    let memory = memories.get(id).await?;
    let expected = [
        &*format!("Failed: make deploy: {}no k…", "no key ".repeat(20)),
        "Failed, then fixed: cargo test: pool timed out",
        "Decided: keep one pool",
        "Changed: src/pool.rs",
        "Ran: cargo test",
        "Used: tool49; tool48; tool47; tool46; and 46 more",
    ];
    assert_eq!((memory.r#type(), &memory.text), (Type::Episodic, &expected.join("\n")));
    assert_eq!(memory.source_event_sequences, Vec::from_iter(2..=56));
    assert_eq!(memories.find("pool timed out").await?, [memory.text]);
    work.log(vec![about(Kind::Command, "later")]).await?;
    assert_eq!(memories.get(&work.distill().await?[0]).await?.text, "Ran: later");
    Ok(())
}

#[tokio::test]
async fn what_a_turn_logged_is_distilled_when_it_ends_however_it_ends() -> Result<()> {
    let room = run::Room::shared().await?;
    let id = room.owner.create_project("Launch").await?.id;
    let memories = room.owner.project_memories(&id);
    let grant = [run::allow(run::Kind::Memories, &id, &[run::Read, run::Write])];
    for (command, is_completed) in [("make one", true), ("make two", false)] {
        let before = memories.all(State::Active).await?.len();
        let claim = room.turn(&grant).await?;
        claim.member().work_on(&id).log(vec![about(Kind::Command, command)]).await?;
        room.tenant.indexed().await?;
        assert_eq!(memories.all(State::Active).await?.len(), before);
        match is_completed {
            true => claim.complete(Default::default()).await?,
            false => room.owner.cancel_run(&run::run_of(&claim).id).await?,
        };
        room.tenant.indexed().await?;
    }

    let made =
        Vec::from_iter(memories.all(State::Active).await?.into_iter().map(|one| (one.text, one.conversation_id)));
    assert_eq!(made, [("Ran: make one".into(), room.chat.clone()), ("Ran: make two".into(), room.chat.clone())]);
    Ok(())
}
