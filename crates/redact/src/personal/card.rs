//! Payment cards: 12 to 19 digits that pass the Luhn check. One random number in ten passes it, so more evidence is
//! needed.

use std::iter;

use super::{boundary::tail, digits::Digits, number::Number};

pub(super) fn is_card(number: &Number) -> bool {
    let Number { digits, cues, before, .. } = number;
    let count = digits.digits().len();
    if !(12..=19).contains(&count) || digits.plus || !is_grouped_as_card(digits) || !passes_luhn(digits.digits()) {
        return false;
    }
    let is_grouped = digits.shape().len() > 1;
    if is_grouped && digits.is_joined_by(b" ") && !cues.card && is_in_table(number) {
        return false;
    }
    if cues.card {
        return has_issuer(digits) || !(cues.other || is_time(digits) || digits.leading(4) == 0);
    }
    let in_prose =
        before.is_empty() || before.strip_suffix(' ').is_some_and(|rest| rest.ends_with(char::is_alphabetic));
    let is_usual = matches!(count, 15 | 16) && !before.ends_with(['/', '-']) && !continues_constants(before);
    has_issuer(digits) && (is_grouped || (!cues.other && (in_prose || is_usual)))
}

/// Returns whether the number is part of a table: more groups of digits are next to it, and are not a second card.
fn is_in_table(number: &Number) -> bool {
    let next = number.after.strip_prefix(' ').unwrap_or("");
    let is_group = next.bytes().take(5).take_while(u8::is_ascii_hexdigit).count() == 4;
    let mut second = iter::successors(Some(Digits::read(next)), Digits::shorter).filter(is_grouped_as_card);
    number.follows_number || (is_group && !second.any(|digits| has_issuer(&digits) && passes_luhn(digits.digits())))
}

/// Returns whether the number is the next item of a list in code, after a long number that is not a card.
fn continues_constants(before: &str) -> bool {
    let Some((earlier, gap)) = tail(before, 80).rsplit_once(',') else { return false };
    let earlier = earlier.trim_end_matches('"').as_bytes();
    let last = &earlier[earlier.len() - earlier.iter().rev().take_while(|b| b.is_ascii_digit()).count()..];
    let is_spaced = gap.starts_with(char::is_whitespace) && matches!(gap.trim_start(), "" | "\"");
    is_spaced && last.len() >= 14 && !passes_luhn(last)
}

fn is_grouped_as_card(digits: &Digits) -> bool {
    let is_printed_so = matches!(
        digits.shape(),
        [_] | [4, 6, 4 | 5] | [6, 13] | [4, 4, 4 | 5] | [4, 4, 4, 1..=7] | [4, 4, 4, 4, 1..=3]
    );
    is_printed_so && digits.is_joined_by(b" -.")
}

fn passes_luhn(digits: &[u8]) -> bool {
    let values = digits.iter().rev().map(|digit| u32::from(digit - b'0'));
    let sum: u32 =
        values.enumerate().map(|(i, value)| if i % 2 == 1 { value * 2 % 10 + value / 5 } else { value }).sum();
    sum.is_multiple_of(10)
}

/// Returns whether the digits could be a Unix time in milliseconds, microseconds or nanoseconds, from 2001 to 2033.
fn is_time(digits: &Digits) -> bool {
    matches!(digits.shape(), [13 | 16 | 19]) && digits.leading(1) == 1
}

/// Returns whether a card network issues numbers with this prefix and length.
fn has_issuer(digits: &Digits) -> bool {
    matches!(
        (digits.leading(4), digits.digits().len()),
        (4000..=4999, 13 | 16 | 19)                                  // Visa
            | (2221..=2720 | 5100..=5599, 16)                        // Mastercard
            | (3400..=3499 | 3700..=3799, 15)                        // American Express
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)     // Diners Club
            | (3500..=3599, 16 | 19) | (1800 | 2131, 15)             // JCB
            | (6011 | 6200..=6299 | 6440..=6599, 16 | 19)            // Discover, UnionPay
            | (2200..=2204 | 6000..=6099 | 8100..=8299, 16)          // Mir, RuPay
            | (5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 6761..=6763, _) // Maestro
            | (604 | 5600..=5899 | 6390, 12 | 16)                        // Maestro's wider ranges
    )
}
