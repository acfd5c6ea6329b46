//! Which of an OpenDocument file's styles hide, raise or change the font of what they are applied to.

use std::collections::HashMap;

use crate::{
    Failure,
    formats::{
        lineage,
        package::{Next, Node, Package, attribute},
    },
    prose::Script,
};

#[derive(Default)]
pub struct Styles(HashMap<String, Style>);

#[derive(Default)]
struct Style {
    parent: Option<String>,
    is_hidden: Option<bool>,
    script: Option<Script>,
    font: Option<String>,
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
                    if attribute(tag, b"text-line-through-style").is_some_and(|line| line != "none") {
                        style.script = Some(Script::Struck);
                    }
                    // A font's name gains a number where the file describes that font twice.
                    let font =
                        attribute(tag, b"font-name").map(|name| name.trim_end_matches(char::is_numeric).to_owned());
                    style.font = font.or(style.font.take());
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

    pub fn font(&self, name: &str) -> Option<&str> {
        self.lineage(name).find_map(|style| style.font.as_deref())
    }

    fn lineage(&self, name: &str) -> impl Iterator<Item = &Style> {
        lineage::of(self.0.get(name), |style| self.0.get(style.parent.as_ref()?))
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

/// Reads a length, such as `21cm`.
pub fn inches(length: &str) -> f64 {
    let units = [("in", 1.0), ("cm", 2.54), ("mm", 25.4), ("pt", 72.0)];
    let parsed = |(unit, per_inch): (&str, f64)| Some(length.strip_suffix(unit)?.parse::<f64>().ok()? / per_inch);
    units.into_iter().find_map(parsed).unwrap_or(0.0)
}
