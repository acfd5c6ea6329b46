//! Which of an OpenDocument file's styles hide or raise what they are applied to.

use std::collections::HashMap;

use crate::{
    Failure,
    formats::package::{Next, Node, Package, attribute},
    prose::Script,
};

/// The most ancestors to follow, since styles can be based on each other in a cycle.
const MAX_ANCESTORS: usize = 16;

#[derive(Default)]
pub struct Styles(HashMap<String, Style>);

#[derive(Default)]
struct Style {
    parent: Option<String>,
    is_hidden: Option<bool>,
    script: Option<Script>,
}

impl Styles {
    /// Adds the styles of a part, in place of any that have the same names.
    pub fn read(&mut self, package: &Package, part: &str) -> Result<(), Failure> {
        let mut open: Option<(String, Style)> = None;
        package.walk(part, |node| {
            match (node, &mut open) {
                (Node::Open(b"body", _), _) => return Ok(Next::Skip),
                (Node::Open(b"style", tag), _) => {
                    let style = Style { parent: attribute(tag, b"parent-style-name"), ..Style::default() };
                    open = attribute(tag, b"name").map(|name| (name, style));
                }
                (
                    Node::Open(b"text-properties" | b"table-properties" | b"drawing-page-properties", tag),
                    Some((_, style)),
                ) => {
                    let shown = attribute(tag, b"display").or_else(|| attribute(tag, b"visibility"));
                    style.is_hidden = shown.map(|shown| is_hidden(&shown)).or(style.is_hidden);
                    style.script = attribute(tag, b"text-position").map(|position| script(&position)).or(style.script);
                }
                (Node::Close(b"style"), _) => self.0.extend(open.take()),
                _ => {}
            }
            Ok(Next::Go)
        })
    }

    pub fn hides(&self, name: &str) -> bool {
        self.lineage(name).find_map(|style| style.is_hidden).unwrap_or(false)
    }

    pub fn script(&self, name: &str) -> Option<Script> {
        self.lineage(name).find_map(|style| style.script)
    }

    fn lineage(&self, name: &str) -> impl Iterator<Item = &Style> {
        std::iter::successors(self.0.get(name), |style| self.0.get(style.parent.as_ref()?)).take(MAX_ANCESTORS)
    }
}

/// Reads a `display` or a `visibility`.
pub fn is_hidden(shown: &str) -> bool {
    ["none", "false", "hidden"].contains(&shown)
}

/// Reads a height and a size, as in `super 58%` or `-33% 58%`.
fn script(position: &str) -> Script {
    match position.split([' ', '%']).next().unwrap_or_default() {
        "" | "0" => Script::Normal,
        height if height == "sub" || height.starts_with('-') => Script::Lowered,
        _ => Script::Raised,
    }
}
