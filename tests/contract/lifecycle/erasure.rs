use custody_tests::{
    library::{Pointee, Shelves},
    memory::{Notes, Project, State, from_entry, note},
    order::*,
    *,
};
use serde_json::{Value, json};

use crate::runtime::everything;

#[tokio::test]
async fn a_member_with_1201_memories_ends_with_none_and_a_neighbour_keeps_five() -> Result<()> {
    let fleet = Fleet::shared_with_s3().await?;
    let project @ Project { tenant, memories, .. } = &Project::new(fleet).await?;
    let own = || tenant.member("leaver").own_memories();
    for (scope, count) in [(project.joined_by("leaver").await?, 400), (own(), 400), (own(), 401)] {
        scope
            .allowing_duplicates(true)
            .save_all(Vec::from_iter((0..count).map(|number| note(&format!("quokka {number}")))))
            .await?;
    }
    memories.add(["one", "two", "three", "four", "five"]).await?;

    let planned = tenant.plan(subject("leaver")).await?;
    assert_eq!(count(&planned.planned, "memories", Fate::Removed), 1201);
    assert_eq!(memories.all(State::Active).await?.len(), 405);
    let order = tenant.apply(&planned).await?;

    let said = json!({ "service": "retrieval", "store": "memories", "fate": "removed", "count": 1201, "ids": [] });
    assert!(order.receipt.parse::<Value>()?["counts"].as_array().unwrap().contains(&said), "{}", order.receipt);
    assert_eq!(Notes::texts(memories, State::Active).await?, ["one", "two", "three", "four", "five"]);
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("five") && !dump.holds("quokka") && !dump.holds("leaver"));
    Ok(())
}

#[tokio::test]
async fn an_erased_members_room_passes_on_and_their_posts_keep_only_their_place() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let [leaver, viewer, heir] = ["leaver", "viewer", "heir"].map(|subject| tenant.member(subject));
    let room = leaver.create_conversation("Quokka plans").await?.id;
    leaver.share_conversation(&room, "viewer", Role::Viewer).await?;
    leaver.share_conversation(&room, "heir", Role::Contributor).await?;
    heir.say(&room, "before").await?;
    leaver.say(&room, "my quokka").await?;
    heir.append(&room, [entry::summary("they have a quokka", 1, 2), entry::message("after")]).await?;
    heir.searchable(&room).await?;
    let old_id = leaver.get_self().await?.id;

    let order = tenant.erase(subject("leaver")).await?;

    let entries = viewer.read(&room).await?;
    let seen = Vec::from_iter(entries.iter().map(|one| (one.sequence, entry::text(one), one.erased)));
    assert_eq!(
        seen,
        [(1, "before".into(), false), (2, "".into(), true), (3, "".into(), true), (4, "after".into(), false)]
    );
    let kept = viewer.get_conversation(&room).await?;
    assert_eq!((kept.title.as_str(), kept.owner_id), ("", heir.get_self().await?.id));
    assert_eq!(count(&order.done, "conversations", Fate::HandedOver), 1);
    assert!(count(&order.done, "events", Fate::Evidence) > 0);
    assert_eq!((Chats::find(&viewer, "quokka").await?.len(), Chats::find(&viewer, "after").await?.len()), (0, 1));
    let dump = fleet.dump(&tenant.id).await?;
    assert!(!dump.holds("quokka") && !dump.holds("leaver"));
    let late = heir.append(&room, [entry::summary("they have a quokka", 1, 4)]).await;
    assert_eq!(late.reason(), Reason::EarlierEntryMissing);
    assert_eq!(heir.append(&room, [entry::message("next"), entry::summary("little is left", 1, 5)]).await?.head, 6);
    let read = fleet.run(&["chat", "read", &room, "--tenant", &tenant.name, "--as", "viewer"]).await?;
    assert_eq!(read[1]["kind"], "erased");
    assert_ne!(leaver.get_self().await?.id, old_id, "who comes back is a new member");
    assert_eq!(leaver.read(&room).await.reason(), Reason::ConversationNotFound);
    fleet.run(&["audit", "verify", "--tenant", &tenant.name, "--as", "admin"]).await?;
    Ok(())
}

#[tokio::test]
async fn nothing_passes_between_two_members_who_are_erased_at_once() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    for (owner, guest) in [("one", "two"), ("two", "one")] {
        let owner = tenant.member(owner);
        owner.chat_with(guest, Role::Contributor, &["a quokka"]).await?;
        owner.add_project_member(&owner.create_project("Quokkas").await?.id, guest).await?;
    }
    let (one, two) = tokio::try_join!(tenant.plan(subject("one")), tenant.plan(subject("two")))?;

    tokio::try_join!(tenant.apply(&one), tenant.apply(&two))?;

    let left = fleet.tables_with(&tenant.id, "").await?;
    assert!(!left.iter().any(|table| table.ends_with(".conversations") || table.ends_with(".projects")), "{left:?}");
    Ok(())
}

