//! Puts a line of Arabic or Hebrew in the order that it is read. A PDF has only the places of its glyphs.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

use super::line::Mark;

pub fn is_in(marks: &[Mark]) -> bool {
    marks.iter().any(|mark| matches!(class(mark), BidiClass::R | BidiClass::AL))
}

/// `spaced` adds the spaces to glyphs that go from left to right.
pub fn in_reading_order(marks: Vec<Mark>, spaced: fn(Vec<Mark>) -> Vec<Mark>) -> Vec<Mark> {
    let marks = spaced(left_to_right(marks));
    let count = |classes: &[BidiClass]| marks.iter().filter(|mark| classes.contains(&class(mark))).count();
    let ends_in_one =
        marks.iter().rev().map(class).find(|class| matches!(class, BidiClass::L | BidiClass::R | BidiClass::AL));
    let weight = if ends_in_one == Some(BidiClass::L) { 1 } else { 2 };
    let is_mostly = weight * count(&[BidiClass::R, BidiClass::AL]) >= count(&[BidiClass::L]);
    // Unicode's algorithm reverses whole runs, so applying it to the order on the page undoes it. One letter stands for
    // each glyph, which keeps the letters of a ligature in their order.
    let letters = String::from_iter(marks.iter().map(first_letter));
    let line = ParagraphBidiInfo::new(&letters, Some(if is_mostly { Level::rtl() } else { Level::ltr() }));
    let order = ParagraphBidiInfo::reorder_visual(&line.reordered_levels_per_char(0..letters.len()));
    let mut marks = Vec::from_iter(marks.into_iter().map(Some));
    order.into_iter().filter_map(|at| marks[at].take()).collect()
}

/// Sorts the glyphs, and joins each vowel sign to the letter that it stands on.
fn left_to_right(marks: Vec<Mark>) -> Vec<Mark> {
    let mut letters: Vec<Mark> = Vec::new();
    let mut signs: Vec<Mark> = Vec::new();
    let mut strays = Vec::new();
    for mut mark in marks {
        if class(&mark) == BidiClass::NSM {
            signs.push(mark);
            continue;
        }
        // A sign's own place says little, since it has no width. In text that is drawn from the left, it comes just
        // before its letter.
        let is_next = !mark.is_space() && letters.last().is_none_or(|last| last.start < mark.start);
        for sign in signs.drain(..) {
            let is_near = (sign.middle() - mark.middle()).abs() < mark.size;
            if is_next && is_near { mark.text.push_str(&sign.text) } else { strays.push(sign) }
        }
        letters.push(mark);
    }
    letters.sort_by(|one, other| one.middle().total_cmp(&other.middle()));
    for sign in strays.into_iter().chain(signs) {
        let at = letters.partition_point(|letter| letter.end < sign.middle()).min(letters.len().saturating_sub(1));
        let at = if letters.get(at).is_some_and(Mark::is_space) && at + 1 < letters.len() { at + 1 } else { at };
        letters.get_mut(at).into_iter().for_each(|letter| letter.text.push_str(&sign.text));
    }
    letters
}

fn class(mark: &Mark) -> BidiClass {
    bidi_class(first_letter(mark))
}

fn first_letter(mark: &Mark) -> char {
    let is_sign = |letter: &char| bidi_class(*letter) == BidiClass::NSM;
    let mut letters = mark.text.chars().filter(|letter| !letter.is_control());
    letters.clone().find(|letter| !is_sign(letter)).or_else(|| letters.next()).unwrap_or(' ')
}
