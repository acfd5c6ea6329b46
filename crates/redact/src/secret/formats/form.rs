//! The notation of `keys.txt`, and how one form is matched. Forms are not compiled to regular expressions, since
//! several hundred counted repetitions are slow to build and to search.

use std::ops::RangeInclusive;

const UUID: &str = "<hex 8>-<hex 4>-<hex 4>-<hex 4>-<hex 12>";

pub(super) struct Form {
    parts: Vec<Part>,
    /// The length of the shortest key.
    pub shortest: usize,
    /// Whether other data can have this form, so that a key must stand alone and look random.
    pub alone: bool,
}

enum Part {
    Text(Box<[u8]>),
    Run(Alphabet, RangeInclusive<usize>),
}

/// A bit for each ASCII character.
#[derive(Clone, Copy)]
struct Alphabet(u128);

impl Form {
    /// Returns a form for each choice among the alternatives in `notation`.
    pub fn parse(notation: &str, alone: bool) -> Vec<Self> {
        if let Some((before, rest)) = notation.split_once('{') {
            let (choices, after) = rest.split_once('}').expect("a form closes its braces");
            let each = choices.split(',').map(|choice| format!("{before}{choice}{after}"));
            return each.flat_map(|notation| Self::parse(&notation, alone)).collect();
        }
        let notation = notation.replace("<uuid>", UUID);
        let pieces = notation.split(['<', '>']).enumerate().filter(|(_, piece)| !piece.is_empty());
        let parts = Vec::from_iter(
            pieces.map(|(i, piece)| if i % 2 == 0 { Part::Text(piece.as_bytes().into()) } else { Part::run(piece) }),
        );
        // A form that could fail after an open run would make the search quadratic.
        let is_open = |part: &Part| *part.lengths().end() == usize::MAX;
        assert!(!parts.iter().rev().skip(1).any(is_open), "only the last run of {notation} can be open");
        vec![Self { shortest: parts.iter().map(|part| *part.lengths().start()).sum(), parts, alone }]
    }

    pub fn can_start_with(&self, byte: u8) -> bool {
        match &self.parts[0] {
            Part::Text(text) => text[0] == byte,
            Part::Run(alphabet, _) => alphabet.has(byte),
        }
    }

    /// The length of the text that every key starts with.
    pub fn prefix(&self) -> usize {
        if let Part::Text(text) = &self.parts[0] { text.len() } else { 0 }
    }

    /// Returns the length of the key that `text` starts with.
    pub fn length_in(&self, text: &[u8]) -> Option<usize> {
        let mut end = 0;
        for part in &self.parts {
            let rest = &text[end..];
            end += match part {
                Part::Text(own) => own.iter().eq(rest.iter().take(own.len())).then_some(own.len())?,
                Part::Run(alphabet, lengths) => {
                    let length = rest.iter().take(*lengths.end()).take_while(|&&byte| alphabet.has(byte)).count();
                    lengths.contains(&length).then_some(length)?
                }
            };
        }
        let is_open = self.parts.last().is_some_and(|last| *last.lengths().end() == usize::MAX);
        if !is_open && text.get(end).is_some_and(u8::is_ascii_alphanumeric) {
            return None;
        }
        // A full stop after a key belongs to the sentence.
        Some(end - text[self.shortest..end].iter().rev().take_while(|&&byte| byte == b'.').count())
    }
}

impl Part {
    fn run(notation: &str) -> Self {
        let (alphabet, lengths) = notation.split_once(' ').expect("a run has an alphabet and a length");
        let number = |digits: &str| digits.parse().expect("a run's length is a number");
        let lengths = match (lengths.strip_suffix('+'), lengths.split_once('-')) {
            (Some(least), _) => number(least)..=usize::MAX,
            (_, Some((least, most))) => number(least)..=number(most),
            _ => number(lengths)..=number(lengths),
        };
        Self::Run(Alphabet::parse(alphabet), lengths)
    }

    fn lengths(&self) -> RangeInclusive<usize> {
        match self {
            Self::Text(text) => text.len()..=text.len(),
            Self::Run(_, lengths) => lengths.clone(),
        }
    }
}

impl Alphabet {
    fn parse(notation: &str) -> Self {
        let name = notation.trim_end_matches(|c: char| c.is_ascii_punctuation());
        let span = |first: u8, last: u8| (1_u128 << (last + 1)) - (1 << first);
        let (digit, upper, lower) = (span(b'0', b'9'), span(b'A', b'Z'), span(b'a', b'z'));
        let (letters, marks) = match name {
            "digit" => (0, ""),
            "hex" => (span(b'a', b'f') | span(b'A', b'F'), ""),
            "upper" => (upper, ""),
            "lower" => (lower, ""),
            "alnum" => (upper | lower, ""),
            "word" => (upper | lower, "_"),
            "url" => (upper | lower, "_-"),
            "base64" => (upper | lower, "+/="),
            _ => panic!("no alphabet is named {name}"),
        };
        Self(marks.bytes().chain(notation[name.len()..].bytes()).fold(digit | letters, |bits, mark| bits | 1 << mark))
    }

    fn has(self, byte: u8) -> bool {
        byte.is_ascii() && self.0 >> byte & 1 == 1
    }
}
