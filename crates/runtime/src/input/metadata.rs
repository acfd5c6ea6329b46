//! A caller's own labels on a memory, an entry or a conversation.

use std::{collections::BTreeMap, fmt::Display};

use crate::{Error, Result, input::limits::require};

const MOST_PAIRS: usize = 64;
const MOST_BYTES: usize = 8 * 1024;

pub type Metadata = BTreeMap<String, String>;

pub fn check(field: impl Display, metadata: &Metadata) -> Result<()> {
    let texts = || metadata.iter().flat_map(|(key, value)| [key, value]);
    let is_small = metadata.len() <= MOST_PAIRS && texts().map(String::len).sum::<usize>() <= MOST_BYTES;
    require(is_small, &field, "must be at most 64 pairs, and 8 KiB together")?;
    require(texts().all(|text| !text.contains('\0')), field, "must hold no NUL")
}

/// Returns the metadata as a JSON object. It is redacted in that form, so that a key such as "password" shows what its
/// value is.
pub fn to_json(metadata: &Metadata) -> String {
    serde_json::Value::from_iter(metadata.clone()).to_string()
}

pub fn from_json(json: &str) -> Result<Metadata> {
    serde_json::from_str(json).map_err(|_| Error::internal("metadata is not a JSON object of strings"))
}
