//! Word, Excel and PowerPoint files.

mod cell_formats;
mod drawing;
mod excel;
mod links;
mod powerpoint;
mod word;
mod word_body;
mod word_styles;

use self::links::Links;
use super::{
    math::Formula,
    package::{Next, Node, Package, attribute},
};
use crate::{Failure, prose::Prose};

pub fn read(package: &Package, prose: &mut Prose) -> Result<(), Failure> {
    let links = Links::of(package, "")?;
    let main = links.parts("officeDocument").next().ok_or(Failure::UnknownFormat)?;
    let mut root = Vec::new();
    // Failing ends the walk at the first element.
    let stopped = package.walk(main, |node| match node {
        Node::Open(name, _) => {
            root = name.to_vec();
            Err(Failure::UnknownFormat)
        }
        _ => Ok(Next::Go),
    });
    match root.as_slice() {
        b"document" => word::read(package, main, prose),
        b"workbook" => excel::read(package, main, prose),
        b"presentation" => powerpoint::read(package, main, prose),
        _ if main.ends_with(".bin") => Err(Failure::UnknownFormat),
        _ => stopped.and(Err(Failure::Malformed)),
    }
}

/// An equation, in any of the three.
#[derive(Default)]
struct Equation {
    formula: Formula,
    in_text: bool,
}

impl Equation {
    /// Takes a node if it is part of an equation.
    fn take(&mut self, node: Node, prose: &mut Prose) -> Option<Next> {
        if !self.formula.is_open() && !matches!(node, Node::Open(b"oMath", _)) {
            return None;
        }
        match node {
            Node::Open(name, tag) => {
                self.in_text = name == b"t";
                self.formula.open(&String::from_utf8_lossy(name));
                if name.ends_with(b"Chr") || name == b"chr" {
                    self.formula.text(&attribute(tag, b"val").unwrap_or_default());
                }
                return Some(if matches!(name, b"del" | b"moveFrom") { Next::Skip } else { Next::Go });
            }
            Node::Close(_) => {
                self.in_text = false;
                self.formula.close(prose);
            }
            Node::Text(text) if self.in_text => self.formula.text(text),
            Node::Text(_) => {}
        }
        Some(Next::Go)
    }
}
