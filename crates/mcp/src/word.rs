//! Lets a tool's argument name a proto enum's value, by the same word as on the command line.

use std::borrow::Cow;

use custody_client::proto::{
    journal::v1::{ProjectEventKind, ProjectEventStatus},
    retrieval::v1::{AttemptOutcome, CacheItemKind, LinkType, MemoryType},
};
use custody_records::enum_values;
use rmcp::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};

pub trait Worded: TryFrom<i32> + Copy {
    const WORD: fn(Self) -> String;
}

impl Worded for ProjectEventKind {
    const WORD: fn(Self) -> String = Self::word;
}
impl Worded for ProjectEventStatus {
    const WORD: fn(Self) -> String = Self::word;
}
impl Worded for AttemptOutcome {
    const WORD: fn(Self) -> String = Self::word;
}
impl Worded for CacheItemKind {
    const WORD: fn(Self) -> String = Self::word;
}
impl Worded for MemoryType {
    const WORD: fn(Self) -> String = Self::word;
}
impl Worded for LinkType {
    const WORD: fn(Self) -> String = Self::word;
}

pub struct Word<E>(pub E);

impl<'de, E: Worded> Deserialize<'de> for Word<E> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = String::deserialize(deserializer)?;
        let unknown = || {
            Error::custom(format!("`{given}` is not one of: {}", Vec::from_iter(enum_values().map(E::WORD)).join(", ")))
        };
        enum_values().find(|value| E::WORD(*value) == given).map(Self).ok_or_else(unknown)
    }
}

impl<E: Worded> JsonSchema for Word<E> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<E>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Vec::from_iter(enum_values().map(E::WORD)) })
    }
}
