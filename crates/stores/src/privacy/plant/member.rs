//! Plants the canaries of the member who will be erased, and other people's canaries next to them.

use anyhow::Result;
use custody_client::{
    ErrorReason,
    proto::{
        credential_broker::v1 as broker,
        journal::v1::{
            self as pb,
            Effect::{Read, Write},
            ParticipantRole::Contributor,
            ResourceKind,
            agent_rule_scope::Scope,
            entry::Content,
            target::Target as Named,
        },
        retrieval::v1::{CacheItem, CacheItemKind, Memory, MemoryKey, SearchRequest},
    },
};
use uuid::Uuid;

use super::{
    GUEST, NEIGHBOUR, Scene, append, cached_file, event, experience, grant, memory, notify, snapshot, summary,
    task_run, turn,
};
use crate::privacy::canary::{BODY, Canary, DISTILLATION, INDEX, Lot, MEMORY, MESSAGE, Person::*, Places, Stage};

pub const PRIVATE: Lot = Lot { author: Member, readers: &[Member], goes_with: Stage::Member };
pub const SHARED: Lot = Lot { readers: &[Member, Neighbour], ..PRIVATE };
/// Canaries that must never be stored, because they are redacted or are not kept at all.
pub const UNSTORED: Lot = Lot { readers: &[], ..PRIVATE };
pub const NEIGHBOURS: Lot = Lot { author: Neighbour, goes_with: Stage::Tenant, ..SHARED };
/// Canaries that the neighbour wrote, but that are derived from the member's words.
const DERIVED: Lot = Lot { author: Neighbour, ..SHARED };
const TITLE: Places = &["journal.conversations.title"];

pub async fn plant(scene: &mut Scene) -> Result<()> {
    alone(scene).await?;
    in_project(scene).await?;
    in_rooms(scene).await?;
    under_hold(scene).await?;
    credential(scene).await
}

async fn alone(scene: &mut Scene) -> Result<()> {
    let member = scene.member.clone();
    let title = scene.flock.add(PRIVATE.canary("Chat's title", TITLE));
    let chat = scene.chat(&member, &title).await?;
    let title = scene
        .flock
        .add(PRIVATE.canary("Document's title", &["journal.items.title"]).or(&["journal.versions.file_name"]));
    let body = scene.flock.add(PRIVATE.canary("Document", &["bucket library", "retrieval.passages.text"]).or(INDEX));
    scene.ids.document = scene.document(&member, title, &body).await?;

    let flock = &mut scene.flock;
    member
        .set_preference("theme", Some(&flock.add(PRIVATE.canary("Preference", &["journal.preferences.value"]))))
        .await?;
    member.say(&chat, &flock.add(PRIVATE.canary("Private message", MESSAGE).or(INDEX))).await?;
    let key = flock.add(UNSTORED.canary("Key pasted in a message", &[]).of_class("secret"));
    member.say(&chat, &format!("ghp_{key}Zq7x0Zq7x0Zq7x0Zq7x0")).await?;
    member.own_memories().save(memory(flock.add(PRIVATE.canary("Personal memory", MEMORY).or(INDEX)))).await?;
    let key = MemoryKey {
        name: flock.add(PRIVATE.canary("Key of a memory", &["retrieval.memories.key"])),
        ..Default::default()
    };
    let searched_fields =
        vec![flock.add(PRIVATE.canary("Searched field of a memory", &["retrieval.memories.searched_fields"]))];
    member.own_memories().save(Memory { key: Some(key), searched_fields, ..memory("{}".into()) }).await?;
    let prompt = flock.add(PRIVATE.canary("Prompt", &["journal.versions.text"]));
    member.create_item(ResourceKind::Prompt, "Prompt", &prompt).await?;
    let claim =
        task_run(&member, flock.add(PRIVATE.canary("Task", &["journal.tasks.instructions"])), grant(&[])).await?;
    notify(claim, flock.add(PRIVATE.canary("Worker's notification", &["journal.notifications.text"]))).await?;
    let name = flock.add(PRIVATE.canary("Sandbox file's name", &["bucket snapshots"]));
    snapshot(&member, &chat, &name, &flock.add(PRIVATE.canary("Sandbox file", &["bucket snapshots"]))).await?;
    member
        .search(SearchRequest { query: flock.add(UNSTORED.canary("Search query", &[])), ..Default::default() })
        .await?;
    scene.ids.private_chat = chat;
    Ok(())
}

