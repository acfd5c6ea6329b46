//! Detects personal data. Each detection rule starts from a byte that is rare in prose, and reads a bounded distance
//! around it.

mod boundary;
mod card;
mod cue;
mod digits;
mod email;
mod iban;
mod ipv4;
mod ipv6;
mod number;
mod path;
mod phone;
mod ssn;

use crate::{Finding, Kind, kind::Kinds, policy::Roots};

/// Adds the findings of these kinds to `found`. `field` is set if `text` is a whole JSON value, and is its key.
pub(crate) fn scan(text: &str, field: Option<&str>, kinds: Kinds, roots: &Roots, found: &mut Vec<Finding>) {
    if kinds.has(Kind::Path) {
        path::scan(text, field.is_some(), roots, found);
    }
    if kinds.has(Kind::Email) {
        email::scan(text, found);
    }
    if kinds.has(Kind::Ip) {
        ipv6::scan(text, found);
    }
    if [Kind::Phone, Kind::Ip, Kind::Card, Kind::Iban, Kind::Ssn].into_iter().any(|kind| kinds.has(kind)) {
        number::scan(text, field.unwrap_or(""), kinds, found);
    }
}
