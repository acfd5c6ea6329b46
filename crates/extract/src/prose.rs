//! Collects the text of a format that has markup, one word after another.

use crate::{
    Extracted, Failure, Unread,
    outline::{Outline, TRAIL_SEPARATOR, one_line, separates_words},
};

/// Empty cells keep their tabs up to this many in a row, so that a value stays under its column's name.
const MAX_TABS: usize = 32;
/// Raised endings that are part of their number, as in 1st and 2e.
const ORDINALS: [&str; 11] = ["st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "a"];

/// What one file may take, together with the files inside it.
#[derive(Clone, Copy)]
pub struct Limits {
    pub text_bytes: usize,
    /// How many more levels of files inside files are read.
    pub depth: u8,
}

impl Limits {
    pub fn new(text_bytes: usize) -> Self {
        Self { text_bytes, depth: 4 }
    }
}

/// What separates two words. Where several meet, the one listed last wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    None,
    /// A space if the two would otherwise read as one word or number.
    Apart,
    Space,
    /// The end of a line, unless the next cell of a table's row follows.
    Line,
    Row,
}

/// Where text stands against the line.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Script {
    #[default]
    Normal,
    Raised,
    Lowered,
    /// On the line, and struck out. A price that is struck out often touches the new one.
    Struck,
}

pub struct Prose {
    text: String,
    limits: Limits,
    overflowed: bool,
    gap: Gap,
    /// How many cells the row has so far, and which of them the text has reached.
    cells: (usize, usize),
    /// How many more columns the row's last cell covers.
    spanned: usize,
    /// Where the next text stands.
    pub script: Script,
    last_script: Script,
    outline: Outline,
    /// The level of the heading that is being written, and where it starts.
    heading: Option<(u8, usize)>,
    pub unread: Unread,
}

impl Prose {
    pub fn new(limits: Limits) -> Self {
        Self {
            text: String::new(),
            limits,
            overflowed: false,
            gap: Gap::None,
            cells: (0, 1),
            spanned: 0,
            script: Script::Normal,
            last_script: Script::Normal,
            outline: Outline::default(),
            heading: None,
            unread: Unread::default(),
        }
    }

    /// Returns the limits for text that is still to be added.
    pub fn room(&self) -> Limits {
        Limits { text_bytes: self.limits.text_bytes - self.text.len(), ..self.limits }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
        if gap == Gap::Row {
            (self.cells, self.spanned) = ((0, 1), 0);
        }
    }

    /// Moves on by `count` cells of a table's row. The first cell counts too.
    pub fn cells(&mut self, count: usize) {
        self.cells.0 = self.cells.0.saturating_add(count).saturating_add(std::mem::take(&mut self.spanned));
        self.gap(Gap::Space);
    }

    /// Notes that the cell covers this many columns.
    pub fn span(&mut self, columns: usize) {
        self.spanned = columns.saturating_sub(1);
    }

    /// Moves on to the next cell, for a format that marks where cells end.
    pub fn end_cell(&mut self) {
        self.cells(if self.cells.0 == 0 { 2 } else { 1 });
    }

    /// Adds text in which any run of white space means one space.
    pub fn words(&mut self, text: &str) {
        for (index, word) in text.split(separates_words).enumerate() {
            if index > 0 {
                self.gap(Gap::Space);
            }
            self.unread.characters += word.matches(char::REPLACEMENT_CHARACTER).count();
            // These only say where a line may break, or may not.
            word.split(['\u{ad}', '\u{2060}', '\u{feff}']).for_each(|piece| self.verbatim(piece));
        }
    }

