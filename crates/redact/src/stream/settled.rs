//! Decides how much of an unfinished text can be shown, such as an answer that a model is still writing.

use serde::de::IgnoredAny;

use super::record::Record;
use crate::{
    Kind, Pattern, Policy, compile,
    limits::MATCH_BYTES,
    secret::{assignment, typed},
};

/// The start of a secret that has no name and can hold white space: a private key, or a quoted value in SQL or a command.
/// What `echo` prints is a secret if a later command reads it as one.
static OPENING: Pattern =
    Pattern::new(|| compile(r#"(-----BEGIN|echo )|(?:(?i-u:identified|password|curl)[^"']*| -[pPwaN] ?)(["'])"#));

impl Policy {
    /// Returns the length of the start of `text` in which no continuation can make a new finding. The rest could be the
    /// first part of a secret.
    pub fn settled(&self, text: &str) -> usize {
        if is_unfinished_json(text) {
            return 0;
        }
        let start = last_record(text);
        let record = &text[start..];
        let opening = OPENING.captures(record).and_then(|found| found.get(1).or(found.get(2))).map(|mark| mark.start());
        let open = opening.into_iter().chain(assignment::first_value(record)).chain(typed::first_open(record)).min();
        // Personal data and a tenant's patterns can span words, with nothing to mark where they start.
        let spans_words = Kind::PERSONAL.into_iter().chain([Kind::Custom]).any(|kind| self.finds(kind));
        let end = text.floor_char_boundary(text.len().saturating_sub(if spans_words { MATCH_BYTES } else { 0 }));
        // A script that is written without spaces is never part of an unquoted secret.
        let whole_words = text[..end].trim_end_matches(|c: char| !c.is_whitespace() && c < '\u{2000}').len();
        open.map_or(whole_words, |open| whole_words.min(start + open))
    }
}

/// Whether the text could become JSON, in which a later field can show that an earlier one is a secret.
fn is_unfinished_json(text: &str) -> bool {
    let first_error = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().find_map(Result::err);
    text.trim_start().starts_with(['{', '[', '"']) && first_error.is_some_and(|error| error.is_eof())
}

/// Returns where the last lines start that detection needs to see together with what follows them.
fn last_record(text: &str) -> usize {
    let mut record = Record::default();
    let mut start = 0;
    let mut end = 0;
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        end += line.len();
        if record.ends_with(line.as_bytes()) {
            record = Record::default();
            start = end;
        }
    }
    start
}
