//! Parses the value of an option into a proto enum.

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
