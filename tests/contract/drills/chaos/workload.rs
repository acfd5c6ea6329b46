//! The callers. They go on until the history ends, and any error that a fault does not explain fails the drill.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::bail;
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
    history::{Append, GuestRead, History},
    rig::Rig,
};

/// In every text that is stored, and so in no log.
pub const CONTENT: &str = "quokkaword";
const MOST_ROUNDS: u64 = 100_000;
/// What a fault can make of an outside write.
const UNSURE: [Reason; 2] = [Reason::OutcomeUnknown, Reason::ReservationOver];
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub rig: &'a Rig,
    pub history: &'a History,
}

pub async fn run(rig: &Rig, history: &History, seed: u64) -> Result<()> {
    let (caller, chats) = (Caller { rig, history }, [rig.owner.chat(&[]).await?, rig.owner.chat(&[]).await?]);
    history.workspace.replace(chats[0].clone());
    let random = |number: u64| StdRng::seed_from_u64(seed << 8 | number);
    let writer = |number: u64| {
        let chat = &chats[number as usize % 2];
        caller.repeat(random(number), async move |round, random| {
            caller.append(chat, format!("w{number}n{round}"), random.random_bool(0.3)).await
        })
    };
    let reader = |number| {
        caller.repeat(random(number), async move |_, random| {
            caller.read(random.random_range(0..3), random.random_range(0..3)).await
        })
    };
    tokio::try_join!(
        try_join_all((0..4).map(writer)),
        try_join_all((4..6).map(reader)),
        try_join_all(chats.iter().map(|chat| caller.repeat(random(6), async |_, _| caller.watch(chat).await))),
        caller.repeat(random(7), async |_, _| caller.share_and_revoke().await),
        caller.repeat(random(8), async |round, _| caller.remember(round).await),
        caller.repeat(random(9), async |round, _| caller.save(round).await),
        caller.repeat(random(10), async |round, _| caller.send(round).await),
    )?;
    Ok(())
}

/// The start of an entry's text.
pub fn label(entry: &pb::Entry) -> String {
    entry::text(entry).split(' ').next().unwrap_or_default().to_owned()
}

