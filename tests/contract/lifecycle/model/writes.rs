//! The steps that write texts. Each returns `None` if the member has nothing to take it with.

use std::collections::BTreeSet;

use anyhow::ensure;
use custody_client::Claim;
use custody_tests::{
    library::{Pointee, Shelves},
    memory::{Memory, Notes, Verdict, from_entry, note},
    run::{Read, Write, allow},
    *,
};
use rand::RngExt;

use super::{
    Trial,
    canary::{self, Field},
    subject,
    world::{Document, Group, Kind, Source, Standing, State},
};

/// Unwraps an option, or returns from a step that cannot be taken.
macro_rules! need {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
pub(super) use need;

pub type Taken = Result<Option<()>>;

impl Trial<'_> {
    /// Keeps three members active, with three chats, two documents and a project among them.
    pub async fn replenish(&mut self) -> Result<()> {
        let open = |all: Vec<Standing>| all.into_iter().filter(|one| *one == Standing::Open).count();
        let in_use = |groups: &[Group]| {
            groups.iter().filter(|one| one.standing == Standing::Open && !one.members.is_empty()).count()
        };
        while open(self.world.members.clone()) < 3 {
            self.member(self.world.members.len()).get_self().await?;
            self.world.members.push(Standing::Open);
        }
        loop {
            let mut active = || {
                self.choose(self.world.members.len(), |world, one| world.members[one] == Standing::Open)
                    .expect("three are")
            };
            let owner = active();
            let other = active();
            let member = self.member(owner);
            let guests = Some(other).filter(|other| *other != owner);
            if in_use(&self.world.chats) < 3 {
                let request = self.new_chat(owner);
                self.chats.push(member.get_or_create_conversation(request).await?.id);
                if let Some(guest) = guests {
                    self.toggle_chat(self.chats.len() - 1, guest).await?;
                }
            } else if open(self.world.documents.iter().map(|one| one.standing).collect()) < 2 {
                let text = self.write(Kind::Version { document: self.documents.len(), number: 1 }, owner, []);
                self.documents.push(member.document("notes.txt", text).await?);
                self.world.documents.push(Document {
                    owner,
                    readers: [(owner, 1)].into(),
                    latest: 1,
                    standing: Standing::Open,
                });
                if let Some(reader) = guests {
                    self.toggle_document(self.documents.len() - 1, reader).await?;
                }
            } else if in_use(&self.world.projects) < 1 {
                self.projects.push(member.create_project("Launch").await?.id);
                self.world.projects.push(Group::of(owner));
                for one in (0..self.world.members.len()).filter(|one| *one != owner) {
                    if self.world.members[one] == Standing::Open {
                        self.toggle_project(self.projects.len() - 1, one).await?;
                    }
                }
            } else {
                return Ok(());
            }
        }
    }

    /// Notes a post in the model, and returns its sequence.
    pub fn post(&mut self, chat: usize, member: usize) -> i64 {
        let chat = &mut self.world.chats[chat];
        chat.posters.insert(member);
        chat.head += 1;
        chat.head
    }

    pub async fn say_in(&mut self, chat: usize, member: usize, import_key: String) -> Result<()> {
        let sequence = self.post(chat, member);
        let words = self.write(Kind::Message { chat, sequence }, member, []);
        let message = if self.random.random_bool(0.6) { self.answer(words) } else { entry::message(&words) };
        let message = pb::Entry { import_key, ..message };
        ensure!(
            self.member(member).append(&self.chats[chat], [message]).await?.head == sequence,
            "the head is not the model's"
        );
        Ok(())
    }

    pub async fn say(&mut self, member: usize, imports: bool) -> Taken {
        let chat = need!(self.chat_of(member));
        let text = self.world.texts.len();
        self.imported.extend(imports.then_some(text));
        self.say_in(chat, member, if imports { text.to_string() } else { String::new() }).await.map(Some)
    }

    /// Repeats every import, which must add nothing, whatever has become of the entries.
    pub async fn import_again(&self) -> Result<()> {
        for &text in &self.imported {
            let writer = self.world.texts[text].writer;
            let chat = self.world.texts[text].kind.chat().expect("an entry");
            if self.world.members[writer] == Standing::Open && self.world.chats[chat].admits(writer) {
                let message =
                    pb::Entry { import_key: text.to_string(), ..entry::message(&canary::phrase((text, Field::Words))) };
                self.member(writer).append(&self.chats[chat], [message]).await?;
            }
        }
        Ok(())
    }

    pub async fn summarize(&mut self, member: usize) -> Taken {
        let chat = need!(self.chat_of(member));
        self.say_in(chat, member, String::new()).await?;
        self.append_summary(&self.member(member), member, chat, &[]).await.map(Some)
    }

    /// Appends a summary that continues and repeats the last one that can be read.
    async fn append_summary(
        &mut self,
        caller: &Member,
        member: usize,
        chat: usize,
        documents: &[Source],
    ) -> Result<()> {
        let entries = self.world.entries(chat);
        let head = self.world.chats[chat].head;
        let is_summary = |text: usize| {
            matches!(self.world.texts[text].kind, Kind::Summary { .. }) && self.world.texts[text].state == State::Live
        };
        let (first, mut sources) = match entries.iter().rfind(|(text, _)| is_summary(*text)) {
            Some((earlier, sequence)) => (*sequence, self.world.texts[*earlier].sources.clone()),
            None => (self.random.random_range(1..=head), BTreeSet::new()),
        };
        sources.extend(
            entries.iter().filter(|(_, sequence)| *sequence >= first).flat_map(|(text, _)| self.world.citing(*text)),
        );
        let sequence = self.post(chat, member);
        let text =
            self.write(Kind::Summary { chat, sequence }, member, sources.into_iter().chain(documents.iter().copied()));
        Ok(caller.append(&self.chats[chat], [entry::summary(&text, first, head)]).await.map(drop)?)
    }

    pub async fn revise(&mut self, member: usize) -> Taken {
        let owned = |one: &Document| one.owner == member && one.standing == Standing::Open;
        let document = need!(self.choose(self.documents.len(), |world, one| owned(&world.documents[one])));
        self.world.documents[document].latest += 1;
        let text = self.write(Kind::Version { document, number: self.world.documents[document].latest }, member, []);
        let revised = self.member(member).replace(&self.documents[document], text).await?;
        self.member(member).settled(&revised).await.map(|_| Some(()))
    }

    /// A message that the member can read, with its chat and its sequence.
    pub fn message_for(
        &mut self,
        member: usize,
        fits: impl Fn(&super::World, usize, usize) -> bool,
    ) -> Option<(usize, usize, i64)> {
        let entry = self.choose(self.world.texts.len(), |world, text| {
            matches!(world.texts[text].kind, Kind::Message { chat, .. } if world.reads(member, &world.texts[text]) && fits(world, text, chat))
        })?;
        let Kind::Message { chat, sequence } = self.world.texts[entry].kind else { return None };
        Some((entry, chat, sequence))
    }

    /// Saves a memory that cites a message. In a project, the entry's author and the chat's owner approve it.
    pub async fn remember(&mut self, member: usize) -> Taken {
        let (entry, chat, sequence) =
            need!(self.message_for(member, |world, _, chat| world.chats[chat].owner.is_some()));
        // For a copy in a bound fork, the owner who counts is that of the first chat which still has the entry.
        let originals = self.world.texts[entry].originals.iter().filter(|_| self.world.chats[chat].bound.is_some());
        let mut sources =
            originals.filter_map(|one| self.world.texts[*one].kind.chat()).map(|one| &self.world.chats[one]);
        let owner = sources
            .find_map(|source| source.owner.filter(|owner| source.admits(*owner)))
            .or(self.world.chats[chat].owner);
        let mut approvers = BTreeSet::from_iter(owner.into_iter().chain([self.world.texts[entry].writer]));
        approvers.remove(&member);
        let can_approve = |one: &usize, project: usize| {
            self.world.members[*one] == Standing::Open
                && self.world.projects[project].admits(*one)
                && self.world.chats[chat].admits(*one)
        };
        let project = (0..self.projects.len())
            .find(|project| approvers.iter().chain([&member]).all(|one| can_approve(one, *project)));
        let project = project.filter(|_| self.random.random_bool(0.7));
        let kind =
            project.map_or(Kind::OwnMemory { guarded: !approvers.is_empty() }, |project| Kind::Memory { project });
        let memory = from_entry(&self.write(kind, member, self.world.citing(entry)), &self.chats[chat], sequence);
        let Some(project) = project.map(|project| &self.projects[project]) else {
            return Ok(Some(self.member(member).own_memories().save(memory).await.map(drop)?));
        };
        let saved = self.member(member).project_memories(project).save(memory).await?;
        for approver in approvers {
            self.member(approver).project_memories(project).review(vec![saved.id.clone()], Verdict::Approve).await?;
        }
        Ok(Some(()))
    }

    /// Saves a memory of the member's own under a key, which is a canary too.
    pub async fn keep_item(&mut self, member: usize) -> Taken {
        let text = self.write(Kind::OwnMemory { guarded: false }, member, []);
        let key = self.add_field(Field::ExternalId);
        Ok(Some(self.member(member).own_memories().save(memory::keyed(&["items", &key], &text)).await.map(drop)?))
    }

    /// Changes the importance of each of a project's memories, which must not make the member their writer.
    pub async fn weigh(&mut self, member: usize) -> Taken {
        let project = need!(self.project_of(member));
        let memories = self.member(member).project_memories(&self.projects[project]);
        for memory in memories.all(memory::State::Active).await? {
            memories.update(Memory { importance: Some(0.9), ..memory }, &["importance"]).await?;
        }
        Ok(Some(()))
    }

    /// Logs an event that cites a message in one of the member's chats, and has it distilled.
    pub async fn log(&mut self, member: usize) -> Taken {
        let project = need!(self.project_of(member));
        let (entry, chat, sequence) =
            need!(self.message_for(member, |world, _, chat| world.chats[chat].owner == Some(member)));
        let text = self.write(Kind::Event { project }, member, self.world.citing(entry));
        let caller = self.member(member);
        let chat = &self.chats[chat];
        let project = &self.projects[project];
        let event = work::Event {
            kind: work::Kind::Decision.into(),
            ..work::checkpoint(&text, [work::entry_of(chat, sequence)])
        };
        caller.add_pointer(project, Pointee::ConversationId(chat.clone())).await?;
        let session = caller.work_on(project).in_session(&run::new_id());
        session.log(vec![event]).await?;
        session.distill().await?;
        Ok(Some(caller.remove_pointer(project, chat).await?))
    }

    /// Runs a turn or a task, which may search the Library, and writes one of everything without naming a source.
    pub async fn work(&mut self, member: usize) -> Taken {
        let chat = need!(self.chat_of(member));
        let project = need!(self.project_of(member));
        self.say_in(chat, member, String::new()).await?;
        let chat_id = self.chats[chat].clone();
        let project_id = self.projects[project].clone();
        let is_task = self.random.random();
        let claim = self.claim(member, &chat_id, &project_id, is_task).await?;
        self.world.chats[chat].turn_takers.extend((!is_task).then_some(member));
        let worker = claim.member();
        self.check_worker(worker, member, chat, project).await?;

        let documents = self.maybe_search(worker).await?;
        if self.random.random_bool(0.3) {
            self.append_summary(worker, member, chat, &documents).await?;
        }
        let sources = Vec::from_iter(self.world.all_of(chat).into_iter().chain(documents));
        let mut write = |kind| self.write(kind, member, sources.clone());
        let work = worker.work_on(&project_id).in_conversation(&chat_id);
        worker.own_memories().save(note(&write(Kind::OwnMemory { guarded: false }))).await?;
        work.memories().save(note(&write(Kind::Memory { project }))).await?;
        work.log(vec![work::event(work::Kind::Decision, &write(Kind::Event { project }))]).await?;
        work.record(work::tried("deploy", true, &write(Kind::Experience { project }))).await?;
        work.cache(work::cached(memory::rpb::CacheItemKind::Decision, "", &write(Kind::Cached { project, chat })))
            .await?;
        let notification_text = if is_task { write(Kind::Notification { project }) } else { String::new() };
        claim.complete(pb::CompleteRunRequest { notification_text, ..Default::default() }).await?;
        Ok(Some(()))
    }

    /// Usually has the worker search the Library. Returns the documents and the versions that it found.
    pub async fn maybe_search(&mut self, worker: &Member) -> Result<Vec<Source>> {
        let mut documents = Vec::new();
        if self.random.random_bool(0.7) {
            for (text, _) in canary::all_in(&worker.found(library::query("common")).await?.concat()) {
                if let Kind::Version { document, .. } = self.world.texts[text].kind {
                    documents.extend([Source::Document(document), Source::Version(text)]);
                }
            }
        }
        Ok(documents)
    }

    async fn claim(&self, member: usize, chat: &str, project: &str, is_task: bool) -> Result<Claim> {
        let memories = |id| allow(run::Kind::Memories, id, &[Read, Write]);
        let caller = self.member(member);
        let allowed = [memories(project), memories(""), allow(run::Kind::Library, "", &[Read])];
        let run_id = if is_task {
            caller
                .run_task(
                    &caller.create_task(pb::Task { grant: run::grant(chat, &allowed), ..run::task(chat) }).await?.id,
                )
                .await?
                .run_id
        } else {
            caller.start_turn(run::turn(chat, &allowed)).await?.id
        };
        Ok(self.fleet.client("worker")?.worker().claim_run(&self.tenant.name, &run_id, run::LEASE).await?)
    }

    /// Has the owner share the chat with the member, or unshare it if they are in it.
    pub async fn toggle_chat(&mut self, chat: usize, member: usize) -> Result<()> {
        let owner = self.member(self.world.chats[chat].owner.expect("an owner"));
        let id = &self.chats[chat];
        if self.world.chats[chat].members.remove(&member) {
            self.world.confine(chat);
            return Ok(owner.unshare_conversation(id, &subject(member)).await.map(drop)?);
        }
        let shared = owner.share_conversation(id, &subject(member), Role::Contributor).await;
        if self.world.chats[chat].bound.is_some_and(|source| !self.world.chats[source].admits(member)) {
            ensure!(shared.reason() == Reason::ForkIsBound, "a fork is bound to its source");
            return Ok(());
        }
        self.world.chats[chat].members.insert(member);
        Ok(shared.map(drop)?)
    }

    pub async fn toggle_project(&mut self, project: usize, member: usize) -> Result<()> {
        let owner = self.member(self.world.projects[project].owner.expect("an owner"));
        let id = &self.projects[project];
        if self.world.projects[project].members.remove(&member) {
            return Ok(owner.remove_project_member(id, &subject(member)).await.map(drop)?);
        }
        self.world.projects[project].members.insert(member);
        Ok(owner.add_project_member(id, &subject(member)).await.map(drop)?)
    }

    pub async fn toggle_document(&mut self, document: usize, member: usize) -> Result<()> {
        let owner = self.member(self.world.documents[document].owner);
        let id = &self.documents[document].id;
        let document = &mut self.world.documents[document];
        let who = library::member(&subject(member));
        if document.readers.remove(&member).is_some() {
            return Ok(owner.unshare_item(id, who).await.map(drop)?);
        }
        document.readers.insert(member, document.latest);
        Ok(owner.share_item(id, who).await.map(drop)?)
    }
}
