//! Collects the text of a format that has markup, one word after another.

use crate::{
    Extracted, Failure,
    outline::{Outline, separates_words},
};

/// What separates two words. Where several meet, the one listed last wins, which keeps a table's row on one line
/// although its cells hold paragraphs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    None,
    Space,
    Line,
    Cell,
    Row,
}

pub struct Prose {
    text: String,
    max_bytes: usize,
    overflowed: bool,
    gap: Gap,
    outline: Outline,
    /// The level of the heading that is being written, and where it starts.
    heading: Option<(u8, usize)>,
}

impl Prose {
    pub fn new(max_bytes: usize) -> Self {
        let outline = Outline::default();
        Self { text: String::new(), max_bytes, overflowed: false, gap: Gap::None, outline, heading: None }
    }

    pub fn gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// Adds text in which any run of white space means one space.
    pub fn words(&mut self, text: &str) {
        for (index, word) in text.split(separates_words).enumerate() {
            if index > 0 {
                self.gap(Gap::Space);
            }
            self.verbatim(word);
        }
    }

    pub fn verbatim(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let gap = match std::mem::replace(&mut self.gap, Gap::None) {
            _ if self.text.is_empty() || self.text.ends_with('\n') => "",
            Gap::None => "",
            Gap::Space => " ",
            Gap::Cell => "\t",
            Gap::Line | Gap::Row => "\n",
        };
        self.overflowed |= self.text.len() + gap.len() + text.len() > self.max_bytes;
        if !self.overflowed {
            self.text.extend([gap, text]);
        }
    }

    pub fn section(&mut self, page: Option<u32>, heading: &str) {
        self.close_heading();
        self.gap(Gap::Row);
        self.outline.section(self.text.len(), page, heading);
    }

    pub fn open_heading(&mut self, level: u8) {
        self.close_heading();
        self.gap(Gap::Row);
        self.heading = Some((level, self.text.len()));
    }

    pub fn close_heading(&mut self) {
        if let Some((level, start)) = self.heading.take() {
            self.outline.heading(start, level, &self.text[start..]);
            self.gap(Gap::Row);
        }
    }

    /// Lets a parser stop once there is too much text.
    pub fn check_size(&self) -> Result<(), Failure> {
        if self.overflowed { Err(Failure::TooLarge) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Extracted, Failure> {
        self.check_size()?;
        self.close_heading();
        self.outline.finish(self.text)
    }
}
