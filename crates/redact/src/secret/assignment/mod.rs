//! Values given to credential-like names in env files, YAML, code, headers, URLs, command lines and prose.

mod read;

use super::{
    MAX_REREAD,
    cue::{self, Cues},
    name::{self, ENDINGS, Name, QUALIFIER},
};
use crate::{Finding, Kind, Pattern, compile};

/// The end of a name, and what joins it to a value, in lower case.
static ASSIGNMENT: Pattern = Pattern::new(|| {
    let closing = r#"(?:\\{0,15}["']\]?|\*\*|`)?"#;
    let annotation = r"(?:: ?&?(?:'static )?(?:str|string))?";
    let operator = r"[ \t]{0,40}(?::=|:-|=>|=|:(?:\*\*)?)";
    let value_field = r#"["']?\r?\n {1,40}value:|" value="#;
    let fallback = r#"["']?[\])]?(?: (?:\|\||\?\?|\?:|or) |\.(?:unwrap_or|orelse)\()"#;
    compile(&format!(
        r#"^(?-u)((?:{ENDINGS}){QUALIFIER})({value_field}|{fallback}|{closing}{annotation}{operator}|["'], ?|>| is:? | )[ \t]{{0,40}}"#
    ))
});

/// How a value is written, which says how far it runs and whether it could be code.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// `?name=value`
    Query,
    /// `Server=db;Name=value`
    Connection,
    /// `NAME=value`, `--name=value`, `<name>value</name>`, or a `name` field and then a `value` field
    Setting,
    /// `--name value` or `the name is value`
    Spoken,
    /// `name: value` or `name = value`
    Ambiguous,
    /// `("name", "value")`, or a fallback such as `env.NAME || "value"`
    Arguments,
}

struct Assignment<'a> {
    name: Name,
    syntax: Syntax,
    /// Whether the name is in capitals, like an environment variable's.
    is_variable: bool,
    /// The text before the name.
    before: &'a str,
    joint: &'a str,
    /// The text from the value on.
    rest: &'a str,
}

/// `lower` is `text` with its ASCII letters in lower case.
pub(super) fn scan(text: &str, lower: &str, cues: &Cues, found: &mut Vec<Finding>) {
    let mut from = 0;
    for &ending in &cues.endings {
        let Some(assignment) = (ending >= from).then(|| Assignment::at(text, lower, ending)).flatten() else {
            continue;
        };
        let start = text.len() - assignment.rest.len();
        from = start;
        let (read, secret) = assignment.read();
        if let Some(secret) = secret {
            let in_url = matches!(assignment.syntax, Syntax::Query | Syntax::Connection);
            let kind = if in_url { Kind::UrlCredential } else { Kind::Secret };
            let finding = Finding::new(start + secret.start..start + secret.end, kind);
            found.push(if secret.start == 0 && assignment.is_json_member() { finding.quoted("\"") } else { finding });
            from += secret.end;
        }
        if read > MAX_REREAD {
            from = start + read;
        }
    }
}

/// Returns where the first value starts that is given to a credential-like name, whether or not it is a secret.
pub(crate) fn first_value(text: &str) -> Option<usize> {
    let lower = text.to_ascii_lowercase();
    let first = cue::find(&lower).endings.into_iter().find_map(|ending| Assignment::at(text, &lower, ending))?;
    Some(text.len() - first.rest.len())
}

impl<'a> Assignment<'a> {
    /// Reads the assignment whose name has its last word at `ending`.
    fn at(text: &'a str, lower: &'a str, ending: usize) -> Option<Self> {
        let length = ASSIGNMENT.find(&lower[ending..])?.end();
        // Most matches are a word in a sentence, and asking for captures is slow.
        let (before, word) = name::split(lower[..ending + length].trim_end_matches([' ', '\t']));
        if before.len() <= ending && !word.starts_with('-') && !before.ends_with("env ") {
            return None;
        }
        let captures = ASSIGNMENT.captures(&lower[ending..])?;
        Self::new(&text[..ending + captures.get(1)?.end()], captures.get(2)?.as_str(), &text[ending + length..])
    }

    /// `head` is all the text up to the end of the name.
    fn new(head: &'a str, joint: &'a str, rest: &'a str) -> Option<Self> {
        let (mut before, mut spelling) = name::split(head);
        if before.ends_with('\\') {
            let escape =
                if spelling.starts_with("u00") { 5 } else { usize::from(spelling.starts_with(['n', 'r', 't'])) };
            (before, spelling) = head.split_at_checked(before.len() + escape)?;
        }
        let is_two_words = spelling.eq_ignore_ascii_case("key") && name::ends_with_key_owner(before);
        let is_verdict = spelling == "PASS" && joint == ":";
        let name = if is_two_words || is_verdict { Name::Doubtful } else { name::classify(spelling)? };
        let is_flag = spelling.starts_with('-');
        let syntax = match joint {
            "=" | ":" if rest.starts_with(['=', ':']) || before.ends_with("${") => return None,
            ":" if is_verdict && before.ends_with("--- ") => return None,
            ":-" if before.ends_with("${") => Syntax::Setting,
            "=" if ["?", "&", "&amp;", "#", r"\u0026"].iter().any(|mark| before.ends_with(mark)) => Syntax::Query,
            "=" if before.ends_with(';') => Syntax::Connection,
            "=" if is_flag || name::is_upper_case(spelling) => Syntax::Setting,
            ">" if before.ends_with('<') => Syntax::Setting,
            " " if is_flag && !rest.starts_with('-') => Syntax::Spoken,
            " " if before.ends_with("ENV ") && name::is_upper_case(spelling) => Syntax::Setting,
            " is " | " is: " => Syntax::Spoken,
            ">" | " " => return None,
            "\" value=" => Syntax::Setting,
            _ if joint.ends_with("value:") => {
                before.strip_suffix(['"', '\'']).unwrap_or(before).ends_with("name: ").then_some(Syntax::Setting)?
            }
            // A variant in `Label::Secret => "secret"`, or a type's name as a key.
            " =>" | "\":" if before.ends_with("::") => return None,
            _ if [",", "||", "?", " or ", "("].iter().any(|mark| joint.contains(mark)) => Syntax::Arguments,
            _ => Syntax::Ambiguous,
        };
        let name = if name == Name::Token && syntax == Syntax::Setting { Name::Key } else { name };
        Some(Self { name, syntax, is_variable: name::is_upper_case(spelling), before, joint, rest })
    }
}
