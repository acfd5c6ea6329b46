//! An erasure takes nothing of other members'.

use custody_tests::{
    library::{ItemSelector, Shelves, Who},
    memory::{Memory, Notes, Project, State, note},
    order::*,
    pb::change::Change,
    work::{logged, rule},
    *,
};

#[tokio::test]
async fn a_new_importance_priority_or_tag_does_not_make_a_member_the_writer() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, id, memories } = &Project::shared().await?;
    let theirs = project.joined_by("leaver").await?;
    let leaver = tenant.member("leaver");
    let [weighed, labelled, reworded] = memories.add(["weighed", "labelled", "reworded"]).await?;
    owner.put_agent_rule(project.scope(), rule("tests", "run them")).await?;
    let weighed = theirs.update(Memory { importance: Some(0.9), ..weighed }, &["importance", "text"]).await?;
    assert_eq!(weighed.writer_ids, [owner.get_self().await?.id]);
    theirs
        .update(Memory { title: "quokka".into(), tags: vec!["quokka".into()], ..labelled }, &["title", "tags"])
        .await?;
    theirs.update(Memory { text: "a quokka".into(), ..reworded }, &["text"]).await?;
    leaver.put_agent_rule(project.scope(), pb::AgentRule { priority: 5, ..rule("tests", "run them") }).await?;
    assert_eq!(memories.find("quokka").await?.len(), 2);

    let order = tenant.erase(subject("leaver")).await?;

    assert_eq!(count(&order.planned, "memories", Fate::LostToOthers), 1);
    assert_eq!(Notes::texts(memories, State::Active).await?, ["weighed", "labelled"]);
    assert_eq!(memories.find("labelled").await?, ["labelled"]);
    assert_eq!(owner.resolve_agent_rules(id, "").await?.rules[0].priority, 5);
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn what_former_members_wrote_outlasts_the_owner_of_the_room_and_the_project() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, id, memories } = &Project::shared().await?;
    let chat = owner.chat_with("former", Role::Contributor, &["a quokka"]).await?;
    let former = tenant.member("former");
    owner.rename_conversation(&chat, "Quokkas").await?;
    memories.save(note("a quokka")).await?;
    former.say(&chat, "a posted wombat").await?;
    let work = project.work_of("former").await?;
    work.memories().save(note("a remembered wombat")).await?;
    work.log(vec![work::event(work::Kind::Goal, "a logged wombat")]).await?;
    owner.unshare_conversation(&chat, "former").await?;
    owner.remove_project_member(id, "former").await?;

    let order = tenant.erase(subject("owner")).await?;

    for counts in [&order.planned, &order.done] {
        assert_eq!(["conversations", "projects"].map(|store| count(counts, store, Fate::KeptForOthers)), [1, 1]);
    }
    tenant.indexed().await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    let exported = export(&former).await?;
    assert!(["a posted wombat", "a remembered wombat", "a logged wombat"].iter().all(|words| exported.contains(words)));
    assert_eq!(former.read(&chat).await.reason(), Reason::ConversationNotFound);
    assert_eq!(logged(&work).await.reason(), Reason::ProjectNotFound);
    tenant.erase(subject("former")).await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("wombat"));
    let left = fleet.tables_with(&tenant.id, "").await?;
    assert!(!left.iter().any(|table| table.ends_with(".conversations") || table.ends_with(".projects")), "{left:?}");
    Ok(())
}