#[tokio::test]
async fn of_a_member_who_used_everything_only_ids_stay_and_of_their_tenant_only_evidence() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let Sandbox { tenant, owner, .. } = &everything::fill(fleet).await?;
    let neighbour = everything::fill(fleet).await?;
    let id = owner.get_self().await?.id;
    let neighbours = fleet.tables_with(&neighbour.tenant.id, "").await?;
    assert!(fleet.tables_with(&tenant.id, &id).await?.len() > 20 && !fleet.keys(&tenant.id).await?.is_empty());
    tenant.admin().artifact("Rules", "the rules").await?;
    let others = async |text: &str| {
        let mut tables = fleet.tables_with(&tenant.id, text).await?;
        tables
            .retain(|table| !table.ends_with(".erased") && !table.ends_with(".outbox") && !table.ends_with(".tallies"));
        anyhow::Ok(tables)
    };

    tenant.erase(subject("owner")).await?;

    assert_eq!(others(&id).await?, ["audit.events", "journal.orders"]);
    assert!(!fleet.dump(&tenant.id).await?.holds("launch"));
    assert_eq!(fleet.keys(&tenant.id).await?.len(), 1);

    tenant.erase(Target::Tenant(true)).await?;

    assert_eq!(
        others("").await?,
        ["audit.events", "audit.hashes", "audit.trees", "journal.order_counts", "journal.orders"]
    );
    assert_eq!(fleet.keys(&tenant.id).await?, [""; 0]);
    tenant.member("newcomer").chat(&[]).await.unwrap_err();
    let mut after = fleet.tables_with(&neighbour.tenant.id, "").await?;
    after.extend(neighbours.iter().filter(|table| table.ends_with(".outbox")).cloned());
    assert!(neighbours.iter().all(|table| after.contains(table)));
    neighbour.check_latest().await
}

#[tokio::test]
async fn a_conversation_goes_with_all_that_was_derived_from_it() -> Result<()> {
    let fleet = Fleet::shared_with_s3().await?;
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(fleet).await?;
    let project = owner.create_project("Launch").await?.id;
    let other = owner.chat(&["a wombat"]).await?;
    let memories = owner.project_memories(&project);
    owner.add_pointer(&project, Pointee::ConversationId(chat.clone())).await?;
    memories.configure(|settings| settings.capture = true).await?;
    owner.say(chat, "a quokka lives in the shed behind the house").await?;
    let first = memories.save(from_entry("quokka, first hand", chat, 1)).await?;
    memories.save(memory::Memory { source_memory_ids: vec![first.id], ..note("quokka, second hand") }).await?;
    memories.save(note("unrelated")).await?;
    sandbox.write("file", "quokka")?;
    sandbox.save().await?;
    tenant.indexed().await?;
    assert_eq!(memories.all(State::Candidate).await?.len(), 1);

    let order = tenant.erase(conversation(chat)).await?;

    assert!(!fleet.dump(&tenant.id).await?.holds("quokka") && fleet.keys(&tenant.id).await?.is_empty());
    assert_eq!(["entries", "memories", "snapshots"].map(|store| count(&order.done, store, Fate::Removed)), [1, 3, 1]);
    assert_eq!(Notes::texts(&memories, State::Active).await?, ["unrelated"]);
    assert_eq!(Chats::texts(owner, &other).await?, ["a wombat"]);
    Ok(())
}

#[tokio::test]
async fn a_memory_goes_with_its_conversation_though_the_memories_between_them_are_gone() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let mut parts = Vec::new();
    let memories = owner.own_memories();
    for text in ["a wombat", "a quokka"] {
        parts.push(memories.save(memory::Memory { conversation_id: owner.chat(&[]).await?, ..note(text) }).await?);
    }
    let from =
        |source: &memory::Memory, text| memory::Memory { source_memory_ids: vec![source.id.clone()], ..note(text) };
    let between = memories.save(from(&parts[1], "quokka, second hand")).await?;
    memories.save(from(&between, "quokka, third hand")).await?;
    memories.merge(&parts, "").await?;
    assert!(memories.delete(&parts[1].id).await? && memories.delete(&between.id).await?);

    tenant.erase(conversation(&parts[1].conversation_id)).await?;

    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(Notes::texts(&memories, State::Active).await?, ["a wombat"]);
    Ok(())
}

