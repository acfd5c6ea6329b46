//! Turns the places where sections start into sections.
//!
//! A section runs until the next one starts, so no format can lose text by overlooking it.

use std::ops::Range;

use crate::{Extracted, Failure, MAX_HEADING_BYTES, Section};

/// Small pieces share a section up to this size.
const JOINED_BYTES: usize = 900;

pub const TRAIL_SEPARATOR: &str = " > ";

/// An empty outline gives one section without a heading.
#[derive(Default)]
pub struct Outline {
    /// The sections so far. Their ranges are empty until `finish`.
    sections: Vec<Section>,
    /// The level and title of each heading that encloses the last section, outermost first.
    trail: Vec<(u8, String)>,
    /// The size of the last section, if more pieces may join it.
    joined_bytes: Option<usize>,
}

impl Outline {
    /// Starts a section. Calls come in the order of the text.
    pub fn section(&mut self, start: usize, page: Option<u32>, heading: &str) {
        self.sections.push(Section { range: start..start, page, heading: one_line(heading) });
        self.joined_bytes = None;
    }

    /// Starts a section whose heading is the path of titles that enclose it, as in `A > B`. A long path loses its
    /// outermost titles.
    pub fn heading(&mut self, start: usize, level: u8, title: &str) {
        let title = one_line(title);
        if title.is_empty() {
            return;
        }
        self.trail.retain(|(outer, _)| *outer < level);
        let mut heading = title.clone();
        for (_, outer) in self.trail.iter().rev() {
            if outer.len() + TRAIL_SEPARATOR.len() + heading.len() > MAX_HEADING_BYTES {
                break;
            }
            heading = format!("{outer}{TRAIL_SEPARATOR}{heading}");
        }
        self.trail.push((level, title));
        self.section(start, None, &heading);
    }

    /// Adds a piece to the pieces before it if there is room, and otherwise starts a section with it.
    pub fn piece(&mut self, text: &str, piece: Range<usize>, heading: impl FnOnce() -> String) {
        // Every line end counts as one byte, so that sections do not depend on how the file was saved.
        let lines = text[piece.clone()].split(['\r', '\n']).filter(|line| !line.is_empty());
        let bytes: usize = lines.map(|line| line.len() + 1).sum();
        match &mut self.joined_bytes {
            Some(joined) if *joined + bytes <= JOINED_BYTES => *joined += bytes,
            _ => {
                self.section(piece.start, None, &heading());
                self.joined_bytes = Some(bytes);
            }
        }
    }

    pub fn finish(self, text: String) -> Result<Extracted, Failure> {
        let mut sections = self.sections;
        sections.insert(0, Section { range: 0..0, page: None, heading: String::new() });
        let mut end = text.len();
        for section in sections.iter_mut().rev() {
            let start = section.range.start;
            section.range = without_blank_lines(&text, start..end);
            end = start;
        }
        sections.retain(|section| !section.range.is_empty());
        if sections.is_empty() { Err(Failure::NoText) } else { Ok(Extracted { text, sections, ..Default::default() }) }
    }
}

/// Trims blank lines from both ends of a range. It keeps the first line's indentation, and the empty fields at the end
/// of a row.
pub fn without_blank_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let part = &text[range.clone()];
    let Some(first) = part.find(|letter: char| !letter.is_whitespace()) else { return 0..0 };
    let last = part.trim_end().len();
    let start = part[..first].rfind(['\r', '\n']).map_or(0, |line_end| line_end + 1);
    let end = part[last..].find(['\r', '\n']).map_or(part.len(), |line_end| last + line_end);
    range.start + start..range.start + end
}

pub fn separates_words(letter: char) -> bool {
    letter.is_whitespace() || letter.is_control()
}

/// Collapses text to one line that is short enough for a heading.
pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    for word in text.split(separates_words).filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
        if line.len() >= MAX_HEADING_BYTES {
            break;
        }
    }
    line[..line.floor_char_boundary(MAX_HEADING_BYTES)].trim_end().to_owned()
}
