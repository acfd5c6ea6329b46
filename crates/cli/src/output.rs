//! Everything that reaches the terminal. Results go to stdout; notes and progress go to stderr.

use std::{
    fmt,
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use comfy_table::{Table, presets};
pub use custody_records::{id_or_null, time};
use futures::{Stream, TryStreamExt};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Global options")]
pub struct Output {
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    /// Prints one result, as `record` or as `text`. Users' words in `text` must have passed [`one_line`].
    pub fn result(self, record: &Value, text: &str) -> Result<()> {
        line(&if self.json { json_line(record) } else { printable(text) })
    }

    /// Prints the id of what was made, alone so that a script can take it, and `remark` as a note.
    pub fn created(self, record: &Value, remark: &str) -> Result<()> {
        self.result(record, record["id"].as_str().unwrap_or_default())?;
        if !self.json {
            note(remark);
        }
        Ok(())
    }

    /// Prints records as JSON, or as a table of the fields that `columns` names.
    pub fn table(self, columns: &[&str], records: &[Value]) -> Result<()> {
        if self.json {
            return records.iter().try_for_each(|record| line(&json_line(record)));
        }
        line(&table(columns, records))
    }

    /// Prints a stream of items as JSON or as a table. JSON is printed as it comes, so a long list is never held whole.
    pub async fn list<T>(
        self,
        columns: &[&str],
        mut items: impl Stream<Item = custody_client::Result<T>> + Unpin,
        record: impl Fn(&T) -> Value,
    ) -> Result<()> {
        let mut records = Vec::new();
        while let Some(item) = items.try_next().await? {
            if self.json {
                line(&json_line(&record(&item)))?;
            } else {
                records.push(record(&item));
            }
        }
        self.table(columns, &records)
    }
}

/// The reader of stdout has closed it, as `head` does. The command then ends with success.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

/// Writes `text` to stdout exactly.
pub fn raw(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write to standard output"),
    }
}

pub async fn stream(mut pieces: custody_client::Items<Vec<u8>>) -> Result<()> {
    while let Some(piece) = pieces.try_next().await? {
        // Write on another thread, so that the connection still answers pings while a slow pipe is full.
        tokio::task::spawn_blocking(move || raw(&piece)).await??;
    }
    Ok(())
}

pub fn line(text: &str) -> Result<()> {
    raw(&format!("{text}\n"))
}

pub fn note(text: &str) {
    // If stderr is closed there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Starts a spinner. It is shown only on a terminal, and is cleared when dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Starts a progress bar. It is shown only on a terminal, and is cleared when dropped.
pub fn progress(message: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").expect("the template is valid");
    ProgressBar::new(length as u64).with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
}

/// Starts a progress bar for bytes, whose total may not be known.
pub fn byte_progress(message: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} ({bytes_per_sec})").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
}

/// Returns a count with its noun: `1 entry` or `2 entries`.
pub fn counted(count: impl fmt::Display, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { one } else { many })
}

/// Whether the character can drive a terminal, or reorder the text around it.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_unsafe(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) { escaped.push_str(&escape(character)) } else { escaped.push(character) }
    }
    escaped
}

/// Shows every control character as an escape, line breaks too.
pub fn one_line(text: &str) -> String {
    escape_unsafe(text, |character| character.escape_default().to_string())
}

fn printable(text: &str) -> String {
    text.split('\n').map(one_line).collect::<Vec<_>>().join("\n")
}

/// Serializes a record, and escapes the unsafe characters that JSON allows raw. They can only be inside strings, where
/// an escape means the same.
fn json_line(record: &Value) -> String {
    escape_unsafe(&record.to_string(), |character| format!("\\u{:04x}", u32::from(character)))
}

pub fn table(columns: &[&str], records: &[Value]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(columns.iter().map(|name| heading(name, columns)));
    table.add_rows(records.iter().map(|record| columns.iter().map(|name| cell(name, &record[name]))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Returns a column's heading. The suffix `_bytes` is dropped, since each cell shows its own unit. If the table also
/// counts the same things, as `items` beside `item_bytes`, the heading is `ITEM SIZE`.
fn heading(column: &str, columns: &[&str]) -> String {
    let words = match column.strip_suffix("_bytes") {
        Some(what) if columns.contains(&&*format!("{what}s")) => format!("{what} size"),
        what => what.unwrap_or(column).to_owned(),
    };
    words.replace('_', " ").to_uppercase()
}

fn cell(column: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Value::Number(number) if column.ends_with("_bytes") => HumanBytes(number.as_u64().unwrap_or(0)).to_string(),
        Value::Number(number) if number.is_f64() => format!("{:.3}", number.as_f64().unwrap_or_default()),
        Value::String(time) if column.ends_with("time") => to_the_second(time),
        Value::String(text) => one_line(text),
        other => one_line(&other.to_string()),
    }
}

/// Drops the fraction of a second from a time that [`time`] formatted.
pub fn to_the_second(time: &str) -> String {
    time.split_once('.').map_or_else(|| time.to_owned(), |(whole, _)| format!("{whole}Z"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\0\u{9b}\u{202e}語🙂";

    #[test]
    fn a_table_shows_control_characters_as_escapes() {
        let records = [json!({ "id": 7, "title": HOSTILE }), json!({ "id": 10 })];
        let expected = ["ID  TITLE", r"7   a\u{1b}[2J\r\n\u{0}\u{9b}\u{202e}語🙂", "10  -"];
        assert_eq!(table(&["id", "title"], &records), expected.join("\n"));
    }

    #[test]
    fn json_has_no_raw_control_character_and_reads_back_exactly() {
        let record = json!({ "text": HOSTILE });
        assert!(!json_line(&record).contains(is_unsafe));
        assert_eq!(serde_json::from_str::<Value>(&json_line(&record)).unwrap(), record);
    }
}
