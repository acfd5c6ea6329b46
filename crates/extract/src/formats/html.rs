//! HTML, by heading.
//!
//! It reads tags and builds no tree, because the standard's way to build one is quadratic in the depth of nesting.

use html5gum::{StartTag, Token, Tokenizer, naive_next_state};

use crate::{
    Extracted, Failure,
    prose::{Gap, Prose},
};

pub fn read(html: &str, text_bytes: usize) -> Result<Extracted, Failure> {
    let mut page = Page { prose: Prose::new(text_bytes), hidden: None, preformatted: 0 };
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
    page.prose.finish()
}

struct Page {
    prose: Prose,
    /// The element that hides what is being read, and how many of that name are open.
    hidden: Option<(Vec<u8>, usize)>,
    preformatted: usize,
}

impl Page {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = tag.name.as_slice();
        if let Some((hider, depth)) = &mut self.hidden {
            *depth += usize::from(hider == name);
        } else if hides(tag) {
            self.hidden = Some((name.to_vec(), 1));
        } else if let Some(level) = heading_level(name) {
            self.prose.open_heading(level);
        } else {
            self.preformatted += usize::from(name == b"pre");
            self.prose.gap(gap(name));
        }
    }

    fn close(&mut self, name: &[u8]) {
        if let Some((hider, depth)) = &mut self.hidden {
            *depth -= usize::from(hider == name);
            if *depth == 0 {
                self.hidden = None;
            }
        } else if heading_level(name).is_some() {
            self.prose.close_heading();
        } else {
            self.preformatted = self.preformatted.saturating_sub(usize::from(name == b"pre"));
            self.prose.gap(gap(name));
        }
    }

    fn text(&mut self, text: &str) {
        match self.hidden {
            Some(_) => {}
            None if self.preformatted > 0 => self.prose.verbatim(&text.replace('\0', "")),
            None => self.prose.words(text),
        }
    }
}

fn hides(tag: &StartTag<()>) -> bool {
    match tag.name.as_slice() {
        b"script" | b"style" | b"template" | b"noscript" | b"iframe" | b"noembed" | b"noframes" => true,
        // Honour `hidden` only on elements that must have an end tag. Without a tree, we cannot tell where another one
        // ends.
        b"div" | b"span" | b"section" | b"article" | b"aside" | b"nav" | b"form" | b"table" | b"ul" | b"ol" => {
            tag.attributes.get(b"hidden".as_slice()).is_some_and(|value| !value.eq_ignore_ascii_case(b"until-found"))
        }
        _ => false,
    }
}

fn heading_level(name: &[u8]) -> Option<u8> {
    match name {
        [b'h', digit @ b'1'..=b'6'] => Some(digit - b'0'),
        _ => None,
    }
}

fn gap(name: &[u8]) -> Gap {
    match name {
        b"table" | b"tr" => Gap::Row,
        b"td" | b"th" => Gap::Cell,
        b"address" | b"article" | b"aside" | b"blockquote" | b"body" | b"br" | b"caption" | b"center" | b"dd"
        | b"details" | b"dialog" | b"div" | b"dl" | b"dt" | b"fieldset" | b"figcaption" | b"figure" | b"footer"
        | b"form" | b"header" | b"hr" | b"legend" | b"li" | b"main" | b"menu" | b"nav" | b"ol" | b"option" | b"p"
        | b"pre" | b"section" | b"summary" | b"textarea" | b"title" | b"ul" => Gap::Line,
        b"button" | b"img" | b"input" | b"label" | b"select" | b"text" => Gap::Space,
        _ => Gap::None,
    }
}
