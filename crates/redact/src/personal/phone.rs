//! Finds phone numbers. The less a number looks like one, the stronger the cues around it must be.

use super::{digits::Digits, number::Number};

pub(super) fn is_phone(number: &Number, has_extension: bool) -> bool {
    let Number { digits, cues, .. } = number;
    let count = digits.digits().len();
    if count > 15
        || digits.leading(7) == 0
        || is_date(digits)
        || (is_dotted_otherwise(digits) && !(digits.plus && cues.phone))
    {
        return false;
    }
    if digits.plus {
        return is_international(digits) || (cues.phone && !number.precedes_number);
    }
    if cues.other || cues.version {
        return false;
    }
    let stands_alone = !number.follows_number && !number.precedes_number;
    if is_north_american(digits) && (stands_alone || !digits.is_joined_by(b" ")) {
        return true;
    }
    // Later groups of one digit suggest a list, not a phone number.
    if !stands_alone || digits.shape().iter().skip(2).any(|&length| length == 1) {
        return false;
    }
    if cues.phone_label || (cues.phone && (count >= 10 || digits.shape().len() > 1)) {
        return !is_time(digits);
    }
    let most = if digits.leading(2) == 0 { 15 } else { 13 };
    let has_slash = digits.joints().any(|joint| joint == b'/');
    let follows_area_code = digits.shape().len() > 2 && digits.joints().skip(1).all(|joint| joint != b'/');
    if count > most
        || (has_slash && !(cues.calling && follows_area_code))
        || starts_address(number)
        || is_quantity(number)
    {
        return false;
    }
    match digits.shape() {
        // A constant such as `RING_SIZE = 2147483648`.
        [_] if number.before.ends_with("= ") => false,
        [8 | 9] => cues.calling && cues.preposition,
        [_] => (cues.calling || has_extension) && matches!(count, 10 | 11) && !is_time(digits),
        _ if cues.calling => !is_range(digits) || count == 7,
        _ => is_national(digits) || (cues.preposition && has_irregular_groups(digits)),
    }
}

/// The length of the extension that `after` starts with, as in `x204` or ` ext. 204`.
pub(super) fn extension(after: &str) -> usize {
    let rest = after.strip_prefix(", ").or_else(|| after.strip_prefix(' ')).unwrap_or(after);
    let labels = ["x", "ext. ", "ext.", "ext ", "ext", "Ext. ", "Ext ", "extension "];
    let numbers = labels.iter().filter_map(|label| rest.strip_prefix(label));
    let mut lengths = numbers.map(|number| (number, number.bytes().take(7).take_while(u8::is_ascii_digit).count()));
    lengths
        .find(|(_, length)| (1..=6).contains(length))
        .map_or(0, |(number, length)| after.len() - number.len() + length)
}

/// Returns whether the number has a country code that is in use, and a length that the code allows.
fn is_international(digits: &Digits) -> bool {
    let count = digits.digits().len();
    let lengths = match digits.leading(3) {
        // A North American number is often written without its area code.
        100..=199 if digits.shape() == [1, 3, 4] => 8..=8,
        100..=199 | 700..=799 => 11..=11,
        0..=99 | 210 | 214 | 215 | 217 | 219 | 280..=289 | 292..=296 | 422 | 424..=429 => return false,
        801..=807 | 830..=839 | 890..=899 | 999 => return false,
        430..=439 | 490..=499 | 620..=629 => 9..=15,
        _ if digits.shape().len() == 1 => 10..=13,
        _ => 9..=14,
    };
    lengths.contains(&count) && !is_round(digits)
}

/// `415-555-0100`, `(415) 555 0100` or `1.415.555.0100`.
fn is_north_american(digits: &Digits) -> bool {
    let area = match digits.shape() {
        [3, 3, 4] => 0,
        [1, 3, 3, 4] if digits.leading(1) == 1 => 1,
        [3, 3, 3, 4] if digits.leading(3) == 1 => 3,
        _ => return false,
    };
    let is_punctuated = digits.bracketed().is_some() || digits.is_joined_by(b"-.");
    is_punctuated || (digits.digits()[area] >= b'2' && !is_round(digits) && digits.joints().all(|joint| joint != b'/'))
}

