//! The callers. They go on until the history ends, and any error that a fault does not explain fails the drill.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use custody_client::{
    Error,
    snapshot::{self, Parent, SaveOptions},
};
use custody_proto::audit::v1::Action;
use custody_tests::{
    desk::CallStatus,
    memory::{note, rpb},
    *,
};
use futures::{StreamExt, TryStreamExt, future::try_join_all};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tonic::Code;

use super::{
    forks::FORKER,
    history::{Append, GuestRead, History, WAYS, Way},
    rig::Rig,
};

/// A word that is in every stored text, and so must be in no log.
pub const CONTENT: &str = "quokkaword";
const MOST_ROUNDS: u64 = 100_000;
/// The errors that a fault can cause for an outside write.
const UNSURE: [Reason; 2] = [Reason::OutcomeUnknown, Reason::ReservationOver];
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Caller<'a> {
    rig: &'a Rig,
    pub history: &'a History,
    pub owner: Member,
    /// A second client for the owner, which may reach another replica.
    twin: Member,
    guest: Member,
}

pub async fn run(rig: &Rig, history: &History, seed: u64) -> Result<()> {
    let chats = [rig.owner.chat(&[]).await?, rig.owner.chat(&[]).await?];
    history.workspace.replace(chats[0].clone());
    let forker = rig.member(FORKER);
    let source = forker.chat(&[]).await?;
    history.forks.borrow_mut().source = source;
    let caller = || Caller::new(rig, history);
    let random = |number: u64| StdRng::seed_from_u64(seed << 8 | number);
    let writer = |number: u64| {
        let chat = &chats[number as usize % 2];
        caller().repeat(random(number), async move |caller, round, random| {
            caller.append(chat, format!("w{number}n{round}"), random.random_bool(0.3)).await
        })
    };
    let reader = |number| {
        caller().repeat(random(number), async |caller, _, random| {
            caller.read(random.random_range(0..3), WAYS[random.random_range(0..3)]).await
        })
    };
    let state_writer = |number: u64| {
        caller().repeat(random(number), async move |caller, round, random| {
            caller.write_state(format!("s{number}n{round}"), random.random_bool(0.3)).await
        })
    };
    tokio::try_join!(
        try_join_all((0..4).map(writer)),
        try_join_all((4..6).map(reader)),
        try_join_all(chats.iter().map(|chat| caller().watch(chat))),
        caller().repeat(random(7), async |caller, _, _| caller.share_and_revoke().await),
        caller().repeat(random(8), async |caller, round, _| caller.remember(round).await),
        caller().repeat(random(9), async |caller, round, _| caller.save(round).await),
        caller().repeat(random(10), async |caller, round, _| caller.send(round).await),
        try_join_all((11..13).map(state_writer)),
        caller().repeat(random(13), async |caller, _, random| caller.fork(&forker, random).await),
    )?;
    Ok(())
}

/// Returns the first word of an entry's text.
pub fn label(entry: &pb::Entry) -> String {
    entry::text(entry).split(' ').next().unwrap_or_default().to_owned()
}

