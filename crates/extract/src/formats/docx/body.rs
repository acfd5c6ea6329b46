//! The paragraphs and tables of one part.

use quick_xml::events::BytesStart;

use super::{
    package::{Node, Package, attribute},
    styles::{Styles, outline_level},
};
use crate::{
    Failure,
    prose::{Gap, Prose},
};

/// The elements to skip: what tracked changes removed, a drawing's second copy for older readers, tab stops, and a
/// phonetic guide.
const SKIPPED: [&[u8]; 6] = [b"del", b"moveFrom", b"pPrChange", b"Fallback", b"tabs", b"rt"];

pub fn read(package: &mut Package, part: &str, styles: &Styles, prose: &mut Prose) -> Result<(), Failure> {
    let mut body = Body { styles, prose, level: None, in_text: false };
    let mut skipped_depth = 0usize;
    let mut is_first = true;
    package.walk(part, |node| {
        match node {
            // A spreadsheet or a presentation comes in the same kind of package.
            Node::Open(b"workbook" | b"presentation", _) if is_first => return Err(Failure::UnknownFormat),
            Node::Open(name, _) if skipped_depth > 0 || SKIPPED.contains(&name) => skipped_depth += 1,
            Node::Close(_) if skipped_depth > 0 => skipped_depth -= 1,
            Node::Open(name, tag) => {
                is_first = false;
                body.open(name, tag);
            }
            Node::Close(name) => body.close(name),
            Node::Text(text) if body.in_text => body.prose.words(text),
            Node::Text(_) => {}
        }
        body.prose.check_size()
    })
}

struct Body<'a> {
    styles: &'a Styles,
    prose: &'a mut Prose,
    /// The heading level that the paragraph's properties have given so far.
    level: Option<u8>,
    in_text: bool,
}

impl Body<'_> {
    fn open(&mut self, name: &[u8], tag: &BytesStart) {
        match name {
            b"t" => self.in_text = true,
            b"pStyle" => self.level = attribute(tag, b"val").and_then(|id| self.styles.heading_level(&id)),
            b"outlineLvl" => self.level = outline_level(tag),
            b"noBreakHyphen" => self.prose.words("-"),
            _ => self.prose.gap(gap(name)),
        }
    }

    fn close(&mut self, name: &[u8]) {
        match name {
            b"t" => self.in_text = false,
            b"p" => self.prose.close_heading(),
            b"pPr" => self.level.take().into_iter().for_each(|level| self.prose.open_heading(level)),
            _ => {}
        }
        self.prose.gap(gap(name));
    }
}

fn gap(name: &[u8]) -> Gap {
    match name {
        b"tbl" | b"tr" => Gap::Row,
        b"tc" => Gap::Cell,
        b"p" | b"br" | b"cr" => Gap::Line,
        b"tab" | b"ptab" => Gap::Space,
        _ => Gap::None,
    }
}
