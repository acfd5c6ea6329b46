//! Shorthands for a project's events, rules, experience and cache items.

use custody_client::{Items, ProjectWork, Result};
use futures::TryStreamExt;

pub use crate::pb::{
    ProjectEvent as Event, ProjectEventKind as Kind, ProjectEventStatus as Status, agent_rule_scope::Scope,
    project_reference::Target as Cited,
};
use crate::{
    memory::{Project, rpb},
    pb,
};

pub fn event(kind: Kind, text: &str) -> Event {
    Event { kind: kind.into(), text: text.into(), ..Default::default() }
}

pub fn about(kind: Kind, subject: &str) -> Event {
    Event { subject: subject.into(), ..event(kind, "") }
}

pub fn failed(command: &str, text: &str) -> Event {
    Event { subject: command.into(), status: Status::Failed.into(), ..event(Kind::Command, text) }
}

pub fn update(kind: Kind, updates: i64, status: Status, text: &str) -> Event {
    Event { updates, status: status.into(), ..event(kind, text) }
}

pub fn checkpoint(text: &str, cited: impl IntoIterator<Item = Cited>) -> Event {
    let references = cited.into_iter().map(|cited| pb::ProjectReference { target: Some(cited) }).collect();
    Event { references, ..event(Kind::Checkpoint, text) }
}

pub fn entry_of(chat: &str, sequence: i64) -> Cited {
    Cited::Entry(pb::EntryReference { conversation_id: chat.into(), sequence, entry_id: String::new() })
}

pub fn summary(text: &str, first_sequence: i64, last_sequence: i64) -> Event {
    Event {
        range: Some(pb::SummarizedRange { first_sequence, last_sequence, event_count: 0 }),
        ..event(Kind::Summary, text)
    }
}

pub fn rule(name: &str, text: &str) -> pb::AgentRule {
    pb::AgentRule { name: name.into(), text: text.into(), ..Default::default() }
}

pub fn tried(capability: &str, succeeded: bool, lesson: &str) -> rpb::Experience {
    let outcome = if succeeded { rpb::AttemptOutcome::Success } else { rpb::AttemptOutcome::Failure }.into();
    rpb::Experience {
        capability: capability.into(),
        attempt: "by hand".into(),
        outcome,
        lesson: lesson.into(),
        ..Default::default()
    }
}

pub fn cached(kind: rpb::CacheItemKind, name: &str, text: &str) -> rpb::CacheItem {
    rpb::CacheItem { kind: kind.into(), name: name.into(), text: text.into(), ..Default::default() }
}

pub fn file(path: &str, text: &str) -> rpb::CacheItem {
    cached(rpb::CacheItemKind::FileRead, path, text)
}

pub fn by_path(path: &str) -> rpb::FetchCacheItemsRequest {
    let selector = Some(rpb::fetch_cache_items_request::Selector::Path(path.into()));
    rpb::FetchCacheItemsRequest { selector, ..Default::default() }
}

pub fn words<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<String> {
    events.into_iter().map(Event::words).collect()
}

pub async fn all<T>(items: Items<T>) -> Result<Vec<T>> {
    items.try_collect().await
}

/// Returns the text of every event in the project's log.
pub async fn logged(work: &ProjectWork) -> Result<Vec<String>> {
    Ok(words(&all(work.events(Default::default())).await?))
}

impl Project {
    /// Returns the owner's handle for work on the project.
    pub fn work(&self) -> ProjectWork {
        self.owner.work_on(&self.id)
    }

    /// Adds a member to the project, and returns their handle for work on it.
    pub async fn work_of(&self, subject: &str) -> Result<ProjectWork> {
        self.owner.add_project_member(&self.id, subject).await?;
        Ok(self.tenant.member(subject).work_on(&self.id))
    }

    pub fn scope(&self) -> Scope {
        Scope::ProjectId(self.id.clone())
    }
}
