//! The words of `words.txt`, and what each does between a label and its value.

use std::{collections::HashMap, sync::LazyLock};

use crate::secret::{data, name::Name};

pub(super) const ENGLISH: &str = "English";
/// The most characters of a link in a script that is written without spaces.
const LONGEST_PARTICLE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Label(Name),
    Link,
    Aside,
    About,
    Target,
    Change,
}

/// Returns each word with its language and role.
pub(super) fn all() -> impl Iterator<Item = (&'static str, &'static str, Role)> {
    data::rows(include_str!("words.txt")).flat_map(|row| {
        let [language, role, words] = row[..] else { panic!("{row:?} is not a language, a role and words") };
        let role = match role {
            "password" => Role::Label(Name::Password),
            "key" => Role::Label(Name::Key),
            "doubtful" => Role::Label(Name::Doubtful),
            "pair" => Role::Label(Name::Parameter),
            "link" => Role::Link,
            "aside" => Role::Aside,
            "about" => Role::About,
            "target" => Role::Target,
            "change" => Role::Change,
            _ => panic!("no role is named {role}"),
        };
        words.split(", ").map(move |word| (word, language, role))
    })
}

static ROLES: LazyLock<HashMap<&str, Vec<(&str, Role)>>> = LazyLock::new(|| {
    let mut roles = HashMap::<_, Vec<_>>::new();
    for (word, language, role) in all().filter(|(.., role)| !matches!(role, Role::Label(_))) {
        roles.entry(word).or_default().push((language, role));
    }
    roles
});

/// Returns the word's role in `language`, or else in any other: many languages borrow the label "password".
pub(super) fn role(word: &str, language: &str) -> Option<Role> {
    let roles = ROLES.get(word.to_lowercase().as_str()).or_else(|| {
        let particles = word.char_indices().rev().take(LONGEST_PARTICLE).filter(|&(_, c)| is_unspaced(c));
        particles.into_iter().find_map(|(at, _)| ROLES.get(&word[at..]))
    })?;
    roles.iter().find(|(own, _)| *own == language).or(roles.first()).map(|&(_, role)| role)
}

/// Whether a letter is of a script that joins particles to words, or has no spaces at all: Thai and those after it.
fn is_unspaced(c: char) -> bool {
    c >= '\u{e00}' && !matches!(c, '\u{1e00}'..='\u{2e7f}')
}

/// Whether a letter is of a script that has capitals: Latin, Greek or Cyrillic.
pub(crate) fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}
