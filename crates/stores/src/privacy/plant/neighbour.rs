//! Plants the neighbour's own canaries. One message, one document and one chat are later erased, each with what was
//! derived from it.

use anyhow::Result;
use custody_client::proto::{
    journal::v1::{
        self as pb,
        Effect::{Read, Write},
        ResourceKind, add_pointer_request, project_reference,
    },
    retrieval::v1::Memory,
};

use super::{
    RATING, STATE, Scene, answer, append, cached_file, event, experience, grant, memory, notify, snapshot, summary,
    task_run, text_part, turn,
};
use crate::privacy::canary::{BODY, DISTILLATION, INDEX, Lot, MEMORY, MESSAGE, Person, Places, Stage};

const STAYS: Lot = Lot { author: Person::Neighbour, readers: &[Person::Neighbour], goes_with: Stage::Tenant };
const FILE: Places = &["bucket library", "retrieval.passages.text"];
const EVENT: Places = &["journal.project_events.body"];

pub async fn plant(scene: &mut Scene) -> Result<()> {
    let neighbour = scene.neighbour.clone();
    let project = scene.project(&neighbour, "Their own").await?;
    let body = scene.flock.add(STAYS.canary("Colleague's document", FILE).or(INDEX));
    scene.document(&neighbour, "Kept".into(), &body).await?;
    let value = scene.flock.add(STAYS.canary("Colleague's preference", &["journal.preferences.value"]));
    neighbour.set_preference("theme", Some(&value)).await?;
    around_entry(scene, &project).await?;
    around_document(scene, &project).await?;
    around_chat(scene, &project).await
}

async fn around_entry(scene: &mut Scene, project: &str) -> Result<()> {
    const GOES: Lot = Lot { goes_with: Stage::Entry, ..STAYS };
    let neighbour = scene.neighbour.clone();
    let chat = scene.chat(&neighbour, "Loses a message").await?;
    let flock = &mut scene.flock;
    let work = neighbour.work_on(project);
    let erased = text_part(flock.add(GOES.canary("Erased message", MESSAGE).or(INDEX)));
    append(&neighbour, &chat, answer(vec![erased])).await?;
    neighbour.rate_answer(&chat, 1, pb::Verdict::Bad, &flock.add(GOES.canary("Rating of the message", RATING))).await?;
    neighbour.say(&chat, &flock.add(STAYS.canary("Next message", MESSAGE).or(INDEX))).await?;
    snapshot(&neighbour, &chat, "file", &flock.add(STAYS.canary("Colleague's sandbox file", &["bucket snapshots"])))
        .await?;

    let entry = pb::EntryReference { conversation_id: chat.clone(), sequence: 1, ..Default::default() };
    let text = flock.add(GOES.canary("Memory that cites the message", MEMORY).or(INDEX));
    work.memories().save(Memory { source_entries: vec![entry.clone()], ..memory(text) }).await?;
    neighbour.add_pointer(project, add_pointer_request::Target::ConversationId(chat.clone())).await?;
    let distilled = &["journal.project_events.body", "retrieval.memories.text"];
    let text = flock.add(GOES.canary("Event that cites the message, distilled", distilled).or(INDEX));
    let references = vec![pb::ProjectReference { target: Some(project_reference::Target::Entry(entry)) }];
    work.log(vec![pb::ProjectEvent { references, ..event(text) }]).await?;
    work.distill().await?;

    let allowed = grant(&[
        (ResourceKind::Conversation, &chat, &[Read, Write]),
        (ResourceKind::Memories, project, &[Read, Write]),
    ]);
    let claim = turn(&neighbour, &chat, allowed).await?;
    let worker = claim.member();
    append(worker, &chat, summary(flock.add(GOES.canary("Worker's summary of the message", BODY)))).await?;
    let text = flock.add(GOES.canary("Memory that a worker saved after the message", MEMORY).or(INDEX));
    worker.project_memories(project).save(memory(text)).await?;
    worker.say(&chat, &flock.add(STAYS.canary("Worker's reply to the message", MESSAGE).or(INDEX))).await?;
    claim.complete(Default::default()).await?;
    let fork = scene.fork(&neighbour, &chat).await?;
    scene.state(&neighbour, &chat, GOES.canary("State that could repeat the message", STATE)).await?;
    scene.state(&neighbour, &fork, GOES.canary("State that could repeat its copy in a fork", STATE)).await?;
    scene.ids.chat_with_entry = chat;
    Ok(())
}

