//! Every read path, beside what the model says.

use std::collections::BTreeSet;

use custody_proto::retrieval::v1::SearchRequest;
use custody_tests::{library::*, run::Kind, *};
use futures::{TryStreamExt, future::try_join_all};
use sha2::{Digest, Sha256};

use super::{Trial, text, title, world::*};

/// Returns `None` for the refusal that is expected. Any other fails the test.
fn unless<T>(reason: Reason, outcome: Result<T, impl Into<custody_client::Error>>) -> Result<Option<T>> {
    match outcome.map_err(Into::into) {
        Err(error) if error.reason() == Some(reason) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn sorted(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(texts))
}

impl Trial {
    pub async fn check(&self, member: usize) -> Result<()> {
        tokio::try_join!(self.items_agree(member), self.chats_agree(member), self.groups_agree(member)).map(drop)
    }

    fn versions(&self) -> impl Iterator<Item = Version> {
        self.world.items.iter().enumerate().flat_map(|(item, it)| (1..=it.latest).map(move |number| (item, number)))
    }

    fn hits(&self, chats: Set, members: &Set) -> Vec<String> {
        sorted(
            chats
                .into_iter()
                .map(|chat| format!("common chat {chat}"))
                .chain(self.world.documents_for(members).into_iter().map(text)),
        )
    }

    /// Checks that getting, listing, searching and following links agree with the model.
    async fn items_agree(&self, member: usize) -> Result<()> {
        let who = &self.members[member];
        let world = &self.world;
        let alone = Set::from([member]);
        let gets = self.versions().map(async |version @ (item, number)| {
            let found =
                unless(Reason::ItemNotFound, who.get_item(ItemSelector::version(&self.items[item].id, number)).await)?;
            assert_eq!(found.is_some(), world.reads(member, version), "{member} gets {version:?}");
            Result::<_>::Ok(())
        });
        try_join_all(gets).await?;
        assert_eq!(
            who.titles(None).await?,
            sorted((0..self.items.len()).filter(|item| world.has_whole(member, *item)).map(title))
        );
        assert_eq!(who.found(query("common")).await?, self.hits(world.chats_of(&alone), &alone), "{member} searches");
        for (link, version) in self.links.iter().zip(&world.links) {
            assert_eq!(
                unless(Reason::LinkNotFound, who.content(ItemSelector::link(&link.key)).await)?,
                version.map(text)
            );
        }
        Ok(())
    }

    /// Checks that listing, watching and searching as the room agree with the model.
    async fn chats_agree(&self, member: usize) -> Result<()> {
        let who = &self.members[member];
        let world = &self.world;
        let own = self.world.chats_of(&[member].into());
        let listed: Vec<_> = who.list_conversations().map_ok(|chat| chat.id).try_collect().await?;
        assert_eq!(sorted(listed), sorted(own.iter().map(|chat| self.chats[*chat].clone())));
        for (chat, id) in self.chats.iter().enumerate() {
            let watch =
                pb::WatchEntriesRequest { conversation_id: id.clone(), after_sequence: Some(0), ..Default::default() };
            let watched = unless(Reason::ConversationNotFound, who.entries().watch_entries(watch).await)?;
            let room = &world.chats[chat].members;
            let as_room = SearchRequest { room_id: id.clone(), ..query("common") };
            let expected = own.contains(&chat).then(|| self.hits(world.chats_of(room), room));
            assert_eq!(
                (watched.is_some(), unless(Reason::ConversationNotFound, who.found(as_room).await)?),
                (expected.is_some(), expected),
                "{member} in {chat}"
            );
        }
        Ok(())
    }

    /// Checks that collections and projects agree with the model.
    async fn groups_agree(&self, member: usize) -> Result<()> {
        let who = &self.members[member];
        let world = &self.world;
        let visible = |items: Set| {
            sorted(
                items
                    .into_iter()
                    .filter(|item| !world.items[*item].deleted && world.latest_for(&[member].into(), *item).is_some())
                    .map(title),
            )
        };
        for (item, it) in world.items.iter().enumerate().filter(|(_, it)| it.kind == Kind::Collection) {
            let listed = unless(
                Reason::ItemNotFound,
                who.titles(Some(Within::CollectionId(self.items[item].id.clone()))).await,
            )?;
            assert_eq!(
                listed,
                world.has_whole(member, item).then(|| visible(it.holds.clone())),
                "{member} lists {item}"
            );
        }
        for (project, id) in self.projects.iter().enumerate() {
            let listed = unless(
                Reason::ProjectNotFound,
                who.list_pointers(id).map_ok(|pointer| pointer.title).try_collect::<Vec<_>>().await,
            )?;
            let pointed = world.pointers.iter().filter(|pointer| pointer.0 == project).map(|pointer| pointer.1);
            assert_eq!(
                listed.map(sorted),
                world.projects[project].members.contains(&member).then(|| visible(pointed.collect()))
            );
        }
        Ok(())
    }

    /// A turn searches, and tries to mount every version of every file. Returns how many it could.
    pub async fn mounts_agree(&self, member: usize, chat: usize) -> Result<usize> {
        let who = &self.members[member];
        let id = &self.chats[chat];
        let top = tempfile::tempdir()?;
        let grant = [run::allow(Kind::Library, "", &[run::Read]), run::allow(Kind::Workspace, id, &[run::Read])];
        let Some(turn) = unless(Reason::ConversationNotFound, who.start_turn(run::turn(id, &grant)).await)? else {
            return Ok(0);
        };
        let claim = who.claim_run(&turn.id, run::LEASE).await?;
        let folder = top.path().join("sandbox");
        let mut count = 0;
        std::fs::create_dir(&folder)?;
        assert_eq!(
            claim.member().found(query("common")).await?,
            self.hits([chat].into(), &self.world.chats[chat].members)
        );
        for version in
            self.versions().filter(|(item, _)| matches!(self.items[*item].kind(), Kind::Document | Kind::Artifact))
        {
            let choice = pb::MountChoice {
                item_id: self.items[version.0].id.clone(),
                digest: Sha256::digest(text(version)).to_vec(),
            };
            let mounted =
                unless(Reason::NotMountable, refused(claim.member().workspace(id).mount(&folder, vec![choice]).await))?;
            let mounted = mounted.map(|files| std::fs::read_to_string(&files[0].path)).transpose()?;
            assert_eq!(
                mounted,
                self.world.mounts(member, chat, version).then(|| text(version)),
                "{member} mounts in {chat}"
            );
            count += usize::from(mounted.is_some());
        }
        claim.complete(Default::default()).await?;
        Ok(count)
    }
}
