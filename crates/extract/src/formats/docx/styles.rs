//! Which paragraph styles are headings. A style's id is in the author's language, so its name and level decide.

use std::collections::HashMap;

use quick_xml::events::BytesStart;

use super::package::{Node, Package, attribute};
use crate::Failure;

/// The most ancestors to follow, since styles can be based on each other in a cycle.
const MAX_ANCESTORS: usize = 16;

#[derive(Default)]
pub struct Styles(HashMap<String, Style>);

#[derive(Default)]
struct Style {
    /// `Some(None)` says that it is body text, whatever it is based on.
    level: Option<Option<u8>>,
    based_on: Option<String>,
}

impl Styles {
    pub fn read(package: &mut Package, part: &str) -> Result<Self, Failure> {
        let mut styles = HashMap::new();
        let mut open: Option<(String, Style)> = None;
        package.walk(part, |node| {
            match (node, &mut open) {
                (Node::Open(b"style", tag), _) => open = attribute(tag, b"styleId").map(|id| (id, Style::default())),
                (Node::Open(b"name", tag), Some((_, style))) => {
                    style.level = attribute(tag, b"val").and_then(|name| level_of_name(&name)).map(Some);
                }
                (Node::Open(b"outlineLvl", tag), Some((_, style))) => style.level = Some(outline_level(tag)),
                (Node::Open(b"basedOn", tag), Some((_, style))) => style.based_on = attribute(tag, b"val"),
                (Node::Close(b"style"), _) => styles.extend(open.take()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self(styles))
    }

    pub fn heading_level(&self, id: &str) -> Option<u8> {
        let Some(style) = self.0.get(id) else { return level_of_name(id) };
        let lineage = std::iter::successors(Some(style), |style| self.0.get(style.based_on.as_ref()?));
        lineage.take(MAX_ANCESTORS).find_map(|style| style.level)?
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