async fn around_document(scene: &mut Scene, project: &str) -> Result<()> {
    const GOES: Lot = Lot { goes_with: Stage::Document, ..STAYS };
    let neighbour = scene.neighbour.clone();
    let title = GOES.canary("Erased document's title", &["journal.items.title"]).or(&["journal.versions.file_name"]);
    let title = scene.flock.add(title);
    let body = scene.flock.add(GOES.canary("Erased document", FILE).or(INDEX));
    let document = scene.document(&neighbour, title, &body).await?;

    let flock = &mut scene.flock;
    let instructions = flock.add(STAYS.canary("Task that reads the document", &["journal.tasks.instructions"]));
    let allowed =
        grant(&[(ResourceKind::Document, &document, &[Read]), (ResourceKind::Memories, project, &[Read, Write])]);
    let claim = task_run(&neighbour, instructions, allowed).await?;
    let text = flock.add(GOES.canary("Memory that the task's worker saved", MEMORY).or(INDEX));
    claim.member().project_memories(project).save(memory(text)).await?;
    notify(claim, flock.add(GOES.canary("Notification that quotes the document", &["journal.notifications.text"])))
        .await?;
    scene.ids.erased_document = document;
    Ok(())
}

async fn around_chat(scene: &mut Scene, project: &str) -> Result<()> {
    const GOES: Lot = Lot { goes_with: Stage::Chat, ..STAYS };
    let neighbour = scene.neighbour.clone();
    let title = scene.flock.add(GOES.canary("Erased chat's title", &["journal.conversations.title"]));
    let chat = scene.chat(&neighbour, &title).await?;
    let flock = &mut scene.flock;
    neighbour.say(&chat, &flock.add(GOES.canary("Message in the erased chat", MESSAGE).or(INDEX))).await?;

    let both = &[Read, Write][..];
    let allowed = [
        (ResourceKind::Conversation, &*chat, both),
        (ResourceKind::Workspace, &chat, both),
        (ResourceKind::Memories, project, both),
    ];
    let claim = turn(&neighbour, &chat, grant(&allowed)).await?;
    let worker = claim.member();
    let work = claim.member().work_on(project);
    worker.say(&chat, &flock.add(GOES.canary("Worker's reply", MESSAGE).or(INDEX))).await?;
    work.memories().save(memory(flock.add(GOES.canary("Worker's memory", MEMORY).or(INDEX)))).await?;
    work.log(vec![event(flock.add(GOES.canary("Worker's event", EVENT).or(DISTILLATION)))]).await?;
    work.record(experience(flock.add(GOES.canary("Worker's experience", &["retrieval.experiences.attempt"])))).await?;
    let text = flock.add(GOES.canary("Worker's cached file", &["retrieval.cache_items.text"]));
    work.in_conversation(&chat).cache(cached_file("notes.txt".into(), text)).await?;
    snapshot(worker, &chat, "file", &flock.add(GOES.canary("Worker's sandbox file", &["bucket snapshots"]))).await?;
    scene.state(worker, &chat, GOES.canary("Worker's state", STATE)).await?;
    claim.complete(Default::default()).await?;
    let fork = scene.fork(&neighbour, &chat).await?;
    neighbour
        .say(&fork, &scene.flock.add(STAYS.canary("Later message in a fork of that chat", MESSAGE).or(INDEX)))
        .await?;
    scene.ids.erased_chat = chat;
    Ok(())
}
