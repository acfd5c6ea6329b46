//! The text in the shapes and tables of a slide, a diagram or a chart.

use quick_xml::events::BytesStart;

use super::Equation;
use crate::{
    Failure,
    formats::{
        package::{Next, Node, Package, attribute, flag},
        symbol,
    },
    prose::{Gap, Prose, Script},
};

/// What a part holds beside its text.
#[derive(Default)]
pub struct Drawing {
    pub title: String,
    pub is_hidden: bool,
    pub has_picture: bool,
}

pub fn read(package: &Package, part: &str, prose: &mut Prose) -> Result<Drawing, Failure> {
    let mut shapes = Shapes {
        prose,
        found: Drawing::default(),
        title_start: None,
        is_shape_hidden: false,
        symbol_font: String::new(),
        in_text: false,
    };
    let mut equation = Equation::default();
    package.walk(part, |node| {
        shapes.prose.check_size()?;
        Ok(equation.take(node, shapes.prose).unwrap_or_else(|| shapes.take(node)))
    })?;
    Ok(shapes.found)
}

struct Shapes<'a> {
    prose: &'a mut Prose,
    found: Drawing,
    /// Where the text of the shape starts, if it is the slide's title.
    title_start: Option<usize>,
    is_shape_hidden: bool,
    /// The font in which the run shows the characters from U+F000.
    symbol_font: String,
    in_text: bool,
}

impl Shapes<'_> {
    fn take(&mut self, node: Node) -> Next {
        match node {
            // A second copy for older readers.
            Node::Open(b"Fallback", _) => return Next::Skip,
            // The numbers that a chart draws as bars and lines.
            Node::Open(b"numCache" | b"numLit", _) => return Next::Skip,
            Node::Open(name, tag) => self.open(name, tag),
            Node::Close(b"nvSpPr" | b"nvGrpSpPr" | b"nvGraphicFramePr" | b"nvPicPr") if self.is_shape_hidden => {
                return Next::Skip;
            }
            Node::Close(b"sp") => {
                if let Some(start) = self.title_start.take().filter(|_| self.found.title.is_empty()) {
                    self.found.title = self.prose.text()[start..].to_owned();
                }
            }
            Node::Close(b"tbl") => self.prose.gap(Gap::Row),
            Node::Close(_) => self.in_text = false,
            Node::Text(text) if self.in_text => self.write(text),
            Node::Text(_) => {}
        }
        Next::Go
    }

    fn open(&mut self, name: &[u8], tag: &BytesStart) {
        match name {
            b"sld" => self.found.is_hidden = flag(tag, b"show") == Some(false),
            b"pic" | b"blip" => self.found.has_picture = true,
            b"cNvPr" => self.is_shape_hidden = flag(tag, b"hidden") == Some(true),
            b"ph" => match attribute(tag, b"type").as_deref() {
                Some("title" | "ctrTitle") => self.title_start = Some(self.prose.text().len()),
                Some("sldNum") => self.is_shape_hidden = true,
                _ => {}
            },
            b"r" | b"fld" => (self.prose.script, self.symbol_font) = Default::default(),
            b"rPr" if attribute(tag, b"strike").is_some_and(|line| line != "noStrike") => {
                self.prose.script = Script::Struck
            }
            b"rPr" => self.prose.script = script(&attribute(tag, b"baseline").unwrap_or_default()),
            b"sym" => self.symbol_font = attribute(tag, b"typeface").unwrap_or_default(),
            b"t" => self.in_text = true,
            // One of a chart's labels.
            b"v" => {
                self.prose.gap(Gap::Space);
                self.in_text = true;
            }
            b"p" | b"br" | b"ser" => self.prose.gap(Gap::Line),
            b"tr" => self.prose.gap(Gap::Row),
            b"tc" => self.prose.cells(1),
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        let is_symbol = |letter: char| ('\u{f000}'..='\u{f0ff}').contains(&letter);
        for piece in text.split_inclusive(is_symbol) {
            self.prose.words(piece.trim_end_matches(is_symbol));
            if let Some(last) = piece.chars().next_back().filter(|last| is_symbol(*last)) {
                symbol::write(&self.symbol_font, last.into(), self.prose);
            }
        }
    }
}

/// Reads how far a run is raised, as in `30000` or `-25%`.
fn script(baseline: &str) -> Script {
    match baseline.trim_end_matches('%').parse::<f32>() {
        Ok(height) if height > 0.0 => Script::Raised,
        Ok(height) if height < 0.0 => Script::Lowered,
        _ => Script::Normal,
    }
}