/// Returns whether the number is in a national format: with an area code in brackets, or the zero that most countries
/// dial first.
fn is_national(digits: &Digits) -> bool {
    let count = digits.digits().len();
    let shape = digits.shape();
    // A trunk prefix, then the area code: `8 (495) 123-45-67`.
    if digits.bracketed() == Some(1) && shape[0] == 1 {
        return count == 11 && shape[1] == 3 && shape.len() >= 4;
    }
    if digits.bracketed() == Some(0) {
        return count >= 8 && (2..=5).contains(&shape[0]) && !is_year(digits.leading(shape[0].into()));
    }
    let is_long_enough = count >= if shape.len() == 2 { 10 } else { 9 };
    let is_dialled = matches!(digits.leading(2), 1..=9) || (matches!(digits.leading(3), 1..=9) && count >= 11);
    // Groups of one size are a dump of bytes or code points, but for the five pairs of a French number.
    let small_pairs = digits.digits().iter().step_by(2).filter(|&&digit| digit == b'0').count();
    let is_bytes = shape.iter().all(|&length| length == 2) && (shape.len() != 5 || small_pairs > 3);
    let is_bytes = is_bytes || (shape == [4, 4, 4] && digits.is_joined_by(b" "));
    is_dialled && is_long_enough && (2..=5).contains(&shape[0]) && shape[1..].iter().all(|&n| n >= 2) && !is_bytes
}

fn has_irregular_groups(digits: &Digits) -> bool {
    let shape = digits.shape();
    shape.len() >= 3 && digits.digits().len() >= 8 && shape.iter().all(|n| (2..=4).contains(n)) && shape[1..] != [3, 3]
}

/// Returns whether the digits are a date, alone or followed by more digits.
fn is_date(digits: &Digits) -> bool {
    let value = |from: usize, length: u8| {
        let digits = digits.digits()[from..from + usize::from(length)].iter();
        digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
    };
    let is_day = |a: u32, b: u32| (1..=12).contains(&a.min(b)) && a.max(b) <= 31;
    match *digits.shape() {
        [4, 2, 2] if digits.is_joined_by(b"-") && value(4, 2) <= 12 => is_day(value(4, 2), value(6, 2)),
        [4, a @ 1..=2, b @ 1..=2, ..] => is_year(value(0, 4)) && is_day(value(4, a), value(4 + usize::from(a), b)),
        [a @ 1..=2, b @ 1..=2, 4, ..] => {
            is_year(value(usize::from(a + b), 4)) && is_day(value(0, a), value(a.into(), b))
        }
        [4, 4] => is_year(value(0, 4)) && is_year(value(4, 4)),
        [8 | 14, ..] => !digits.plus && is_year(value(0, 4)) && is_day(value(4, 2), value(6, 2)),
        _ => false,
    }
}

fn is_year(number: u32) -> bool {
    (1900..2100).contains(&number)
}

/// Returns whether the digits could be a Unix time in seconds or milliseconds.
fn is_time(digits: &Digits) -> bool {
    matches!(digits.shape(), [10 | 13]) && digits.leading(1) == 1
}

/// Returns whether the dots suggest a fraction, a version or an IP address, or several of those.
fn is_dotted_otherwise(digits: &Digits) -> bool {
    let dots = digits.joints().filter(|&joint| joint == b'.').count();
    let shape = digits.shape();
    let is_mixed = dots + 1 < shape.len() && digits.bracketed().is_none() && !digits.plus;
    let is_address = dots == 3 && shape.len() == 4 && shape.iter().all(|&length| length <= 3) && shape != [2; 4];
    let is_address = is_address && !digits.plus;
    dots > 0
        && (dots == 1 && digits.bracketed().is_none()
            || is_mixed
            || is_address
            || shape[1..].contains(&1) && !digits.plus)
}

/// Returns whether the digits look like a range, such as `1000-2000`.
fn is_range(digits: &Digits) -> bool {
    digits.shape().len() == 2 && digits.is_joined_by(b"-") && digits.digits().ends_with(b"0")
}

fn is_round(digits: &Digits) -> bool {
    digits.digits().ends_with(b"00000")
}

/// Returns whether the number is a quantity: grouped in thousands, like `1 250 000`, or followed by a unit.
fn is_quantity(number: &Number) -> bool {
    let units = ["bytes", "ms", "ns", "times", "rows", "items", "tokens", "€", "EUR", "USD", "km"];
    let has_unit = number.after.strip_prefix(' ').is_some_and(|rest| units.iter().any(|unit| rest.starts_with(unit)));
    let shape = number.digits.shape();
    let in_thousands = shape.len() > 1 && shape[1..].iter().all(|&length| length == 3) && number.digits.leading(1) != 0;
    has_unit || (in_thousands && (shape[0] == 1 || number.digits.digits().ends_with(b"000")))
}

/// Returns whether the digits start a postal address: a building's and a house's number, then the name of a street.
fn starts_address(number: &Number) -> bool {
    let mut name = number.after.chars();
    let is_name = name.next() == Some(' ')
        && name.next().is_some_and(char::is_uppercase)
        && name.next().is_some_and(char::is_lowercase);
    is_name && matches!(number.digits.shape(), [_, ..=4]) && number.digits.is_joined_by(b" ")
}
