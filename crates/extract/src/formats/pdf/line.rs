//! Finds the words of a line. A PDF need not hold spaces, so they are inferred from where the glyphs fall.
//!
//! Distances are in ems.

use unicode_normalization::UnicodeNormalization;

use super::right_to_left;
use crate::prose::{Gap, Script};

/// A gap over this is a space. It is wider than kerning, and narrower than the spaces of a tight line.
const WORD_GAP: f64 = 0.15;
/// The same, on a line that draws its spaces. A font that the file does not hold can leave wide gaps inside words.
const GAP_BESIDE_SPACES: f64 = 0.24;
/// Two letters this close are in one word, even if a space is drawn between them.
const TOUCHING: f64 = 0.02;
/// A step backwards of more than this is a space. An accent steps back over its letter, but never this far.
const OVERLAP: f64 = 2.0;
/// Letters that are all further apart than the first of these, and no further than the second, are a spaced-out word.
const TRACKING: std::ops::RangeInclusive<f64> = 0.06..=0.7;
/// The fewest letters that show such spacing.
const TRACKED_LETTERS: usize = 4;
/// Accents that old fonts draw as glyphs of their own, and the combining marks that they stand for.
const ACCENTS: [&str; 2] =
    ["`´ˆ˜¯˘˙¨˚˝ˇ¸˛", "\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30a}\u{30b}\u{30c}\u{327}\u{328}"];

/// A glyph, placed along its line.
pub struct Mark {
    pub text: String,
    pub start: f64,
    pub end: f64,
    /// The height of its baseline.
    pub y: f64,
    pub size: f64,
}

/// A stretch of a line that stands at one height.
pub struct Piece {
    pub gap: Gap,
    pub script: Script,
    pub text: String,
}

impl Piece {
    pub fn plain(text: String) -> Self {
        Self { gap: Gap::None, script: Script::Normal, text }
    }
}

impl Mark {
    pub fn is_space(&self) -> bool {
        !self.text.is_empty() && self.text.trim().is_empty()
    }

    pub fn middle(&self) -> f64 {
        self.start.midpoint(self.end)
    }
}

pub fn pieces(marks: Vec<Mark>) -> Vec<Piece> {
    let marks = merged(marks);
    let marks =
        if right_to_left::is_in(&marks) { right_to_left::in_reading_order(marks, spaced) } else { spaced(marks) };
    let mut pieces: Vec<Piece> = Vec::new();
    // The last glyph of this word that stands on the baseline.
    let mut base: Option<&Mark> = None;
    for mark in &marks {
        let (gap, script) =
            base.filter(|_| !mark.is_space()).map_or((Gap::None, Script::Normal), |base| stance(base, mark));
        if script == Script::Normal && mark.end > mark.start || mark.is_space() {
            base = Some(mark).filter(|mark| !mark.is_space());
        }
        match pieces.last_mut() {
            Some(last) if last.script == script && gap == Gap::None => last.text.push_str(&mark.text),
            _ => pieces.push(Piece { gap, script, text: mark.text.clone() }),
        }
    }
    pieces.iter_mut().for_each(|piece| piece.text = usual(&piece.text));
    while pieces.pop_if(|last| last.text.trim().is_empty()).is_some() {}
    pieces.last_mut().into_iter().for_each(|last| last.text.truncate(last.text.trim_end().len()));
    pieces
}

/// Returns how a glyph stands against the one before it in its word.
fn stance(base: &Mark, mark: &Mark) -> (Gap, Script) {
    let rise = (mark.y - base.y) / base.size.max(mark.size);
    let is_smaller = mark.size < 0.9 * base.size;
    // A vowel sign is placed over or under its letter.
    if mark.text.starts_with(unicode_normalization::char::is_combining_mark) || mark.text.is_empty() {
        (Gap::None, Script::Normal)
    } else if rise > 0.15 && is_smaller || rise > 0.25 && mark.text.starts_with(char::is_numeric) {
        (Gap::None, Script::Raised)
    } else if rise < -0.05 && is_smaller {
        (Gap::None, Script::Lowered)
    } else if rise < -0.15 && base.size < 0.9 * mark.size && base.text.ends_with(char::is_numeric) {
        // The word comes after a note's number.
        (Gap::Apart, Script::Normal)
    } else {
        (Gap::None, Script::Normal)
    }
}

