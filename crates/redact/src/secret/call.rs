//! Passwords that are the arguments of calls, as in `smtp.login("kim", "hunter2")`.

use memchr::memchr_iter;

use super::{MAX_REREAD, typed};
use crate::{Finding, Kind, Pattern, compile};

/// How the name of a call ends, in lower case, and which argument is its password, counted from 0.
const CALLS: [(&str, usize); 15] = [
    ("login", 1),
    ("logon", 1),
    ("signin", 1),
    ("sign_in", 1),
    ("authenticate", 1),
    ("auth", 1),
    ("authentication", 1),
    ("credential", 1),
    ("credentials", 1),
    ("andpassword", 1),
    ("getconnection", 2),
    ("mysqli_connect", 2),
    ("new pdo", 2),
    ("simple_bind_s", 1),
    ("password", 0),
];

/// A simple argument, and its text if it is a string.
static ARGUMENT: Pattern =
    Pattern::new(|| compile(r#"^(?-u) *(?:(?:Some\()?[bu]?(?:"([ !\#-~]*)"|'([ -&(-~]*)')|[\w.$]+ *,) *,?"#));

pub(super) fn scan(text: &str, lower: &str, found: &mut Vec<Finding>) {
    for bracket in memchr_iter(b'(', text.as_bytes()) {
        // A pair can be given by name, as in `auth=("kim", "hunter2")`.
        let head =
            ["=", " = "].iter().find_map(|sign| lower[..bracket].strip_suffix(sign)).unwrap_or(&lower[..bracket]);
        let Some(&(_, position)) =
            CALLS.iter().find(|(call, _)| head.as_bytes().last() == call.as_bytes().last() && head.ends_with(call))
        else {
            continue;
        };
        let near = &text[..text.floor_char_boundary(bracket + MAX_REREAD)];
        let mut at = bracket + 1;
        let mut arguments = std::iter::from_fn(|| {
            let (start, argument) = (at, ARGUMENT.captures(&near[at..])?);
            at += argument.get_match().end();
            Some(argument.get(1).or(argument.get(2)).map(|string| start + string.start()..start + string.end()))
        });
        let password =
            arguments.nth(position).flatten().filter(|password| typed::looks_chosen(&text[password.clone()]));
        found.extend(password.map(|password| Finding::new(password, Kind::Secret)));
    }
}
