//! A view is a text with one more layer of escape sequences decoded. It records where in the original text each of its
//! bytes came from.

use zeroize::Zeroizing;

/// The length of the longest escapes, which are `&#x0010FFFF;` and a surrogate pair.
const LONGEST_ESCAPE: usize = 12;

/// A byte that no secret holds, so putting it in a view ends any match.
const BREAK: u8 = 1;

pub struct View {
    pub bytes: Zeroizing<Vec<u8>>,
    /// For each byte of the view, the offset in the original text at which its encoded form starts. One extra item
    /// gives the offset at which the view stops.
    pub starts: Vec<u32>,
    /// For each byte of the view, the offset in the original text at which its encoded form ends. Ignored bytes after
    /// it, such as a line break in base64, are not counted.
    pub ends: Vec<u32>,
}

enum Escape {
    /// A decoded byte, and the length of the escape sequence that encoded it.
    Byte(u8, usize),
    Letter(char, usize),
    /// This many bytes that stand for nothing, such as a line break in base64.
    Filler(usize),
    /// The text ends with what could be the start of an escape sequence.
    Unfinished,
    None,
}

/// Maps the bytes that differ between encodings to one byte: upper and lower case, base64's two alphabets, and the `+`
/// that a form uses for a space.
fn fold(byte: u8) -> u8 {
    match byte {
        b'-' | b' ' => b'+',
        b'_' => b'/',
        _ => byte.to_ascii_lowercase(),
    }
}

impl View {
    pub fn of(text: &[u8]) -> Self {
        Self {
            bytes: Zeroizing::new(text.iter().copied().map(fold).collect()),
            starts: (0..=text.len() as u32).collect(),
            ends: (1..=text.len() as u32).collect(),
        }
    }

    /// Undoes one layer of escapes, or returns `None` if there is none. Unless the text `is_whole`, the view stops
    /// before an unfinished escape.
    pub fn unescaped(&self, is_whole: bool) -> Option<Self> {
        let may_escape = |byte: &u8| matches!(byte, b'%' | b'\\' | b'&' | b'\n' | b'\r' | 0);
        self.bytes.iter().find(|byte| may_escape(byte))?;
        let mut bytes = Zeroizing::new(Vec::with_capacity(self.bytes.len()));
        let mut starts = Vec::with_capacity(self.starts.len());
        let mut ends = Vec::with_capacity(self.ends.len());
        let mut at = 0;
        let mut after_filler = 0;
        while let Some(first) = self.bytes.get(at) {
            let mut letter = [*first, 0, 0, 0];
            let (meant, spelled) = match if may_escape(first) { escape(&self.bytes[at..]) } else { Escape::None } {
                Escape::Unfinished if !is_whole => break,
                Escape::Unfinished | Escape::None => (1, 1),
                // Two fillers in a row, such as two line breaks, end any match. So the blank line that ends a
                // server-sent event is never held back, and the amount that is held back is bounded.
                Escape::Filler(length) if at > 0 && at == after_filler => {
                    letter[0] = BREAK;
                    after_filler += length;
                    (1, length)
                }
                Escape::Filler(length) => {
                    after_filler = at + length;
                    (0, length)
                }
                Escape::Letter(meant, length) => (meant.encode_utf8(&mut letter).len(), length),
                Escape::Byte(byte, length) => {
                    letter[0] = byte;
                    (1, length)
                }
            };
            bytes.extend(letter[..meant].iter().copied().map(fold));
            starts.extend(std::iter::repeat_n(self.starts[at], meant));
            at += spelled;
            ends.extend(std::iter::repeat_n(self.ends[at - 1], meant));
        }
        starts.push(self.starts[at]);
        (bytes != self.bytes).then_some(Self { bytes, starts, ends })
    }
}

/// Reads the escape at the start of `text`, whose bytes must have passed `fold`.
fn escape(text: &[u8]) -> Escape {
    let text = &text[..text.len().min(LONGEST_ESCAPE)];
    let byte =
        |start| hexadecimal(text, start, 2).map_or_else(|other| other, |byte| Escape::Byte(byte as u8, start + 2));
    match text {
        // Base64 is often wrapped, and UTF-16 has a zero beside each ASCII letter.
        [b'\r', b'\n', ..] => Escape::Filler(2),
        [b'\n' | b'\r' | 0, ..] => Escape::Filler(1),
        [b'%', ..] => byte(1),
        [b'\\'] => Escape::Unfinished,
        [b'\\', b'x', ..] => byte(2),
        [b'\\', b'u', ..] => unicode(text).unwrap_or_else(|other| other),
        [b'\\', b'n', ..] => Escape::Byte(b'\n', 2),
        [b'\\', b'r', ..] => Escape::Byte(b'\r', 2),
        [b'\\', quoted, ..] if quoted.is_ascii_punctuation() => Escape::Byte(*quoted, 2),
        [b'&', name @ ..] => match name.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'#') {
            Some(end) if name[end] == b';' => {
                entity(&name[..end]).map_or(Escape::None, |letter| Escape::Letter(letter, end + 2))
            }
            None if text.len() < LONGEST_ESCAPE => Escape::Unfinished,
            _ => Escape::None,
        },
        _ => Escape::None,
    }
}

fn hexadecimal(text: &[u8], start: usize, digits: usize) -> Result<u32, Escape> {
    (start..start + digits).try_fold(0, |number, at| {
        let digit = char::from(*text.get(at).ok_or(Escape::Unfinished)?).to_digit(16);
        Ok(number * 16 + digit.ok_or(Escape::None)?)
    })
}

fn unicode(text: &[u8]) -> Result<Escape, Escape> {
    let first = hexadecimal(text, 2, 4)?;
    if let Some(letter) = char::from_u32(first) {
        return Ok(Escape::Letter(letter, 6));
    }
    if !br"\u".starts_with(&text[6..text.len().min(8)]) {
        return Err(Escape::None);
    }
    let pair = char::decode_utf16([first, hexadecimal(text, 8, 4)?].map(|unit| unit as u16)).next();
    Ok(Escape::Letter(pair.and_then(Result::ok).ok_or(Escape::None)?, 12))
}

/// Returns the character that an HTML or XML entity stands for.
fn entity(name: &[u8]) -> Option<char> {
    let numbered = |digits, radix| char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?);
    match name {
        [b'#', b'x', digits @ ..] => numbered(digits, 16),
        [b'#', digits @ ..] => numbered(digits, 10),
        b"amp" => Some('&'),
        b"lt" => Some('<'),
        b"gt" => Some('>'),
        b"quot" => Some('"'),
        b"apos" => Some('\''),
        _ => None,
    }
}
