//! The current task's deadline, which is passed on to the database and to other services.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, Result};

/// The timeout of a statement or a call that is not part of a request.
const BACKGROUND: Duration = Duration::from_secs(30);

tokio::task_local! {
    static DEADLINE: Instant;
}

/// Runs `work`, and drops it at the deadline.
pub async fn until<T>(deadline: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout_at(deadline, DEADLINE.scope(deadline, work)).await;
    outcome.unwrap_or_else(|_| Err(Error::deadline_exceeded()))
}

pub fn current() -> Instant {
    DEADLINE.try_with(|deadline| *deadline).unwrap_or_else(|_| Instant::now() + BACKGROUND)
}

/// Returns the time left until the deadline. It is never zero, which PostgreSQL would read as no limit.
pub(crate) fn remaining() -> Duration {
    current().saturating_duration_since(Instant::now()) + Duration::from_millis(1)
}

/// Reads a `grpc-timeout` header. Anything longer than a day counts as a day.
pub(crate) fn parse_timeout(header: &str) -> Option<Duration> {
    let (digits, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit.saturating_mul(digits.parse().ok()?).min(Duration::from_secs(24 * 3600)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_are_read_in_each_unit_and_capped() {
        assert_eq!(parse_timeout("250m"), Some(Duration::from_millis(250)));
        assert_eq!(parse_timeout("2M"), Some(Duration::from_secs(120)));
        assert_eq!(parse_timeout("99999999H"), Some(Duration::from_secs(86_400)));
        assert_eq!(["", "S", "5", "-1S", "1é"].map(parse_timeout), [None; 5]);
    }
}
