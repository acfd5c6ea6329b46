//! CSV and TSV, by whole rows, under the names of the columns.

use std::cmp::Reverse;

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::outline::{Outline, one_line};

/// How many rows help to tell the delimiter.
const SAMPLED_ROWS: usize = 10;

/// Guesses the delimiter. It prefers one that gives the first rows the same number of columns, then the most columns,
/// then the earliest header row, and then the last in its list.
pub fn delimiter(text: &str) -> u8 {
    let fit = |delimiter: &u8| {
        let Some((names, mut reader)) = names(text, *delimiter) else { return (false, 0, Reverse(0)) };
        let columns = names.len();
        let passed_over = names.position().map_or(0, |at| at.byte());
        let mut rows = reader.records().map_while(Result::ok).filter(|row| !is_empty(row)).take(SAMPLED_ROWS);
        (columns > 1 && rows.all(|row| row.len() == columns), columns, Reverse(passed_over))
    };
    [b'|', b'\t', b';', b','].into_iter().max_by_key(fit).unwrap_or(b',')
}

pub fn outline(text: &str, delimiter: u8) -> Option<Outline> {
    let (names, mut reader) = names(text, delimiter)?;
    let heading = one_line(&names.iter().map(str::trim).filter(|name| !name.is_empty()).collect::<Vec<_>>().join(", "));

    let mut outline = Outline::default();
    let mut start = reader.position().byte() as usize;
    outline.piece(text, 0..start, || heading.clone());
    let mut row = StringRecord::new();
    while reader.read_record(&mut row).ok()? {
        let end = reader.position().byte() as usize;
        if !is_empty(&row) {
            outline.piece(text, start..end, || heading.clone());
        }
        start = end;
    }
    Some(outline)
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Returns the header row, and a reader positioned after it. It skips empty rows, the `sep=;` that tells Excel the
/// delimiter, and titles and comments above a table.
fn names(text: &str, delimiter: u8) -> Option<(StringRecord, Reader<&[u8]>)> {
    let is_hint = |row: &StringRecord| row.as_slice().strip_prefix("sep=").is_some_and(|rest| rest.len() <= 1);
    let counts = |row: &StringRecord| !is_empty(row) && !is_hint(row);
    let is_title =
        |row: &StringRecord| row[0].starts_with("# ") || row.iter().skip(1).all(|cell| cell.trim().is_empty());
    let sample = reader(text, delimiter).into_records().map_while(Result::ok).filter(counts).take(SAMPLED_ROWS);
    let titles = Vec::from_iter(sample).iter().position(|row| !is_title(row));
    let mut reader = reader(text, delimiter);
    let names = reader.records().map_while(Result::ok).filter(counts).nth(titles.unwrap_or(0))?;
    Some((names, reader))
}

fn is_empty(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}