#[tokio::test]
async fn the_plan_names_what_others_will_lose_and_two_people_pass_it_to_someone_who_reads_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, owner: leaver, id: project, .. } = &Project::shared().await?;
    let heir = tenant.member("heir");
    let admin = tenant.admin().governance();
    tenant.operator.appoint_administrator(&tenant.name, "owner").await?;
    let handbook = leaver.document("handbook.txt", "a quokka, since removed").await?;
    leaver.settled(&leaver.replace(&handbook, "the handbook").await?).await?;
    leaver.share_item(&handbook.id, Who::Corpus(true)).await?;
    let private = leaver.document("diary.txt", "a quokka").await?;
    let shared = leaver.artifact("Chart", "a chart").await?;
    leaver.share_item(&shared.id, library::member("reader")).await?;
    let room = leaver.chat_with("heir", Role::Viewer, &[]).await?;
    leaver.add_project_member(project, "heir").await?;
    let pass = async |to, ids: &[&String]| {
        tenant.governance().pass_ownership("owner", to, &Vec::from_iter(ids.iter().map(|id| (*id).clone()))).await
    };
    assert_eq!(pass("heir", &[&room]).await.reason(), Reason::NotPassable);

    let planned = tenant.plan(subject("owner")).await?;

    let lost = |store: &str| {
        planned
            .planned
            .iter()
            .find(|one| one.store == store && one.fate() == Fate::LostToOthers)
            .map(|one| &one.ids[..])
    };
    assert_eq!(
        [lost("corpus_documents"), lost("shared_items")],
        [Some(&[handbook.id.clone()][..]), Some(&[shared.id.clone()][..])]
    );
    for unreadable in [&private.id, &shared.id] {
        assert_eq!(pass("heir", &[&room, unreadable]).await.reason(), Reason::NotPassable);
    }
    assert_eq!(heir.governance().pass_ownership("owner", "heir", &[]).await.reason(), Reason::AdministratorRequired);
    let hold = admin.place_hold(subject("owner"), "").await?;
    assert_eq!(pass("heir", &[]).await.reason(), Reason::OnHold);
    tenant.governance().release_hold(&hold.id).await?;
    assert_eq!(admin.pass_ownership("owner", "heir", &[]).await.reason(), Reason::SecondAdministratorRequired);
    let passing = Change::Passing(pb::Passing {
        from_subject: "owner".into(),
        to_subject: "heir".into(),
        ids: vec![room.clone()],
    });
    let asked = admin.plan_change(passing.clone(), "").await?;
    assert_eq!(admin.get_change(&asked.id).await?, Some(passing));
    assert_eq!(admin.approve_order(&asked.id).await.reason(), Reason::SecondAdministratorRequired);
    tenant.governance().approve_order(&asked.id).await?;
    assert_eq!(pass("heir", &[]).await?, [project.clone(), handbook.id.clone()]);
    assert_eq!(heir.content(ItemSelector::version(&handbook.id, 1)).await.reason(), Reason::ItemNotFound);
    assert!(!export(&heir).await?.contains("quokka") && export(leaver).await?.contains("since removed"));

    tenant.apply(&planned).await?;

    assert_eq!(tenant.member("reader").find("handbook").await?, ["the handbook"]);
    assert_eq!(heir.get_conversation(&room).await?.title, "A chat");
    heir.rename_project(project, "Ours").await?;
    heir.share_item_with_earlier_versions(&handbook.id, library::member("reader")).await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(fleet.keys(&tenant.id).await?.iter().filter(|key| key.contains(&tenant.id)).count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_members_labels_go_alone_from_a_memory_its_successor_and_a_merged_one() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, memories, .. } = &Project::shared().await?;
    let theirs = project.joined_by("leaver").await?;
    let mut labelled = Vec::new();
    for text in ["kept", "superseded", "merged"] {
        let tags = vec!["ours".into()];
        let metadata = [("ours".into(), "yes".into())].into();
        let mut memory = memories.save(Memory { tags, metadata, ..note(text) }).await?;
        memory.title = "quokka".into();
        memory.tags.push("quokka".into());
        memory.metadata.insert("pet".into(), "quokka".into());
        labelled.push(theirs.update(memory, &["title", "tags", "metadata"]).await?);
    }
    let Memory { title, tags, metadata, .. } = labelled[1].clone();
    memories.supersede(&labelled[1], Memory { title, tags, metadata, ..note("a successor") }).await?;
    memories.merge(&[labelled[2].clone(), memories.save(note("another")).await?], "a union").await?;

    tenant.erase(subject("leaver")).await?;

    let left = memories.all(State::Active).await?;
    assert_eq!(Notes::texts(memories, State::Active).await?, ["kept", "a successor", "a union"]);
    assert!(left.iter().all(|one| one.tags == ["ours"] && one.metadata.keys().eq(["ours"])), "{left:?}");
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn the_plans_for_a_chat_and_for_an_item_show_what_others_will_lose() -> Result<()> {
    let project @ Project { tenant, owner, memories, .. } = &Project::shared().await?;
    let chat = owner.chat(&["we ship"]).await?;
    let document = owner.document("plan.txt", "the plan").await?;
    project.point_to(&chat).await?;
    for scope in [memories, &owner.own_memories()] {
        scope.save(Memory { conversation_id: chat.clone(), ..note("we ship") }).await?;
    }
    owner.share_item(&document.id, library::member("reader")).await?;

    assert_eq!(count(&tenant.plan(conversation(&chat)).await?.planned, "memories", Fate::LostToOthers), 1);
    assert_eq!(count(&tenant.plan(Target::ItemId(document.id)).await?.planned, "shared_items", Fate::LostToOthers), 1);
    Ok(())
}
