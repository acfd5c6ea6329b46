//! Reads JSON's escapes as the characters that they stand for.

/// JSON as a person reads it: `\u00e4` is `ä`, and `\n` ends a line.
pub struct Unescaped<'a> {
    pub text: String,
    source: &'a str,
    /// The last offset that was asked for, in `text` and in `source`.
    reached: (usize, usize),
}

impl<'a> Unescaped<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { text: letters(source).map(|(letter, _)| letter).collect(), source, reached: (0, 0) }
    }

    /// Maps an offset in the text to one in the JSON. Each call's offset must be at least the last one's.
    pub fn source_offset(&mut self, offset: usize) -> usize {
        let mut letters = letters(&self.source[self.reached.1..]);
        while self.reached.0 < offset
            && let Some((letter, length)) = letters.next()
        {
            self.reached = (self.reached.0 + letter.len_utf8(), self.reached.1 + length);
        }
        self.reached.1
    }
}

/// Returns each character, with the number of bytes that spell it.
fn letters(mut rest: &str) -> impl Iterator<Item = (char, usize)> {
    std::iter::from_fn(move || {
        let plain = rest.chars().next()?;
        let (letter, length) = escape(rest).unwrap_or((plain, plain.len_utf8()));
        rest = &rest[length..];
        Some((letter, length))
    })
}

fn escape(text: &str) -> Option<(char, usize)> {
    // A character past U+FFFF takes two escapes.
    let parsed = |length: usize| Some((serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?, length));
    text.starts_with('\\')
        .then(|| [2, 6, 12].into_iter().skip(usize::from(text.starts_with("\\u"))).find_map(parsed))?
}
