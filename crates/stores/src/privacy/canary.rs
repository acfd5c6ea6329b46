//! The canaries: random words, each with where it should be stored, who may read it, and which erasure removes it.

use std::{collections::BTreeSet, sync::OnceLock};

use custody_index::terms::Term;
use memchr::memmem;
use uuid::Uuid;

use super::finding::Topic;

pub type Places = &'static [&'static str];

pub const INDEX: Places = &["retrieval.passages.text", "retrieval.segments.body"];
/// Where an entry is stored: `BODY` if it is not indexed, and `MESSAGE` if it is.
pub const BODY: Places = &["journal.entries.body"];
pub const MESSAGE: Places = &["journal.entries.body", INDEX[0], INDEX[1]];
pub const MEMORY: Places = &["retrieval.memories.text"];
/// Where else a project's event may be stored, once the service has automatically distilled it into a memory.
pub const DISTILLATION: Places = &["retrieval.memories.text", INDEX[0], INDEX[1]];

/// The steps of the check, in order. The stores are searched after each.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Planting,
    Entry,
    Document,
    Chat,
    Member,
    Release,
    Tenant,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Planting => "the planting",
            Self::Entry => "the erasure of one message",
            Self::Document => "the erasure of a document",
            Self::Chat => "the erasure of a chat",
            Self::Member => "the erasure of a member",
            Self::Release => "the release of a legal hold",
            Self::Tenant => "the erasure of the tenant",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Person {
    /// The one who is erased.
    Member,
    /// Shares a room and a project with the member.
    Neighbour,
    /// Shares one other room with the member, and nothing else.
    Guest,
    Administrator,
}

/// What a group of canaries has in common: their author, who may read them, and the stage that erases them.
#[derive(Clone, Copy)]
pub struct Lot {
    pub author: Person,
    pub readers: &'static [Person],
    pub goes_with: Stage,
}

impl Lot {
    /// Makes a canary. Its word has only consonants, so the index keeps it as one term and redaction leaves it alone.
    pub fn canary(self, what: &'static str, home: Places) -> Canary {
        let letter = |byte: &u8| char::from(b"bcfhjkmnpqrtvwxz"[usize::from(byte % 16)]);
        let word = String::from_iter(Uuid::new_v4().as_bytes().iter().map(letter));
        let term = OnceLock::new();
        Canary { what, class: "content", word, term, lot: self, home, also: &[], unsearched: None, is_fleeting: false }
    }
}

pub struct Canary {
    pub what: &'static str,
    /// Its class in the data map, or `secret`.
    pub class: &'static str,
    pub word: String,
    /// The hash by which the index knows the word. It is made when it is first needed.
    pub term: OnceLock<[u8; 8]>,
    pub lot: Lot,
    /// Where it must be found, which proves that the scan works.
    pub home: Places,
    /// Where else it may be.
    pub also: Places,
    /// The store that it belongs in, if the check cannot look there.
    pub unsearched: Option<&'static str>,
    /// Whether it expires by itself, and so may disappear before its erasure.
    pub is_fleeting: bool,
}

impl Canary {
    pub fn or(self, also: Places) -> Self {
        Self { also, ..self }
    }

    pub fn of_class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Whether the bytes have the word, or the hash by which the index knows it.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.forms().iter().any(|form| memmem::find(bytes, form).is_some())
    }

    pub fn forms(&self) -> [&[u8]; 2] {
        [self.word.as_bytes(), self.term.get_or_init(|| Term::of_word(&self.word).as_stored())]
    }

    /// Returns the first fault, with the topic of the report that it counts against, given the places where the canary was found after each stage.
    pub fn fault<'a>(&self, found: impl Iterator<Item = (Stage, &'a BTreeSet<String>)>) -> Option<(Topic, String)> {
        let if_lost = if self.lot.goes_with == Stage::Release { Topic::Holds } else { Topic::Others };
        let is_stray = |place: &&String| !self.home.contains(&place.as_str()) && !self.also.contains(&place.as_str());
        let found = Vec::from_iter(found);
        if let Some(place) = found.iter().flat_map(|(_, places)| *places).find(is_stray) {
            return Some((Topic::Storage, format!("LEAK in {place}")));
        }
        found.into_iter().find_map(|(stage, places)| {
            let missing = self.home.iter().find(|place| !places.contains(**place));
            match stage {
                Stage::Planting => {
                    missing.map(|place| (Topic::Storage, format!("NOT SEEN in {place}, where it belongs")))
                }
                _ if stage >= self.lot.goes_with => {
                    places.first().map(|place| (Topic::Erasure, format!("NOT ERASED from {place}")))
                }
                _ if self.is_fleeting => None,
                _ => missing.map(|place| (if_lost, format!("LOST from {place} by {}", stage.name()))),
            }
        })
    }
}

#[derive(Default)]
pub struct Flock {
    pub canaries: Vec<Canary>,
    /// What could not be planted, and why.
    pub skipped: Vec<String>,
}

impl Flock {
    /// Adds a canary, and returns its word.
    pub fn add(&mut self, canary: Canary) -> String {
        self.canaries.push_mut(canary).word.clone()
    }
}
