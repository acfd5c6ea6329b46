use custody_tests::{memory::*, run::*, *};
use futures::TryStreamExt;

#[tokio::test]
async fn with_no_model_words_are_found_in_any_script_case_and_spelling_of_code() -> Result<()> {
    let Project { memories, .. } = Project::new(Fleet::shared_with_s3().await?).await?;
    memories
        .add([
            "明日は東京で会議です",
            "redis缓存已经过期",
            "Café",
            "parseConfig",
            "parse_config",
            "staging uses port 6543",
        ])
        .await?;
    for (query, expected) in [
        ("会議", &["明日は東京で会議です"][..]),
        ("redis 缓存", &["redis缓存已经过期"]),
        ("cafe", &["Café"]),
        ("parse config", &["parse_config", "parseConfig"]),
        ("which port does our staging pooler use?", &["staging uses port 6543"]),
    ] {
        assert_eq!(memories.found(ask(query, SearchMode::Hybrid)).await?, expected);
    }
    let refusal = memories.search(rpb::SearchMemoriesRequest { rerank: true, ..ask("cafe", SearchMode::Hybrid) }).await;
    assert_eq!(refusal.reason(), Reason::RerankerRequired);
    Ok(())
}

#[tokio::test]
async fn a_memory_is_found_by_its_meaning_and_a_cross_encoder_orders_the_best_again() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let answer = "About 3.7 million people live in Berlin, the capital.";
    let echo = "How many people live in Berlin is a question that I wonder about.";
    memories.add(["Invoices are due on Friday.", "My puppy needs a vet.", answer, echo]).await?;
    memories.wait_until_searchable().await?;
    let first = |query| rpb::SearchMemoriesRequest { limit: 1, ..ask(query, SearchMode::Hybrid) };

    assert_eq!(memories.found(first("sick dog")).await?, ["My puppy needs a vet."]);
    let by_meaning = ask("Friday", SearchMode::Vector);
    let by_keyword = memories.find("Friday").await?;
    let by_meaning = memories.search(by_meaning).await?;
    assert_eq!((by_meaning.mode(), by_meaning.hits.len(), by_meaning.hits[0].score), (SearchMode::Vector, 4, 1.0));
    assert_eq!(by_keyword, [&*by_meaning.hits[0].text]);
    let question = ask("How many people live in Berlin?", SearchMode::Hybrid);
    let lead = async |rerank| {
        let hits = memories.search(rpb::SearchMemoriesRequest { rerank, ..question.clone() }).await?.hits;
        let score = |text| hits.iter().find(|hit| hit.text == text).unwrap().score;
        assert!(hits.len() == 4 && hits.is_sorted_by(|a, b| a.score >= b.score));
        Result::<_>::Ok(score(answer) / score(echo))
    };
    assert!(lead(true).await? > lead(false).await?);
    Ok(())
}

