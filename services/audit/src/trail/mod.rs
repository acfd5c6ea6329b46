//! The trail. An event is stored once however often it is delivered, and is never changed.

mod grpc;
mod list;
mod reader;
pub mod record;

use chrono::{DateTime, SubsecRound, Utc};
use custody_proto::{Timestamp, audit::v1 as pb, date_time, timestamp};
use custody_runtime::{
    Error, Result,
    input::ids::{parse, parse_optional, text_or_empty},
};
use uuid::Uuid;

/// An event whose strings have all been parsed as ids. Enums stay numbers, so that a newer service's events are kept
/// during a rollout.
#[derive(Clone)]
pub struct Row {
    pub tenant_id: Uuid,
    pub id: Uuid,
    pub occur_time: DateTime<Utc>,
    pub service: i32,
    pub action: i32,
    pub outcome: i32,
    pub actor_kind: i32,
    pub actor_id: Option<Uuid>,
    pub resource_kind: i32,
    pub resource_id: Option<Uuid>,
    pub related_id: Option<Uuid>,
    pub count: i64,
    pub remaining: i64,
    pub position: i64,
}

impl TryFrom<pb::Event> for Row {
    type Error = Error;

    fn try_from(event: pb::Event) -> Result<Self> {
        Ok(Self {
            tenant_id: parse("events.tenant_id", &event.tenant_id)?,
            id: parse("events.id", &event.id)?,
            occur_time: time("events.occur_time", event.occur_time)?
                .filter(|time| time.timestamp() >= 0)
                // PostgreSQL stores microseconds, and the Merkle leaf must hash the time as it is stored.
                .map(|time| time.trunc_subsecs(6))
                .ok_or_else(|| Error::invalid("events.occur_time", "is required, and must not be before 1970"))?,
            service: event.service,
            action: event.action,
            outcome: event.outcome,
            actor_kind: event.actor_kind,
            actor_id: parse_optional("events.actor_id", &event.actor_id)?,
            resource_kind: event.resource_kind,
            resource_id: parse_optional("events.resource_id", &event.resource_id)?,
            related_id: parse_optional("events.related_id", &event.related_id)?,
            count: event.count,
            remaining: event.remaining_count,
            position: 0,
        })
    }
}

impl From<Row> for pb::Event {
    fn from(row: Row) -> Self {
        Self {
            id: row.id.to_string(),
            tenant_id: row.tenant_id.to_string(),
            occur_time: Some(timestamp(row.occur_time)),
            service: row.service,
            action: row.action,
            outcome: row.outcome,
            actor_kind: row.actor_kind,
            actor_id: text_or_empty(row.actor_id),
            resource_kind: row.resource_kind,
            resource_id: text_or_empty(row.resource_id),
            related_id: text_or_empty(row.related_id),
            count: row.count,
            remaining_count: row.remaining,
            position: row.position,
        }
    }
}

fn time(field: &str, time: Option<Timestamp>) -> Result<Option<DateTime<Utc>>> {
    time.map(|time| date_time(time).ok_or_else(|| Error::invalid(field, "must lie in the years 1 to 9999"))).transpose()
}
