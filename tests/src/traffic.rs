//! A member who keeps using all five services through the Rust client, while a drill disturbs them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use custody_client::{
    Client, Config,
    snapshot::{Parent, RestoreOptions, SaveOptions, Which},
};
use custody_proto::{
    audit::v1::{Action, ListEventsRequest},
    retrieval::v1::SearchRequest,
};
use futures::{StreamExt, TryStreamExt};
use tokio::{sync::watch, task::JoinHandle};

use crate::{
    Chats, Fleet, Member,
    api::Api,
    desk::{self, Desk},
    entry, eventually,
};

const MOST_ROUNDS: usize = 5000;

pub struct Traffic<'a> {
    desk: Desk<'a>,
    member: Member,
    chat: String,
    rounds: watch::Receiver<usize>,
    stop: watch::Sender<bool>,
    work: JoinHandle<Result<()>>,
    watched: watch::Receiver<usize>,
}

impl<'a> Traffic<'a> {
    /// Starts the calls. `config` must have a gateway's certificate.
    pub async fn start(fleet: &'a Fleet, config: &Config, api: Api) -> Result<Self> {
        let desk = Desk::at(fleet, api).await?;
        let member = Client::connect(config)?.member(&desk.tenant.name, "admin")?;
        let chat = member.chat(&[]).await?;
        let folder = tempfile::tempdir()?;
        let done = watch::Sender::new(0);
        let stop = watch::Sender::new(false);
        let seen = watch::Sender::new(0);
        let rounds = done.subscribe();
        let stopped = stop.subscribe();
        let watched = seen.subscribe();

        let mut entries = member.watch_entries(&chat, Some(0)).await?;
        tokio::spawn(async move {
            while entries.next().await.is_some_and(|one| one.is_ok_and(|one| entry::text(&one) == note(*seen.borrow())))
            {
                seen.send_modify(|count| *count += 1);
            }
        });
        let owner = member.clone();
        let id = chat.clone();
        let write = desk.request("createItem", None);
        let work = tokio::spawn(async move {
            for round in (0..MOST_ROUNDS).take_while(|_| !*stopped.borrow()) {
                let workspace = owner.workspace(&id);
                let restored = tempfile::tempdir()?;
                let files = async {
                    std::fs::write(folder.path().join("file"), note(round))?;
                    workspace.save(folder.path(), SaveOptions::new(Parent::Latest)).await?;
                    workspace.restore(Which::Latest, restored.path(), RestoreOptions::default()).await?;
                    ensure!(std::fs::read_to_string(restored.path().join("file"))? == note(round), "a save was lost");
                    Ok(())
                };
                tokio::try_join!(
                    async { owner.say(&id, &note(round)).await.context("an append") },
                    async {
                        owner
                            .search(SearchRequest { query: "note".into(), ..Default::default() })
                            .await
                            .context("a search")
                    },
                    async { owner.list_events(Default::default()).try_next().await.context("a read of the trail") },
                    async { desk::call(&owner, write.clone(), desk::NEW_ITEM).await.context("an outside call") },
                    async { files.await.context("a snapshot") },
                )?;
                done.send_replace(round + 1);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        });
        Ok(Self { desk, member, chat, rounds, stop, work, watched })
    }

    /// Waits until a whole new round of calls has begun and ended. Fails with the error of any call.
    pub async fn goes_on(&mut self) -> Result<()> {
        let goal = *self.rounds.borrow() + 2;
        if self.rounds.wait_for(|rounds| *rounds >= goal).await.is_ok() {
            return Ok(());
        }
        (&mut self.work).await?.and_then(|()| anyhow::bail!("the traffic ran out"))
    }

    /// Stops the calls. Checks that none failed, and that each write was kept, watched, indexed, sent and audited
    /// exactly once.
    pub async fn finish(mut self) -> Result<()> {
        self.goes_on().await?;
        self.stop.send_replace(true);
        self.work.await??;
        let rounds = *self.rounds.borrow();
        let member = &self.member;
        ensure!(member.texts(&self.chat).await? == Vec::from_iter((0..rounds).map(note)), "the entries differ");
        self.watched.wait_for(|count| *count == rounds).await.context("the watch failed or lost its order")?;
        member.searchable(&self.chat).await?;
        ensure!(member.find(&format!("n{}", rounds - 1)).await? == [note(rounds - 1)], "the index lacks an entry");
        let sent = self.desk.api.seen().iter().filter(|request| request.method == "POST").count();
        ensure!(sent == rounds, "{sent} writes went out in {rounds} rounds");
        let calls = ListEventsRequest { action: Action::CallSend.into(), page_size: 1000, ..Default::default() };
        eventually("the trail has each call", async || {
            let events: Vec<_> = member.list_events(calls.clone()).try_collect().await?;
            ensure!(events.len() <= rounds, "the trail has a call twice");
            Ok((events.len() == rounds).then_some(()))
        })
        .await
    }
}

fn note(round: usize) -> String {
    format!("note n{round}")
}