/// The second changes only now and then, so that saves share chunks.
pub fn files(round: u64) -> [(&'static str, Vec<u8>); 3] {
    [("round", round.to_string().into()), ("old", tree::noise(round / 10, 100_000)), ("new", tree::noise(!round, 5000))]
}

impl Caller<'_> {
    async fn repeat(self, mut random: StdRng, step: impl AsyncFn(u64, &mut StdRng) -> Result<()>) -> Result<()> {
        for round in (0..MOST_ROUNDS).take_while(|_| !self.history.has_ended()) {
            step(round, &mut random).await?;
            tokio::time::sleep(Duration::from_millis(random.random_range(50..400))).await;
        }
        Ok(())
    }

    /// `None` if it failed as a fault can make it fail.
    async fn attempt<T, E: Into<Error>>(self, call: impl Future<Output = Result<T, E>>) -> Result<Option<T>> {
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
    async fn persist<T, E: Into<Error>>(self, call: impl AsyncFn() -> Result<T, E>) -> Result<T> {
        eventually("a call is answered", async || self.attempt(call()).await).await
    }

    async fn append(self, chat: &str, label: String, gives_up: bool) -> Result<()> {
        let entries = [entry::message(&format!("{label} {CONTENT} {}", fake_key()))];
        let request = pb::AppendEntriesRequest { request_id: run::new_id(), ..entry::append(chat, entries) };
        let (began, call) = (Instant::now(), async || self.rig.owner.entries().append_entries(request.clone()).await);
        let answer = if gives_up { self.attempt(call()).await? } else { Some(self.persist(call).await?) };
        let acknowledged = answer.map(|answer| (Instant::now(), answer.get_ref().entries[0].sequence));
        self.history.appends.borrow_mut().push(Append { chat: chat.into(), label, began, acknowledged });
        Ok(())
    }

    /// From where the last watch ended, until this one fails or falls silent.
    async fn watch(self, chat: &str) -> Result<()> {
        let after = self.history.watched.borrow().get(chat).map_or(0, Vec::len) as i64;
        let Some(mut entries) = self.attempt(self.rig.owner.watch_entries(chat, Some(after))).await? else {
            return Ok(());
        };
        while !self.history.has_ended()
            && let Ok(Some(entry)) = tokio::time::timeout(Duration::from_secs(3), entries.next()).await
            && let Some(entry) = self.attempt(async { entry }).await?
        {
            self.history.watched.borrow_mut().entry(chat.into()).or_default().push(label(&entry));
        }
        Ok(())
    }

    async fn share_and_revoke(self) -> Result<()> {
        let (stub, subject) = (|| self.rig.owner.conversations(), || "guest".to_owned());
        let create = pb::CreateConversationRequest { request_id: run::new_id(), title: CONTENT.into(), profile: 0 };
        let made = self.persist(async || stub().create_conversation(create.clone()).await).await?;
        let chat = made.into_inner().conversation.unwrap_or_default().id;
        let audited = |action| self.history.audited.borrow_mut().push((action, chat.clone()));
        audited(Action::ConversationCreate);
        self.append(&chat, "shared".into(), false).await?;

        let (request_id, conversation_id, role) = (run::new_id(), chat.clone(), Role::Viewer.into());
        let share = pb::ShareConversationRequest { request_id, conversation_id, subject: subject(), role };
        self.persist(async || stub().share_conversation(share.clone()).await).await?;
        audited(Action::ConversationShare);
        self.history.shared.borrow_mut().push((chat.clone(), None));
        tokio::time::sleep(Duration::from_millis(600)).await;

        let revoke = pb::UnshareConversationRequest {
            request_id: run::new_id(),
            conversation_id: chat.clone(),
            subject: subject(),
        };
        self.persist(async || stub().unshare_conversation(revoke.clone()).await).await?;
        self.history.shared.borrow_mut().last_mut().expect("this one").1 = Some(Instant::now());
        audited(Action::ConversationUnshare);
        Ok(())
    }

    /// The guest reads one of the last conversations that were shared, in one of three ways.
    pub async fn read(self, back: usize, way: usize) -> Result<()> {
        let Some((chat, _)) = self.history.shared.borrow().iter().nth_back(back).cloned() else { return Ok(()) };
        let (guest, began) = (&self.rig.guest, Instant::now());
        let read = async {
            let outcome = match way {
                0 => guest.read(&chat).await.map(|_| true),
                1 => guest.workspace(&chat).get().await.map(|_| true),
                _ => guest.search(library::query(CONTENT)).await.map(|found| format!("{found:?}").contains(&chat)),
            };
            outcome.or_else(
                |error| if error.reason() == Some(Reason::ConversationNotFound) { Ok(false) } else { Err(error) },
            )
        };
        if let Some(succeeded) = self.attempt(read).await? {
            self.history.reads.borrow_mut().push(GuestRead { chat, began, succeeded });
        }
        Ok(())
    }

    async fn remember(self, round: u64) -> Result<()> {
        let (stub, scope, text) =
            (|| self.rig.owner.memories(), self.rig.owner.own_memories().scope(), format!("m{round} {CONTENT}"));
        let save =
            rpb::SaveMemoryRequest { request_id: run::new_id(), scope: scope.clone(), memory: Some(note(&text)) };
        let saved = self.persist(async || stub().save_memory(save.clone()).await).await?;
        if round % 3 != 2 {
            self.history.memories.borrow_mut().push(text);
            return Ok(());
        }
        let memory_id = saved.into_inner().memory.unwrap_or_default().id;
        let delete = rpb::DeleteMemoryRequest { request_id: run::new_id(), scope, memory_id };
        self.persist(async || stub().delete_memory(delete.clone()).await).await.map(drop)
    }

    async fn save(self, round: u64) -> Result<()> {
        let (workspace, folder) = (self.rig.owner.workspace(&self.history.workspace.borrow()), tempfile::tempdir()?);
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

    /// Invokes one reservation again and again, as a caller does who never heard the outcome.
    pub async fn send(self, round: u64) -> Result<()> {
        let (owner, name) = (&self.rig.owner, format!("bolt-{round}-"));
        let arguments = serde_json::json!({ "body": { "name": name } }).to_string();
        let call = async || {
            let reserved = owner.reserve_call(self.rig.write.clone()).await?;
            let first = owner.invoke_call(&reserved, &arguments).await;
            let second = owner.invoke_call(&reserved, &arguments).await;
            first.or(second).map(|invoked| invoked.receipt.status() == CallStatus::Succeeded)
        };
        match self.attempt(call()).await {
            Ok(Some(true)) => self.history.sent.borrow_mut().push(name),
            Err(error)
                if !error.downcast_ref().and_then(Error::reason).is_some_and(|reason| UNSURE.contains(&reason)) =>
            {
                return Err(error);
            }
            _ => _ = self.attempt(self.settle()).await?,
        }
        Ok(())
    }

    /// A write of unknown outcome holds up the next one, until a person has settled it.
    async fn settle(self) -> custody_client::Result<()> {
        let receipts: Vec<_> = self.rig.owner.list_receipts(None).try_collect().await?;
        for receipt in receipts.iter().filter(|receipt| receipt.status() == CallStatus::Unknown) {
            self.rig.owner.settle_receipt(&receipt.id, true).await?;
        }
        Ok(())
    }
}
