//! Scans JSON one decoded string at a time, so that no finding can cross a quotation mark or split an escape.

use serde::de::IgnoredAny;

use crate::{
    Finding, Kind, merge,
    name::{self, Name},
    scan_plain, value,
};

/// How many times JSON inside a string is followed. Deeper strings are scanned as plain text.
const MAX_DEPTH: usize = 8;

/// Scans any text: by its structure if it is JSON or JSON Lines, and otherwise as plain text.
pub(crate) fn scan(text: &str, depth: usize) -> Vec<Finding> {
    merge(if depth < MAX_DEPTH && is_json(text) { scan_document(text, depth) } else { scan_plain(text) })
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

fn scan_document(text: &str, depth: usize) -> Vec<Finding> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let mut names = Names::default();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                let literal = Literal::read(text, at);
                at = literal.end + 1;
                let mut inside = scan(&literal.text, depth + 1);
                if text[at..].trim_start().starts_with(':') {
                    names.enter_key(&literal.text);
                } else if let Some(secret) =
                    names.take(&literal.text).and_then(|name| value::secret_in(name, &literal.text))
                {
                    inside.insert(0, Finding::new(secret, Kind::Secret));
                }
                found.extend(merge(inside).into_iter().map(|finding| literal.locate(finding)));
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|b| b.is_ascii_digit() || b"+-.eE".contains(b)).count();
                if names.take("") == Some(Name::Password) && at - start >= 4 {
                    found.push(Finding { range: start..at, kind: Kind::Secret, quote: "\"".into() });
                }
            }
            // An array inherits its key's name, as in `"Authorization": ["Bearer …"]`.
            b'[' => names.in_array = names.next.is_some(),
            b'{' | b'}' | b']' => names = Names::default(),
            b't' | b'f' | b'n' if !names.in_array => names.next = None,
            _ => {}
        }
    }
    found
}

/// Tracks the credential-like name, if any, that the next value belongs to.
#[derive(Default)]
struct Names {
    next: Option<Name>,
    in_array: bool,
    /// The next value is itself a name, as in `{"name": "DB_PASSWORD", "value": "…"}`.
    naming: bool,
    named: Option<Name>,
}

impl Names {
    fn enter_key(&mut self, key: &str) {
        self.next = if key.eq_ignore_ascii_case("value") { self.named } else { name::classify(key) };
        self.naming = key.eq_ignore_ascii_case("name") || key.eq_ignore_ascii_case("key");
    }

    fn take(&mut self, value: &str) -> Option<Name> {
        if self.in_array {
            // An array under `password` holds validation messages far more often than passwords.
            return self.next.map(|name| if name == Name::Password { Name::Key } else { name });
        }
        if std::mem::take(&mut self.naming) {
            self.named = name::classify(value);
        }
        let is_flag = value.starts_with("--") && value.bytes().all(name::is_name_byte);
        let name = std::mem::replace(&mut self.next, is_flag.then(|| name::classify(value)).flatten());
        name.filter(|_| !is_flag)
    }
}

/// A decoded string, and the way back to the document's offsets.
struct Literal {
    text: String,
    /// Pairs of offsets in `text` and in the document: at the start, and after each escape.
    anchors: Vec<(usize, usize)>,
    /// The offset of the closing quotation mark.
    end: usize,
}

impl Literal {
    /// `document` is valid JSON, and `start` follows an opening quotation mark.
    fn read(document: &str, start: usize) -> Self {
        let (mut text, mut anchors, mut at) = (String::new(), vec![(0, start)], start);
        while let Some(plain) = document[at..].bytes().position(|b| b == b'"' || b == b'\\') {
            text.push_str(&document[at..at + plain]);
            at += plain;
            let (character, length) = match document.as_bytes()[at..] {
                [b'\\', b'u', ..] => {
                    // The halves of a surrogate pair become two like characters, which no rule parts.
                    let unit = u32::from_str_radix(&document[at + 2..at + 6], 16).ok();
                    (unit.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER), 6)
                }
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                [b'\\', b'b', ..] => ('\u{8}', 2),
                [b'\\', b'f', ..] => ('\u{c}', 2),
                [b'\\', itself, ..] => (char::from(itself), 2),
                _ => break,
            };
            text.push(character);
            at += length;
            anchors.push((text.len(), at));
        }
        Self { text, anchors, end: at }
    }

    fn locate(&self, finding: Finding) -> Finding {
        let offset = |decoded: usize| {
            let (from, to) = self.anchors[self.anchors.partition_point(|&(from, _)| from <= decoded) - 1];
            to + decoded - from
        };
        Finding {
            range: offset(finding.range.start)..offset(finding.range.end),
            kind: finding.kind,
            quote: finding.quote.replace('\\', r"\\").replace('"', r#"\""#),
        }
    }
}
