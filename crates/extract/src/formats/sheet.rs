//! A spreadsheet's sheet, by whole rows, under its name and the names of its columns.

use super::csv;
use crate::{Extracted, Failure, prose::Prose};

/// Adds a sheet, whose `rows` are lines with tabs between their cells.
pub fn append(name: &str, rows: Prose, prose: &mut Prose) -> Result<(), Failure> {
    rows.check_size()?;
    let sheet = csv::outline(rows.text(), b'\t').unwrap_or_default().finish(rows.text().to_owned());
    prose.include(None, name, Extracted { unread: rows.unread, ..sheet.unwrap_or_default() });
    prose.check_size()
}
