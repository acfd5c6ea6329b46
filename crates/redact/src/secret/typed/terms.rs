//! Recognizes what is said about a password and has digits in it: a time, a length, or how it is stored.

use crate::{Pattern, compile};

const UNITS: &str = "char(?:acter)?s?|letters?|digits?|symbols?|words?|bits?|bytes?|days?|hours?|minutes?|months?|\
                     alphanumeric|zeichen|caract[eè]res|caratteri|tekens|символов";

/// A time of day, with or without its date, or a network address in groups.
static MOMENT: Pattern = Pattern::new(|| {
    let date = r"[0-9]{1,4}[/.-]?(?:[0-9]{1,2}|(?i-u:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))[/.-]?[0-9]{1,4}";
    let clock = r"[0-2]?[0-9]:[0-5][0-9](?::[0-6][0-9](?:[.,:][0-9]{1,9})?)?";
    let zone = r"(?:Z|[AaPp][Mm]|UTC|GMT|[A-Z]{1,3}T)?(?:[+-][0-9]{2}(?::?[0-9]{2})?)?";
    let time = format!(r"(?:(?:{date}[T_:@-])?{clock}|[0-9]{{8}}T[0-9]{{6}}(?:\.[0-9]{{1,9}})?){zone}");
    let address = r"[0-9A-Fa-f]{1,4}(?:::?[0-9A-Fa-f]{1,4}){3,7}";
    compile(&format!(r"^[\[(]?(?:{time}(?:[/-]{time})?|{address})[\])]?$"))
});

static DESCRIPTION: Pattern = Pattern::new(|| {
    let treated = "(?:en|de)(?:coded|crypted)|hashed|salted|signed|derived|wrapped|protected|based|generated|compliant";
    let method =
        r"(?:sha|md|aes|rsa|pbkdf|argon|base|utf)-?(?:[1258]|16|32|64|128|256|384|512|2048|4096)(?:id?|d|url)?";
    compile(&format!(
        r"^(?i:(?:[a-z0-9]{{1,12}}[/-]){{1,3}}(?:{treated})|{method}(?:-(?:gcm|cbc|hmac))?|[0-9]{{1,4}}(?:-[0-9]{{1,4}}|\+)?-?(?:{UNITS})(?:-long)?)$"
    ))
});

/// A number, a bound or a range, and then its unit.
static LENGTH: Pattern = Pattern::new(|| {
    compile(&format!(
        r"^(?i:(?:[<>]=?|~|min\.?|max\.?)?[0-9]{{1,4}}(?:(?:-|\.\.=?|~|-to-)[0-9]{{1,4}}|\+)? (?:ascii |printable |random )?(?:{UNITS}))(?:$|[^0-9A-Za-z])"
    ))
});

pub(super) fn is_moment(word: &str) -> bool {
    word.contains([':', 'T']) && word.contains(|c: char| c.is_ascii_digit()) && MOMENT.is_match(word)
}

/// Whether the value describes a password, as `base64-encoded` and `12-character` do.
pub(in crate::secret) fn is_description(value: &str) -> bool {
    DESCRIPTION.is_match(value)
}

/// Whether the text starts with a length, such as "8-64 characters".
pub(in crate::secret) fn starts_with_length(text: &str) -> bool {
    LENGTH.is_match(text)
}
