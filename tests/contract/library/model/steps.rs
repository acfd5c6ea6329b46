//! Random changes, each made to the fleet and, if the model allows it, to the model.

use custody_tests::{entry::retraction, library::*, run::Kind, *};
use rand::{RngExt, seq::IndexedRandom};

use super::{Trial, text, world::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Share,
    Unshare,
    Replace,
    Delete,
    Grant,
    Ungrant,
    Publish,
    Withdraw,
    Link,
    Revoke,
    Collect,
    Attach,
    Retract,
    ShareChat,
    UnshareChat,
    DeleteChat,
    Join,
    Remove,
    Point,
    DeleteProject,
}

use Step::*;

/// The steps that are taken often. Those that end a thing for good are rare, so that most of a trial has something to
/// see.
pub const COMMON: [Step; 18] = [
    Share,
    Unshare,
    Replace,
    Grant,
    Ungrant,
    Publish,
    Withdraw,
    Link,
    Revoke,
    Collect,
    Attach,
    Attach,
    Retract,
    ShareChat,
    UnshareChat,
    Join,
    Remove,
    Point,
];
pub const RARE: [Step; 5] = [Delete, Delete, Delete, DeleteChat, DeleteProject];

struct Pick {
    actor: usize,
    other: usize,
    item: usize,
    number: i64,
    chat: usize,
    project: usize,
    /// Any number, to choose a link or a post by.
    any: usize,
}

fn gives_earlier(any: usize) -> bool {
    any.is_multiple_of(3)
}

impl Trial {
    /// Takes a step, and returns whether it was allowed. With `fit`, it looks for a choice that would change something.
    pub async fn step(&mut self, step: Step, fit: bool) -> Result<bool> {
        let mut pick = self.pick(step);
        for _ in 0..if fit { 500 } else { 0 } {
            if self.allows(step, &pick) && self.changes(step, &pick) {
                break;
            }
            pick = self.pick(step);
        }
        let allowed = self.allows(step, &pick);
        let outcome = self.call(step, &pick).await;
        let is_denial = |error: &custody_client::Error| {
            error.reason().is_some_and(|reason| reason >= Reason::TenantNotFound || reason == Reason::FieldInvalid)
        };
        assert!(
            outcome.as_ref().map_or_else(|error| !allowed && is_denial(error), |_| allowed),
            "{step:?} by {}: {outcome:?}",
            pick.actor
        );
        if let Ok(sequence) = outcome {
            self.apply(step, pick, sequence);
        }
        Ok(allowed)
    }

    fn pick(&mut self, step: Step) -> Pick {
        let world = &self.world;
        let random = &mut self.random;
        let kinds: &[_] = match step {
            Replace | Attach => &[Kind::Document, Kind::Artifact],
            _ => &[Kind::Document, Kind::Artifact, Kind::Prompt, Kind::Collection],
        };
        let item = *Vec::from_iter((0..world.items.len()).filter(|item| kinds.contains(&world.items[*item].kind)))
            .choose(random)
            .unwrap();
        let [actor, other] = [(); 2].map(|()| random.random_range(0..MEMBERS));
        let chat = random.random_range(0..world.chats.len());
        let project = random.random_range(0..world.projects.len());
        Pick {
            actor,
            other,
            item,
            number: random.random_range(1..=world.items[item].latest),
            chat,
            project,
            any: random.random_range(0..1000),
        }
    }

    fn allows(&self, step: Step, &Pick { actor, other, item, number, chat, project, any }: &Pick) -> bool {
        let world = &self.world;
        let owns = world.owns(actor, item);
        let it = &world.items[item];
        let room = &world.chats[chat];
        let team = &world.projects[project];
        let in_room = room.members.contains(&actor);
        let in_team = team.members.contains(&actor);
        let sees = |item| world.latest_for(&[actor].into(), item).is_some();
        match step {
            Share => owns && other != actor,
            Unshare | Replace | Delete | Ungrant | Revoke => owns,
            Grant => owns && it.kind == Kind::Document && in_team,
            Publish => owns && it.kind == Kind::Document && actor == 0,
            Withdraw => owns || actor == 0,
            Link => owns && it.kind == Kind::Artifact,
            Collect => owns && it.kind == Kind::Collection && sees(any % world.items.len()),
            Attach => {
                in_room
                    && (owns || it.corpus.is_some_and(|first| first <= number) || world.is_posted(chat, (item, number)))
            }
            Retract => {
                self.post(chat, any).is_some_and(|post| in_room && (actor == post.author || actor == room.owner))
            }
            ShareChat | UnshareChat => in_room && actor == room.owner && other != actor,
            DeleteChat => in_room && actor == room.owner,
            Join | DeleteProject => in_team && actor == team.owner,
            Remove => in_team && other != team.owner && (actor == team.owner || actor == other),
            Point => in_team && sees(item),
        }
    }

    fn changes(&self, step: Step, &Pick { other, item, chat, project, .. }: &Pick) -> bool {
        let it = &self.world.items[item];
        let room = &self.world.chats[chat].members;
        let team = &self.world.projects[project].members;
        match step {
            Unshare => it.readers.contains_key(&other),
            Ungrant => it.projects.contains_key(&project),
            Withdraw => it.corpus.is_some(),
            Revoke => self.link(item).is_some(),
            ShareChat | UnshareChat => room.contains(&other) == (step == UnshareChat),
            Join | Remove => team.contains(&other) == (step == Remove),
            Delete => self.world.posts.iter().any(|post| post.version.0 == item),
            _ => true,
        }
    }

