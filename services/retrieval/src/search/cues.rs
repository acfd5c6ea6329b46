//! Finds the speakers and dates that a query mentions, and the messages that match them.

use std::sync::LazyLock;

use chrono::{DateTime, Datelike, Days, Month, Utc};
use custody_index::{
    segment::Said,
    terms::{Term, terms},
};
use foldhash::HashMap;
use regex::{Captures, Regex};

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
    /// In the order of the query.
    terms: Vec<Term>,
    dates: Vec<Date>,
}

/// Which of a query's cues a message matches.
#[derive(Clone, Copy)]
pub struct Cued {
    /// Where among its terms the query names the speaker, if it does.
    pub named_at: Option<usize>,
    pub is_dated: bool,
}

/// Matches messages with a query's cues. It reads each speaker's name once.
pub struct CueReader<'a> {
    cues: &'a Cues,
    names: HashMap<String, Option<usize>>,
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
        Self { terms: terms(query).into_iter().filter(|term| term.is_of_a_topic()).collect(), dates }
    }

    pub fn reader(&self) -> CueReader<'_> {
        CueReader { cues: self, names: HashMap::default() }
    }
}

impl CueReader<'_> {
    pub fn of(&mut self, said: &Said<&str>) -> Cued {
        let Cues { terms: asked, dates } = self.cues;
        let named_at = self.names.get(said.speaker).copied().unwrap_or_else(|| {
            let name = terms(said.speaker);
            *self.names.entry(said.speaker.to_owned()).or_insert(asked.iter().position(|term| name.contains(term)))
        });
        let time = DateTime::from_timestamp_micros(said.time).unwrap_or_default();
        Cued { named_at, is_dated: dates.iter().any(|date| date.is_shortly_before(time)) }
    }
}

impl Cued {
    /// Returns the factor by which a message's score is multiplied. `length` is its number of words.
    pub fn factor(self, length: u32) -> f64 {
        let gain = |holds, gain| if holds { gain } else { 1.0 };
        let length = f64::from(length.max(1));
        gain(self.named_at.is_some(), NAMED_SPEAKER) * gain(self.is_dated, NAMED_DATE) * length / (length + SHORT)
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
        let time = |day: &str| format!("{day}T12:00:00Z").parse::<DateTime<Utc>>().unwrap().timestamp_micros();
        let factor =
            |(speaker, day)| cues.reader().of(&Said { speaker, time: time(day), ..Default::default() }).factor(3);
        let weights = [("Lee", "2025-03-29"), ("Kim Ito", "2025-04-07"), ("", "2025-04-06")];
        assert_eq!(weights.map(factor), [0.5, 0.625, 0.75]);
    }
}
