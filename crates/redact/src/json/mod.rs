//! Scans JSON one decoded string at a time, so that no finding can cross a quotation mark or split an escape.

mod literal;
mod names;
mod object;

use std::ops::Range;

use serde::de::IgnoredAny;

use self::{literal::Literal, names::Names, object::Object};
use crate::{
    Finding, Kind, Policy,
    finding::merge,
    secret::{name::Name, value},
};

/// How many times JSON inside a string is followed. Deeper strings are scanned as plain text.
const MAX_DEPTH: usize = 8;

/// Scans any text: by its structure if it is JSON or JSON Lines, and otherwise as plain text.
pub(crate) fn scan(text: &str, policy: &Policy) -> Vec<Finding> {
    scan_at(0, text, None, policy)
}

/// Scans text that is `depth` levels inside JSON strings. `field` is set if `text` is a whole JSON string or number,
/// and is the key that best names it.
fn scan_at(depth: usize, text: &str, field: Option<&str>, policy: &Policy) -> Vec<Finding> {
    if depth < MAX_DEPTH && is_json(text) {
        merge(Document { text, depth, policy, names: Names::default(), open: Vec::new(), found: Vec::new() }.scan())
    } else {
        policy.scan_plain(text, field)
    }
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

struct Document<'a> {
    text: &'a str,
    depth: usize,
    policy: &'a Policy,
    names: Names,
    /// The objects that have begun and not ended, innermost last.
    open: Vec<Object<'a>>,
    found: Vec<Finding>,
}

impl<'a> Document<'a> {
    fn scan(mut self) -> Vec<Finding> {
        let bytes = self.text.as_bytes();
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'"' => {
                    let literal = Literal::read(self.text, at);
                    at = literal.end + 1;
                    if self.text[at..].trim_start().starts_with(':') {
                        self.key(literal)
                    } else {
                        self.string(&literal)
                    }
                }
                b'-' | b'0'..=b'9' => {
                    at += bytes[at..].iter().take_while(|b| b.is_ascii_digit() || b"+-.eE".contains(b)).count();
                    self.number(start..at);
                }
                b'[' => self.names.enter_array(),
                b'{' => {
                    self.names.enter_object();
                    self.open.push(Object::default());
                }
                b'}' => self.found.extend(self.open.pop().into_iter().flat_map(Object::tell_keys_apart)),
                b't' | b'f' | b'n' => self.names.skip(),
                _ => {}
            }
            if matches!(byte, b'}' | b']') {
                self.names = Names::default();
            }
        }
        self.found
    }

    fn key(&mut self, literal: Literal<'a>) {
        self.names.enter_key(&literal.text);
        let inside = scan_at(self.depth + 1, object::without_number(&literal.text), Some(""), self.policy);
        if let Some(object) = self.open.last_mut() {
            object.add_key(&literal, &inside);
        }
        self.found.extend(inside.into_iter().map(|finding| literal.locate(finding)));
    }

    fn string(&mut self, literal: &Literal) {
        let mut inside = scan_at(self.depth + 1, &literal.text, Some(object::field(&self.open)), self.policy);
        let secret = self.names.take(&literal.text).and_then(|name| value::secret_in(name, &literal.text));
        if let Some(secret) = secret.filter(|secret| self.policy.takes_secret(&literal.text[secret.clone()])) {
            inside.insert(0, Finding::new(secret, Kind::Secret));
        }
        self.found.extend(merge(inside).into_iter().map(|finding| literal.locate(finding)));
    }

    /// Scans a number. If it holds a finding, the whole number is replaced by a quoted marker.
    fn number(&mut self, range: Range<usize>) {
        let number = &self.text[range.clone()];
        let is_secret =
            matches!((self.names.take(""), number.len()), (Some(Name::Password), 4..) | (Some(Name::Key), 8..));
        let finding = if is_secret && self.policy.takes_secret(number) {
            Some(Finding::new(0..0, Kind::Secret))
        } else {
            self.policy.scan_plain(number, Some(object::field(&self.open))).into_iter().next()
        };
        self.found.extend(finding.map(|finding| Finding { range, ..finding }.quoted("\"")));
    }
}
