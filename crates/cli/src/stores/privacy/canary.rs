//! The canaries, where each belongs, and the life of a member who leaves them there.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use custody_client::{
    Client, ErrorReason, Member,
    proto::{
        credential_broker::v1 as broker,
        journal::v1::{self as pb, ParticipantRole, ResourceKind, entry::Content, task::Schedule},
        retrieval::v1::{
            AttemptOutcome, CacheItem, CacheItemKind, Experience, Memory, SearchRequest, WaitUntilSearchableRequest,
        },
    },
    snapshot::{Parent, SaveOptions},
};
use uuid::Uuid;

const INDEX: [&str; 3] = ["retrieval.passages.text", "retrieval.passages.terms", "retrieval.postings.term"];

pub struct Canary {
    pub what: &'static str,
    /// Of the data map, or `secret`.
    pub class: &'static str,
    pub word: String,
    /// Where it must be seen, which shows that the scan can see it.
    pub home: &'static [&'static str],
    /// Where else it may be.
    pub also: &'static [&'static str],
    /// It is another member's, so it must outlast the erasure.
    pub stays: bool,
}

impl Canary {
    pub fn subject(all: &[Self]) -> &str {
        &all[0].word
    }
}

#[derive(Default)]
struct Flock(Vec<Canary>);

impl Flock {
    /// Consonants alone, which the index keeps as one term, and in which redaction finds nothing.
    fn add(
        &mut self,
        what: &'static str,
        class: &'static str,
        home: &'static [&'static str],
        also: &'static [&'static str],
    ) -> String {
        let word = String::from_iter(
            Uuid::new_v4().as_bytes().iter().map(|byte| char::from(b"bcfhjkmnpqrtvwxz"[usize::from(byte % 16)])),
        );
        self.0.push(Canary { what, class, word: word.clone(), home, also, stays: what == "Another member's message" });
        word
    }
}

/// In a project that outlasts the member.
async fn plant_in_project(flock: &mut Flock, member: &Member, project: &str, chat: &str) -> Result<()> {
    const EVENT: &[&str] = &["journal.project_events.body", "retrieval.memories.text"];
    let work = member.work_on(project);
    let text = flock.add("Project's event, distilled", "content", EVENT, &INDEX);
    work.log(vec![pb::ProjectEvent { kind: pb::ProjectEventKind::Failure.into(), text, ..Default::default() }]).await?;
    work.distill().await?;
    let text = flock.add("Project's rule", "content", &["journal.agent_rules.text"], &[]);
    let rule = pb::AgentRule { name: "rule".into(), text, ..Default::default() };
    member.put_agent_rule(pb::agent_rule_scope::Scope::ProjectId(project.into()), rule).await?;
    let attempt = flock.add("Experience", "content", &["retrieval.experiences.attempt"], &[]);
    let outcome = AttemptOutcome::Failure.into();
    work.record(Experience { capability: "test".into(), attempt, outcome, ..Default::default() }).await?;
    let name = format!("/home/{}/notes.txt", flock.add("Cached file's path", "personal", &[], &[]));
    let text = flock.add("Cached file", "content", &["retrieval.cache_items.text"], &[]);
    let item = CacheItem { kind: CacheItemKind::FileRead.into(), name, text, ..Default::default() };
    Ok(work.in_conversation(chat).cache(item).await.map(drop)?)
}

