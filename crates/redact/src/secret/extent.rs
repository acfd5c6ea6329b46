//! Finds where a value ends. No value stops inside an escape or runs past the string literal that holds it.

/// What follows a string in code. A quotation mark before one of these closes a string, and opens none.
pub(crate) const AFTER_STRING: [char; 9] = [' ', ',', ';', ':', ')', ']', '}', '+', '.'];

/// A value that starts with a quotation mark.
pub(crate) struct Quoted<'a> {
    /// The length of the opening mark, with any backslashes before it.
    pub opening: usize,
    pub content: &'a str,
    pub closed: bool,
}

/// Reads `"…"`, `'…'`, or `\"…\"` at any depth of escaping, up to the end of the line.
pub(crate) fn quoted(text: &str) -> Option<Quoted<'_>> {
    let bytes = text.as_bytes();
    let depth = bytes.iter().take_while(|&&b| b == b'\\').count();
    let mark = *bytes.get(depth).filter(|mark| matches!(mark, b'"' | b'\''))?;
    let opening = depth + 1;
    let until = |end: usize, closed| Some(Quoted { opening, content: &text[opening..end], closed });

    let mut backslashes = 0;
    for (at, &byte) in bytes.iter().enumerate().skip(opening) {
        // At this depth one backslash of the value is written as 2 * (depth + 1) of them.
        if byte == mark && backslashes % (2 * opening) == depth {
            return until(at - depth, true);
        }
        if matches!(byte, b'\n' | b'\r') || (byte == mark && backslashes < depth) {
            return until(at - backslashes, false);
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    until(text.len() - backslashes, false)
}

/// Reads an unquoted value up to white space, a quotation mark, an escape, a closing tag, one of `stops`, or a
/// bracket that it did not open. Text in a script written without spaces ends it too.
pub(crate) fn bare<'a>(text: &'a str, stops: &str) -> &'a str {
    let mut open = 0_usize;
    let mut ends = |at: usize, c: char| match c {
        '<' if text[at..].starts_with("</") => true,
        // An arrow in `f(a->b)` closes nothing.
        '>' if open > 0 && text[..at].ends_with('-') => false,
        '(' | '[' | '{' | '<' => {
            open += 1;
            false
        }
        ')' | ']' | '}' | '>' if open > 0 => {
            open -= 1;
            false
        }
        ')' | ']' | '}' | '>' | '"' | '\'' | '`' | '\\' => true,
        _ => c.is_whitespace() || c.is_control() || c >= '\u{2000}' || stops.contains(c),
    };
    let end = text.char_indices().find(|&(at, c)| ends(at, c)).map_or(text.len(), |(at, _)| at);
    text[..end].trim_end_matches([',', ';', '.'])
}
