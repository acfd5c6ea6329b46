//! Finds IPv4 addresses, and tells them from versions, section numbers and object identifiers.

use std::{net::Ipv4Addr, ops::Range};

use super::{
    boundary::{ends_word, starts_word},
    cue::Cues,
};

/// The address that starts at `start`.
pub(super) fn find(text: &str, field: &str, start: usize) -> Option<Range<usize>> {
    let (address, after) = read(&text[start..])?;
    let before = &text[..start];
    let is_longer = before.strip_suffix('.').is_some_and(|rest| !starts_word(rest))
        || after.strip_prefix('.').is_some_and(|rest| starts_with_digit(rest) || rest.starts_with('['));
    if !starts_word(before) || !ends_word(after) || is_longer || identifies_nobody(address) {
        return None;
    }
    let range = start..text.len() - after.len();
    let has_port = after.strip_prefix([':', '/']).is_some_and(starts_with_digit);
    if address.is_private() && !before.ends_with("==") || has_port || before.ends_with("//") {
        return Some(range);
    }
    let cues = Cues::read(field, before);
    // Versions, section numbers and object identifiers usually have small components.
    let is_small = match address.octets() {
        [..3, ..40, _, _] | [..10, ..40, ..40, _] => true,
        [..35, ..25, ..25, ..25] => ["// ", "# ", "* ", "§", "§ "].iter().any(|mark| before.ends_with(mark)),
        _ => false,
    };
    let is_resolver = matches!(address.octets(), [1, 1, 1, 1] | [8, 8, 8, 8] | [8, 8, 4, 4] | [9, 9, 9, 9]);
    let stands_alone = range.len() == text.len() || after.starts_with(" - ");
    let is_address = !is_small || is_resolver || stands_alone || cues.network || cues.preposition;
    (is_address && !cues.version && !is_written_as_version(before, after)).then_some(range)
}

fn read(text: &str) -> Option<(Ipv4Addr, &str)> {
    let mut rest = text;
    for octet in 0..4 {
        rest = if octet == 0 { rest } else { rest.strip_prefix('.')? };
        rest = &rest[rest.bytes().take(4).take_while(u8::is_ascii_digit).count()..];
    }
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// Returns whether the address is loopback, unspecified or a netmask, none of which identifies anyone.
pub(super) fn identifies_nobody(address: Ipv4Addr) -> bool {
    matches!(address.octets()[0], 0 | 127 | 255)
}

/// `pkg==1.2.3.4`, `pkg-1.2.3.4.tar.gz`, `Chrome/120.0.0.0` or `1.2.3.4-1ubuntu2`, but not a range of addresses.
fn is_written_as_version(before: &str, after: &str) -> bool {
    let is_named = before.strip_suffix('-').is_some_and(|rest| rest.ends_with(char::is_alphabetic));
    let is_product = before.strip_suffix('/').is_some_and(|rest| {
        let name = rest.bytes().rev().take(32).take_while(u8::is_ascii_alphabetic).count();
        rest[rest.len() - name..].starts_with(char::is_uppercase)
    });
    let has_revision = after
        .strip_prefix(['-', '+', '~'])
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphanumeric()) && read(rest).is_none());
    let is_required = ["==", ">=", "<=", "~=", "!="].iter().any(|operator| before.ends_with(operator));
    is_named || is_product || has_revision || is_required
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}
