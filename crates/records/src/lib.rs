//! The JSON form of the API's messages, which the `custody` command and the MCP server both print.

pub mod entry;
pub mod memory;
pub mod project;

use chrono::SecondsFormat;
use custody_client::proto::{Timestamp, date_time, journal::v1::Resource};

/// Formats a time as RFC 3339, in UTC.
pub fn time(time: Option<Timestamp>) -> Option<String> {
    Some(date_time(time?)?.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

/// Turns the empty string, which is how a proto leaves an id out, into `None`.
pub fn id_or_null(id: &str) -> Option<&str> {
    Some(id).filter(|id| !id.is_empty())
}

/// Formats a resource in the syntax of the option `--allow`, without the effects.
pub fn resource_text(resource: &Resource) -> String {
    let revision = (resource.revision > 0).then(|| format!(",revision={}", resource.revision));
    let digest = (!resource.digest.is_empty()).then(|| format!(",digest={}", hex::encode(&resource.digest)));
    format!(
        "{}{}{}{}{}",
        resource.kind().word(),
        if resource.id.is_empty() { "" } else { ":" },
        resource.id,
        revision.unwrap_or_default(),
        digest.unwrap_or_default()
    )
}

/// Returns every value of a proto enum but the unspecified one. It tries each number, since generated enums cannot list
/// their values.
pub fn enum_values<E: TryFrom<i32>>() -> impl Iterator<Item = E> {
    (1..10_000).filter_map(|number| E::try_from(number).ok())
}
