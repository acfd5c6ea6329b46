use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{memory::*, *};
use futures::TryStreamExt;

#[tokio::test]
async fn a_memory_comes_back_as_it_was_saved_less_its_secrets_and_personal_data() -> Result<()> {
    let Project { owner, id, memories, tenant } = Project::shared().await?;
    owner.set_project_roots(&id, vec!["/home/kim/app".into()]).await?;
    let given = Memory {
        title: "Ask kim@example.com".into(),
        r#type: Type::Repo.into(),
        importance: Some(0.0),
        tags: ["a", " a", "203.0.113.7", "'{\"}"].map(String::from).into(),
        metadata: [("password", "x y"), ("kim@example.com", "1"), ("lee@example.com", "2")]
            .map(|(k, v)| (k.into(), v.into()))
            .into(),
        ..note("語\0 /home/kim/app/src/main.rs, not /home/kim/notes.txt")
    };

    let saved = memories.save(given).await?;

    assert_eq!((&*saved.title, &*saved.text), ("Ask [REDACTED:email]", "語\0 src/main.rs, not [REDACTED:path]"));
    assert_eq!(saved.tags, ["a", "[REDACTED:ip]", "'{\"}"]);
    assert_eq!(Vec::from_iter(saved.metadata.values()), ["1", "2", "[REDACTED:secret]"]);
    assert_eq!(
        (saved.r#type(), saved.importance, saved.version, saved.state()),
        (Type::Repo, Some(0.0), 1, State::Active)
    );
    assert_eq!((memories.get(&saved.id).await?, saved.writer_ids.clone()), (saved, vec![owner.get_self().await?.id]));
    assert!(!Fleet::shared().await?.dump(&tenant.id).await?.holds("example.com"));
    let [plain] = memories.add(["plain"]).await?;
    assert_eq!((plain.r#type(), plain.importance), (Type::Conversation, Some(0.5)));
    Ok(())
}

#[tokio::test]
async fn a_batch_is_saved_whole_once_or_not_at_all() -> Result<()> {
    let Project { owner, memories, .. } = Project::shared().await?;
    for (bad, field) in [
        (note(" "), "text"),
        (note(&"x".repeat(16_385)), "text"),
        (Memory { importance: Some(f64::NAN), ..note("a") }, "importance"),
        (Memory { r#type: 8, ..note("a") }, "type"),
        (Memory { title: "a\nb".into(), ..note("a") }, "title"),
        (Memory { tags: vec!["a".into(); 33], ..note("a") }, "tags"),
        (Memory { metadata: [("a".into(), "\0".into())].into(), ..note("a") }, "metadata"),
    ] {
        let refusal = memories.save_all(vec![note("good"), bad]).await.refusal();
        assert_eq!(refusal.metadata("field"), Some(&*format!("memories[1].{field}")));
    }
    let tagged = Memory { metadata: (0..20).map(|n| (n.to_string(), String::new())).collect(), ..note("two") };
    let request = rpb::BatchSaveMemoriesRequest {
        allow_duplicates: true,
        request_id: "once".into(),
        scope: memories.scope(),
        memories: vec![note("one"), tagged],
    };

    let first = owner.memories().batch_save_memories(request.clone()).await?.into_inner();

    assert_eq!(owner.memories().batch_save_memories(request.clone()).await?.into_inner(), first);
    let other = rpb::BatchSaveMemoriesRequest { memories: vec![note("three")], ..request };
    assert_eq!(owner.memories().batch_save_memories(other).await.reason(), Reason::RequestIdReused);
    assert_eq!(memories.texts(State::Active).await?, ["one", "two"]);
    Ok(())
}

#[tokio::test]
async fn a_search_or_a_list_stays_in_its_scope_even_when_it_finds_nothing() -> Result<()> {
    let project @ Project { tenant, owner, memories, id } = &Project::shared().await?;
    let other = project.another().await?;
    let own = owner.own_memories();
    let colleague = project.joined_by("colleague").await?;
    let [secret] = own.add(["launch, mine"]).await?;
    other.add(["launch, other"]).await?;
    tenant.indexed().await?;
    for mode in [SearchMode::Keyword, SearchMode::Hybrid] {
        assert_eq!(
            (memories.found(ask("launch", mode)).await?, memories.texts(State::Active).await?),
            (vec![], vec![])
        );
    }

    memories.add(["launch, ours"]).await?;

    for (scope, text) in
        [(memories, "launch, ours"), (&colleague, "launch, ours"), (&other, "launch, other"), (&own, "launch, mine")]
    {
        assert_eq!([scope.find("launch").await?, scope.texts(State::Active).await?], [[text]; 2]);
    }
    let in_project = rpb::SearchRequest { project_id: id.clone(), ..library::query("launch") };
    assert_eq!(
        (library::Shelves::found(owner, in_project).await?, owner.find("launch").await?),
        (vec!["launch, ours".into()], vec![])
    );
    assert_eq!(memories.get(&secret.id).await.reason(), Reason::MemoryNotFound);
    assert_eq!(tenant.admin().own_memories().get(&secret.id).await.reason(), Reason::MemoryNotFound);
    assert_eq!(
        tenant.admin().project_memories(&secret.writer_ids[0]).get(&secret.id).await.reason(),
        Reason::ProjectNotFound
    );
    owner.remove_project_member(id, "colleague").await?;
    assert_eq!(colleague.find("launch").await.reason(), Reason::ProjectNotFound);
    for scope in [
        None,
        Some(rpb::MemoryScope::default()),
        Some(rpb::MemoryScope { scope: Some(rpb::memory_scope::Scope::Own(false)) }),
    ] {
        let search = owner
            .memories()
            .search_memories(rpb::SearchMemoriesRequest { scope, ..ask("launch", SearchMode::Keyword) })
            .await;
        assert_eq!(search.refusal().metadata("field"), Some("scope"));
    }
    Ok(())
}

#[tokio::test]
async fn a_write_is_refused_if_its_conversation_belongs_to_another_project() -> Result<()> {
    let project @ Project { owner, memories, tenant, .. } = &Project::shared().await?;
    let chat = owner.chat(&["hello"]).await?;
    let other = project.another().await?;
    let in_chat = |chat: &str| Memory { conversation_id: chat.into(), ..note("a") };
    other.save(in_chat(&chat)).await?;
    project.point_to(&chat).await?;

    for memory in [in_chat(&chat), from_entry("a", &chat, 1)] {
        assert_eq!(other.save(memory.clone()).await.reason(), Reason::ConversationHasProject);
        memories.save(memory).await?;
    }
    assert_eq!(memories.save(from_entry("a", &chat, 2)).await.reason(), Reason::ReferenceMissing);
    assert_eq!(memories.save(in_chat(&tenant.admin().chat(&[]).await?)).await.reason(), Reason::ConversationNotFound);
    assert_eq!((other.all(State::Active).await?.len(), memories.all(State::Active).await?.len()), (1, 2));
    Ok(())
}

#[tokio::test]
async fn an_update_needs_the_current_version_and_changes_only_the_named_fields() -> Result<()> {
    let project @ Project { memories, .. } = &Project::shared().await?;
    let colleague = project.joined_by("colleague").await?;
    let first = memories.save(Memory { tags: vec!["kept".into()], ..note("port 5432") }).await?;
    let changed = |text: &str| Memory { id: first.id.clone(), version: 1, importance: Some(1.0), ..note(text) };

    let (a, b) = tokio::join!(
        colleague.update(changed("port 6543"), &["text"]),
        colleague.update(changed("port 6543"), &["text"])
    );

    let (won, lost) = if a.is_ok() { (a?, b) } else { (b?, a) };
    assert_eq!(lost.reason(), Reason::VersionStale);
    assert_eq!((won.version, won.importance, &*won.tags[0], won.writer_ids.len()), (2, Some(0.5), "kept", 2));
    assert_eq!((memories.find("5432").await?, memories.find("port").await?), (vec![], vec!["port 6543".into()]));
    for fields in [&[][..], &["state"]] {
        assert_eq!(memories.update(won.clone(), fields).await.refusal().metadata("field"), Some("update_mask"));
    }
    assert_eq!(project.another().await?.update(won, &["text"]).await.reason(), Reason::MemoryNotFound);
    Ok(())
}

#[tokio::test]
async fn a_superseded_memory_can_be_read_and_is_not_found_and_its_links_pass_on() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let [old, neighbour] = memories.add(["launch in March", "budget"]).await?;
    memories.link(link(&neighbour, &old)).await?;

    let new = memories.supersede(&old, note("launch in May")).await?;

    assert_eq!(
        (memories.find("launch").await?, memories.texts(State::Superseded).await?),
        (vec![new.text.clone()], vec![old.text.clone()])
    );
    assert_eq!(memories.get(&old.id).await?.successor_id, new.id);
    assert_eq!(memories.links(None).try_collect::<Vec<_>>().await?, [related(&neighbour, &new)]);
    assert_eq!(memories.supersede(&old, note("launch in June")).await.reason(), Reason::VersionStale);
    Ok(())
}

#[tokio::test]
async fn a_delete_takes_every_earlier_wording_although_one_between_was_cleaned_up() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let [first, _] = memories.add(["first", "kept"]).await?;
    let second = memories.supersede(&first, Memory { create_time: days_ago(999.0), ..note("second") }).await?;
    let third = memories.supersede(&second, note("third")).await?;
    assert_eq!(memories.clean_up(true, None).await?.memory_ids, [second.id]);
    assert_eq!(memories.get(&first.id).await?.successor_id, third.id);

    assert!(memories.delete(&memories.supersede(&third, note("fourth")).await?.id).await?);

    assert_eq!(memories.texts(State::Superseded).await?, [""; 0]);
    assert_eq!(memories.texts(State::Active).await?, ["kept"]);
    Ok(())
}

#[tokio::test]
async fn a_delete_needs_the_right_scope_and_then_leaves_nothing() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, id } = &Project::new(fleet).await?;
    let chat = owner.chat(&["hello"]).await?;
    let doomed = memories.save(from_entry("xylophone", &chat, 1)).await?;
    let [kept] = memories.add(["kept"]).await?;
    memories.link(link(&doomed, &kept)).await?;
    tenant.indexed().await?;
    for wrong in [
        project.another().await?,
        owner.own_memories(),
        owner.project_memories(&run::new_id()),
        tenant.admin().project_memories(id),
    ] {
        assert!(!wrong.delete(&doomed.id).await?);
    }
    assert_eq!(memories.delete("").await.reason(), Reason::FieldInvalid);
    assert_eq!(memories.get(&doomed.id).await?, doomed);

    assert!(memories.delete(&doomed.id).await?);

    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("kept") && !dump.holds("xylophon"));
    assert!(!memories.delete(&doomed.id).await?);
    // Only the records of the requests that named it keep its id, until they expire.
    for table in ["memories", "memory_links", "memory_entries", "passages"] {
        let naming = format!("SELECT count(*) FROM retrieval.{table} t WHERE t::text LIKE '%{}%'", doomed.id);
        assert_eq!(fleet.select(&naming).await?, ["0"], "{table}");
    }
    assert_eq!(fleet.vectors(&format!("scope_id = '{id}'")).await?.len(), 1);
    let event = tenant
        .events(ListEventsRequest { action: Action::MemoryDelete.into(), ..Default::default() }, 1)
        .await?
        .remove(0);
    assert_eq!((&event.resource_id, &*event.actor_id, event.count), (id, "", 1));
    Ok(())
}