/// Returns the files to save in a round. The second changes only every tenth round, so that saves share chunks.
pub fn files(round: u64) -> [(&'static str, Vec<u8>); 3] {
    [("round", round.to_string().into()), ("old", tree::noise(round / 10, 100_000)), ("new", tree::noise(!round, 5000))]
}

impl<'a> Caller<'a> {
    pub fn new(rig: &'a Rig, history: &'a History) -> Self {
        Self { rig, history, owner: rig.member("owner"), twin: rig.member("owner"), guest: rig.member("guest") }
    }

    async fn repeat(self, mut random: StdRng, step: impl AsyncFn(&Self, u64, &mut StdRng) -> Result<()>) -> Result<()> {
        for round in (0..MOST_ROUNDS).take_while(|_| !self.history.has_ended()) {
            step(&self, round, &mut random).await?;
            tokio::time::sleep(Duration::from_millis(random.random_range(50..400))).await;
        }
        Ok(())
    }

    /// Makes a call once. Returns `None` if it failed in a way that a fault can cause.
    pub async fn attempt<T, E: Into<Error>>(&self, call: impl Future<Output = Result<T, E>>) -> Result<Option<T>> {
        let error: Error = match tokio::time::timeout(PATIENCE, call).await {
            Ok(Ok(answer)) => return Ok(Some(answer)),
            Ok(Err(error)) => error.into(),
            Err(_) => tonic::Status::deadline_exceeded("").into(),
        };
        let passes = [Code::Unavailable, Code::DeadlineExceeded, Code::ResourceExhausted].contains(&error.code());
        if !passes && error.reason().is_some() {
            bail!(error);
        }
        self.history.failed_calls.update(|count| count + 1);
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(None)
    }

    /// Sends the same request until it is answered.
    pub async fn persist<T, E: Into<Error>>(&self, call: impl AsyncFn() -> Result<T, E>) -> Result<T> {
        eventually("a call is answered", async || self.attempt(call()).await).await
    }

    async fn append(&self, chat: &str, label: String, gives_up: bool) -> Result<()> {
        let entries = [entry::message(&format!("{label} {CONTENT} {}", fake_key()))];
        let request = pb::AppendEntriesRequest { request_id: run::new_id(), ..entry::append(chat, entries) };
        let began = Instant::now();
        let call = async || self.owner.entries().append_entries(request.clone()).await;
        let answer = if gives_up { self.attempt(call()).await? } else { Some(self.persist(call).await?) };
        let acknowledged = answer.map(|answer| (Instant::now(), answer.get_ref().entries[0].sequence));
        self.history.appends.borrow_mut().push(Append { chat: chat.into(), label, began, acknowledged });
        Ok(())
    }

    /// Watches a conversation. It reconnects only when the watch fails, so one that falls silent is caught as being
    /// behind.
    async fn watch(self, chat: &str) -> Result<()> {
        while self.history.needs_watch(chat) {
            let after = self.history.watched.borrow().get(chat).map_or(0, Vec::len) as i64;
            let Some(mut entries) = self.attempt(self.owner.watch_entries(chat, Some(after))).await? else { continue };
            while self.history.needs_watch(chat) {
                let Ok(next) = tokio::time::timeout(Duration::from_millis(500), entries.next()).await else { continue };
                let Some(entry) = self.attempt(std::future::ready(next.context("a watch ended")?)).await? else {
                    break;
                };
                self.history.watched.borrow_mut().entry(chat.into()).or_default().push(label(&entry));
            }
        }
        Ok(())
    }

    async fn share_and_revoke(&self) -> Result<()> {
        let stub = || self.owner.conversations();
        let subject = || "guest".to_owned();
        let create =
            pb::CreateConversationRequest { request_id: run::new_id(), title: CONTENT.into(), ..Default::default() };
        let made = self.persist(async || stub().create_conversation(create.clone()).await).await?;
        let chat = made.into_inner().conversation.unwrap_or_default().id;
        let audited = |action| self.history.audited.borrow_mut().push((action, chat.clone()));
        audited(Action::ConversationCreate);
        self.append(&chat, "shared".into(), false).await?;

        let request_id = run::new_id();
        let conversation_id = chat.clone();
        let role = Role::Viewer.into();
        let share = pb::ShareConversationRequest { request_id, conversation_id, subject: subject(), role };
        self.persist(async || stub().share_conversation(share.clone()).await).await?;
        audited(Action::ConversationShare);
        self.history.shared.borrow_mut().push((chat.clone(), None));
        let indexed = rpb::WaitUntilSearchableRequest { conversation_id: chat.clone(), ..Default::default() };
        // The indexer that has the work may have been killed.
        _ = tokio::time::timeout(Duration::from_secs(1), self.owner.wait_until_searchable(indexed)).await;
        try_join_all(WAYS.map(|way| self.read(0, way))).await?;

        let revoke = pb::UnshareConversationRequest {
            request_id: run::new_id(),
            conversation_id: chat.clone(),
            subject: subject(),
        };
        self.persist(async || stub().unshare_conversation(revoke.clone()).await).await?;
        self.history.shared.borrow_mut().last_mut().expect("this one").1 = Some(Instant::now());
        audited(Action::ConversationUnshare);
        try_join_all(WAYS.map(|way| self.read(0, way))).await.map(drop)
    }

    /// The guest reads one of the last conversations that were shared.
    pub async fn read(&self, back: usize, way: Way) -> Result<()> {
        let Some((chat, _)) = self.history.shared.borrow().iter().nth_back(back).cloned() else { return Ok(()) };
        let guest = &self.guest;
        let began = Instant::now();
        let read = async {
            let outcome = match way {
                Way::Entries => guest.read(&chat).await.map(|_| true),
                Way::Workspace => guest.workspace(&chat).get().await.map(|_| true),
                Way::Search => {
                    guest.search(library::query(CONTENT)).await.map(|found| format!("{found:?}").contains(&chat))
                }
            };
            outcome.or_else(
                |error| if error.reason() == Some(Reason::ConversationNotFound) { Ok(false) } else { Err(error) },
            )
        };
        if let Some(succeeded) = self.attempt(read).await? {
            self.history.reads.borrow_mut().push(GuestRead { chat, way, began, succeeded });
        }
        Ok(())
    }

    async fn remember(&self, round: u64) -> Result<()> {
        let stub = || self.owner.memories();
        let scope = self.owner.own_memories().scope();
        let text = format!("m{round} {CONTENT}");
        let save = rpb::SaveMemoryRequest {
            request_id: run::new_id(),
            scope: scope.clone(),
            memory: Some(note(&text)),
            allow_duplicate: true,
        };
        let saved = self.persist(async || stub().save_memory(save.clone()).await).await?;
        if round % 3 != 2 {
            self.history.memories.borrow_mut().push(text);
            return Ok(());
        }
        let memory_id = saved.into_inner().memory.unwrap_or_default().id;
        let delete = rpb::DeleteMemoryRequest { request_id: run::new_id(), scope, memory_id, key: None };
        self.persist(async || stub().delete_memory(delete.clone()).await).await?;
        self.history.deleted_memories.update(|count| count + 1);
        Ok(())
    }

    async fn save(&self, round: u64) -> Result<()> {
        let workspace = self.owner.workspace(&self.history.workspace.borrow());
        let folder = tempfile::tempdir()?;
        files(round).into_iter().try_for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes))?;
        let save = async {
            match workspace.save(folder.path(), SaveOptions::new(Parent::Latest)).await {
                // A save that was given up on has been published since.
                Err(snapshot::Error::Call(error)) if error.code() == Code::Aborted => Ok(None),
                saved => refused(saved).map(Some),
            }
        };
        let saved = self.attempt(save).await?.flatten();
        self.history.snapshots.borrow_mut().extend(saved.map(|saved| (saved.snapshot.id, round)));
        Ok(())
    }

    /// Invokes one reservation twice at once and then again, as a caller does who never heard the outcome.
    pub async fn send(&self, round: u64) -> Result<()> {
        let name = format!("bolt-{round}-");
        let arguments = serde_json::json!({ "body": { "name": name } }).to_string();
        let mut succeeded = false;
        if let Some(reserved) = self.attempt_outside(self.owner.reserve_call(self.rig.write.clone())).await? {
            let invoke = async |member: &Member| self.attempt_outside(member.invoke_call(&reserved, &arguments)).await;
            let (first, second) = tokio::try_join!(invoke(&self.owner), invoke(&self.twin))?;
            let mut answers = [first, second, invoke(&self.owner).await?].into_iter().flatten();
            succeeded = answers.any(|invoked| invoked.receipt.status() == CallStatus::Succeeded);
        }
        if succeeded {
            self.history.sent.borrow_mut().push(name);
        } else {
            self.attempt(self.settle()).await?;
        }
        Ok(())
    }

    async fn attempt_outside<T>(&self, call: impl Future<Output = custody_client::Result<T>>) -> Result<Option<T>> {
        let is_unsure = |error: &Error| error.reason().is_some_and(|reason| UNSURE.contains(&reason));
        let call =
            async { call.await.map(Some).or_else(|error| if is_unsure(&error) { Ok(None) } else { Err(error) }) };
        Ok(self.attempt(call).await?.flatten())
    }

    /// Settles the writes of unknown outcome, each of which blocks the next write until a person settles it.
    async fn settle(&self) -> custody_client::Result<()> {
        let receipts: Vec<_> = self.owner.list_receipts(None).try_collect().await?;
        for receipt in receipts.iter().filter(|receipt| receipt.status() == CallStatus::Unknown) {
            self.owner.settle_receipt(&receipt.id, true).await?;
            self.history.settled.update(|count| count + 1);
        }
        Ok(())
    }
}
