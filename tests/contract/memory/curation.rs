use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{memory::*, *};
use futures::TryStreamExt;

fn aged(text: &str, kind: Type, importance: f64, days: f64) -> Memory {
    Memory { r#type: kind.into(), importance: Some(importance), create_time: days_ago(days), ..note(text) }
}

#[tokio::test]
async fn a_memory_is_kept_for_the_longest_of_its_three_periods() -> Result<()> {
    let project = Project::new(Fleet::shared_with_s3().await?).await?;
    let by_type = [
        (Type::Conversation, 60),
        (Type::Workspace, 30),
        (Type::Repo, 45),
        (Type::Preference, 180),
        (Type::Lesson, 365),
        (Type::Episodic, 7),
        (Type::Procedural, 30),
    ];
    let bands = [(0.0, 30), (0.29, 30), (0.3, 90), (0.59, 90), (0.6, 180), (1.0, 180)];
    // With the bands at 0, each type's own period shows. With the grace at 100, so does that.
    for (banded, grace) in [(true, 7), (false, 7), (true, 100)] {
        let memories = project.another().await?;
        let mut all = Vec::new();
        if !banded || grace != 7 {
            let band = (!banded).then_some(0);
            let policy = rpb::CleanupPolicy {
                low_importance_days: band,
                medium_importance_days: band,
                high_importance_days: band,
                grace_days: Some(grace),
                ..Default::default()
            };
            memories.configure(|settings| settings.cleanup = Some(policy)).await?;
        }
        for ((kind, of_type), (importance, of_band)) in
            by_type.into_iter().flat_map(|kind| bands.map(|band| (kind, band)))
        {
            let days = f64::from(of_type.max(if banded { of_band } else { 0 }).max(grace));
            all.extend([aged("kept", kind, importance, days - 0.1), aged("due", kind, importance, days + 0.1)]);
        }
        memories.save_all(all).await?;

        assert_eq!(memories.clean_up(true, None).await?.selected_count, 42);
        assert_eq!(memories.texts(State::Active).await?, ["kept"; 42]);
    }
    Ok(())
}

#[tokio::test]
async fn clean_up_previews_is_bounded_and_audited_and_stays_in_its_project() -> Result<()> {
    let project @ Project { tenant, memories, id, .. } = &Project::new(Fleet::shared_with_s3().await?).await?;
    let other = project.another().await?;
    let colleague = project.joined_by("colleague").await?;
    let old = aged("old", Type::Episodic, 0.0, 31.0);
    other.save(old.clone()).await?;
    memories.clone().allowing_duplicates(true).save_all(vec![old; 1000]).await?;
    memories
        .save_all(vec![
            Memory { expire_time: days_ago(0.1), ..note("expired") },
            note("new"),
            aged("old", Type::Repo, 0.0, 50.0),
        ])
        .await?;
    let counts = |done: rpb::CleanUpMemoriesResponse| (done.applied, done.selected_count, done.remaining_count);

    assert_eq!(counts(colleague.clean_up(false, None).await?), (false, 1000, 2));
    assert_eq!(colleague.clean_up(true, None).await.reason(), Reason::NotTheOwner);
    for most in [0, 10_001] {
        assert_eq!(memories.clean_up(true, Some(most)).await.refusal().metadata("field"), Some("max_delete"));
    }
    let disable =
        |disabled| memories.configure(move |settings| settings.cleanup.get_or_insert_default().disabled = disabled);
    disable(true).await?;
    assert_eq!(counts(memories.clean_up(true, None).await?), (true, 0, 0));
    disable(false).await?;
    assert_eq!(counts(memories.clean_up(true, Some(3)).await?), (true, 3, 999));
    assert_eq!(counts(memories.clean_up(true, Some(10_000)).await?), (true, 999, 0));

    assert_eq!(
        [memories.texts(State::Active).await?, memories.find("old new").await?, other.find("old").await?],
        [["new"], ["new"], ["old"]]
    );
    let events =
        tenant.events(ListEventsRequest { action: Action::MemoryCleanUp.into(), ..Default::default() }, 3).await?;
    let events = Vec::from_iter(events.iter().map(|event| (&event.resource_id, event.count, event.remaining_count)));
    assert_eq!(events, [(id, 0, 0), (id, 3, 999), (id, 999, 0)]);
    Ok(())
}

#[tokio::test]
async fn duplicates_are_found_by_words_and_by_meaning_and_a_merge_keeps_their_provenance() -> Result<()> {
    let project @ Project { owner, memories, tenant, .. } = &Project::shared().await?;
    let chat = owner.chat(&["one", "two"]).await?;
    let colleague = project.joined_by("colleague").await?;
    let first = memories.save(Memory { tags: vec!["a".into()], ..from_entry("The disk was full.", &chat, 1) }).await?;
    let second = memories
        .save(Memory { tags: vec!["b".into()], importance: Some(0.9), ..from_entry("the DISK was full", &chat, 2) })
        .await?;
    let [third, lunch] = colleague.add(["The drive ran out of space.", "Lunch is at noon."]).await?;
    memories.link(link(&second, &lunch)).await.and(memories.link(link(&first, &second)).await)?;
    tenant.indexed().await?;
    let pairs = async |least| memories.duplicates(least).try_collect::<Vec<_>>().await;
    let same = pairs(None).await?;
    assert!(
        same.len() == 1 && [&first.id, &second.id].contains(&&same[0].second_id) && same[0].similarity == 1.0,
        "{same:?}"
    );
    assert_eq!(pairs(Some(0.4)).await?.len(), 3);
    assert_eq!(
        memories.merge(&[first.clone(), Memory { version: 2, ..second.clone() }], "").await.reason(),
        Reason::VersionStale
    );

    let merged = memories.merge(&[first.clone(), second.clone(), third.clone()], "The disk filled.").await?;

    let link = related(&merged, &lunch);
    assert_eq!(
        (merged.source_memory_ids, merged.source_entries),
        (vec![first.id, second.id, third.id], [first.source_entries, second.source_entries].concat())
    );
    assert_eq!((merged.tags, merged.importance, merged.writer_ids.len()), (vec!["a".into(), "b".into()], Some(0.9), 2));
    assert_eq!(
        (memories.find("disk drive").await?, memories.all(State::Superseded).await?.len()),
        (vec![merged.text], 3)
    );
    assert_eq!(memories.links(None).try_collect::<Vec<_>>().await?, [link]);
    Ok(())
}

#[tokio::test]
async fn opposites_are_no_duplicates_and_a_merge_is_kept_as_long_as_any_of_its_parts() -> Result<()> {
    let Project { owner, memories, .. } = Project::new(Fleet::shared_with_s3().await?).await?;
    let conversation_id = owner.chat(&[]).await?;
    let over = memories.save(Memory { r#type: Type::Episodic.into(), ..note("alert when x > 5") }).await?;
    let under =
        memories.save(Memory { r#type: Type::Lesson.into(), conversation_id, ..note("alert when x < 5") }).await?;
    assert_eq!(memories.duplicates(None).try_collect::<Vec<_>>().await?, []);

    let merged = memories.merge(&[over, under.clone()], "").await?;

    assert_eq!((merged.r#type(), merged.conversation_id), (Type::Lesson, under.conversation_id));
    Ok(())
}

#[tokio::test]
async fn the_recall_report_counts_searches_and_keeps_no_query() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { memories, tenant, .. } = Project::new(fleet).await?;
    memories
        .save_all(["launch", "launch party", "lunch"].map(|text| aged(text, Type::Lesson, 0.5, 40.0)).into())
        .await?;
    for query in ["launch", "party", "xylophone"] {
        memories.find(query).await?;
    }

    let report = eventually("the counts are written", async || {
        Ok(Some(memories.recall_report(0).await?).filter(|report| report.search_count == 3))
    })
    .await?;

    let expected = rpb::GetRecallReportResponse {
        search_count: 3,
        empty_count: 1,
        unmatched_count: 1,
        hit_count: 3,
        memory_count: 3,
        recalled_count: 2,
    };
    assert_eq!(report, expected);
    let idle = memories.list(State::Active, MemoryFilter { idle_since_time: days_ago(30.0), ..Default::default() });
    assert_eq!(idle.map_ok(|memory| memory.text).try_collect::<Vec<_>>().await?, ["lunch"]);
    assert!(!fleet.dump(&tenant.id).await?.holds("xylophon"));
    Ok(())
}
