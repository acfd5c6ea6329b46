//! Reads the data files that are compiled into the crate.

/// Returns the cells of each row. ` | ` divides cells, and blank lines and `#` comments are skipped.
pub(super) fn rows(file: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| line.split(" | ").collect())
}
