//! The limits on input and load: the `[limits]` section of the settings.

use std::{fmt::Display, num::NonZeroU32, time::Duration};

use serde::Deserialize;

use crate::{Error, Reason, Result};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub request_bytes: usize,
    /// The messages and repeated strings inside one request, at any depth.
    pub request_items: usize,
    pub page_items: usize,
    pub page_bytes: usize,
    pub entry_bytes: usize,
    pub thinking_bytes: usize,
    pub batch_entries: usize,
    pub fork_entries: usize,
    /// The forks that descend from one conversation.
    pub forks: usize,
    /// All the pieces of one streamed answer.
    pub answer_bytes: usize,
    pub json_depth: usize,
    /// A title, a display name, or the name of a speaker, tool, agent or model.
    pub name_bytes: usize,
    pub query_bytes: usize,
    pub search_hits: usize,
    /// A task's or a turn's instructions, and a turn's private context.
    pub instruction_bytes: usize,
    pub notification_bytes: usize,
    pub grant_resources: usize,
    pub run_steps: usize,
    /// One member's tasks that are scheduled or paused.
    pub member_tasks: usize,
    pub item_bytes: usize,
    pub mount_files: usize,
    pub mount_bytes: usize,
    pub preference_bytes: usize,
    pub member_preferences: usize,
    pub usage_days: usize,
    pub memory_text_bytes: usize,
    /// A project's event, an experience, or a cached decision.
    pub event_bytes: usize,
    /// One member's context cache in one conversation.
    pub cache_items: usize,
    pub cache_bytes: usize,
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    #[serde(with = "humantime_serde")]
    pub run_lifetime: Duration,
    pub in_flight: usize,
    /// The total size of the requests of the calls in flight.
    pub in_flight_bytes: usize,
    /// The total size of the responses that callers have yet to read.
    pub unread_bytes: usize,
    pub watches: usize,
    /// Calls a second, for one tenant on one replica.
    pub tenant_rate: NonZeroU32,
    /// The deadline of a call that sets none.
    #[serde(with = "humantime_serde")]
    pub default_deadline: Duration,
    #[serde(with = "humantime_serde")]
    pub request_id_lifetime: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 8 * MIB,
            request_items: 100_000,
            page_items: 1000,
            page_bytes: 3 * MIB,
            entry_bytes: 2 * MIB,
            thinking_bytes: 64 * KIB,
            batch_entries: 1000,
            fork_entries: 20_000,
            forks: 500,
            answer_bytes: 256 * KIB,
            json_depth: 64,
            name_bytes: KIB,
            query_bytes: 8 * KIB,
            search_hits: 100,
            instruction_bytes: 256 * KIB,
            notification_bytes: 8 * KIB,
            grant_resources: 256,
            run_steps: 10_000,
            member_tasks: 1000,
            item_bytes: 256 * MIB,
            mount_files: 32,
            mount_bytes: 512 * MIB,
            preference_bytes: 64 * KIB,
            member_preferences: 1000,
            usage_days: 366,
            memory_text_bytes: 16 * KIB,
            event_bytes: 16 * KIB,
            cache_items: 500,
            cache_bytes: 32 * MIB,
            lease: Duration::from_secs(15 * 60),
            run_lifetime: Duration::from_secs(7 * 24 * 60 * 60),
            in_flight: 512,
            in_flight_bytes: 32 * MIB,
            unread_bytes: 64 * MIB,
            watches: 10_000,
            tenant_rate: const { NonZeroU32::new(20_000).unwrap() },
            default_deadline: Duration::from_secs(30),
            request_id_lifetime: Duration::from_secs(24 * 60 * 60),
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        const GIB: usize = 1024 * MIB;
        let ranges = [
            ("request_bytes", self.request_bytes, 64 * KIB, GIB),
            ("request_items", self.request_items, 20_000, GIB),
            ("page_items", self.page_items, 1, 100_000),
            ("page_bytes", self.page_bytes, 1, GIB),
            ("entry_bytes", self.entry_bytes, 1, self.request_bytes),
            ("thinking_bytes", self.thinking_bytes, 1, GIB),
            ("batch_entries", self.batch_entries, 1, 50_000),
            ("fork_entries", self.fork_entries, 1, 1_000_000),
            ("forks", self.forks, 1, 5_000),
            ("answer_bytes", self.answer_bytes, 1, 8 * MIB),
            ("json_depth", self.json_depth, 1, GIB),
            ("name_bytes", self.name_bytes, 1, 16 * KIB),
            ("query_bytes", self.query_bytes, 1, MIB),
            ("search_hits", self.search_hits, 1, 1000),
            ("instruction_bytes", self.instruction_bytes, 1, GIB),
            ("notification_bytes", self.notification_bytes, 1, MIB),
            ("grant_resources", self.grant_resources, 1, 10_000),
            ("run_steps", self.run_steps, 1, GIB),
            ("member_tasks", self.member_tasks, 1, 1_000_000),
            ("item_bytes", self.item_bytes, 1, 1024 * GIB),
            ("mount_files", self.mount_files, 1, 1000),
            ("mount_bytes", self.mount_bytes, 1, 1024 * GIB),
            ("preference_bytes", self.preference_bytes, 1, MIB),
            ("member_preferences", self.member_preferences, 1, 100_000),
            ("usage_days", self.usage_days, 1, 3660),
            ("memory_text_bytes", self.memory_text_bytes, 1024, MIB),
            ("event_bytes", self.event_bytes, 1024, 24 * KIB),
            ("cache_items", self.cache_items, 1, 10_000),
            ("cache_bytes", self.cache_bytes, 1, GIB),
            ("in_flight", self.in_flight, 1, 1_000_000),
            ("in_flight_bytes", self.in_flight_bytes, 64 * KIB, 1024 * GIB),
            ("unread_bytes", self.unread_bytes, 64 * KIB, 1024 * GIB),
            ("watches", self.watches, 1, 1_000_000),
        ];
        for (name, value, least, most) in ranges {
            anyhow::ensure!((least..=most).contains(&value), "limits.{name} must be from {least} to {most}");
        }
        let times = [
            ("default_deadline", self.default_deadline, 1),
            ("request_id_lifetime", self.request_id_lifetime, 366),
            ("lease", self.lease, 1),
            ("run_lifetime", self.run_lifetime, 366),
        ];
        for (name, value, days) in times {
            let fits = !value.is_zero() && value <= Duration::from_secs(days * 24 * 60 * 60);
            anyhow::ensure!(fits, "limits.{name} must be more than zero and at most {days}d");
        }
        Ok(())
    }
}

