//! HTML, by heading.
//!
//! It reads tags and builds no tree, because the standard's way to build one is quadratic in the depth of nesting.

mod elements;
mod grid;
mod styles;

use std::{borrow::Cow, sync::LazyLock};

use html5gum::{StartTag, Token, Tokenizer, naive_next_state};
use regex::bytes::Regex;

pub use self::styles::Classes;
use super::{math::Formula, text};
use crate::{
    Failure,
    prose::{Gap, Limits, Prose, Script},
};

/// How far into a page its encoding is looked for.
const HEAD_BYTES: usize = 64 << 10;

/// A `meta` tag or an XML declaration that names an encoding. A comment matches too, so that none is found in one.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?is-u)<!--.*?-->|<(?:meta\s[^>]*?charset|\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)"#)
        .expect("the pattern is valid")
});

/// Whether a page's `title` is part of its text. A mail program and a book's reader do not show it.
#[derive(PartialEq)]
pub enum Title {
    Shown,
    Hidden,
}

/// Decodes a page in the encoding that its media type names, or else the page itself.
pub fn decode<'a>(file: &'a [u8], charset: Option<&str>, prose: &mut Prose) -> Result<Cow<'a, str>, Failure> {
    let mut labels = DECLARATION.captures_iter(&file[..file.len().min(HEAD_BYTES)]).filter_map(|found| found.get(1));
    // A page that can be read this far as ASCII is not UTF-16, whatever it says.
    let own = || Some(text::encoding(str::from_utf8(labels.next()?.as_bytes()).ok()?)?.output_encoding());
    let (page, doubtful) = text::decode(file, charset.and_then(text::encoding).or_else(own))?;
    prose.unread.characters += doubtful;
    Ok(page)
}

/// Returns the text of a piece of HTML, if it has any.
pub fn words(html: &str) -> Option<String> {
    let mut prose = Prose::new(Limits::new(usize::MAX));
    read(html, Title::Hidden, &mut prose).and_then(|()| prose.finish()).ok().map(|found| found.text)
}

pub fn read(html: &str, title: Title, prose: &mut Prose) -> Result<(), Failure> {
    read_styled(html, title, &mut Classes::default(), prose)
}

/// Reads a page that has the `classes` of style sheets outside it.
pub fn read_styled(html: &str, title: Title, classes: &mut Classes, prose: &mut Prose) -> Result<(), Failure> {
    let mut page = Page {
        prose,
        title,
        classes,
        shifted: None,
        grid: Default::default(),
        hidden: None,
        preformatted: 0,
        formula: Formula::default(),
    };
    let mut tokenizer = Tokenizer::new(html);
    while let Some(Ok(token)) = tokenizer.next() {
        match token {
            Token::StartTag(tag) => {
                // XHTML's `<script/>` has no end tag to wait for.
                if let Some(state) = naive_next_state(&tag.name).filter(|_| !tag.self_closing) {
                    tokenizer.set_state(state);
                }
                page.open(&tag);
                if tag.self_closing {
                    page.close(&tag.name);
                }
            }
            Token::EndTag(tag) => page.close(&tag.name),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
        page.prose.check_size()?;
    }
    page.end_formula();
    page.prose.close_heading();
    Ok(())
}

struct Page<'a> {
    prose: &'a mut Prose,
    title: Title,
    /// The element that hides what is being read, and how many of that name are open.
    hidden: Option<(Vec<u8>, usize)>,
    classes: &'a mut Classes,
    /// Likewise, the element that raises or lowers it.
    shifted: Option<(Vec<u8>, usize)>,
    grid: grid::Grid,
    preformatted: usize,
    formula: Formula,
}

impl Page<'_> {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = tag.name.as_slice();
        self.hidden.take_if(|(hider, _)| elements::is_ended_by(hider, name, true));
        if let Some((hider, depth)) = &mut self.hidden {
            *depth += usize::from(hider == name);
        } else if elements::hides(tag) || name == b"title" && self.title == Title::Hidden {
            self.hidden = Some((name.to_vec(), 1));
        } else if let Some(element) = self.in_formula(name) {
            self.formula.open(&element);
        } else if let Some(level) = elements::heading_level(name) {
            self.prose.open_heading(level);
        } else {
            self.preformatted += usize::from(name == b"pre");
            self.pass(name);
            match name {
                b"table" => self.grid = Default::default(),
                b"tr" => self.grid.next_row(),
                b"td" | b"th" => {
                    let spans @ [columns, _] = elements::spans(tag);
                    self.prose.cells(1 + self.grid.place(spans));
                    self.prose.span(columns);
                }
                b"option" => self.prose.words(elements::choice(tag)),
                b"input" => self.prose.words(&format!("{} ", elements::shown_value(tag))),
                _ => self.shift(tag),
            }
        }
    }

    fn close(&mut self, name: &[u8]) {
        self.hidden.take_if(|(hider, _)| elements::is_ended_by(hider, name, false));
        if let Some((hider, depth)) = &mut self.hidden {
            *depth -= usize::from(hider == name);
            if *depth == 0 {
                self.hidden = None;
            }
        } else if self.in_formula(name).is_some() {
            self.formula.close(self.prose);
        } else if elements::heading_level(name).is_some() {
            self.prose.close_heading();
        } else {
            self.preformatted = self.preformatted.saturating_sub(usize::from(name == b"pre"));
            self.pass(name);
            if let Some((shifter, depth)) = &mut self.shifted {
                *depth -= usize::from(shifter == name);
                if *depth == 0 {
                    (self.shifted, self.prose.script) = (None, Script::Normal);
                }
            }
        }
    }

    fn shift(&mut self, tag: &StartTag<()>) {
        if let Some((shifter, depth)) = &mut self.shifted {
            *depth += usize::from(shifter == tag.name.as_slice());
        } else if let Some(script) = elements::script(tag, self.classes) {
            (self.shifted, self.prose.script) = (Some((tag.name.to_vec(), 1)), script);
        }
    }

    /// Notes the start or the end of an element. That of a block also ends a formula or a superscript left open.
    fn pass(&mut self, name: &[u8]) {
        let gap = elements::gap(name);
        if gap >= Gap::Line {
            self.end_formula();
            (self.shifted, self.prose.script) = (None, Script::Normal);
        }
        self.prose.gap(gap);
    }

    /// Returns an element's name without its prefix, if the element is MathML.
    fn in_formula(&self, name: &[u8]) -> Option<String> {
        let name = name.rsplit(|byte| *byte == b':').next()?;
        let is_inside = self.formula.is_open() && elements::gap(name) < Gap::Line;
        (name == b"math" || is_inside).then(|| String::from_utf8_lossy(name).into())
    }

    fn end_formula(&mut self) {
        while self.formula.is_open() {
            self.formula.close(self.prose);
        }
    }

    fn text(&mut self, text: &str) {
        match &self.hidden {
            Some((hider, _)) if hider == b"style" => self.classes.read(text),
            Some(_) => {}
            None if self.formula.is_open() => self.formula.text(text.trim()),
            None if self.preformatted > 0 => self.prose.verbatim(&text.replace('\0', "")),
            None => self.prose.words(text),
        }
    }
}