    pub fn verbatim(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.mend_fraction();
        let tabs = self.cells.0.saturating_sub(self.cells.1);
        self.cells.1 += tabs;
        let gap = match std::mem::replace(&mut self.gap, Gap::None) {
            _ if self.text.is_empty() || self.text.ends_with('\n') => "",
            Gap::Row => "\n",
            _ if tabs > 0 => "",
            Gap::Line => "\n",
            Gap::Space => " ",
            gap => self.joint(gap == Gap::Apart, text),
        };
        self.last_script = self.script;
        let tabs = "\t".repeat(tabs.min(MAX_TABS));
        self.overflowed |= self.text.len() + gap.len() + tabs.len() + text.len() > self.limits.text_bytes;
        if !self.overflowed {
            self.text.extend([gap, &tabs, text]);
        }
    }

    /// If lowered text follows `2^1/`, the raised figure was no power: the whole is `2 1/2`.
    fn mend_fraction(&mut self) {
        if self.script == Script::Lowered
            && self.gap == Gap::None
            && let Some(above) = self.text.strip_suffix(['/', '⁄'])
            && let Some(whole) = above.trim_end_matches(|letter: char| letter.is_ascii_digit()).strip_suffix('^')
        {
            self.text.replace_range(whole.len()..=whole.len(), " ");
        }
    }

    /// Returns what goes between the text so far and `next`, which touches it. A power reads as `10^6`, and a note's
    /// number as `Utrecht^12`. A lowered figure joins a letter, since people type `CO2`.
    fn joint(&self, is_apart: bool, next: &str) -> &'static str {
        let ends = |test: fn(char) -> bool| self.text.ends_with(test);
        let starts = |test: fn(char) -> bool| next.starts_with(test);
        let are_figures = ends(char::is_numeric) && starts(char::is_numeric);
        match (self.last_script, self.script) {
            (Script::Normal, Script::Raised) if ends(char::is_numeric) && ORDINALS.contains(&next) => "",
            (Script::Normal | Script::Lowered, Script::Raised)
                if starts(|first| first.is_alphanumeric() || "+-−–(".contains(first)) =>
            {
                "^"
            }
            (Script::Normal, Script::Lowered) if are_figures => "_",
            (Script::Lowered, Script::Normal) if are_figures => " ",
            (last, now)
                if (is_apart
                    || now != last && (matches!(last, Script::Raised | Script::Struck) || now == Script::Struck))
                    && ends(char::is_alphanumeric)
                    && starts(char::is_alphanumeric) =>
            {
                " "
            }
            _ => "",
        }
    }

    pub fn section(&mut self, page: Option<u32>, heading: &str) {
        self.close_heading();
        self.gap(Gap::Row);
        self.script = Script::Normal;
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

    /// Adds a part that was read by itself, such as a sheet or an attachment. Its sections go under `title`.
    pub fn include(&mut self, page: Option<u32>, title: &str, part: Extracted) {
        self.unread += part.unread;
        let title = one_line(title);
        for section in &part.sections {
            let separator = if title.is_empty() || section.heading.is_empty() { "" } else { TRAIL_SEPARATOR };
            self.section(section.page.or(page), &format!("{title}{separator}{}", section.heading));
            let text = &part.text[section.range.clone()];
            if part.has_escapes { self.verbatim(&crate::Unescaped::new(text).text) } else { self.verbatim(text) }
        }
    }

    /// As [`Prose::include`], for a part that may have no text.
    pub fn append(&mut self, page: Option<u32>, title: &str, part: Self) {
        self.overflowed |= part.overflowed;
        let unread = part.unread;
        self.include(page, title, part.finish().unwrap_or(Extracted { unread, ..Default::default() }));
    }

    /// Notes a picture in a text, by its size in inches. One that fills most of a page is taken for a scan.
    pub fn picture(&mut self, width: f64, height: f64) {
        self.unread.picture_pages += usize::from(width.min(height) >= 5.0 && width.max(height) >= 7.0);
    }

    /// Lets a parser stop once there is too much text.
    pub fn check_size(&self) -> Result<(), Failure> {
        if self.overflowed { Err(Failure::TooLarge) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Extracted, Failure> {
        self.check_size()?;
        self.close_heading();
        Ok(Extracted { unread: self.unread, ..self.outline.finish(self.text)? })
    }
}
