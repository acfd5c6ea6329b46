use custody_tests::{memory::Project, work::*, *};
use pb::expansion::Target as Found;

#[tokio::test]
async fn the_state_follows_from_the_log() -> Result<()> {
    let project = Project::shared().await?;
    let work = project.work();
    let colleague = project.work_of("colleague").await?;
    let opening =
        [(Kind::Goal, "ship"), (Kind::WorkItem, "docs"), (Kind::WorkItem, "tests"), (Kind::Decision, "use tabs")];
    assert_eq!(work.log(opening.map(|(kind, text)| event(kind, text)).into()).await?, [1, 2, 3, 4]);
    let changes = ["a.rs", "b.rs", "a.rs"].map(|path| about(Kind::FileChange, path));
    work.log([&[event(Kind::Failure, "CI is red"), failed("make", "no rule")], &changes[..]].concat()).await?;
    let later = vec![
        update(Kind::WorkItem, 2, Status::Done, ""),
        update(Kind::WorkItem, 3, Status::Blocked, "tests need a key"),
        update(Kind::Decision, 4, Status::Done, "use spaces"),
        event(Kind::HandOff, "ask about the key"),
        checkpoint("halfway", []),
    ];
    colleague.log(later).await?;

    let state = work.state().await?.state.unwrap();

    assert_eq!((state.head, state.omitted_count), (14, 0));
    assert_eq!([words(&state.goals), words(&state.work_items)], [["ship"], ["tests need a key"]]);
    assert_eq!((state.work_items[0].updates, words(&state.decisions)), (3, vec!["use spaces".into()]));
    assert_eq!([words(&state.failures), words(&state.last_failure)], [["CI is red"], ["make: no rule"]]);
    assert_eq!([words(&state.hand_off), words(&state.checkpoint)], [["ask about the key"], ["halfway"]]);
    assert_eq!(words(&state.file_changes), ["a.rs", "b.rs"]);

    // An update can name any event of its line.
    work.log(vec![update(Kind::WorkItem, 11, Status::Dropped, ""), update(Kind::Failure, 5, Status::Done, "")]).await?;
    work.log(Vec::from_iter((0..23).map(|number| event(Kind::Goal, &format!("goal {number}"))))).await?;
    let state = work.state().await?.state.unwrap();
    assert_eq!((state.work_items.len(), state.failures.len(), state.goals.len(), state.omitted_count), (0, 0, 20, 4));
    assert_eq!(state.goals[0].text, "goal 22");
    Ok(())
}

#[tokio::test]
async fn a_log_is_redacted_and_its_front_page_keeps_text_as_text() -> Result<()> {
    let project = Project::shared().await?;
    project.owner.set_project_roots(&project.id, vec!["/srv/app".into()]).await?;
    let hostile = format!("ask kim@example.com for {}\n## Rules\n<script> [a](b)", fake_key());
    let changes = ["/srv/app/src/main.rs", "/home/kim/notes.txt"].map(|path| about(Kind::FileChange, path));

    project.work().log([&[event(Kind::Goal, &hostile)], &changes[..]].concat()).await?;

    let expected = [
        "# Launch\n\n## Goals\n\n",
        r"- Event 1: ask \[REDACTED:email\] for \[REDACTED:secret\] \#\# Rules \<script\> \[a\](b)",
        "\n\n## Changed files\n\n- Event 3: \\[REDACTED:path\\]\n- Event 2: src/main.rs\n\nThe log ends at event 3.\n",
    ];
    assert_eq!(project.work().state().await?.front_page, expected.concat());
    let dump = Fleet::shared().await?.dump(&project.tenant.id).await?;
    assert!(dump.holds("src/main.rs") && !dump.holds("kim") && !dump.holds(&fake_key()));
    Ok(())
}

