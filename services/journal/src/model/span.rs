//! Parses the durations in requests.

use std::time::Duration;

use custody_runtime::{Error, Result, input::limits};

/// Converts a duration, or returns `None` if it is negative. prost's own conversion overflows on the most negative one.
pub fn parse(given: custody_proto::Duration) -> Option<Duration> {
    (given.seconds >= 0).then(|| given.try_into().ok())?
}

/// Parses a duration that must be from one second to `maximum`, the value of the setting `limits.<limit>`. If none is
/// given, returns `usual`, capped at `maximum`.
pub fn limited(
    field: &str,
    given: Option<custody_proto::Duration>,
    usual: Duration,
    limit: &str,
    maximum: Duration,
) -> Result<Duration> {
    let Some(given) = given else { return Ok(usual.min(maximum)) };
    let given = parse(given).filter(|given| given.as_secs() > 0);
    let given = given.ok_or_else(|| Error::invalid(field, "must be at least a second"))?;
    if given > maximum {
        let seconds = maximum.as_secs();
        let message = format!("{field} is over the limit of {seconds} seconds; ask for less, or raise limits.{limit}");
        return Err(limits::refusal(&field, message, limit, seconds));
    }
    Ok(given)
}

pub fn of_seconds(seconds: f64) -> Option<custody_proto::Duration> {
    Duration::try_from_secs_f64(seconds).ok()?.try_into().ok()
}
