//! The keys of one JSON object. A parser keeps one value for each key, so redaction must not make two keys equal.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use super::literal::Literal;
use crate::{Finding, edit, markers};

/// Keys that say less about a value than the key of their object does, as in `{"phone": {"home": …}}`.
const VAGUE_KEYS: [&str; 5] = ["number", "value", "home", "work", "primary"];

#[derive(Default)]
pub(super) struct Object<'a> {
    keys: Vec<Key<'a>>,
}

struct Key<'a> {
    /// The key's text after redaction.
    text: Cow<'a, str>,
    changed: bool,
    /// The offset of its closing quotation mark.
    end: usize,
}

impl<'a> Object<'a> {
    pub fn add_key(&mut self, literal: &Literal<'a>, found: &[Finding]) {
        let changed = !found.is_empty();
        let text = if changed { edit::apply(&literal.text, &[], found).text.into() } else { literal.text.clone() };
        self.keys.push(Key { text, changed, end: literal.end });
    }

    /// Adds `#2`, `#3` and so on to each changed key that would equal another.
    pub fn tell_keys_apart(self) -> Vec<Finding> {
        let mut numbers = Vec::new();
        if !self.keys.iter().any(|key| key.changed) {
            return numbers;
        }
        let mut taken: HashSet<_> = self.keys.iter().filter(|key| !key.changed).map(|key| key.text.clone()).collect();
        let mut last_numbers = HashMap::new();
        for key in self.keys.iter().filter(|key| key.changed) {
            let last = last_numbers.entry(&key.text).or_insert(1_usize);
            let mut suffix = String::new();
            while !taken.insert(format!("{}{suffix}", key.text).into()) {
                *last += 1;
                suffix = format!("#{last}");
            }
            numbers.extend((!suffix.is_empty()).then(|| Finding::text(key.end..key.end, suffix)));
        }
        numbers
    }
}

/// Strips the `#2` suffix from a redacted key, so that a later pass does not mistake it for part of a value.
pub(super) fn without_number(key: &str) -> &str {
    let is_number = |number: &str| (1..=6).contains(&number.len()) && number.bytes().all(|b| b.is_ascii_digit());
    let mut rest = key;
    while let Some((before, _)) = rest.rsplit_once('#').filter(|(_, number)| is_number(number)) {
        rest = before;
    }
    if rest.len() < key.len() && markers(rest).next().is_some() { rest } else { key }
}

/// The key that best names the next value, given the objects that hold it.
pub(super) fn field<'a>(open: &'a [Object]) -> &'a str {
    let mut keys = open.iter().rev().take(2).filter_map(|object| Some(&*object.keys.last()?.text));
    let own = keys.next().unwrap_or("");
    if VAGUE_KEYS.contains(&own) { keys.next().unwrap_or(own) } else { own }
}