/// Plants canaries in a project that outlasts the member.
async fn in_project(scene: &mut Scene) -> Result<()> {
    const DISTILLED: Places = &["journal.project_events.body", "retrieval.memories.text"];
    const RULE: Places = &["journal.agent_rules.text"];
    let member = scene.member.clone();
    let neighbour = scene.neighbour.clone();
    let name = scene.flock.add(SHARED.canary("Project's name", &["journal.projects.name"]));
    let project = scene.project(&member, &name).await?;
    member.add_project_member(&project, NEIGHBOUR).await?;

    let flock = &mut scene.flock;
    let work = member.work_on(&project);
    let theirs = neighbour.work_on(&project);
    let remembered =
        flock.add(SHARED.canary("Memory", &["retrieval.memories.text", "retrieval.passages.text"]).or(INDEX));
    let address = flock.add(UNSTORED.canary("Address in a memory", &[]).of_class("personal"));
    scene.ids.memory = work.memories().save(memory(format!("{remembered} {address}@example.com"))).await?.id;
    work.log(vec![event(flock.add(SHARED.canary("Project's event, distilled", DISTILLED).or(INDEX)))]).await?;
    work.distill().await?;
    let rule = |name: &str, text| pb::AgentRule { name: name.into(), text, ..Default::default() };
    let scope = || Scope::ProjectId(project.clone());
    member.put_agent_rule(scope(), rule("one", flock.add(SHARED.canary("Project's rule", RULE)))).await?;
    work.record(experience(flock.add(SHARED.canary("Experience", &["retrieval.experiences.attempt"])))).await?;
    let path =
        format!("/home/{}/notes.txt", flock.add(UNSTORED.canary("Cached file's path", &[]).of_class("personal")));
    let work = work.in_conversation(&scene.ids.private_chat);
    work.cache(cached_file(path, flock.add(PRIVATE.canary("Cached file", &["retrieval.cache_items.text"])))).await?;
    let text = flock.add(PRIVATE.canary("Cached error", &["retrieval.cache_items.text"]));
    work.cache(CacheItem { kind: CacheItemKind::Error.into(), text, ..Default::default() }).await?;

    let saved =
        memory(flock.add(NEIGHBOURS.canary("Colleague's memory, which the member only ranked", MEMORY).or(INDEX)));
    let mut saved = theirs.memories().save(saved).await?;
    saved.importance = Some(0.9);
    work.memories().update(saved, &["importance"]).await?;
    theirs
        .log(vec![event(
            flock.add(NEIGHBOURS.canary("Colleague's event", &["journal.project_events.body"]).or(DISTILLATION)),
        )])
        .await?;
    neighbour.put_agent_rule(scope(), rule("two", flock.add(NEIGHBOURS.canary("Colleague's rule", RULE)))).await?;
    theirs
        .record(experience(flock.add(NEIGHBOURS.canary("Colleague's experience", &["retrieval.experiences.attempt"]))))
        .await?;
    scene.ids.shared_project = project;
    Ok(())
}

async fn in_rooms(scene: &mut Scene) -> Result<()> {
    let member = scene.member.clone();
    let neighbour = scene.neighbour.clone();
    let title = scene.flock.add(SHARED.canary("Shared room's title", TITLE));
    let room = scene.chat(&member, &title).await?;
    let left = scene.chat(&member, "Left").await?;
    scene.ids.guest_room = scene.chat(&member, "With a guest").await?;

    let flock = &mut scene.flock;
    let project = &scene.ids.shared_project;
    member.share_conversation(&room, NEIGHBOUR, Contributor).await?;
    member.say(&room, &flock.add(SHARED.canary("Post in a shared room", MESSAGE).or(INDEX))).await?;
    neighbour.say(&room, &flock.add(NEIGHBOURS.canary("Another member's message", MESSAGE).or(INDEX))).await?;
    append(&neighbour, &room, summary(flock.add(DERIVED.canary("Summary of their post", BODY)))).await?;
    let arguments = format!("[\"{}\"]", flock.add(SHARED.canary("Tool call in a shared room", BODY)));
    let call = pb::ToolCall { call_id: "1".into(), name: "lookup".into(), arguments, withheld: false };
    append(&member, &room, Content::ToolCall(call)).await?;
    let allowed =
        grant(&[(ResourceKind::Conversation, &room, &[Read]), (ResourceKind::Memories, project, &[Read, Write])]);
    let claim = turn(&neighbour, &room, allowed).await?;
    let text = flock.add(DERIVED.canary("Memory that a colleague's worker saved in that room", MEMORY).or(INDEX));
    claim.member().project_memories(project).save(memory(text)).await?;
    claim.complete(Default::default()).await?;
    let private_context = flock.add(PRIVATE.canary("Turn's private context", &["journal.turn_inputs.private_context"]));
    let waiting = pb::StartTurnRequest {
        conversation_id: room.clone(),
        private_context,
        grant: grant(&[]),
        ..Default::default()
    };
    member.start_turn(waiting).await?;

    member.share_conversation(&left, NEIGHBOUR, Contributor).await?;
    let former = Lot { readers: &[Member], ..NEIGHBOURS };
    neighbour.say(&left, &flock.add(former.canary("Former participant's message", BODY).or(INDEX))).await?;
    neighbour.leave_conversation(&left).await?;

    member.share_conversation(&scene.ids.guest_room, GUEST, Contributor).await?;
    let guests = Lot { author: Guest, readers: &[Member, Guest], goes_with: Stage::Tenant };
    scene.guest.say(&scene.ids.guest_room, &flock.add(guests.canary("Guest's message", MESSAGE).or(INDEX))).await?;
    scene.ids.shared_room = room;
    Ok(())
}