/// Refuses a `size` over `maximum`, which is the value of the setting `limits.<limit>`.
pub fn within(field: impl Display, size: usize, limit: &str, maximum: usize) -> Result<()> {
    if size <= maximum {
        return Ok(());
    }
    let unit = if limit.ends_with("_bytes") { " bytes" } else { "" };
    Err(exceeded(&field, &format!("comes to {size}{unit}, over"), limit, maximum))
}

pub(crate) fn exceeded(field: &dyn Display, verb: &str, limit: &str, maximum: usize) -> Error {
    let message = format!("{field} {verb} the limit of {maximum}; send less, or raise limits.{limit}");
    refusal(field, message, limit, maximum)
}

/// Returns the error for input that is over the setting `limits.<limit>`.
pub fn refusal(field: &dyn Display, message: String, limit: &str, maximum: impl Display) -> Error {
    let error = Error::new(Reason::LimitExceeded, message).with("field", field);
    error.with("limit", format!("limits.{limit}")).with("maximum", maximum)
}

/// Returns the error for adding something when there are already `maximum` of them.
pub fn full(message: impl Into<String>, maximum: impl Display) -> Error {
    Error::new(Reason::QuotaExceeded, message.into()).with("maximum", maximum)
}

/// Returns an invalid-field error that states `problem`, unless `is_well` is true.
pub fn require(is_well: bool, field: impl Display, problem: &str) -> Result<()> {
    if is_well { Ok(()) } else { Err(Error::invalid(field, problem)) }
}

/// Returns the error for a write that would give `holder` more than `most` of `unit`. `most` is the value of the
/// setting `service.quota.<setting>`.
pub fn over_quota(holder: &str, most: u64, unit: &str, remedy: &str, setting: &str) -> Error {
    let limit = format!("service.quota.{setting}");
    let message = format!("{holder} would be over its quota of {most} {unit}; {remedy}, or raise {limit}");
    full(message, most).with("limit", limit)
}

/// Refuses a negative value in a signed proto field.
pub fn not_negative(field: impl Display, value: impl Into<i64>) -> Result<i64> {
    Some(value.into()).filter(|value| *value >= 0).ok_or_else(|| Error::invalid(field, "must not be negative"))
}
