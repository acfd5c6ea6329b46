//! Jupyter notebooks, as Markdown: the cells, and those of their outputs that are text.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Failure;

/// Longer than any fence that code is likely to hold.
const FENCE: &str = "~~~~";

/// The codes that colour a terminal's text, as in a traceback.
static COLOURS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").expect("the pattern is valid"));

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Option<Vec<Cell<'a>>>,
    /// Version 3 keeps its cells in these.
    worksheets: Option<Vec<Notebook<'a>>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    #[serde(default, alias = "input")]
    source: Lines,
    #[serde(default, borrow)]
    outputs: Vec<Output<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output<'a> {
    text: Lines,
    /// The same result in several media types.
    #[serde(borrow)]
    data: HashMap<String, &'a RawValue>,
    ename: String,
    evalue: String,
}

/// A text, whole or as its lines.
#[derive(Default, Deserialize)]
#[serde(untagged)]
enum Lines {
    Whole(String),
    Each(Vec<String>),
    #[default]
    None,
}

impl Lines {
    fn joined(self) -> String {
        match self {
            Self::Whole(text) => text,
            Self::Each(lines) => lines.concat(),
            Self::None => String::new(),
        }
    }
}

pub fn to_markdown(json: &str) -> Result<String, Failure> {
    let Notebook { cells, worksheets } = serde_json::from_str(json).map_err(|_| Failure::Malformed)?;
    let older = worksheets.map(|sheets| sheets.into_iter().filter_map(|sheet| sheet.cells).flatten().collect());
    let mut blocks = Vec::new();
    for cell in cells.or(older).ok_or(Failure::Malformed)? {
        blocks.push(match cell.cell_type.as_str() {
            "markdown" => cell.source.joined(),
            "heading" => format!("# {}", cell.source.joined()),
            _ => fenced(&cell.source.joined()),
        });
        blocks.extend(cell.outputs.into_iter().map(|output| fenced(&COLOURS.replace_all(&output.shown(), ""))));
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join("\n\n"))
}

/// A fence keeps a comment in code from being read as a heading.
fn fenced(code: &str) -> String {
    if code.trim().is_empty() { String::new() } else { format!("{FENCE}\n{}\n{FENCE}", code.trim_end()) }
}

impl Output<'_> {
    fn shown(self) -> String {
        let text = |media_type| Some(serde_json::from_str::<Lines>(self.data.get(media_type)?.get()).ok()?.joined());
        // The plain form of a rich result is often only its type, as in `<IPython.core.display.HTML object>`.
        let is_type = |plain: &String| self.data.len() > 1 && plain.starts_with('<') && plain.ends_with('>');
        let plain = text("text/plain").filter(|plain| !is_type(plain));
        let json = || {
            Some(serde_json::from_str::<serde_json::Value>(self.data.get("application/json")?.get()).ok()?.to_string())
        };
        let html = || super::html::words(&text("text/html")?);
        let result = text("text/markdown").or(plain).or_else(html).or_else(|| text("text/latex")).or_else(json);
        let error = (!self.ename.is_empty()).then(|| format!("{}: {}", self.ename, self.evalue));
        result.or(error).unwrap_or_else(|| self.text.joined())
    }
}
