//! Finds the values in a table's column whose heading is a label.

use std::ops::Range;

use super::{
    cells::{Cells, is_drawn, is_list, is_rule},
    generated::is_generated,
    label,
    shape::Shape,
    written,
};
use crate::{
    marker,
    secret::{MAX_REREAD, name::Name},
};

const BORDERS: [char; 5] = ['|', '│', '\t', ',', ';'];
const LONGEST_HEADING: usize = 64;
/// How many lines in succession can be no row before the table is over.
const MAX_STRAYS: usize = 3;
/// A field that is still open after this many lines lacks its closing mark.
const LONGEST_FIELD: usize = 200;

/// A table, from its row of headings on.
pub(crate) struct Table {
    border: char,
    /// What each column holds, if that is a credential.
    columns: Vec<Option<Name>>,
    /// Whether a rule has shown that the first row has headings.
    is_ruled: bool,
    /// Whether the headings could be code or data instead. Such a table ends at its first irregular row.
    is_doubtful: bool,
    /// How many lines since the last row were none.
    strays: usize,
    /// One of those was blank, so the next row must have every column.
    has_blank: bool,
    /// The column of a quoted field that is still open, and how many lines it has had.
    open: Option<(usize, usize)>,
}

/// A cell in a column of credentials.
pub(super) struct Candidate {
    cell: Range<usize>,
    name: Name,
    least: Shape,
}

impl Table {
    /// Reads a line as headings, if one of them names a credential.
    pub fn new(line: &str) -> Option<Self> {
        BORDERS.into_iter().filter(|&border| line.contains(border)).find_map(|border| {
            let is_list = is_list(border);
            if is_list && line.contains(&format!("{border} ")) {
                return None;
            }
            let cells = Cells::of(line, border, false).ranges;
            let headings = || cells.iter().map(|cell| line[cell.clone()].trim_matches(['*', '`', '_']));
            let is_heading = |heading: &str| {
                let is_text = |c: char| c.is_alphanumeric() || !c.is_ascii() || " _-".contains(c);
                // A row such as `| password | hunter2 |` has a value, and is not one of headings.
                let is_value = Shape::of(heading) >= Shape::Chosen || heading.contains(marker::OPENING);
                heading.len() <= LONGEST_HEADING
                    && !is_value
                    && (!is_list || heading.contains(char::is_alphabetic) && heading.chars().all(is_text))
            };
            let columns = Vec::from_iter(headings().map(named));
            let is_table = columns.len() >= 2 && columns.iter().any(Option::is_some) && headings().all(is_heading);
            let is_wordless = |heading: &str| heading.len() > 1 && !heading.contains(char::is_alphabetic);
            let is_doubtful = line.starts_with('\t') || headings().any(is_wordless);
            is_table.then_some(Self {
                border,
                columns,
                is_ruled: false,
                is_doubtful,
                strays: 0,
                has_blank: false,
                open: None,
            })
        })
    }

    /// Takes the next line, and returns whether the table goes on.
    pub fn continues(&mut self, line: &str) -> bool {
        self.take(line).is_some()
    }