    fn post(&self, chat: usize, any: usize) -> Option<&Post> {
        let posts = Vec::from_iter(self.world.posts.iter().filter(|post| post.chat == chat));
        posts.get(any % posts.len().max(1)).copied()
    }

    fn link(&self, item: usize) -> Option<usize> {
        self.world.links.iter().position(|link| link.is_some_and(|version| version.0 == item))
    }

    /// Makes the step's call. For an attachment, returns the entry's sequence.
    async fn call(
        &mut self,
        step: Step,
        &Pick { actor, other, item, number, chat, project, any }: &Pick,
    ) -> custody_client::Result<i64> {
        let who = &self.members[actor];
        let subject = super::SUBJECTS[other];
        let first = &self.items[item];
        let id = &first.id;
        let room = &self.chats[chat];
        let team = &self.projects[project];
        let share = async |with| {
            if gives_earlier(any) {
                who.share_item_with_earlier_versions(id, with).await
            } else {
                who.share_item(id, with).await
            }
        };
        match step {
            Share => drop(share(member(subject)).await?),
            Unshare => drop(who.unshare_item(id, member(subject)).await?),
            Replace => drop(who.replace(first, text((item, self.world.items[item].latest + 1))).await?),
            Delete => who.delete_item(id).await?,
            Grant => drop(share(Who::ProjectId(team.clone())).await?),
            Ungrant => drop(who.unshare_item(id, Who::ProjectId(team.clone())).await?),
            Publish => drop(share(Who::Corpus(true)).await?),
            Withdraw => drop(who.unshare_item(id, Who::Corpus(true)).await?),
            Link => self.links.push(who.publish_link(id, number).await?),
            Revoke => drop(who.revoke_link(id, self.link(item).map_or(id, |link| &self.links[link].id)).await?),
            Collect => who.update_collection(id, vec![self.items[any % self.items.len()].id.clone()], vec![]).await?,
            Attach => {
                return who
                    .attach(
                        room,
                        &pb::Item { version: Some(pb::Version { number, ..Default::default() }), ..first.clone() },
                    )
                    .await;
            }
            Retract => {
                drop(who.append(room, [retraction(self.post(chat, any).map_or(9999, |post| post.sequence))]).await?)
            }
            ShareChat => drop(who.share_conversation(room, subject, Role::Contributor).await?),
            UnshareChat => drop(who.unshare_conversation(room, subject).await?),
            DeleteChat => who.delete_conversation(room).await?,
            Join => drop(who.add_project_member(team, subject).await?),
            Remove => drop(who.remove_project_member(team, subject).await?),
            Point => who.add_pointer(team, Pointee::ItemId(id.clone())).await?,
            DeleteProject => who.delete_project(team).await?,
        }
        Ok(0)
    }

    fn apply(&mut self, step: Step, Pick { actor, other, item, number, chat, project, any }: Pick, sequence: i64) {
        let link = self.link(item);
        let post = self.post(chat, any).map(|post| post.sequence);
        let paused = self.paused;
        let count = self.items.len();
        let world = &mut self.world;
        let it = &mut world.items[item];
        let first = if gives_earlier(any) { 1 } else { it.latest };
        let widened = |before: Option<&i64>| before.map_or(first, |before| first.min(*before));
        match step {
            Share => drop(it.readers.insert(other, widened(it.readers.get(&other)))),
            Unshare => drop(it.readers.remove(&other)),
            Replace => {
                it.latest += 1;
                if it.kind == Kind::Document && !paused {
                    let before = (item, it.latest - 1);
                    world
                        .indexed
                        .retain(|version| *version != before || world.posts.iter().any(|post| post.version == before));
                    world.indexed.insert((item, it.latest));
                }
            }
            Delete => world.delete_item(item),
            Grant => drop(it.projects.insert(project, widened(it.projects.get(&project)))),
            Ungrant => drop(it.projects.remove(&project)),
            Publish | Withdraw => it.corpus = (step == Publish).then(|| widened(it.corpus.as_ref())),
            Link => world.links.push(Some((item, number))),
            Revoke => link.into_iter().for_each(|link| world.links[link] = None),
            Collect => drop(it.holds.insert(any % count)),
            Attach if it.deleted => {}
            Attach => world.posts.push(Post { chat, sequence, author: actor, version: (item, number) }),
            Retract => world.posts.retain(|one| (one.chat, Some(one.sequence)) != (chat, post)),
            ShareChat => drop(world.chats[chat].members.insert(other)),
            UnshareChat => drop(world.chats[chat].members.remove(&other)),
            DeleteChat => world.chats[chat].members.clear(),
            Join => drop(world.projects[project].members.insert(other)),
            Remove => world.leave_project(project, other),
            Point if world.pointers.iter().any(|pointer| (pointer.0, pointer.1) == (project, item)) => {}
            Point => world.pointers.push((project, item, actor)),
            DeleteProject => (0..MEMBERS).for_each(|member| world.leave_project(project, member)),
        }
    }
}
