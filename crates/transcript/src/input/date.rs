//! Reads the usual spellings of a time, and refuses those that could mean two things.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Utc, Weekday};
use custody_proto::Timestamp;

use super::Json;
use crate::Cause;

const MAX_LENGTH: usize = 100;
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p", "%H%M%S%.f"];
const NAMED_MONTHS: &[&str] = &["%d %B %Y", "%B %d %Y", "%Y %B %d"];

/// Parses a time. Returns `None` for a blank string.
pub(crate) fn parse(value: Json) -> Result<Option<Timestamp>, Cause> {
    let text = value.text().trim().to_ascii_lowercase();
    if text.is_empty() {
        return Ok(None);
    }
    let is_compact_date = value.is_string() && text.len() == 8;
    let time = match DateTime::parse_from_rfc3339(&text) {
        Ok(time) => time.to_utc(),
        Err(_) if text.len() > MAX_LENGTH => return Err(Cause::Time),
        Err(_) if !is_compact_date && matches!(text.parse::<u64>(), Ok(1..100_000_000)) => {
            return Err(Cause::AmbiguousTime("so small a number could be a year, a date or a count of seconds"));
        }
        Err(_) => since_epoch(&text).filter(|_| !is_compact_date).map_or_else(|| written(&text), Ok)?,
    };
    (1..=9999).contains(&time.year()).then(|| Some(custody_proto::timestamp(time))).ok_or(Cause::Time)
}

/// Parses a Unix time, and infers its unit from its size. Read as seconds, a count of milliseconds for any time after
/// 1973 would be past the year 5000.
fn since_epoch(text: &str) -> Option<DateTime<Utc>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places = match whole.parse::<u64>().ok()? {
        0..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    if !fraction.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    format!("{whole}{fraction:0<places$.places$}").parse().ok().map(DateTime::from_timestamp_nanos)
}

/// Parses a written time. It takes out the time of day and the zone wherever they are, and reads the remaining words as
/// the date.
fn written(text: &str) -> Result<DateTime<Utc>, Cause> {
    let mut clock = None;
    let mut offset = None;
    let mut date = Vec::new();
    for word in words(text) {
        let is_zone = word.starts_with(['+', '-']) || matches!(word.as_str(), "z" | "utc" | "gmt");
        if is_zone {
            offset = zone(&word)?.or(offset);
        } else if word.contains(':') || (!date.is_empty() && word.len() >= 6 && word.parse::<f64>().is_ok()) {
            let time = CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(&word, format).ok());
            clock = Some(time.filter(|_| clock.is_none()).ok_or(Cause::Time)?);
        } else if (3..=4).contains(&word.len())
            && word.ends_with('t')
            && !matches!(word.as_str(), "oct" | "sept" | "sat")
        {
            return Err(Cause::AmbiguousTime("a zone's abbreviation can stand for several offsets"));
        } else if !matches!(word.as_str(), "at" | "on" | "of") && word.parse::<Weekday>().is_err() {
            date.push(word);
        }
    }
    let local = day(&date.join(" "))?.and_time(clock.unwrap_or_default());
    offset.map_or(Some(local), |offset| local.checked_sub_offset(offset)).map(|time| time.and_utc()).ok_or(Cause::Time)
}

/// Splits a time into words. It separates the date, the time of day and the zone where they touch, and joins `am` or
/// `pm` to the time of day.
fn words(text: &str) -> Vec<String> {
    // JavaScript ends a time with the zone's name in brackets, after its offset.
    let text = text.split_once(" (").map_or(text, |(time, _)| time);
    let mut spaced = String::new();
    let mut previous = ' ';
    let mut in_clock = false;
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        let joins_clock = c == 't' && previous.is_ascii_digit() && characters.peek().is_some_and(char::is_ascii_digit);
        in_clock = (in_clock && !c.is_whitespace()) || c == ':' || joins_clock;
        if c == '+'
            || (c == '-' && (in_clock || spaced.ends_with("gmt") || spaced.ends_with("utc")))
            || (c == 'z' && in_clock)
        {
            spaced.push(' ');
        }
        let is_decimal_comma = c == ',' && in_clock && characters.peek().is_some_and(char::is_ascii_digit);
        spaced.push(match c {
            _ if is_decimal_comma => '.',
            _ if joins_clock || c == ',' || c.is_whitespace() => ' ',
            _ => c,
        });
        previous = c;
    }
    spaced.replace(" am", "am").replace(" pm", "pm").split_whitespace().map(String::from).collect()
}

/// Parses a zone's offset. Returns `None` for a name of UTC, since an offset can follow that.
fn zone(word: &str) -> Result<Option<FixedOffset>, Cause> {
    let Some((sign, digits)) = word.split_at_checked(1).filter(|(sign, _)| matches!(*sign, "+" | "-")) else {
        return Ok(None);
    };
    let digits = digits.replace(':', "");
    let full = if digits.len() <= 2 { format!("{sign}{digits:0>2}00") } else { format!("{sign}{digits:0>4}") };
    full.parse().ok().filter(|_| (1..=4).contains(&digits.len())).map(Some).ok_or(Cause::Time)
}

fn day(text: &str) -> Result<NaiveDate, Cause> {
    let fields: Vec<&str> = match text.len() {
        8 if text.bytes().all(|b| b.is_ascii_digit()) => vec![&text[..4], &text[4..6], &text[6..]],
        _ => text.split([' ', '-', '/', '.']).filter(|field| !field.is_empty()).map(plain_field).collect(),
    };
    let [first, second, third] = fields[..] else { return Err(Cause::Time) };
    let is_year = |field: &str| field.len() == 4 && field.bytes().all(|b| b.is_ascii_digit());
    if !is_year(first) && !is_year(third) {
        let is_short_year = third.len() == 2 && third.parse::<u8>().is_ok();
        return Err(if is_short_year { Cause::AmbiguousTime("the year has two digits") } else { Cause::Time });
    }
    let text = fields.join(" ");
    let read = |format: &&str| NaiveDate::parse_from_str(&text, format).ok().filter(|date| date.year() >= 1000);
    let formats = if is_year(first) { &["%Y %m %d"][..] } else { &["%d %m %Y", "%m %d %Y"] };
    let readings: Vec<_> = formats.iter().chain(NAMED_MONTHS).filter_map(read).collect();
    match readings[..] {
        [_, _] if first.parse::<u8>() != second.parse() => {
            Err(Cause::AmbiguousTime("the day and month could be either way round"))
        }
        [date, ..] => Ok(date),
        [] => Err(Cause::Time),
    }
}

/// Turns `8th` into `8`, and `sept` into the abbreviation that chrono knows.
fn plain_field(field: &str) -> &str {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|suffix| field.strip_suffix(suffix));
    number.filter(|number| number.parse::<u8>().is_ok()).unwrap_or(if field == "sept" { "sep" } else { field })
}
