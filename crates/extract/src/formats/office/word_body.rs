//! The paragraphs and tables of one part of a DOCX.

use quick_xml::events::BytesStart;

use super::{
    Equation,
    word_styles::{Look, Styles, outline_level},
};
use crate::{
    Failure,
    formats::{
        package::{Next, Node, Package, attribute, flag, number},
        symbol,
    },
    prose::{Gap, Prose},
};

/// The elements to skip: what tracked changes removed, a drawing's second copy for older readers, tab stops, and a
/// phonetic guide.
const SKIPPED: [&[u8]; 7] = [b"del", b"moveFrom", b"pPrChange", b"rPrChange", b"Fallback", b"tabs", b"rt"];

const RUN_PROPERTIES: [&[u8]; 8] =
    [b"rPr", b"rStyle", b"vanish", b"vertAlign", b"position", b"strike", b"dstrike", b"rFonts"];
/// The unit of a drawing's size.
const UNITS_PER_INCH: f64 = 914_400.0;

pub fn read(package: &Package, part: &str, styles: &Styles, prose: &mut Prose) -> Result<(), Failure> {
    let mut body = Body {
        styles,
        prose,
        level: None,
        paragraphs: Vec::new(),
        run: None,
        field: Field::default(),
        inches: [0.0; 2],
        in_text: false,
    };
    let mut equation = Equation::default();
    package.walk(part, |node| {
        body.prose.check_size()?;
        Ok(equation.take(node, body.prose).unwrap_or_else(|| body.take(node)))
    })
}

struct Body<'a> {
    styles: &'a Styles,
    prose: &'a mut Prose,
    /// The heading level that the paragraph's properties have given so far.
    level: Option<u8>,
    /// The look that each open paragraph's style gives its runs. A text box puts one paragraph inside another.
    paragraphs: Vec<Look>,
    run: Option<Look>,
    field: Field,
    /// The width and the height of the last drawing.
    inches: [f64; 2],
    in_text: bool,
}

/// A form's list or box, whose value is not among the text.
#[derive(Default)]
struct Field {
    choices: Vec<String>,
    chosen: usize,
}

impl Body<'_> {
    fn take(&mut self, node: Node) -> Next {
        match node {
            Node::Open(name, _) if SKIPPED.contains(&name) => return Next::Skip,
            Node::Open(name, _) if RUN_PROPERTIES.contains(&name) => self.format_run(node),
            Node::Open(..) if self.run.as_ref().is_some_and(|run| run.is_hidden == Some(true)) => return Next::Skip,
            Node::Open(name, tag) => self.open(name, tag),
            Node::Close(name) => self.close(name),
            Node::Text(text) if self.in_text => self.write(text),
            Node::Text(_) => {}
        }
        Next::Go
    }

    fn format_run(&mut self, node: Node) {
        // The paragraph's mark has properties too, outside any run.
        let (Node::Open(name, tag), Some(run)) = (node, &mut self.run) else { return };
        match name {
            b"rStyle" => *run = self.styles.look(&attribute(tag, b"val").unwrap_or_default()).or(run),
            _ => run.note(name, tag),
        }
    }

    fn open(&mut self, name: &[u8], tag: &BytesStart) {
        self.prose.script = self.run.as_ref().and_then(|run| run.script).unwrap_or_default();
        match name {
            b"p" => {
                self.run = None;
                self.paragraphs.push(Look::default());
                self.prose.gap(Gap::Line);
            }
            b"r" => self.run = Some(self.paragraphs.last().cloned().unwrap_or_default()),
            b"t" => self.in_text = true,
            b"pStyle" => {
                let id = attribute(tag, b"val").unwrap_or_default();
                self.level = self.styles.heading_level(&id);
                self.paragraphs.last_mut().into_iter().for_each(|look| *look = self.styles.look(&id));
            }
            b"outlineLvl" => self.level = outline_level(tag),
            b"noBreakHyphen" => self.prose.words("-"),
            b"sym" => {
                let code = attribute(tag, b"char").and_then(|code| u32::from_str_radix(&code, 16).ok());
                symbol::write(&attribute(tag, b"font").unwrap_or_default(), code.unwrap_or(0), self.prose);
            }
            b"checkBox" => self.field.choices = vec!["☐".into(), "☒".into()],
            b"listEntry" => self.field.choices.extend(attribute(tag, b"val")),
            b"default" | b"result" => self.field.chosen = number(tag, b"val").unwrap_or(0),
            b"checked" => self.field.chosen = flag(tag, b"val").unwrap_or(true).into(),
            b"ffData" => self.field = Field::default(),
            b"tc" => self.prose.cells(1),
            b"gridSpan" => self.prose.span(number(tag, b"val").unwrap_or(1)),
            b"gridBefore" => self.prose.cells(number(tag, b"val").unwrap_or(0)),
            b"extent" => self.inches = [b"cx", b"cy"].map(|side| number(tag, side).unwrap_or(0.0) / UNITS_PER_INCH),
            b"pic" => {
                let [width, height] = std::mem::take(&mut self.inches);
                self.prose.picture(width, height);
            }
            b"tbl" | b"tr" => self.prose.gap(Gap::Row),
            b"br" | b"cr" => self.prose.gap(Gap::Line),
            b"tab" | b"ptab" => self.prose.gap(Gap::Space),
            b"footnoteReference" | b"endnoteReference" | b"drawing" | b"object" => self.prose.gap(Gap::Apart),
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        match name {
            b"t" => self.in_text = false,
            b"r" => {
                self.run = None;
                self.prose.script = Default::default();
            }
            b"p" => {
                self.paragraphs.pop();
                self.prose.close_heading();
                self.prose.gap(Gap::Line);
            }
            b"pPr" => self.level.take().into_iter().for_each(|level| self.prose.open_heading(level)),
            b"ffData" => {
                self.field.choices.get(self.field.chosen).into_iter().for_each(|value| self.prose.words(value))
            }
            b"tbl" => self.prose.gap(Gap::Row),
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        match self.run.as_ref().and_then(|run| run.font.as_ref()).filter(|font| symbol::is_symbolic(font)) {
            Some(font) => symbol::write_all(font, text, self.prose),
            None => self.prose.words(text),
        }
    }
}
