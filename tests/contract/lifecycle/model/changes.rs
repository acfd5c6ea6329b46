//! The steps that change who may read, and those that remove.

use anyhow::ensure;
use custody_tests::{order::Target, *};
use rand::RngExt;

use super::{
    Step, Trial, subject,
    world::{Group, Kind, Source, Standing, State, World},
    writes::{Taken, need},
};

impl Trial<'_> {
    /// Chooses something that the member owns, of the kind that the step is about.
    fn owned_by(&mut self, step: Step, member: usize) -> Option<usize> {
        let is_owned = |group: &Group| group.owner == Some(member) && group.standing == Standing::Open;
        match step {
            Step::ShareChat | Step::DeleteChat => {
                self.choose(self.chats.len(), |world, one| is_owned(&world.chats[one]))
            }
            Step::ShareProject | Step::DeleteProject => {
                self.choose(self.projects.len(), |world, one| is_owned(&world.projects[one]))
            }
            _ => self.choose(self.documents.len(), |world, one| {
                (world.documents[one].owner, world.documents[one].standing) == (member, Standing::Open)
            }),
        }
    }

    pub fn other_than(&mut self, member: usize) -> Option<usize> {
        self.choose(self.world.members.len(), |world, one| one != member && world.members[one] == Standing::Open)
    }

    pub async fn share(&mut self, step: Step, member: usize) -> Taken {
        let owned = need!(self.owned_by(step, member));
        let other = need!(self.other_than(member));
        self.toggle(step, owned, other).await
    }

    pub async fn unshare(&mut self, step: Step, member: usize) -> Taken {
        let sharing = match step {
            Step::UnshareChat => Step::ShareChat,
            Step::UnshareProject => Step::ShareProject,
            _ => Step::ShareDocument,
        };
        let owned = need!(self.owned_by(sharing, member));
        let has_it = |world: &World, one| match sharing {
            Step::ShareChat => world.chats[owned].members.contains(&one),
            Step::ShareProject => world.projects[owned].members.contains(&one),
            _ => world.documents[owned].readers.contains_key(&one),
        };
        let other = need!(self.choose(self.world.members.len(), |world, one| one != member
            && world.members[one] != Standing::Gone
            && has_it(world, one)));
        self.toggle(sharing, owned, other).await
    }

    async fn toggle(&mut self, step: Step, owned: usize, other: usize) -> Taken {
        match step {
            Step::ShareChat => self.toggle_chat(owned, other).await.map(Some),
            Step::ShareProject => self.toggle_project(owned, other).await.map(Some),
            _ => self.toggle_document(owned, other).await.map(Some),
        }
    }

    pub async fn retract(&mut self, member: usize) -> Taken {
        let (entry, chat, sequence) =
            need!(self.message_for(member, |world, text, _| world.texts[text].writer == member));
        self.member(member).append(&self.chats[chat], [entry::retraction(sequence)]).await?;
        self.world.retract(entry);
        Ok(Some(()))
    }

    /// Suspends the member, or instead reinstates whoever is already suspended.
    pub async fn suspend(&mut self, member: usize) -> Taken {
        let suspended = self.world.members.iter().position(|one| *one == Standing::Closed);
        self.tenant.set_suspended(&subject(suspended.unwrap_or(member)), suspended.is_none()).await?;
        self.world.members[suspended.unwrap_or(member)] =
            if suspended.is_some() { Standing::Open } else { Standing::Closed };
        Ok(Some(()))
    }

    pub async fn delete(&mut self, step: Step, member: usize) -> Taken {
        let owned = need!(self.owned_by(step, member));
        let caller = self.member(member);
        match step {
            Step::DeleteChat => {
                caller.delete_conversation(&self.chats[owned]).await.map(|()| self.world.delete_chat(owned))?
            }
            Step::DeleteProject => {
                caller.delete_project(&self.projects[owned]).await.map(|()| self.world.delete_project(owned))?
            }
            _ => caller
                .delete_item(&self.documents[owned].id)
                .await
                .map(|()| self.world.documents[owned].standing = Standing::Closed)?,
        }
        Ok(Some(()))
    }

    fn target(&self, source: Source) -> Target {
        match source {
            Source::Member(member) => order::subject(&subject(member)),
            Source::Chat(chat) => order::conversation(&self.chats[chat]),
            Source::Version(_) => unreachable!("no order names a version"),
            Source::Document(document) => Target::ItemId(self.documents[document].id.clone()),
            Source::Entry(entry) => {
                let Kind::Message { chat, sequence } = self.world.texts[entry].kind else {
                    unreachable!("only messages are chosen")
                };
                Target::Entries(pb::ChosenEntries {
                    conversation_id: self.chats[chat].clone(),
                    sequences: vec![sequence],
                    entry_ids: Vec::new(),
                })
            }
        }
    }

    /// Places a hold, or instead releases the one that is already there.
    pub async fn hold(&mut self, member: usize) -> Taken {
        if let Some((held, id)) = self.holds.pop() {
            self.tenant.governance().release_hold(&id).await?;
            self.world.release(held);
            return self.learn_heirs().await.map(Some);
        }
        let held = match self.random.random_range(0..3) {
            0 => Source::Member(member),
            1 => Source::Chat(need!(self.chat_of(member))),
            _ => Source::Document(need!(self.owned_by(Step::DeleteDocument, member))),
        };
        self.holds.push((held, self.tenant.governance().place_hold(self.target(held), "").await?.id));
        self.world.holds.insert(held);
        Ok(Some(()))
    }

    /// Runs a clean-up of all that has been deleted, and of every run that has ended.
    pub async fn clean_up(&mut self) -> Taken {
        self.tenant.retain(|policy| (policy.deleted, policy.runs) = (order::days(1), order::days(1))).await?;
        for (table, time) in [("conversations", "delete_time"), ("items", "delete_time"), ("runs", "end_time")] {
            let tenant = &self.tenant.id;
            self.fleet
                .sql(&format!(
                    "UPDATE journal.{table} SET {time} = {time} - interval '2 days' WHERE tenant_id = '{tenant}'"
                ))
                .await?;
        }
        self.tenant.clean_up().await?;
        self.world.clean_up();
        for (chat, Group { turn_takers, .. }) in self.world.chats.iter_mut().enumerate() {
            turn_takers.retain(|one| {
                self.world.holds.contains(&Source::Member(*one)) || self.world.holds.contains(&Source::Chat(chat))
            });
        }
        Ok(Some(()))
    }

    /// Erases a target, which may already have been deleted or cleaned up.
    pub async fn erase(&mut self, step: Step, member: usize) -> Taken {
        let target = match step {
            Step::EraseChat => Source::Chat(need!(
                self.choose(self.chats.len(), |world, one| world.chats[one].standing != Standing::Gone)
            )),
            Step::EraseDocument => Source::Document(need!(
                self.choose(self.documents.len(), |world, one| world.documents[one].standing != Standing::Gone)
            )),
            Step::EraseEntry => Source::Entry(need!(self.choose(self.world.texts.len(), |world, one| {
                let Kind::Message { chat, .. } = world.texts[one].kind else { return false };
                let is_there = world.texts[one].state != State::Destroyed;
                is_there
                    || world.chats[chat].standing == Standing::CleanedUp && !world.erased.contains(&Source::Entry(one))
            }))),
            _ => Source::Member(member),
        };
        let planned = self.tenant.plan(self.target(target)).await?;
        if self.world.is_covered(target) {
            ensure!(
                self.tenant.governance().approve_order(&planned.id).await.reason() == Reason::OnHold,
                "{target:?} is held"
            );
            return Ok(Some(()));
        }
        if step == Step::PassOnAndErase {
            let heir = need!(self.other_than(member));
            self.tenant.governance().pass_ownership(&subject(member), &subject(heir), &[]).await?;
            self.world.pass_on(member, heir);
        }
        self.tenant.apply(&planned).await?;
        self.world.erased.push(target);
        self.world.erase(target);
        self.import_again().await?;
        self.learn_heirs().await.map(Some)
    }

    /// Copies the new owners into the model. Each chat or project whose owner has gone must have passed to one of its
    /// members.
    async fn learn_heirs(&mut self) -> Result<()> {
        self.settle().await?;
        for (groups, ids, table) in [
            (&mut self.world.chats, &self.chats, "conversations"),
            (&mut self.world.projects, &self.projects, "projects"),
        ] {
            for (group, id) in groups.iter_mut().zip(ids) {
                if group.owner.is_none()
                    && !group.members.is_empty()
                    && matches!(group.standing, Standing::Open | Standing::Closed)
                {
                    let owner = format!(
                        "SELECT subject FROM journal.{table} t JOIN journal.members m ON m.id = t.owner_id WHERE t.id = '{id}'"
                    );
                    let owner = self.fleet.select(&owner).await?;
                    group.owner = group.members.iter().copied().find(|one| owner == [subject(*one)]);
                    ensure!(group.owner.is_some(), "one of the {table} has passed to {owner:?}");
                }
            }
        }
        Ok(())
    }
}
