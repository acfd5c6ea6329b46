//! The lines of an export. Each is a JSON object that holds the start of a range of events, an event, or a checkpoint.

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, SecondsFormat, Utc};
use custody_proto::{
    audit::v1::{Action, ActorKind, Event, Outcome, ResourceKind},
    common::v1::WorkloadRole,
    date_time, timestamp,
};
use serde_json::{Value, json};

use crate::{Frontier, hashes};

pub(crate) enum Line {
    Start(Frontier),
    Event(Event),
    Checkpoint(String),
}

/// Writes an enum's value as its name. A value that only a later release knows stays a number.
macro_rules! word {
    ($kind:ty, $number:expr) => {
        <$kind>::try_from($number).map_or(json!($number), |known| json!(known.word()))
    };
}

macro_rules! number {
    ($kind:ty, $prefix:literal, $value:expr) => {
        match $value.as_str() {
            Some(word) => <$kind>::from_str_name(&format!("{}{}", $prefix, word.to_ascii_uppercase()))? as i32,
            None => i32::try_from($value.as_i64()?).ok()?,
        }
    };
}

pub fn start(frontier: &Frontier) -> Value {
    let roots = Vec::from_iter(frontier.roots().iter().map(|root| BASE64_STANDARD.encode(root.0)));
    json!({ "start": frontier.size(), "frontier": roots })
}

pub fn checkpoint(note: &str) -> Value {
    json!({ "checkpoint": note })
}

pub fn event(event: &Event) -> Value {
    let id = |id: &String| Some(id.clone()).filter(|id| !id.is_empty());
    json!({
        "position": event.position,
        "id": event.id,
        "tenant_id": event.tenant_id,
        "time": event.occur_time.and_then(date_time).map(|time| time.to_rfc3339_opts(SecondsFormat::Micros, true)),
        "service": word!(WorkloadRole, event.service),
        "action": word!(Action, event.action),
        "outcome": word!(Outcome, event.outcome),
        "actor_kind": word!(ActorKind, event.actor_kind),
        "actor_id": id(&event.actor_id),
        "resource_kind": word!(ResourceKind, event.resource_kind),
        "resource_id": id(&event.resource_id),
        "related_id": id(&event.related_id),
        "count": event.count,
        "remaining": event.remaining_count,
    })
}

impl Line {
    /// Parses a line. Returns `None` if it is malformed, or has an extra field that no hash would cover.
    pub fn parse(text: &str) -> Option<Self> {
        let line: Value = serde_json::from_str(text).ok()?;
        let (read, whole) = if let Some(note) = line["checkpoint"].as_str() {
            (Self::Checkpoint(note.to_owned()), checkpoint(note))
        } else if let Some(size) = line["start"].as_u64() {
            let roots = line["frontier"].as_array()?.iter().map(|root| BASE64_STANDARD.decode(root.as_str()?).ok());
            let frontier = Frontier::new(size, hashes(roots.collect::<Option<Vec<_>>>()?)?)?;
            (Self::Start(frontier.clone()), start(&frontier))
        } else {
            let read = read_event(&line)?;
            (Self::Event(read.clone()), event(&read))
        };
        // No value contains `":`, so counting those also catches a duplicate key, which JSON parsers treat differently.
        (whole.as_object()?.len() == text.matches("\":").count().max(line.as_object()?.len())).then_some(read)
    }
}

fn read_event(line: &Value) -> Option<Event> {
    let is_id = |id: &&str| id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let id = |name| Some(if line.get(name)?.is_null() { "" } else { line[name].as_str().filter(is_id)? }.to_owned());
    let time =
        line["time"].as_str()?.parse::<DateTime<Utc>>().ok().filter(|time| time.timestamp_subsec_nanos() % 1000 == 0);
    Some(Event {
        position: line["position"].as_i64()?,
        id: id("id")?,
        tenant_id: id("tenant_id")?,
        occur_time: Some(timestamp(time?)),
        service: number!(WorkloadRole, "WORKLOAD_ROLE_", line["service"]),
        action: number!(Action, "ACTION_", line["action"]),
        outcome: number!(Outcome, "OUTCOME_", line["outcome"]),
        actor_kind: number!(ActorKind, "ACTOR_KIND_", line["actor_kind"]),
        actor_id: id("actor_id")?,
        resource_kind: number!(ResourceKind, "RESOURCE_KIND_", line["resource_kind"]),
        resource_id: id("resource_id")?,
        related_id: id("related_id")?,
        count: line["count"].as_i64()?,
        remaining_count: line["remaining"].as_i64()?,
    })
}
