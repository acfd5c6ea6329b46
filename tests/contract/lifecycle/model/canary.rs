//! The words that show where a text has got to.

use std::collections::BTreeSet;

/// A place in a text. Each has its own canary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    /// The main words, which every text has. Nothing else is searched.
    Words,
    DataPart,
    AuthorOnlyPart,
    Metadata,
    ExternalId,
    /// The signature of a provider's block.
    Sealed,
}

/// The letter that ends each field's canary.
const ENDINGS: [(Field, char); 6] = [
    (Field::Words, 'z'),
    (Field::DataPart, 'd'),
    (Field::AuthorOnlyPart, 'p'),
    (Field::Metadata, 'm'),
    (Field::ExternalId, 'x'),
    (Field::Sealed, 's'),
];

/// A text, by its index, and one of its fields. A copy in a fork has its original's canaries.
pub type Canary = (usize, Field);
pub type Canaries = BTreeSet<Canary>;

pub fn word((text, field): Canary) -> String {
    let (_, ending) = ENDINGS.iter().find(|(one, _)| *one == field).expect("each field has one");
    format!("canary{text}{ending}")
}

/// The canary, with a word by which one search finds them all.
pub fn phrase(canary: Canary) -> String {
    format!("common {}", word(canary))
}

pub fn all_in(text: &str) -> Canaries {
    let read = |rest: &str| {
        let (number, rest) = rest.split_at(rest.find(|one: char| !one.is_ascii_digit())?);
        Some((number.parse().ok()?, ENDINGS.iter().find(|(_, ending)| rest.starts_with(*ending))?.0))
    };
    text.split("canary").skip(1).filter_map(read).collect()
}
