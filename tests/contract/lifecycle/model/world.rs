//! What exists, and where each text came from, worked out from the rules as the manual states them. It calls nothing, and it
//! never forgets a source.

use std::collections::{BTreeMap, BTreeSet};

use super::canary::{Canary, Field};

pub type Set = BTreeSet<usize>;

/// What a text can come from, and what can be held or erased. Each number is a place in one of the world's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Member(usize),
    Chat(usize),
    /// An entry, by the index of its text.
    Entry(usize),
    Document(usize),
    /// A version, by the index of its text.
    Version(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A chat's title, with its metadata.
    Title {
        chat: usize,
    },
    /// The id that a chat's creator gave it.
    ExternalId {
        chat: usize,
    },
    Message {
        chat: usize,
        sequence: i64,
    },
    Summary {
        chat: usize,
        sequence: i64,
    },
    Version {
        document: usize,
        number: i64,
    },
    /// A member's own memory. It is `guarded` if it cites another member's entry, or an entry in another member's chat.
    OwnMemory {
        guarded: bool,
    },
    Memory {
        project: usize,
    },
    /// A project's event, and the memory that it is distilled into.
    Event {
        project: usize,
    },
    Experience {
        project: usize,
    },
    Cached {
        project: usize,
        chat: usize,
    },
    Notification {
        project: usize,
    },
    /// The name of a space of private state. Its sources, which its records share, leave out its own chat.
    Space {
        chat: Option<usize>,
    },
    /// A record in a space. It could repeat its chat's entries up to the sequence `last`.
    Record {
        chat: Option<usize>,
        space: usize,
        key: u8,
        last: i64,
    },
    Rating {
        chat: usize,
        sequence: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Live,
    /// The text is stored, but nobody may read it.
    Retracted,
    /// The text is stored only because of a hold.
    Kept,
    Destroyed,
}

/// A stored text.
#[derive(Clone, Debug)]
pub struct Text {
    pub kind: Kind,
    pub writer: usize,
    pub sources: BTreeSet<Source>,
    pub state: State,
    /// The number in its canaries: its own index or, for a copy in a fork, that of the first original.
    pub canary: usize,
    pub fields: Vec<Field>,
    /// For a copy in a fork, every entry that it descends from.
    pub originals: Set,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Open,
    /// A deleted chat or document, or a suspended member.
    Closed,
    CleanedUp,
    Gone,
}

/// A chat or a project.
#[derive(Default)]
pub struct Group {
    pub owner: Option<usize>,
    pub members: Set,
    pub standing: Standing,
    /// For a chat, everyone who has appended anything. `turn_takers` is everyone who has started a turn.
    pub posters: Set,
    pub turn_takers: Set,
    pub head: i64,
    pub is_fork: bool,
    /// For a fork, the chat that it is bound to.
    pub bound: Option<usize>,
}

pub struct Document {
    pub owner: usize,
    /// The owner and those who have a share, each with the first version that they have.
    pub readers: BTreeMap<usize, i64>,
    pub latest: i64,
    pub standing: Standing,
}

#[derive(Default)]
pub struct World {
    pub members: Vec<Standing>,
    pub chats: Vec<Group>,
    pub projects: Vec<Group>,
    pub documents: Vec<Document>,
    pub texts: Vec<Text>,
    pub holds: BTreeSet<Source>,
    /// What has been erased. Releasing a hold removes whatever it kept of these.
    pub erased: Vec<Source>,
    /// The deleted chats and documents that a hold has kept from a clean-up.
    pub overdue: Vec<Source>,
}

impl Kind {
    pub fn chat(self) -> Option<usize> {
        match self {
            Self::Title { chat } | Self::Message { chat, .. } | Self::Summary { chat, .. } => Some(chat),
            _ => None,
        }
    }

    /// For what only its writer reads, the chat in which they keep it.
    pub fn home(self) -> Option<usize> {
        match self {
            Self::Space { chat } | Self::Record { chat, .. } => chat,
            Self::ExternalId { chat } | Self::Rating { chat, .. } => Some(chat),
            _ => None,
        }
    }

    pub fn is_state_in(self, home: Option<usize>) -> bool {
        matches!(self, Self::Space { chat } | Self::Record { chat, .. } if chat == home)
    }

    pub fn is_record_of(self, of: usize) -> bool {
        matches!(self, Self::Record { space, .. } if space == of)
    }

    pub fn project(self) -> Option<usize> {
        match self {
            Self::Memory { project }
            | Self::Event { project }
            | Self::Experience { project }
            | Self::Cached { project, .. } => Some(project),
            _ => None,
        }
    }
}

impl Text {
    pub fn canaries(&self) -> impl Iterator<Item = Canary> {
        self.fields.iter().map(|field| (self.canary, *field))
    }

    pub fn is_kept_in(&self, source: Source) -> bool {
        self.kind.home().map(Source::Chat) == Some(source)
    }

    pub fn is_part_of(&self, source: Source) -> bool {
        match self.kind {
            Kind::Version { document, .. } => source == Source::Document(document),
            kind => kind.chat().map(Source::Chat) == Some(source),
        }
    }
}

impl Group {
    pub fn of(owner: usize) -> Self {
        Self { owner: Some(owner), members: [owner].into(), ..Self::default() }
    }

    pub fn admits(&self, member: usize) -> bool {
        self.standing == Standing::Open && self.members.contains(&member)
    }
}

impl Document {
    pub fn gives(&self, member: usize, number: i64) -> bool {
        self.standing == Standing::Open && self.readers.get(&member).is_some_and(|first| *first <= number)
    }
}

impl World {
    pub fn texts(&self, wanted: impl Fn(&Text) -> bool) -> Vec<usize> {
        (0..self.texts.len()).filter(|text| wanted(&self.texts[*text])).collect()
    }

    /// A chat's entries that have not been erased, with their sequences.
    pub fn entries(&self, of: usize) -> Vec<(usize, i64)> {
        let entry = |(place, text): (usize, &Text)| match text.kind {
            Kind::Message { chat, sequence } | Kind::Summary { chat, sequence }
                if chat == of && text.state != State::Destroyed =>
            {
                Some((place, sequence))
            }
            _ => None,
        };
        self.texts.iter().enumerate().filter_map(entry).collect()
    }

    /// The copies of an entry in forks, and the copies of those.
    pub fn copies(&self, entry: usize) -> Vec<usize> {
        self.texts(|text| text.originals.contains(&entry))
    }

    /// Returns the sources of a text that cites an entry: the entry, its chat and its author.
    pub fn citing(&self, entry: usize) -> [Source; 3] {
        let Text { kind, writer, .. } = self.texts[entry];
        [Source::Entry(entry), Source::Chat(kind.chat().expect("an entry")), Source::Member(writer)]
    }

    /// All that is in a chat now, and everyone who has posted there.
    pub fn all_of(&self, chat: usize) -> BTreeSet<Source> {
        let posters = self.chats[chat].posters.iter().filter(|member| self.members[**member] != Standing::Gone);
        let entries = self.entries(chat).into_iter().map(|(entry, _)| Source::Entry(entry));
        entries.chain(posters.copied().map(Source::Member)).chain([Source::Chat(chat)]).collect()
    }

    /// Returns the owner of a document or a version, who counts as the author of what is derived from it.
    fn owner(&self, source: Source) -> Option<usize> {
        match source {
            Source::Document(id) => Some(self.documents[id].owner),
            Source::Version(text) => Some(self.texts[text].writer),
            _ => None,
        }
    }

    pub fn came_from(&self, text: &Text, source: Source) -> bool {
        let is_owners = |one: &Source| self.owner(*one).map(Source::Member) == Some(source);
        source == Source::Member(text.writer)
            || text.is_kept_in(source)
            || text.sources.contains(&source)
            || text.sources.iter().any(is_owners)
    }

    pub fn is_covered(&self, source: Source) -> bool {
        let is_held = |member: &usize| self.holds.contains(&Source::Member(*member));
        self.holds.contains(&source)
            || match source {
                Source::Member(_) | Source::Version(_) => false,
                Source::Entry(entry) => self.is_covered(self.citing(entry)[1]),
                Source::Chat(chat) => {
                    let Group { owner, posters, turn_takers, standing, .. } = &self.chats[chat];
                    let keepers = self.texts.iter().filter(|text| {
                        matches!(text.kind, Kind::Space { .. } | Kind::Rating { .. })
                            && text.is_kept_in(source)
                            && text.state == State::Live
                    });
                    matches!(standing, Standing::Open | Standing::Closed)
                        && owner
                            .iter()
                            .chain(posters)
                            .chain(turn_takers)
                            .chain(keepers.map(|text| &text.writer))
                            .any(is_held)
                }
                Source::Document(id) => {
                    self.documents[id].standing != Standing::CleanedUp && is_held(&self.documents[id].owner)
                }
            }
    }

    pub fn is_held(&self, text: &Text) -> bool {
        let is_covered = |chat| self.is_covered(Source::Chat(chat));
        self.holds.iter().any(|held| self.came_from(text, *held))
            || text.kind.home().is_some_and(is_covered)
            || match text.kind {
                Kind::Title { chat } => is_covered(chat),
                Kind::Space { .. } | Kind::Record { .. } => {
                    text.sources.iter().any(|source| matches!(source, Source::Chat(chat) if is_covered(*chat)))
                }
                _ => false,
            }
    }

    pub fn may_read(&self, member: usize, source: Source) -> bool {
        match source {
            Source::Chat(chat) => self.chats[chat].admits(member),
            Source::Document(id) => self.documents[id].gives(member, i64::MAX),
            Source::Version(text) => {
                matches!(self.texts[text].kind, Kind::Version { document, number } if self.documents[document].gives(member, number))
            }
            Source::Member(_) | Source::Entry(_) => true,
        }
    }

    /// The chats, documents and versions from which a text has the words of someone other than its writer.
    pub fn borrowed(&self, text: &Text) -> Vec<Source> {
        let has_others =
            text.sources.iter().any(|source| matches!(source, Source::Member(member) if *member != text.writer));
        let is_borrowed = |source: &Source| match source {
            Source::Chat(_) => has_others,
            _ => self.owner(*source).is_some_and(|owner| owner != text.writer),
        };
        text.sources.iter().copied().filter(is_borrowed).collect()
    }

    /// Whether the member may read the text, ignoring any suspension.
    pub fn reads(&self, member: usize, text: &Text) -> bool {
        let may_read_all = |sources: &[Source]| sources.iter().all(|source| self.may_read(member, *source));
        let is_own = text.writer == member;
        let sources = Vec::from_iter(text.sources.iter().copied());
        text.state == State::Live
            && match text.kind {
                Kind::Title { chat } | Kind::Message { chat, .. } | Kind::Summary { chat, .. } => {
                    self.chats[chat].admits(member)
                }
                Kind::Version { document, number } => self.documents[document].gives(member, number),
                Kind::OwnMemory { guarded } => {
                    is_own && may_read_all(&if guarded { sources } else { self.borrowed(text) })
                }
                Kind::Memory { project } | Kind::Event { project } | Kind::Experience { project } => {
                    self.projects[project].admits(member)
                }
                Kind::Cached { project, chat } => {
                    is_own && self.projects[project].admits(member) && self.chats[chat].admits(member)
                }
                Kind::Notification { project } => {
                    is_own && self.projects[project].admits(member) && may_read_all(&sources)
                }
                Kind::ExternalId { .. } | Kind::Space { .. } | Kind::Record { .. } | Kind::Rating { .. } => {
                    is_own
                        && text.kind.home().is_none_or(|chat| self.chats[chat].admits(member))
                        && may_read_all(&self.borrowed(text))
                }
            }
    }

    /// Whether the member's export has the text. It has what they wrote, unless that holds others' words which they can
    /// no longer read.
    pub fn exports(&self, member: usize, text: &Text) -> bool {
        let has_all = self.borrowed(text).into_iter().all(|source| self.may_read(member, source));
        let is_live = text.state == State::Live;
        text.writer == member
            && !self.overdue.iter().any(|source| text.is_part_of(*source) || text.is_kept_in(*source))
            && match text.kind {
                Kind::Message { .. } | Kind::Version { .. } => text.state != State::Destroyed,
                Kind::Title { .. } | Kind::ExternalId { .. } | Kind::Rating { .. } => is_live,
                Kind::Space { chat } | Kind::Record { chat, .. } => {
                    let is_alone =
                        |chat| self.entries(chat).iter().all(|(entry, _)| self.texts[*entry].writer == member);
                    is_live && has_all && chat.is_none_or(|chat| self.chats[chat].admits(member) || is_alone(chat))
                }
                Kind::Summary { .. } | Kind::OwnMemory { .. } => is_live && has_all,
                Kind::Memory { .. } | Kind::Event { .. } | Kind::Experience { .. } => {
                    self.reads(member, text) || is_live && has_all
                }
                Kind::Cached { chat, .. } => is_live && has_all && self.chats[chat].standing == Standing::Open,
                Kind::Notification { .. } => self.reads(member, text),
            }
    }
}