    /// Takes the next line, and returns its cells that could be secrets, unless the table is over.
    pub(super) fn take(&mut self, line: &str) -> Option<Vec<Candidate>> {
        let cells = Cells::of(line, self.border, false);
        let (count, width) = (cells.ranges.len(), self.columns.len());
        if let Some((column, lines)) = self.open.take() {
            let rest = Cells::of(line, self.border, true);
            self.open = (rest.is_open && lines < LONGEST_FIELD).then_some((column + rest.ranges.len() - 1, lines + 1));
            let mut candidates = self.candidates(&rest.ranges[1..], column + 1, true);
            // The field may never close, so a line that could be a row is read as one too.
            candidates.extend(self.candidates(if count == width { &cells.ranges } else { &[] }, 0, false));
            return Some(candidates);
        }
        if is_rule(line) {
            self.is_ruled = true;
            return (self.strays == 0).then(Vec::new);
        }
        // A row of Markdown can leave out cells.
        let is_markdown = self.is_ruled && self.border == '|' && self.strays == 0;
        let is_regular = line.contains(self.border) && (is_markdown || count == width);
        if (!is_regular || self.strays > 0) && self.ends_at(line, &cells) {
            return None;
        }
        let is_row = (is_regular && self.strays == 0)
            || self.has_borders(line) && (is_regular || cells.is_open || !self.has_blank && count * 2 >= width);
        if !is_row {
            self.strays += 1;
            self.has_blank |= line.trim().is_empty();
            return (self.strays <= MAX_STRAYS).then(Vec::new);
        }
        (self.strays, self.has_blank, self.open) = (0, false, cells.is_open.then_some((count - 1, 1)));
        let mut candidates = self.candidates(&cells.ranges, 0, is_regular);
        // The field that is extra or missing can come before the password, so columns are also counted from the end.
        if !is_regular && !cells.is_open {
            let last = &cells.ranges[count.saturating_sub(width)..];
            candidates.extend(self.candidates(last, width.saturating_sub(count), false));
        }
        Some(candidates)
    }

    /// Whether a line that is out of the ordinary starts something else.
    fn ends_at(&self, line: &str, cells: &Cells) -> bool {
        let is_name = |cell: &Range<usize>| line[cell.clone()].chars().all(|c| c.is_alphabetic() || " _".contains(c));
        let has_headings = self.strays > 0 && cells.ranges.len() > 1 && cells.ranges.iter().all(is_name);
        self.is_doubtful
            || (is_drawn(self.border) && !self.is_ruled)
            || (has_headings && self.has_borders(line) && line.contains(char::is_alphabetic))
            || (is_drawn(self.border) && line.trim().is_empty())
            || line.starts_with("```")
            || Self::new(line).is_some()
    }

    /// Whether the line has a border that is neither an indent nor a sentence's punctuation.
    fn has_borders(&self, line: &str) -> bool {
        let mut later_cells = line.trim_start().split(self.border).skip(1);
        later_cells.any(|cell| !is_list(self.border) || cell.starts_with(|c: char| !c.is_whitespace()))
    }

    /// `cells` start at the column `first`. Plain words count only if `is_aligned` says that the columns are certain.
    fn candidates(&self, cells: &[Range<usize>], first: usize, is_aligned: bool) -> Vec<Candidate> {
        let columns = cells.iter().zip(self.columns.iter().enumerate().skip(first));
        let candidates = columns.filter_map(|(cell, (column, &name))| {
            // Without a rule, a first column can be one of names: `password`, `host`, `port`.
            let has_values = self.is_ruled || (self.border == '\t' && column > 0);
            let least = match name? {
                Name::Password if is_aligned && has_values => Shape::Words,
                Name::Password | Name::Key => Shape::Chosen,
                _ => Shape::Scrambled,
            };
            Some(Candidate { cell: cell.clone(), name: name?, least })
        });
        candidates.collect()
    }
}

impl Candidate {
    pub fn secret(self, row: &str) -> Option<Range<usize>> {
        let inner = written::read(&row[..self.cell.end], self.cell.start, "");
        let range = if inner.end == self.cell.end { inner.range } else { self.cell };
        let start = &row[range.start..row.floor_char_boundary(range.end.min(range.start + MAX_REREAD))];
        (Shape::of(start) >= self.least || self.name == Name::Password && is_generated(start)).then_some(range)
    }
}

/// Returns what a heading such as "Password", "DB password" or "API key (live)" names.
fn named(heading: &str) -> Option<Name> {
    let heading = heading.split(" (").next().filter(|heading| heading.len() <= LONGEST_HEADING)?.trim_end_matches(':');
    let label = label::find(heading).pop()?;
    let is_text = heading.chars().all(|c| c.is_alphanumeric() || !c.is_ascii() || " _-".contains(c));
    (is_text && label.range.end == heading.len() && heading[..label.range.start].matches(' ').count() <= 2)
        .then_some(label.name)
}
