//! Finds the speakers and dates that a query mentions, and raises the scores of the messages that match them.

use std::{collections::HashSet, sync::LazyLock};

use chrono::{DateTime, Datelike, Days, Month, Utc};
use regex::{Captures, Regex};

use crate::terms::{query_terms, terms};

const NAMED_SPEAKER: f64 = 1.25;
const NAMED_DATE: f64 = 1.5;
/// People talk about a day for about a week afterwards, so messages from that week match its date too.
const DAYS_AFTER: u64 = 7;
/// A message of this many terms has its score halved. A short message such as "Thanks!" answers nothing, however well
/// the messages around it match.
const SHORT: f64 = 3.0;
const MOST_DATES: usize = 8;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let months = "january|february|march|april|may|june|july|august|september|october|november|december";
    let day = |name| format!(r"(?<{name}>[0-9]{{1,2}})(?:st|nd|rd|th)?");
    let written =
        format!(r"(?:{} (?:of )?)?(?<month>{months})(?: {})?(?:,? (?<year>[0-9]{{4}}))?", day("before"), day("after"));
    Regex::new(&format!(r"(?i-u)\b(?:(?<y>[0-9]{{4}})-(?<m>[0-9]{{2}})-(?<d>[0-9]{{2}})|{written})\b"))
        .expect("it is valid")
});

pub struct Cues {
    terms: HashSet<String>,
    dates: Vec<Date>,
}

#[derive(Debug, PartialEq)]
struct Date {
    year: Option<u32>,
    month: u32,
    day: Option<u32>,
}

impl Cues {
    pub fn of(query: &str) -> Self {
        let dates = DATE.captures_iter(query).filter_map(|found| Date::read(&found)).take(MOST_DATES).collect();
        Self { terms: query_terms(query).into_iter().collect(), dates }
    }

    /// Returns the factor by which a message's score is multiplied. `length` is its number of terms.
    pub fn weight(&self, speaker: &str, time: DateTime<Utc>, length: i32) -> f64 {
        let is_named = terms(speaker).iter().any(|term| self.terms.contains(term));
        let is_dated = self.dates.iter().any(|date| date.is_shortly_before(time));
        let gain = |holds, gain| if holds { gain } else { 1.0 };
        let length = f64::from(length.max(1));
        gain(is_named, NAMED_SPEAKER) * gain(is_dated, NAMED_DATE) * length / (length + SHORT)
    }
}

impl Date {
    /// "May" and "march" are verbs too, so a month alone counts only with a capital, and not as the first word.
    fn read(found: &Captures<'_>) -> Option<Self> {
        let number = |name| found.name(name).and_then(|digits| digits.as_str().parse().ok());
        let Some(month) = found.name("month") else {
            return Some(Self { year: number("y"), month: number("m")?, day: number("d") });
        };
        let year = number("year");
        let day = number("before").or(number("after"));
        let is_meant = year.or(day).is_some() || month.start() > 0 && month.as_str().starts_with(char::is_uppercase);
        is_meant.then_some(Self { year, month: month.as_str().parse::<Month>().ok()?.number_from_month(), day })
    }

    fn is_shortly_before(&self, time: DateTime<Utc>) -> bool {
        (0..=DAYS_AFTER).filter_map(|days| time.checked_sub_days(Days::new(days))).any(|day| {
            self.year.is_none_or(|year| year == day.year() as u32)
                && self.month == day.month()
                && self.day.is_none_or(|number| number == day.day())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_its_usual_spellings_and_a_verb_is_not_one() {
        let date = |year, month, day| vec![Date { year, month, day }];
        for query in ["on 4 March 2025", "March 4th, 2025?", "the 4th of march 2025", "since 2025-03-04"] {
            assert_eq!(Cues::of(query).dates, date(Some(2025), 3, Some(4)), "{query}");
        }
        assert_eq!(Cues::of("in May 2025").dates, date(Some(2025), 5, None));
        assert_eq!(Cues::of("done in June").dates, date(None, 6, None));
        assert_eq!(Cues::of("May we march on the mayor?").dates, []);
    }

    #[test]
    fn a_named_speaker_and_the_week_after_a_named_date_gain() {
        let cues = Cues::of("what did Kim's team ship on 30 March?");
        let time = |day: &str| format!("{day}T12:00:00Z").parse().unwrap();
        let weights = [("Lee", "2025-03-29"), ("Kim Ito", "2025-04-07"), ("", "2025-04-06")];
        assert_eq!(weights.map(|(speaker, day)| cues.weight(speaker, time(day), 3)), [0.5, 0.625, 0.75]);
    }
}