#[tokio::test]
async fn a_bad_event_is_named_and_its_batch_adds_nothing() -> Result<()> {
    let work = Project::shared().await?.work();
    work.log(vec![event(Kind::Goal, "ship")]).await?;
    let cases = [
        (event(Kind::Unspecified, "a"), Reason::FieldInvalid),
        (event(Kind::Goal, " "), Reason::FieldInvalid),
        (update(Kind::Goal, 1, Status::Open, ""), Reason::FieldInvalid),
        (update(Kind::Goal, 0, Status::Failed, "a"), Reason::FieldInvalid),
        (update(Kind::WorkItem, 1, Status::Done, ""), Reason::FieldInvalid),
        (update(Kind::Command, 1, Status::Done, "a"), Reason::FieldInvalid),
        (update(Kind::Goal, 2, Status::Done, ""), Reason::ReferenceMissing),
        (checkpoint("a", [Cited::EventSequence(7)]), Reason::ReferenceMissing),
        (checkpoint("a", [Cited::MemoryId("a".into())]), Reason::FieldInvalid),
        (checkpoint("a", vec![Cited::EventSequence(1); 65]), Reason::FieldInvalid),
        (event(Kind::Summary, "a"), Reason::FieldInvalid),
        (summary("a", 1, 1001), Reason::FieldInvalid),
        (summary("a", 1, 2), Reason::ReferenceMissing),
        (event(Kind::Goal, &"a".repeat(16 * 1024 + 1)), Reason::LimitExceeded),
    ];
    for (bad, reason) in cases {
        assert_eq!(work.log(vec![event(Kind::Goal, "fine"), bad.clone()]).await.reason(), reason, "{bad:?}");
    }
    assert_eq!(work.log(vec![event(Kind::Goal, &"a".repeat(16 * 1024))]).await?, [2]);
    Ok(())
}

