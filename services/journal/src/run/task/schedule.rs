//! When a task is due.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use custody_runtime::{Error, Result};

const EXPRESSION_BYTES: usize = 512;

pub enum Schedule {
    Once(DateTime<Utc>),
    Cron(Box<Cron>, Tz),
}

impl Schedule {
    /// Parses a cron schedule, and returns it with the time zone's name as IANA spells it.
    pub fn cron(expression: &str, zone: &str) -> Result<(Self, &'static str)> {
        let zone = Tz::from_str_insensitive(if zone.is_empty() { "UTC" } else { zone })
            .map_err(|_| Error::invalid("task.cron.time_zone", "must be an IANA name, such as Europe/Paris"))?;
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
        // The parser's error is dropped, since it quotes the caller's text.
        let cron = (expression.len() <= EXPRESSION_BYTES).then(|| parser.parse(expression).ok()).flatten();
        let problem = match expression.split_whitespace().count() {
            5 => "has a value that its field cannot take, or a range that runs backwards; write 22-2 as 22-23,0-2",
            _ => {
                "must be five fields: minute, hour, day of the month, month and day of the week, as in `30 9 * * MON-FRI`"
            }
        };
        let cron = cron.ok_or_else(|| Error::invalid("task.cron.expression", problem))?;
        Ok((Self::Cron(Box::new(cron), zone), zone.name()))
    }

    /// Returns the first due time of a task that is created or resumed at `now`.
    pub fn first(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match self {
            Self::Once(time) => Some(*time),
            Self::Cron(..) => self.after(now),
        }
    }

    pub fn after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let Self::Cron(cron, zone) = self else { return None };
        let time = DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(zone);
        Some(cron.find_next_occurrence(&time, false).ok()?.to_utc())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next four due times in New York, in UTC. Its clocks jump on 8 March 2026, and go back on 1 November.
    fn due(expression: &str, after: &str) -> Vec<String> {
        let (schedule, _) = Schedule::cron(expression, "america/new_york").unwrap();
        let times = std::iter::successors(format!("2026-{after}:00.5Z").parse().ok(), |time| schedule.after(*time));
        times.skip(1).take(4).map(|time| time.format("%m-%dT%H:%M").to_string()).collect()
    }

    #[test]
    fn a_time_of_day_that_is_skipped_is_due_once_the_clocks_have_jumped() {
        assert_eq!(due("30 2 * * *", "03-07T00:00"), ["03-07T07:30", "03-08T07:00", "03-09T06:30", "03-10T06:30"]);
        assert_eq!(due("0,30 2,3 * * *", "03-08T00:00"), ["03-08T07:00", "03-08T07:30", "03-09T06:00", "03-09T06:30"]);
    }

    #[test]
    fn a_time_of_day_that_comes_twice_is_due_the_first_time() {
        assert_eq!(due("30 1,9 * * *", "11-01T00:00"), ["11-01T05:30", "11-01T14:30", "11-02T06:30", "11-02T14:30"]);
        assert_eq!(due("30 1 * * *", "11-01T06:10")[0], "11-02T06:30");
    }

    #[test]
    fn a_wildcard_or_a_step_follows_the_clock() {
        assert_eq!(due("30 * * * *", "11-01T04:00"), ["11-01T04:30", "11-01T05:30", "11-01T06:30", "11-01T07:30"]);
        assert_eq!(due("30 * * * *", "03-08T05:00"), ["03-08T05:30", "03-08T06:30", "03-08T07:30", "03-08T08:30"]);
        assert_eq!(due("5/30 * * * *", "11-01T05:00"), ["11-01T05:05", "11-01T05:35", "11-01T06:05", "11-01T06:35"]);
        assert_eq!(due("*/30 2 * * *", "03-08T00:00")[0], "03-09T06:00");
    }

    #[test]
    fn either_day_is_enough_and_a_day_that_never_comes_is_never_due() {
        assert_eq!(due("0 12 3 * fri", "06-01T00:00"), ["06-03T16:00", "06-05T16:00", "06-12T16:00", "06-19T16:00"]);
        assert_eq!(due("0 0 30 2 *", "01-01T00:00"), [""; 0]);
    }
}