#[tokio::test]
async fn deleting_a_project_takes_its_memories_and_no_others() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, id } = &Project::new(fleet).await?;
    let other = project.another().await?;
    memories.add(["xylophone"]).await.and(other.add(["kept"]).await)?;
    assert!(fleet.dump(&tenant.id).await?.holds("xylophon"));

    owner.delete_project(id).await?;

    assert_eq!(memories.find("xylophone").await.reason(), Reason::ProjectNotFound);
    tenant.indexed().await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("xylophon"));
    assert_eq!(other.find("kept").await?, ["kept"]);
    Ok(())
}

#[tokio::test]
async fn a_write_that_waited_while_its_member_was_removed_is_refused() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { owner, memories, id, tenant } = &Project::new(fleet).await?;
    let colleague = project.joined_by("colleague").await?;
    memories.add(["first"]).await?;
    tenant.indexed().await?;
    let mut hold = fleet.hold(&format!("SELECT FROM retrieval.scopes WHERE id = '{id}' FOR UPDATE")).await?;

    let (late, removed) = tokio::join!(colleague.save(note("late")), async {
        hold.blocks(1).await?;
        owner.remove_project_member(id, "colleague").await?;
        hold.commit().await
    });

    assert_eq!((removed?, late.reason()), ((), Reason::ProjectNotFound));
    assert_eq!(memories.texts(State::Active).await?, ["first"]);
    Ok(())
}

