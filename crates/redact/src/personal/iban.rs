//! International bank account numbers: a country's own length, and the ISO 7064 check.

use std::ops::Range;

use super::{
    boundary::{ends_word, starts_word},
    digits::joint_of,
};

/// Each length, and the countries that use it.
const LENGTHS: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "AX DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST"),
    (26, "DZ IR IS TR"),
    (27, "BI DJ FR GR IT MC MR SM"),
    (28, "AL AZ BY CY DO GT HN HU LB MA NI PL SV"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// The IBAN whose check digits start at `first`, in either case, whole or in groups.
pub(super) fn find(text: &str, first: usize) -> Option<Range<usize>> {
    let start = first.checked_sub(2)?;
    let &[a, b, _, b'0'..=b'9', ..] = &text.as_bytes()[start..] else { return None };
    if !a.is_ascii_alphabetic() || !b.is_ascii_alphabetic() || !starts_word(&text[..start]) {
        return None;
    }
    let is_country = |code: &str| code.eq_ignore_ascii_case(&text[start..first]);
    let &(length, _) = LENGTHS.iter().find(|(_, countries)| countries.split(' ').any(is_country))?;

    let mut values = Vec::with_capacity(length);
    let mut end = start;
    let mut characters = text[start..].chars();
    while values.len() < length {
        let mut next = characters.next()?;
        if matches!(joint_of(next), Some(b' ' | b'-')) {
            next = characters.next()?;
        }
        values.push(next.to_digit(36)?);
        end = text.len() - characters.as_str().len();
    }
    // A UUID can start like an IBAN, and its first group has eight characters.
    let is_uuid =
        text[start..end].find('-') == Some(8) || text[..start].ends_with('-') && text[start..end].contains('-');
    values.rotate_left(4);
    let remainder = values.iter().fold(0, |rest, &value| (rest * if value < 10 { 10 } else { 100 } + value) % 97);
    (remainder == 1 && ends_word(&text[end..]) && !is_uuid).then_some(start..end)
}
