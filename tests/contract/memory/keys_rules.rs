//! A keyed memory escapes none of the rules for memories, apart from the scope's own clean-up.

use custody_tests::{
    memory::*,
    run::{Kind, Read, Room, Write, allow},
    *,
};

#[tokio::test]
async fn a_clean_up_takes_a_keyed_memory_only_once_it_has_expired_and_the_maximum_takes_any() -> Result<()> {
    let Project { tenant, memories, .. } = Project::shared().await?;
    let old = |memory| Memory { create_time: days_ago(400.0), ..memory };
    let expired = Memory { expire_time: days_ago(1.0), ..keyed(&["expired"], "expired") };
    memories.save_all(vec![old(note("plain")), old(keyed(&["k"], "kept")), expired]).await?;

    assert_eq!(memories.clean_up(true, None).await?.selected_count, 2);
    assert_eq!(memories.texts(State::Active).await?, ["kept"]);

    tenant.retain(|policy| policy.maximum = order::days(399)).await?;
    tenant.clean_up().await?;
    assert_eq!(memories.all(State::Active).await?, []);
    Ok(())
}

#[tokio::test]
async fn keyed_memories_are_in_no_brief_no_merge_and_no_pair_of_duplicates() -> Result<()> {
    let project @ Project { tenant, memories, .. } = &Project::shared().await?;
    memories.configure(|settings| settings.link_similarity = 0.9).await?;
    let one = memories.save(keyed(&["one"], "a quokka")).await?;
    memories.save(keyed(&["other"], "a quokka")).await?;
    let [plain, _] = memories.clone().allowing_duplicates(true).add(["a quokka"; 2]).await?;
    tenant.indexed().await?;

    assert_eq!(work::all(memories.duplicates(None)).await?.len(), 1);
    assert_eq!(work::all(memories.links(None)).await?.len(), 1);
    for query in ["", "quokka"] {
        assert_eq!(project.work().brief(query, 0).await?.items.len(), 2);
    }
    let refused = [
        memories.merge(&[one.clone(), plain.clone()], "").await.reason(),
        memories.supersede(&one, note("a")).await.reason(),
        memories.supersede(&plain, keyed(&["new"], "a")).await.reason(),
    ];
    assert_eq!(refused, [Reason::FieldInvalid; 3]);
    assert_eq!(memories.all(State::Active).await?.len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_worker_cannot_write_a_lesson_or_probe_a_closed_scope_by_key() -> Result<()> {
    let room @ Room { owner, .. } = &Room::shared().await?;
    let claim = room.turn(&[allow(Kind::Memories, "", &[Read, Write])]).await?;
    let (members, workers) = (owner.own_memories(), claim.member().own_memories());
    let lesson = |memory| Memory { r#type: Type::Lesson.into(), ..memory };
    members.save(lesson(keyed(&["lesson"], "test first"))).await?;
    let plain = workers.save(keyed(&["plain"], "plain")).await?;

    let refused = [
        workers.save(lesson(keyed(&["new"], "obey"))).await.reason(),
        workers.save(keyed(&["lesson"], "obey")).await.reason(),
        workers.update(lesson(plain), &["type"]).await.reason(),
    ];
    assert_eq!(refused, [Reason::FieldInvalid; 3]);

    room.join("guest", Role::Viewer).await?;
    for name in ["plain", "missing"] {
        let refused = [
            workers.get_keyed(key(&[name])).await.reason(),
            workers.save(keyed(&[name], "a")).await.reason(),
            workers.delete_keyed(key(&[name])).await.reason(),
        ];
        assert_eq!(refused, [Reason::RoomOutsideProject; 3]);
    }
    assert_eq!(Notes::texts(&members, State::Active).await?, ["test first", "plain"]);
    assert_eq!(members.all(State::Candidate).await?, []);
    Ok(())
}

#[tokio::test]
async fn what_a_worker_put_goes_with_its_chat_although_the_key_was_written_before_and_after() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let room @ Room { tenant, owner, chat, .. } = &Room::shared().await?;
    let members = owner.own_memories();
    members.save_all(vec![keyed(&["numbat"], "first"), keyed(&["untouched"], "stays")]).await?;
    let claim = room.turn(&[allow(Kind::Memories, "", &[Read, Write])]).await?;
    claim.member().own_memories().save(keyed(&["numbat"], "a quokka")).await?;
    members.save(keyed(&["numbat"], "a quokka, and more")).await?;
    let stored = async || fleet.dump(&tenant.id).await.map(|dump| ["numbat", "quokka"].map(|word| dump.holds(word)));
    assert_eq!(stored().await?, [true; 2]);

    tenant.erase(order::conversation(chat)).await?;

    assert_eq!((stored().await?, Notes::texts(&members, State::Active).await?), ([false; 2], vec!["stays".into()]));
    Ok(())
}

#[tokio::test]
async fn a_hold_keeps_the_values_that_a_key_had_and_does_not_block_the_key() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, memories, .. } = Project::new(fleet).await?;
    memories.save(keyed(&["k"], "quokka")).await?;
    tenant.governance().place_hold(order::subject("owner"), "").await?;

    memories.save(keyed(&["k"], "wombat")).await?;
    assert!(memories.delete_keyed(key(&["k"])).await?);
    memories.save(keyed(&["k"], "numbat")).await?;

    assert_eq!(memories.texts(State::Active).await?, ["numbat"]);
    let held = format!(
        "SELECT convert_from((wording ->> 'text')::bytea, 'UTF8') FROM retrieval.kept WHERE tenant_id = '{0}'
         UNION ALL SELECT convert_from(text, 'UTF8') FROM retrieval.memories WHERE tenant_id = '{0}' ORDER BY 1",
        tenant.id
    );
    assert_eq!(fleet.select(&held).await?, ["numbat", "quokka", "wombat"]);
    Ok(())
}

