//! The outcome of one check that is not about where a canary is stored.

use serde::Serialize;

/// The questions that the page's summary answers, in its order.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Storage,
    Access,
    Erasure,
    Others,
    Holds,
    Export,
    Administrator,
    Evidence,
}

pub struct Finding {
    pub topic: Topic,
    /// The statement that should be true.
    pub claim: String,
    /// What was seen instead, if the statement is false.
    pub fault: Option<String>,
}

impl Topic {
    pub const ALL: [Self; 8] = [
        Self::Storage,
        Self::Access,
        Self::Erasure,
        Self::Others,
        Self::Holds,
        Self::Export,
        Self::Administrator,
        Self::Evidence,
    ];

    pub fn question(self) -> &'static str {
        match self {
            Self::Storage => "Was each kind of data stored only where it is meant to be?",
            Self::Access => "Could people, and assistants acting for them, read only what they may?",
            Self::Erasure => "Did each erasure remove its target, and what had been made from it?",
            Self::Others => "Did each erasure leave everything else alone?",
            Self::Holds => "Did a legal hold keep its data until it was released?",
            Self::Export => "Did a member's export have their data, and nobody else's?",
            Self::Administrator => "Was one administrator, acting alone, unable to destroy or probe data?",
            Self::Evidence => "Is each erasure's receipt in the signed audit trail?",
        }
    }

    pub fn finding(self, claim: impl Into<String>, fault: Option<String>) -> Finding {
        Finding { topic: self, claim: claim.into(), fault }
    }
}

/// Formats `label` and the things as a fault, or returns `None` if there are no things.
pub fn fault_of<T: AsRef<str>>(label: &str, things: impl IntoIterator<Item = T>) -> Option<String> {
    let things = Vec::from_iter(things.into_iter().map(|thing| thing.as_ref().to_owned()));
    (!things.is_empty()).then(|| format!("{label}: {}", things.join("; ")))
}