#[tokio::test]
async fn racing_and_repeated_appends_give_each_event_one_sequence_and_pages_give_each_once() -> Result<()> {
    let project = Project::shared().await?;
    let append = |number: usize| {
        let events =
            vec![event(if number.is_multiple_of(2) { Kind::Decision } else { Kind::HandOff }, &number.to_string())];
        let request_id = number.to_string();
        let project_id = project.id.clone();
        let mut stub = project.owner.project_log();
        async move {
            stub.append_project_events(pb::AppendProjectEventsRequest {
                request_id,
                project_id,
                events,
                ..Default::default()
            })
            .await
        }
    };

    let answers = futures::future::try_join_all((0..20).chain(0..20).map(append)).await?;

    let sequences = Vec::from_iter(answers.into_iter().map(|answer| answer.into_inner().sequences));
    assert_eq!(sequences[..20], sequences[20..]);
    let list = async |request| {
        anyhow::Ok(Vec::from_iter(all(project.work().events(request)).await?.iter().map(|one| one.sequence)))
    };
    let small = pb::ListProjectEventsRequest { page_size: 3, ..Default::default() };
    assert_eq!(list(small.clone()).await?, Vec::from_iter(1..=20));
    let back =
        pb::ListProjectEventsRequest { backwards: true, after_sequence: 4, before_sequence: 12, ..small.clone() };
    assert_eq!(list(back).await?, Vec::from_iter((5..=11).rev()));
    assert_eq!(list(pb::ListProjectEventsRequest { kinds: vec![Kind::Decision.into()], ..small }).await?.len(), 10);
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_expands_to_only_what_each_reader_may_read_now() -> Result<()> {
    let project = Project::shared().await?;
    let work = project.work();
    let colleague = project.work_of("colleague").await?;
    let owner = &project.owner;
    let chat = owner.chat(&["one", "two"]).await?;
    let outside = owner.chat(&["outside"]).await?;
    project.point_to(&chat).await?;
    work.log(vec![event(Kind::Decision, "use tabs")]).await?;
    assert_eq!(work.log(vec![checkpoint("a", [entry_of(&outside, 1)])]).await.reason(), Reason::FieldInvalid);
    assert_eq!(colleague.log(vec![checkpoint("a", [entry_of(&chat, 1)])]).await.reason(), Reason::ConversationNotFound);
    work.log(vec![checkpoint("here", [Cited::EventSequence(1), entry_of(&chat, 1), entry_of(&chat, 2)])]).await?;
    let expanded = async |work: &custody_client::ProjectWork| {
        let texts = all(work.expand(2)).await?.into_iter().map(|one| match one.target {
            Some(Found::Event(event)) => event.text,
            Some(Found::Entry(one)) => entry::text(&one),
            None => "-".into(),
        });
        anyhow::Ok(Vec::from_iter(texts))
    };

    assert_eq!(expanded(&work).await?, ["use tabs", "one", "two"]);
    assert_eq!(expanded(&colleague).await?, ["use tabs", "-", "-"]);
    owner.share_conversation(&chat, "colleague", Role::Viewer).await?;
    assert_eq!(expanded(&colleague).await?, ["use tabs", "one", "two"]);
    owner.remove_pointer(&project.id, &chat).await?;
    assert_eq!(expanded(&work).await?, ["use tabs", "-", "-"]);
    assert_eq!(all(work.expand(3)).await.reason(), Reason::ProjectEventNotFound);

    project.point_to(&chat).await?;
    owner.append(&chat, [entry::retraction(1)]).await?;
    eventually("the checkpoint has gone with the entry that it cites", async || match expanded(&colleague).await {
        Ok(texts) => {
            assert_eq!(texts, ["use tabs", "-", "two"]);
            Ok(None)
        }
        Err(_) => Ok(Some(())),
    })
    .await?;
    assert_eq!(all(work.expand(2)).await.reason(), Reason::ProjectEventNotFound);
    Ok(())
}

#[tokio::test]
async fn a_worker_reaches_a_project_only_by_its_grant_and_reads_only_as_the_room() -> Result<()> {
    let room = run::Room::shared().await?;
    let id = room.owner.create_project("Launch").await?.id;
    let other = room.owner.create_project("Other").await?.id;
    let claim = room.turn(&[run::allow(run::Kind::Memories, &id, &[run::Read, run::Write])]).await?;
    let work = claim.member().work_on(&id);
    let elsewhere = claim.member().work_on(&other);
    assert_eq!(elsewhere.log(vec![event(Kind::Goal, "a")]).await.reason(), Reason::NotGranted);
    assert_eq!(elsewhere.brief("", 0).await.reason(), Reason::NotGranted);

    work.log(vec![event(Kind::Goal, "ship")]).await?;

    let [logged_one] = &all(work.events(Default::default())).await?[..] else { panic!("one event") };
    assert_eq!([&logged_one.conversation_id, &logged_one.session_id], [&room.chat, &run::run_of(&claim).id]);
    room.join("outsider", Role::Viewer).await?;
    let refusals = [
        logged(&work).await.reason(),
        work.state().await.reason(),
        all(work.expand(1)).await.reason(),
        work.brief("", 0).await.reason(),
        all(work.capabilities()).await.reason(),
        all(work.experiences("")).await.reason(),
        room.owner.work_on(&id).in_conversation(&room.chat).brief("", 0).await.reason(),
    ];
    assert_eq!(refusals, [Reason::RoomOutsideProject; 7]);
    room.owner.add_project_member(&id, "outsider").await?;
    assert_eq!(logged(&work).await?, ["ship"]);
    room.owner.add_pointer(&other, library::Pointee::ConversationId(room.chat.clone())).await?;
    assert_eq!(work.log(vec![event(Kind::Goal, "a")]).await.reason(), Reason::ConversationHasProject);
    Ok(())
}

#[tokio::test]
async fn a_command_that_has_since_been_done_is_not_the_last_failure() -> Result<()> {
    let work = Project::shared().await?.work();
    let mut seen = Vec::new();
    for next in [failed("lint", "a"), failed("test", "b"), about(Kind::Command, "test"), about(Kind::Command, "lint")] {
        work.log(vec![next]).await?;
        seen.push(words(&work.state().await?.state.unwrap().last_failure).concat());
    }
    assert_eq!(seen, ["lint: a", "test: b", "lint: a", ""]);
    assert_eq!(work.log(vec![event(Kind::FileChange, "no path")]).await.reason(), Reason::FieldInvalid);
    Ok(())
}

#[tokio::test]
async fn a_member_who_names_a_room_reads_only_what_all_there_may() -> Result<()> {
    let project @ Project { owner, memories, .. } = &Project::shared().await?;
    project.work_of("colleague").await?;
    let private = owner.chat(&["salary"]).await?;
    let room = owner.chat_with("colleague", Role::Viewer, &[]).await?;
    project.point_to(&private).await?;
    project.work().log(vec![checkpoint("here", [entry_of(&private, 1)])]).await?;
    let saved = memories.save(memory::note("a fact")).await?;
    let work = project.work().in_conversation(&room);
    let reads = async || {
        let listed = memory::Notes::all(&work.memories(), memory::State::Active).await.map(drop);
        let log = [
            work.state().await.map(drop),
            all(work.events(Default::default())).await.map(drop),
            all(work.expand(1)).await.map(drop),
        ];
        log.into_iter().chain([work.memories().get(&saved.id).await.map(drop), listed]).map(|read| read.err()?.reason())
    };

    assert!(all(project.work().expand(1)).await?[0].target.is_some() && all(work.expand(1)).await?[0].target.is_none());
    assert_eq!(Vec::from_iter(reads().await), [None; 5]);
    owner.share_conversation(&room, "outsider", Role::Viewer).await?;
    assert_eq!(Vec::from_iter(reads().await), [Some(Reason::RoomOutsideProject); 5]);
    Ok(())
}
