//! Credentials that have no name and are recognized by their position: in a URL, or after `Bearer`.

use memchr::{memchr, memchr_iter};
use regex::{Match, Regex};

use super::{cue::Cues, value};
use crate::{Finding, Kind, Pattern, compile};

/// User info runs to the last `@` before the path. The second form is a password with a character that should have
/// been encoded, such as `/`; it cannot start with a digit, which would make it a port.
static USER_INFO: Pattern = Pattern::new(|| {
    let plain = r"[\w.~%!$&*+=^|(){}\[\]:;@-]";
    let letter = r"(?u:[\u{c0}-\u{7ff}])";
    let careless =
        format!(r"[\w.%+@-]{{0,64}}:(?:[A-Za-z!$&*+^\#]|{letter})(?:[\w.~%!$&*+=^/?\#,-]|'\w|{letter}){{0,128}}");
    compile(&format!(r"(?-u):(?://|\\/\\/)({plain}+|{careless})@[\w\[${{/-]"))
});

/// Go's MySQL driver and Oracle's JDBC driver write user info with no `://`.
static DATA_SOURCE: Pattern = Pattern::new(|| {
    compile(
        r"(?-u)[\w.-]:([\w.~%!$&*+^\#-]{1,128})@(?:tcp|unix)\(|jdbc:oracle:\w{1,8}:\w{1,64}/([\w.%!$*+\#-]{1,128})@",
    )
});

static BEARER: Pattern = Pattern::new(|| compile(r"(?-u)Bearer ([\w~+/-]+(?:\.[\w~+/-]+)*=*)"));

pub(super) fn scan(text: &str, cues: &Cues, found: &mut Vec<Finding>) {
    let mut apply = |pattern: &Pattern, kind, is_secret: fn(&str) -> bool| {
        let values = groups(pattern, text).filter(|value| is_secret(value.as_str()));
        found.extend(values.map(|value| Finding::new(value.range(), kind)));
    };
    // These two patterns have no literal to skip ahead to, so they are tried only on a text that could match.
    if memchr(b'@', text.as_bytes()).is_some() {
        let follows = |mark, starts: &[&str]| {
            memchr_iter(mark, text.as_bytes()).any(|at| starts.iter().any(|start| text[at + 1..].starts_with(start)))
        };
        if follows(b':', &["//", r"\/"]) {
            apply(&USER_INFO, Kind::UrlCredential, holds_credential);
        }
        if follows(b'@', &["tcp(", "unix("]) || follows(b':', &["oracle:"]) {
            apply(&DATA_SOURCE, Kind::UrlCredential, |password| !value::is_placeholder(password));
        }
    }
    if cues.has_bearer {
        apply(&BEARER, Kind::Secret, value::is_random);
    }
}

/// Returns the first group that each match captures.
pub(super) fn groups<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Match<'a>> {
    pattern.captures_iter(text).filter_map(|captures| captures.iter().skip(1).flatten().next())
}

/// Returns whether a URL's user info holds a credential. A user's name alone, as in `ssh://git@host`, counts only if it
/// looks like a token.
fn holds_credential(user_info: &str) -> bool {
    if value::is_placeholder(user_info) && !user_info.starts_with(['$', '{']) {
        return false;
    }
    match user_info.split_once(':') {
        Some((user, password)) => value::is_random(user) || !value::is_placeholder(password),
        None => value::is_random(user_info),
    }
}
