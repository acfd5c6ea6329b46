//! A DOCX's styles: which are headings, and which hide or raise their text.
//!
//! A style's id is in the author's language, so its name and level decide.

use std::collections::HashMap;

use quick_xml::events::BytesStart;

use crate::{
    Failure,
    formats::{
        lineage,
        package::{Node, Package, attribute, flag, number},
    },
    prose::Script,
};

#[derive(Default)]
pub struct Styles(HashMap<String, Style>);

#[derive(Default)]
struct Style {
    /// `Some(None)` says that it is body text, whatever it is based on.
    level: Option<Option<u8>>,
    based_on: Option<String>,
    look: Look,
}

/// The properties of a run that change how it reads. `None` leaves one to the style.
#[derive(Clone, Default)]
pub struct Look {
    pub is_hidden: Option<bool>,
    pub script: Option<Script>,
    pub font: Option<String>,
}

impl Look {
    pub fn note(&mut self, property: &[u8], tag: &BytesStart) {
        match property {
            b"vanish" => self.is_hidden = flag(tag, b"val").or(Some(true)),
            b"vertAlign" if self.script != Some(Script::Struck) => self.script = Some(script(tag)),
            // In half points. LibreOffice raises text in this way.
            b"position" => match number::<i32>(tag, b"val").unwrap_or(0) {
                4.. => self.script = Some(Script::Raised),
                ..0 => self.script = Some(Script::Lowered),
                _ => {}
            },
            b"strike" | b"dstrike" if flag(tag, b"val") != Some(false) => self.script = Some(Script::Struck),
            b"rFonts" => self.font = attribute(tag, b"ascii").or(self.font.take()),
            _ => {}
        }
    }

    pub fn or(self, base: &Self) -> Self {
        Self {
            is_hidden: self.is_hidden.or(base.is_hidden),
            script: self.script.or(base.script),
            font: self.font.or_else(|| base.font.clone()),
        }
    }
}

impl Styles {
    pub fn read(package: &Package, part: &str) -> Result<Self, Failure> {
        let mut styles = HashMap::new();
        let mut open: Option<(String, Style)> = None;
        package.scan(part, |node| match (node, &mut open) {
            (Node::Open(b"style", tag), _) => open = attribute(tag, b"styleId").map(|id| (id, Style::default())),
            (Node::Open(b"name", tag), Some((_, style))) => {
                style.level = attribute(tag, b"val").and_then(|name| level_of_name(&name)).map(Some);
            }
            (Node::Open(b"outlineLvl", tag), Some((_, style))) => style.level = Some(outline_level(tag)),
            (Node::Open(b"basedOn", tag), Some((_, style))) => style.based_on = attribute(tag, b"val"),
            (Node::Open(name, tag), Some((_, style))) => style.look.note(name, tag),
            (Node::Close(b"style"), _) => styles.extend(open.take()),
            _ => {}
        })?;
        Ok(Self(styles))
    }

    pub fn heading_level(&self, id: &str) -> Option<u8> {
        if self.0.contains_key(id) { self.lineage(id).find_map(|style| style.level)? } else { level_of_name(id) }
    }

    pub fn look(&self, id: &str) -> Look {
        self.lineage(id).fold(Look::default(), |look, style| look.or(&style.look))
    }

    fn lineage(&self, id: &str) -> impl Iterator<Item = &Style> {
        lineage::of(self.0.get(id), |style| self.0.get(style.based_on.as_ref()?))
    }
}

/// Reads a `vertAlign` element.
pub fn script(tag: &BytesStart) -> Script {
    match attribute(tag, b"val").as_deref() {
        Some("superscript") => Script::Raised,
        Some("subscript") => Script::Lowered,
        _ => Script::Normal,
    }
}

/// Reads a heading's level, counted from 1, or `None` for body text. Word counts levels from 0, and calls body text 9.
pub fn outline_level(tag: &BytesStart) -> Option<u8> {
    attribute(tag, b"val")?.parse::<u8>().ok().filter(|level| *level < 9).map(|level| level + 1)
}

fn level_of_name(name: &str) -> Option<u8> {
    match name.to_ascii_lowercase().as_str() {
        "title" => Some(1),
        name => name.strip_prefix("heading")?.trim().parse().ok(),
    }
}
