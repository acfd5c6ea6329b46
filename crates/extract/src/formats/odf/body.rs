//! The paragraphs, tables, sheets and slides of one part of an OpenDocument file.

use quick_xml::events::BytesStart;

use super::{
    objects,
    styles::{Styles, inches, is_hidden},
};
use crate::{
    Failure,
    formats::{
        package::{Next, Node, Package, attribute, flag, number},
        sheet, symbol,
    },
    prose::{Gap, Prose, Script},
};

/// The elements to skip: what tracked changes removed, a phonetic guide, a picture and its description, a note's
/// number, and the parts of a file that hold definitions.
const SKIPPED: [&[u8]; 13] = [
    b"tracked-changes",
    b"ruby-text",
    b"binary-data",
    b"note-citation",
    b"page-number",
    b"desc",
    b"creator-initials",
    b"styles",
    b"automatic-styles",
    b"scripts",
    b"content-validations",
    b"index-title-template",
    b"handout-master",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Spreadsheet,
    Presentation,
}

pub fn read(package: &Package, part: &str, styles: &Styles, prose: &mut Prose) -> Result<Kind, Failure> {
    let notes = Prose::new(prose.room());
    let mut body = Body {
        package,
        styles,
        whole: prose,
        page: None,
        notes,
        kind: Kind::Text,
        slides: 0,
        inches: [0.0; 2],
        open: Vec::new(),
    };
    package.walk(part, |node| {
        match node {
            Node::Open(name, tag) => return body.open(name, tag),
            Node::Close(name) => body.close(name)?,
            Node::Text(text) => body.write(text),
        }
        body.prose().check_size().map(|()| Next::Go)
    })?;
    body.whole.append(None, "Notes", body.notes);
    Ok(body.kind)
}

struct Body<'a> {
    package: &'a Package<'a>,
    styles: &'a Styles,
    whole: &'a mut Prose,
    /// The sheet or the slide that is being read.
    page: Option<Page>,
    /// Footnotes and comments, which the file has in the middle of a sentence.
    notes: Prose,
    kind: Kind,
    slides: u32,
    /// The width and the height of the last frame.
    inches: [f64; 2],
    open: Vec<Element<'a>>,
}

struct Page {
    title: String,
    prose: Prose,
    has_picture: bool,
}

/// What holds inside an element.
#[derive(Clone, Copy, Default)]
struct Element<'a> {
    /// Its font, if that shows symbols in place of letters.
    symbols: Option<&'a str>,
    in_paragraph: bool,
    in_note: bool,
    script: Script,
    is_skipped: bool,
    is_page: bool,
    is_title: bool,
    /// How many more cells or rows the element stands for.
    repeats: usize,
    /// Where its text starts.
    start: usize,
}