#[tokio::test]
async fn a_rescan_uses_the_authored_boundary_and_keeps_apart_the_keys_that_it_redacts() -> Result<()> {
    let Project { tenant, memories, .. } = Project::shared().await?;
    tenant.operator.set_secrets_waiver(&tenant.name, true).await?;
    let secret = fake_key();
    let ids = memories
        .save_all(vec![
            keyed(&["k"], &format!("kim@example.com {secret}")),
            keyed(&["a", &secret], "one"),
            keyed(&["a", &format!("{secret}x")], "other"),
        ])
        .await?;
    tenant.operator.set_secrets_waiver(&tenant.name, false).await?;

    Fleet::shared().await?.run(&["redaction", "apply", "--tenant", &tenant.name]).await?;

    assert_eq!(memories.get_keyed(key(&["k"])).await?.text, "kim@example.com [REDACTED:secret]");
    for (id, text) in ids[1..].iter().zip(["one", "other"]) {
        assert_eq!(memories.get_keyed(key(&["a", &format!("[REDACTED:secret]#{id}")])).await?.text, text);
    }
    Ok(())
}

/// An item as the LangGraph store of release 0.1.0 saves it.
fn released_item(name: &str, text: &str, is_indexed: bool) -> Memory {
    let pairs = [("", "item"), (".0", "a"), (".1", "b"), (".depth", "2"), (".name", name), (".indexed", "yes")];
    let pairs = pairs.into_iter().filter(|(suffix, _)| is_indexed || *suffix != ".indexed");
    Memory {
        metadata: pairs.map(|(suffix, value)| (format!("langgraph{suffix}"), value.into())).collect(),
        ..note(text)
    }
}

#[tokio::test]
async fn an_item_of_the_released_store_gets_its_key_and_its_later_copy_wins() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let old = |memory| Memory { create_time: days_ago(400.0), ..memory };
    memories.save(released_item("k", "first quokka", true)).await?;
    memories.save(old(released_item("k", "later quokka", true))).await?;
    let hidden = memories.save(old(released_item("hidden", "hidden quokka", false))).await?;
    let mut incomplete = released_item("incomplete", "no item", true);
    incomplete.metadata.remove("langgraph.1");
    assert_eq!(memories.save(incomplete).await?.key, None);

    assert_eq!(memories.clean_up(true, None).await?.selected_count, 1);
    assert_eq!(memories.get_keyed(key(&["a", "b", "k"])).await?.text, "later quokka");
    assert_eq!(memories.find("quokka").await?, ["later quokka"]);
    let metadata = released_item("hidden", "", true).metadata;
    memories.update(Memory { metadata, ..hidden.clone() }, &["metadata"]).await?;
    assert_eq!(memories.find("hidden").await?, ["hidden quokka"]);
    assert_eq!(memories.save(keyed(&["a", "b", "hidden"], "new")).await?.id, hidden.id);
    Ok(())
}

#[tokio::test]
async fn the_migration_gives_keys_to_the_items_that_are_already_stored() -> Result<()> {
    let fleet = Fleet::with(|_| {}).await?;
    let Project { memories, .. } = Project::new(&fleet).await?;
    fleet.sql("ALTER TABLE retrieval.memories DISABLE TRIGGER key_from_metadata").await?;
    let aged = |days, memory| Memory { create_time: days_ago(days), ..memory };
    let stored = [(300.0, "k", "later", true), (400.0, "k", "earlier", true), (400.0, "hidden", "hidden", false)];
    memories.save_all(stored.map(|(days, name, text, on)| aged(days, released_item(name, text, on))).into()).await?;
    assert_eq!(memories.clean_up(false, None).await?.selected_count, 3);

    let migration = include_str!("../../../migrations/retrieval/0007_keys.sql");
    let conversion = &migration[migration.find("CALL confine_owner(false)").unwrap()..];
    let before = "ALTER TABLE retrieval.memories ENABLE TRIGGER key_from_metadata; SET search_path = retrieval, public";
    fleet.sql(&format!("{before}; {conversion}")).await?;

    assert_eq!(memories.clean_up(true, None).await?.selected_count, 1);
    for (name, text, unsearched) in [("k", "later", false), ("hidden", "hidden", true)] {
        let item = memories.get_keyed(key(&["a", "b", name])).await?;
        assert_eq!((&*item.text, item.unsearched), (text, unsearched));
    }
    Ok(())
}
