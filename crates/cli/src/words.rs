//! Parses options' values: the words of a proto enum, and pairs.

use std::collections::BTreeMap;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use custody_records::enum_values;

pub fn one_of<E: TryFrom<i32> + Copy + Send + Sync + 'static>(
    word: fn(E) -> String,
) -> impl TypedValueParser<Value = E> {
    among(enum_values().collect(), word)
}

pub fn among<E: Copy + Send + Sync + 'static>(
    values: Vec<E>,
    word: fn(E) -> String,
) -> impl TypedValueParser<Value = E> {
    PossibleValuesParser::new(values.iter().map(|&value| &*word(value).leak()))
        .try_map(move |chosen| values.iter().copied().find(|&value| word(value) == chosen).ok_or("unknown value"))
}

/// Reads the values of `--meta`.
pub fn pairs(given: &[String]) -> anyhow::Result<BTreeMap<String, String>> {
    let pair = |text: &String| text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
    given.iter().map(pair).collect::<Option<_>>().context("write each --meta as KEY=VALUE")
}
