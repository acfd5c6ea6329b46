//! Every way to get a text back, each compared with the world.

use std::fmt::Debug;

use anyhow::ensure;
use custody_client::ErrorReason::*;
use custody_tests::{
    library::{ItemSelector, Shelves, query},
    memory::{Notes, SearchMode, ask, rpb},
    work::all,
    *,
};
use futures::future::try_join_all;

use super::{
    Trial, canary, subject,
    world::{Kind, Set, Standing, State, Text},
};

pub fn canaries(text: &str) -> Set {
    text.split("canary").skip(1).filter_map(|rest| rest.split_once('z')?.0.parse().ok()).collect()
}

/// Returns the canaries in any field of the answer. An expected refusal has none.
fn seen(answer: custody_client::Result<impl Debug>) -> Result<Set> {
    let refusals = [MemberSuspended, ConversationNotFound, ItemNotFound, ProjectNotFound, RoomOutsideProject];
    match answer {
        Err(error) if error.reason().is_some_and(|reason| refusals.contains(&reason)) => Ok(Set::new()),
        answer => Ok(canaries(&format!("{:?}", answer?))),
    }
}

impl Trial<'_> {
    /// Checks that `found` is exactly the texts that are wanted.
    fn agree(&self, path: &str, found: &Set, wanted: impl Fn(&Text) -> bool) -> Result<()> {
        let wanted = Set::from_iter(self.world.texts(wanted));
        let describe = |texts: Set| Vec::from_iter(texts.into_iter().map(|text| (text, &self.world.texts[text])));
        let leaked = describe(found - &wanted);
        let lost = describe(&wanted - found);
        ensure!(
            leaked.is_empty() && lost.is_empty(),
            "{path}\n  leaked: {leaked:?}\n  lost: {lost:?}\n  held: {:?}",
            self.world.holds
        );
        Ok(())
    }

    pub async fn check(&self) -> Result<()> {
        let members = (0..self.world.members.len()).filter(|member| self.world.members[*member] != Standing::Gone);
        try_join_all(members.map(async |member| self.check_reads(member).await.and(self.check_export(member).await)))
            .await?;
        // A document's bytes are in the object store, and only some of its versions are in the index.
        let dump = self.fleet.dump(&self.tenant.id).await?;
        let is_stored = |text: &usize| match self.world.texts[*text] {
            Text { kind: Kind::Version { .. }, state: State::Live, .. } => true,
            _ => dump.holds(canary(*text).trim_start_matches("common ")),
        };
        self.agree("the database", &(0..self.world.texts.len()).filter(is_stored).collect(), |text| {
            text.state != State::Destroyed
        })
    }

    async fn check_reads(&self, member: usize) -> Result<()> {
        let caller = self.member(member);
        let is_active = self.world.members[member] == Standing::Open;
        let agree = |path: &str, found: Set, is_on_path: &dyn Fn(Kind) -> bool| {
            let path = format!("{path}, as {}", subject(member));
            self.agree(&path, &found, |text| is_active && is_on_path(text.kind) && self.world.reads(member, text))
        };
        agree("titles", seen(all(caller.list_conversations()).await)?, &|kind| matches!(kind, Kind::Title { .. }))?;
        for (chat, id) in self.chats.iter().enumerate() {
            let is_entry = |kind: Kind| kind.chat() == Some(chat) && kind != Kind::Title { chat };
            agree("entries", seen(caller.read(id).await)?, &is_entry)?;
            let context =
                caller.read_context(pb::ReadContextRequest { conversation_id: id.clone(), ..Default::default() });
            agree("a context window", seen(context.await)?, &is_entry)?;
        }
        for (document, item) in self.documents.iter().enumerate() {
            for number in 1..=self.world.documents[document].latest {
                let content = caller.content(ItemSelector::version(&item.id, number)).await;
                agree("a download", seen(content)?, &|kind| kind == Kind::Version { document, number })?;
            }
        }
        agree("search", seen(caller.found(query("common")).await)?, &|kind| self.is_searched(kind))?;
        agree("notifications", seen(all(caller.list_notifications(false)).await)?, &|kind| {
            matches!(kind, Kind::Notification { .. })
        })?;
        for found in memories(&caller.own_memories()).await? {
            agree("own memories", found, &|kind| matches!(kind, Kind::OwnMemory { .. }))?;
        }
        for (project, id) in self.projects.iter().enumerate() {
            let work = caller.work_on(id);
            let event = Kind::Event { project };
            for found in memories(&work.memories()).await? {
                agree("a project's memories", found, &|kind| [Kind::Memory { project }, event].contains(&kind))?;
            }
            agree("a log", seen(all(work.events(Default::default())).await)?, &|kind| kind == event)?;
            agree("experiences", seen(all(work.experiences("")).await)?, &|kind| kind == Kind::Experience { project })?;
            agree("beliefs", seen(all(work.beliefs()).await)?, &|kind| kind == Kind::Experience { project })?;
            // These two have only the latest of a project's texts.
            let some = &seen(work.brief("common", 0).await)? | &seen(work.state().await)?;
            let barred = some.iter().find(|text| !self.world.reads(member, &self.world.texts[**text]));
            ensure!(barred.is_none(), "a brief or a state has {:?}", barred.map(|text| &self.world.texts[*text]));
            for (chat, id) in self.chats.iter().enumerate() {
                let cached = Kind::Cached { project, chat };
                if self.world.texts.iter().any(|text| (text.kind, text.writer) == (cached, member)) {
                    let selector = Some(rpb::fetch_cache_items_request::Selector::Decisions(true));
                    let fetched = caller
                        .work_on(work.project_id())
                        .in_conversation(id)
                        .fetch(rpb::FetchCacheItemsRequest { selector, ..Default::default() })
                        .await;
                    agree("a cache", seen(fetched)?, &|kind| kind == cached)?;
                }
            }
        }
        Ok(())
    }

    fn is_searched(&self, kind: Kind) -> bool {
        match kind {
            Kind::Version { document, number } => number == self.world.documents[document].latest,
            kind => matches!(kind, Kind::Message { .. }),
        }
    }

    async fn check_export(&self, member: usize) -> Result<()> {
        if self.world.members[member] == Standing::Closed {
            self.tenant.admin().governance().order_export(&subject(member), "").await?;
        }
        let found = canaries(&order::export(&self.member(member)).await?);
        self.agree(&format!("the export of {}", subject(member)), &found, |text| self.world.exports(member, text))
    }

    /// Checks that a worker gets only what everyone in its room could read.
    pub async fn check_worker(&self, worker: &Member, member: usize, chat: usize, project: usize) -> Result<()> {
        let room = &self.world.chats[chat].members;
        let for_room = |text: &Text| room.iter().all(|one| self.world.reads(*one, text));
        let work = worker.work_on(&self.projects[project]);
        let event = Kind::Event { project };
        for found in memories(&work.memories()).await? {
            self.agree("a worker's memories", &found, |text| {
                [Kind::Memory { project }, event].contains(&text.kind) && for_room(text)
            })?;
        }
        self.agree("a worker's log", &seen(all(work.events(Default::default())).await)?, |text| {
            text.kind == event && for_room(text)
        })?;
        for found in memories(&worker.own_memories()).await? {
            // An entry that a guarded one cites must also be in the grant.
            let is_granted = |text: &Text| match text.kind {
                Kind::OwnMemory { guarded } => !guarded || text.sources.contains(&super::Source::Chat(chat)),
                _ => false,
            };
            self.agree("a worker's own memories", &found, |text| {
                text.writer == member && is_granted(text) && for_room(text)
            })?;
        }
        Ok(())
    }
}

/// Returns the canaries that a list of the memories shows, and those that a search shows.
async fn memories(scope: &memory::Memories) -> Result<[Set; 2]> {
    let search = rpb::SearchMemoriesRequest { limit: 100, ..ask("common", SearchMode::Keyword) };
    Ok([seen(scope.all(memory::State::Active).await)?, seen(scope.found(search).await)?])
}
