//! Divides a line of a table into cells.

use std::ops::Range;

use super::written;

pub(super) struct Cells {
    /// The range of each cell's text.
    pub ranges: Vec<Range<usize>>,
    /// The last cell is a quoted field that goes on in the next line.
    pub is_open: bool,
}

impl Cells {
    /// A border that is escaped, or inside a quoted field, divides nothing. `is_open` says that the line starts in one.
    pub fn of(line: &str, border: char, mut is_open: bool) -> Self {
        let first = if is_drawn(border) { line.len() - line.trim_start().trim_start_matches(border).len() } else { 0 };
        let is_outside = |c: char| written::is_gap(c) || c.is_whitespace() || (c == '"' && !is_drawn(border));
        let text = |cell: Range<usize>| {
            let from = cell.end - line[cell.clone()].trim_start_matches(is_outside).len();
            from..from + line[cell].trim_matches(is_outside).len()
        };
        let (mut ranges, mut start, mut previous) = (Vec::new(), first, ' ');
        // A quotation mark is an ordinary character in a field that does not start with one.
        let mut can_quote = true;
        // Between tabs, a field is quoted only to hold line breaks, so its opening mark comes after the last tab.
        let last_tab = (border == '\t').then(|| line.rfind('\t').unwrap_or(0));
        for (at, c) in line.char_indices().skip_while(|&(at, _)| at < first) {
            if c == '"' && can_quote && (is_list(border) || last_tab.is_some_and(|tab| is_open || at >= tab)) {
                is_open = !is_open;
            } else if c == border && !is_open && previous != '\\' {
                ranges.push(text(start..at));
                (start, can_quote) = (at + border.len_utf8(), true);
            } else if !is_open && !written::is_gap(c) && previous != '\\' && c != '\\' {
                can_quote &= line[start..].starts_with('"');
            }
            previous = c;
        }
        ranges.push(text(start..line.len()));
        Self { ranges, is_open }
    }
}

pub(super) fn is_drawn(border: char) -> bool {
    matches!(border, '|' | '│')
}

pub(super) fn is_list(border: char) -> bool {
    matches!(border, ',' | ';')
}

/// Whether the line is drawn between rows, like `|---|:-:|` or `+----+----+`.
pub(super) fn is_rule(line: &str) -> bool {
    line.contains(['-', '=', '─']) && line.trim().chars().all(|c| "|+-=: \t".contains(c) || matches!(c, '─'..='╿'))
}
