//! Who may see what, worked out from the rules as the manual states them. It calls nothing.

use std::collections::{BTreeMap, BTreeSet};

use custody_tests::run::Kind;

/// The number of members. Member 0 is the administrator.
pub const MEMBERS: usize = 3;
pub type Set = BTreeSet<usize>;
/// An item, and the number of one of its versions.
pub type Version = (usize, i64);

pub struct Item {
    pub kind: Kind,
    pub owner: usize,
    pub latest: i64,
    pub deleted: bool,
    /// This and the next two fields hold the first version that each share gives.
    pub readers: BTreeMap<usize, i64>,
    pub projects: BTreeMap<usize, i64>,
    pub corpus: Option<i64>,
    pub holds: Set,
}

/// A chat or a project. One that is deleted has no members.
pub struct Group {
    pub owner: usize,
    pub members: Set,
}

pub struct Post {
    pub chat: usize,
    pub sequence: i64,
    pub author: usize,
    pub version: Version,
}

#[derive(Default)]
pub struct World {
    pub items: Vec<Item>,
    pub chats: Vec<Group>,
    pub projects: Vec<Group>,
    pub posts: Vec<Post>,
    /// Each pointer's project, its item, and the member who added it.
    pub pointers: Vec<(usize, usize, usize)>,
    /// Each link's version, or `None` once the link has ended.
    pub links: Vec<Option<Version>>,
    pub indexed: BTreeSet<Version>,
}

impl World {
    pub fn owns(&self, member: usize, item: usize) -> bool {
        self.items[item].owner == member && !self.items[item].deleted
    }

    pub fn has_whole(&self, member: usize, item: usize) -> bool {
        self.first_for(member, item).is_some()
    }

    /// Returns the first version that the member may read other than through an attachment.
    fn first_for(&self, member: usize, item: usize) -> Option<i64> {
        let Item { owner, deleted, readers, projects, corpus, .. } = &self.items[item];
        let by_project = projects.iter().filter(|(project, _)| self.projects[**project].members.contains(&member));
        let firsts = by_project.map(|(_, first)| first).chain(readers.get(&member)).chain(corpus).copied();
        firsts.chain((*owner == member).then_some(1)).min().filter(|_| !deleted)
    }

    /// Whether the version's owner has posted it in the chat. Nobody else's post gives access.
    pub fn is_posted(&self, chat: usize, version: Version) -> bool {
        self.posts
            .iter()
            .any(|post| (post.chat, post.version, post.author) == (chat, version, self.items[version.0].owner))
    }

    pub fn reads(&self, member: usize, version: Version) -> bool {
        self.first_for(member, version.0).is_some_and(|first| first <= version.1)
            || self.chats_of(&[member].into()).into_iter().any(|chat| self.is_posted(chat, version))
    }

    /// Returns the latest version that all of these members may read.
    pub fn latest_for(&self, members: &Set, item: usize) -> Option<Version> {
        (1..=self.items[item].latest)
            .rev()
            .map(|number| (item, number))
            .find(|version| members.iter().all(|member| self.reads(*member, *version)))
    }

    pub fn chats_of(&self, members: &Set) -> Set {
        (0..self.chats.len()).filter(|chat| self.chats[*chat].members.is_superset(members)).collect()
    }

    pub fn documents_for(&self, members: &Set) -> Vec<Version> {
        (0..self.items.len())
            .filter_map(|item| self.latest_for(members, item))
            .filter(|version| self.indexed.contains(version))
            .collect()
    }

    /// Whether a run of `member` in `chat` may mount the version, once it has searched for everything.
    pub fn mounts(&self, member: usize, chat: usize, version: Version) -> bool {
        let room = &self.chats[chat].members;
        let attached = room.len() == 1 && self.posts.iter().any(|post| (post.chat, post.version) == (chat, version));
        attached && self.reads(member, version) || self.documents_for(room).contains(&version)
    }

    pub fn delete_item(&mut self, item: usize) {
        let is_artifact = self.items[item].kind == Kind::Artifact;
        let chats = &self.chats;
        let owner = self.items[item].owner;
        self.posts.retain(|post| {
            post.version.0 != item || is_artifact && chats[post.chat].members.iter().any(|member| *member != owner)
        });
        self.links.iter_mut().for_each(|link| _ = link.take_if(|version| version.0 == item));
        (self.items[item].deleted, self.items[item].corpus) = (true, None);
    }

    pub fn leave_project(&mut self, project: usize, member: usize) {
        self.projects[project].members.remove(&member);
        self.pointers.retain(|pointer| (pointer.0, pointer.2) != (project, member));
        self.items.iter_mut().filter(|item| item.owner == member).for_each(|item| _ = item.projects.remove(&project));
    }
}
