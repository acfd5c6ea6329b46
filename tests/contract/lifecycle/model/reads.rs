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
    Trial,
    canary::{self, Canaries, Canary, Field},
    subject,
    world::{Kind, Standing, State, Text},
};

/// Returns the canaries in any field of the answer. An expected refusal has none.
fn seen(answer: custody_client::Result<impl Debug>) -> Result<Canaries> {
    let refusals = [MemberSuspended, ConversationNotFound, ItemNotFound, ProjectNotFound, RoomOutsideProject];
    match answer {
        Err(error) if error.reason().is_some_and(|reason| refusals.contains(&reason)) => Ok(Canaries::new()),
        answer => Ok(canary::all_in(&format!("{:?}", answer?))),
    }
}

impl Trial<'_> {
    /// Checks that `found` is exactly the canaries of the texts that are wanted.
    pub fn agree(&self, path: &str, found: &Canaries, wanted: impl Fn(&Text) -> bool) -> Result<()> {
        self.agree_by_field(path, found, |text, _| wanted(text))
    }

    fn agree_by_field(&self, path: &str, found: &Canaries, wanted: impl Fn(&Text, Field) -> bool) -> Result<()> {
        let wanted = &wanted;
        let texts = &self.world.texts;
        let wanted = Canaries::from_iter(
            texts.iter().flat_map(|text| text.canaries().filter(move |(_, field)| wanted(text, *field))),
        );
        let describe = |canaries: Canaries| {
            Vec::from_iter(
                canaries
                    .into_iter()
                    .map(|(number, field)| (field, Vec::from_iter(texts.iter().filter(|text| text.canary == number)))),
            )
        };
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
        let is_stored = |canary: &Canary| match self.world.texts[canary.0] {
            Text { kind: Kind::Version { .. }, state: State::Live, .. } => true,
            _ => dump.holds(&canary::word(*canary)),
        };
        let planted = Canaries::from_iter(self.world.texts.iter().flat_map(Text::canaries));
        self.agree("the database", &planted.into_iter().filter(is_stored).collect(), |text| {
            text.state != State::Destroyed
        })
    }

    async fn check_reads(&self, member: usize) -> Result<()> {
        let caller = self.member(member);
        let is_active = self.world.members[member] == Standing::Open;
        let agree = |path: &str, found: Canaries, is_on_path: &dyn Fn(Kind) -> bool| {
            let path = format!("{path}, as {}", subject(member));
            self.agree_by_field(&path, &found, |text, field| {
                let is_shown = field != Field::AuthorOnlyPart || text.writer == member;
                is_active && is_shown && is_on_path(text.kind) && self.world.reads(member, text)
            })
        };
        agree("titles", seen(all(caller.list_conversations()).await)?, &|kind| {
            matches!(kind, Kind::Title { .. } | Kind::ExternalId { .. })
        })?;
        agree("state in no chat", self.state_in(&caller, None).await?, &|kind| kind.is_state_in(None))?;
        for (chat, id) in self.chats.iter().enumerate() {
            let is_entry = |kind: Kind| kind.chat() == Some(chat) && kind != Kind::Title { chat };
            agree("entries", seen(caller.read(id).await)?, &is_entry)?;
            let context =
                caller.read_context(pb::ReadContextRequest { conversation_id: id.clone(), ..Default::default() });
            agree("a context window", seen(context.await)?, &is_entry)?;
            if self.world.texts.iter().any(|text| text.kind.is_state_in(Some(chat))) {
                agree("state", self.state_in(&caller, Some(chat)).await?, &|kind| kind.is_state_in(Some(chat)))?;
            }
            let is_rating = |kind| matches!(kind, Kind::Rating { chat: of, .. } if of == chat);
            if self.world.texts.iter().any(|text| is_rating(text.kind)) {
                agree("ratings", seen(all(caller.list_ratings(id)).await)?, &is_rating)?;
            }
        }
        for (document, item) in self.documents.iter().enumerate() {
            for number in 1..=self.world.documents[document].latest {
                let content = caller.content(ItemSelector::version(&item.id, number)).await;
                agree("a download", seen(content)?, &|kind| kind == Kind::Version { document, number })?;
            }
        }
        let found = seen(caller.found(query("common")).await)?;
        self.agree_by_field(&format!("search, as {}", subject(member)), &found, |text, field| {
            is_active && field == Field::Words && self.is_searched(text.kind) && self.world.reads(member, text)
        })?;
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
            let barred =
                some.iter().map(|(text, _)| &self.world.texts[*text]).find(|text| !self.world.reads(member, text));
            ensure!(barred.is_none(), "a brief or a state has {barred:?}");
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

    /// Returns the canaries in the caller's list of spaces, and in whatever they get when they ask for each space that
    /// anyone has had there.
    pub async fn state_in(&self, caller: &Member, chat: Option<usize>) -> Result<Canaries> {
        let mut found = seen(all(caller.list_state_spaces(chat.map_or("", |chat| &self.chats[chat]))).await)?;
        for space in self.world.texts(|text| text.kind == Kind::Space { chat }) {
            let request = pb::ReadStateRequest { space: Some(self.space(space)), ..Default::default() };
            found.extend(seen(caller.read_state(request).await)?);
        }
        Ok(found)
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
        let found = canary::all_in(&order::export(&self.member(member)).await?);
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
async fn memories(scope: &memory::Memories) -> Result<[Canaries; 2]> {
    let search = rpb::SearchMemoriesRequest { limit: 100, ..ask("common", SearchMode::Keyword) };
    Ok([seen(scope.all(memory::State::Active).await)?, seen(scope.search(search).await)?])
}
