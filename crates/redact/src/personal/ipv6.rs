//! Finds IPv6 addresses, and tells them from paths in code, slices, times and fingerprints.

use std::{net::Ipv6Addr, ops::Range};

use memchr::memchr;

use super::{
    boundary::{ends_word, starts_word},
    ipv4,
};
use crate::{Finding, Kind};

/// The longest address, with a word before it and a port after it.
const MAX_RUN: usize = 64;

pub(super) fn scan(text: &str, found: &mut Vec<Finding>) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(colon) = memchr(b':', &bytes[at..]).map(|offset| at + offset) {
        let start = colon - bytes[at..colon].iter().rev().take_while(|b| b.is_ascii_hexdigit()).count();
        at = colon + bytes[colon..].iter().take_while(|b| b.is_ascii_hexdigit() || b":.".contains(b)).count();
        if (6..=MAX_RUN).contains(&(at - start)) {
            found.extend(address_in(text, start..at, colon).map(|range| Finding::new(range, Kind::Ip)));
        }
    }
}

/// Finds an address in `run`, which is hex digits, colons and dots. `run` can start with the end of a label, and end
/// with a port or punctuation.
fn address_in(text: &str, run: Range<usize>, first_colon: usize) -> Option<Range<usize>> {
    let whole = text[run.clone()].trim_end_matches('.');
    let end = run.start + whole.len();
    let without_port = whole.rfind([':', '.']).map_or(end, |at| run.start + at);
    let starts = (run.start..=first_colon + 1).filter(|&start| starts_word(&text[..start]));
    let mut ranges = starts.flat_map(|start| [start..end, start..without_port]);
    ranges.find(|range| {
        range.start < range.end && is_address(&text[..range.start], &text[range.clone()], &text[range.end..])
    })
}

fn is_address(before: &str, written: &str, after: &str) -> bool {
    let Ok(address) = written.parse::<Ipv6Addr>() else { return false };
    if !ends_word(after) || after.starts_with("::") || after.starts_with('(') || before.ends_with("::") {
        return false;
    }
    if let Some(mapped) = address.to_ipv4_mapped() {
        return !ipv4::identifies_nobody(mapped);
    }
    let groups = || written.split(':').filter(|group| !group.is_empty());
    if !written.contains(|c: char| c.is_ascii_digit()) && groups().count() < 4 || groups().all(|group| group.len() < 4)
    {
        return false;
    }
    // With so few groups it must start as a public, private or link-local address does, and not be a slice.
    let is_slice = before.strip_suffix('[').is_some_and(|rest| !starts_word(rest) || rest.ends_with([')', ']']));
    groups().count() >= 3 || (matches!(address.segments()[0], 0x2001..0x4000 | 0xfc00..) && !is_slice)
}