async fn under_hold(scene: &mut Scene) -> Result<()> {
    let member = scene.member.clone();
    let held = Lot { goes_with: Stage::Release, ..PRIVATE };
    let replaced = Lot { readers: &[], ..held }.canary("Held chat's earlier title", &["journal.kept.wording"]);
    let title = scene.flock.add(replaced);
    let chat = scene.chat(&member, &title).await?;
    member.say(&chat, &scene.flock.add(held.canary("Held message", BODY).or(INDEX))).await?;
    scene.ids.hold = scene.operator.place_hold(Named::ConversationId(chat.clone()), "privacy-check").await?.id;
    member.rename_conversation(&chat, "Renamed").await?;
    scene.ids.held_chat = chat;
    Ok(())
}

async fn credential(scene: &mut Scene) -> Result<()> {
    let name = PRIVATE.canary("Credential's name", &["credential_broker.credentials.name"]);
    let token = Canary { unsearched: Some("Vault"), ..UNSTORED.canary("Remembered secret", &[]).of_class("secret") };
    let credential = broker::Credential {
        name: name.word.clone(),
        destinations: vec!["https://api.example.com".into()],
        operation_ids: vec![Uuid::new_v4().to_string()],
        ..Default::default()
    };
    let secret =
        broker::Secret { kind: Some(broker::secret::Kind::Bearer(token.word.as_str().into())), ..Default::default() };
    match scene.member.remember_credential(credential, secret).await {
        Err(error) if error.reason() == Some(ErrorReason::VaultRequired) => {
            scene.flock.skipped.push("The broker has no Vault, so no credential was remembered.".to_owned())
        }
        remembered => {
            remembered?;
            scene.flock.canaries.extend([name, token]);
            application(scene).await?;
        }
    }
    Ok(())
}

/// Registers an OAuth application. It is given its endpoints, so no issuer is called.
async fn application(scene: &mut Scene) -> Result<()> {
    let secret =
        Canary { unsearched: Some("Vault"), ..UNSTORED.canary("Application's secret", &[]).of_class("secret") };
    let application = broker::Application {
        destinations: vec!["https://api.example.com".into()],
        client_id: "privacy-check".into(),
        authorization_url: "https://issuer.example.com/authorize".into(),
        token_url: "https://issuer.example.com/token".into(),
        ..Default::default()
    };
    scene.administrator.applications().register(application, Some(secret.word.as_str().into())).await?;
    scene.flock.add(secret);
    Ok(())
}

pub async fn plant_presence(scene: &mut Scene, searches_valkey: bool) -> Result<()> {
    let canary = Canary { is_fleeting: true, ..SHARED.canary("Presence", &["valkey"]).of_class("id") };
    let presence = pb::Presence { here: true, run_reference: canary.word.clone(), ..Default::default() };
    if searches_valkey && scene.member.set_presence(&scene.ids.shared_room, presence).await? {
        scene.flock.add(canary);
    } else {
        scene.flock.skipped.push("Presence was not tried, since that needs Valkey.".to_owned());
    }
    Ok(())
}
