//! Finds the values in a table's column whose heading is a label.

use std::ops::Range;

use super::{label, shape::Shape, written};
use crate::{
    marker,
    secret::{MAX_REREAD, name::Name},
};

const BORDERS: [char; 5] = ['|', '│', '\t', ',', ';'];
const LONGEST_HEADING: usize = 64;

/// A table, from its row of headings on.
pub(crate) struct Table {
    border: char,
    /// What each column holds, if that is a credential.
    columns: Vec<Option<Name>>,
    /// Whether a rule has shown that the first row has headings.
    is_ruled: bool,
}

impl Table {
    /// Reads a line as headings, if one of them names a credential.
    pub fn new(line: &str) -> Option<Self> {
        BORDERS.into_iter().filter(|&border| line.contains(border)).find_map(|border| {
            let headings = || cells(line, border).map(|cell| line[cell].trim_matches(['*', '`', '_']));
            let is_list = matches!(border, ',' | ';');
            let is_heading = |heading: &str| {
                let is_text = |c: char| c.is_alphanumeric() || !c.is_ascii() || " _-".contains(c);
                // A row such as `| password | hunter2 |` has a value, and is not one of headings.
                let is_value = Shape::of(heading) >= Shape::Chosen || heading.contains(marker::OPENING);
                heading.len() <= LONGEST_HEADING
                    && !is_value
                    && (!is_list || heading.contains(char::is_alphabetic) && heading.chars().all(is_text))
            };
            if is_list && line.contains(&format!("{border} ")) {
                return None;
            }
            let columns = Vec::from_iter(headings().map(named));
            let is_table = columns.len() >= 2 && columns.iter().any(Option::is_some) && headings().all(is_heading);
            is_table.then_some(Self { border, columns, is_ruled: false })
        })
    }

    /// Takes the next line, and returns whether the table goes on.
    pub fn continues(&mut self, line: &str) -> bool {
        let is_rule = is_rule(line);
        self.is_ruled |= is_rule;
        // A row of Markdown can leave out cells.
        let is_markdown = self.is_ruled && self.border == '|';
        is_rule
            || (line.contains(self.border) && (is_markdown || cells(line, self.border).count() == self.columns.len()))
    }

    /// Returns the ranges of the secrets in a row.
    pub(super) fn secrets<'a>(&'a self, row: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        cells(row, self.border).zip(&self.columns).enumerate().filter_map(move |(column, (cell, &name))| {
            let least = match name? {
                // Without a rule, a first column can be one of names: `password`, `host`, `port`.
                Name::Password if self.is_ruled || (self.border == '\t' && column > 0) => Shape::Words,
                Name::Password | Name::Key => Shape::Chosen,
                _ => Shape::Scrambled,
            };
            let inner = written::read(&row[..cell.end], cell.start, "");
            let range = if inner.end == cell.end { inner.range } else { cell };
            let start = &row[range.start..row.floor_char_boundary(range.end.min(range.start + MAX_REREAD))];
            (Shape::of(start) >= least).then_some(range)
        })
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

/// Returns the range of each cell's text. A border that is escaped, or inside a quoted field, divides nothing.
fn cells(line: &str, border: char) -> impl Iterator<Item = Range<usize>> {
    let is_drawn = matches!(border, '|' | '│');
    let first = if is_drawn { line.len() - line.trim_start().trim_start_matches(border).len() } else { 0 };
    let (mut is_quoted, mut previous, mut start) = (false, ' ', first);
    let mut divides = move |c: char| {
        is_quoted ^= c == '"' && matches!(border, ',' | ';');
        std::mem::replace(&mut previous, c) != '\\' && c == border && !is_quoted
    };
    let ends = line[first..].char_indices().filter(move |&(_, c)| divides(c)).map(move |(at, _)| first + at);
    ends.chain([line.len()]).map(move |end| {
        let cell = &line[start..end];
        let is_outside = |c: char| written::is_gap(c) || c.is_whitespace() || (c == '"' && !is_drawn);
        let from = end - cell.trim_start_matches(is_outside).len();
        start = end + border.len_utf8();
        from..from + cell.trim_matches(is_outside).len()
    })
}

/// Whether the line is drawn between rows, like `|---|:-:|` or `+----+----+`.
fn is_rule(line: &str) -> bool {
    line.contains(['-', '=', '─']) && line.trim().chars().all(|c| "|+-=: \t".contains(c) || matches!(c, '─'..='╿'))
}