#[tokio::test]
async fn newer_rules_are_previewed_on_memories_and_then_applied_in_batches() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, owner, memories, .. } = Project::new(fleet).await?;
    let saved = memories.add(["launch EMP-420017", "launch clean"]).await?;
    owner.own_memories().save(Memory { tags: vec!["EMP-420017".into()], ..note("mine") }).await?;
    crate::redaction::change(&tenant, |policy| policy.patterns = vec![crate::redaction::badge()]).await?;
    tenant.allow_scan(true).await?;

    let preview = tenant.admin().rescan(rpb::RescanRequest::default()).await?;
    assert_eq!((preview.memory_count, preview.passage_count, preview.finding_counts["badge"]), (2, 0, 2));
    assert_eq!(memories.all(State::Active).await?, saved);

    let done = fleet.run(&["redaction", "apply", "--batch", "1", "--tenant", &tenant.name]).await?.remove(0);

    assert!(done["retrieval"]["memories"] == 2 && !fleet.dump(&tenant.id).await?.holds("420017"), "{done}");
    let after = memories.all(State::Active).await?;
    assert_eq!(
        (&*after[0].text, after[0].update_time, &after[1]),
        ("launch [REDACTED:badge]", saved[0].update_time, &saved[1])
    );
    assert_eq!(
        (
            memories.find("launch").await?.len(),
            tenant.admin().rescan(rpb::RescanRequest::default()).await?.memory_count
        ),
        (2, 0)
    );
    Ok(())
}