impl Body<'_> {
    fn prose(&mut self) -> &mut Prose {
        match &mut self.page {
            _ if self.open.last().is_some_and(|element| element.in_note) => &mut self.notes,
            Some(page) => &mut page.prose,
            None => self.whole,
        }
    }

    fn open(&mut self, name: &[u8], tag: &BytesStart) -> Result<Next, Failure> {
        let outer = self.open.last().copied().unwrap_or_default();
        let style = attribute(tag, b"style-name").unwrap_or_default();
        let is_slide = name == b"page" && self.page.is_none();
        self.slides += u32::from(is_slide);
        let is_skipped = SKIPPED.contains(&name)
            || self.styles.hides(&style)
            || name == b"section" && attribute(tag, b"display").is_some_and(|shown| is_hidden(&shown))
            || name == b"hidden-text" && flag(tag, b"is-hidden") != Some(false)
            || tag.name().as_ref() == b"svg:title";
        let mut element = Element {
            in_paragraph: matches!(name, b"p" | b"h")
                || outer.in_paragraph && !matches!(name, b"note" | b"annotation" | b"frame"),
            in_note: outer.in_note || matches!(name, b"note" | b"annotation"),
            script: self.styles.script(&style).unwrap_or(outer.script),
            symbols: self.styles.font(&style).or(outer.symbols).filter(|font| symbol::is_symbolic(font)),
            is_skipped,
            is_page: is_slide || name == b"table" && self.kind == Kind::Spreadsheet && self.page.is_none(),
            is_title: attribute(tag, b"class").is_some_and(|class| class == "title"),
            repeats: 0,
            start: 0,
        };
        if matches!(name, b"note" | b"annotation") {
            self.prose().gap(Gap::Apart);
        }
        let repeated =
            number::<usize>(tag, b"number-columns-repeated").or_else(|| number(tag, b"number-rows-repeated"));
        element.repeats = repeated.unwrap_or(1).saturating_sub(1);
        element.start = self.prose().text().len();
        self.open.push(element);
        if is_skipped {
            return Ok(Next::Skip);
        }
        if element.is_page {
            let title = attribute(tag, b"name").filter(|_| !is_slide).unwrap_or_default();
            self.page = Some(Page { title, prose: Prose::new(self.whole.room()), has_picture: false });
        }
        let (package, line) = (self.package, self.line());
        match name {
            b"spreadsheet" => self.kind = Kind::Spreadsheet,
            b"presentation" | b"drawing" => self.kind = Kind::Presentation,
            b"frame" => {
                self.inches = [&b"width"[..], b"height"].map(|side| inches(&attribute(tag, side).unwrap_or_default()))
            }
            b"image" => match (&mut self.page, std::mem::take(&mut self.inches)) {
                (Some(page), _) => page.has_picture = true,
                (None, [width, height]) => self.whole.picture(width, height),
            },
            b"h" if self.kind == Kind::Text => self.prose().open_heading(number(tag, b"outline-level").unwrap_or(1)),
            b"p" | b"h" | b"line-break" => self.prose().gap(line),
            b"s" | b"tab" => self.prose().gap(Gap::Space),
            b"table-row" => self.prose().gap(Gap::Row),
            b"table-cell" | b"covered-table-cell" => self.prose().cells(1),
            b"object" => objects::read(package, &attribute(tag, b"href").unwrap_or_default(), self.prose())?,
            b"object-ole" => self.prose().unread.parts += 1,
            _ => {}
        }
        Ok(Next::Go)
    }

    fn close(&mut self, name: &[u8]) -> Result<(), Failure> {
        let element = self.open.last().copied().unwrap_or_default();
        let line = self.line();
        match name {
            _ if element.is_skipped => {}
            _ if element.is_page => self.close_page()?,
            b"h" => self.prose().close_heading(),
            b"p" => self.prose().gap(line),
            b"table" => self.prose().gap(Gap::Row),
            b"table-cell" | b"covered-table-cell" => repeat(element, self.prose(), |prose, count| prose.cells(count))?,
            b"table-row" => repeat(element, self.prose(), |prose, _| prose.gap(Gap::Row))?,
            b"frame" if element.is_title => {
                if let Some(page) = self.page.as_mut().filter(|page| page.title.is_empty()) {
                    page.title = page.prose.text().get(element.start..).unwrap_or_default().to_owned();
                }
            }
            _ => {}
        }
        self.open.pop();
        Ok(())
    }

    fn close_page(&mut self) -> Result<(), Failure> {
        let Some(Page { title, mut prose, has_picture }) = self.page.take() else { return Ok(()) };
        if self.kind == Kind::Spreadsheet {
            return sheet::append(&title, prose, self.whole);
        }
        prose.unread.picture_pages += usize::from(has_picture && prose.text().is_empty());
        self.whole.append(Some(self.slides), &title, prose);
        Ok(())
    }

    /// Returns what ends a paragraph. A sheet's row stays on one line.
    fn line(&self) -> Gap {
        let in_note = self.open.last().is_some_and(|element| element.in_note);
        if self.kind == Kind::Spreadsheet && !in_note { Gap::Space } else { Gap::Line }
    }

    fn write(&mut self, text: &str) {
        if let Some(element) = self.open.last().copied().filter(|element| element.in_paragraph) {
            let prose = self.prose();
            prose.script = element.script;
            match element.symbols {
                Some(font) => symbol::write_all(font, text, prose),
                None => prose.words(text),
            }
        }
    }
}

/// Writes a cell or a row again for each equal one after it that the file leaves out. `advance` moves on by a count.
fn repeat(element: Element, prose: &mut Prose, advance: fn(&mut Prose, usize)) -> Result<(), Failure> {
    if element.repeats == 0 {
        return Ok(());
    }
    let text = prose.text().get(element.start..).unwrap_or_default().trim().to_owned();
    if text.is_empty() {
        advance(prose, element.repeats);
        return Ok(());
    }
    (0..element.repeats).try_for_each(|_| {
        advance(prose, 1);
        prose.verbatim(&text);
        prose.check_size()
    })
}
