//! The formulas, charts and other documents that an OpenDocument file keeps in folders of their own.

use super::CONTENT;
use crate::{
    Failure,
    formats::{
        math::Formula,
        package::{Node, Package, resolve},
    },
    prose::{Gap, Prose},
};

pub fn read(package: &Package, folder: &str, prose: &mut Prose) -> Result<(), Failure> {
    let part = resolve("", &format!("{folder}/{CONTENT}"));
    if part == CONTENT || !package.has(&part) {
        prose.unread.parts += 1;
        return Ok(());
    }
    let (mut formula, mut paragraphs) = (Formula::default(), 0usize);
    package.scan(&part, |node| match node {
        Node::Open(name, _) if name == b"math" || formula.is_open() => formula.open(&String::from_utf8_lossy(name)),
        Node::Close(_) if formula.is_open() => formula.close(prose),
        Node::Text(text) if formula.is_open() => formula.text(text.trim()),
        Node::Open(b"p" | b"h", _) => paragraphs += 1,
        Node::Close(b"p" | b"h") => {
            paragraphs -= 1;
            prose.gap(Gap::Space);
        }
        Node::Text(text) if paragraphs > 0 => prose.words(text),
        _ => {}
    })
}
