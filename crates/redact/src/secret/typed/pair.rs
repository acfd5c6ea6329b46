//! Finds the password in a pair with its user, as in "login: admin / hunter2".

use std::ops::Range;

use super::{generated::is_generated, label::Label, lead::ends_clause, shape::Shape, written};
use crate::{Pattern, compile, secret::name::Name};

/// What lies between the label and the password.
static USER: Pattern = Pattern::new(|| compile(r"^(?-u)\*{0,2}:\*{0,2}[ \t]{1,8}`?[A-Za-z][\w.@+-]{0,63}`? / "));
/// The labels that can name a pair, besides the words for a password and those that name nothing else.
const LABELS: [&str; 3] = ["creds", "credentials", "pass"];

pub(super) fn secret(text: &str, label: &Label) -> Option<Range<usize>> {
    let after = &text[label.range.end..];
    let is_listed = || LABELS.iter().any(|word| word.eq_ignore_ascii_case(&text[label.range.clone()]));
    if !after.starts_with([':', '*']) || !(matches!(label.name, Name::Password | Name::Parameter) || is_listed()) {
        return None;
    }
    let written = written::read(text, label.range.end + USER.find(after)?.end(), "");
    let shape = if is_generated(written.value) { Shape::Scrambled } else { Shape::of(written.value) };
    let is_secret = shape == Shape::Scrambled || (shape == Shape::Chosen && ends_clause(&text[written.end..], false));
    is_secret.then(|| written.whole(text))
}