/// Spells out ligatures such as "fi" and the joined forms of Arabic letters, which nobody types into a search.
fn usual(text: &str) -> String {
    let mut usual = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' | '\u{2f00}'..='\u{2fd5}' => usual.extend(letter.nfkc()),
            _ => usual.push(letter),
        }
    }
    usual.nfc().collect()
}

/// Drops a glyph that is drawn over its twin to look bold, and a space that takes no room. Puts an accent on the letter
/// under it.
fn merged(marks: Vec<Mark>) -> Vec<Mark> {
    let accent = |mark: &Mark, letter: &Mark| {
        let is_over =
            letter.text.starts_with(char::is_alphabetic) && (letter.start..letter.end).contains(&mark.middle());
        let index = ACCENTS[0].chars().position(|accent| is_over && mark.text.chars().eq([accent]))?;
        Some(format!("{}{}", letter.text.replace('ı', "i"), ACCENTS[1].chars().nth(index)?))
    };
    let mut merged: Vec<Mark> = Vec::with_capacity(marks.len());
    for mark in marks {
        if let [.., letter, space] = merged.as_slice()
            && space.is_space()
            && !letter.is_space()
            && (mark.start - letter.end).abs() < TOUCHING * mark.size
            && !mark.is_space()
        {
            merged.pop();
        }
        let Some(last) = merged.last_mut() else {
            merged.push(mark);
            continue;
        };
        let is_near = (mark.start - last.start).abs().max((mark.y - last.y).abs()) < 0.2 * (last.end - last.start);
        if let Some(text) = accent(last, &mark) {
            *last = Mark { text, ..mark };
        } else if let Some(text) = accent(&mark, last) {
            last.text = text;
        } else if !is_near || last.text != mark.text {
            merged.push(mark);
        }
    }
    merged
}

/// Puts a space in each gap between words.
fn spaced(marks: Vec<Mark>) -> Vec<Mark> {
    // The gap before each glyph, or none where there is a space already. A vowel sign can end before its letter does.
    let mut gaps = vec![None; marks.len() + 1];
    let mut reached = f64::NEG_INFINITY;
    for (at, [last, mark]) in (1..).zip(marks.array_windows()) {
        reached = if last.end - last.start > 0.0 || reached.is_infinite() { last.end } else { reached.max(last.end) };
        let gap = (mark.start - reached) / last.size.max(mark.size);
        gaps[at] = Some(gap).filter(|_| !last.is_space() && !mark.is_space());
    }
    let is_loose = |at: &usize| gaps[*at..=at + 1].iter().flatten().all(|gap| gap >= TRACKING.start());
    let mut tracking = vec![0.0; marks.len()];
    let all = Vec::from_iter(0..marks.len());
    for stretch in all.chunk_by(|one, next| is_loose(one) && is_loose(next)).filter(|stretch| stretch.len() > 1) {
        let count = |test: fn(char) -> bool| stretch.iter().filter(|at| marks[**at].text.starts_with(test)).count();
        let mut inner = Vec::from_iter(stretch[1..].iter().filter_map(|at| gaps[*at]));
        inner.sort_by(f64::total_cmp);
        let letters = count(char::is_alphabetic);
        if let Some(usual) = inner.get(inner.len().saturating_sub(1) / 2).filter(|usual| TRACKING.contains(usual))
            && letters >= TRACKED_LETTERS.max(count(|letter| !letter.is_whitespace()) * 3 / 5 + 1)
        {
            stretch[1..].iter().for_each(|at| tracking[*at] = *usual);
        }
    }
    let inner = marks.get(1..marks.len().saturating_sub(1)).unwrap_or_default();
    let word_gap = if inner.iter().filter(|mark| mark.is_space()).count() > 1 { GAP_BESIDE_SPACES } else { WORD_GAP };
    let mut spaced = Vec::with_capacity(marks.len());
    for ((mark, gap), tracking) in marks.into_iter().zip(gaps).zip(tracking) {
        if gap.is_some_and(|gap| !(-OVERLAP..=word_gap.max(WORD_GAP + tracking)).contains(&gap)) {
            spaced.push(Mark { text: " ".into(), end: mark.start, ..mark });
        }
        spaced.push(mark);
    }
    spaced
}