#[tokio::test]
async fn each_filter_narrows_a_list_and_a_search_alike() -> Result<()> {
    let Project { memories, owner, .. } = Project::shared().await?;
    let chat = owner.chat(&[]).await?;
    let tags = |tags: &[&str]| Vec::from_iter(tags.iter().map(ToString::to_string));
    let metadata = || [("repo".to_owned(), "api".to_owned())].into();
    let all = vec![
        Memory { r#type: Type::Lesson.into(), tags: tags(&["a", "b"]), ..note("launch 0") },
        Memory { importance: Some(0.9), tags: tags(&["a"]), metadata: metadata(), ..note("launch 1") },
        Memory {
            importance: Some(0.1),
            conversation_id: chat.clone(),
            create_time: days_ago(40.0),
            ..note("launch 2")
        },
        Memory { r#type: Type::Lesson.into(), expire_time: days_ago(1.0), ..note("launch 3") },
    ];
    memories.save_all(all).await?;
    memories.wait_until_searchable().await?;
    let none = MemoryFilter::default;
    for (filter, expected) in [
        (MemoryFilter { idle_since_time: days_ago(30.0), ..none() }, "2"),
        (MemoryFilter { types: vec![Type::Lesson.into(), Type::Repo.into()], ..none() }, "0"),
        (MemoryFilter { tags: tags(&["a"]), ..none() }, "01"),
        (MemoryFilter { tags: tags(&["b", "a"]), ..none() }, "0"),
        (MemoryFilter { tags: tags(&["c"]), ..none() }, ""),
        (MemoryFilter { metadata: metadata(), ..none() }, "1"),
        (MemoryFilter { min_importance: Some(0.5), ..none() }, "01"),
        (MemoryFilter { max_importance: Some(0.5), ..none() }, "02"),
        (MemoryFilter { conversation_id: chat, ..none() }, "2"),
        (MemoryFilter { start_time: days_ago(30.0), ..none() }, "01"),
        (MemoryFilter { end_time: days_ago(30.0), ..none() }, "2"),
        (none(), "012"),
    ] {
        let listed = memories.list(State::Active, filter.clone()).map_ok(|memory| memory.text).try_collect().await?;
        let found = memories
            .found(rpb::SearchMemoriesRequest { filter: Some(filter.clone()), ..ask("launch", SearchMode::Hybrid) });
        for mut texts in [listed, found.await?] {
            texts.sort();
            assert_eq!(texts.concat().replace("launch ", ""), expected, "{filter:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn expired_memories_crowd_out_no_other_and_a_list_is_paged() -> Result<()> {
    let Project { memories, owner, .. } = Project::new(Fleet::shared_with_s3().await?).await?;
    let expired = memories.save_all(vec![Memory { expire_time: days_ago(1.0), ..note("launch") }; 250]).await?;
    memories.add(["the launch is late", "b", "c"]).await?;

    assert_eq!(memories.find("launch").await?, ["the launch is late"]);
    assert_eq!(memories.get(&expired[0]).await.reason(), Reason::MemoryNotFound);
    let mut request = rpb::ListMemoriesRequest { scope: memories.scope(), page_size: 2, ..Default::default() };
    for (count, goes_on) in [(2, true), (1, false)] {
        let page = owner.memories().list_memories(request.clone()).await?.into_inner();
        assert_eq!((page.memories.len(), !page.next_page_token.is_empty()), (count, goes_on));
        request.page_token = page.next_page_token;
    }
    Ok(())
}

#[tokio::test]
async fn a_rebuild_makes_the_memories_index_again_even_from_nothing() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { memories, tenant, id, .. } = Project::new(fleet).await?;
    let [old, ..] = memories.add(["launch in March", "My puppy needs a vet."]).await?;
    memories.supersede(&old, note("launch in May")).await?;
    tenant.indexed().await?;
    let tables = ["segments WHERE scope_id", "passages WHERE scope_id", "scopes WHERE id"];
    fleet.sql(&tables.map(|rows| format!("DELETE FROM retrieval.{rows} = '{id}';")).concat()).await?;
    assert_eq!(memories.find("launch").await?, [""; 0]);

    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;

    assert_eq!(memories.find("launch").await?, ["launch in May"]);
    assert_eq!(memories.found(ask("sick dog", SearchMode::Hybrid)).await?[0], "My puppy needs a vet.");
    Ok(())
}

#[tokio::test]
async fn a_claim_uses_only_the_memories_that_it_is_granted_and_searches_them_as_its_room() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let project = owner.create_project("Launch").await?.id;
    let [ours] = owner.project_memories(&project).add(["launch, ours"]).await?;
    owner.own_memories().add(["launch, mine"]).await?;
    let in_project = || rpb::SearchRequest {
        project_id: project.clone(),
        source: rpb::SearchSource::Memories.into(),
        ..library::query("launch")
    };
    assert_eq!(room.turn(&[allow(Kind::Memories, &new_id(), &[Read])]).await.reason(), Reason::ProjectNotFound);
    let claim = room.turn(&[allow(Kind::Memories, "", &[Read])]).await?;
    assert_eq!(claim.member().project_memories(&project).get(&ours.id).await.reason(), Reason::NotGranted);
    assert_eq!(claim.member().own_memories().save(note("a")).await.reason(), Reason::NotGranted);
    assert!(claim.member().search(in_project()).await?.hits.is_empty());
    claim.complete(Default::default()).await?;

    let claim =
        room.turn(&[allow(Kind::Memories, "", &[Read]), allow(Kind::Memories, &project, &[Read, Write])]).await?;
    let worker = claim.member();
    let counts = async || {
        let as_room = rpb::SearchMemoriesRequest { room_id: chat.clone(), ..ask("launch", SearchMode::Keyword) };
        Result::<_>::Ok([
            worker.own_memories().find("launch").await?.len(),
            worker.project_memories(&project).find("launch").await?.len(),
            worker.search(in_project()).await?.hits.len(),
            owner.project_memories(&project).found(as_room).await?.len(),
        ])
    };
    assert_eq!(counts().await?, [1, 1, 1, 1]);
    owner.share_conversation(chat, "guest", Role::Viewer).await?;
    assert_eq!(counts().await?, [0, 0, 0, 0]);
    owner.add_project_member(&project, "guest").await?;
    assert_eq!(counts().await?, [0, 1, 1, 1]);

    let cited = worker.project_memories(&project).save(from_entry("asked", chat, 1)).await?;
    assert_eq!(cited.state(), State::Candidate, "a worker approved for its member");
    assert_eq!(owner.project_memories(&project).review(vec![cited.id], Verdict::Approve).await?, 1);
    Ok(())
}