#[tokio::test]
async fn chosen_entries_and_a_document_go_alone() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&["a wombat", "a quokka"]).await?;
    owner.append(&chat, [entry::call("a", r#"{"q":"quokka"}"#), entry::result("a", "one quokka")]).await?;
    owner.own_memories().save(from_entry("quokka", &chat, 2)).await?;
    let document = owner.document("Numbat", "a numbat").await?;
    let kept = owner.document("Kept", "a bilby").await?;
    owner.settled(&owner.replace(&document, "two numbats").await?).await?;
    owner.searchable(&chat).await?;

    let chosen = pb::ChosenEntries { conversation_id: chat.clone(), sequences: vec![3, 2], ..Default::default() };
    let (entries, item) =
        tokio::try_join!(tenant.erase(Target::Entries(chosen)), tenant.erase(Target::ItemId(document.id)))?;

    assert_eq!(Chats::texts(&owner, &chat).await?, ["a wombat", "", "", ""]);
    assert_eq!((count(&entries.done, "entries", Fate::Removed), count(&item.done, "objects", Fate::Removed)), (3, 2));
    let dump = fleet.dump(&tenant.id).await?;
    assert!(!dump.holds("quokka") && !dump.holds("numbat") && fleet.keys(&tenant.id).await?.len() == 1);
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;
    assert_eq!(Chats::find(&owner, "wombat quokka numbat bilby").await?.len(), 2);
    assert_eq!(owner.content(kept.id.as_str()).await?, "a bilby");
    Ok(())
}

#[tokio::test]
async fn no_late_append_memory_or_snapshot_brings_anything_back() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Sandbox { tenant, owner, chat, .. } = &Sandbox::new(fleet).await?;
    let room = tenant.admin().chat_with("owner", Role::Contributor, &[]).await?;
    let memories = owner.own_memories();
    let open = save::Save::begin(owner, chat, "").await?;
    let planned = tenant.plan(subject("owner")).await?;
    let until_refused = async |chat: Option<&str>| loop {
        let outcome = match chat {
            Some(chat) => owner.say(chat, "quokka").await.map(drop),
            None => memories.save(note("quokka")).await.map(drop),
        };
        if let Err(refusal) = outcome {
            break refusal.reason();
        }
    };

    let (order, refusals) = tokio::join!(
        tenant.apply(&planned),
        futures::future::join_all([Some(&**chat), Some(&room), None].map(until_refused))
    );
    open.upload(vec![save::chunk(b"quokka")], vec![save::folder(""), save::file("file", b"quokka")]);

    assert!(order.is_ok() && open.finish().await.is_err());
    assert_eq!(refusals, [Some(Reason::MemberSuspended); 3]);
    tenant.indexed().await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(fleet.keys(&tenant.id).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_erased_members_remembered_credentials_leave_vault() -> Result<()> {
    let desk = desk::Desk::shared().await?;
    desk.call_with(&desk.remember(desk::bearer("leavers-token")).await?, "getItem", desk::ITEM).await?;
    desk::remember(&desk.tenant.admin(), &[&desk.operations["getItem"]], desk::bearer("admins-token")).await?;

    let order = desk.tenant.erase(subject("owner")).await?;

    assert_eq!(["credentials", "receipts"].map(|store| count(&order.done, store, Fate::Removed)), [1, 1]);
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("admins-token")));
    desk.tenant.operator.put_binding(&desk.tenant.name, desk.api.binding("model"), Some(desk::bearer("a key"))).await?;
    desk.tenant.erase(Target::Tenant(true)).await?;
    assert_eq!(desk.in_vault().await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_erasure_needs_a_second_administrator_or_an_operator() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let first = tenant.admin().governance();
    let second = tenant.member("second").governance();
    let chat = tenant.member("owner").chat(&["hello"]).await?;
    assert_eq!(first.plan_erasure(conversation(&chat), "kim@example.com").await.reason(), Reason::FieldInvalid);
    let plan = async |what| tenant.settled(&first.plan_erasure(what, "TICKET-7").await?).await;
    let (order, dropped, own) =
        tokio::try_join!(plan(conversation(&chat)), plan(subject("owner")), plan(subject("admin")))?;

    assert_eq!(first.approve_order(&order.id).await.reason(), Reason::SecondAdministratorRequired);
    assert_eq!(second.approve_order(&order.id).await.reason(), Reason::AdministratorRequired);
    assert_eq!(tenant.governance().approve_order(&own.id).await.reason(), Reason::LastAdministrator);
    first.cancel_order(&dropped.id).await?;
    assert_eq!(tenant.governance().approve_order(&dropped.id).await.reason(), Reason::OrderNotPlanned);
    assert_eq!(tenant.member("owner").read(&chat).await?.len(), 1);

    let approver = tenant.operator.appoint_administrator(&tenant.name, "second").await?.id;
    let order = plan(conversation(&chat)).await?;
    let receipt: Value = tenant.settled(&second.approve_order(&order.id).await?).await?.receipt.parse()?;
    assert_eq!([&receipt["reference"], &receipt["approver_id"]], ["TICKET-7", &approver]);
    assert_eq!(first.cancel_order(&order.id).await.reason(), Reason::OrderNotPlanned);
    Ok(())
}