/// With what could not be tried.
pub async fn plant(gateway: &Client, tenant: &str, searches_valkey: bool) -> Result<(Vec<Canary>, Vec<String>)> {
    const BODY: &[&str] = &["journal.entries.body"];
    const ENTRY: &[&str] = &[BODY[0], INDEX[0]];
    let (mut flock, mut skipped) = (Flock::default(), Vec::new());
    let subject = flock.add("Subject", "personal", &["journal.members.subject"], &[]);
    let (member, neighbour) = (gateway.member(tenant, &subject)?, gateway.member(tenant, "neighbour")?);
    member.set_display_name(&flock.add("Display name", "personal", &["journal.members.display_name"], &[])).await?;
    member
        .set_preference("theme", Some(&flock.add("Preference", "content", &["journal.preferences.value"], &[])))
        .await?;

    let private = member
        .create_conversation(&flock.add("Chat's title", "content", &["journal.conversations.title"], &[]))
        .await?
        .id;
    member.say(&private, &flock.add("Private message", "content", ENTRY, &INDEX)).await?;
    member
        .say(&private, &format!("ghp_{}Zq7x0Zq7x0Zq7x0Zq7x0", flock.add("Key pasted in a message", "secret", &[], &[])))
        .await?;
    let room = member
        .create_conversation(&flock.add("Shared room's title", "content", &["journal.conversations.title"], &[]))
        .await?
        .id;
    member.share_conversation(&room, "neighbour", ParticipantRole::Contributor).await?;
    member.say(&room, &flock.add("Post in a shared room", "content", ENTRY, &INDEX)).await?;
    neighbour.say(&room, &flock.add("Another member's message", "content", ENTRY, &INDEX)).await?;
    let in_room = |content| pb::AppendEntriesRequest {
        conversation_id: room.clone(),
        entries: vec![pb::Entry { content: Some(content), ..Default::default() }],
        ..Default::default()
    };
    let text = flock.add("Summary of their post", "content", BODY, &[]);
    neighbour
        .append_entries(in_room(Content::Summary(pb::Summary {
            text,
            first_sequence: 1,
            last_sequence: 1,
            ..Default::default()
        })))
        .await?;
    let arguments = format!("[\"{}\"]", flock.add("Tool call in a shared room", "content", BODY, &[]));
    let call = pb::ToolCall { call_id: "1".into(), name: "lookup".into(), arguments, withheld: false };
    member.append_entries(in_room(Content::ToolCall(call))).await?;
    let run_reference = flock.add("Presence", "id", &["valkey"], &[]);
    let presence = pb::Presence { here: true, run_reference, ..Default::default() };
    if !(searches_valkey && member.set_presence(&room, presence).await?) {
        flock.0.pop();
        skipped.push("Presence was not tried, since that needs Valkey.".to_owned());
    }

    let project =
        member.create_project(&flock.add("Project's name", "content", &["journal.projects.name"], &[])).await?.id;
    member.add_project_member(&project, "neighbour").await?;
    let remembered = flock.add("Memory", "content", &["retrieval.memories.text", INDEX[0]], &INDEX);
    let text = format!("{remembered} {}@example.com", flock.add("Address in a memory", "personal", &[], &[]));
    member.project_memories(&project).save(Memory { text, ..Default::default() }).await?;
    plant_in_project(&mut flock, &member, &project, &private).await?;

    let title = flock.add("Document's title", "content", &["journal.items.title"], &["journal.versions.file_name"]);
    let header = pb::UploadHeader {
        kind: ResourceKind::Document.into(),
        title,
        media_type: "text/plain".into(),
        ..Default::default()
    };
    let body = flock.add("Document", "content", &["bucket library", INDEX[0]], &INDEX);
    let document_id = member.upload_item(header, body.as_bytes()).await?.id;

    let prompt = flock.add("Prompt", "content", &["journal.versions.text"], &[]);
    member.create_item(ResourceKind::Prompt, "Prompt", &prompt).await?;

    let task = pb::Task {
        instructions: flock.add("Task", "content", &["journal.tasks.instructions"], &[]),
        schedule: Some(Schedule::OnceTime((SystemTime::now() + Duration::from_secs(30 * 86_400)).into())),
        grant: Some(pb::Grant::default()),
        ..Default::default()
    };
    member.create_task(task).await?;
    let private_context = flock.add("Turn's private context", "content", &["journal.turn_inputs.private_context"], &[]);
    let grant = Some(pb::Grant::default());
    member
        .start_turn(pb::StartTurnRequest {
            conversation_id: room.clone(),
            private_context,
            grant,
            ..Default::default()
        })
        .await?;

    let sandbox = tempfile::tempdir()?;
    let file = flock.add("Sandbox file's name", "content", &["bucket snapshots"], &[]);
    // Repeated, so that it is compressed.
    fs::write(sandbox.path().join(file), flock.add("Sandbox file", "content", &["bucket snapshots"], &[]).repeat(100))?;
    member.workspace(&private).save(sandbox.path(), SaveOptions::new(Parent::None)).await?;

    let mut own = Flock::default();
    let credential = broker::Credential {
        name: own.add("Credential's name", "content", &["credential_broker.credentials.name"], &[]),
        destinations: vec!["https://api.example.com".into()],
        operation_ids: vec![Uuid::new_v4().to_string()],
        ..Default::default()
    };
    let token = own.add("Remembered secret", "secret", &[], &[]);
    let secret = broker::Secret { kind: Some(broker::secret::Kind::Bearer(token.as_str().into())) };
    match member.remember_credential(credential, secret).await {
        Err(error) if error.reason() == Some(ErrorReason::VaultRequired) => {
            skipped.push("The broker has no Vault, so no credential was remembered.".to_owned())
        }
        remembered => remembered.map(|_| flock.0.append(&mut own.0))?,
    }

    for conversation_id in [private, room] {
        member.wait_until_searchable(WaitUntilSearchableRequest { conversation_id, ..Default::default() }).await?;
    }
    member.wait_until_searchable(WaitUntilSearchableRequest { document_id, ..Default::default() }).await?;
    member
        .search(SearchRequest { query: flock.add("Search query", "content", &[], &[]), ..Default::default() })
        .await?;
    Ok((flock.0, skipped))
}
