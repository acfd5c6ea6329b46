//! CSV and TSV, by whole rows, under the names of the columns.

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::outline::{Outline, one_line};

/// How many rows help to tell the delimiter.
const SAMPLED_ROWS: usize = 10;

/// Prefers one that gives the first rows the same columns, then the most columns, then the last listed.
pub fn delimiter(text: &str) -> u8 {
    let fit = |delimiter: &u8| {
        let mut reader = reader(text, *delimiter);
        let columns = first_row(&mut reader).map_or(0, |row| row.len());
        let mut rows = reader.records().map_while(Result::ok).filter(|row| !is_empty(row)).take(SAMPLED_ROWS);
        (columns > 1 && rows.all(|row| row.len() == columns), columns)
    };
    [b'|', b'\t', b';', b','].into_iter().max_by_key(fit).unwrap_or(b',')
}

pub fn outline(text: &str, delimiter: u8) -> Option<Outline> {
    let mut reader = reader(text, delimiter);
    let names = first_row(&mut reader)?;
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

/// Passes over empty rows, and the `sep=;` that tells Excel the delimiter.
fn first_row(reader: &mut Reader<&[u8]>) -> Option<StringRecord> {
    let is_hint = |row: &StringRecord| row.as_slice().strip_prefix("sep=").is_some_and(|rest| rest.len() <= 1);
    reader.records().map_while(Result::ok).find(|row| !is_empty(row) && !is_hint(row))
}

fn is_empty(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}
