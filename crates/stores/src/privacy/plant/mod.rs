//! Plants the canaries, through the calls that the throwaway tenant's people and their workers would make.

mod member;
mod neighbour;
mod room;

use std::{
    fs,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use custody_client::{
    Claim, Client, Governance, Member,
    proto::{
        journal::v1::{self as pb, Effect, ResourceKind, entry::Content, state_record::Value, task::Schedule},
        retrieval::v1::{AttemptOutcome, CacheItem, CacheItemKind, Experience, Memory, WaitUntilSearchableRequest},
    },
    snapshot::{Parent, SaveOptions},
};

use super::canary::{Canary, Flock, Lot, Person, Places, Stage};

pub const ADMINISTRATOR: &str = "administrator";
const NEIGHBOUR: &str = "neighbour";
const GUEST: &str = "guest";
const LEASE: Duration = Duration::from_secs(300);
const STATE: Places = &["journal.state_records.text"];
const RATING: Places = &["journal.ratings.comment"];

/// The people, and what they have made.
pub struct Scene {
    pub subject: String,
    pub member: Member,
    pub neighbour: Member,
    pub guest: Member,
    pub administrator: Member,
    pub operator: Governance,
    pub flock: Flock,
    pub chats: Vec<String>,
    pub projects: Vec<String>,
    pub documents: Vec<String>,
    pub spaces: Vec<pb::StateSpace>,
    pub ids: Ids,
}

/// The ids that later stages refer to.
#[derive(Default)]
pub struct Ids {
    pub private_chat: String,
    pub guest_room: String,
    pub shared_room: String,
    pub shared_project: String,
    pub memory: String,
    pub document: String,
    pub held_chat: String,
    pub hold: String,
    /// The chat whose first entry is erased.
    pub chat_with_entry: String,
    pub erased_document: String,
    pub erased_chat: String,
}

impl Scene {
    pub async fn plant(gateway: &Client, tenant: &str, operator: Governance, searches_valkey: bool) -> Result<Self> {
        let mut flock = Flock::default();
        let readers = &[Person::Member, Person::Neighbour, Person::Guest, Person::Administrator];
        let known_to_all = Lot { author: Person::Member, readers, goes_with: Stage::Member };
        let subject = flock.add(known_to_all.canary("Subject", &["journal.members.subject"]).of_class("personal"));
        let name =
            flock.add(known_to_all.canary("Display name", &["journal.members.display_name"]).of_class("personal"));
        let mut scene = Self {
            member: gateway.member(tenant, &subject)?,
            neighbour: gateway.member(tenant, NEIGHBOUR)?,
            guest: gateway.member(tenant, GUEST)?,
            administrator: gateway.member(tenant, ADMINISTRATOR)?,
            subject,
            operator,
            flock,
            chats: Vec::new(),
            projects: Vec::new(),
            documents: Vec::new(),
            spaces: Vec::new(),
            ids: Ids::default(),
        };
        scene.member.set_display_name(&name).await?;
        member::plant(&mut scene).await?;
        room::plant(&mut scene).await?;
        neighbour::plant(&mut scene).await?;
        for (person, chats, documents) in
            [&scene.member, &scene.neighbour].map(|one| (one, &scene.chats, &scene.documents))
        {
            wait_for_index(person, chats, documents).await?;
        }
        // Presence is planted last, since it soon expires.
        member::plant_presence(&mut scene, searches_valkey).await?;
        Ok(scene)
    }

    async fn chat(&mut self, owner: &Member, title: &str) -> Result<String> {
        let id = owner.create_conversation(title).await?.id;
        Ok(self.chats.push_mut(id).clone())
    }

    /// Forks a chat, so that its canaries have copies which must be guarded and erased as they are.
    async fn fork(&mut self, owner: &Member, chat: &str) -> Result<String> {
        let request = pb::ForkConversationRequest { conversation_id: chat.into(), ..Default::default() };
        let fork = owner.fork_conversation(request).await?;
        ensure!(fork.head > 0, "a fork has none of its source's entries");
        Ok(self.chats.push_mut(fork.id).clone())
    }

    /// Plants a canary in private state. Everyone uses the same space's name and the same key.
    async fn state(&mut self, writer: &Member, chat: &str, canary: Canary) -> Result<()> {
        let space = pb::StateSpace { conversation_id: chat.into(), name: "graph".into() };
        let text = self.flock.add(canary);
        self.put(writer, space, "step".into(), Value::Text(text)).await
    }

    async fn put(&mut self, writer: &Member, space: pb::StateSpace, key: String, value: Value) -> Result<()> {
        let record = Some(pb::StateRecord { key, value: Some(value), ..Default::default() });
        let puts = vec![pb::StatePut { record, ..Default::default() }];
        writer.write_state(pb::WriteStateRequest { space: Some(space.clone()), puts, ..Default::default() }).await?;
        self.spaces.push(space);
        Ok(())
    }

    async fn project(&mut self, owner: &Member, name: &str) -> Result<String> {
        let id = owner.create_project(name).await?.id;
        Ok(self.projects.push_mut(id).clone())
    }

    async fn document(&mut self, owner: &Member, title: String, body: &str) -> Result<String> {
        let kind = ResourceKind::Document.into();
        let media_type = "text/plain".into();
        let header = pb::UploadHeader { kind, title, media_type, ..Default::default() };
        let id = owner.upload_item(header, body.as_bytes()).await?.id;
        Ok(self.documents.push_mut(id).clone())
    }
}

/// Waits until the chats and documents are searchable, skipping those that `person` cannot read.
async fn wait_for_index(person: &Member, chats: &[String], documents: &[String]) -> Result<()> {
    let chats = chats.iter().map(|id| WaitUntilSearchableRequest { conversation_id: id.clone(), ..Default::default() });
    let documents =
        documents.iter().map(|id| WaitUntilSearchableRequest { document_id: id.clone(), ..Default::default() });
    for request in chats.chain(documents) {
        match person.wait_until_searchable(request).await {
            Err(error) if error.code() == tonic::Code::NotFound => {}
            waited => waited.map(drop)?,
        }
    }
    Ok(())
}

/// Builds a run's grant. An empty id means the member's own memories, or the Library.
pub fn grant(allowed: &[(ResourceKind, &str, &[Effect])]) -> Option<pb::Grant> {
    let allowances = allowed.iter().map(|(kind, id, effects)| pb::Allowance {
        resource: Some(pb::Resource { kind: (*kind).into(), id: (*id).into(), ..Default::default() }),
        effects: effects.iter().map(|effect| (*effect).into()).collect(),
        ..Default::default()
    });
    Some(pb::Grant { allowances: allowances.collect(), ..Default::default() })
}

/// Starts a turn and claims it, as a gateway may for its own member. So the check needs no worker's certificate.
pub async fn turn(member: &Member, chat: &str, grant: Option<pb::Grant>) -> Result<Claim> {
    let run =
        member.start_turn(pb::StartTurnRequest { conversation_id: chat.into(), grant, ..Default::default() }).await?;
    Ok(member.claim_run(&run.id, LEASE).await?)
}

/// Makes a task that is not due, runs it now, and claims that run.
async fn task_run(member: &Member, instructions: String, grant: Option<pb::Grant>) -> Result<Claim> {
    let schedule = Some(Schedule::OnceTime((SystemTime::now() + Duration::from_secs(30 * 86_400)).into()));
    let task = member.create_task(pb::Task { instructions, schedule, grant, ..Default::default() }).await?;
    Ok(member.claim_run(&member.run_task(&task.id).await?.run_id, LEASE).await?)
}

async fn notify(claim: Claim, notification_text: String) -> Result<()> {
    Ok(claim.complete(pb::CompleteRunRequest { notification_text, ..Default::default() }).await.map(drop)?)
}

async fn append(author: &Member, chat: &str, content: Content) -> Result<()> {
    let entries = vec![pb::Entry { content: Some(content), ..Default::default() }];
    let request = pb::AppendEntriesRequest { conversation_id: chat.into(), entries, ..Default::default() };
    Ok(author.append_entries(request).await.map(drop)?)
}

/// Saves a snapshot with one file. The text is repeated, so that it is stored compressed.
async fn snapshot(owner: &Member, chat: &str, name: &str, text: &str) -> Result<()> {
    let sandbox = tempfile::tempdir()?;
    fs::write(sandbox.path().join(name), text.repeat(100))?;
    Ok(owner.workspace(chat).save(sandbox.path(), SaveOptions::new(Parent::None)).await.map(drop)?)
}

/// Builds an assistant's message.
fn answer(parts: Vec<pb::Part>) -> Content {
    Content::Message(pb::Message { role: pb::MessageRole::Assistant.into(), parts, ..Default::default() })
}

fn text_part(text: String) -> pb::Part {
    pb::Part { author_only: false, content: Some(pb::part::Content::Text(text)) }
}

/// Builds a summary of a conversation's first entry.
fn summary(text: String) -> Content {
    Content::Summary(pb::Summary { text, first_sequence: 1, last_sequence: 1, ..Default::default() })
}

fn memory(text: String) -> Memory {
    Memory { text, ..Default::default() }
}

/// Builds a project event of a kind that gets distilled into a memory.
fn event(text: String) -> pb::ProjectEvent {
    pb::ProjectEvent { kind: pb::ProjectEventKind::Failure.into(), text, ..Default::default() }
}

fn experience(attempt: String) -> Experience {
    Experience { capability: "test".into(), attempt, outcome: AttemptOutcome::Failure.into(), ..Default::default() }
}

fn cached_file(name: String, text: String) -> CacheItem {
    CacheItem { kind: CacheItemKind::FileRead.into(), name, text, ..Default::default() }
}
