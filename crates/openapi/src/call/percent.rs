//! Percent-encoding and checks that keep a value from escaping its part of a request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

/// All but RFC 3986's unreserved characters.
pub(super) const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The characters to encode under `allowReserved`. They still include `&`, `;`, `#` and `+`, which would end the value
/// or change it.
const RESERVED_ALLOWED: &AsciiSet = &COMPONENT
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b'=');

const LITERAL: &AsciiSet = &RESERVED_ALLOWED.remove(b'&').remove(b';').remove(b'+');

/// Percent-encodes one component of a URL. It allocates once, so that wiping the result leaves no copy of a secret.
pub fn encode_component(text: &str) -> String {
    let pieces = utf8_percent_encode(text, COMPONENT);
    let mut encoded = String::with_capacity(pieces.clone().map(str::len).sum());
    encoded.extend(pieces);
    encoded
}

/// Encodes the fixed text of a template, and keeps the escapes that it has already.
pub(crate) fn encode_literal(text: &str) -> String {
    encode_keeping_escapes(text, LITERAL)
}

/// Encodes a value under `allowReserved`, and keeps the escapes that it has already.
pub(super) fn encode_reserved(text: &str) -> String {
    encode_keeping_escapes(text, RESERVED_ALLOWED)
}

fn encode_keeping_escapes(text: &str, set: &'static AsciiSet) -> String {
    let mut encoded = String::new();
    for (index, piece) in text.split('%').enumerate() {
        if index > 0 {
            let is_escape = piece.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
            encoded += if is_escape { "%" } else { "%25" };
        }
        encoded.extend(utf8_percent_encode(piece, set));
    }
    encoded
}

/// Returns whether some server would see a `.` or `..` segment in this text. Proxies decode `%2F`, some twice, and Java
/// drops `;...`.
pub fn leaves_its_place(text: &str) -> bool {
    let once: Vec<u8> = percent_decode(text.as_bytes()).collect();
    let twice: Vec<u8> = percent_decode(&once).collect();
    let mut segments = twice.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| matches!(segment.split(|byte| *byte == b';').next(), Some(b"." | b"..")))
}

pub(super) fn fits_header(text: &str) -> bool {
    !text.contains(|letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}'))
}
