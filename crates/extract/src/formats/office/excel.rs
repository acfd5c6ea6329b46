//! XLSX, by sheet and rows, with each cell as Excel shows it. A hidden sheet is not read.
//!
//! The libraries for spreadsheets join a cell's runs without their formats, which would turn 10⁶ into 106.

use std::sync::LazyLock;

use quick_xml::events::BytesStart;
use regex::{Captures, Regex};

use super::{cell_formats::CellFormats, drawing, links::Links, word_styles::script};
use crate::{
    Failure,
    formats::{
        package::{Next, Node, Package, attribute, flag, number},
        sheet,
    },
    prose::{Gap, Prose, Script},
};

/// How a string holds a character that XML cannot, such as `_x000D_` for a carriage return.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new("_x([0-9A-Fa-f]{4})_").expect("the pattern is valid"));

pub fn read(package: &Package, main: &str, prose: &mut Prose) -> Result<(), Failure> {
    let links = Links::of(package, main)?;
    let (mut sheets, mut counts_from_1904) = (Vec::new(), false);
    package.scan(main, |node| match node {
        Node::Open(b"workbookPr", tag) => counts_from_1904 |= flag(tag, b"date1904") == Some(true),
        Node::Open(b"sheet", tag) if attribute(tag, b"state").is_none_or(|state| state == "visible") => {
            sheets.push([&b"name"[..], b"id"].map(|name| attribute(tag, name).unwrap_or_default()));
        }
        _ => {}
    })?;
    let formats = CellFormats::read(package, links.parts("styles").next(), counts_from_1904)?;
    let strings = links.parts("sharedStrings").next().map(|part| strings(package, part, b"si", prose));
    let strings = strings.transpose()?.unwrap_or_default();
    for [name, id] in sheets {
        let Some(part) = links.part(&id) else {
            prose.unread.parts += 1;
            continue;
        };
        let rows = Prose::new(prose.room());
        let mut cells = Cells { rows, strings: &strings, formats: &formats, column: 0, cell: Cell::default() };
        package.walk(part, |node| cells.take(node))?;
        let is_blank = cells.rows.text().is_empty();
        sheet::append(&name, cells.rows, prose)?;
        let around = read_around_cells(package, part, is_blank, Prose::new(prose.room()))?;
        prose.append(None, &name, around);
    }
    Ok(())
}

/// Reads a sheet's notes, text boxes and embedded files.
fn read_around_cells(package: &Package, sheet: &str, is_blank: bool, mut prose: Prose) -> Result<Prose, Failure> {
    let links = Links::of(package, sheet)?;
    for part in links.parts("comments") {
        for note in strings(package, part, b"comment", &prose)? {
            prose.gap(Gap::Line);
            prose.words(&note);
        }
    }
    for part in links.parts("drawing") {
        let has_picture = drawing::read(package, part, &mut prose)?.has_picture;
        prose.unread.picture_pages += usize::from(has_picture && is_blank);
    }
    links.read_embedded(package, &mut prose).map(|()| prose)
}

/// Returns the text of each `element` of a part.
fn strings(package: &Package, part: &str, element: &[u8], prose: &Prose) -> Result<Vec<String>, Failure> {
    let (mut all, mut string, mut runs) = (Vec::new(), Prose::new(prose.room()), Runs::default());
    package.walk(part, |node| {
        if matches!(node, Node::Close(name) if name == element) {
            all.push(std::mem::replace(&mut string, Prose::new(prose.room())).text().to_owned());
        }
        string.check_size().map(|()| runs.take(node, &mut string))
    })?;
    Ok(all)
}

/// Reads a string, which may be made of runs.
#[derive(Default)]
struct Runs {
    /// The text of the `t` element that is open.
    text: Option<String>,
}

impl Runs {
    fn take(&mut self, node: Node, prose: &mut Prose) -> Next {
        match node {
            // How a Japanese word is pronounced.
            Node::Open(b"rPh", _) => return Next::Skip,
            Node::Open(b"vertAlign", tag) => prose.script = script(tag),
            Node::Open(b"strike", tag) if flag(tag, b"val") != Some(false) => prose.script = Script::Struck,
            Node::Close(b"r") => prose.script = Script::Normal,
            Node::Open(b"t", _) => self.text = Some(String::new()),
            Node::Text(text) => self.text.iter_mut().for_each(|all| all.push_str(text)),
            Node::Close(b"t") => prose.words(&unescaped(&self.text.take().unwrap_or_default())),
            _ => {}
        }
        Next::Go
    }
}

fn unescaped(text: &str) -> std::borrow::Cow<'_, str> {
    let letter = |code: &str| u32::from_str_radix(code, 16).ok().and_then(char::from_u32).unwrap_or(' ');
    ESCAPE.replace_all(text, |found: &Captures| letter(&found[1]).to_string())
}

struct Cells<'a> {
    rows: Prose,
    strings: &'a [String],
    formats: &'a CellFormats,
    /// The last cell's column, counted from 1.
    column: usize,
    cell: Cell,
}

#[derive(Default)]
struct Cell {
    kind: String,
    style: usize,
    has_formula: bool,
    value: String,
    in_value: bool,
    runs: Runs,
}

impl Cells<'_> {
    fn take(&mut self, node: Node) -> Result<Next, Failure> {
        match node {
            Node::Open(b"extLst", _) => return Ok(Next::Skip),
            Node::Open(b"row", _) => {
                self.column = 0;
                self.rows.gap(Gap::Row);
            }
            Node::Open(b"c", tag) => self.open_cell(tag),
            Node::Open(b"f", _) => self.cell.has_formula = true,
            Node::Open(b"v", _) => self.cell.in_value = true,
            Node::Close(b"v") => self.cell.in_value = false,
            Node::Text(text) if self.cell.in_value => self.cell.value.push_str(text),
            Node::Close(b"c") => self.close_cell()?,
            _ => return Ok(self.cell.runs.take(node, &mut self.rows)),
        }
        Ok(Next::Go)
    }

    fn open_cell(&mut self, tag: &BytesStart) {
        // A row leaves out its empty cells, so the letters of a reference such as `AB12` give the column.
        let reference = attribute(tag, b"r").unwrap_or_default();
        let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(3);
        let column = letters.fold(0, |column, letter| column * 26 + usize::from(letter - b'A' + 1));
        let step = column.saturating_sub(self.column).max(1);
        self.column += step;
        self.rows.cells(step);
        let (kind, style) = (attribute(tag, b"t").unwrap_or_default(), number(tag, b"s").unwrap_or(0));
        self.cell = Cell { kind, style, ..Cell::default() };
    }

    fn close_cell(&mut self) -> Result<(), Failure> {
        let Cell { kind, style, has_formula, value, .. } = std::mem::take(&mut self.cell);
        match (kind.as_str(), value.trim()) {
            ("str" | "inlineStr", "") => {}
            (_, "") => self.rows.unread.formulas += usize::from(has_formula),
            ("s", index) => {
                let string = index.parse().ok().and_then(|index: usize| self.strings.get(index));
                self.rows.words(string.ok_or(Failure::Malformed)?);
            }
            ("b", truth) => self.rows.words(if matches!(truth, "0" | "false") { "FALSE" } else { "TRUE" }),
            ("" | "n", figures) => match figures.parse::<f64>() {
                Ok(value) if value.is_finite() => self.rows.words(&self.formats.show(value, style)),
                _ => self.rows.words(figures),
            },
            (_, text) => self.rows.words(&unescaped(text)),
        }
        self.rows.check_size()
    }
}
